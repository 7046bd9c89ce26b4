"""Commands as Qt actions, kept enabled by their conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.widgets import tip

# In a text field, these keep their usual meaning.
_EDITING_KEYS = (Qt.Key.Key_Z, Qt.Key.Key_Y)


@dataclass(frozen=True)
class Command:
    text: str
    action: Callable[[], object]
    enabled: Callable[[], object] = lambda: True
    # Key sequences, separated by spaces.
    shortcut: str = ""
    icon: Icon | None = None
    explanation: str = ""
    # For a command that is on or off.
    checked: Callable[[], object] | None = None


class Commands(QObject):
    def __init__(self, window: QWidget, commands: dict[str, Command], *, before_each: Callable[[], None]) -> None:
        super().__init__(window)
        self._window, self._commands, self._before_each = window, commands, before_each
        self._actions = {name: self._action_for(command) for name, command in commands.items()}
        window.addActions(list(self._actions.values()))
        self._paint_icons()
        theme.look().changed.connect(self._paint_icons)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._watch_focus)

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    def _action_for(self, command: Command) -> QAction:
        action = QAction(command.text, self._window, checkable=command.checked is not None, iconVisibleInMenu=False)
        action.setShortcuts([QKeySequence(keys) for keys in command.shortcut.split()])
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(tip((command.explanation or action.iconText()) + (f" ({keys})" if keys else "")))
        action.triggered.connect(partial(self._give, command))
        return action

    def _give(self, command: Command, *_: object) -> None:
        self._before_each()
        # What was being typed may have turned out not to be valid.
        if command.enabled():
            command.action()

    def update(self) -> None:
        for name, command in self._commands.items():
            self._actions[name].setEnabled(bool(command.enabled()))
            if command.checked:
                self._actions[name].setChecked(bool(command.checked()))

    def _paint_icons(self) -> None:
        for name, command in self._commands.items():
            if command.icon:
                self._actions[name].setIcon(command.icon.coloured())

    def menu(self, title: str, names: str) -> QMenu:
        """A menu of the commands in `names`, which spaces divide. "|" stands for a separator."""
        menu = QMenu(title, self._window)
        for name in names.split():
            if name == "|":
                menu.addSeparator()
            else:
                menu.addAction(self._actions[name])
        return menu

    def _watch_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if old:
            old.removeEventFilter(self)
        if new and new.window() is self._window:
            new.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Keeps a text field from claiming our shortcuts, as it does Ctrl+E and Ctrl+D on Linux."""
        if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
            return False
        keys = QKeySequence(event.keyCombination())
        return event.key() not in _EDITING_KEYS and any(keys in action.shortcuts() for action in self._window.actions())
