"""Errors and advice, shown in the window without stopping the work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QPlainTextEdit, QPushButton, QWidget

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import clear, column, row
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, Mark, button, code_view, configured, sentence, without_mnemonic

_LONGEST_LINE = 600


class Offer(NamedTuple):
    """A button beside the message."""

    title: str
    action: Callable[[], object]


class Banner(QWidget):
    def __init__(self) -> None:
        super().__init__(visible=False, accessibleName="Message")
        self.is_error = False
        self._mark = Mark()
        self.message = Label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details = configured(
            code_view("Details"), lineWrapMode=QPlainTextEdit.LineWrapMode.WidgetWidth, fixedHeight=120
        )
        self._offers = row()
        self.details_button = configured(QPushButton("Details"), checkable=True)
        self.details_button.toggled.connect(self.details.setVisible)
        buttons = row(self._offers, self.details_button, button("Dismiss", self.hide))
        self.setLayout(column(row(self._mark, (self.message, 1), buttons, spacing=10), self.details, margin=(14, 7)))

    def tell(self, text: str, *, error: bool = False, details: str = "", offers: Sequence[Offer] = ()) -> None:
        """Replaces the message."""
        self.is_error = error
        self._mark.show_icon(Icon.WARNING, Tone.BAD if error else Tone.WARNING)
        self.message.setText("\n".join(sentence(line[:_LONGEST_LINE]) for line in text.splitlines()))
        self.details.setPlainText(details)
        self.details_button.setChecked(False)
        self.details.hide()
        self.details_button.setVisible(bool(details))
        clear(self._offers)
        for offer in offers:
            self._offers.addWidget(button(without_mnemonic(offer.title), partial(self._take, offer)))
        self.show()
        self.update()

    def _take(self, offer: Offer) -> None:
        self.hide()
        offer.action()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour = theme.RED if self.is_error else theme.ORANGE
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.mixed(theme.base(), colour, 0.14))
            painter.fillRect(0, self.height() - 1, self.width(), 1, theme.mixed(theme.base(), colour, 0.4))
