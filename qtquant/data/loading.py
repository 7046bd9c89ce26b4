"""Opening samples of any kind for a model."""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from qtquant.data.arrays import from_memory, read_npy, read_npz
from qtquant.data.feed import Feed, convention_for, layout
from qtquant.data.folders import read_folder
from qtquant.data.labels import UNLABELLED
from qtquant.data.samples import Samples
from qtquant.data.shapes import shape_pattern
from qtquant.data.source import Column, Source
from qtquant.data.tables import read_table
from qtquant.errors import DataError
from qtquant.formats.tflite.metadata import class_names
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import CONVENTIONS, DataSettings
from qtquant.wording import counted, listed, shape_text

# A path, an array of samples, one paired with labels, or such arrays by input name with labels under "y".
DataSource: TypeAlias = str | PathLike[str] | Array | tuple[Array, Array] | Mapping[str, Any]

_FEW_SAMPLES = 16


def load_samples(
    data: DataSource, model: Model, settings: DataSettings, *, measuring: bool = False, progress: Progress = SILENT
) -> Samples:
    """`measuring` chooses the test split of a file that has splits."""
    label = str(data) if isinstance(data, str | PathLike) else "the samples"
    try:
        source = _open(data, model, settings, measuring, progress)
    except OSError as error:
        raise DataError(f"{error.filename or label}: {error.strerror}") from error
    feeds = _feeds(source, model, settings, label)
    samples = _samples(source, feeds, settings, label)
    if settings.max_samples:
        samples = samples.at_most(settings.max_samples)
    if not measuring and len(samples) * feeds[0].group < _FEW_SAMPLES:
        few = f"{label}: only {counted(len(samples), source.noun)}; ranges from under a hundred or so are unreliable"
        samples = replace(samples, warnings=(*samples.warnings, few))
    names = class_names(model) or {index + settings.label_offset: name for index, name in source.class_names.items()}
    return _scanned(replace(samples, class_names=names), feeds, label, progress)


def _open(data: DataSource, model: Model, settings: DataSettings, measuring: bool, progress: Progress) -> Source:
    wanted = {alias for port in model.ports for alias in port.aliases}
    if not model.ports:
        raise DataError("the model has no inputs, so it takes no samples")
    if isinstance(data, tuple) and len(data) == 2:
        data = {"x": data[0], "y": data[1]}
    if not isinstance(data, str | PathLike):
        if not isinstance(data, Mapping | list) and not hasattr(data, "__array__"):
            raise DataError(f"a {type(data).__name__} is no path or array; gather its samples into one array")
        return from_memory(data if isinstance(data, Mapping) else {"x": data}, measuring, wanted)
    path = Path(data)
    if path.is_dir():
        return read_folder(path, shape_pattern(model.ports[0], model, settings), settings, progress)
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"\x93NUMPY"):
        return Source({"x": read_npy(path)})
    if start.startswith(b"PK") and path.suffix.lower() != ".xlsx":
        return read_npz(path, measuring, wanted)
    if start and (path.suffix.lower() in (".csv", ".tsv", ".txt") or start.isascii()) and b"\0\0" not in start:
        return read_table(path)
    raise DataError(f"{path}: is not samples; give an .npz, .npy or .csv file, or a folder of images")


def _feeds(source: Source, model: Model, settings: DataSettings, label: str) -> list[Feed]:
    feeds = []
    for index in model.entries:
        ports = [port for port in model.ports if port.graph == index]
        try:
            feeds += [
                _feed(port, _column(port, ports, source, label), source, model, settings, label) for port in ports
            ]
        except DataError:
            # Another signature may go without; the passes say what that leaves in float.
            if index == 0:
                raise
    return feeds


def _column(port: Port, ports: list[Port], source: Source, label: str) -> Column:
    names = [*port.aliases, *(["x", *list(source.columns)[: len(source.columns) == 1]] if len(ports) == 1 else [])]
    if (name := next((name for name in names if name in source.columns), None)) is None:
        needed, found = listed(f"'{other.aliases[0]}'" for other in ports), listed(f"'{key}'" for key in source.columns)
        raise DataError(f"{label}: needs an array for each of the model's inputs ({needed}), and has {found or 'none'}")
    column = source.columns[name]
    if column.dtype.kind not in "fiub" or not port.tensor.dtype.is_numeric:
        raise DataError(
            f"{label}: '{name}' holds {column.dtype} for a {port.tensor.dtype} input; only numbers can be fed"
        )
    if not column.shape or 0 in column.shape:
        raise DataError(f"{label}: '{name}' holds no samples")
    return column


def _feed(port: Port, column: Column, source: Source, model: Model, settings: DataSettings, label: str) -> Feed:
    pattern = shape_pattern(port, model, settings)
    found = layout(column.shape[1:], pattern, source.noun)
    if found is None and port.tensor.open_shape == (-1,) and len(column.shape) == 2:
        # The one open size of a vector is its length, not a batch.
        found = column.shape[1:], 1, False
    if found is None:
        hint = "; the first axis must count the samples" if layout(column.shape, pattern, source.noun) else ""
        hint = "; if one column holds labels, head it 'label'" if source.noun == "row" else hint
        raise DataError(
            f"{label}: each {source.noun} is {shape_text(column.shape[1:])}, "
            f"but the input '{port.aliases[0]}' takes {shape_text(pattern)}{hint}"
        )
    return Feed(column, port, *found, convention_for(port, model, settings, column, found[0]))


def _samples(source: Source, feeds: list[Feed], settings: DataSettings, label: str) -> Samples:
    first, warnings = feeds[0], list(source.warnings)
    count, group = first.column.shape[0] // first.group, first.group
    if other := next((feed for feed in feeds if feed.column.shape[0] // feed.group != count), None):
        raise DataError(
            f"{label}: has {first.column.shape[0]} samples for '{first.port.aliases[0]}' "
            f"and {other.column.shape[0]} for '{other.port.aliases[0]}'"
        )
    if source.labels is not None and len(source.labels) != first.column.shape[0]:
        raise DataError(f"{label}: has {first.column.shape[0]} samples and {len(source.labels)} labels")
    if not count:
        raise DataError(
            f"{label}: has {counted(first.column.shape[0], source.noun)}, and the model takes {group} at once"
        )
    if spare := first.column.shape[0] % group:
        warnings.append(
            f"{label}: the last {counted(spare, source.noun)} cannot fill a batch of {group}, and go unused"
        )
    labels = None
    if source.labels is not None:
        labels = np.where(source.labels == UNLABELLED, UNLABELLED, source.labels + settings.label_offset)[
            : count * group
        ]
    from_metadata = settings.preprocessing == "auto" and (settings.mean, settings.std) == (None, None)
    said = ", with the mean and std in the model's metadata" * (
        from_metadata and first.convention[:2] != CONVENTIONS["none"][:2]
    )
    return Samples(
        read=lambda positions: {feed.port.tensor.name: feed.read(positions) for feed in feeds},
        positions=np.arange(count),
        shapes={feed.port.tensor.name: feed.shape for feed in feeds},
        source_id="",
        source_labels=labels if labels is None or group == 1 else labels.reshape(count, group),
        source_names=source.names[::group],
        description=f"{counted(count * group, source.noun)} from {Path(label).name}{said}",
        warnings=tuple(warnings),
    )


def _scanned(samples: Samples, feeds: list[Feed], label: str, progress: Progress) -> Samples:
    """Reads everything once: to refuse bad values now, and to learn the range and identity of the good ones."""
    checksums = np.zeros(samples.positions.max() + 1, np.uint64)
    low, high, done = np.inf, -np.inf, 0
    for batch in samples.batches():
        progress.advance(done, len(samples))
        for position, values in zip(samples.positions[done:], zip(*batch.values(), strict=True), strict=False):
            crc, adler = 0, 1
            for value in map(np.ascontiguousarray, values):
                if value.dtype.kind == "f" and not np.isfinite(value).all():
                    name = samples.source_names[position] if samples.source_names else f"sample {position}"
                    raise DataError(f"{label}: {name} has NaN or infinite values")
                crc, adler = zlib.crc32(value.data, crc), zlib.adler32(value.ravel()[::17].tobytes(), adler)
            checksums[position] = crc << 32 | adler
            done += 1
        first = batch[feeds[0].port.tensor.name]
        low, high = min(low, float(first.min())), max(high, float(first.max()))
    labels = b"" if samples.source_labels is None else samples.source_labels.tobytes()
    return replace(
        samples,
        source_id=hashlib.sha256(checksums.tobytes() + labels).hexdigest(),
        source_checksums=checksums,
        value_range=(low, high),
        warnings=(
            *samples.warnings,
            *(f"{label}: {doubt}" for doubt in _doubts(checksums[samples.positions], feeds[0], low, high)),
        ),
    )


def _doubts(checksums: Array, feed: Feed, low: float, high: float) -> list[str]:
    doubts, tensor = [], feed.port.tensor
    if low == high:
        doubts.append(f"every value is {low:g}, which says nothing of the model's ranges")
    elif len(checksums) > 1 and len(np.unique(checksums)) == 1:
        doubts.append("all samples are the same")
    if tensor.quantization and tensor.dtype.numpy.kind in "iu":
        bottom, top = tensor.quantization.limits(tensor.dtype.numpy)
        if high - low > 4 * (top - bottom):
            doubts.append(
                f"values span {low:.4g} to {high:.4g}, "
                f"but the model's input holds {bottom:.4g} to {top:.4g}; check the preprocessing"
            )
    return doubts
