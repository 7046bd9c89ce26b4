"""A child process that runs jobs, so that a crash in native code is one clear error and Stop is immediate."""

from __future__ import annotations

import contextlib
import logging
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from qtquant.errors import RunError
from qtquant.process.channel import STOP, Channel, Codec, Reply, Setup
from qtquant.process.child import WORKER_FLAG
from qtquant.progress import SILENT, Progress, Stopped

T = TypeVar("T")
_log = logging.getLogger(__name__)

# How long a job has to answer Stop before it is killed. One that plots is training, and has a best state to keep.
_GRACE_SECONDS = 0.5
_TRAINING_GRACE_SECONDS = 20.0
_OUTPUT_BYTES = 20_000
# Windows has no sessions. A hidden console of its own keeps Ctrl+C from a worker, and a black window from the user.
_CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)
# On Windows a crash shows only in the exit status: that of `abort`, or from the other up, an exception's code.
_WINDOWS_ABORT, _FIRST_WINDOWS_FAULT = 3, 0xC000_0000


class Worker:
    """Runs one job at a time. The process starts when first needed, and again after it has died."""

    def __init__(self, codec: Codec | None = None) -> None:
        self._codec = codec or Codec()
        self._process: _Process | None = None
        self._job: _Job | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return self._process.popen.pid if self._process else None

    def run(
        self,
        function: Callable[..., T],
        *arguments: Any,
        progress: Progress = SILENT,
    ) -> T:
        """Calls `function(*arguments, progress=...)` in the worker, and waits for what it returns or raises.

        Raises `Stopped` after `stop`, and `RunError` if the worker dies. Ctrl+C acts as `stop`.
        """
        message = self._codec.dumps((function, arguments, progress.is_live))
        with self._lock:
            if self._process is None or self._process.popen.poll() is not None:
                self._discard()
                self._process = _Process(self._codec)
            job = self._job = _Job(self._process, self._codec, progress)
            job.start(message)
        try:
            result: T = job.wait()
            return result
        finally:
            with self._lock:
                self._job = None
                if not job.answered:
                    self._discard()

    def stop(self) -> None:
        """From any thread: asks the job to stop, and kills it if it does not. A second call kills it at once."""
        with self._lock:
            if self._job:
                self._job.stop()

    def close(self) -> None:
        with self._lock:
            if self._job:
                self._job.stopping = True
            self._discard()

    def _discard(self) -> None:
        if self._process:
            self._process.close()
        self._process = None


class _Process:
    def __init__(self, codec: Codec) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="qtquant-worker-"))
        self._output = self._scratch / "output"
        start = "import sys; sys.path[:] = sys.argv[1:]; from qtquant.process.child import serve; serve()"
        arguments = [WORKER_FLAG] if getattr(sys, "frozen", False) else ["-c", start, *sys.path]
        with self._output.open("ab") as output:
            self.popen = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                # What a killed worker spilled to disk is then ours to remove.
                env=os.environ | {"TMPDIR": str(self._scratch)},
                # Ctrl+C reaches only us, and killing the group ends the worker's own children too.
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )
        _log.debug("Started worker %d", self.popen.pid)
        assert self.popen.stdout
        assert self.popen.stdin
        self._channel = Channel(self.popen.stdout, self.popen.stdin)
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.send(Codec().dumps(Setup(sys.path, self._scratch, codec, _log.getEffectiveLevel())))
        self.messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="worker-reader", daemon=True)
        self._writer = threading.Thread(target=self._write, name="worker-writer", daemon=True)
        self._reader.start()
        self._writer.start()

    def send(self, message: bytes) -> None:
        """Returns at once, so that Stop never waits for a worker to read. On Windows a pipe is full at 4 KiB."""
        self._unsent.put(message)

    def _write(self) -> None:
        while (message := self._unsent.get()) is not None:
            self._channel.send(message)

    def _read(self) -> None:
        while (message := self._channel.receive()) is not None:
            self.messages.put(message)
        self.messages.put(None)

    def last_output(self) -> str:
        """The end of what native code and libraries have printed."""
        try:
            return self._output.read_bytes()[-_OUTPUT_BYTES:].decode(errors="replace").strip()
        except OSError:
            return ""

    def kill(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if self.popen.returncode is None:
                    os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.kill()

    def close(self) -> None:
        self.kill()
        self.popen.wait()
        self._unsent.put(None)
        self._writer.join()
        self._reader.join()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class _Job:
    def __init__(self, process: _Process, codec: Codec, progress: Progress) -> None:
        self._process, self._codec, self._progress = process, codec, progress
        self._task = ""
        self._grace = _GRACE_SECONDS
        self._kill_at: float | None = None
        self.stopping = False
        self.answered = False

    def start(self, message: bytes) -> None:
        self._process.send(message)

    def stop(self) -> None:
        if self.stopping:
            self._process.kill()
            return
        self.stopping, self._kill_at = True, time.monotonic() + self._grace
        self._process.send(STOP)

    def wait(self) -> Any:
        while True:
            try:
                kind, value = self._next()
            except KeyboardInterrupt:
                self.stop()
                continue
            if kind in (Reply.RESULT, Reply.ERROR):
                self.answered = True
                if kind is Reply.ERROR:
                    raise value
                return value
            try:
                self._report(kind, value)
            except (Stopped, KeyboardInterrupt):
                if not self.stopping:
                    self.stop()

    def _next(self) -> Any:
        while True:
            if self._kill_at is not None and time.monotonic() > self._kill_at:
                self._process.kill()
                raise Stopped
            try:
                message = self._process.messages.get(timeout=0.1)
            except queue.Empty:
                continue
            if message is None:
                raise Stopped() if self.stopping else self._death()
            return self._codec.loads(message)

    def _report(self, kind: Reply, value: Any) -> None:
        match kind:
            case Reply.BEGIN:
                self._task, self._grace = value, _GRACE_SECONDS
                self._progress.begin(value)
            case Reply.ADVANCE:
                self._progress.advance(*value)
            case Reply.PLOT:
                self._grace = _TRAINING_GRACE_SECONDS
                self._progress.plot(**value)
            case Reply.CARRY_ON:
                self._kill_at = None
                self._progress.carry_on()
            case Reply.POST:
                self._progress.post(value)
            case Reply.LOG:
                logging.getLogger(value.name).handle(value)

    def _death(self) -> RunError:
        status = self._process.popen.wait()
        during = f" during '{self._task}'" if self._task else ""
        if sys.platform == "win32" and (status == _WINDOWS_ABORT or status >= _FIRST_WINDOWS_FAULT):
            cause = f"crashed in native code{during} ({status:#x})"
        elif status >= 0:
            cause = f"ended{during} with status {status}"
        elif -status == signal.SIGKILL:
            cause = f"was killed{during}, perhaps for lack of memory"
        else:
            cause = f"crashed in native code{during} ({signal.strsignal(-status)})"
        return RunError(f"the worker process {cause}", self._process.last_output())
