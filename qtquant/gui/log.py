"""The window's log file, and the dialog that shows it."""

from pathlib import Path

import platformdirs
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QTextCursor
from PySide6.QtWidgets import QDialog, QWidget

from qtquant.gui.layouts import column, row
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, button, code_view, configured


def log_path() -> Path:
    return platformdirs.user_log_path("qtquant", appauthor=False) / "qtquant.log"


class LogDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        configured(self, windowTitle="Log")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 480)
        path = log_path()
        self.text = code_view("Log")
        try:
            self.text.setPlainText(path.read_text(encoding="utf-8", errors="replace"))
        except OSError as error:
            self.text.setPlainText(f"There is no log: {error.strerror}.")
        self.text.moveCursor(QTextCursor.MoveOperation.End)

        place = Label(str(path), Tone.QUIET)
        folder = button("Open its folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(path.parent)))
        close = button("Close", self.accept)
        close.setDefault(True)
        self.setLayout(column((self.text, 1), row((place, 1), folder, close), margin=10))
