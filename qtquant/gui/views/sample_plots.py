"""One sample's input, above what the original and the result make of it."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QStackedWidget, QWidget

from qtquant.data.shapes import is_channels_first
from qtquant.gui import theme
from qtquant.gui.plots import Plot, bars, pen
from qtquant.gui.widgets import column, pane, row
from qtquant.numerics.arrays import Array

_TOP_CLASSES = 5
_BAR_HEIGHT = 0.38
_MOST_ANTIALIASED_POINTS = 2000
_SHORTEST_IMAGE_SIDE = 8
_LONGEST_ASPECT_RATIO = 16


def as_image(values: Array) -> Array | None:
    """Height × width, with or without three colours; None for what is better drawn as a curve."""
    if is_channels_first(values.shape):
        values = np.moveaxis(values, 1, -1)
    values = np.squeeze(values).astype(np.float32)
    if values.ndim not in (2, 3) or min(values.shape[:2]) < _SHORTEST_IMAGE_SIDE:
        return None
    if values.ndim == 2:
        is_strip = max(values.shape) > _LONGEST_ASPECT_RATIO * min(values.shape)
        return None if is_strip else values
    has_colours = values.shape[2] in (3, 4)
    return np.asarray(values[..., :3] if has_colours else values.max(axis=2))


def _add_curve(plot: Plot, values: Array, colour: str) -> None:
    plot.plot(
        values.ravel().astype(float),
        pen=pen(colour),
        antialias=values.size < _MOST_ANTIALIASED_POINTS,
        autoDownsample=True,
        connect="finite",
    )
    last_tick = values.size * 4 // 5
    plot.getAxis("bottom").setTicks([[(0, "0"), (last_tick, str(last_tick))]])


def _draw_tensor(plot: Plot, title: str, values: Array, colour: str, levels: tuple[float, float] | None = None) -> None:
    """Draws an image whose black and white are `levels`, or else a curve in `colour`."""
    image = as_image(np.nan_to_num(values))
    is_curve = image is None
    plot.clear()
    plot.caption(title)
    # Left, top, right and bottom.
    plot.showAxes((is_curve, False, False, is_curve))
    plot.invertY(not is_curve)
    plot.setAspectLocked(not is_curve)
    if image is None:
        _add_curve(plot, values, colour)
    else:
        low, high = levels or (float(image.min()), float(image.max()))
        plot.addItem(pg.ImageItem(image, levels=(low, high if high > low else low + 1)))
    plot.enableAutoRange()


class SamplePlots(QWidget):
    def __init__(self, class_name: Callable[[int], str]) -> None:
        super().__init__()
        self._class_name = class_name
        self.input = Plot("Input")
        self.classes = Plot("The likeliest classes")
        self.classes.setMouseEnabled(x=False, y=False)
        self.original = Plot("Original output")
        self.result = Plot("Result's output")
        self.difference = Plot("Difference")

        self._outputs = pane(row(self.original, self.result, self.difference, spacing=2))
        self._answer = QStackedWidget()
        self._answer.addWidget(self.classes)
        self._answer.addWidget(self._outputs)
        self.setLayout(column((self.input, 1), (self._answer, 1), spacing=2))

    def show_input(self, values: Array) -> None:
        _draw_tensor(self.input, f"Input, {float(values.min()):.3g} to {float(values.max()):.3g}", values, theme.BLUE)

    def show_outputs(self, expected: Array, actual: Array | None) -> None:
        """Images stand side by side on one grey scale, and curves lie on top of each other."""
        self._answer.setCurrentWidget(self._outputs)
        levels = float(expected.min()), float(expected.max())
        is_image = as_image(expected) is not None
        _draw_tensor(self.original, "Original", expected, theme.BEFORE, levels)
        self.result.setVisible(is_image and actual is not None)
        self.difference.setVisible(actual is not None)
        if actual is None:
            return
        _draw_tensor(self.difference, "Difference", actual.reshape(expected.shape) - expected, theme.ERROR)
        if is_image:
            _draw_tensor(self.result, "Result", actual, theme.AFTER, levels)
        else:
            self.original.caption("Original (blue), result")
            _add_curve(self.original, actual, theme.AFTER)

    def show_classes(self, expected: Array, actual: Array | None) -> None:
        """Draws the scores of the classes that either model finds likeliest."""
        self._answer.setCurrentWidget(self.classes)
        highest_scores = expected.ravel()
        if actual is not None:
            highest_scores = np.maximum(highest_scores, actual.ravel())
        likeliest = np.argsort(-highest_scores)[:_TOP_CLASSES]

        self.classes.clear()
        self.classes.invertY(True)
        self.classes.legend(offset=(-4, -4))
        self._add_scores(expected.ravel()[likeliest], "Original", theme.BEFORE, shift=-_BAR_HEIGHT)
        if actual is not None:
            self._add_scores(actual.ravel()[likeliest], "Result", theme.AFTER, shift=0)
        ticks = [(rank, self._class_name(int(index))[:16]) for rank, index in enumerate(likeliest)]
        self.classes.getAxis("left").setTicks([ticks])
        self.classes.enableAutoRange()

    def _add_scores(self, scores: Array, name: str, colour: str, *, shift: float) -> None:
        tops = np.arange(len(scores)) + shift
        self.classes.addItem(bars(colour, x0=0, x1=scores, y0=tops, height=_BAR_HEIGHT, name=name))
