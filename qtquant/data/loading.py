"""Opening samples of any kind for a model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from qtquant.data.arrays import from_memory, read_npy, read_npz
from qtquant.data.class_names import ClassIndex
from qtquant.data.feed import Feed, find_feeds
from qtquant.data.labels import UNLABELLED, class_numbers, renumbered
from qtquant.data.preprocessing import leaves_preprocessing_open
from qtquant.data.samples import Samples
from qtquant.data.scan import scan_samples
from qtquant.data.sentences.encoding import encoded
from qtquant.data.sentences.inputs import takes_tokens
from qtquant.data.sentences.reading import is_wordy, read_sentences, with_sentences
from qtquant.data.shapes import shape_pattern
from qtquant.data.source import IN_MEMORY, RawSamples, Wanted
from qtquant.data.tables import read_table
from qtquant.data.text import read_start
from qtquant.errors import DataError
from qtquant.files import INDEX_SUFFIXES, JSON_LINES_SUFFIXES
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.formats.tflite.metadata import class_names
from qtquant.graph import Model
from qtquant.graph.state import is_stateful
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import DataSettings
from qtquant.wording import counted, listed

# A path, an array of samples, one paired with labels, or such arrays by input name with labels under "y".
# A list of sentences may stand for an array.
DataSource: TypeAlias = str | PathLike[str] | Array | list[Any] | tuple[Array | list[Any], Any] | Mapping[str, Any]

_FEW_SAMPLES = 16
_SNIFFED_BYTES = 512
# Of an archive with members, and of an empty one.
_ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")


def load_samples(
    data: DataSource,
    model: Model,
    settings: DataSettings,
    *,
    measuring: bool = False,
    classes: Mapping[int, str] | None = None,
    progress: Progress = SILENT,
) -> Samples:
    """Samples that are shaped and preprocessed for the model, and checked. Raises DataError if they cannot be.

    `measuring` chooses the test split of a file that has splits, and accepts few samples without a finding.
    Labels that are names count by `classes`, if those are given.
    """
    if not model.ports:
        raise DataError("the model has no inputs, so it takes no samples")
    origin = str(data) if isinstance(data, str | PathLike) else IN_MEMORY
    pattern = shape_pattern(model.ports[0], model, settings)
    wanted = Wanted(pattern, _output_sizes(model), settings, classes or {}, measuring, in_a_row=is_stateful(model))
    try:
        raw = _read_raw(data, model, wanted, progress)
        if settings.tokenizer or takes_tokens(model):
            raw = with_sentences(raw)
        if raw.texts:
            raw = encoded(raw, model, settings, origin, progress)
    except OSError as error:
        raise DataError(f"{error.filename or origin}: {error.strerror}") from error
    raw = _in_class_order(raw, wanted, origin)
    feeds = find_feeds(raw, model, settings, origin)
    _check_counts(raw, feeds, origin)
    samples = _assemble(raw, feeds, model, wanted, origin)
    if settings.max_samples:
        samples = samples.at_most(settings.max_samples)
    count = len(samples) * feeds[0].layout.batch_size
    findings = [*samples.findings, *_spared_findings(feeds, settings)]
    if not measuring and count < _FEW_SAMPLES:
        text = f"{origin}: only {counted(count, raw.noun)}; ranges from under a hundred or so are unreliable"
        findings.append(Finding(Code.FEW_SAMPLES, text, Subject.samples(origin)))
    description = f"{counted(count, raw.noun)} from {Path(origin).absolute().name}"
    if leaves_preprocessing_open(settings) and feeds[0].convention[:2] != (0.0, 1.0):
        description += ", with the mean and std in the model's metadata"
    samples = replace(samples, description=description, findings=tuple(findings))
    return scan_samples(samples, feeds[0].port.tensor, origin, progress)


def _output_sizes(model: Model) -> tuple[int, ...]:
    shapes = [model.main.tensors[name].shape for name in model.main.outputs]
    sizes = [math.prod(shape[1:] or shape) for shape in shapes]
    return (*sizes[:1], sum(sizes))


def _read_raw(data: DataSource, model: Model, wanted: Wanted, progress: Progress) -> RawSamples:
    input_names = {alias for port in model.ports for alias in port.aliases}
    if not isinstance(data, str | PathLike):
        return from_memory(_named_arrays(data), input_names, measuring=wanted.measuring)
    path = Path(data)
    if path.is_dir() or path.suffix.lower() in INDEX_SUFFIXES:
        # Pillow is slow to import, and only images need it.
        from qtquant.data import folders

        read = folders.read_folder if path.is_dir() else folders.read_index
        return read(path, wanted, progress)
    return _read_file(path, model, input_names, wanted)


def _named_arrays(data: object) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        return data
    if isinstance(data, tuple) and len(data) == 2:
        return {"x": data[0], "y": data[1]}
    if isinstance(data, list) or hasattr(data, "__array__"):
        return {"x": data}
    raise DataError(f"a {type(data).__name__} is no path or array; gather its samples into one array")


def _read_file(path: Path, model: Model, input_names: set[str], wanted: Wanted) -> RawSamples:
    """The content decides the format, since files are often misnamed."""
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    suffix = path.suffix.lower()
    if start.startswith(b"\x93NUMPY"):
        return RawSamples({"x": read_npy(path)})
    if start.startswith(_ZIP_SIGNATURES) and suffix != ".xlsx":
        return read_npz(path, input_names, measuring=wanted.measuring)
    may_be_text = suffix in (".csv", ".tsv", ".txt", *JSON_LINES_SUFFIXES) or start.isascii()
    is_binary = "\0\0" in read_start(path)[:_SNIFFED_BYTES]
    if start and may_be_text and not is_binary:
        return _read_text_file(path, model, wanted)
    raise DataError(f"{path}: is not samples; give an .npz, .npy, .csv, .txt or .jsonl file, or a folder of images")


def _read_text_file(path: Path, model: Model, wanted: Wanted) -> RawSamples:
    """Sentences, or a table of numbers, which may have a column of words too."""
    if path.suffix.lower() in JSON_LINES_SUFFIXES:
        if sentences := read_sentences(path, wanted):
            return sentences
        raise DataError(f"{path}: has no sentences; put each under the key 'text'")
    has_tokenizer, is_for_tokens = bool(wanted.settings.tokenizer), takes_tokens(model)
    if (has_tokenizer or is_for_tokens) and is_wordy(path):
        if not (has_tokenizer and is_for_tokens) and (table := _table_that_fits(path, model, wanted)):
            return table
        if sentences := read_sentences(path, wanted):
            return sentences
    table = read_table(path, wanted)
    if has_tokenizer and 0 in table.columns["x"].shape:
        raise DataError(f"{path}: has no sentences; put them in a column headed 'text'")
    return table


def _table_that_fits(path: Path, model: Model, wanted: Wanted) -> RawSamples | None:
    try:
        table = read_table(path, wanted)
        feeds = find_feeds(table, model, wanted.settings, str(path))
    except DataError:
        return None
    # The number of a row would fit an open length, as a sentence of one token.
    return None if -1 in wanted.pattern and math.prod(feeds[0].layout.shape) == 1 else table


def _in_class_order(raw: RawSamples, wanted: Wanted, origin: str) -> RawSamples:
    if raw.labels is None or not raw.class_spellings:
        return raw
    classes = ClassIndex(wanted.class_names)
    if any(classes.find(name) is not None for name in raw.class_spellings.values()):
        numbers = {index: classes.require(name, origin) for index, name in raw.class_spellings.items()}
        # The list has settled their order, so no other is to be tried.
        return replace(raw, labels=renumbered(raw.labels, numbers), class_names=wanted.class_names, class_spellings={})
    if wanted.settings.class_order == "auto":
        return raw
    numbers = class_numbers(raw.class_spellings, wanted.settings.class_order)
    spellings = {numbers[index]: spelling for index, spelling in raw.class_spellings.items()}
    return replace(raw, labels=renumbered(raw.labels, numbers), class_names=spellings, class_spellings=spellings)


def _spared_findings(feeds: list[Feed], settings: DataSettings) -> list[Finding]:
    spared = listed(f"'{feed.port.aliases[0]}'" for feed in feeds if feed.spared)
    if not spared or settings.preprocessed_inputs:
        return []
    text = f"The preprocessing is not applied to {spared}; data.preprocessed_inputs names the inputs that it is for."
    return [Finding(Code.INPUTS_SPARED, text, Subject.setting("data.preprocessed_inputs"), severity=Severity.NOTE)]


def _check_counts(raw: RawSamples, feeds: list[Feed], origin: str) -> None:
    first = feeds[0]
    for other in feeds[1:]:
        if other.invocations != first.invocations:
            raise DataError(
                f"{origin}: has {first.raw_count} samples for '{first.port.aliases[0]}' "
                f"and {other.raw_count} for '{other.port.aliases[0]}'"
            )
    labels = raw.truth.values if raw.labels is None else raw.labels
    if labels is not None and labels.shape[0] != first.raw_count:
        raise DataError(f"{origin}: has {first.raw_count} samples and {labels.shape[0]} labels")
    if not first.invocations:
        raise DataError(
            f"{origin}: has {counted(first.raw_count, raw.noun)}, and the model takes {first.layout.batch_size} at once"
        )


def _assemble(raw: RawSamples, feeds: list[Feed], model: Model, wanted: Wanted, origin: str) -> Samples:
    """The samples before any is read, so still without their id, checksums and range."""
    first, settings = feeds[0], wanted.settings
    batch_size = first.layout.batch_size
    used = first.invocations * batch_size

    findings = raw.findings
    if spare := first.raw_count - used:
        text = f"{origin}: the last {counted(spare, raw.noun)} cannot fill a batch of {batch_size}, and go unused"
        findings += (Finding(Code.UNUSED_SAMPLES, text, Subject.samples(origin)),)

    labels = None
    if raw.labels is not None:
        labels = np.where(raw.labels == UNLABELLED, UNLABELLED, raw.labels + settings.label_offset)[:used]
        if batch_size > 1:
            labels = labels.reshape(first.invocations, batch_size)
    own_class_names = {index + settings.label_offset: name for index, name in raw.class_names.items()}

    return Samples(
        read=lambda positions: {feed.port.tensor.name: feed.read(positions) for feed in feeds},
        positions=np.arange(first.invocations),
        shapes={feed.port.tensor.name: feed.layout.shape for feed in feeds},
        source_id="",
        in_a_row=wanted.in_a_row,
        source_labels=labels,
        truth=replace(raw.truth, label_offset=settings.label_offset),
        source_frames=raw.frames,
        batch_size=batch_size,
        source_names=raw.names[::batch_size],
        source_texts=raw.texts[::batch_size],
        class_names=class_names(model) or own_class_names or wanted.class_names,
        class_spellings={index + settings.label_offset: name for index, name in raw.class_spellings.items()},
        preprocessing={feed.port.tensor.name: feed.preprocessing(raw.noun) for feed in feeds},
        findings=findings,
        files=raw.files,
    )
