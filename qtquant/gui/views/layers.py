"""The current run's layers: a table, and a chart of any column along the network."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSplitter

from qtquant.gui import theme
from qtquant.gui.plots import Plot
from qtquant.gui.table import Column, Table
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, button, choice, column, row, silenced
from qtquant.measure.figures import LAYER_FIGURES, Figure, measured
from qtquant.measure.layers import LayerFigures
from qtquant.measure.matching import aliases
from qtquant.recipe.layers import rule_for
from qtquant.workspace.document import Change, Document

_BYTES = (
    ("original_bytes", "float", theme.GREY),
    ("bytes", "stored", theme.BLUE),
    ("deflated_bytes", "deflated", theme.GREEN),
    ("encoded_bytes", "encoded", theme.PINK),
)


class Layers(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, rank: QAction) -> None:
        super().__init__(document, Change.RUNS, Change.RECIPE)
        self.table, self.chart = Table("Layers", 140), Plot("Chart along the network")
        self.charted, self._readout = choice("Figure to chart", characters=16), ElidedLabel(quiet=True)
        self.rank_button = button(rank.text(), rank.trigger, rank.statusTip())
        rank.enabledChanged.connect(self.rank_button.setEnabled)
        self.rank_button.setEnabled(rank.isEnabled())
        self._marker = pg.LinearRegionItem(movable=False, brush=theme.faded(theme.ORANGE, 70), pen=pg.mkPen(None))
        self._marker.setZValue(-1)
        self._pending: dict[str, str] = {}
        self._wanted = "own_sqnr_db"
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self.chart)
        splitter.addWidget(self.table)
        splitter.setSizes([130, 280])
        self.setLayout(
            column(row(self.charted, (self._readout, 1), self.rank_button), (splitter, 1), margin=4, spacing=4)
        )
        self.chart.setMouseEnabled(y=False)
        self.chart.on_pointer("moved", self._read)
        self.chart.on_pointer("clicked", lambda place: self._select(list(filter(None, [self._layer_at(place)]))))
        self.charted.activated.connect(lambda: self.chart_figure(self.charted.currentData().key))
        self.table.picked.connect(lambda: self._select(self.table.selected()))
        self.table.customContextMenuRequested.connect(
            lambda point: self.menu_requested.emit(self.table.viewport().mapToGlobal(point))
        )
        document.listen(self._show_selection, Change.SELECTION)

    @property
    def _layers(self) -> tuple[LayerFigures, ...]:
        return self.document.current.layers if self.document.current else ()

    def _precision(self, layer: LayerFigures) -> str:
        return layer.precision + self._pending.get(layer.name, "")

    def _pending_rules(self) -> dict[str, str]:
        """For each layer whose rule has changed since the run, what it now asks for."""
        run, rules, pending = self.document.current, self.document.recipe.layers, {}
        if run and run.recipe and run.recipe.layers != rules:
            for node in run.model.main.nodes:
                if (rule := rule_for(rules, node)).effects != rule_for(run.recipe.layers, node).effects:
                    pending[node.name] = (
                        f" → {rule.precision or (f'w{rule.weight_bits}' if rule.weight_bits else 'other')}"
                    )
        return pending

    def chart_figure(self, key: str) -> None:
        self._wanted = key
        self.invalidate()

    def refresh(self) -> None:
        figures, self._pending = measured(LAYER_FIGURES, self._layers), self._pending_rules()
        columns = [
            Column("Layer", lambda layer: layer.name),
            Column("Precision", self._precision, explanation="An arrow leads to what the next run will do."),
        ]
        columns += [Column(figure.title, figure.text, figure.of, figure.explanation) for figure in figures]
        self.table.show_rows([*columns, Column("Operator", lambda layer: layer.op)], self._layers)
        with silenced(self.charted):
            self.charted.clear()
            for figure in figures:
                self.charted.addItem(f"Chart: {figure.title}", figure)
            keys = [figure.key for figure in figures]
            self.charted.setCurrentIndex(next((keys.index(key) for key in (self._wanted, "bytes") if key in keys), -1))
        self._draw(self.charted.currentData())
        self._show_selection()

    def _draw(self, figure: Figure | None) -> None:
        self.chart.clear()
        self._readout.setText(figure.explanation if figure else "Press Run to see figures for each layer.")
        if figure is None:
            return
        sizes = figure.key == "bytes"
        series = (
            [(key, name, colour) for key, name, colour in _BYTES if any(getattr(layer, key) for layer in self._layers)]
            if sizes
            else [(figure.key, None, theme.BLUE)]
        )
        self.chart.legend((4, 2), 4).setVisible(sizes)
        for at, (key, name, colour) in enumerate(series):
            values = np.array([getattr(layer, key) or 0 for layer in self._layers], float) / (
                1024 if key.endswith("bytes") else 1
            )
            # An exact layer reaches the top without setting the scale.
            values = np.minimum(values, values[values < 150].max(initial=1) * 1.1) if key.endswith("_db") else values
            left = np.arange(len(values)) - 0.42 + 0.84 * at / len(series)
            self.chart.addItem(
                pg.BarGraphItem(
                    x0=left, width=0.84 / len(series), height=values, brush=colour, pen=pg.mkPen(None), name=name
                )
            )
        self.chart.name_axes(left="KiB" if figure.key.endswith("bytes") else "dB" if figure.key.endswith("_db") else "")
        self.chart.addItem(self._marker, ignoreBounds=True)
        self.chart.autoRange(padding=0.01)

    def _layer_at(self, place: QPointF) -> LayerFigures | None:
        return self._layers[round(place.x())] if 0 <= round(place.x()) < len(self._layers) else None

    def _read(self, place: QPointF) -> None:
        if (layer := self._layer_at(place)) and (figure := self.charted.currentData()):
            self._readout.setText(f"{layer.name}: {figure.text(layer)}")

    def _select(self, layers: list[LayerFigures]) -> None:
        nodes = {node.name: node for node in self.document.current.model.main.nodes} if self.document.current else {}
        self.document.select([aliases(nodes[layer.name]) for layer in layers])

    def _show_selection(self) -> None:
        names = {
            node.name
            for node in self.document.selected_in(self.document.current.model if self.document.current else None)
        }
        self.table.select(lambda layer: layer.name in names)
        at = next((at for at, layer in enumerate(self._layers) if layer.name in names), None)
        self._marker.setVisible(at is not None)
        self._marker.setRegion(((at or 0) - 0.5, (at or 0) + 0.5))
