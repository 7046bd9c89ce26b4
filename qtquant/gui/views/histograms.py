"""The selected layer's weights or activations, before and after, on one real-valued axis."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QSpinBox, QStackedWidget

from qtquant.graph import Model
from qtquant.gui import theme
from qtquant.gui.plots import Plot, pen
from qtquant.gui.runner import Runner
from qtquant.gui.views.distribution import Values, bin_edges, weight_rows, with_grid
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, choice, column, configured, label, pane, row, sentence, silenced, tip
from qtquant.measure.figures import db_text
from qtquant.measure.matching import aliases, counterpart
from qtquant.measure.outputs import decibels, energies
from qtquant.numerics.arrays import Array
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document

_MOST_DRAWN_LEVELS = 33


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
            plot.on_pointer("moved", partial(self._read, plot))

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
            first, second = weight_rows(before, old), weight_rows(after, new)
            self._show(
                with_grid(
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
                done=lambda sides: self._show(with_grid(Values(*sides), result.main.tensors[name] if result else None)),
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
        sides = [side for side in (before, after) if side is not None]
        # The clipping limits belong in the picture, though no value may reach them.
        edges = bin_edges(sides + ([np.multiply(values.codes, step)] if step else []), step)
        if values.paired and before is not None and after is not None and noise < 1:
            after = before + noise * (after - before)
        self._noise_text.setText(f"Noise {noise:.0%}")
        baseline, run = self.document.baseline, self.document.current
        two_runs = baseline and run and not self.document.step
        names = [one.name.partition(":")[0][:16] for one in (baseline, run) if one and two_runs] or ["Before", "After"]
        self.drawn, overlay = {}, self.overlay.isChecked() and after is not None
        for plot, shown in ((self.before, before is not None and not overlay), (self.after, after is not None)):
            plot.clear()
            plot.setVisible(shown)
        if after is not None:
            self._histogram(self.after, after, edges, theme.AFTER)
            self.after.caption(
                f"{names[0]} (line) and {names[1]}" if overlay else f"{names[1]}, {np.mean(after == 0):.0%} zeros"
            )
            self._draw_grid(step, values.codes)
        if before is not None:
            self._histogram(self.after if overlay else self.before, before, edges, theme.BEFORE, filled=not overlay)
            self.before.caption(names[0])
        self._draw_third(values, before, after)

    def _histogram(self, plot: Plot, values: Array, edges: Array, colour: str, filled: bool = True) -> None:
        counts = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]
        heights = np.log10(counts + 1) if self.log.isChecked() else counts
        plot.addItem(
            pg.PlotCurveItem(
                edges,
                heights,
                stepMode="center",
                fillLevel=0,
                brush=theme.faded(colour, 150 * filled),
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
            self._histogram(self.third, after - before, bin_edges([after - before], None), theme.ERROR)
            sqnr = decibels(*energies(before[None], after[None])[:, 0])
            self.third.caption(f"{'Difference' if self.document.baseline else 'Error'}, {db_text(sqnr)}")

    def _read(self, plot: Plot, place: QPointF) -> None:
        edges, counts = self.drawn.get(plot, (np.zeros(1), np.zeros(0)))
        if 0 <= (at := int(np.searchsorted(edges, place.x())) - 1) < len(counts):
            self.readout.setText(
                f"{edges[at]:.4g} to {edges[at + 1]:.4g}: {counts[at] / counts.sum():.2%} of the values"
            )
