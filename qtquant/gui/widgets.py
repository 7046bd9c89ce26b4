"""Small widgets and helpers. Names from a model are shown through these, so that none is taken for markup."""

import html
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

W = TypeVar("W", bound=QWidget)


def configured(widget: W, **properties: object) -> W:
    """Sets Qt properties. Constructors take them too, but their type stubs know only a class's own."""
    for name, value in properties.items():
        getattr(widget, f"set{name[0].upper()}{name[1:]}")(value)
    return widget


def tip(text: str) -> str:
    """A tooltip is rich text whenever it looks like it, so this always is."""
    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>" if text else ""


def sentence(text: str) -> str:
    """Messages start in lower case for the terminal. One that starts with a file or a key keeps its spelling."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def label(text: str = "", *, quiet: bool = False, bold: bool = False, wrap: bool = False, larger: float = 1) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    if quiet:
        widget.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    font = widget.font()
    font.setBold(bold)
    font.setPointSizeF(font.pointSizeF() * larger)
    widget.setFont(font)
    return widget


class ElidedLabel(QLabel):
    """One line that gives way when there is little room."""

    def __init__(self, *, quiet: bool = False, bold: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setFont(label(bold=bold).font())
        self.setForegroundRole(QPalette.ColorRole.PlaceholderText if quiet else QPalette.ColorRole.WindowText)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(16, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), shown)


def button(text: str, action: Callable[[], object], explanation: str = "") -> QPushButton:
    widget = configured(QPushButton(text), toolTip=tip(explanation))
    widget.clicked.connect(lambda: action())
    return widget


def choice(name: str, items: Iterable[str] = (), characters: int = 0) -> QComboBox:
    """With `characters`, it can shrink to that many."""
    box = configured(QComboBox(), accessibleName=name, toolTip=name)
    box.addItems(list(items))
    if characters:
        box.setMinimumContentsLength(characters)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    return box


Part = QWidget | QLayout | None | tuple[QWidget | QLayout, int]


def _filled(layout: QBoxLayout, parts: Iterable[Part], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item, stretch)
        else:
            layout.addLayout(item, stretch)
    return layout


def row(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """None is a stretch, and a pair is a part with its stretch."""
    return _filled(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, margin, spacing)


def pane(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


@contextmanager
def silenced(*objects: QObject) -> Iterator[None]:
    """For changing widgets from code without it counting as the user's doing."""
    before = [item.blockSignals(True) for item in objects]
    try:
        yield
    finally:
        for item, blocked in zip(objects, before, strict=True):
            item.blockSignals(blocked)
