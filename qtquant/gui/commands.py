"""Commands as Qt actions, kept enabled by their conditions."""

from collections.abc import Callable
from dataclasses import dataclass

import qtawesome
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from qtquant.gui import theme


@dataclass(frozen=True)
class Command:
    text: str
    action: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    # Key sequences, separated by spaces.
    shortcut: str = ""
    # A name among the Material Design Icons.
    icon: str = ""
    # Without one, the icon has the colour of text.
    icon_colour: str = ""
    explanation: str = ""


def _action_for(command: Command, parent: QWidget) -> QAction:
    action = QAction(command.text, parent, statusTip=command.explanation)
    action.setShortcuts([QKeySequence(keys) for keys in command.shortcut.split()])
    # The lambda keeps the signal's `checked` argument from the command.
    action.triggered.connect(lambda: command.action())
    return action


class Commands:
    def __init__(self, parent: QWidget, commands: dict[str, Command]) -> None:
        self._parent = parent
        self._commands = commands
        self._actions = {name: _action_for(command, parent) for name, command in commands.items()}
        self.paint_icons()

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def update(self) -> None:
        for name, action in self._actions.items():
            action.setEnabled(bool(self._commands[name].enabled()))

    def paint_icons(self) -> None:
        for name, command in self._commands.items():
            if command.icon:
                colour = command.icon_colour or theme.text()
                icon = qtawesome.icon(f"mdi6.{command.icon}", color=colour, color_disabled=theme.line())
                self._actions[name].setIcon(icon)

    def menu(self, title: str, names: str) -> QMenu:
        """A menu of the commands in `names`, which spaces divide. "|" stands for a separator."""
        menu = QMenu(title, self._parent)
        for name in names.split():
            if name == "|":
                menu.addSeparator()
            else:
                menu.addAction(self._actions[name])
        return menu
