"""Arrays of samples that are read in parts, so that memory does not grow with their number."""

from __future__ import annotations

import math
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qtquant.errors import DataError
from qtquant.numerics.arrays import Array


@dataclass(frozen=True)
class Column:
    """The values of one input: an array whose first axis counts the samples, read in parts."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Array], Array]

    @classmethod
    def of(cls, values: Array) -> Column:
        return cls(values.shape, values.dtype, lambda positions: np.asarray(values[positions]))

    @classmethod
    def in_file(
        cls, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"]
    ) -> Column:
        stamp_when_opened = stamp(path)

        def read(positions: Array) -> Array:
            if stamp(path) != stamp_when_opened:
                raise DataError(f"{path}: has changed since it was opened; open it again")
            # Mapped anew each time, so that what was read does not stay resident.
            mapped = np.memmap(path, dtype, "r", offset, shape, order)
            return np.ascontiguousarray(mapped.view(np.ndarray)[positions])

        return cls(shape, dtype, read)


class Spool:
    """Keeps decoded samples out of memory, in a nameless file that lasts as long as the spool or its column."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, content: bytes) -> None:
        self._size += self._file.write(content)

    def column(self, sample_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Column:
        """All that was written, as samples of that shape and type."""
        sample_bytes = max(math.prod(sample_shape) * dtype.itemsize, 1)

        def read(positions: Array) -> Array:
            values = np.empty((len(positions), sample_bytes), np.uint8)
            with self._lock:
                for row, position in zip(values, positions, strict=True):
                    self._file.seek(int(position) * sample_bytes)
                    self._file.readinto(row.data)
            return values.view(dtype).reshape(-1, *sample_shape)

        return Column((self._size // sample_bytes, *sample_shape), dtype, read)


def stamp(path: Path) -> tuple[int, int] | None:
    """The file's size and modification time, or None if it is out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
