"""Messages between a process and its worker."""

import pickle
import struct
import threading
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any

_LENGTH = struct.Struct("<Q")

# Asks the running job to stop. Every other message to the worker is a job.
STOP = b""


class Reply(Enum):
    """The kinds of message from the worker. The last two end a job."""

    BEGIN = auto()
    ADVANCE = auto()
    PLOT = auto()
    POST = auto()
    CARRY_ON = auto()
    LOG = auto()
    RESULT = auto()
    ERROR = auto()


class Codec:
    """Turns values into messages and back. Both ends are our own processes."""

    def dumps(self, value: object) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def loads(self, message: bytes) -> Any:
        return pickle.loads(message)


@dataclass(frozen=True)
class Setup:
    """The first message to a worker."""

    import_path: list[str]
    scratch: Path
    codec: Codec
    log_level: int


class Channel:
    """Whole messages over a pair of pipes. Any thread may send; one may receive."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, message: bytes) -> None:
        """Says nothing of a dead peer: `receive` tells that."""
        with self._sending:
            try:
                self._outgoing.write(_LENGTH.pack(len(message)))
                self._outgoing.write(message)
                self._outgoing.flush()
            except (OSError, ValueError):
                return

    def receive(self) -> bytes | None:
        """The next message, or None once the peer is gone."""
        header = self._incoming.read(_LENGTH.size)
        if len(header) < _LENGTH.size:
            return None
        (length,) = _LENGTH.unpack(header)
        message = self._incoming.read(length)
        return message if len(message) == length else None
