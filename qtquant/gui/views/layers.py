"""The Layers page: what each layer costs, and its precision, which can be changed in place."""

from PySide6.QtCore import QModelIndex, QPoint, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit

from qtquant.gui import theme
from qtquant.gui.graph.titles import title_of
from qtquant.gui.layouts import card, column, row, split
from qtquant.gui.services import Services
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.gui.views.cost_chart import CostChart
from qtquant.gui.views.pane import EmptyState, PagePane
from qtquant.gui.widgets import Choice, Label, command_button, configured, heading, menu_button
from qtquant.measure.costs import Basis, Cost, LayerCosts, cost_title
from qtquant.measure.figures import COST_FIGURES, LAYER_FIGURES, SCORE_ALONE, Figure, available_figures
from qtquant.measure.layers import LayerFigures
from qtquant.measure.matching import aliases
from qtquant.measure.run import Run
from qtquant.recipe.layers import LayerRule
from qtquant.wording import counted
from qtquant.workspace.differences import rules_changed_since
from qtquant.workspace.document import Change
from qtquant.workspace.sides import operator_count
from qtquant.workspace.topics import stored_widths


def _cost_column(cost: Cost, costs: LayerCosts) -> Column:
    values, most = costs.by_layer, max(costs.by_layer.values()) or 1

    def text(layer: LayerFigures) -> str:
        value = values.get(layer.name)
        # An error of zero is worth showing. Other costs of zero are dashes.
        return costs.text(value if value or cost is Cost.ERROR else None)

    return Column(
        key=cost,
        title=cost_title(cost, costs),
        text=text,
        value=lambda layer: values.get(layer.name),
        explanation=costs.basis.value,
        bar=lambda layer: values.get(layer.name, 0) / most,
        bar_colour=theme.ERROR if cost is Cost.ERROR else theme.AFTER,
    )


def figure_column(figure: Figure) -> Column:
    sort_value = _score_then_noise if figure is SCORE_ALONE else figure.of
    return Column(figure, figure.title, figure.text, sort_value, figure.explanation)


def _score_then_noise(layer: LayerFigures) -> tuple[float, float] | None:
    """On a few samples, many layers score alike."""
    if layer.output_sqnr_db is None:
        return None
    return layer.output_score or 0, layer.output_sqnr_db


class LayersPage(PagePane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.RECIPE)
        # By layer, the present rule of each that the current run converted under another.
        self._pending: dict[str, LayerRule] = {}
        self._stored_widths: dict[str, int] = {}
        self._wanted = Cost.ERROR
        self.table = Table("Layers", widest_column=theme.lines(11))
        self.chart, self.charted = CostChart(self.document, "Chart along the network"), Choice("Cost to chart")
        self.rank_button = command_button(services.commands["rank"])
        self.precision_button = menu_button("Set precision", services.menus.of_layer)
        self.all_figures = QCheckBox("All figures")
        self.search = QLineEdit(placeholderText="Filter", clearButtonEnabled=True)
        configured(self.search, accessibleName="Filter the layers", fixedWidth=theme.lines(10))
        self._summary = Label(tone=Tone.QUIET)

        chart = card(
            row(heading("Along the network"), self.charted, (self.chart.note, 1), self.rank_button, spacing=10),
            (self.chart, 1),
        )
        controls = row(
            heading("Layers"), (self._summary, 1), self.all_figures, self.search, self.precision_button, spacing=10
        )
        body = split(
            Qt.Orientation.Vertical, {chart: 190, card(controls, (self.table, 1)): 400}, (services.settings, "layers")
        )
        text = "Run, and this page shows each layer's error, bytes and time."
        self.set_content(column(body), EmptyState.before_a_run(services, text))
        self._connect()

    def _connect(self) -> None:
        self.charted.activated.connect(self._choose_cost)
        self.search.textChanged.connect(self.invalidate)
        self.all_figures.toggled.connect(self.invalidate)
        self.table.picked.connect(self._select_picked)
        self.table.customContextMenuRequested.connect(self._show_menu)
        self.table.menu_cell_pressed.connect(self._show_menu_under)
        self.document.listen(self._show_selection, Change.SELECTION)

    def _choose_cost(self) -> None:
        self._wanted = self.charted.value
        self.invalidate()

    def show_worst_first(self) -> None:
        self._wanted = Cost.ERROR
        self.invalidate()
        self.catch_up()
        self.table.sort_by(Cost.ERROR, Qt.SortOrder.DescendingOrder)

    def release(self) -> None:
        self.table.show_rows([], [])

    def refresh(self) -> None:
        _, side = self.document.sides()
        if side is None or side.run is None:
            return
        run, costs = side.run, side.costs
        self._pending, self._stored_widths = rules_changed_since(run, self.document.recipe), stored_widths(run)
        columns = [*self._leading_columns(run), *(_cost_column(cost, costs[cost]) for cost in costs)]
        if self.all_figures.isChecked():
            figures = [figure for figure in available_figures(LAYER_FIGURES, run.layers) if figure not in COST_FIGURES]
            columns += map(figure_column, figures)
        text = self.search.text().strip().casefold()
        self.table.show_rows(columns, [layer for layer in run.layers if text in f"{layer.name} {layer.op}".casefold()])

        self.charted.offer({cost: cost_title(cost, costs[cost]) for cost in costs}, self._wanted)
        if cost := self.charted.value:
            self.chart.show_cost(cost, costs[cost].basis.value)
        self.rank_button.setVisible(Cost.ERROR in costs and costs[Cost.ERROR].basis is not Basis.OUTPUT_SHARE)
        self._show_selection()

    def _leading_columns(self, run: Run) -> list[Column]:
        graph = run.by_layer.main
        nodes = {node.name: node for node in graph.nodes}
        explanation = "Click to change it, for all selected rows. An arrow leads to what the next run will do."
        return [
            Column("name", "Layer", lambda layer: layer.name, stretches=not self.all_figures.isChecked()),
            Column(
                "op",
                "Operator",
                lambda layer: title_of(graph, nodes[layer.name]).partition(" +")[0],
                tone=lambda layer: Tone.QUIET,
            ),
            Column(
                "precision",
                "Precision",
                self._precision_text,
                explanation=explanation,
                tone=lambda layer: Tone.LINK if layer.name in self._pending else Tone.PLAIN,
                opens_menu=True,
                widest=theme.lines(19),
            ),
        ]

    def _precision_text(self, layer: LayerFigures) -> str:
        text = layer.precision.replace("float32", "float")
        if layer.weight_bits and layer.weight_bits != (32 if layer.precision == "float32" else 8):
            text += f", {layer.weight_bits}-bit weights"
        if layer.name in self._stored_widths:
            text = f"{text.removesuffix(' weights')} stored as {self._stored_widths[layer.name]}"
        if (rule := self._pending.get(layer.name)) is None:
            return text
        wanted: list[str] = [rule.precision] if rule.precision else []
        if rule.weight_bits:
            wanted.append(f"{rule.weight_bits}-bit")
        otherwise = "edited" if rule.effects else "preset"
        return f"{text} → {', '.join(wanted) or otherwise}"

    def _show_menu(self, point: QPoint) -> None:
        if self.document.selection:
            self.services.menus.of_layer.popup(self.table.viewport().mapToGlobal(point))

    def _show_menu_under(self, index: QModelIndex) -> None:
        self._show_menu(self.table.visualRect(index).bottomLeft())

    def _select_picked(self) -> None:
        run = self.document.current
        nodes = {node.name: node for node in run.model.main.nodes} if run else {}
        self.document.select([aliases(nodes[layer.name]) for layer in self.table.selected() if layer.name in nodes])

    def _show_selection(self) -> None:
        run = self.document.current
        if run is None or not self.isVisible():
            return
        names = {node.name for node in self.document.selected_in(run.model)}
        self.table.select(lambda layer: layer.name in names)
        self.precision_button.setEnabled(bool(names))
        operators = operator_count(run.model)
        summary = counted(operators, "operator")
        if hidden := operators - len(run.layers):
            summary += f"; {hidden:,} not listed (conversions and nested operators)"
        self._summary.say(f"{summary}; {len(names):,} selected" if len(names) > 1 else summary)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._show_selection()
