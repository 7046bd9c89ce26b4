"""Errors and advice, shown in the window without stopping the work."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QPainter, QPaintEvent
from PySide6.QtWidgets import QPlainTextEdit, QPushButton, QWidget

from qtquant.gui import theme
from qtquant.gui.widgets import button, column, configured, label, row, sentence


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
        self.remedy_button, self.details_button = (
            button("", self._take_remedy),
            configured(QPushButton("Details"), checkable=True),
        )
        self.details_button.toggled.connect(self.details.setVisible)
        layout = column(
            row((self.message, 1), self.remedy_button, self.details_button, button("Dismiss", self.hide)), self.details
        )
        layout.setContentsMargins(14, 6, 8, 6)
        self.setLayout(layout)

    def tell(
        self,
        text: str,
        *,
        error: bool = False,
        details: str = "",
        remedy: tuple[str, Callable[[], object]] | None = None,
    ) -> None:
        self.is_error = error
        self.message.setText("\n".join(sentence(line[:600]) for line in text.splitlines()))
        self.details.setPlainText(details)
        self.details_button.setChecked(False)
        self.details.hide()
        self.details_button.setVisible(bool(details))
        self.remedy_button.setVisible(bool(remedy))
        if remedy:
            self.remedy_button.setText(remedy[0])
            self._remedy = remedy[1]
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
