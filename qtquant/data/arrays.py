"""Samples in NumPy's files. Nothing in them is unpickled."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from qtquant.data.column import Column, Spool
from qtquant.data.labels import labels_from_array, unlabelled_findings
from qtquant.data.source import IN_MEMORY, Noun, RawSamples
from qtquant.data.truth import Truth
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.numerics.arrays import Array
from qtquant.wording import counted, listed, size_text

# The most that one array of an archive may unpack to.
_UNPACKED_BYTES = 32 * 2**30
_CHUNK_BYTES = 4 * 2**20
# A zip member's local header, which ends with the lengths of the name and of the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
# Keras's splits, in order of preference.
_CALIBRATION_SPLITS = ("train", "test", "val", "valid")
_MEASURING_SPLITS = ("test", "val", "valid", "train")
_LABEL_KEYS = ("y", "labels", "label")
# What NumPy and zipfile raise on damaged files. NumPy parses a header as Python source.
_DAMAGE = (
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    OverflowError,
    RuntimeError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def has_samples(self) -> bool:
        """Scalars and empty arrays have none, and cannot be read in parts."""
        return bool(self.shape) and self.nbytes > 0


@dataclass(frozen=True)
class _Keys:
    """Which of a set of named arrays to read."""

    # The name to know an input's array under → its key.
    inputs: Mapping[str, str]
    labels: str | None
    # Those of no known meaning, where there are no labels. One of them may have been meant as such.
    unused: tuple[str, ...] = ()


def read_npy(path: Path) -> Column:
    with _reporting_damage(path), path.open("rb") as file:
        header = _read_header(file, path.stat().st_size, str(path))
        if not header.has_samples:
            return Column.of(np.load(path))
        return Column.in_file(path, file.tell(), header.shape, header.dtype, header.order)


def read_npy_sample(path: Path) -> Array:
    """The whole file as one sample. It is float64, so that files saved as different types go together."""
    column = read_npy(path)
    with _reporting_damage(path):
        values = column.read(np.arange(column.shape[0])) if column.shape else np.load(path)
    if values.dtype.kind not in "fiub":
        raise DataError(f"{path}: holds {values.dtype}, not numbers")
    return np.asarray(values, np.float64)


def read_npz(path: Path, input_names: set[str], *, measuring: bool) -> RawSamples:
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:
        members = {
            info.filename.removesuffix(".npy"): info for info in archive.infolist() if info.filename.endswith(".npy")
        }
        keys = _choose_keys(list(members), input_names, measuring=measuring)
        columns = {name: _read_member(path, archive, members[key]) for name, key in keys.inputs.items()}
        labels = _read_member(path, archive, members[keys.labels]) if keys.labels else None
    return _with_unused(_raw_samples(columns, labels, str(path)), keys, str(path))


def from_memory(arrays: Mapping[str, Any], input_names: set[str], *, measuring: bool) -> RawSamples:
    keys = _choose_keys(list(arrays), input_names, measuring=measuring)
    columns = {name: Column.of(np.asarray(arrays[key])) for name, key in keys.inputs.items()}
    labels = Column.of(np.asarray(arrays[keys.labels])) if keys.labels else None
    return _with_unused(_raw_samples(columns, labels, IN_MEMORY), keys, IN_MEMORY)


def _with_unused(raw: RawSamples, keys: _Keys, origin: str) -> RawSamples:
    if not keys.unused:
        return raw
    names = listed(f"'{key}'" for key in keys.unused)
    text = f"{origin}: {counted(len(keys.unused), 'array')} left out: {names}; labels go under 'y' or 'labels'"
    note = Finding(Code.UNUSED_SAMPLES, text, Subject.samples(origin), severity=Severity.NOTE)
    return replace(raw, findings=(*raw.findings, note))


def _raw_samples(columns: Mapping[str, Column], label_column: Column | None, origin: str) -> RawSamples:
    if label_column is None or not label_column.shape or 0 in label_column.shape[1:]:
        return RawSamples(columns)
    if len(label_column.shape) > 2 and label_column.dtype.kind in "fiub":
        # Masks and target images are as large as the samples, so they too are read in parts.
        return RawSamples(columns, truth=Truth(label_column))
    labels = labels_from_array(label_column.read(np.arange(label_column.shape[0])), origin)
    names = (f"sample {position}" for position in range(label_column.shape[0]))
    return RawSamples(
        columns,
        labels.indices,
        truth=labels.truth(),
        class_names=labels.class_names,
        findings=(*labels.findings, *unlabelled_findings(names, labels, origin, Subject.samples(origin), Noun.SAMPLE)),
        class_spellings=labels.spellings,
    )


def _choose_keys(keys: list[str], input_names: set[str], *, measuring: bool) -> _Keys:
    """Prefers arrays named after the model's inputs or "x", then one of Keras's splits, then whatever there is."""
    by_lowercase = {key.lower(): key for key in keys}
    if input_names.isdisjoint(keys) and "x" not in by_lowercase:
        splits = _MEASURING_SPLITS if measuring else _CALIBRATION_SPLITS
        for split in splits:
            if f"x_{split}" in by_lowercase:
                return _Keys({"x": by_lowercase[f"x_{split}"]}, by_lowercase.get(f"y_{split}"))

    label_keys = [by_lowercase[key] for key in _LABEL_KEYS if key in by_lowercase]
    label_key = next((key for key in label_keys if key not in input_names), None)
    inputs = {}
    for key in keys:
        if key == "X" and key not in input_names:
            inputs["x"] = key
        elif key != label_key:
            inputs[key] = key
    recognized = {name: key for name, key in inputs.items() if name in input_names or name == "x"}
    unused = tuple(key for name, key in inputs.items() if name not in recognized)
    return _Keys(recognized or inputs, label_key, unused if recognized and label_key is None else ())


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DataError(f"{path}: the array is truncated or damaged", repr(error)) from error


def _read_header(file: IO[bytes], file_size: int, origin: str) -> _Header:
    """Leaves the file at the first value."""
    version = np.lib.format.read_magic(file)
    reader = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran_order, dtype = reader(file)
    if dtype.hasobject:
        raise DataError(f"{origin}: holds Python objects, which could run code; save plain arrays of one shape")
    header = _Header(shape, dtype, "F" if fortran_order else "C")
    if min(shape, default=0) < 0 or header.nbytes > file_size - file.tell():
        raise ValueError(f"shape {shape} needs more than the {file_size} bytes that there are")
    return header


def _read_member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Column:
    origin = f"{path}: '{info.filename.removesuffix('.npy')}'"
    if info.file_size > _UNPACKED_BYTES:
        raise DataError(f"{origin} unpacks to {size_text(info.file_size)}; the limit is {size_text(_UNPACKED_BYTES)}")
    with archive.open(info) as file:
        header = _read_header(file, info.file_size, origin)
        if info.compress_type == zipfile.ZIP_STORED and header.has_samples:
            offset = _member_offset(path, info) + file.tell()
            return Column.in_file(path, offset, header.shape, header.dtype, header.order)
        # In Fortran order a sample's values are scattered, so a spool could not give them back in one read.
        if header.order == "F" or not header.has_samples:
            values = np.frombuffer(file.read(header.nbytes), header.dtype)
            return Column.of(values.reshape(header.shape, order=header.order))
        spool = Spool()
        while chunk := file.read(_CHUNK_BYTES):
            spool.write(chunk)
        return spool.column(header.shape[1:], header.dtype)


def _member_offset(path: Path, info: zipfile.ZipInfo) -> int:
    """Where an uncompressed member's content starts in the archive."""
    with path.open("rb") as file:
        file.seek(info.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    offset: int = info.header_offset + _LOCAL_HEADER.size + name_length + extra_length
    if offset + info.file_size > path.stat().st_size:
        raise ValueError("the archive ends early")
    return offset
