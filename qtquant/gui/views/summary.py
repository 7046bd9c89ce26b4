"""The Summary page: does it still do its job, does it fit, and what is to be changed."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from qtquant.findings import Code
from qtquant.gui import theme
from qtquant.gui.layouts import GAP, as_card, card, clear, column, divider, pane, row
from qtquant.gui.page import Page
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views.cost_chart import CostChart
from qtquant.gui.views.outputs import OutputTable
from qtquant.gui.views.pane import EmptyState, PagePane
from qtquant.gui.views.tiles import Tiles
from qtquant.gui.views.topics import TopicsCard
from qtquant.gui.widgets import Label, heading, sentence
from qtquant.measure.costs import Basis, Cost
from qtquant.measure.run import Run
from qtquant.wording import size_text
from qtquant.workspace.document import Change
from qtquant.workspace.phases import Phase
from qtquant.workspace.sides import Side
from qtquant.workspace.topics import run_topics


class WorkDone(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows = column(spacing=0)
        as_card(self, heading("What was done"), self._rows, None, spacing=5)

    def show_run(self, run: Run, original: Side) -> None:
        clear(self._rows)
        if run.recipe is None:
            self._rows.addWidget(Label("Another tool made this file. It is measured as it is.", Tone.QUIET, wrap=True))
            return
        for phase in Phase:
            title = Label(phase.value, bold=True)
            title.setFixedWidth(theme.lines(5))
            outcome = Label(sentence(phase.outcome(run, original)), wrap=True)
            seconds = sum(record.seconds for record in phase.records(run) if not record.reused)
            took = Label(f"{seconds:.1f} s", Tone.QUIET)
            for label in (title, outcome, took):
                label.setAlignment(Qt.AlignmentFlag.AlignTop)
            self._rows.addWidget(divider())
            self._rows.addWidget(pane(row(title, (outcome, 1), took, margin=(0, 6))))


class SummaryPage(PagePane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS)
        self.tiles, self.topics, self.work = Tiles(), TopicsCard(services), WorkDone()
        self.flash = CostChart(self.document, "Flash by layer")
        self.ram = CostChart(self.document, "RAM by operator")
        for chart in (self.flash, self.ram):
            chart.layer_picked.connect(lambda: services.show_page(Page.GRAPH))
        self.outputs = OutputTable()
        self._outputs_card = card(self.outputs)
        self._outputs_card.hide()
        charts = row(spacing=GAP)
        for title, chart in (("Where the bytes go", self.flash), ("RAM as the model runs", self.ram)):
            charts.addWidget(card(row(heading(title), (chart.note, 1), spacing=10), (chart, 1)), 1)
        foot = row((self.topics, 2), (self.work, 1), spacing=GAP)
        text = "Run, and this page says whether the model still does its job, whether it fits, and what to change."
        content = column(self.tiles, self._outputs_card, (charts, 10), (foot, 9), spacing=GAP)
        self.set_content(content, EmptyState.before_a_run(services, text))

    def release(self) -> None:
        self.outputs.show_rows([], [])

    def refresh(self) -> None:
        parts = self._show_tiles, self._show_outputs, self._show_topics, self._show_flash, self._show_ram
        self.services.turns.add(*(partial(self._with_current_run, part) for part in parts))

    def _with_current_run(self, show: Callable[[Side, Run], None]) -> None:
        if run := self.document.current:
            show(self.document.side(run), run)

    def _show_tiles(self, side: Side, run: Run) -> None:
        self.tiles.show_sides(self.document.side(self.document.baseline), side)
        self.work.show_run(run, self.document.side(None))

    def _show_outputs(self, side: Side, run: Run) -> None:
        has_several_tasks = len(run.measurement.scores) > 1
        self._outputs_card.setVisible(has_several_tasks)
        if has_several_tasks:
            self.outputs.show_sides(self.document.side(self.document.baseline), side)

    def _show_topics(self, side: Side, run: Run) -> None:
        self.topics.show_topics(run_topics(side, self.document.side(None)))

    def _show_flash(self, side: Side, run: Run) -> None:
        # Layers that share their weights each count them.
        constants = min(sum(layer.bytes for layer in run.layers), run.measurement.bytes)
        rest = size_text(run.measurement.bytes - constants)
        self.flash.show_cost(Cost.BYTES, f"{size_text(constants)} in layers, {rest} in structure")

    def _show_ram(self, side: Side, run: Run) -> None:
        costs, footprint, budgets = side.costs.get(Cost.RAM), run.measurement.footprint, run.measurement.budgets
        note, room = "activations, by operator", None
        if costs and costs.basis is Basis.ARENA and footprint:
            has_tiles = any(finding.code is Code.TILED for finding in run.findings)
            note = "the first layers run in tiles" if has_tiles else "the peak is the arena to allocate"
            room = budgets.ram if budgets else None
        self.ram.show_cost(Cost.RAM, note, room)
