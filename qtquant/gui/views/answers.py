"""One sample beside what the two models make of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.views import pictures
from qtquant.gui.views.pictures import ClassName, paint_input, span_of, write
from qtquant.numerics.arrays import Array
from qtquant.session.previews import AnswerView, InputView
from qtquant.tasks.display import ClassScores, Display, Mask, Objects, Values, as_image
from qtquant.wording import number_text, percent_text

_TOP_CLASSES = 5
# An output with no more values than this is listed as numbers.
_FEW_VALUES = 6
_GAP = 14
_SIDE_COLOURS = theme.BEFORE, theme.AFTER


class Panel(NamedTuple):
    title: str
    # A line under it.
    remark: str
    paint: Callable[[QPainter, QRectF], object]
    # Of the dot before its title.
    colour: str | None = None
    # A picture's width over its height.
    aspect: float | None = None


class AnswerPanels(QWidget):
    def __init__(self) -> None:
        super().__init__(accessibleName="The sample and both models' answers")
        self.setMinimumHeight(theme.lines(9))
        self.panels: list[Panel] = []
        # The classes of a mask, with their colours.
        self.legend: list[tuple[str, QColor]] = []
        self._has_curves = False

    def show_answer(self, sample: InputView, answer: AnswerView, names: list[str], class_name: ClassName) -> None:
        """`names` are the models'."""
        displays = [display for display in (answer.left, answer.right) if display is not None]
        drawer = _Drawer(sample, answer, class_name)
        sides = map(drawer.side, displays, names, _SIDE_COLOURS)
        self.panels = [panel for panel in (drawer.input(), *sides, drawer.difference()) if panel]
        self._has_curves = not sample.is_image and all(map(_is_curve, displays))
        masks = [each.classes for each in (*displays, answer.truth) if isinstance(each, Mask)]
        present = np.unique(np.concatenate([mask.ravel() for mask in masks])).tolist() if masks else []
        self.legend = [(class_name(index), pictures.class_colour(index)) for index in present if index > 0]
        self.update()

    def show_nothing(self) -> None:
        self.panels, self.legend, self._has_curves = [], [], False
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._has_curves:
            self._paint_stacked()
        elif self.panels:
            self._paint_side_by_side()

    def _paint_stacked(self) -> None:
        """Curves need the width, and one above the other they share their horizontal axis."""
        line, titles = theme.lines(1.35), theme.lines(8)
        height = (self.height() + _GAP / 2) / len(self.panels) - _GAP / 2
        with QPainter(self) as painter:
            for place, panel in enumerate(self.panels):
                top = place * (height + _GAP / 2)
                _paint_title(painter, QRectF(0, top, titles, line), panel.title, panel.colour)
                write(painter, QRectF(0, top + line, titles, line), panel.remark, theme.quiet())
                panel.paint(painter, QRectF(titles, top, self.width() - titles, height))

    def _paint_side_by_side(self) -> None:
        line = theme.lines(1.35)
        height = self.height() - (line if self.legend else 0)
        width = (self.width() + _GAP) / len(self.panels) - _GAP
        has_remarks = any(panel.remark for panel in self.panels)
        with QPainter(self) as painter:
            for place, panel in enumerate(self.panels):
                left = place * (width + _GAP)
                _paint_title(painter, QRectF(left, 0, width, line), panel.title, panel.colour)
                if has_remarks:
                    write(painter, QRectF(left, line, width, line), panel.remark, theme.quiet())
                top = line * (2 if has_remarks else 1) + 4
                # A picture is in the middle of its area, which is cut to it so that it stands under its title.
                panel.paint(painter, QRectF(left, top, *_sized(width, height - top, panel.aspect)))
            left = 0
            for name, colour in self.legend:
                room = painter.fontMetrics().horizontalAdvance(name) + 2 * line
                _paint_title(painter, QRectF(left, height, room, line), name, colour.name())
                left += room


def _is_curve(display: Display) -> bool:
    return isinstance(display, Values) and display.values.size > _FEW_VALUES and as_image(display.values) is None


def _sized(width: float, height: float, aspect: float | None) -> tuple[float, float]:
    return (width, height) if aspect is None else (min(width, height * aspect), min(height, width / aspect))


def _aspect_of(image: Array | None) -> float | None:
    return None if image is None else image.shape[1] / image.shape[0]


def _paint_title(painter: QPainter, area: QRectF, text: str, colour: str | None) -> None:
    if colour:
        Icon.DOT.coloured(colour).paint(painter, int(area.left()) - 3, int(area.center().y()) - 8, 16, 16)
    write(painter, area.adjusted(15 if colour else 0, 0, 0, 0), text, theme.text())


class _Drawer:
    """Makes the panels of one answer. They share their scales, so that they can be compared."""

    def __init__(self, sample: InputView, answer: AnswerView, class_name: ClassName) -> None:
        self._sample, self._answer, self._class_name = sample, answer, class_name
        self._displays = [display for display in (answer.left, answer.right) if display is not None]
        self._aspect = _aspect_of(sample.picture if sample.is_image else None)

    def input(self) -> Panel | None:
        """None for a detector, whose labels are drawn on both its answers, which are then larger."""
        truth, sample = self._answer.truth, self._sample
        if isinstance(self._answer.left, Objects):
            return None
        if isinstance(truth, Mask):
            return self.side(truth, "Labels", theme.GREY)
        remark = "" if sample.label is None else f"Label: {self._class_name(sample.label)}"
        if isinstance(truth, ClassScores):
            remark = "Labels: " + (", ".join(map(self._class_name, np.flatnonzero(truth.scores).tolist())) or "none")
        elif isinstance(truth, Values) and truth.values.size <= _FEW_VALUES:
            remark = "Label: " + ", ".join(map(number_text, truth.values.ravel()))
        if sample.text is not None:
            return Panel("Input", remark, partial(pictures.paint_text, text=sample.text, shrinks=True))
        return Panel("Input", remark, partial(paint_input, view=sample), aspect=self._aspect)

    def side(self, display: Display, title: str, colour: str) -> Panel:
        aspect = self._aspect if isinstance(display, Objects | Mask) else None
        match display:
            case ClassScores(scores):
                remark = self._answer_text(scores)
                paint = partial(pictures.paint_rows, rows=self._class_rows(scores), colour=colour)
            case Objects():
                remark, paint = f"{len(display.classes):,} found", partial(self._paint_objects, display)
                if isinstance(truth := self._answer.truth, Objects):
                    remark += f"; {len(truth.classes):,} labelled, in dashes"
            case Mask(classes):
                remark, paint = "", partial(self._paint_mask, classes)
            case Values(values):
                remark, paint = _span_text(values), partial(self._paint_values, values, colour)
                aspect = _aspect_of(as_image(values))
        return Panel(title, remark, paint, colour, aspect)

    def difference(self) -> Panel | None:
        left, right = self._answer.left, self._answer.right
        if isinstance(left, Mask) and isinstance(right, Mask) and left.classes.shape == right.classes.shape:
            changed = left.classes != right.classes
            remark = f"{percent_text(100 * changed.mean())} of the pixels" if changed.any() else "No pixel changed"
            return Panel("Difference", remark, partial(self._paint_changed_pixels, changed), theme.ERROR, self._aspect)
        if not (isinstance(left, Values) and isinstance(right, Values)):
            return None
        if left.values.size != right.values.size or left.values.size <= _FEW_VALUES:
            return None
        error = right.values.reshape(left.values.shape).astype(float) - left.values
        remark = _span_text(error) if error.any() else "None at all"
        low, high = span_of([left.values, right.values])
        paint = partial(_paint_error, error, (high - low) / 2)
        return Panel("Difference", remark, paint, theme.ERROR, _aspect_of(as_image(error)))

    def _answer_text(self, scores: Array) -> str:
        best, label = int(scores.argmax()), self._sample.label
        if isinstance(self._answer.truth, ClassScores):
            return ""
        mark = "" if label is None else " ✓" if best == label else " ✗"
        return f"Answer: {self._class_name(best)}{mark}"

    def _class_rows(self, scores: Array) -> list[pictures.BarRow]:
        """The classes that either model finds likeliest, in one order for both."""
        both = [display.scores for display in self._displays if isinstance(display, ClassScores)]
        answers = [int(side.argmax()) for side in both]
        by_score = np.argsort(-np.max(both, axis=0), kind="stable").tolist()
        rows = []
        for index in list(dict.fromkeys([*answers, *by_score]))[:_TOP_CLASSES]:
            name = self._class_name(index) + (" (label)" if index == self._sample.label else "")
            is_answer = index == int(scores.argmax())
            rows.append(pictures.BarRow(name, f"{scores[index]:.1%}", scores[index], stands_out=is_answer))
        return rows

    def _paint_objects(self, objects: Objects, painter: QPainter, area: QRectF) -> None:
        covered = paint_input(painter, area, self._sample)
        if isinstance(self._answer.truth, Objects):
            pictures.paint_labelled_objects(painter, covered, self._answer.truth)
        pictures.paint_objects(painter, covered, objects, self._class_name)

    def _paint_mask(self, classes: Array, painter: QPainter, area: QRectF) -> None:
        pictures.paint_mask(painter, paint_input(painter, area, self._sample), classes)

    def _paint_changed_pixels(self, changed: Array, painter: QPainter, area: QRectF) -> None:
        covered = paint_input(painter, area, self._sample)
        painter.fillRect(covered, QColor(0, 0, 0, 190))
        pictures.paint_pixels(painter, covered, pictures.tinted("#ff8fd0", changed), stretch=True)

    def _paint_values(self, values: Array, colour: str, painter: QPainter, area: QRectF) -> None:
        low, high = span_of([display.values for display in self._displays if isinstance(display, Values)])
        if values.size <= _FEW_VALUES:
            largest = max(abs(low), abs(high))
            rows = [
                pictures.BarRow(f"Value {place}", number_text(value), abs(value) / largest)
                for place, value in enumerate(values.flat)
            ]
            pictures.paint_rows(painter, area, rows, colour)
        elif (image := as_image(values)) is not None:
            pictures.paint_pixels(painter, area, pictures.grey_pixels(image, (low, high)))
        else:
            painter.fillRect(area, QColor(theme.colours().canvas))
            pictures.paint_curve(painter, area.adjusted(3, 3, -3, -3), values, (low, high), QColor(colour))


def _paint_error(error: Array, amplitude: float, painter: QPainter, area: QRectF) -> None:
    """Where there is none, the picture stays blank. A curve is to the scale of the signal, which has that amplitude."""
    largest = float(np.abs(error).max())
    image = as_image(np.abs(error))
    if image is None:
        painter.fillRect(area, QColor(theme.colours().canvas))
        reach = max(amplitude, largest)
        pictures.paint_curve(painter, area.adjusted(3, 3, -3, -3), error, (-reach, reach), QColor(theme.ERROR))
        return
    pixels = pictures.tinted(theme.ERROR, (image.max(axis=2) if image.ndim == 3 else image) / (largest or 1))
    covered = pictures.paint_pixels(painter, area, pixels)
    painter.setPen(theme.line())
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRect(covered)


def _span_text(values: Array) -> str:
    return f"{number_text(values.min())} to {number_text(values.max())}" if values.size > _FEW_VALUES else ""
