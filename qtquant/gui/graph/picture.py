"""Painting a laid-out graph. Only what lies in view is touched, so its size hardly matters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF

from qtquant.graph import Graph, Node
from qtquant.graph.layers import precision_of, weights_of
from qtquant.gui import theme
from qtquant.gui.graph.layout import BOX_HEIGHT, BOX_WIDTH, Layout, drawn_nodes
from qtquant.numerics.arrays import Array
from qtquant.wording import shape_text

_HALF = np.array([BOX_WIDTH, BOX_HEIGHT]) / 2
# Below this zoom text cannot be read, and boxes are plain patches of colour.
READABLE_ZOOM = 0.38
_MOST_RINGS = 50
_TITLES = {
    "FULLY_CONNECTED": "Dense",
    "DEPTHWISE_CONV_2D": "DWConv",
    "BATCH_MATMUL": "MatMul",
    "CONCATENATION": "Concat",
}
_WORDS = {"RELU": "ReLU", "RELU6": "ReLU6", "GELU": "GELU", "2D": "2D", "ND": "ND", "LSTM": "LSTM", "AVERAGE": "Avg"}
_LEFT, _RIGHT = (
    side | Qt.AlignmentFlag.AlignVCenter for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)


def _camel(op: str) -> str:
    return _TITLES.get(op) or "".join(_WORDS.get(word, word.title()) for word in op.split("_"))


def title_of(graph: Graph, node: Node) -> str:
    kernel = graph.tensors[node.inputs[1]].shape[1:3] if "CONV" in node.op and node.input(1) else ()
    parts = [node.custom_code or _camel(node.op), shape_text(kernel) if kernel else ""]
    return " ".join(filter(None, [*parts, "" if node.activation == "NONE" else f"+ {_camel(node.activation)}"]))


def by_precision(graph: Graph, node: Node) -> tuple[QColor, str]:
    """A node's colour and tag."""
    precision, weights = precision_of(graph, node), weights_of(graph, node)
    grid = weights.constraints.grid if weights and weights.constraints else None
    bits = grid.bits if grid else weights.dtype.bits if weights else 0
    narrow = 0 < bits < 8 or (precision == "float32" and 0 < bits < 32)
    colour = theme.PRECISIONS.get("int4" if 0 < bits < 8 else precision, theme.GREY)
    return QColor(colour), precision.replace("float32", "float") + f" w{bits}" * narrow


@dataclass
class Picture:
    graph: Graph
    layout: Layout
    style: Callable[[Graph, Node], tuple[QColor, str]] = by_precision
    # By node name.
    selected: Collection[str] = ()
    marked: Collection[str] = ()
    flagged: Collection[str] = ()
    _styles: dict[int, tuple[QColor, str]] = field(default_factory=dict)

    def restyle(self, style: Callable[[Graph, Node], tuple[QColor, str]]) -> None:
        self.style, self._styles = style, {}

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return drawn_nodes(self.graph)

    @cached_property
    def bounds(self) -> QRectF:
        points = np.concatenate([self.layout.centres, self.layout.corners])
        low, high = (points.min(0) - _HALF, points.max(0) + _HALF) if len(points) else (-_HALF, _HALF)
        return QRectF(QPointF(*low), QPointF(*high)).adjusted(-16, -16, 16, 16)

    def node_at(self, point: QPointF) -> Node | None:
        hits = np.flatnonzero((np.abs(self.layout.centres[: len(self.nodes)] - point.toTuple()) <= _HALF).all(1))
        return self.nodes[hits[0]] if hits.size else None

    def box_of(self, name: str) -> QRectF | None:
        return next((self._box(at) for at, node in enumerate(self.nodes) if node.name == name), None)

    def _box(self, at: int) -> QRectF:
        x, y = self.layout.centres[at] - _HALF
        return QRectF(x, y, BOX_WIDTH, BOX_HEIGHT)

    def _style(self, at: int) -> tuple[QColor, str]:
        if at not in self._styles:
            self._styles[at] = self.style(self.graph, self.nodes[at]) if at < len(self.nodes) else (theme.line(), "")
        return self._styles[at]

    def paint(self, painter: QPainter, area: QRectF, zoom: float) -> None:
        low, high = np.array(area.topLeft().toTuple()) - _HALF, np.array(area.bottomRight().toTuple()) + _HALF
        centres = self.layout.centres
        boxes = np.flatnonzero(((centres >= low) & (centres <= high)).all(1))
        heights = centres[self.layout.ends, 1]
        edges = np.flatnonzero((heights[:, 1] >= low[1]) & (heights[:, 0] <= high[1]))
        if zoom < READABLE_ZOOM:
            self._paint_overview(painter, boxes, edges, zoom)
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        fonts = [QFont(painter.font()) for _ in range(3)]
        for font, size in zip(fonts, (12, 11, 10), strict=True):
            font.setPixelSize(size)
        fonts[0].setBold(True)
        painter.setFont(fonts[2])
        labelled: set[str] = set()
        for edge in edges.tolist():
            self._paint_edge(painter, edge, labelled)
        for at in boxes.tolist():
            (self._paint_node if at < len(self.nodes) else self._paint_end)(painter, at, fonts)

    def _paint_overview(self, painter: QPainter, boxes: Array, edges: Array, zoom: float) -> None:
        centres = self.layout.centres
        # Several boxes to a pixel look no different from one.
        stride = max(int(1.5 / (BOX_HEIGHT * zoom)), 1)
        painter.setPen(QPen(theme.line(), 0))
        if stride == 1:
            painter.drawLines([QLineF(*line) for line in centres[self.layout.ends[edges]].reshape(-1, 4).tolist()])
        for at in boxes[::stride].tolist():
            name = self.nodes[at].name if at < len(self.nodes) else ""
            colour = QColor(theme.ORANGE) if name in self.marked else self._style(at)[0]
            painter.fillRect(self._box(at).adjusted(0, 0, 0, BOX_HEIGHT * (stride - 1)), colour)
        painter.setPen(QPen(theme.text(), 1.5 / zoom))
        for box in filter(None, map(self.box_of, list(self.selected)[:_MOST_RINGS])):
            painter.drawRect(box.adjusted(*(side * 3 / zoom for side in (-1, -1, 1, 1))))

    def _paint_edge(self, painter: QPainter, edge: int, labelled: set[str]) -> None:
        corners = self.layout.corners[slice(*self.layout.spans[edge])]
        end_box = self.layout.ends[edge, 0] >= len(self.nodes), self.layout.ends[edge, 1] >= len(self.nodes)
        start = QPointF(corners[0, 0], corners[0, 1] + (12 if end_box[0] else _HALF[1]))
        # Edges from the side arrive off the centre, so that they stay apart.
        tip = QPointF(
            corners[-1, 0] + np.clip((corners[-2, 0] - corners[-1, 0]) / 4, -50, 50),
            corners[-1, 1] - (12 if end_box[1] else _HALF[1]),
        )
        path = QPainterPath(start)
        for x, y in corners[1:-1].tolist():
            _curve(path, QPointF(x, y - _HALF[1]))
            path.lineTo(x, y + _HALF[1])
        _curve(path, tip - QPointF(0, 5))
        colour = theme.faded(theme.quiet(), 170)
        painter.strokePath(path, QPen(colour, 1.1))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawPolygon(QPolygonF([tip, tip + QPointF(-3.5, -6), tip + QPointF(3.5, -6)]))
        if (name := self.layout.tensors[edge]) not in labelled and self.graph.tensors[name].shape:
            labelled.add(name)
            tensor = self.graph.tensors[name]
            text = shape_text(tensor.open_shape or tensor.shape)
            width = painter.fontMetrics().horizontalAdvance(text) + 4
            area = QRectF(start.x() + 5, start.y() + 4, width, 12)
            painter.fillRect(area, theme.faded(theme.base(), 215))
            painter.setPen(theme.quiet())
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)

    def _paint_node(self, painter: QPainter, at: int, fonts: list[QFont]) -> None:
        node, box, (colour, tag) = self.nodes[at], self._box(at), self._style(at)
        for names, ring, gap in (
            (self.marked, QColor(theme.ORANGE), 3),
            (self.selected, theme.text(), 3 + 3 * (node.name in self.marked)),
        ):
            if node.name in names:
                painter.setPen(QPen(ring, 2))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRoundedRect(box.adjusted(-gap, -gap, gap, gap), 5 + gap, 5 + gap)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawRoundedRect(box, 5, 5)
        top, bottom = box.adjusted(7, 0, -7, -20), box.adjusted(7, 20, -7, -1)
        painter.setBrush(theme.base())
        painter.drawRoundedRect(box.adjusted(1, 20, -1, -1), 4, 4)
        painter.drawRect(box.adjusted(1, 20, -1, -10))
        _write(
            painter,
            top,
            title_of(self.graph, node),
            fonts[0],
            QColor("white" if colour.lightnessF() < 0.62 and colour.greenF() < 0.66 else "black"),
            _LEFT,
        )
        _write(painter, bottom, tag, fonts[2], theme.quiet(), _RIGHT)
        _write(
            painter,
            bottom.adjusted(0, 0, -QFontMetricsF(fonts[2]).horizontalAdvance(tag) - 5, 0),
            node.name,
            fonts[1],
            theme.text(),
            _LEFT,
        )
        if node.name in self.flagged:
            badge = QRectF(box.right() - 9, box.top() - 7, 16, 16)
            painter.setPen(QPen(theme.base(), 1.5))
            painter.setBrush(QColor(theme.ORANGE))
            painter.drawEllipse(badge)
            _write(painter, badge, "!", fonts[0], QColor("black"), Qt.AlignmentFlag.AlignCenter)

    def _paint_end(self, painter: QPainter, at: int, fonts: list[QFont]) -> None:
        tensor = self.graph.tensors[(*self.graph.inputs, *self.graph.outputs)[at - len(self.nodes)]]
        box = self._box(at).adjusted(10, 8, -10, -8)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.line())
        painter.drawRoundedRect(box, 12, 12)
        _write(
            painter,
            box.adjusted(8, 0, -8, 0),
            f"{tensor.file_name} · {tensor.dtype}",
            fonts[1],
            theme.text(),
            Qt.AlignmentFlag.AlignCenter,
        )


def _curve(path: QPainterPath, end: QPointF) -> None:
    start = path.currentPosition()
    middle = (start.y() + end.y()) / 2
    path.cubicTo(QPointF(start.x(), middle), QPointF(end.x(), middle), end)


def _write(
    painter: QPainter, area: QRectF, text: str, font: QFont, colour: QColor, alignment: Qt.AlignmentFlag
) -> None:
    painter.setFont(font)
    painter.setPen(colour)
    painter.drawText(
        area,
        alignment | Qt.TextFlag.TextSingleLine,
        QFontMetricsF(font).elidedText(text, Qt.TextElideMode.ElideMiddle, area.width()),
    )
