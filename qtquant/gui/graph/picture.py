"""Painting a laid-out graph. Only what lies in view is touched, so its size hardly matters."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF

from qtquant.graph import Graph, Node
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.elision import elided_name
from qtquant.gui.graph.gutter import Bracket
from qtquant.gui.graph.layout import BOX_HEIGHT, BOX_WIDTH, Box, Layout
from qtquant.gui.graph.outline import Block
from qtquant.gui.graph.styles import CATEGORY_COLOURS, Style, Styler, by_operator
from qtquant.gui.graph.titles import title_of
from qtquant.numerics.arrays import Array
from qtquant.wording import counted, shape_text

# Below this zoom text cannot be read, and boxes are plain patches of colour.
READABLE_ZOOM = 0.38
# The shapes on the edges are in the smallest letters.
_SHAPES_ZOOM = 0.8
_HALF_BOX = np.array([BOX_WIDTH, BOX_HEIGHT]) / 2
# A port, one of the graph's inputs or outputs, is drawn as a pill that is lower than a node's box.
_HALF_PORT_HEIGHT = 12
_HEADER = BOX_HEIGHT / 2
_MOST_OVERVIEW_RINGS = 50
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_CENTRE = Qt.AlignmentFlag.AlignCenter


class _Fonts:
    def __init__(self, base: QFont) -> None:
        self.title = _sized(base, 13)
        self.name = _sized(base, 12)
        self.small = _sized(base, 11)


@dataclass
class Picture:
    graph: Graph
    layout: Layout
    # The blocks that the layout was made with, and the unfolded ones that are in sight, each with its depth.
    folded: Sequence[Block]
    unfolded: Sequence[tuple[Block, int]]
    styler: Styler = by_operator
    # By node name. A marked node has an orange ring, and a flagged one a badge. So does a block that holds one.
    selected: Set[str] = frozenset()
    marked: Set[str] = frozenset()
    flagged: Set[str] = frozenset()
    _styles: dict[int, Style] = field(default_factory=dict)

    def restyle(self, styler: Styler) -> None:
        if styler is not self.styler:
            self.styler, self._styles = styler, {}

    @property
    def boxes(self) -> tuple[Box, ...]:
        return self.layout.boxes

    def nodes_in(self, index: int) -> list[Node]:
        return [self.graph.nodes[node] for node in self.boxes[index].nodes]

    def block_at(self, index: int) -> Block | None:
        block = self.boxes[index].block
        return None if block is None else self.folded[block]

    @cached_property
    def box_by_name(self) -> dict[str, int]:
        """For each node that is drawn or folded away."""
        return {node.name: index for index in range(len(self.boxes)) for node in self.nodes_in(index)}

    def _holds_any(self, index: int, names: Set[str]) -> bool:
        return bool(names) and any(node.name in names for node in self.nodes_in(index))

    @cached_property
    def brackets(self) -> list[Bracket]:
        box_positions = np.array([box.position for box in self.boxes])
        brackets = []
        for block, depth in self.unfolded:
            first, last = np.searchsorted(box_positions, (block.start, block.stop))
            if last - first > 1:
                heights = self.layout.centres[first:last, 1]
                brackets.append(Bracket(block, depth, heights.min() - BOX_HEIGHT / 2, heights.max() + BOX_HEIGHT / 2))
        return brackets

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        """Rising positions in the source's order, and the rising heights at which they are drawn."""
        box_positions = [box.position for box in self.boxes] or [0]
        # Boxes that stand for one node of the source still follow each other.
        rungs = np.array(box_positions) + np.linspace(0, 0.01, len(box_positions))
        heights = np.sort(self.layout.centres[: len(rungs), 1])
        end = max([*box_positions, *(block.stop for block in self.folded)]) + 1
        return np.r_[-1, rungs, end], np.r_[self.bounds.top(), heights, self.bounds.bottom()]

    def height_in(self, other: "Picture", y: float) -> float:
        """Where the layers that are at that height here lie in another picture, however it is fused or folded."""
        # Above and below the graph, where interpolation stops, the two move alike.
        overshoot = min(y - self.bounds.top(), 0) + max(y - self.bounds.bottom(), 0)
        own_positions, own_heights = self._ladder
        return float(np.interp(np.interp(y, own_heights, own_positions), *other._ladder)) + overshoot

    @cached_property
    def bounds(self) -> QRectF:
        points = np.concatenate([self.layout.centres, self.layout.corners])
        if len(points) == 0:
            points = np.zeros((1, 2))
        top_left = QPointF(*(points.min(axis=0) - _HALF_BOX))
        bottom_right = QPointF(*(points.max(axis=0) + _HALF_BOX))
        return _grown(QRectF(top_left, bottom_right), 8)

    def box_at(self, point: QPointF) -> int | None:
        distances = np.abs(self.layout.centres[: len(self.boxes)] - point.toTuple())
        hits = np.flatnonzero((distances <= _HALF_BOX).all(axis=1))
        return int(hits[0]) if hits.size else None

    def area_of(self, index: int) -> QRectF:
        x, y = self.layout.centres[index] - _HALF_BOX
        return QRectF(x, y, BOX_WIDTH, BOX_HEIGHT)

    def _is_port(self, index: int) -> bool:
        return index >= len(self.boxes)

    def _half_height(self, index: int) -> float:
        return _HALF_PORT_HEIGHT if self._is_port(index) else BOX_HEIGHT / 2

    def style(self, index: int) -> Style:
        if index not in self._styles:
            self._styles[index] = self.styler(self.graph, self.nodes_in(index))
        return self._styles[index]

    def _in_view(self, area: QRectF) -> tuple[Array, Array]:
        """The indices of the boxes that reach into the area, and of the edges that pass at its height."""
        low = np.array(area.topLeft().toTuple()) - _HALF_BOX
        high = np.array(area.bottomRight().toTuple()) + _HALF_BOX
        centres = self.layout.centres
        boxes = np.flatnonzero(((centres >= low) & (centres <= high)).all(axis=1))
        source_ys, target_ys = centres[self.layout.ends, 1].T
        edges = np.flatnonzero((target_ys >= low[1]) & (source_ys <= high[1]))
        return boxes, edges

    def paint(self, painter: QPainter, area: QRectF, zoom: float) -> None:
        boxes, edges = self._in_view(area)
        if zoom < READABLE_ZOOM:
            self._paint_overview(painter, boxes, edges, zoom)
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        fonts = _Fonts(painter.font())
        painter.setFont(fonts.small)
        self._paint_edges(painter, edges, with_shapes=zoom >= _SHAPES_ZOOM)
        for index in boxes.tolist():
            if self._is_port(index):
                self._paint_port(painter, index, fonts)
            else:
                self._paint_node(painter, index, fonts)

    def _paint_overview(self, painter: QPainter, boxes: Array, edges: Array, zoom: float) -> None:
        # Several boxes to a pixel look no different from one.
        stride = max(int(1.5 / (BOX_HEIGHT * zoom)), 1)
        painter.setPen(QPen(theme.line(), 0))
        if stride == 1:
            lines = self.layout.centres[self.layout.ends[edges]].reshape(-1, 4)
            painter.drawLines([QLineF(*line) for line in lines.tolist()])
        for index in boxes[::stride].tolist():
            patch = self.area_of(index).adjusted(0, 0, 0, BOX_HEIGHT * (stride - 1))
            painter.fillRect(patch, self.overview_colour(index))
        painter.setPen(QPen(theme.text(), 1.5 / zoom))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        selected = {self.box_by_name[name] for name in self.selected if name in self.box_by_name}
        for index in list(selected)[:_MOST_OVERVIEW_RINGS]:
            painter.drawRect(_grown(self.area_of(index), 3 / zoom))

    def overview_colour(self, index: int) -> QColor:
        if self._is_port(index):
            return theme.line()
        return QColor(theme.ORANGE) if self._holds_any(index, self.marked) else self.style(index).colour

    @cached_property
    def _edges_into(self) -> Array:
        """How many end at each box."""
        return np.bincount(self.layout.ends[:, 1])

    def _paint_edges(self, painter: QPainter, edges: Array, *, with_shapes: bool) -> None:
        # A tensor with several readers has its shape written once.
        labelled: dict[str, QRectF] = {}
        for edge in edges.tolist():
            source, target = self.layout.ends[edge]
            corners = self.layout.corners[slice(*self.layout.spans[edge])]
            start = QPointF(corners[0, 0], corners[0, 1] + self._half_height(source))
            # Edges from the side arrive off the centre, so that they stay apart.
            offset = np.clip((corners[-2, 0] - corners[-1, 0]) / 4, -50, 50)
            tip = QPointF(corners[-1, 0] + offset, corners[-1, 1] - self._half_height(target))
            _paint_arrow(painter, start, corners[1:-1], tip)

            name = self.layout.tensors[edge]
            tensor = self.graph.tensors[name]
            # Where edges meet, there is no room for a text between them.
            if with_shapes and tensor.shape and name not in labelled and self._edges_into[target] == 1:
                text = shape_text(tensor.open_shape or tensor.shape)
                width = painter.fontMetrics().horizontalAdvance(text) + 4
                # Beside the arrowhead, on the side from which the edge does not come.
                area = QRectF(tip.x() - width - 6 if offset > 0 else tip.x() + 6, tip.y() - 15.5, width, 12)
                if not any(map(area.intersects, labelled.values())):
                    labelled[name] = area
        painter.setPen(theme.quiet())
        for name, area in labelled.items():
            tensor = self.graph.tensors[name]
            painter.drawText(area, _CENTRE, shape_text(tensor.open_shape or tensor.shape))

    def _paint_node(self, painter: QPainter, index: int, fonts: _Fonts) -> None:
        nodes, block, box = self.nodes_in(index), self.block_at(index), self.area_of(index)
        colour, tag = self.style(index)
        if block:
            # A second card peeps out from under it.
            _paint_frame(painter, box.adjusted(5, 3, -5, 3), theme.mixed(colour, theme.base(), 0.45))
        marked = self._holds_any(index, self.marked)
        if marked:
            _paint_ring(painter, box, QColor(theme.ORANGE), gap=2)
        if self._holds_any(index, self.selected):
            _paint_ring(painter, box, theme.text(), gap=5 if marked else 2)
        _paint_frame(painter, box, colour)

        title = block.title if block else title_of(self.graph, nodes[0])
        name = f"▸ {counted(len(nodes), 'operator')}" if block else nodes[0].name
        header, footer = box.adjusted(7, 0, -7, -_HEADER), box.adjusted(7, _HEADER, -7, -1)
        tag_width = QFontMetricsF(fonts.small).horizontalAdvance(tag)
        _write(painter, header, title, fonts.title, theme.legible_on(colour), _LEFT)
        _write(painter, footer, tag, fonts.small, theme.quiet(), _RIGHT)
        _write(painter, footer.adjusted(0, 0, -tag_width - 5, 0), name, fonts.name, theme.text(), _LEFT)
        if block and self.styler is by_operator:
            _paint_contents(painter, box, nodes)
        if self._holds_any(index, self.flagged):
            _paint_badge(painter, box, fonts.title)

    def _paint_port(self, painter: QPainter, index: int, fonts: _Fonts) -> None:
        ports = (*self.graph.inputs, *self.graph.outputs)
        tensor = self.graph.tensors[ports[index - len(self.boxes)]]
        pill = self.area_of(index).adjusted(10, 6, -10, -6)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.line())
        painter.drawRoundedRect(pill, _HALF_PORT_HEIGHT, _HALF_PORT_HEIGHT)
        text = f"{tensor.file_name} · {tensor.dtype}"
        _write(painter, pill.adjusted(8, 0, -8, 0), text, fonts.name, theme.text(), _CENTRE)


def _sized(base: QFont, pixels: int) -> QFont:
    font = QFont(base)
    font.setPixelSize(pixels)
    return font


def _grown(box: QRectF, margin: float) -> QRectF:
    return box.adjusted(-margin, -margin, margin, margin)


def _paint_frame(painter: QPainter, box: QRectF, colour: QColor) -> None:
    """Paints a coloured header and outline around a blank lower half."""
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(box, 5, 5)
    painter.setBrush(theme.base())
    painter.drawRoundedRect(box.adjusted(1, _HEADER, -1, -1), 4, 4)
    # Squares the corners that touch the header.
    painter.drawRect(box.adjusted(1, _HEADER, -1, -10))


def _paint_contents(painter: QPainter, box: QRectF, nodes: Sequence[Node]) -> None:
    """A strip along a block's foot, with a stretch for each kind of operator in it."""
    counts, left = Counter(operator_of(node).category for node in nodes), box.left() + 4
    for category, colour in CATEGORY_COLOURS.items():
        width = (box.width() - 8) * counts[category] / len(nodes)
        painter.fillRect(QRectF(left, box.bottom() - 2.5, width, 2), QColor(colour).lighter(135))
        left += width


def _paint_ring(painter: QPainter, box: QRectF, colour: QColor, *, gap: int) -> None:
    painter.setPen(QPen(colour, 2))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(_grown(box, gap), 5 + gap, 5 + gap)


def _paint_badge(painter: QPainter, box: QRectF, font: QFont) -> None:
    badge = QRectF(box.right() - 9, box.top() - 7, 16, 16)
    painter.setPen(QPen(theme.base(), 1.5))
    painter.setBrush(QColor(theme.ORANGE))
    painter.drawEllipse(badge)
    _write(painter, badge, "!", font, QColor("black"), _CENTRE)


def _paint_arrow(painter: QPainter, start: QPointF, waypoints: Array, tip: QPointF) -> None:
    path = QPainterPath(start)
    for x, y in waypoints.tolist():
        _curve_to(path, QPointF(x, y - BOX_HEIGHT / 2))
        path.lineTo(x, y + BOX_HEIGHT / 2)
    _curve_to(path, tip - QPointF(0, 5))
    colour = theme.faded(theme.quiet(), 170)
    painter.strokePath(path, QPen(colour, 1.1))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawPolygon(QPolygonF([tip, tip + QPointF(-3.5, -6), tip + QPointF(3.5, -6)]))


def _curve_to(path: QPainterPath, end: QPointF) -> None:
    start = path.currentPosition()
    middle = (start.y() + end.y()) / 2
    path.cubicTo(QPointF(start.x(), middle), QPointF(end.x(), middle), end)


def _write(
    painter: QPainter, area: QRectF, text: str, font: QFont, colour: QColor, alignment: Qt.AlignmentFlag
) -> None:
    painter.setFont(font)
    painter.setPen(colour)
    elided = elided_name(text, QFontMetricsF(font), area.width())
    painter.drawText(area, alignment | Qt.TextFlag.TextSingleLine, elided)
