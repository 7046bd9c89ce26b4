"""What all panes share."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLayout, QPushButton, QStackedLayout, QWidget

from qtquant.gui import theme
from qtquant.gui.layouts import Look, as_card, pane, row
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, command_button
from qtquant.workspace.document import Change


class Pane(QWidget):
    """Redraws when the document or the theme changes, but only once it can be seen.

    Each pane does so in a turn of its own, so that a change that reaches them all does not hold the window up.
    """

    def __init__(self, services: Services, *changes: Change) -> None:
        super().__init__()
        self.services, self.document = services, services.document
        self._stale = True
        self.document.listen(self.invalidate, Change.SOURCE, *changes)
        self.document.listen(self._let_go, Change.DISCARDED)
        theme.look().changed.connect(self.invalidate)

    def refresh(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Drops what it holds of runs. A pane that is out of sight would otherwise keep deleted ones alive."""

    def _let_go(self) -> None:
        self.release()
        self.invalidate()

    def invalidate(self) -> None:
        self._stale = True
        if self.isVisible():
            self.services.turns.add(self.catch_up)

    def catch_up(self) -> None:
        if self._stale and self.isVisible() and self.document.opened:
            self._stale = False
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.services.turns.add(self.catch_up)


class EmptyState(QWidget):
    """Says what a page will show, and has the button that leads there."""

    def __init__(self, title: str, text: str, button: QPushButton) -> None:
        super().__init__()
        self.button = button
        texts = Label(title, bold=True, larger=1.3), Label(text, Tone.QUIET, wrap=True)
        for label in texts:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        as_card(self, None, *texts, 6, row(None, button, None), None, spacing=8)

    @classmethod
    def before_a_run(cls, services: Services, text: str) -> "EmptyState":
        return cls("No run yet", text, command_button(services.commands["run"], look=Look.PRIMARY))


class PagePane(Pane):
    """A page that shows its content, or an empty state in place of it."""

    def set_content(self, content: QLayout, empty: EmptyState) -> None:
        self.empty = empty
        self._stack = QStackedLayout(self)
        self._stack.addWidget(empty)
        self._stack.addWidget(pane(content))
        self.document.listen(self._show_content, Change.RUNS, Change.DATA)
        self._show_content()

    @property
    def has_content(self) -> bool:
        return self.document.current is not None

    def _show_content(self) -> None:
        self._stack.setCurrentIndex(int(self.has_content))
