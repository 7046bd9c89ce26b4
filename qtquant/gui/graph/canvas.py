"""A graph that can be panned, zoomed and picked from, by mouse or keyboard."""

import numpy as np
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

from qtquant.gui import theme
from qtquant.gui.graph import minimap
from qtquant.gui.graph.gutter import Bracket, paint_brackets
from qtquant.gui.graph.outline import Block
from qtquant.gui.graph.picture import Picture
from qtquant.gui.graph.titles import title_of
from qtquant.gui.widgets import tip

_HOME_ZOOM = 0.9
# For a graph that is too wide at any size that can be read.
_NARROWED_ZOOM = 0.8
# A graph that is whole at this zoom starts so.
_LEAST_HOME_ZOOM = 0.7
_LEAST_ZOOM = 0.0005
_MOST_ZOOM = 4.0
# In pixels. A press that moves no further than this is a click.
_CLICK_SLACK = 4
_KEY_PAN = 60
_LEAST_BRACKET = 14
_FIRST_BOXES = 9


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Canvas(QWidget):
    # The user moved or zoomed the view.
    moved = Signal()
    resized = Signal()
    # The nodes of a box or none, and whether they join the selection.
    picked = Signal(list, bool)
    # A block to fold if it is unfolded, and the other way round.
    toggled = Signal(Block)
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
        self.at_home = False
        self.minimap = minimap.Minimap(self)
        self.minimap.pointed.connect(self._centre_on)
        self.minimap.hide()

    def show_picture(self, picture: Picture | None) -> None:
        """Also after the picture's colours have changed."""
        self.picture = picture
        self.minimap.show_picture(picture)
        self._show_view()

    def _show_view(self) -> None:
        area = self.visible_area()
        self.minimap.setVisible(
            self.picture is not None and not area.adjusted(-9, -9, 9, 9).contains(self.picture.bounds)
        )
        self.minimap.show_view(area)
        self.update()

    def look(self, anchor: QPointF, zoom: float) -> None:
        """Moves the view, though never so far that the graph is lost from sight."""
        bounds = self.picture.bounds if self.picture else QRectF()
        self.zoom = _clamp(zoom, _LEAST_ZOOM, _MOST_ZOOM)
        self.at_home = False
        visible_height = self.height() / self.zoom
        x = _clamp(anchor.x(), bounds.left(), bounds.right())
        y = _clamp(anchor.y(), bounds.top() - 0.7 * visible_height, bounds.bottom() - 0.2 * visible_height)
        self.anchor = QPointF(x, y)
        self._show_view()

    @property
    def _room(self) -> int:
        """The width beside the minimap."""
        return self.width() - minimap.WIDTH

    def _whole_zoom(self, picture: Picture) -> float:
        return min(self._room / picture.bounds.width(), self.height() / picture.bounds.height())

    @property
    def home_zoom(self) -> float:
        """At which the whole graph can be seen, or else its whole width, while it can still be read."""
        if self.picture is None:
            return _HOME_ZOOM
        zooms = self._whole_zoom(self.picture), self._room / self.picture.bounds.width()
        return min(next((zoom for zoom in zooms if zoom >= _LEAST_HOME_ZOOM), _NARROWED_ZOOM), _HOME_ZOOM)

    def go_home(self, zoom: float) -> None:
        """Shows the top of the graph."""
        if self.picture is None:
            return
        bounds = self.picture.bounds
        if zoom * bounds.width() <= self._room + 1:
            x = bounds.center().x()
        else:
            centres = self.picture.layout.centres
            # Where most of the first rows' boxes stand. The very first may be an input far to one side.
            x = float(np.median(centres[np.argsort(centres[:, 1], kind="stable")[:_FIRST_BOXES], 0]))
        self.look(QPointF(x, bounds.top()), zoom)
        self.at_home = True

    def fit(self) -> None:
        if self.picture is None:
            return
        bounds = self.picture.bounds
        self.look(QPointF(bounds.center().x(), bounds.top()), min(self._whole_zoom(self.picture), 1))
        self.moved.emit()

    def _centre_on(self, point: QPointF) -> None:
        assert self.picture is not None
        area, bounds = self.visible_area(), self.picture.bounds
        x = bounds.center().x() if bounds.width() <= area.width() else point.x()
        self.look(QPointF(x, point.y() - area.height() / 2), self.zoom)
        self.moved.emit()

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        if around is None:
            around = QRectF(self.rect()).center()
        zoom = _clamp(self.zoom * factor, _LEAST_ZOOM, _MOST_ZOOM)
        self.look(self.to_graph(around) - (around - QPointF(self._room / 2, 0)) / zoom, zoom)
        self.moved.emit()

    def shows(self, box: int) -> bool:
        return self.picture is not None and self.visible_area().contains(self.picture.area_of(box))

    def centre_box(self, box: int, height: float) -> None:
        """Brings it to that height in the widget."""
        assert self.picture is not None
        centre, bounds = self.picture.area_of(box).center(), self.picture.bounds
        x = bounds.center().x() if bounds.width() <= self.visible_area().width() + 1 else centre.x()
        self.look(QPointF(x, centre.y() - height / self.zoom), self.zoom)

    def point_of(self, box: int) -> QPointF:
        """Where its middle lies in the widget."""
        assert self.picture is not None
        return (self.picture.area_of(box).center() - self.to_graph(QPointF())) * self.zoom

    def to_graph(self, point: QPointF) -> QPointF:
        """The point of the graph that lies under a point of the widget."""
        return self.anchor + (point - QPointF(self._room / 2, 0)) / self.zoom

    def visible_area(self) -> QRectF:
        return QRectF(self.to_graph(QPointF()), QSizeF(self._room, self.height()) / self.zoom)

    def _pan(self, by: QPointF) -> None:
        self.look(self.anchor - by / self.zoom, self.zoom)
        self.moved.emit()

    def _brackets(self) -> list[Bracket]:
        """Those in view, at the widget's heights."""
        placed = []
        for bracket in self.picture.brackets if self.picture else ():
            top, bottom = ((y - self.anchor.y()) * self.zoom for y in (bracket.top, bracket.bottom))
            if bottom > 0 and top < self.height() and bottom - top > _LEAST_BRACKET:
                placed.append(bracket._replace(top=top, bottom=bottom))
        return placed

    def _bracket_at(self, point: QPointF) -> Bracket | None:
        return next((bracket for bracket in self._brackets() if bracket.reaches(point)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.base())
            if self.picture is None:
                painter.setPen(theme.quiet())
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(16, 0, -16, 0), flags, self.placeholder)
                return
            painter.translate(self._room / 2, 0)
            painter.scale(self.zoom, self.zoom)
            painter.translate(-self.anchor)
            self.picture.paint(painter, self.visible_area().adjusted(0, 0, minimap.WIDTH / self.zoom, 0), self.zoom)

            painter.resetTransform()
            paint_brackets(painter, self._brackets())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.minimap.setGeometry(self.width() - minimap.WIDTH, 0, minimap.WIDTH, self.height())
        self._show_view()
        self.resized.emit()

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
        is_click = self._grip is not None and not self._dragged and event.button() == Qt.MouseButton.LeftButton
        self._grip = None
        if self.picture and is_click:
            self._click(self.picture, event.position(), joining=event.modifiers() != Qt.KeyboardModifier.NoModifier)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """The first click has unfolded a block, and the second must not unfold what took its place."""

    def _click(self, picture: Picture, point: QPointF, *, joining: bool) -> None:
        box = picture.box_at(self.to_graph(point))
        if bracket := self._bracket_at(point):
            self.toggled.emit(bracket.block)
        elif box is not None and (block := picture.block_at(box)) and not joining:
            self.toggled.emit(block)
        else:
            self.picked.emit([] if box is None else picture.nodes_in(box), joining)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._grip = None
        if self.picture is None:
            return
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            box = self.picture.box_at(self.to_graph(QPointF(event.pos())))
            if box is None:
                return
            nodes = self.picture.nodes_in(box)
            if not all(node.name in self.picture.selected for node in nodes):
                self.picked.emit(nodes, False)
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
        if key in steps and self.picture and self.picture.boxes:
            self._pick_neighbour(self.picture, steps[key])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self.picture:
            self._toggle_selected(self.picture)
        elif key in pans:
            self._pan(pans[key])
        else:
            super().keyPressEvent(event)

    def _selected_box(self, picture: Picture) -> int | None:
        return min(
            (picture.box_by_name[name] for name in picture.selected if name in picture.box_by_name), default=None
        )

    def _pick_neighbour(self, picture: Picture, step: int) -> None:
        """Picks the box `step` places after the first selected one, or the first if none is selected."""
        selected = self._selected_box(picture)
        index = 0 if selected is None else selected + step
        self.picked.emit(picture.nodes_in(min(max(index, 0), len(picture.boxes) - 1)), False)

    def _toggle_selected(self, picture: Picture) -> None:
        """Unfolds the selected block, or folds the innermost one around the selected node."""
        box = self._selected_box(picture)
        if box is None:
            return
        around = [block for block, _ in picture.unfolded if picture.boxes[box].position in block]
        if block := picture.block_at(box) or (around[-1] if around else None):
            self.toggled.emit(block)

    def _tooltip(self, picture: Picture, point: QPointF) -> str:
        if bracket := self._bracket_at(point):
            return f"Fold {bracket.block.title}"
        box = picture.box_at(self.to_graph(point))
        if box is None:
            return ""
        if block := picture.block_at(box):
            return f"{block.title}\nClick to unfold it. A right click sets the precision of all its layers."
        (node,) = picture.nodes_in(box)
        return f"{node.name}\n{title_of(picture.graph, node)}"

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip and self.picture:
            QToolTip.showText(event.globalPos(), tip(self._tooltip(self.picture, QPointF(event.pos()))), self)
            return True
        return super().event(event)
