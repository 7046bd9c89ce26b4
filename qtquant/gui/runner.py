"""Jobs, run one after another in a worker process, with their results delivered on the window's thread."""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal, SignalInstance

from qtquant.errors import QtquantError, RunError
from qtquant.process.worker import Worker
from qtquant.progress import Progress, Stopped
from qtquant.workspace.store import Store


@dataclass(eq=False)
class _Job:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    done: Callable[[Any], None]
    failed: Callable[[QtquantError], None] | None
    key: str
    outdated: bool = False


class _Relay(Progress):
    def __init__(self, runner: "Runner") -> None:
        self._runner = runner

    def begin(self, task: str) -> None:
        self._runner.relay(self._runner.began, task)

    def advance(self, done: int, total: int) -> None:
        self._runner.relay(self._runner.advanced, done, total)

    def plot(self, **values: float) -> None:
        self._runner.relay(self._runner.plotted, values)


class Runner(QObject):
    busy_changed = Signal()
    began = Signal(str)
    advanced = Signal(int, int)
    plotted = Signal(object)
    posted = Signal(object)
    failed = Signal(object)
    stopped = Signal()
    _called = Signal(object)

    def __init__(self, store: Store, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(store)
        self._waiting: deque[_Job] = deque()
        self._running: _Job | None = None
        self._thread: threading.Thread | None = None
        self._closed = False
        self._called.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def submit(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        done: Callable[[Any], None] = lambda result: None,
        failed: Callable[[QtquantError], None] | None = None,
        key: str = "",
    ) -> None:
        """A job with a `key` replaces earlier ones of that key, whose results nobody wants any more."""
        self.cancel(key)
        self._waiting.append(_Job(function, arguments, done, failed, key))
        self._start_next()

    def cancel(self, key: str) -> None:
        self._waiting = deque(job for job in self._waiting if not key or job.key != key)
        if key and self._running and self._running.key == key:
            self._running.outdated = True

    def stop(self) -> None:
        self._waiting.clear()
        self.worker.stop()

    def abandon(self) -> None:
        """Stops everything, and drops even a result that is already on its way."""
        if self._running:
            self._running.outdated = True
        self.stop()

    def close(self) -> None:
        self._closed = True
        self.abandon()
        # A job that was only just handed to its thread may start a process after the first close.
        while self._thread and self._thread.is_alive():
            self.worker.close()
            self._thread.join(0.05)
        self.worker.close()

    def relay(self, signal: SignalInstance, *values: object) -> None:
        """From a job's thread: emits the signal on the window's, so that any listener may touch widgets."""
        self._called.emit(partial(signal.emit, *values))

    def _call(self, function: Callable[[], None]) -> None:
        function()

    def _start_next(self) -> None:
        if not self._running and self._waiting and not self._closed:
            self._running = self._waiting.popleft()
            self._thread = threading.Thread(target=self._work, args=(self._running,), name="qtquant-job", daemon=True)
            self._thread.start()
        self.busy_changed.emit()

    def _work(self, job: _Job) -> None:
        try:
            outcome = self.worker.run(
                job.function, *job.arguments, progress=_Relay(self), on_post=partial(self.relay, self.posted)
            )
        except (QtquantError, Stopped) as error:
            outcome = error
        except Exception as error:
            outcome = RunError(f"the job could not run: {error}", traceback.format_exc())
        self._called.emit(partial(self._finish, job, outcome))

    def _finish(self, job: _Job, outcome: Any) -> None:
        self._running = None
        try:
            if job.outdated:
                return
            if isinstance(outcome, Stopped):
                self.stopped.emit()
            elif isinstance(outcome, QtquantError):
                (job.failed or self.failed.emit)(outcome)
            else:
                job.done(outcome)
        finally:
            self._start_next()
