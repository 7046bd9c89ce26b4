"""The whole graph as a narrow strip, with the part that is in view. A click or a drag moves the view."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QWidget

from qtquant.gui import theme
from qtquant.gui.graph.layout import BOX_HEIGHT, BOX_WIDTH
from qtquant.gui.graph.picture import Picture
from qtquant.gui.theme import Tone

WIDTH = 30
_MARGIN = 3


class Minimap(QWidget):
    # The point of the graph to bring to the middle of the view.
    pointed = Signal(QPointF)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, accessibleName="Minimap")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._picture: Picture | None = None
        self._view = QRectF()
        # The boxes, which are too many to paint for each frame.
        self._boxes: QPixmap | None = None

    def show_picture(self, picture: Picture | None) -> None:
        """Also after the picture's colours have changed."""
        self._picture, self._boxes = picture, None
        self.update()

    def show_view(self, area: QRectF) -> None:
        self._view = area
        self.update()

    def _to_strip(self, area: QRectF) -> QRectF:
        assert self._picture is not None
        bounds, strip = self._picture.bounds, self._strip()
        across, down = strip.width() / bounds.width(), strip.height() / bounds.height()
        left = strip.left() + (area.left() - bounds.left()) * across
        top = strip.top() + (area.top() - bounds.top()) * down
        return QRectF(left, top, area.width() * across, area.height() * down)

    def _strip(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)

    def _paint_boxes(self, picture: Picture) -> QPixmap:
        ratio = self.devicePixelRatioF()
        pixmap = QPixmap(self._pixels())
        pixmap.setDevicePixelRatio(ratio)
        pixmap.fill(theme.colours().canvas)
        bounds, strip = picture.bounds, self._strip()
        scale = np.array([strip.width() / bounds.width(), strip.height() / bounds.height()])
        size = np.clip(scale * (BOX_WIDTH, BOX_HEIGHT), (3, 1), (WIDTH, 6))
        corners = (
            (picture.layout.centres[: len(picture.boxes)] - bounds.topLeft().toTuple()) * scale + _MARGIN - size / 2
        )
        # Of the boxes that fall on one patch, one stands for all.
        _, drawn = np.unique(corners // np.maximum(size, 2), axis=0, return_index=True)
        width, height = np.maximum(size, 2 if len(drawn) < len(corners) else 1).tolist()
        with QPainter(pixmap) as painter:
            for index, (x, y) in zip(drawn.tolist(), corners[drawn].tolist(), strict=True):
                painter.fillRect(QRectF(x, y, width, height), picture.overview_colour(index))
        return pixmap

    def _pixels(self) -> QSize:
        return self.size() * self.devicePixelRatioF()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._picture is None:
            return
        if self._boxes is None or self._boxes.size() != self._pixels():
            self._boxes = self._paint_boxes(self._picture)
        view = self._to_strip(self._view).intersected(QRectF(self.rect()).adjusted(1, 1, -1, -1))
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._boxes)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(Tone.LINK.colour, 1.2))
            painter.setBrush(theme.faded(Tone.LINK.colour, 28))
            painter.drawRoundedRect(view, 2, 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._picture:
            bounds, strip, point = self._picture.bounds, self._strip(), event.position()
            x = bounds.left() + (point.x() - strip.left()) / strip.width() * bounds.width()
            self.pointed.emit(QPointF(x, bounds.top() + (point.y() - strip.top()) / strip.height() * bounds.height()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """The canvas must not take it for a click of its own."""
