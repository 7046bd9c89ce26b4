"""The current run's layers: a table, and a chart of any column along the network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QAction

from qtquant.gui import theme
from qtquant.gui.plots import Plot, bars
from qtquant.gui.table import Column, Table
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, choice, column, command_button, row, silenced, split
from qtquant.measure.figures import LAYER_BYTES, LAYER_FIGURES, OWN_SQNR, SCORE_ALONE, Figure, Unit, available_figures
from qtquant.measure.layers import LayerFigures
from qtquant.measure.matching import aliases
from qtquant.numerics.arrays import Array
from qtquant.recipe.layers import LayerRule, rule_for
from qtquant.workspace.document import Change, Document


class _Series(NamedTuple):
    of: Callable[[LayerFigures], float | None]
    legend: str | None
    colour: str


_SIZE_SERIES = (
    _Series(lambda layer: layer.original_bytes, "float", theme.GREY),
    _Series(lambda layer: layer.bytes, "stored", theme.BLUE),
    _Series(lambda layer: layer.deflated_bytes, "deflated", theme.GREEN),
    _Series(lambda layer: layer.encoded_bytes, "encoded", theme.PINK),
)
# The share of a layer's slot that its bars fill together.
_BARS_WIDTH = 0.84
_AXIS_UNITS = {Unit.BYTES: "KiB", Unit.DECIBELS: "dB"}


def _rule_text(rule: LayerRule) -> str:
    if rule.precision:
        return rule.precision
    if rule.weight_bits:
        return f"w{rule.weight_bits}"
    return "other"


def _sort_value(figure: Figure) -> Callable[[LayerFigures], object]:
    def score_then_noise(layer: LayerFigures) -> object:
        # On a few samples, many layers score alike.
        return layer.output_sqnr_db and (layer.output_score or 0, layer.output_sqnr_db)

    return score_then_noise if figure is SCORE_ALONE else figure.of


class Layers(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, rank: QAction) -> None:
        super().__init__(document, Change.RUNS, Change.RECIPE)
        self._pending_rules: dict[str, LayerRule] = {}
        # The figure to chart whenever the current run has it.
        self._wanted = OWN_SQNR
        self.table = Table("Layers", widest_column=140)
        self.chart = Plot("Chart along the network")
        self.chart.setMouseEnabled(y=False)
        self._marker = pg.LinearRegionItem(movable=False, brush=theme.faded(theme.ORANGE, 70), pen=pg.mkPen(None))
        self._marker.setZValue(-1)
        self.charted = choice("Figure to chart", characters=16)
        self._readout = ElidedLabel(quiet=True)
        self.rank_button = command_button(rank)

        controls = row(self.charted, (self._readout, 1), self.rank_button)
        body = split(Qt.Orientation.Vertical, {self.chart: 130, self.table: 280})
        self.setLayout(column(controls, (body, 1), margin=4, spacing=4))
        self._connect()

    def _connect(self) -> None:
        self.chart.on_hover(self._describe_bar)
        self.chart.on_click(self._select_bar)
        self.charted.activated.connect(lambda: self.chart_figure(self.charted.currentData()))
        self.table.picked.connect(lambda: self._select(self.table.selected()))
        self.table.customContextMenuRequested.connect(
            lambda point: self.menu_requested.emit(self.table.viewport().mapToGlobal(point))
        )
        self.document.listen(self._show_selection, Change.SELECTION)

    @property
    def _layers(self) -> tuple[LayerFigures, ...]:
        return self.document.current.layers if self.document.current else ()

    def _precision_text(self, layer: LayerFigures) -> str:
        if layer.name in self._pending_rules:
            return f"{layer.precision} → {_rule_text(self._pending_rules[layer.name])}"
        return layer.precision

    def _rules_changed_since_run(self) -> dict[str, LayerRule]:
        """The present rule of each layer that the current run converted under another, by layer name."""
        run = self.document.current
        rules = self.document.recipe.layers
        if run is None or run.recipe is None or run.recipe.layers == rules:
            return {}
        changed = {}
        for node in run.model.main.nodes:
            rule = rule_for(rules, node)
            if rule.effects != rule_for(run.recipe.layers, node).effects:
                changed[node.name] = rule
        return changed

    def chart_figure(self, figure: Figure) -> None:
        self._wanted = figure
        self.invalidate()

    def refresh(self) -> None:
        figures = available_figures(LAYER_FIGURES, self._layers)
        self._pending_rules = self._rules_changed_since_run()
        self.table.show_rows(self._columns(figures), self._layers)
        self._offer_figures(figures)
        self._draw(self.charted.currentData())
        self._show_selection()

    def _columns(self, figures: list[Figure]) -> list[Column]:
        arrow_explanation = "An arrow leads to what the next run will do."
        return [
            Column("name", "Layer", lambda layer: layer.name),
            Column("precision", "Precision", self._precision_text, explanation=arrow_explanation),
            *(Column(figure, figure.title, figure.text, _sort_value(figure), figure.explanation) for figure in figures),
            Column("op", "Operator", lambda layer: layer.op),
        ]

    def _offer_figures(self, figures: list[Figure]) -> None:
        indices = {figure: index for index, figure in enumerate(figures)}
        fallback = indices.get(LAYER_BYTES, -1)
        with silenced(self.charted):
            self.charted.clear()
            for figure in figures:
                self.charted.addItem(f"Chart: {figure.title}", figure)
            self.charted.setCurrentIndex(indices.get(self._wanted, fallback))

    def _draw(self, figure: Figure | None) -> None:
        self.chart.clear()
        self.chart.name_axes(left=_AXIS_UNITS.get(figure.unit, "") if figure else "")
        if figure is None:
            self._readout.setText("Press Run to see figures for each layer.")
            return
        self._readout.setText(figure.explanation)
        shows_sizes = figure is LAYER_BYTES
        if shows_sizes:
            all_series = [series for series in _SIZE_SERIES if self._bar_heights(figure, series).any()]
        else:
            all_series = [_Series(figure.of, None, theme.BLUE)]
        self.chart.legend(offset=(4, 2), columns=4).setVisible(shows_sizes)
        for index, series in enumerate(all_series):
            width = _BARS_WIDTH / len(all_series)
            lefts = np.arange(len(self._layers)) - _BARS_WIDTH / 2 + index * width
            heights = self._bar_heights(figure, series)
            self.chart.addItem(bars(series.colour, x0=lefts, width=width, height=heights, name=series.legend))
        self.chart.addItem(self._marker, ignoreBounds=True)
        self.chart.autoRange(padding=0.01)

    def _bar_heights(self, figure: Figure, series: _Series) -> Array:
        """The series' value for each layer, in the unit of the figure's axis."""
        values: Array = np.array([series.of(layer) or 0 for layer in self._layers], float)
        if figure.unit is Unit.BYTES:
            return values / 1024
        if figure.unit is Unit.DECIBELS:
            # An exact layer reaches the top without setting the scale.
            top = max([1, *figure.scale_values(self._layers)]) * 1.1
            return np.asarray(np.minimum(values, top))
        return values

    def _layer_at(self, position: QPointF) -> LayerFigures | None:
        index = round(position.x())
        return self._layers[index] if 0 <= index < len(self._layers) else None

    def _describe_bar(self, position: QPointF) -> None:
        layer = self._layer_at(position)
        figure = self.charted.currentData()
        if layer and figure:
            self._readout.setText(f"{layer.name}: {figure.text(layer)}")

    def _select_bar(self, position: QPointF) -> None:
        layer = self._layer_at(position)
        self._select([layer] if layer else [])

    def _select(self, layers: list[LayerFigures]) -> None:
        run = self.document.current
        nodes = {node.name: node for node in run.model.main.nodes} if run else {}
        self.document.select([aliases(nodes[layer.name]) for layer in layers])

    def _show_selection(self) -> None:
        run = self.document.current
        names = {node.name for node in self.document.selected_in(run.model if run else None)}
        self.table.select(lambda layer: layer.name in names)
        indices = [index for index, layer in enumerate(self._layers) if layer.name in names]
        self._marker.setVisible(bool(indices))
        if indices:
            self._marker.setRegion((indices[0] - 0.5, indices[0] + 0.5))
