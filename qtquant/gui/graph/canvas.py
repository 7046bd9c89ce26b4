"""A graph that can be panned, zoomed and picked from, by mouse or keyboard."""

from PySide6.QtCore import QBuffer, QEvent, QPoint, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QToolTip, QWidget

from qtquant.gui import theme
from qtquant.gui.graph.picture import Picture, title_of
from qtquant.gui.widgets import tip

_HOME_ZOOM = 0.85
_ZOOMS = 0.0005, 4.0
_LONGEST_IMAGE_SIDE = 30_000


class Canvas(QWidget):
    # The user moved or zoomed the view.
    moved = Signal()
    # A node or None, and whether it joins the selection.
    picked = Signal(object, bool)
    menu_requested = Signal(QPoint)

    def __init__(self, name: str) -> None:
        super().__init__(accessibleName=name, focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(120, 80)
        self.picture: Picture | None = None
        self.placeholder = ""
        # The point of the graph at the middle of the top edge.
        self.anchor, self.zoom = QPointF(), 1.0
        self._pressed: QPointF | None = None
        self._dragged = self._untouched = False

    def show_picture(self, picture: Picture | None) -> None:
        self.picture = picture
        self.update()

    def look(self, anchor: QPointF, zoom: float) -> None:
        bounds = self.picture.bounds if self.picture else QRectF()
        self.zoom, self._untouched = min(max(zoom, _ZOOMS[0]), _ZOOMS[1]), False
        # The graph cannot be lost from sight.
        x = min(max(anchor.x(), bounds.left()), bounds.right())
        self.anchor = QPointF(
            x,
            min(
                max(anchor.y(), bounds.top() - 0.7 * self.height() / self.zoom),
                bounds.bottom() - 0.2 * self.height() / self.zoom,
            ),
        )
        self.update()

    def go_home(self) -> None:
        """The top of the graph, at a size that can be read."""
        if self.picture:
            bounds, centres = self.picture.bounds, self.picture.layout.centres
            zoom = _HOME_ZOOM
            fits = zoom * bounds.width() <= self.width() + 1
            self.look(QPointF(bounds.center().x() if fits else centres[centres[:, 1].argmin(), 0], bounds.top()), zoom)
            self._untouched = True

    def fit(self) -> None:
        if self.picture:
            bounds = self.picture.bounds
            self.look(
                QPointF(bounds.center().x(), bounds.top()),
                min(self.width() / bounds.width(), self.height() / bounds.height(), 1),
            )
            self.moved.emit()

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        around = QRectF(self.rect()).center() if around is None else around
        zoom = min(max(self.zoom * factor, _ZOOMS[0]), _ZOOMS[1])
        self.look(self.to_graph(around) - (around - QPointF(self.width() / 2, 0)) / zoom, zoom)
        self.moved.emit()

    def reveal(self, name: str) -> None:
        if self.picture and (box := self.picture.box_of(name)) and not self._visible_area().contains(box):
            bounds, area = self.picture.bounds, self._visible_area()
            x = bounds.center().x() if bounds.width() <= area.width() else box.center().x()
            self.look(QPointF(x, box.center().y() - area.height() / 2), self.zoom)

    def to_graph(self, point: QPointF) -> QPointF:
        return self.anchor + (point - QPointF(self.width() / 2, 0)) / self.zoom

    def _visible_area(self) -> QRectF:
        return QRectF(self.to_graph(QPointF()), QSizeF(self.size()) / self.zoom)

    def _pan(self, by: QPointF) -> None:
        self.look(self.anchor - by / self.zoom, self.zoom)
        self.moved.emit()

    def image(self, svg: bool) -> bytes:
        """The whole graph as an SVG or PNG file."""
        assert self.picture is not None
        bounds, file = self.picture.bounds, QBuffer()
        scale = (
            1
            if svg
            else min(
                2,
                _LONGEST_IMAGE_SIDE / max(bounds.width(), bounds.height()),
                1e4 / (bounds.width() * bounds.height()) ** 0.5,
            )
        )
        size = (bounds.size() * scale).toSize()
        device = QSvgGenerator() if svg else QImage(size, QImage.Format.Format_RGB32)
        if isinstance(device, QSvgGenerator):
            device.setOutputDevice(file)
            device.setSize(size)
            device.setViewBox(QRectF(QPointF(), bounds.size()))
        with QPainter(device) as painter:
            painter.scale(scale, scale)
            painter.translate(-bounds.topLeft())
            painter.fillRect(bounds, theme.base())
            self.picture.paint(painter, bounds, scale)
        if isinstance(device, QImage):
            device.save(file, "PNG")  # type: ignore[call-overload]
        return bytes(file.data().data())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.base())
            if self.picture is None:
                painter.setPen(theme.quiet())
                painter.drawText(
                    self.rect().adjusted(16, 0, -16, 0),
                    Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap,
                    self.placeholder,
                )
                return
            painter.translate(self.width() / 2, 0)
            painter.scale(self.zoom, self.zoom)
            painter.translate(-self.anchor)
            self.picture.paint(painter, self._visible_area(), self.zoom)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._untouched:
            self.go_home()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier):
            self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
        else:
            self._pan(QPointF(event.angleDelta()) * 0.7 if event.pixelDelta().isNull() else QPointF(event.pixelDelta()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed, self._dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is not None and (self._dragged or (event.position() - self._pressed).manhattanLength() > 4):
            self._pan(event.position() - self._pressed)
            self._pressed, self._dragged = event.position(), True

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.picture and not self._dragged and event.button() == Qt.MouseButton.LeftButton:
            self.picked.emit(
                self.picture.node_at(self.to_graph(event.position())),
                event.modifiers() != Qt.KeyboardModifier.NoModifier,
            )
        self._pressed = None

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._pressed = None
        if self.picture:
            node = (
                self.picture.node_at(self.to_graph(QPointF(event.pos())))
                if event.reason() == QContextMenuEvent.Reason.Mouse
                else None
            )
            if node and node.name not in self.picture.selected:
                self.picked.emit(node, False)
            self.menu_requested.emit(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if self.picture and key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and (nodes := self.picture.nodes):
            at = next((at for at, node in enumerate(nodes) if node.name in self.picture.selected), -1)
            self.picked.emit(nodes[min(max(at + (1 if key == Qt.Key.Key_Down else -1), 0), len(nodes) - 1)], False)
        elif step := {
            Qt.Key.Key_Left: (60, 0),
            Qt.Key.Key_Right: (-60, 0),
            Qt.Key.Key_PageUp: (0, self.height()),
            Qt.Key.Key_PageDown: (0, -self.height()),
        }.get(key):
            self._pan(QPointF(*step))
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and self.picture:
            node = self.picture.node_at(self.to_graph(QPointF(event.pos())))
            QToolTip.showText(
                event.globalPos(), tip(f"{node.name}\n{title_of(self.picture.graph, node)}") if node else "", self
            )
            return True
        return super().event(event)
