"""The worker's own side: it runs one job after another until its parent is gone."""

import faulthandler
import logging
import os
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
from logging.handlers import QueueHandler
from pathlib import Path

from qtquant.errors import QtquantError, RunError, internal_error
from qtquant.process.channel import STOP, Channel, Codec, Reply, Setup
from qtquant.process.memory import return_freed_memory
from qtquant.progress import Progress, Stopped

# A frozen application has no `python -m`, so it starts itself with this argument.
WORKER_FLAG = "--qtquant-worker"

_SECONDS_BETWEEN_ADVANCES = 0.04


class RemoteProgress(Progress):
    """Repeats each call on the parent's `Progress`."""

    def __init__(self, channel: Channel, codec: Codec, stop: threading.Event) -> None:
        self._channel, self._codec, self._stop = channel, codec, stop
        self._advanced = 0.0

    def begin(self, task: str) -> None:
        self.send(Reply.BEGIN, task)

    def check(self) -> None:
        if self._stop.is_set():
            raise Stopped

    def advance(self, done: int, total: int) -> None:
        self.check()
        if done == total or time.monotonic() - self._advanced > _SECONDS_BETWEEN_ADVANCES:
            self._advanced = time.monotonic()
            self.send(Reply.ADVANCE, (done, total))

    def plot(self, **values: float) -> None:
        self.send(Reply.PLOT, values)

    def post(self, event: object) -> None:
        if self.is_live:
            self.send(Reply.POST, event)

    def carry_on(self) -> None:
        self._stop.clear()
        self.send(Reply.CARRY_ON, None)

    def send(self, kind: Reply, value: object) -> None:
        self._channel.send(self._codec.dumps((kind, value)))


class _LogToParent(QueueHandler):
    def __init__(self, channel: Channel, codec: Codec) -> None:
        logging.Handler.__init__(self)
        self._channel, self._codec = channel, codec

    def enqueue(self, record: logging.LogRecord) -> None:
        self._channel.send(self._codec.dumps((Reply.LOG, record)))


def serve_if_asked() -> None:
    """The entry point of a frozen application calls this first. In a worker, it does not return."""
    if sys.argv[1:] == [WORKER_FLAG]:
        serve()


def serve() -> None:
    channel = _take_standard_streams()
    if (first := channel.receive()) is None:
        os._exit(0)
    setup: Setup = Codec().loads(first)
    sys.path[:] = setup.import_path
    log = logging.getLogger("qtquant")
    log.setLevel(setup.log_level)
    log.addHandler(_LogToParent(channel, setup.codec))
    # TensorFlow gives the root logger a handler, which would repeat every line.
    log.propagate = False
    jobs: queue.SimpleQueue[tuple[bytes, threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(channel, jobs, setup.scratch), daemon=True).start()
    while True:
        message, stop = jobs.get()
        _work(message, setup.codec, RemoteProgress(channel, setup.codec, stop))
        # An idle worker would otherwise grow from job to job.
        return_freed_memory()


def _take_standard_streams() -> Channel:
    """The pipes become ours alone, so that whatever a library prints goes to the log."""
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(2)
    return channel


def _listen(channel: Channel, jobs: "queue.SimpleQueue[tuple[bytes, threading.Event]]", scratch: Path) -> None:
    stop = threading.Event()
    while (message := channel.receive()) is not None:
        if message == STOP:
            stop.set()
        else:
            stop = threading.Event()
            jobs.put((message, stop))
    # The parent died without a chance to tidy up.
    shutil.rmtree(scratch, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _work(message: bytes, codec: Codec, progress: RemoteProgress) -> None:
    try:
        function, arguments, progress.is_live = codec.loads(message)
        progress.send(Reply.RESULT, function(*arguments, progress=progress))
    except Stopped:
        progress.send(Reply.ERROR, Stopped())
    # The parent waits for an answer, so even a bug of ours must become one.
    except Exception as error:
        progress.send(Reply.ERROR, _explained(error))


def _explained(error: Exception) -> QtquantError:
    if isinstance(error, QtquantError):
        return error
    details = traceback.format_exc()
    if isinstance(error, MemoryError):
        return RunError("there is not enough memory; close other programs or use fewer samples", details)
    if isinstance(error, OSError) and error.strerror:
        return RunError(f"{error.filename or 'a temporary file'}: {error.strerror}", details)
    return internal_error(error)
