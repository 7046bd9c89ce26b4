"""Shortening a layer's name so that it can still be told from its neighbours'."""

import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetricsF

# Up to the last number that is no part of a word, as the 13 in "Conv2d_13_pointwise", and what follows it.
_AROUND_NUMBER = re.compile(r"(.*(?<![^\W_])\d+)([\W_].*|)")
_LETTERS_KEPT = 4


def elided_name(name: str, metrics: QFontMetricsF, width: float) -> str:
    """Layers differ by their numbers, which cutting out the middle would lose."""
    if metrics.horizontalAdvance(name) <= width:
        return name
    parts = _AROUND_NUMBER.fullmatch(name)
    if parts is None:
        # A path differs from its neighbours at its end, and a single word is known by its start.
        mode = Qt.TextElideMode.ElideRight if name.isalpha() else Qt.TextElideMode.ElideMiddle
        return metrics.elidedText(name, mode, width)
    head, tail = parts.groups()
    room = max(width - metrics.horizontalAdvance(head), metrics.horizontalAdvance(f"{tail[:_LETTERS_KEPT]}…") + 1)
    tail = metrics.elidedText(tail, Qt.TextElideMode.ElideRight, room)
    return metrics.elidedText(head + tail, Qt.TextElideMode.ElideLeft, width)
