"""The selected layer's weights or activations, before and after, on one real-valued axis."""

from dataclasses import dataclass, replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QSpinBox, QStackedWidget

from qtquant.analysis.figures import db_text
from qtquant.analysis.layers import stored_bits
from qtquant.analysis.matching import aliases, counterpart
from qtquant.analysis.outputs import decibels, energies
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model, Node, Tensor
from qtquant.graph.layers import channel_axis, weights_of
from qtquant.gui import theme
from qtquant.gui.plots import Plot, pen
from qtquant.gui.runner import Runner
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, choice, column, configured, label, pane, row, sentence, silenced, tip
from qtquant.numerics.arrays import Array
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document

_BINS, _MOST_VALUES, _MOST_DRAWN_LEVELS = (31, 121), 150_000, 33


@dataclass(frozen=True)
class Values:
    """One row a channel. Either side may be missing."""

    before: Array | None
    after: Array | None
    # The grid that `after` lies on: a step for each channel or one for all, and the lowest and highest multiple.
    steps: Array | None = None
    codes: tuple[int, int] = (0, 0)

    @property
    def sides(self) -> list[Array]:
        return [side for side in (self.before, self.after) if side is not None]

    @property
    def paired(self) -> bool:
        return self.before is not None and self.after is not None and self.before.shape == self.after.shape


def _weights(model: Model | None, node: Node | None) -> tuple[Tensor, Array] | None:
    tensor = weights_of(decoded(model.main), node) if model and node else None
    if tensor is None or node is None or not tensor.size or not tensor.shape:
        return None
    axis = channel_axis(node, len(tensor.shape))
    rows = (
        np.moveaxis(tensor.array, axis, 0)
        .reshape(tensor.shape[axis], -1)[:, :: tensor.size // _MOST_VALUES | 1]
        .astype(np.float32)
    )
    if tensor.quantization:
        rows = (rows - tensor.quantization.zero_points[:, None].astype(np.float32)) * tensor.quantization.scales[
            :, None
        ]
    return tensor, rows


def _with_grid(values: Values, tensor: Tensor | None) -> Values:
    if tensor is None or tensor.quantization is None:
        return values
    limits, zero_point = np.iinfo(tensor.dtype.numpy), int(tensor.quantization.zero_points[0])
    top = 2 ** (stored_bits(tensor) - 1) - 1 if tensor.data and not zero_point else 0
    codes = (-top, top) if top else (int(limits.min) - zero_point, int(limits.max) - zero_point)
    return replace(values, steps=tensor.quantization.scales, codes=codes)


class Histograms(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.SELECTION, Change.STEP, Change.DATA)
        self._runner = runner
        self.values: Values | None = None
        # For each plot, the edges of its bins and the counts of its first series.
        self.drawn: dict[Plot, tuple[Array, Array]] = {}
        self._title, self.readout, self.message = (
            ElidedLabel(bold=True),
            ElidedLabel(quiet=True),
            label(quiet=True, wrap=True),
        )
        self.subject = choice("What to show", ["Weights", "Activations"])
        self.channel = configured(
            QSpinBox(minimum=-1, value=-1, prefix="Channel "), specialValueText="All channels", accessibleName="Channel"
        )
        self.log, self.overlay, self.ranges = (
            QCheckBox("Log"),
            QCheckBox("Overlay"),
            configured(QCheckBox("Ranges"), toolTip=tip("Each channel's range, in place of the error.")),
        )
        self.noise = configured(
            QSlider(Qt.Orientation.Horizontal),
            maximum=100,
            value=100,
            accessibleName="Quantization noise",
            toolTip=tip("Blend from float to quantized."),
        )
        self.noise.setFixedWidth(130)
        self._noise_text = label(quiet=True)
        self.before, self.after, self.third = (
            Plot(name) for name in ("Histogram before", "Histogram after", "Error or ranges")
        )
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.message)
        self._pages.addWidget(
            pane(
                column(
                    (row((self.before, 1), (self.after, 1), (self.third, 1), spacing=2), 1),
                    row(self.noise, self._noise_text, None, self.readout),
                    spacing=2,
                )
            )
        )
        self.setLayout(
            column(
                row((self._title, 1), self.subject, self.channel, self.log, self.overlay, self.ranges),
                (self._pages, 1),
                margin=4,
                spacing=3,
            )
        )
        self.subject.currentIndexChanged.connect(self.invalidate)
        for signal in (
            self.channel.valueChanged,
            self.log.toggled,
            self.overlay.toggled,
            self.ranges.toggled,
            self.noise.valueChanged,
        ):
            signal.connect(self._draw)
        for plot in (self.before, self.after, self.third):
            plot.setMouseEnabled(y=False)
            plot.on_pointer("moved", lambda place, plot=plot: self._read(plot, place))  # type: ignore[misc]

    def _models(self) -> tuple[Model | None, Model | None]:
        """Against the original, "before" is the float model after fusion, whose weights the result's stand for."""
        before, after = self.document.pair()
        run = self.document.current
        return (
            run.reference
            if run and after is run.model and not (self.document.baseline or self.document.step)
            else before
        ), after

    def refresh(self) -> None:
        before, after = self._models()
        nodes = self.document.selected_in(after) or self.document.selected_in(before)
        self._runner.cancel("activations")
        self._title.setText(nodes[-1].name if nodes else "Histograms")
        if not nodes or before is None:
            self._say("Select a layer to see its weights and activations, before and after.")
            return
        old, new = (counterpart(model.main, aliases(nodes[-1])) if model else None for model in (before, after))
        if self.subject.currentIndex() == 0:
            first, second = _weights(before, old), _weights(after, new)
            self._show(
                _with_grid(
                    Values(first[1] if first else None, second[1] if second else None), second[0] if second else None
                )
            )
        elif not self.document.measuring or not nodes[-1].outputs:
            self._say("Add samples to see activations.")
        else:
            self._say("Running the samples…")
            result, name = (after, new.output) if new else (None, nodes[-1].output)
            self._runner.submit(
                jobs.view_activations,
                *(self.document.inputs(), before, result, name),
                done=lambda sides: self._show(
                    _with_grid(Values(*sides), result.main.tensors[name] if result else None)
                ),
                failed=lambda error: self._say(sentence(str(error))),
                key="activations",
            )

    def _say(self, text: str) -> None:
        self.values, self.drawn = None, {}
        self.message.setText(text)
        self._pages.setCurrentIndex(0)

    def _show(self, values: Values) -> None:
        if not values.sides:
            self._say("This layer has no weights. Choose Activations to see what it computes.")
            return
        self.values = values
        with silenced(self.channel):
            self.channel.setMaximum(min(map(len, values.sides)) - 1)
        self.noise.setEnabled(values.paired)
        self._pages.setCurrentIndex(1)
        self._draw()

    def _draw(self) -> None:
        values, channel, noise = self.values, self.channel.value(), self.noise.value() / 100
        if values is None:
            return
        before, after = (
            None if side is None else np.nan_to_num(side if channel < 0 else side[channel], posinf=0, neginf=0).ravel()
            for side in (values.before, values.after)
        )
        step = (
            None
            if values.steps is None or (channel < 0 and len(values.steps) > 1)
            else float(values.steps[max(channel, 0) % len(values.steps)])
        )
        edges = _edges([side for side in (before, after) if side is not None], step)
        if values.paired and before is not None and after is not None and noise < 1:
            after = before + noise * (after - before)
        self._noise_text.setText(f"Noise {noise:.0%}")
        self.drawn, overlay = {}, self.overlay.isChecked() and after is not None
        for plot, shown in ((self.before, before is not None and not overlay), (self.after, after is not None)):
            plot.clear()
            plot.setVisible(shown)
        if after is not None:
            self._histogram(self.after, after, edges, theme.AFTER)
            self.after.caption("Before (blue) and after" if overlay else f"After, {np.mean(after == 0):.0%} zeros")
            self._draw_grid(step, values.codes)
        if before is not None:
            self._histogram(self.after if overlay else self.before, before, edges, theme.BEFORE)
            self.before.caption("Before")
        self._draw_third(values, before, after)

    def _histogram(self, plot: Plot, values: Array, edges: Array, colour: str) -> None:
        counts = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]
        heights = np.log10(counts + 1) if self.log.isChecked() else counts
        plot.addItem(
            pg.PlotCurveItem(
                edges,
                heights,
                stepMode="center",
                fillLevel=0,
                brush=theme.faded(colour, 150),
                pen=pen(colour),
                antialias=False,
            )
        )
        plot.getAxis("left").setTicks(
            [[(np.log10(10**power + 1), f"{10**power:,}") for power in range(7)]] if self.log.isChecked() else None
        )
        plot.setXRange(edges[0], edges[-1], padding=0.03)
        plot.enableAutoRange(axis="y")
        self.drawn.setdefault(plot, (edges, counts))

    def _draw_grid(self, step: float | None, codes: tuple[int, int]) -> None:
        if step is not None:
            for code in range(codes[0], codes[1] + 1) if codes[1] - codes[0] < _MOST_DRAWN_LEVELS else codes:
                limit = code in codes
                line = pg.InfiniteLine(code * step, pen=pen(theme.RED if limit else theme.line(), dashed=limit))
                line.setZValue(-1)
                self.after.addItem(line, ignoreBounds=True)

    def _draw_third(self, values: Values, before: Array | None, after: Array | None) -> None:
        self.third.clear()
        self.third.setVisible(values.paired or self.ranges.isChecked())
        if self.ranges.isChecked():
            for side, colour, width in ((values.before, theme.BEFORE, 0.9), (values.after, theme.AFTER, 0.4)):
                if side is not None:
                    self.third.addItem(
                        pg.BarGraphItem(
                            x=np.arange(len(side)),
                            y0=side.min(1),
                            y1=side.max(1),
                            width=width,
                            brush=colour,
                            pen=pg.mkPen(None),
                        )
                    )
            self.third.getAxis("left").setTicks(None)
            self.third.caption("Range of each channel")
            self.third.enableAutoRange()
        elif values.paired and before is not None and after is not None:
            self._histogram(self.third, after - before, _edges([after - before], None), theme.ERROR)
            self.third.caption(f"Error, {db_text(decibels(*energies(before[None], after[None])[:, 0]))}")

    def _read(self, plot: Plot, place: QPointF) -> None:
        edges, counts = self.drawn.get(plot, (np.zeros(1), np.zeros(0)))
        if 0 <= (at := int(np.searchsorted(edges, place.x())) - 1) < len(counts):
            self.readout.setText(
                f"{edges[at]:.4g} to {edges[at + 1]:.4g}: {counts[at] / counts.sum():.2%} of the values"
            )


def _edges(sides: list[Array], step: float | None) -> Array:
    """Zero is the middle of a bin, and bins hold equally many levels, or the grid would show as stripes."""
    low, high = min(float(side.min()) for side in sides), max(float(side.max()) for side in sides)
    width = (high - low or abs(high) or 1) / np.clip(2 * sides[0].size ** 0.5, *_BINS)
    if step and width > step / 2:
        width = step * (round(width / step) | 1)
    return np.asarray(np.arange(np.floor(low / width + 0.5) - 0.5, np.floor(high / width + 0.5) + 1) * width)
