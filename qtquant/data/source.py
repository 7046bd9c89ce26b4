"""Samples as a file holds them, before they are fitted to a model."""

from __future__ import annotations

import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from qtquant.errors import DataError
from qtquant.numerics.arrays import Array

# The largest image, and the most that one array of an archive may unpack to.
IMAGE_PIXELS = 180_000_000
UNPACKED_BYTES = 32 * 2**30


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
    def in_file(cls, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> Column:
        opened = stamp(path)

        def read(positions: Array) -> Array:
            if stamp(path) != opened:
                raise DataError(f"{path}: has changed since it was opened; open it again")
            # Mapped anew each time, so that what was read does not stay resident.
            return np.array(np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")[positions], order="C")

        return cls(shape, dtype, read)

    @classmethod
    def spooled(cls, chunks: Iterable[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Column:
        """From the bytes of samples of that shape. They wait in a nameless file, which goes when the column does."""
        file, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        total = sum(map(file.write, chunks))
        size = max(int(np.prod(shape)) * dtype.itemsize, 1)

        def read(positions: Array) -> Array:
            values = np.empty((len(positions), size), np.uint8)
            with lock:
                for row, position in zip(values, positions, strict=True):
                    file.seek(int(position) * size)
                    file.readinto(row.data)
            return values.view(dtype).reshape(-1, *shape)

        weakref.finalize(read, file.close)
        return cls((total // size, *shape), dtype, read)


@dataclass(frozen=True)
class Source:
    columns: Mapping[str, Column]
    labels: Array | None = None
    names: Sequence[str] = ()
    class_names: Mapping[int, str] = field(default_factory=dict)
    # "image", "row" or "sample", for messages. Only rows may be reshaped freely.
    noun: str = "sample"
    warnings: tuple[str, ...] = ()


def stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def natural_key(name: str) -> list[tuple[int, int | str]]:
    """Sorts "2" before "10"."""
    return [
        (0, int(part)) if part.isascii() and part.isdigit() else (1, part) for part in re.split(r"([0-9]{1,18})", name)
    ]
