"""One or two histograms on the same axes."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Signal

from qtquant.gui import theme
from qtquant.gui.plots import Plot, bars, pen
from qtquant.gui.theme import Tone
from qtquant.gui.views.bins import Counts, top_for
from qtquant.numerics.arrays import Array
from qtquant.wording import number_text, percent_text

_MOST_DRAWN_LEVELS = 33
# A level's bar is this share of the axis wide.
_LEVEL_WIDTH = 0.011
# On a logarithmic axis, this share of the tallest bar can still be seen.
_LOG_DEPTH = 1e-4


class HistogramPlot(Plot):
    described = Signal(str)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.hideAxis("left")
        self.getAxis("bottom").setTickDensity(1.4)
        self.series: Sequence[Counts] = ()
        self.notes: list[str] = []
        self.top = 1.0
        self._span = 0.0, 1.0
        self.on_hover(self._describe)

    def show_counts(self, series: Sequence[tuple[Counts, str]], span: tuple[float, float], *, log: bool) -> None:
        """Each with its colour, the first at the back."""
        self.clear()
        self.series, self.notes, self._span = [counts for counts, _ in series], [], span
        tallest = max(float(counts.heights.max()) for counts in self.series) or 1
        self.top = 1.1 * np.log1p(1 / _LOG_DEPTH) if log else top_for(list(self.series)) or 1
        # Levels stand in front of what was rounded to them. Two sets of bins would hide each other, so one hangs down.
        is_mirrored = len(series) > 1 and self.series[0].are_levels == self.series[1].are_levels
        for place, (counts, colour) in enumerate(series):
            heights = np.log1p(counts.heights / tallest / _LOG_DEPTH) if log else counts.heights
            self._draw(counts, -heights if is_mirrored and place else heights, colour)
        self.setYRange(-self.top if is_mirrored else 0, self.top, padding=0)
        self.setXRange(*span, padding=0.04)
        if not log and tallest > self.top:
            zeros = max(counts.zero_share for counts in self.series)
            hangs = is_mirrored and self.series[1].heights.max() == tallest
            text = f"{percent_text(100 * zeros)} zeros" + (", off the scale" if len(series) > 1 else "")
            self._note(text, 0.02 * (span[1] - span[0]), -self.top if hangs else self.top, (0, 1 if hangs else 0))

    def _draw(self, counts: Counts, heights: Array, colour: str) -> None:
        if counts.are_levels:
            width = _LEVEL_WIDTH * (self._span[1] - self._span[0])
            self.addItem(bars(colour, x=counts.places, height=heights, width=width))
            return
        options = {"stepMode": "center", "fillLevel": 0, "antialias": False}
        self.addItem(
            pg.PlotCurveItem(counts.places, heights, brush=theme.faded(colour, 170), pen=pen(colour), **options)
        )

    def show_grid(self, step: float, codes: tuple[int, int], *, with_limits: bool) -> None:
        """The levels if they are few, and the limits at which values are clipped."""
        lowest, highest = codes
        if highest - lowest < _MOST_DRAWN_LEVELS:
            for code in range(lowest, highest + 1):
                level = pg.InfiniteLine(code * step, pen=pen(theme.line()))
                level.setZValue(-1)
                self.addItem(level, ignoreBounds=True)
        if with_limits:
            for code in codes:
                self.rule(Tone.BAD.colour, x=code * step)

    def show_outliers(self, values: Array) -> None:
        """Says how far they reach past each end of the axis."""
        low, high = self._span
        if values.min() < low:
            self._note(f"← min {number_text(values.min())}", low, self.top * 0.6, (0, 0.5))
        if values.max() > high:
            self._note(f"max {number_text(values.max())} →", high, self.top * 0.6, (1, 0.5))

    def show_ranges(self, sides: Sequence[tuple[Array, str]]) -> None:
        """In place of counts: from the lowest to the highest value of each channel."""
        self.clear()
        self.series, self.notes = (), []
        for (rows, colour), width in zip(sides, (0.9, 0.4), strict=False):
            self.addItem(bars(colour, x=np.arange(len(rows)), y0=rows.min(axis=1), y1=rows.max(axis=1), width=width))
        self.autoRange(padding=0.03)

    def show_message(self, text: str) -> None:
        self.clear()
        self.series, self.notes = (), []
        self.setRange(xRange=(-1, 1), yRange=(0, 1))
        self._note(text, 0, 0.5, (0.5, 0.5))

    def _note(self, text: str, x: float, y: float, anchor: tuple[float, float]) -> None:
        self.notes.append(text)
        self.write(text, x, y, theme.quiet(), anchor)

    def _describe(self, position: QPointF) -> None:
        if not self.series:
            return
        counts = self.series[-1]
        nearest = int(np.abs(counts.centres - position.x()).argmin())
        ends = counts.places[nearest : nearest + (1 if counts.are_levels else 2)]
        self.described.emit(f"{' to '.join(map(number_text, ends))}: {counts.shares[nearest]:.2%} of the values")
