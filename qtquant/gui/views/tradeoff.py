"""The runs' size against their score, with the budget drawn in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF, Signal
from PySide6.QtGui import QFontMetricsF

from qtquant.gui import theme
from qtquant.gui.plots import Plot, byte_unit, pen
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import font
from qtquant.numerics.pareto import pareto_front
from qtquant.wording import listed, size_text
from qtquant.workspace.sides import Side

# In pixels.
_CLICK_REACH, _DOT = 14, 10
# To the left and right of a point, above, below, and at its corners, as pyqtgraph anchors a text.
_ANCHORS = ((1.1, 0.5), (-0.1, 0.5), (0.5, 1.1), (0.5, -0.1), (1, 1), (0, 1), (1, 0), (0, 0))
# A budget that is this many times the largest model would crowd them into a corner.
_FAR_BEYOND = 2.5


@dataclass(frozen=True, eq=False)
class Point:
    side: Side
    size: int
    score: float
    # Half the interval, or 0.
    margin: float
    colour: str
    is_bad: bool
    # The best score that there can be.
    ceiling: float = math.inf

    @property
    def interval(self) -> tuple[float, float]:
        return self.score - self.margin, min(self.score + self.margin, self.ceiling)


def _free_place(
    pixel: QPointF, size: QSizeF, frame: QRectF, obstacles: Sequence[QRectF]
) -> tuple[tuple[float, float], QRectF] | None:
    """The first anchor at which a label of that size meets no obstacle, with the pixels that it would cover."""
    for across, down in _ANCHORS:
        corner = pixel - QPointF(across * size.width(), down * size.height())
        area = QRectF(corner, size).adjusted(3, 3, -3, -3)
        if frame.contains(area) and not any(map(area.intersects, obstacles)):
            return (across, down), area
    return None


class Tradeoff(Plot):
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__("Size against score")
        self.points: Sequence[Point] = ()
        # Each with the pixels that it covers.
        self.labels: list[tuple[Any, QRectF]] = []
        # The texts on the lines, which labels keep clear of.
        self._fixed: list[Any] = []
        self._budget: int | None = None
        self._good: float | None = None
        self._scale = 1
        self.on_click(self._pick)
        self.getViewBox().sigResized.connect(self._place_labels)

    def show_points(self, points: Sequence[Point], *, budget: int | None, good: float | None) -> None:
        """Earlier points keep their labels where there is no room for all."""
        self.clear()
        self.points, self.labels, self._fixed = points, [], []
        self._budget, self._good = budget, good
        if not points:
            return
        largest = max(point.size for point in points)
        is_far = budget is not None and budget > _FAR_BEYOND * largest
        width = 1.12 * max(largest, 0 if is_far else budget or 0)
        self._scale, unit = byte_unit(width)
        self.set_unit("bottom", unit)
        width /= self._scale
        scores = [end for point in points for end in point.interval]
        if good is not None:
            scores.append(good)
        low, high = min(scores), max(scores)
        slack = 0.2 * max(high - low, 1)
        self.setRange(xRange=(0, width), yRange=(low - slack, high + 1.3 * slack), padding=0)

        if good is not None:
            self.rule(Tone.GOOD.colour, y=good)
            self._fixed.append(self.write(f"good from {good:.1f}", 0, good, Tone.GOOD.colour, (0, 1)))
        if budget is not None:
            self._draw_budget(budget, width, high + 1.3 * slack, is_far=is_far)
        self._draw_points()
        self._place_labels()

    def _draw_budget(self, budget: int, width: float, top: float, *, is_far: bool) -> None:
        if is_far:
            self.write(f"budget: {size_text(budget)} →", width, top, theme.quiet(), (1, 0))
            return
        x = budget / self._scale
        beyond = pg.LinearRegionItem(
            (x, 2 * width), movable=False, pen=pg.mkPen(None), brush=theme.faded(theme.RED, 22)
        )
        self.addItem(beyond, ignoreBounds=True)
        self.rule(Tone.BAD.colour, x=x)
        self.write(f"budget: {size_text(budget)}", x, top, Tone.BAD.colour, (1 if x > width / 2 else 0, 0))

    def _draw_points(self) -> None:
        xs = np.array([point.size for point in self.points]) / self._scale
        ys = np.array([point.score for point in self.points])
        front = pareto_front(list(zip(xs.tolist(), ys.tolist(), strict=True)))
        self.plot(xs[front], ys[front], pen=pen(theme.colours().outline))
        topmost_first = sorted(self.points, key=lambda point: not point.is_bad)
        for point in reversed(topmost_first):
            x = point.size / self._scale
            if point.margin:
                low, high = point.interval
                whiskers = {"bottom": point.score - low, "top": high - point.score, "beam": self.viewRange()[0][1] / 80}
                self.addItem(
                    pg.ErrorBarItem(x=np.array([x]), y=np.array([point.score]), pen=pen(point.colour), **whiskers)
                )
            symbol = "x" if point.is_bad else "o" if point.side.run else "s"
            self.plot(
                [x],
                [point.score],
                symbol=symbol,
                symbolSize=_DOT + 4 * point.is_bad,
                symbolBrush=Tone.BAD.colour if point.is_bad else point.colour,
                symbolPen=pen(theme.base()),
            )

    def _pixel_of(self, point: Point) -> QPointF:
        view = self.getViewBox()
        # The view puts off following its range until it is next painted.
        view.updateMatrix()
        return QPointF(view.mapViewToScene(QPointF(point.size / self._scale, point.score)))

    def _place_labels(self) -> None:
        """Each beside its point, where it covers no other point or label. One without such a place is left out."""
        for label, _ in self.labels:
            self.removeItem(label)
        self.labels = []
        metrics, frame = QFontMetricsF(font(larger=0.9)), self.getViewBox().sceneBoundingRect()
        pixels = list(map(self._pixel_of, self.points))
        taken = [QRectF(pixel.x() - _DOT / 2, pixel.y() - _DOT / 2, _DOT, _DOT) for pixel in pixels]
        taken += [item.sceneBoundingRect().adjusted(3, 3, -3, -3) for item in self._fixed]
        lines = self._lines(frame)
        named: list[Point] = []
        for point, pixel in zip(self.points, pixels, strict=True):
            if point in named:
                continue
            # Points that hide each other share one label.
            here = [
                other
                for other, own in zip(self.points, pixels, strict=True)
                if (own - pixel).manhattanLength() < _DOT / 2
            ]
            named += here
            text = listed((other.side.short_name for other in here), 2)
            # A text item has a margin of 4 pixels all round.
            size = QSizeF(metrics.horizontalAdvance(text) + 8, metrics.height() + 8)
            # A label that crosses a line is better than none.
            place = _free_place(pixel, size, frame, taken + lines) or _free_place(pixel, size, frame, taken)
            if place:
                anchor, area = place
                taken.append(area)
                self.labels.append(
                    (self.write(text, point.size / self._scale, point.score, theme.text(), anchor), area)
                )

    def _lines(self, frame: QRectF) -> list[QRectF]:
        """In pixels: the whiskers, and the two limits' lines."""
        view = self.getViewBox()
        areas = []
        for point in self.points:
            pixel, half = self._pixel_of(point), point.margin / view.viewPixelSize()[1]
            areas.append(QRectF(pixel.x() - 1, pixel.y() - half, 2, 2 * half))
        if self._good is not None:
            y = view.mapViewToScene(QPointF(0, self._good)).y()
            areas.append(QRectF(frame.left(), y - 1, frame.width(), 2))
        if self._budget is not None:
            x = view.mapViewToScene(QPointF(self._budget / self._scale, 0)).x()
            areas.append(QRectF(x - 1, frame.top(), 2, frame.height()))
        return areas

    def _pick(self, position: QPointF) -> None:
        clicked = self.getViewBox().mapViewToScene(position)
        distances = {point: (self._pixel_of(point) - clicked).manhattanLength() for point in self.points}
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest and nearest.side.run and distances[nearest] < _CLICK_REACH:
            self.picked.emit(nearest.side.run)
