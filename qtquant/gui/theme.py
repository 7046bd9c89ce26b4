"""Colours. Those that carry meaning are Okabe and Ito's, which stay apart for colour-blind readers."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

BLUE, ORANGE, GREEN, SKY, RED, PINK, GREY = "#0072b2", "#e69f00", "#009e73", "#56b4e9", "#d55e00", "#cc79a7", "#7a828e"
BEFORE, AFTER, ERROR = SKY, ORANGE, PINK
PRECISIONS = {"float32": GREY, "int8": BLUE, "uint8": BLUE, "int16": GREEN, "dynamic": PINK, "int4": RED}
CHOICES = ("System", "Light", "Dark")

_Role = QPalette.ColorRole
# In the light theme, and in the dark one.
_COLOURS = {
    _Role.Window: ("#f3f4f6", "#2e3238"),
    _Role.Base: ("#ffffff", "#1b1d21"),
    _Role.AlternateBase: ("#f7f8fa", "#212429"),
    _Role.Button: ("#fafbfc", "#3a3f47"),
    _Role.Mid: ("#d3d7de", "#4a505a"),
    _Role.PlaceholderText: ("#646c78", "#9aa2ae"),
    _Role.Highlight: (BLUE, "#1d6fa5"),
    _Role.HighlightedText: ("#ffffff", "#ffffff"),
    _Role.Link: (BLUE, SKY),
    _Role.ToolTipBase: ("#ffffff", "#33373e"),
    **dict.fromkeys((_Role.Text, _Role.WindowText, _Role.ButtonText, _Role.ToolTipText), ("#1c2026", "#e4e7eb")),
}


def follow(choice: str) -> None:
    """One of `CHOICES`."""
    # The style draws some outlines by this, and not by the palette.
    QApplication.styleHints().setColorScheme(getattr(Qt.ColorScheme, choice, Qt.ColorScheme.Unknown))
    system = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    dark = choice == "Dark" or (choice != "Light" and system)
    palette = QPalette(QColor(_COLOURS[_Role.Button][dark]), QColor(_COLOURS[_Role.Window][dark]))
    for role, colours in _COLOURS.items():
        palette.setColor(role, QColor(colours[dark]))
    for role in (_Role.Text, _Role.WindowText, _Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor("#6d747f" if dark else "#a3a9b3"))
    QApplication.setStyle("Fusion")
    QApplication.setPalette(palette)


def text() -> QColor:
    return QApplication.palette().color(_Role.Text)


def quiet() -> QColor:
    return QApplication.palette().color(_Role.PlaceholderText)


def base() -> QColor:
    return QApplication.palette().color(_Role.Base)


def line() -> QColor:
    return QApplication.palette().color(_Role.Mid)


def faded(colour: str | QColor, alpha: int) -> QColor:
    result = QColor(colour)
    result.setAlpha(alpha)
    return result
