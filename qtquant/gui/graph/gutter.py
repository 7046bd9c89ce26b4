"""A line beside each unfolded block, with a handle that folds it, as code editors have."""

from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPen

from qtquant.gui import theme
from qtquant.gui.graph.outline import Block

# In pixels.
_PITCH, _HANDLE = 13, 10
_FIRST_HANDLE_Y = 6


class Bracket(NamedTuple):
    block: Block
    depth: int
    # In the graph's coordinates, or the widget's.
    top: float
    bottom: float

    @property
    def x(self) -> float:
        return _PITCH * (self.depth + 0.5)

    def reaches(self, point: QPointF) -> bool:
        return abs(point.x() - self.x) <= _PITCH / 2 and self.top <= point.y() <= self.bottom


def paint_brackets(painter: QPainter, brackets: list[Bracket]) -> None:
    """In the widget's coordinates. A handle stays in sight for as long as its block does."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for bracket in brackets:
        x, bottom = bracket.x, bracket.bottom
        top = min(max(bracket.top, _FIRST_HANDLE_Y), bottom - _HANDLE)
        painter.setPen(QPen(QColor(theme.colours().outline), 1))
        painter.drawLines([QLineF(x, top, x, bottom), QLineF(x, bottom, x + 4, bottom)])
        painter.setPen(QPen(theme.quiet(), 1))
        painter.setBrush(theme.base())
        painter.drawRoundedRect(QRectF(x - _HANDLE / 2, top, _HANDLE, _HANDLE), 2, 2)
        painter.drawLine(QLineF(x - 2.5, top + _HANDLE / 2, x + 2.5, top + _HANDLE / 2))
