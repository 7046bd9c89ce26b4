"""Painting a sample, and what a model makes of it, in the task's own picture."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QMarginsF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen, QPolygonF, QTextLayout, QTextOption

from qtquant.gui import theme
from qtquant.gui.widgets import font, paint_bar
from qtquant.numerics.arrays import Array
from qtquant.session.previews import InputView
from qtquant.tasks.display import Objects

ClassName = Callable[[int], str]

_CLASS_COLOURS = (theme.GREY, theme.ORANGE, theme.SKY, theme.GREEN, theme.PINK, theme.YELLOW, theme.RED, theme.BLUE)
_MOST_BOXES, _MOST_NAMED_BOXES = 40, 14
# An image this many times smaller than its place is shown as the pixels that it is.
_BLOCKY_FROM = 2.5
_TEXT_MARGINS = QMarginsF(8, 5, 8, 5)


def class_colour(index: int) -> QColor:
    """The first few are as far apart as can be. Later ones go round the hues by the golden angle."""
    if index < len(_CLASS_COLOURS):
        return QColor(_CLASS_COLOURS[index])
    return QColor.fromHsvF(index * 0.381966 % 1, 0.65, 0.9)


def write(
    painter: QPainter, area: QRectF, text: str, colour: QColor, side: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft
) -> None:
    """One line, cut short where it has no room."""
    painter.setPen(colour)
    shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()) + 1)
    painter.drawText(area, side | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, shown)


def paint_pixels(painter: QPainter, area: QRectF, pixels: Array, *, stretch: bool = False) -> QRectF:
    """Height × width × 3 or 4 bytes, in the middle of the area. Returns the part that they cover."""
    pixels = np.ascontiguousarray(pixels, np.uint8)
    height, width, channels = pixels.shape
    kind = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    image = QImage(pixels.data, width, height, width * channels, kind)
    covered = QRectF(area)
    if not stretch:
        covered.setSize(QSizeF(width, height).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio))
        covered.moveCenter(area.center())
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, covered.width() < _BLOCKY_FROM * width)
    painter.drawImage(covered, image)
    return covered


def paint_input(painter: QPainter, area: QRectF, view: InputView) -> QRectF:
    """Returns the part of the area that it covers."""
    if view.is_image:
        return paint_pixels(painter, area, view.picture)
    if view.text is not None:
        return paint_text(painter, area, view.text)
    painter.fillRect(area, QColor(theme.colours().canvas))
    paint_curve(
        painter, area.adjusted(3, 3, -3, -3), view.picture, span_of([view.picture]), QColor(theme.colours().link)
    )
    return area


def paint_text(painter: QPainter, area: QRectF, text: str, *, shrinks: bool = False) -> QRectF:
    """As plain text, in the whole lines that have room. `shrinks` makes its ground no higher than they are."""
    pitch, inner = painter.fontMetrics().lineSpacing(), area.marginsRemoved(_TEXT_MARGINS)
    room = max(int(inner.height() // pitch), 1)
    lines: list[str] = []
    for paragraph in text.replace("\n", "\n\n" if shrinks else " | ").split("\n"):
        lines += _wrapped(paragraph, painter.font(), inner.width())
    if len(lines) > room:
        lines[room - 1 :] = [" ".join(lines[room - 1 :])]
    if shrinks:
        inner.setHeight(len(lines) * pitch)
    covered = inner.marginsAdded(_TEXT_MARGINS)
    painter.fillRect(covered, QColor(theme.colours().canvas))
    for place, line in enumerate(lines):
        write(painter, QRectF(inner.left(), inner.top() + place * pitch, inner.width(), pitch), line, theme.text())
    return covered


def _wrapped(paragraph: str, typeface: QFont, width: float) -> Iterator[str]:
    layout, option = QTextLayout(paragraph, typeface), QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    layout.setTextOption(option)
    # Qt counts in UTF-16, where an emoji takes two places.
    units = paragraph.encode("utf-16-le")
    layout.beginLayout()
    while (line := layout.createLine()).isValid():
        line.setLineWidth(width)
        yield units[2 * line.textStart() : 2 * (line.textStart() + line.textLength())].decode("utf-16-le").strip()
    layout.endLayout()


def span_of(arrays: Sequence[Array]) -> tuple[float, float]:
    low, high = min(float(values.min()) for values in arrays), max(float(values.max()) for values in arrays)
    return (low, high) if high > low else (low - 1, high + 1)


def paint_curve(painter: QPainter, area: QRectF, values: Array, span: tuple[float, float], colour: QColor) -> None:
    values, columns = values.ravel().astype(float), max(int(area.width()), 2)
    is_dense = values.size > 2 * columns
    if is_dense:
        # The lowest and highest value under each pixel look the same as all of them.
        starts = np.linspace(0, values.size, columns, endpoint=False).astype(int)
        values = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]).ravel()
    xs = np.linspace(area.left(), area.right(), values.size)
    ys = area.bottom() - (values - span[0]) / (span[1] - span[0]) * area.height()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, not is_dense)
    painter.setPen(QPen(colour, 0 if is_dense else 1))
    painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]))


def grey_pixels(image: Array, span: tuple[float, float]) -> Array:
    """From values with or without three colours, of which the span's ends are black and white."""
    pixels = ((image - span[0]) * (255 / (span[1] - span[0]))).clip(0, 255)
    return np.asarray(pixels if pixels.ndim == 3 else pixels[..., None].repeat(3, axis=2), np.uint8)


def tinted(colour: str, strengths: Array) -> Array:
    """Pixels of one colour, as opaque as the strengths from 0 to 1 say."""
    own = QColor(colour)
    pixels = np.empty((*strengths.shape, 4), np.uint8)
    pixels[..., :3] = own.red(), own.green(), own.blue()
    pixels[..., 3] = 255 * strengths
    return pixels


def paint_mask(painter: QPainter, image_area: QRectF, classes: Array) -> None:
    """Over the picture. Class 0, which is nearly always the background, only dims it."""
    present, places = np.unique(classes, return_inverse=True)
    palette = np.zeros((len(present), 4), np.uint8)
    for place, index in enumerate(present.tolist()):
        colour = class_colour(max(index, 0))
        palette[place] = (0, 0, 0, 150) if index <= 0 else (colour.red(), colour.green(), colour.blue(), 215)
    paint_pixels(painter, image_area, palette[places.reshape(classes.shape)], stretch=True)


def _boxes_of(objects: Objects, image_area: QRectF) -> list[QRectF]:
    size = np.tile([image_area.width(), image_area.height()], 2)
    corners = objects.corners[:_MOST_BOXES] * size + np.tile([image_area.left(), image_area.top()], 2)
    return [QRectF(QPointF(left, top), QPointF(right, bottom)) for left, top, right, bottom in corners.tolist()]


def paint_labelled_objects(painter: QPainter, image_area: QRectF, objects: Objects) -> None:
    """White dashes on black, which show on any picture."""
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for outline in (QPen(QColor(0, 0, 0, 150), 1), QPen(QColor("white"), 1, Qt.PenStyle.DashLine)):
        painter.setPen(outline)
        painter.drawRects(_boxes_of(objects, image_area))


def paint_objects(painter: QPainter, image_area: QRectF, objects: Objects, class_name: ClassName) -> None:
    painter.save()
    painter.setClipRect(image_area)
    painter.setFont(font(larger=0.85))
    boxes = _boxes_of(objects, image_area)
    # Grey is the background's, and no object's.
    colours = [class_colour(int(index) + 1) for index in objects.classes[:_MOST_BOXES]]
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for box, colour in zip(boxes, colours, strict=True):
        painter.setPen(QPen(colour, 2))
        painter.drawRect(box)

    taken: list[QRectF] = []
    metrics = painter.fontMetrics()
    for place, box in enumerate(boxes[:_MOST_NAMED_BOXES]):
        text = class_name(int(objects.classes[place]))
        if objects.scores is not None:
            text += f" {objects.scores[place]:.0%}"
        tab = QRectF(
            box.left() - 1, box.top() - metrics.height(), metrics.horizontalAdvance(text) + 6, metrics.height()
        )
        tab.moveTop(max(tab.top(), image_area.top()))
        tab.moveRight(min(tab.right(), image_area.right()))
        # The likelier box keeps its name where two would collide.
        if not any(map(tab.intersects, taken)):
            taken.append(tab)
            painter.fillRect(tab, colours[place])
            write(painter, tab, text, theme.legible_on(colours[place]), Qt.AlignmentFlag.AlignHCenter)
    painter.restore()


class BarRow(NamedTuple):
    name: str
    text: str
    # The bar's length, from 0 to 1.
    share: float
    stands_out: bool = False


def paint_rows(painter: QPainter, area: QRectF, rows: Sequence[BarRow], colour: str) -> None:
    line = painter.fontMetrics().height()
    pitch = min(area.height() / max(len(rows), 1), line * 2.6)
    for place, (name, text, share, stands_out) in enumerate(rows):
        top = QRectF(area.left(), area.top() + place * pitch, area.width(), line)
        painter.setFont(font(bold=stands_out))
        write(painter, top, text, theme.text(), Qt.AlignmentFlag.AlignRight)
        write(painter, top.adjusted(0, 0, -painter.fontMetrics().horizontalAdvance(text) - 8, 0), name, theme.text())
        track = QRectF(area.left(), top.bottom() + 2, area.width(), 6)
        paint_bar(painter, track, theme.line())
        paint_bar(painter, QRectF(track.topLeft(), QSizeF(track.width() * min(max(share, 0), 1), 6)), colour)
    painter.setFont(font())
