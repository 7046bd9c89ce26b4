"""A graph that can be panned, zoomed and picked from, by mouse or keyboard."""

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from qtquant.graph import Node
from qtquant.gui import theme
from qtquant.gui.graph.image import png_of, svg_of
from qtquant.gui.graph.picture import Picture
from qtquant.gui.graph.titles import title_of
from qtquant.gui.widgets import tip

_HOME_ZOOM = 0.85
_LEAST_ZOOM = 0.0005
_MOST_ZOOM = 4.0
# In pixels. A press that moves no further than this is a click.
_CLICK_SLACK = 4
_KEY_PAN = 60


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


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
        self.anchor = QPointF()
        self.zoom = 1.0
        # Where the pointer last was while a button is down.
        self._grip: QPointF | None = None
        self._dragged = False
        # Until the view is moved, resizing keeps it at home.
        self._at_home = False

    def show_picture(self, picture: Picture | None) -> None:
        self.picture = picture
        self.update()

    def look(self, anchor: QPointF, zoom: float) -> None:
        """Moves the view, though never so far that the graph is lost from sight."""
        bounds = self.picture.bounds if self.picture else QRectF()
        self.zoom = _clamp(zoom, _LEAST_ZOOM, _MOST_ZOOM)
        self._at_home = False
        visible_height = self.height() / self.zoom
        x = _clamp(anchor.x(), bounds.left(), bounds.right())
        y = _clamp(anchor.y(), bounds.top() - 0.7 * visible_height, bounds.bottom() - 0.2 * visible_height)
        self.anchor = QPointF(x, y)
        self.update()

    def go_home(self) -> None:
        """Shows the top of the graph, at a size that can be read."""
        if self.picture is None:
            return
        bounds = self.picture.bounds
        if _HOME_ZOOM * bounds.width() <= self.width() + 1:
            x = bounds.center().x()
        else:
            centres = self.picture.layout.centres
            topmost_box = centres[:, 1].argmin()
            x = centres[topmost_box, 0]
        self.look(QPointF(x, bounds.top()), _HOME_ZOOM)
        self._at_home = True

    def fit(self) -> None:
        if self.picture is None:
            return
        bounds = self.picture.bounds
        zoom = min(self.width() / bounds.width(), self.height() / bounds.height(), 1)
        self.look(QPointF(bounds.center().x(), bounds.top()), zoom)
        self.moved.emit()

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        if around is None:
            around = QRectF(self.rect()).center()
        zoom = _clamp(self.zoom * factor, _LEAST_ZOOM, _MOST_ZOOM)
        self.look(self.to_graph(around) - (around - QPointF(self.width() / 2, 0)) / zoom, zoom)
        self.moved.emit()

    def reveal(self, name: str) -> None:
        """Brings a node to the middle of the view, unless all of it can already be seen."""
        if self.picture is None:
            return
        box = self.picture.box_of(name)
        area = self._visible_area()
        if box is None or area.contains(box):
            return
        bounds = self.picture.bounds
        x = bounds.center().x() if bounds.width() <= area.width() else box.center().x()
        self.look(QPointF(x, box.center().y() - area.height() / 2), self.zoom)

    def to_graph(self, point: QPointF) -> QPointF:
        """The point of the graph that lies under a point of the widget."""
        return self.anchor + (point - QPointF(self.width() / 2, 0)) / self.zoom

    def _visible_area(self) -> QRectF:
        return QRectF(self.to_graph(QPointF()), QSizeF(self.size()) / self.zoom)

    def _pan(self, by: QPointF) -> None:
        self.look(self.anchor - by / self.zoom, self.zoom)
        self.moved.emit()

    def image(self, *, svg: bool) -> bytes:
        """The whole graph as an SVG or PNG file."""
        assert self.picture is not None
        return svg_of(self.picture) if svg else png_of(self.picture)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.base())
            if self.picture is None:
                painter.setPen(theme.quiet())
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(16, 0, -16, 0), flags, self.placeholder)
                return
            painter.translate(self.width() / 2, 0)
            painter.scale(self.zoom, self.zoom)
            painter.translate(-self.anchor)
            self.picture.paint(painter, self._visible_area(), self.zoom)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._at_home:
            self.go_home()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier):
            self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
        elif event.pixelDelta().isNull():
            # A wheel reports only angles, where a touchpad reports pixels.
            self._pan(QPointF(event.angleDelta()) * 0.7)
        else:
            self._pan(QPointF(event.pixelDelta()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = event.position()
        self._dragged = False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grip is None:
            return
        movement = event.position() - self._grip
        if self._dragged or movement.manhattanLength() > _CLICK_SLACK:
            self._pan(movement)
            self._grip = event.position()
            self._dragged = True

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.picture and not self._dragged and event.button() == Qt.MouseButton.LeftButton:
            joining = event.modifiers() != Qt.KeyboardModifier.NoModifier
            self._pick(self.picture.node_at(self.to_graph(event.position())), joining=joining)
        self._grip = None

    def _pick(self, node: Node | None, *, joining: bool = False) -> None:
        self.picked.emit(node, joining)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._grip = None
        if self.picture is None:
            return
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            node = self.picture.node_at(self.to_graph(QPointF(event.pos())))
            if node and node.name not in self.picture.selected:
                self._pick(node)
        self.menu_requested.emit(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        steps = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
        pans = {
            Qt.Key.Key_Left: QPointF(_KEY_PAN, 0),
            Qt.Key.Key_Right: QPointF(-_KEY_PAN, 0),
            Qt.Key.Key_PageUp: QPointF(0, self.height()),
            Qt.Key.Key_PageDown: QPointF(0, -self.height()),
        }
        if key in steps and self.picture and self.picture.nodes:
            self._pick_neighbour(self.picture, steps[key])
        elif key in pans:
            self._pan(pans[key])
        else:
            super().keyPressEvent(event)

    def _pick_neighbour(self, picture: Picture, step: int) -> None:
        """Picks the node `step` places after the first selected one, or the first node if none is selected."""
        selected = [index for index, node in enumerate(picture.nodes) if node.name in picture.selected]
        index = selected[0] + step if selected else 0
        self._pick(picture.nodes[min(max(index, 0), len(picture.nodes) - 1)])

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and self.picture:
            node = self.picture.node_at(self.to_graph(QPointF(event.pos())))
            text = f"{node.name}\n{title_of(self.picture.graph, node)}" if node else ""
            QToolTip.showText(event.globalPos(), tip(text), self)
            return True
        return super().event(event)
