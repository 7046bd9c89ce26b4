"""Small widgets. Names from a model are shown through these, so that none is taken for markup."""

import html
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QRectF, QSize, Qt
from PySide6.QtGui import QAction, QColor, QFont, QFontDatabase, QPainter, QPaintEvent, QStandardItemModel, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QLabel,
    QListView,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QWidget,
)

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, restyle, styled
from qtquant.gui.theme import Tone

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
    if not (first_word.isalpha() and first_word.islower()):
        return text
    return text[0].upper() + text[1:]


def without_mnemonic(text: str) -> str:
    """For a button or a menu, where a single ampersand would mark a shortcut key."""
    return text.replace("&", "&&")


def font(*, bold: bool = False, larger: float = 1) -> QFont:
    chosen = QFont()
    chosen.setBold(bold)
    chosen.setPointSizeF(chosen.pointSizeF() * larger)
    return chosen


class Label(QLabel):
    """Plain text. Unless it wraps, it ends in an ellipsis where there is little room, and has it all as a tooltip."""

    def __init__(
        self, text: str = "", tone: Tone = Tone.PLAIN, *, bold: bool = False, wrap: bool = False, larger: float = 1
    ) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self.setFont(font(bold=bold, larger=larger))
        self.set_tone(tone)

    def set_tone(self, tone: Tone) -> None:
        restyle(self, tone=tone.value)

    def say(self, text: str, tone: Tone | None = None, *, explanation: str = "") -> None:
        self.setText(text)
        self.setToolTip(tip(explanation or ("" if self.wordWrap() else text)))
        if tone:
            self.set_tone(tone)

    def minimumSizeHint(self) -> QSize:
        return QSize(12, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.wordWrap() or self.sizeHint().width() <= self.width():
            super().paintEvent(event)
            return
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), shown)


def heading(text: str = "") -> Label:
    """A card's title."""
    return Label(text, bold=True)


def caption(text: str = "") -> Label:
    """Small capitals, above a group of controls."""
    return Label(text.upper(), Tone.QUIET, bold=True, larger=0.85)


def code_view(name: str, text: str = "") -> QPlainTextEdit:
    """Text to read and copy, in a font of fixed width."""
    view = configured(QPlainTextEdit(text, readOnly=True), accessibleName=name)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    view.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
    return view


class Mark(QWidget):
    """An icon as high as a line of text."""

    def __init__(self, icon: Icon | None = None, colour: Tone | str = Tone.QUIET) -> None:
        super().__init__()
        self.setFixedSize(theme.lines(1), theme.lines(1))
        self.show_icon(icon, colour)

    def show_icon(self, icon: Icon | None, colour: Tone | str) -> None:
        self._icon, self._colour = icon, colour
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._icon:
            colour = self._colour.colour if isinstance(self._colour, Tone) else self._colour
            with QPainter(self) as painter:
                self._icon.coloured(colour).paint(painter, self.rect())


def paint_bar(painter: QPainter, area: QRectF, colour: QColor | str) -> None:
    """With round ends."""
    radius = min(area.height(), area.width()) / 2
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colour))
    painter.drawRoundedRect(area, radius, radius)


def button(text: str, action: Callable[[], object], explanation: str = "", look: Look | None = None) -> QPushButton:
    widget = configured(QPushButton(text), toolTip=tip(explanation), autoDefault=False)
    # A click leaves the focus where it was, and draws no ring.
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: action())
    return styled(widget, look) if look else widget


def command_button(action: QAction, text: str = "", look: Look | None = None) -> QPushButton:
    """A button that triggers the action, and is enabled whenever the action is."""
    # Only some versions of Qt take the ellipsis off.
    own_text = action.iconText().removesuffix("…")
    if action.text().endswith("…"):
        own_text += "…"
    widget = button(text or own_text, action.trigger, look=look)
    widget.setToolTip(action.toolTip())
    return enabled_with(widget, action)


def enabled_with(widget: W, action: QAction) -> W:
    widget.setEnabled(action.isEnabled())
    action.enabledChanged.connect(widget.setEnabled)
    return widget


def menu_button(text: str, menu: QMenu) -> QPushButton:
    widget = configured(QPushButton(text), menu=menu, focusPolicy=Qt.FocusPolicy.TabFocus)
    widget.setProperty("menu", True)
    return widget


def icon_button(action: QAction) -> QToolButton:
    widget = configured(QToolButton(), defaultAction=action, accessibleName=action.iconText())
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return widget


class Choice(QComboBox):
    """A combo box whose `value` is a key of its titles. With `characters`, it can shrink to that many."""

    def __init__(self, name: str, titles: Mapping[Any, str] | None = None, characters: int = 0) -> None:
        super().__init__(maxVisibleItems=24)
        configured(self, accessibleName=name, toolTip=name, focusPolicy=Qt.FocusPolicy.StrongFocus, view=QListView())
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        if characters:
            self.setMinimumContentsLength(characters)
            self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._values: list[Any] = []
        self.offer(titles or {})

    @property
    def value(self) -> Any:
        """As it was given. Qt's own item data would turn an enum into a string, and a tuple into a list."""
        return self._values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def offer(self, titles: Mapping[Any, str], chosen: Any = None) -> None:
        """Replaces the items. It chooses `chosen` if that is one, and else the first."""
        with silenced(self):
            self.clear()
            self._values = list(titles)
            self.addItems(list(titles.values()))
        self.choose(chosen)

    def choose(self, value: Any) -> None:
        with silenced(self):
            self.setCurrentIndex(self._values.index(value) if value in self._values else 0)

    def refuse(self, reasons: Mapping[Any, str]) -> None:
        """Greys out the items that have a reason, which becomes their tooltip."""
        model = self.model()
        assert isinstance(model, QStandardItemModel)
        for index, value in enumerate(self._values):
            model.item(index).setEnabled(value not in reasons)
            model.item(index).setToolTip(tip(reasons.get(value, "")))

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling a panel must not change what it passes over."""
        event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        """As Qt's, but with an ellipsis where the text has no room."""
        option, painter = QStyleOptionComboBox(), QStylePainter(self)
        self.initStyleOption(option)
        field = QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(QStyle.ComplexControl.CC_ComboBox, option, field, self).width()
        room -= 0 if option.currentIcon.isNull() else option.iconSize.width() + 4
        option.currentText = self.fontMetrics().elidedText(option.currentText, Qt.TextElideMode.ElideRight, room)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


@contextmanager
def silenced(*objects: QObject) -> Iterator[None]:
    """Blocks signals, so that a change made by code does not count as the user's."""
    were_blocked = [item.blockSignals(True) for item in objects]
    try:
        yield
    finally:
        for item, blocked in zip(objects, were_blocked, strict=True):
            item.blockSignals(blocked)
