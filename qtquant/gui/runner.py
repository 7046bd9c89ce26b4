"""Jobs, run one after another in a worker process, with their results delivered on the window's thread."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal, SignalInstance

from qtquant.errors import QtquantError, internal_error
from qtquant.process.worker import Worker
from qtquant.progress import Progress, Stopped
from qtquant.workspace.store import Store


@dataclass(eq=False)
class _Job:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    done: Callable[[Any], None]
    failed: Callable[[QtquantError], None] | None
    key: Hashable
    writes: Path | None
    outdated: bool = False
    stopping: bool = False


class _Relay(Progress):
    is_live = True

    def __init__(self, runner: "Runner", job: _Job) -> None:
        self._runner, self._job = runner, job

    def begin(self, task: str) -> None:
        self._runner.relay(self._runner.began, task)
        # Stop may have come before the worker had the job.
        if self._job.stopping:
            raise Stopped

    def advance(self, done: int, total: int) -> None:
        self._runner.relay(self._runner.advanced, done, total)

    def plot(self, **values: float) -> None:
        self._runner.relay(self._runner.plotted, values)

    def post(self, event: object) -> None:
        self._runner.relay(self._runner.posted, event)


class Runner(QObject):
    busy_changed = Signal()
    began = Signal(str)
    advanced = Signal(int, int)
    plotted = Signal(object)
    posted = Signal(object)
    failed = Signal(object)
    stopped = Signal()
    # A job that was writing this file was stopped.
    write_stopped = Signal(Path)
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

    def has_job(self, key: Hashable) -> bool:
        return any(job and job.key == key and not job.outdated for job in (self._running, *self._waiting))

    def has_jobs_besides(self, *keys: Hashable) -> bool:
        return any(job and job.key not in keys for job in (self._running, *self._waiting))

    @property
    def has_files_to_write(self) -> bool:
        return any(job and job.writes for job in (self._running, *self._waiting))

    def submit(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        done: Callable[[Any], None] = lambda result: None,
        failed: Callable[[QtquantError], None] | None = None,
        key: Hashable = None,
        writes: Path | None = None,
    ) -> None:
        """A job with a `key` replaces earlier ones of that key, whose results nobody wants any more.

        A job that `writes` a file of the user's keeps its place in the queue when others are stopped.
        """
        if key is not None:
            self.cancel(key)
        self._waiting.append(_Job(function, arguments, done, failed, key, writes))
        self._start_next()

    def cancel(self, key: Hashable) -> None:
        self._waiting = deque(job for job in self._waiting if job.key != key)
        if self._running and self._running.key == key:
            self._running.outdated = True

    def stop(self) -> None:
        """Stops the running job, and drops those that wait unless they write a file."""
        self._waiting = deque(job for job in self._waiting if job.writes)
        if self._running:
            self._running.stopping = True
        self.worker.stop()

    def abandon(self) -> None:
        """Ends all jobs but those that write a file, and drops even a result that is already on its way."""
        self._waiting = deque(job for job in self._waiting if job.writes)
        if self._running and not self._running.writes:
            self._running.outdated = True
            self.stop()

    def close(self) -> None:
        self._closed = True
        self._waiting.clear()
        if self._running:
            self._running.outdated = True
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
        # A job's answer may arrive after the close, when its listeners have nothing left to work on.
        if self._closed:
            return
        if not self._running and self._waiting:
            self._running = self._waiting.popleft()
            self._thread = threading.Thread(target=self._work, args=(self._running,), name="qtquant-job", daemon=True)
            self._thread.start()
        self.busy_changed.emit()

    def _work(self, job: _Job) -> None:
        try:
            outcome = self.worker.run(job.function, *job.arguments, progress=_Relay(self, job))
        except (QtquantError, Stopped) as error:
            outcome = error
        # The window waits for this thread's answer, so even a bug of ours must become one.
        except Exception as error:
            outcome = internal_error(error)
        self._called.emit(partial(self._finish, job, outcome))

    def _finish(self, job: _Job, outcome: Any) -> None:
        self._running = None
        try:
            if job.outdated:
                return
            if isinstance(outcome, Stopped) and job.writes:
                self.write_stopped.emit(job.writes)
            elif isinstance(outcome, Stopped):
                self.stopped.emit()
            elif isinstance(outcome, QtquantError):
                (job.failed or self.failed.emit)(outcome)
            else:
                job.done(outcome)
        finally:
            self._start_next()
