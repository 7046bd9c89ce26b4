"""Commands as Qt actions, kept enabled by their conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import qtawesome
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from qtquant.gui import theme


@dataclass(frozen=True)
class Command:
    text: str
    action: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    shortcut: str = ""
    # A name among the Material Design Icons.
    icon: str = ""
    explanation: str = ""


class Commands:
    def __init__(self, parent: QWidget, commands: dict[str, Command]) -> None:
        self._parent, self._commands = parent, commands
        self._actions = {
            name: QAction(command.text, parent, statusTip=command.explanation) for name, command in commands.items()
        }
        for name, action in self._actions.items():
            action.setShortcuts([QKeySequence(keys) for keys in commands[name].shortcut.split()])
            action.triggered.connect(partial(lambda command, _=False: command.action(), commands[name]))
        self.paint_icons()

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def update(self) -> None:
        for name, action in self._actions.items():
            action.setEnabled(bool(self._commands[name].enabled()))

    def paint_icons(self) -> None:
        for name, command in self._commands.items():
            if command.icon:
                colour = {"run": theme.GREEN, "stop": theme.RED}.get(name, theme.text())
                self._actions[name].setIcon(
                    qtawesome.icon(f"mdi6.{command.icon}", color=colour, color_disabled=theme.line())
                )

    def menu(self, title: str, names: str) -> QMenu:
        """`names` are those of commands, with "|" for a separator."""
        menu = QMenu(title, self._parent)
        for name in names.split():
            menu.addSeparator() if name == "|" else menu.addAction(self._actions[name])
        return menu
