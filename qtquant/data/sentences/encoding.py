"""From sentences to an array for each of a model's inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qtquant.data.column import Column
from qtquant.data.sentences.inputs import Part, match_inputs, named_part
from qtquant.data.sentences.length import fitting_length, settled_length
from qtquant.data.sentences.lookups import most_positions, table_rows
from qtquant.data.sentences.tokenizer import TOKENIZER_KEY, Tokenizer, tokenizer_error
from qtquant.data.source import RawSamples, Text
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.data import DataSettings
from qtquant.wording import counted, listed

_CHUNK = 1024
_MOST_CHARACTERS = 100_000
# Tables are padded to round sizes, and tokenizers gain a few tokens that the model never learnt.
_MOST_SPARE_ROWS, _MOST_SPARE_TOKENS = 1024, 16
# A model is trained with the odd long sentence cut. Above this share, the length is in doubt.
_HARMLESS_CUTS = 0.05


@dataclass(frozen=True)
class _Survey:
    """Of the sentences before they are cut."""

    lengths: Array
    highest_id: int
    highest_type: int


def encoded(raw: RawSamples, model: Model, settings: DataSettings, origin: str, progress: Progress) -> RawSamples:
    """With its sentences as a column for each input. Those are encoded as they are read."""
    ports = match_inputs(model, origin)
    if settings.tokenizer_file is None:
        raise DataError(
            f"{origin}: holds text, which needs a tokenizer; set data.tokenizer to the model's tokenizer.json",
            code=Code.NO_TOKENIZER,
            subject=TOKENIZER_KEY,
        )
    length = settled_length(ports.values(), model, settings, origin)
    _check_sizes(raw, origin)
    tokenizer = Tokenizer(settings.tokenizer_file)
    survey = _survey(raw.texts, tokenizer, progress)
    notes = []
    if length is None:
        positions = most_positions(model.main, ports[Part.IDS].tensor.name)
        length = fitting_length(int(survey.lengths.max()), [tokenizer.longest, positions])
        notes.append(_chosen_length_note(length, ports[Part.IDS]))
    _check_length(length, len(raw.texts[0]), tokenizer, ports[Part.IDS], origin)
    rows = {part: table_rows(model.main, port.tensor.name) for part, port in ports.items()}
    _check_tables(rows, survey, length, tokenizer, origin)

    columns = {}
    for part, port in ports.items():
        read = partial(_read, raw.texts, tokenizer, length, part)
        columns[port.aliases[0]] = Column((len(raw.texts), length), np.dtype(np.int64), read)
    findings = (
        *notes,
        *_cut_findings(survey.lengths, length, raw, origin),
        *_tokenizer_findings(tokenizer, rows[Part.IDS], ports),
        *_guessed_input_findings(ports),
    )
    return replace(raw, columns=columns, findings=(*raw.findings, *findings), files=(tokenizer.path,))


def _check_sizes(raw: RawSamples, origin: str) -> None:
    for position, text in enumerate(raw.texts):
        if max(map(len, text)) > _MOST_CHARACTERS:
            name = raw.names[position] if raw.names else f"sample {position}"
            raise DataError(
                f"{origin}: {name} is longer than the limit of {_MOST_CHARACTERS:,} characters; split it into sentences"
            )


def _survey(texts: Sequence[Text], tokenizer: Tokenizer, progress: Progress) -> _Survey:
    lengths, highest_id, highest_type = [], tokenizer.pad_id or 0, 0
    for start in range(0, len(texts), _CHUNK):
        progress.advance(start, len(texts))
        for encoding in tokenizer.encode_whole(texts[start : start + _CHUNK]):
            lengths.append(len(encoding))
            highest_id = max(highest_id, max(encoding.ids, default=0))
            highest_type = max(highest_type, max(encoding.type_ids, default=0))
    return _Survey(np.array(lengths), highest_id, highest_type)


def _read(texts: Sequence[Text], tokenizer: Tokenizer, length: int, part: Part, positions: Array) -> Array:
    encodings = tokenizer.encode([texts[position] for position in positions], length)
    if part is Part.IDS:
        return np.array([encoding.ids for encoding in encodings], np.int64)
    if part is Part.TYPES:
        return np.array([encoding.type_ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    if part is Part.POSITIONS:
        # They count from the first real token, which padding on the left moves.
        return np.asarray(np.maximum(np.arange(length) - mask.argmax(axis=1, keepdims=True), 0))
    return 1 - mask if part is Part.PADDING else mask


def _check_length(length: int, parts: int, tokenizer: Tokenizer, ids: Port, origin: str) -> None:
    (special,) = tokenizer.encode_whole([("",) * parts])
    if length < len(special) + parts:
        raise DataError(
            f"{origin}: the input '{ids.aliases[0]}' takes {counted(length, 'token')}, which leaves no room beside "
            f"the tokenizer's own {len(special)}; give it more, with data.shapes or when exporting the model"
        )


def _check_tables(
    rows: Mapping[Part, int | None], survey: _Survey, length: int, tokenizer: Tokenizer, origin: str
) -> None:
    """A lookup beyond a table fails in native code, or reads what lies behind it."""
    words, types, positions = rows[Part.IDS], rows.get(Part.TYPES), rows.get(Part.POSITIONS)
    if words and survey.highest_id >= words:
        cause = f"it gives the id {survey.highest_id:,}, and the embedding table has {counted(words, 'row')}"
        raise tokenizer_error(tokenizer.path, f"is not this model's tokenizer: {cause}")
    if types and survey.highest_type >= types:
        cause = f"it gives the token type {survey.highest_type}, and the model knows {counted(types, 'type')}"
        raise tokenizer_error(tokenizer.path, f"is not this model's tokenizer: {cause}")
    if positions and length > positions:
        raise DataError(f"{origin}: the model has {positions:,} positions for {length:,} tokens; lower data.shapes")


def _chosen_length_note(length: int, ids: Port) -> Finding:
    key = f"data.shapes.{ids.aliases[0]}"
    text = f"the file will take {length:,} tokens and no other number, going by these sentences; {key} sets another"
    return Finding(Code.TEXT_ASSUMED, text, Subject.setting(key), severity=Severity.NOTE)


def _cut_findings(lengths: Array, length: int, raw: RawSamples, origin: str) -> Iterator[Finding]:
    if cut := int((lengths > length).sum()):
        text = (
            f"{origin}: {cut:,} of {counted(len(lengths), raw.noun)} {'was' if cut == 1 else 'were'} "
            f"cut to {length:,} tokens; the longest has {lengths.max():,}"
        )
        severity = Severity.NOTE if cut <= _HARMLESS_CUTS * len(lengths) else Severity.WARNING
        yield Finding(Code.CUT_SENTENCES, text, Subject.samples(origin), severity=severity)


def _tokenizer_findings(tokenizer: Tokenizer, rows: int | None, ports: Mapping[Part, Port]) -> Iterator[Finding]:
    size = tokenizer.vocabulary_size
    if rows and not size - _MOST_SPARE_TOKENS <= rows <= size + _MOST_SPARE_ROWS:
        text = (
            f"{tokenizer.path}: has {counted(size, 'token')}, and the embedding table {counted(rows, 'row')}; "
            "check that it is this model's tokenizer"
        )
        yield Finding(Code.BAD_TOKENIZER, text, TOKENIZER_KEY)
    # Under a mask, the padding's id changes nothing.
    if tokenizer.pad_id is None and Part.MASK not in ports and Part.PADDING not in ports:
        text = f"{tokenizer.path}: has no token for padding, so sentences are padded with the id 0"
        yield Finding(Code.TEXT_ASSUMED, text, TOKENIZER_KEY, severity=Severity.NOTE)


def _guessed_input_findings(ports: Mapping[Part, Port]) -> Iterator[Finding]:
    guesses = [f"'{port.aliases[0]}' gets the {part}" for part, port in ports.items() if named_part(port) is None]
    if guesses and len(ports) > 1:
        yield Finding(Code.TEXT_ASSUMED, f"By elimination, {listed(guesses)}.", severity=Severity.NOTE)
