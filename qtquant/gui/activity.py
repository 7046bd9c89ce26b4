"""The job in progress, with its time left and a button to stop it."""

import math
import time

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QWidget

from qtquant.gui.layouts import Look, column, row, styled
from qtquant.gui.runner import Runner
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, command_button, configured
from qtquant.gui.window import Window

# A job that is over by then is not worth showing.
_SHOWN_AFTER_MS = 200
# In seconds. A pace taken from less than this would jump about.
_LEAST_WATCHED = 0.7
_MARGIN = 8


class Pace:
    """The time that a step has left, from how fast it has gone since its count last began."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        self._last_done, self._total, self._end = 0, 0, math.nan

    def note(self, done: int, total: int, now: float) -> None:
        if self._first is None or total != self._total or done < self._last_done:
            self._first, self._total, self._end = (now, done), total, math.nan
        self._last_done = done
        start, done_at_start = self._first
        if done > done_at_start and now - start >= _LEAST_WATCHED:
            self._end = now + (now - start) * (total - done) / (done - done_at_start)

    def seconds_left(self, now: float) -> float | None:
        """None while it is not known, and once the step has taken longer than was thought."""
        return self._end - now if self._end > now else None


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{round(seconds / 60)} min"


class Activity(QWidget):
    """It floats over the bottom left corner, so that nothing moves when it comes and goes."""

    def __init__(self, window: Window, runner: Runner, stop: QAction, width: int) -> None:
        super().__init__(window, visible=False, accessibleName="Progress")
        self._window, self._runner = window, runner
        self._pace, self._started = Pace(), 0.0
        self.task, self.time_left = Label(bold=True), Label(tone=Tone.QUIET)
        self.bar = configured(QProgressBar(textVisible=False), fixedHeight=4, accessibleName="Progress of the step")
        self.stop_button = command_button(stop)
        texts = column(self.task, self.time_left, spacing=2)
        styled(self, Look.FLOATING).setLayout(column(row((texts, 1), self.stop_button), self.bar, margin=10))
        self.setFixedWidth(width - 2 * _MARGIN)

        self._timer = QTimer(self, interval=_SHOWN_AFTER_MS)
        self._timer.timeout.connect(self._show)
        runner.began.connect(self._begin)
        runner.advanced.connect(self._advance)
        runner.busy_changed.connect(self._follow_runner)
        window.resized.connect(self._place)

    def _follow_runner(self) -> None:
        if not self._runner.busy:
            self._timer.stop()
            self.hide()
        elif not self._timer.isActive():
            self._started = time.monotonic()
            self._begin("Starting")
            self._timer.start()

    def _begin(self, task: str) -> None:
        self._pace = Pace()
        self.task.say(task)
        self.bar.setRange(0, 0)

    def _advance(self, done: int, total: int) -> None:
        self._pace.note(done, total, time.monotonic())
        self.bar.setRange(0, total)
        self.bar.setValue(done)

    def _show(self) -> None:
        now = time.monotonic()
        left = self._pace.seconds_left(now)
        if left is None:
            self.time_left.say(f"{duration_text(now - self._started)} so far")
        else:
            self.time_left.say(f"{duration_text(left)} left in this step")
        if self.isHidden():
            self._place()
            self.show()
            self.raise_()

    def _place(self) -> None:
        self.adjustSize()
        self.move(_MARGIN, self._window.height() - self.height() - _MARGIN)
