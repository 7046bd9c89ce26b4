"""What the user is told: errors and findings in the banner, and passing remarks at the bottom."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QTimer

from qtquant.errors import QtquantError
from qtquant.findings import Finding, Remedy
from qtquant.gui.banner import Offer
from qtquant.gui.layouts import Look, styled
from qtquant.gui.widgets import Label
from qtquant.gui.window import Window

_log = logging.getLogger(__name__)
_REMARK_MS = 5000


class Notices:
    def __init__(self, window: Window, apply: Callable[[Remedy], object]) -> None:
        self._window, self._banner, self._apply = window, window.banner, apply
        self.toast = styled(Label(), Look.FLOATING)
        self.toast.setParent(window)
        self.toast.setContentsMargins(14, 9, 14, 9)
        self.toast.hide()
        self._timer = QTimer(window, singleShot=True, interval=_REMARK_MS)
        self._timer.timeout.connect(self.toast.hide)

    def remark(self, text: str) -> None:
        """It goes away by itself."""
        window, toast = self._window, self.toast
        toast.say(text)
        toast.resize(min(toast.sizeHint().width(), window.width() * 2 // 3), toast.sizeHint().height())
        toast.move((window.width() - toast.width()) // 2, window.height() - toast.height() - 20)
        toast.show()
        toast.raise_()
        self._timer.start()

    def show(self, findings: Sequence[Finding]) -> None:
        if findings:
            self._banner.tell("\n".join(finding.text for finding in findings), offers=self._offers(findings))

    def fail(self, error: QtquantError, *offers: Offer) -> None:
        _log.error("%s\n%s", error, error.details)
        self._banner.tell(
            str(error), error=True, details=error.details, offers=[*offers, *self._offers([error.finding])]
        )

    def clear_error(self) -> None:
        if self._banner.is_error:
            self._banner.hide()

    def _offers(self, findings: Sequence[Finding]) -> list[Offer]:
        remedies = [remedy for finding in findings for remedy in finding.remedies]
        return [Offer(remedy.title, partial(self._apply, remedy)) for remedy in remedies[:1]]
