"""The selected layer's weights or activations, before and after, on one real-valued axis."""

from enum import Enum, auto
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QSpinBox, QStackedWidget

from qtquant.graph import Model, Node
from qtquant.gui import theme
from qtquant.gui.plots import Plot, bars, pen
from qtquant.gui.runner import Runner
from qtquant.gui.views.distribution import Values, bin_edges, finite_values, weight_rows, with_grid
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import (
    ElidedLabel,
    column,
    configured,
    label,
    pane,
    row,
    sentence,
    silenced,
    tip,
    titled_choice,
)
from qtquant.measure.figures import db_text
from qtquant.measure.matching import aliases, counterpart
from qtquant.measure.noise import sqnr_of
from qtquant.numerics.arrays import Array
from qtquant.session.previews import Activations
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document

_MOST_DRAWN_LEVELS = 33
_ALL_CHANNELS = -1
_LOG_TICKS = [(np.log10(10**power + 1), f"{10**power:,}") for power in range(7)]


class Subject(Enum):
    WEIGHTS = auto()
    ACTIVATIONS = auto()


def _counterpart(model: Model | None, node: Node) -> Node | None:
    return counterpart(model.main, aliases(node)) if model else None


class Histograms(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.SELECTION, Change.STEP, Change.DATA)
        self._runner = runner
        self.values: Values | None = None
        # For each plot, the edges of its bins and the counts of its first series.
        self.drawn: dict[Plot, tuple[Array, Array]] = {}
        self._title = ElidedLabel(bold=True)
        self.readout = ElidedLabel(quiet=True)
        self.message = label(quiet=True, wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.before = Plot("Histogram before")
        self.after = Plot("Histogram after")
        self.third = Plot("Error or ranges")
        self._build_controls()
        self._lay_out()
        self._connect()

    def _build_controls(self) -> None:
        self.subject = titled_choice("What to show", {Subject.WEIGHTS: "Weights", Subject.ACTIVATIONS: "Activations"})
        self.channel = configured(
            QSpinBox(minimum=_ALL_CHANNELS, value=_ALL_CHANNELS, prefix="Channel "),
            specialValueText="All channels",
            accessibleName="Channel",
        )
        self.log = QCheckBox("Log")
        self.overlay = QCheckBox("Overlay")
        self.ranges = configured(QCheckBox("Ranges"), toolTip=tip("Each channel's range, in place of the error."))
        self.noise = configured(
            QSlider(Qt.Orientation.Horizontal),
            maximum=100,
            value=100,
            accessibleName="Quantization noise",
            toolTip=tip("Blend from float to quantized."),
        )
        self.noise.setFixedWidth(130)
        self._noise_text = label(quiet=True)

    def _lay_out(self) -> None:
        plots = row((self.before, 1), (self.after, 1), (self.third, 1), spacing=2)
        footer = row(self.noise, self._noise_text, None, self.readout)
        self._plot_page = pane(column((plots, 1), footer, spacing=2))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.message)
        self._pages.addWidget(self._plot_page)
        controls = row((self._title, 1), self.subject, self.channel, self.log, self.overlay, self.ranges)
        self.setLayout(column(controls, (self._pages, 1), margin=4, spacing=3))

    def _connect(self) -> None:
        self.subject.currentIndexChanged.connect(self.invalidate)
        self.channel.valueChanged.connect(self._draw)
        self.noise.valueChanged.connect(self._draw)
        for box in (self.log, self.overlay, self.ranges):
            box.toggled.connect(self._draw)
        for plot in (self.before, self.after, self.third):
            plot.setMouseEnabled(y=False)
            plot.on_hover(partial(self._describe_bin, plot))

    def _models(self) -> tuple[Model | None, Model | None]:
        """The models before and after.

        In place of the original comes the float model after fusion, whose weights the result's stand for.
        """
        document = self.document
        before, after = document.pair()
        run = document.current
        if run and after is run.model and not (document.baseline or document.step):
            return run.float_model, after
        return before, after

    def refresh(self) -> None:
        before, after = self._models()
        nodes = self.document.selected_in(after) or self.document.selected_in(before)
        self._runner.cancel("activations")
        self._title.setText(nodes[-1].name if nodes else "Histograms")
        if not nodes or before is None:
            self._show_message("Select a layer to see its weights and activations, before and after.")
        elif self.subject.currentData() is Subject.WEIGHTS:
            self._show_weights(before, after, nodes[-1])
        else:
            self._request_activations(before, after, nodes[-1])

    def _show_weights(self, before: Model, after: Model | None, node: Node) -> None:
        _, rows_before = weight_rows(before, _counterpart(before, node))
        tensor_after, rows_after = weight_rows(after, _counterpart(after, node))
        self._show_values(with_grid(Values(rows_before, rows_after), tensor_after))

    def _request_activations(self, before: Model, after: Model | None, node: Node) -> None:
        if not self.document.measuring or not node.outputs:
            self._show_message("Add samples to see activations.")
            return
        self._show_message("Running the samples…")
        node_after = _counterpart(after, node)
        result = after if node_after else None
        tensor_name = (node_after or node).output

        def show(sides: Activations) -> None:
            tensor = result.main.tensors[tensor_name] if result else None
            self._show_values(with_grid(Values(*sides), tensor))

        self._runner.submit(
            jobs.view_activations,
            self.document.inputs_for_current(),
            before,
            result,
            tensor_name,
            done=show,
            failed=lambda error: self._show_message(sentence(str(error))),
            key="activations",
        )

    def _show_message(self, text: str) -> None:
        self.values = None
        self.drawn = {}
        self.message.setText(text)
        self._pages.setCurrentWidget(self.message)

    def _show_values(self, values: Values) -> None:
        if not values.sides:
            self._show_message("This layer has no weights. Choose Activations to see what it computes.")
            return
        self.values = values
        with silenced(self.channel):
            self.channel.setMaximum(min(map(len, values.sides)) - 1)
        self.noise.setEnabled(values.paired)
        self._pages.setCurrentWidget(self._plot_page)
        self._draw()

    def _draw(self) -> None:
        values = self.values
        if values is None:
            return
        channel = None if self.channel.value() == _ALL_CHANNELS else self.channel.value()
        before = finite_values(values.before, channel)
        after = finite_values(values.after, channel)
        step = values.step_of(channel)
        spanned = [side for side in (before, after) if side is not None]
        if step:
            # The clipping limits belong in the picture, though no value may reach them.
            spanned.append(np.multiply(values.codes, step))
        edges = bin_edges(spanned, step)

        noise = self.noise.value() / 100
        self._noise_text.setText(f"Noise {noise:.0%}")
        if values.paired and before is not None and after is not None and noise < 1:
            after = before + noise * (after - before)

        self.drawn = {}
        self._draw_sides(before, after, edges)
        if after is not None and step is not None:
            self._draw_grid(step, values.codes)
        self.third.clear()
        self.third.setVisible(values.paired or self.ranges.isChecked())
        if self.ranges.isChecked():
            self._draw_ranges(values)
        elif values.paired and before is not None and after is not None:
            self._draw_error(before, after)

    def _side_names(self) -> tuple[str, str]:
        """The captions before and after: the runs' short names where two runs are compared."""
        baseline = self.document.baseline
        run = self.document.current
        if baseline and run and not self.document.step:
            return baseline.short_name[:16], run.short_name[:16]
        return "Before", "After"

    def _draw_sides(self, before: Array | None, after: Array | None, edges: Array) -> None:
        name_before, name_after = self._side_names()
        overlaid = self.overlay.isChecked() and after is not None
        self.before.clear()
        self.before.setVisible(before is not None and not overlaid)
        self.after.clear()
        self.after.setVisible(after is not None)
        if after is not None:
            self._draw_histogram(self.after, after, edges, theme.AFTER)
            if overlaid:
                self.after.caption(f"{name_before} (line) and {name_after}")
            else:
                self.after.caption(f"{name_after}, {np.mean(after == 0):.0%} zeros")
        if before is not None:
            plot = self.after if overlaid else self.before
            self._draw_histogram(plot, before, edges, theme.BEFORE, filled=not overlaid)
            self.before.caption(name_before)

    def _draw_histogram(self, plot: Plot, values: Array, edges: Array, colour: str, *, filled: bool = True) -> None:
        # Given a number of equal bins, NumPy counts much faster than given their edges.
        counts, _ = np.histogram(values, bins=len(edges) - 1, range=(edges[0], edges[-1]))
        logarithmic = self.log.isChecked()
        heights = np.log10(counts + 1) if logarithmic else counts
        fill = theme.faded(colour, 150 if filled else 0)
        plot.addItem(
            pg.PlotCurveItem(
                edges, heights, stepMode="center", fillLevel=0, brush=fill, pen=pen(colour), antialias=False
            )
        )
        plot.getAxis("left").setTicks([_LOG_TICKS] if logarithmic else None)
        plot.setXRange(edges[0], edges[-1], padding=0.03)
        plot.enableAutoRange(axis="y")
        self.drawn.setdefault(plot, (edges, counts))

    def _draw_grid(self, step: float, limits: tuple[int, int]) -> None:
        """Draws the clipping limits, and the levels between them if they are few."""
        lowest, highest = limits
        codes = range(lowest, highest + 1) if highest - lowest < _MOST_DRAWN_LEVELS else limits
        for code in codes:
            line_pen = pen(theme.RED, dashed=True) if code in limits else pen(theme.line())
            line = pg.InfiniteLine(code * step, pen=line_pen)
            line.setZValue(-1)
            self.after.addItem(line, ignoreBounds=True)

    def _draw_ranges(self, values: Values) -> None:
        for rows, colour, width in ((values.before, theme.BEFORE, 0.9), (values.after, theme.AFTER, 0.4)):
            if rows is not None:
                channels = np.arange(len(rows))
                self.third.addItem(bars(colour, x=channels, y0=rows.min(axis=1), y1=rows.max(axis=1), width=width))
        self.third.getAxis("left").setTicks(None)
        self.third.caption("Range of each channel")
        self.third.enableAutoRange()

    def _draw_error(self, before: Array, after: Array) -> None:
        error = after - before
        self._draw_histogram(self.third, error, bin_edges([error], step=None), theme.ERROR)
        sqnr = sqnr_of(before, after)
        subject = "Difference" if self.document.baseline else "Error"
        self.third.caption(f"{subject}, {db_text(sqnr)}")

    def _describe_bin(self, plot: Plot, position: QPointF) -> None:
        if plot not in self.drawn:
            return
        edges, counts = self.drawn[plot]
        index = int(np.searchsorted(edges, position.x())) - 1
        if 0 <= index < len(counts):
            share = counts[index] / counts.sum()
            self.readout.setText(f"{edges[index]:.4g} to {edges[index + 1]:.4g}: {share:.2%} of the values")
