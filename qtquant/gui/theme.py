"""Colours. Those that tell series apart are Okabe and Ito's, which stay apart for colour-blind readers."""

from enum import StrEnum
from functools import cache
from string import Template
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPalette
from PySide6.QtWidgets import QApplication

from qtquant.bundled import RESOURCES

FOLDER = RESOURCES / "window"

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
SKY = "#56b4e9"
RED = "#d55e00"
PINK = "#cc79a7"
YELLOW = "#f0e442"
GREY = "#7a828e"

# The model on the left, the one on the right, and what lies between them.
BEFORE = SKY
AFTER = ORANGE
ERROR = PINK


class Theme(StrEnum):
    """The values are stored in the user's settings."""

    SYSTEM = "System"
    LIGHT = "Light"
    DARK = "Dark"

    @classmethod
    def _missing_(cls, value: object) -> "Theme":
        # A damaged settings file must not keep the window from opening.
        return cls.SYSTEM


class Colours(NamedTuple):
    # Backgrounds: the window's, a card's, and that of what floats above them.
    canvas: str
    surface: str
    raised: str
    hover: str
    # Between parts, and around controls.
    line: str
    outline: str
    text: str
    quiet: str
    disabled: str
    accent: str
    accent_strong: str
    accent_soft: str
    # For text on a card.
    link: str
    good: str
    warning: str
    bad: str


_LIGHT = Colours(
    canvas="#f3f4f6",
    surface="#ffffff",
    raised="#ffffff",
    hover="#f0f2f5",
    line="#e2e5ea",
    outline="#ccd1d9",
    text="#1c2230",
    quiet="#5f6877",
    disabled="#a3a9b3",
    accent=BLUE,
    accent_strong="#005f95",
    accent_soft="#e1eef7",
    link=BLUE,
    good="#007a58",
    warning="#a35c00",
    bad="#c23b0e",
)
_DARK = Colours(
    canvas="#15171b",
    surface="#1f2228",
    raised="#2a2e36",
    hover="#2a2e36",
    line="#32373f",
    outline="#49505b",
    text="#e6e9ee",
    quiet="#9ca4b1",
    disabled="#666d78",
    accent="#1a78b8",
    accent_strong="#2589cc",
    accent_soft="#1f3a4f",
    link=SKY,
    good="#3fcf9f",
    warning="#f0b440",
    bad="#ff8a5c",
)
_SCHEMES = {Theme.SYSTEM: Qt.ColorScheme.Unknown, Theme.LIGHT: Qt.ColorScheme.Light, Theme.DARK: Qt.ColorScheme.Dark}


class Tone(StrEnum):
    """What a text's colour says. The values are names in `Colours` and in the style sheet."""

    PLAIN = "text"
    QUIET = "quiet"
    GOOD = "good"
    WARNING = "warning"
    BAD = "bad"
    LINK = "link"

    @property
    def colour(self) -> QColor:
        return QColor(getattr(colours(), self.value))


class _Look(QObject):
    changed = Signal()
    colours: Colours | None = None


@cache
def look() -> _Look:
    """Its `changed` signal says that what is drawn with the colours must be drawn again."""
    return _Look()


def colours() -> Colours:
    return look().colours or _LIGHT


def follow(choice: Theme | str) -> None:
    """Colours the whole application. A string is a theme as the settings store it."""
    theme, hints, application = Theme(choice), QApplication.styleHints(), QApplication.instance()
    assert isinstance(application, QApplication)
    # The title bar goes by the scheme.
    hints.setColorScheme(_SCHEMES[theme])
    scheme = hints.colorScheme() if theme is Theme.SYSTEM else _SCHEMES[theme]
    chosen = _DARK if scheme == Qt.ColorScheme.Dark else _LIGHT
    if chosen is look().colours:
        return
    if look().colours is None:
        application.setStyle("Fusion")
    look().colours = chosen
    application.setPalette(_palette(chosen))
    sheet = Template((FOLDER / "style.qss").read_text("utf-8"))
    application.setStyleSheet(sheet.substitute(chosen._asdict(), folder=FOLDER.as_posix()))
    look().changed.emit()


def _palette(chosen: Colours) -> QPalette:
    role = QPalette.ColorRole
    text_roles = (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)
    by_role = {
        role.Base: chosen.surface,
        role.AlternateBase: chosen.hover,
        role.PlaceholderText: chosen.quiet,
        role.Highlight: chosen.accent,
        role.HighlightedText: "white",
        role.Link: chosen.link,
        **dict.fromkeys(text_roles, chosen.text),
    }
    palette = QPalette(QColor(chosen.surface), QColor(chosen.surface))
    for each, colour in by_role.items():
        palette.setColor(each, QColor(colour))
    for each in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(chosen.disabled))
    return palette


@cache
def lines(count: float) -> int:
    """The height of that many lines of text. Sizes in these follow the user's font."""
    return round(count * QFontMetrics(QApplication.font()).height())


def text() -> QColor:
    return QColor(colours().text)


def quiet() -> QColor:
    return QColor(colours().quiet)


def base() -> QColor:
    return QColor(colours().surface)


def line() -> QColor:
    return QColor(colours().line)


def faded(colour: str | QColor, alpha: int) -> QColor:
    result = QColor(colour)
    result.setAlpha(alpha)
    return result


def mixed(first: str | QColor, second: str | QColor, share: float) -> QColor:
    """The colour that lies that share of the way from the first to the second."""
    start, end = QColor(first), QColor(second)
    channels = (start.red(), end.red()), (start.green(), end.green()), (start.blue(), end.blue())
    red, green, blue = (round(low + share * (high - low)) for low, high in channels)
    return QColor(red, green, blue)


def legible_on(background: QColor) -> QColor:
    brightness = 0.299 * background.redF() + 0.587 * background.greenF() + 0.114 * background.blueF()
    return QColor("white" if brightness < 0.56 else "#14181f")
