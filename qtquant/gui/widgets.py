"""Small widgets and helpers. Names from a model are shown through these, so that none is taken for markup."""

import html
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QSize, Qt
from PySide6.QtGui import QAction, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from qtquant.findings import Finding, Severity

W = TypeVar("W", bound=QWidget)


def configured(widget: W, **properties: object) -> W:
    """The widget, with Qt properties set. Constructors take them too, but their stubs omit the inherited ones."""
    for name, value in properties.items():
        getattr(widget, f"set{name[0].upper()}{name[1:]}")(value)
    return widget


def tip(text: str) -> str:
    """The text escaped for a tooltip. Qt takes whatever looks like markup for it, so the result is always markup."""
    if not text:
        return ""
    escaped = html.escape(text).replace("\n", "<br>")
    return f"<qt>{escaped}</qt>"


def sentence(text: str) -> str:
    """A terminal message with its first letter in capitals, unless it starts with a file name or a key."""
    first_word = text.partition(" ")[0]
    if not first_word.isalpha():
        return text
    return text[0].upper() + text[1:]


def finding_text(finding: Finding) -> str:
    return sentence(finding.text) if finding.severity is Severity.NOTE else f"⚠ {sentence(finding.text)}"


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
    """One line that ends in an ellipsis when there is little room. Its tooltip has the whole text."""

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


def command_button(action: QAction) -> QPushButton:
    """A button that triggers the action, and is enabled whenever the action is."""
    widget = button(action.text(), action.trigger, action.statusTip())
    widget.setEnabled(action.isEnabled())
    action.enabledChanged.connect(widget.setEnabled)
    return widget


def choice(name: str, items: Iterable[str] = (), characters: int = 0) -> QComboBox:
    """A combo box of identifiers that are shown as they are spelled."""
    return titled_choice(name, {item: item for item in items}, characters)


def titled_choice(name: str, titles: Mapping[Any, str], characters: int = 0) -> QComboBox:
    """A combo box whose `currentData()` is a key of `titles`. With `characters`, it can shrink to that many."""
    box = configured(QComboBox(), accessibleName=name, toolTip=name)
    for value, title in titles.items():
        box.addItem(title, value)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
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
    """The parts from left to right. None is a gap that stretches, and a pair is a part with its stretch factor."""
    return _filled(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """The parts from top to bottom, given as to `row`."""
    return _filled(QVBoxLayout(), parts, margin, spacing)


def pane(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def split(orientation: Qt.Orientation, sizes: Mapping[QWidget, int]) -> QSplitter:
    """A splitter of the widgets, which share its room in proportion to their sizes."""
    splitter = QSplitter(orientation)
    for widget in sizes:
        splitter.addWidget(widget)
    splitter.setSizes(list(sizes.values()))
    return splitter


@contextmanager
def silenced(*objects: QObject) -> Iterator[None]:
    """Blocks signals, so that a change made by code does not count as the user's."""
    were_blocked = [item.blockSignals(True) for item in objects]
    try:
        yield
    finally:
        for item, blocked in zip(objects, were_blocked, strict=True):
            item.blockSignals(blocked)
