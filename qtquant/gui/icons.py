"""The window's icons, in any colour."""

from enum import StrEnum, auto
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from qtquant.gui import theme

# They are shown at 16 points at most, so this is sharp up to 400%.
_PIXELS = 64


class Icon(StrEnum):
    """The values name files in `resources/window`."""

    MENU = auto()
    UNDO = auto()
    REDO = auto()
    RUN = auto()
    STOP = auto()
    FIT = auto()
    GOOD = auto()
    WARNING = auto()
    NOTE = auto()
    PIN = auto()
    DOT = auto()
    DOWN = auto()
    RIGHT = auto()

    def coloured(self, colour: QColor | str | None = None) -> QIcon:
        """Without a colour, it has that of text."""
        return _icon(self, QColor(colour or theme.text()).name(), theme.colours().disabled)


@cache
def _icon(name: Icon, colour: str, disabled_colour: str) -> QIcon:
    drawing, icon = (theme.FOLDER / f"{name}.svg").read_text("utf-8"), QIcon()
    for mode, own in (
        (QIcon.Mode.Normal, colour),
        (QIcon.Mode.Selected, colour),
        (QIcon.Mode.Disabled, disabled_colour),
    ):
        pixmap = QPixmap(_PIXELS, _PIXELS)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            QSvgRenderer(drawing.replace("currentColor", own).encode()).render(painter)
        icon.addPixmap(pixmap, mode)
    return icon
