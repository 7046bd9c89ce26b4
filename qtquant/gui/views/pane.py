"""What all panes share."""

from PySide6.QtCore import QEvent
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from qtquant.workspace.document import Change, Document


class Pane(QWidget):
    """Redraws when the document or the theme changes, but only once it can be seen."""

    def __init__(self, document: Document, *changes: Change) -> None:
        super().__init__()
        self.document = document
        self._stale = True
        document.listen(self.invalidate, Change.SOURCE, *changes)

    def refresh(self) -> None:
        raise NotImplementedError

    def invalidate(self) -> None:
        self._stale = not self.isVisible()
        if not self._stale:
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self._stale = False
            self.refresh()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() != QEvent.Type.PaletteChange:
            return
        if self.isVisible():
            self.refresh()
        else:
            self._stale = True
