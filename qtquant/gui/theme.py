"""Colours. Those that carry meaning are Okabe and Ito's, which stay apart for colour-blind readers."""

from enum import StrEnum
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
SKY = "#56b4e9"
RED = "#d55e00"
PINK = "#cc79a7"
GREY = "#7a828e"

BEFORE = SKY
AFTER = ORANGE
ERROR = PINK
PRECISIONS = {"float32": GREY, "int8": BLUE, "uint8": BLUE, "int16": GREEN, "dynamic": PINK, "int4": RED}


class Theme(StrEnum):
    """The values are stored in the user's settings."""

    SYSTEM = "System"
    LIGHT = "Light"
    DARK = "Dark"

    @classmethod
    def _missing_(cls, value: object) -> "Theme":
        # A damaged settings file must not keep the window from opening.
        return cls.SYSTEM


class _Shades(NamedTuple):
    light: str
    dark: str


_Role = QPalette.ColorRole
TEXT_ROLES = (_Role.Text, _Role.WindowText, _Role.ButtonText)
_COLOURS = {
    _Role.Window: _Shades("#f3f4f6", "#2e3238"),
    _Role.Base: _Shades("#ffffff", "#1b1d21"),
    _Role.AlternateBase: _Shades("#f7f8fa", "#212429"),
    _Role.Button: _Shades("#fafbfc", "#3a3f47"),
    _Role.Mid: _Shades("#d3d7de", "#4a505a"),
    _Role.PlaceholderText: _Shades("#646c78", "#9aa2ae"),
    _Role.Highlight: _Shades(BLUE, "#1d6fa5"),
    _Role.HighlightedText: _Shades("#ffffff", "#ffffff"),
    _Role.Link: _Shades(BLUE, SKY),
    _Role.ToolTipBase: _Shades("#ffffff", "#33373e"),
    **dict.fromkeys((*TEXT_ROLES, _Role.ToolTipText), _Shades("#1c2026", "#e4e7eb")),
}
_DISABLED_TEXT = _Shades("#a3a9b3", "#6d747f")
_SCHEMES = {Theme.SYSTEM: Qt.ColorScheme.Unknown, Theme.LIGHT: Qt.ColorScheme.Light, Theme.DARK: Qt.ColorScheme.Dark}


def follow(choice: Theme | str) -> None:
    """Colours the whole application. A string is a theme as the settings store it."""
    theme = Theme(choice)
    hints = QApplication.styleHints()
    # The style draws some outlines by the scheme, and not by the palette.
    hints.setColorScheme(_SCHEMES[theme])
    scheme = hints.colorScheme() if theme is Theme.SYSTEM else _SCHEMES[theme]
    palette = _palette(dark=scheme == Qt.ColorScheme.Dark)
    QApplication.setStyle("Fusion")
    QApplication.setPalette(palette)


def _palette(*, dark: bool) -> QPalette:
    def colour(shades: _Shades) -> QColor:
        return QColor(shades.dark if dark else shades.light)

    palette = QPalette(colour(_COLOURS[_Role.Button]), colour(_COLOURS[_Role.Window]))
    for role, shades in _COLOURS.items():
        palette.setColor(role, colour(shades))
    for role in TEXT_ROLES:
        palette.setColor(QPalette.ColorGroup.Disabled, role, colour(_DISABLED_TEXT))
    return palette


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
