"""Errors and advice, shown in the window without stopping the work."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QPainter, QPaintEvent
from PySide6.QtWidgets import QPlainTextEdit, QPushButton, QWidget

from qtquant.gui import theme
from qtquant.gui.widgets import button, column, configured, label, row, sentence

_LONGEST_LINE = 600


class Offer(NamedTuple):
    """A button beside the message."""

    title: str
    action: Callable[[], object]


class Banner(QWidget):
    def __init__(self) -> None:
        super().__init__(visible=False, accessibleName="Message")
        self.is_error = False
        self._remedy: Callable[[], object] = lambda: None
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details = configured(QPlainTextEdit(readOnly=True), accessibleName="Details")
        self.details.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.details.setFixedHeight(120)
        self.remedy_button = button("", self._take_remedy)
        self.details_button = configured(QPushButton("Details"), checkable=True)
        self.details_button.toggled.connect(self.details.setVisible)

        headline = row((self.message, 1), self.remedy_button, self.details_button, button("Dismiss", self.hide))
        layout = column(headline, self.details)
        layout.setContentsMargins(14, 6, 8, 6)
        self.setLayout(layout)

    def tell(self, text: str, *, error: bool = False, details: str = "", offer: Offer | None = None) -> None:
        """Replaces the message."""
        self.is_error = error
        self.message.setText("\n".join(sentence(line[:_LONGEST_LINE]) for line in text.splitlines()))
        self.details.setPlainText(details)
        self.details_button.setChecked(False)
        self.details.hide()
        self.details_button.setVisible(bool(details))
        self.remedy_button.setVisible(bool(offer))
        if offer:
            title, self._remedy = offer
            self.remedy_button.setText(title)
        self.show()
        self.update()

    def _take_remedy(self) -> None:
        self.hide()
        self._remedy()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour = theme.RED if self.is_error else theme.ORANGE
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.faded(colour, 45))
            painter.fillRect(0, 0, 4, self.height(), colour)
