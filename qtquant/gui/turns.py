"""Work on the window's thread, one piece at a time, with clicks and painting let through in between."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


class Turns(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # In order, and each once however often it was asked for.
        self._waiting: dict[Callable[[], object], None] = {}
        # With no interval at all, Qt would put the next piece before the painting of the last.
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._take_one)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, *pieces: Callable[[], object]) -> None:
        self._waiting |= dict.fromkeys(pieces)
        if not self._timer.isActive():
            self._timer.start()

    def clear(self) -> None:
        self._waiting.clear()

    def _take_one(self) -> None:
        if not self._waiting:
            return
        piece = next(iter(self._waiting))
        del self._waiting[piece]
        try:
            piece()
        finally:
            if self._waiting:
                self._timer.start()
