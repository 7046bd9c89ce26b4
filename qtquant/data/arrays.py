"""Samples in NumPy's files. Nothing in them is unpickled."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from qtquant.data.labels import as_labels
from qtquant.data.source import UNPACKED_BYTES, Column, Source
from qtquant.errors import DataError
from qtquant.wording import size_text

_LOCAL_HEADER = struct.Struct("<26xHH")
_SPLITS = ("train", "test", "val")


@contextmanager
def _reading(label: object) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        TypeError,
        SyntaxError,
        EOFError,
        RuntimeError,
        struct.error,
        zipfile.BadZipFile,
        zlib.error,
        tokenize.TokenError,
    ) as error:
        raise DataError(f"{label}: the array is truncated or damaged", repr(error)) from error


def _header(file: IO[bytes], size: int, label: object) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = np.lib.format.read_magic(file)
    reader = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = reader(file)
    if dtype.hasobject:
        raise DataError(f"{label}: holds Python objects, which could run code; save plain arrays of one shape")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"shape {shape} needs more than the {size} bytes that there are")
    return shape, fortran, dtype


def read_npy(path: Path) -> Column:
    with _reading(path), path.open("rb") as file:
        shape, fortran, dtype = _header(file, path.stat().st_size, path)
        if not shape or not math.prod(shape) * dtype.itemsize:
            return Column.of(np.load(path))
        return Column.in_file(path, file.tell(), shape, dtype, fortran)


def read_npz(path: Path, measuring: bool, wanted: set[str]) -> Source:
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = {
            info.filename.removesuffix(".npy"): info for info in archive.infolist() if info.filename.endswith(".npy")
        }
        names, label_key = _choose(list(members), measuring, wanted)
        columns = {name: _member(path, archive, members[key]) for name, key in names.items()}
        labels = _member(path, archive, members[label_key]) if label_key else None
    return _source(columns, labels, str(path))


def from_memory(arrays: Mapping[str, Any], measuring: bool, wanted: set[str]) -> Source:
    names, label_key = _choose(list(arrays), measuring, wanted)
    columns = {name: Column.of(np.asarray(arrays[key])) for name, key in names.items()}
    return _source(columns, Column.of(np.asarray(arrays[label_key])) if label_key else None, "the samples")


def _source(columns: Mapping[str, Column], labels: Column | None, label: str) -> Source:
    if labels is None or not labels.shape:
        return Source(columns)
    indices, class_names, warnings = as_labels(labels.read(np.arange(labels.shape[0])), label)
    return Source(columns, indices, class_names=class_names, warnings=warnings)


def _choose(keys: list[str], measuring: bool, wanted: set[str]) -> tuple[dict[str, str], str | None]:
    """The inputs' keys, by the name to know them under, and the labels'. Of Keras's splits, one is taken."""
    lowered = {key.lower(): key for key in keys}
    if not wanted.intersection(keys) and "x" not in lowered:
        for split in ("test", "val", "train") if measuring else _SPLITS:
            if f"x_{split}" in lowered:
                return {"x": lowered[f"x_{split}"]}, lowered.get(f"y_{split}")
    label_key = next(
        (lowered[key] for key in ("y", "labels", "label") if key in lowered and lowered[key] not in wanted), None
    )
    names = {"x" if key == "X" and key not in wanted else key: key for key in keys if key != label_key}
    useful = {name: key for name, key in names.items() if name in wanted or name == "x"}
    return useful or names, label_key


def _member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Column:
    label = f"{path}: '{info.filename.removesuffix('.npy')}'"
    if info.file_size > UNPACKED_BYTES:
        raise DataError(f"{label} unpacks to {size_text(info.file_size)}; the limit is {size_text(UNPACKED_BYTES)}")
    with archive.open(info) as file:
        shape, fortran, dtype = _header(file, info.file_size, label)
        size = math.prod(shape) * dtype.itemsize
        if info.compress_type == zipfile.ZIP_STORED and shape and size:
            with path.open("rb") as raw:
                raw.seek(info.header_offset)
                start = (
                    info.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size)))
                )
            if start + info.file_size > path.stat().st_size:
                raise ValueError("the archive ends early")
            return Column.in_file(path, start + file.tell(), shape, dtype, fortran)
        if fortran or not shape or not size:
            return Column.of(np.frombuffer(file.read(size), dtype).reshape(shape, order="F" if fortran else "C"))
        return Column.spooled(iter(lambda: file.read(1 << 22), b""), shape[1:], dtype)
