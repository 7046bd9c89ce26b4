"""The dialog that shows how to call a run's file."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QTabWidget, QWidget

from qtquant.export.snippets import Language
from qtquant.gui.layouts import column
from qtquant.gui.widgets import code_view, configured


def show_snippets(parent: QWidget, first: Language, snippets: Mapping[Language, str]) -> None:
    dialog = configured(QDialog(parent), windowTitle="How to call it")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    tabs = QTabWidget()
    for language, code in snippets.items():
        tabs.addTab(code_view(language.value, code), language.value)
    tabs.setCurrentIndex(list(snippets).index(first))
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    copy = buttons.addButton("&Copy", QDialogButtonBox.ButtonRole.ActionRole)
    copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(list(snippets.values())[tabs.currentIndex()]))
    dialog.setLayout(column(tabs, buttons, margin=12, spacing=10))
    dialog.resize(960, 640)
    dialog.open()
