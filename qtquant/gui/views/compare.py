"""All runs in a table, and their size against their accuracy."""

from dataclasses import dataclass
from functools import partial

import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPlainTextEdit, QSplitter

from qtquant.gui import theme
from qtquant.gui.plots import Plot, pen
from qtquant.gui.table import Column, Table
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, button, choice, column, configured, row, sentence
from qtquant.measure.figures import HEADLINE_FIGURES, MODEL_FIGURES, Figure, measured, pareto_front
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment
from qtquant.wording import counted
from qtquant.workspace.document import Change, Document

_ACCURACIES = [figure for key in ("top1", "sqnr_db", "agreement") for figure in MODEL_FIGURES if figure.key == key]


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    measurement: Measurement
    run: Run | None


def _figure_column(figure: Figure, entries: list[Entry]) -> Column:
    best = figure.best([entry.measurement for entry in entries if entry.run])
    return Column(
        figure.title.replace("on this computer", "here"),
        lambda entry: figure.text(entry.measurement),
        lambda entry: figure.of(entry.measurement),
        f"{figure.explanation} The best run is in bold.",
        lambda entry: bool(entry.run) and best is not None and figure.of(entry.measurement) == best,
    )


def _settings_text(keys: list[str], entry: Entry) -> str:
    """Of the keys in which the runs differ, those that this one does not have at their defaults."""
    recipe = entry.run.recipe if entry.run else None
    if recipe is None:
        return "–"
    own = {key: value for key, value in recipe.differences(Recipe()).items() if key in keys and key != "layers"}
    words = [assignment(key.rpartition(".")[2], value) for key, value in own.items()]
    return ", ".join([*(rule.summary for rule in recipe.layers if "layers" in keys), *words]) or "defaults"


class Compare(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, commands: list[QAction]) -> None:
        super().__init__(document, Change.RUNS, Change.DATA)
        self.table, self.plot = Table("Runs", 215), Plot("Size against accuracy", bottom="Size, KiB")
        self.accuracy = choice("Accuracy to plot", [f"Plot: {figure.title}" for figure in _ACCURACIES])
        self.notes = configured(QPlainTextEdit(readOnly=True), accessibleName="Notes on the current run")
        self._measured_on = ElidedLabel(quiet=True)
        self._points: list[tuple[Entry, float, float]] = []
        self.buttons = [button(action.text(), action.trigger, action.statusTip()) for action in commands]
        for action, widget in zip(commands, self.buttons, strict=True):
            action.enabledChanged.connect(widget.setEnabled)
            widget.setEnabled(action.isEnabled())
        below, both = QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, sizes in (
            (below, (self.plot, self.notes), [440, 280]),
            (both, (self.table, below), [200, 200]),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setSizes(sizes)
        self.setLayout(
            column(row(*self.buttons, (self._measured_on, 1), self.accuracy), (both, 1), margin=4, spacing=4)
        )
        self.table.picked.connect(self._show_picked)
        self.table.customContextMenuRequested.connect(self._request_menu)
        self.accuracy.currentIndexChanged.connect(self.invalidate)
        self.plot.on_pointer("clicked", self._pick_point)

    def refresh(self) -> None:
        document = self.document
        if document.source is None:
            return
        entries = [
            Entry("Original", document.source.measurement, None),
            *(Entry(run.name, run.measurement, run) for run in document.runs),
        ]
        recipes = [run.recipe for run in document.runs if run.recipe]
        keys = dict.fromkeys(key for recipe in recipes for key in recipe.differences(recipes[0]))
        figures = measured(MODEL_FIGURES, [entry.measurement for entry in entries])
        columns = [
            Column("Model", lambda entry: entry.name),
            *(_figure_column(figure, entries) for figure in figures if figure in HEADLINE_FIGURES),
            Column("Settings that differ", partial(_settings_text, list(keys))),
            *(_figure_column(figure, entries) for figure in figures if figure not in HEADLINE_FIGURES),
        ]
        self.table.show_rows(columns, entries)
        self.table.select(lambda entry: entry.run is not None and entry.run in (document.current, document.baseline))
        self._measured_on.setText(
            f"On {document.measuring.description}" if document.measuring else "Add samples to measure accuracy"
        )
        self.notes.setPlainText(self._notes(document.current))
        self._draw(entries)

    def _notes(self, run: Run | None) -> str:
        if run is None:
            return "Press Run, or try all presets.\n\nSelect two runs to see them side by side."
        lines = [*run.caveats, *(note.text for note in run.warnings), *run.measurement.remarks]
        versions = ", ".join(f"{op} {version}" for op, version in run.measurement.operator_versions.items())
        heading = f"{run.name}, {counted(len(lines), 'warning') if lines else 'no warnings'}"
        return "\n\n".join(
            [heading, *(f"⚠ {sentence(line)}" for line in lines), f"Needs these operator versions: {versions}"]
        )

    def _draw(self, entries: list[Entry]) -> None:
        known = measured(_ACCURACIES, [entry.measurement for entry in entries])
        figure = _ACCURACIES[self.accuracy.currentIndex()]
        figure = figure if figure in known or not known else known[0]
        values = ((entry, entry.measurement.bytes / 1024, figure.of(entry.measurement)) for entry in entries)
        self._points = [(entry, size, value) for entry, size, value in values if value is not None and value < 100.1]
        self.plot.clear()
        self.plot.name_axes(left=f"{figure.title}, {'dB' if figure.key == 'sqnr_db' else '%'}")
        front = [self._points[at] for at in pareto_front([point[1:] for point in self._points])]
        self.plot.plot(
            [point[1] for point in front], [point[2] for point in front], pen=pen(theme.BLUE, 1.5, dashed=True)
        )
        for point in self._points:
            colour = (
                theme.ORANGE
                if point[0].run and point[0].run is self.document.current
                else theme.BLUE
                if point in front
                else theme.GREY
            )
            self.plot.plot(
                [point[1]],
                [point[2]],
                symbol="o" if point[0].run else "s",
                symbolSize=10,
                symbolBrush=colour,
                symbolPen=None,
            )
        self._label_points()

    def _label_points(self) -> None:
        if not self._points:
            self.plot.setRange(xRange=(0, 1), yRange=(0, 1))
            return
        _, sizes, values = zip(*self._points, strict=True)
        width, height = max(sizes) * 1.15, max(max(values) - min(values), 1)
        self.plot.setRange(
            xRange=(0, width), yRange=(min(values) - 0.15 * height, max(values) + 0.3 * height), padding=0
        )
        taken: list[tuple[float, float]] = []
        # Where labels would collide, the current run's wins.
        for entry, size, value in sorted(self._points, key=lambda point: point[0].run is not self.document.current):
            if all(abs(size - x) > 0.13 * width or abs(value - y) > 0.16 * height for x, y in taken):
                taken.append((size, value))
                text = pg.TextItem(entry.name.partition(":")[0][:14], color=theme.quiet(), anchor=(0.9, 1.0))
                text.setPos(size, value)
                self.plot.addItem(text)

    def _request_menu(self, point: QPoint) -> None:
        at = self.table.rowAt(point.y())
        if at >= 0 and (run := self.table.rows[at].run):
            if run is not self.document.current:
                self.document.show(None, run)
            self.menu_requested.emit(self.table.viewport().mapToGlobal(point))

    def _show_picked(self) -> None:
        runs = [entry.run for entry in self.table.selected() if entry.run]
        if 0 < len(runs) <= 2:
            self.document.show(runs[0] if len(runs) == 2 else None, runs[-1])

    def _pick_point(self, place: QPointF) -> None:
        across, down = self.plot.getViewBox().viewPixelSize()
        near = [
            (abs(size - place.x()) / across + abs(value - place.y()) / down, entry)
            for entry, size, value in self._points
        ]
        distance, entry = min(near, key=lambda pair: pair[0], default=(0, None))
        if entry and entry.run and distance < 14:
            self.document.show(None, entry.run)
