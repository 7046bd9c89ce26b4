"""Rows, columns, cards and splitters."""

from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from typing import TypeVar

from PySide6.QtCore import QByteArray, QSettings, Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QScrollArea, QSplitter, QVBoxLayout, QWidget

W = TypeVar("W", bound=QWidget)
# None is a gap that stretches, a number a fixed gap, and a pair is a part with its stretch factor.
Part = QWidget | QLayout | None | int | tuple[QWidget | QLayout, int]
# Between cards.
GAP = 10


class Look(StrEnum):
    """The style sheet says how each is drawn."""

    CANVAS = auto()
    CLEAR = auto()
    HEADER = auto()
    SIDEBAR = auto()
    CARD = auto()
    FLOATING = auto()
    DROP = auto()
    DIVIDER = auto()
    PRIMARY = auto()
    FOLD = auto()
    LINK = auto()
    MATRIX = auto()
    FROZEN = auto()


def styled(widget: W, look: Look) -> W:
    widget.setProperty("look", look.value)
    widget.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
    return widget


def restyle(widget: QWidget, **properties: object) -> None:
    """Changes properties that the style sheet goes by, which Qt does not notice by itself."""
    changed = {name: value for name, value in properties.items() if widget.property(name) != value}
    for name, value in changed.items():
        widget.setProperty(name, value)
    if changed and widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().polish(widget)
        widget.update()


def _filled(layout: QBoxLayout, parts: Iterable[Part], margin: int | tuple[int, int], spacing: int) -> QBoxLayout:
    across, down = margin if isinstance(margin, tuple) else (margin, margin)
    layout.setContentsMargins(across, down, across, down)
    layout.setSpacing(spacing)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QWidget):
            layout.addWidget(item, stretch)
        else:
            layout.addLayout(item, stretch)
    return layout


def row(*parts: Part, margin: int | tuple[int, int] = 0, spacing: int = 6) -> QBoxLayout:
    """The parts from left to right. A pair of margins is that at the sides, and that above and below."""
    return _filled(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int | tuple[int, int] = 0, spacing: int = 6) -> QBoxLayout:
    """The parts from top to bottom, given as to `row`."""
    return _filled(QVBoxLayout(), parts, margin, spacing)


def pane(layout: QLayout, look: Look | None = None) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return styled(widget, look) if look else widget


def as_card(widget: W, *parts: Part, spacing: int = 6) -> W:
    """Makes the widget a card that holds the parts from top to bottom."""
    widget.setLayout(column(*parts, margin=(12, 9), spacing=spacing))
    return styled(widget, Look.CARD)


def card(*parts: Part, spacing: int = 6) -> QWidget:
    return as_card(QWidget(), *parts, spacing=spacing)


def divider() -> QWidget:
    line = styled(QWidget(), Look.DIVIDER)
    line.setFixedHeight(1)
    return line


def scrolling(layout: QLayout) -> QScrollArea:
    """Up and down only."""
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(pane(layout, Look.CLEAR))
    return area


def clear(layout: QLayout) -> None:
    """Deletes the widgets in it."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def split(orientation: Qt.Orientation, sizes: Mapping[QWidget, int], kept_as: tuple[QSettings, str]) -> QSplitter:
    """The widgets share its room in proportion to their sizes, until the user drags it. That is kept under a name."""
    splitter = QSplitter(orientation, childrenCollapsible=False, handleWidth=GAP)
    for index, (widget, size) in enumerate(sizes.items()):
        splitter.addWidget(widget)
        splitter.setStretchFactor(index, 1 if size == max(sizes.values()) else 0)
    splitter.setSizes(list(sizes.values()))
    settings, name = kept_as
    if isinstance(state := settings.value(f"splits/{name}"), QByteArray):
        splitter.restoreState(state)
    splitter.splitterMoved.connect(lambda: settings.setValue(f"splits/{name}", splitter.saveState()))
    return splitter
