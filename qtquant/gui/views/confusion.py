"""A classifier's confusion matrix."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF

from qtquant.gui import theme
from qtquant.gui.plots import Plot
from qtquant.measure.confusion import Confusion
from qtquant.measure.scores import Answers
from qtquant.numerics.arrays import Array
from qtquant.wording import counted

_MOST_CLASSES = 40
# With more classes, a cell is too small for its count.
_MOST_CLASSES_WITH_COUNTS = 12


class ConfusionMatrix(Plot):
    def __init__(self, class_name: Callable[[int], str], tell: Callable[[str], None]) -> None:
        """`tell` gets a description of the cell under the pointer."""
        super().__init__("Confusion matrix")
        self._class_name = class_name
        self._tell = tell
        self._classes: list[int] = []
        self._counts: Array = np.zeros((0, 0))
        self.on_hover(self._describe_cell)

    def show_answers(self, answers: Answers) -> None:
        confusion = Confusion.of(answers, _MOST_CLASSES)
        self._classes, self._counts, all_classes = confusion.classes, confusion.counts, confusion.all_classes

        size = len(self._classes)
        self.clear()
        self.invertY(True)
        self.name_axes(left="Label" if answers.labels else "Original", bottom="Result")
        self.caption(f"The {size} most confused of {all_classes} classes" if size < all_classes else "")
        self._draw_cells()
        if size <= _MOST_CLASSES_WITH_COUNTS:
            self._write_counts()
        self._name_classes()
        self.setRange(xRange=(0, size), yRange=(0, size), padding=0)

    def _draw_cells(self) -> None:
        # The root keeps a few mistakes visible beside a full diagonal.
        image = pg.ImageItem(np.sqrt(self._counts), levels=(0, self._counts.max(initial=1) ** 0.5))
        image.setColorMap(pg.ColorMap([0, 1], [theme.base(), theme.BLUE]))
        self.addItem(image)

    def _write_counts(self) -> None:
        for (row, column), count in np.ndenumerate(self._counts):
            if count:
                colour = "white" if count > self._counts.max() / 3 else theme.text()
                text = pg.TextItem(str(count), colour, anchor=(0.5, 0.5))
                text.setPos(column + 0.5, row + 0.5)
                self.addItem(text)

    def _name_classes(self) -> None:
        # Names would not fit along the bottom, so the left says which number each has.
        numbers = [str(index) for index in self._classes]
        names = [self._class_name(index)[:12] for index in self._classes]
        numbered_names = [
            number if name == number else f"{name} {number}" for name, number in zip(names, numbers, strict=True)
        ]
        digits = max(map(len, numbers), default=1)
        self._set_ticks("left", numbered_names, most=20)
        self._set_ticks("bottom", numbers, most=24 // digits)

    def _set_ticks(self, side: str, texts: list[str], *, most: int) -> None:
        ticks = [(position + 0.5, text) for position, text in enumerate(texts)]
        axis = self.getAxis(side)
        axis.setStyle(tickLength=0)
        axis.setTicks([ticks[:: len(ticks) // most + 1]])

    def _describe_cell(self, position: QPointF) -> None:
        row, column = int(position.y()), int(position.x())
        if 0 <= row < len(self._classes) and 0 <= column < len(self._classes):
            samples = counted(int(self._counts[row, column]), "sample")
            truth = self._class_name(self._classes[row])
            predicted = self._class_name(self._classes[column])
            self._tell(f"{samples} of {truth} taken for {predicted}")
