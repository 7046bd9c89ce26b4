"""Sentences and their labels, from a file or an array."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qtquant.data.columns import column_name, holds_text
from qtquant.data.label_columns import (
    LABEL_HINT,
    label_columns,
    labels_from_columns,
    named_columns,
    numbered_columns,
)
from qtquant.data.labels import Labels, unlabelled_findings
from qtquant.data.sentences.headings import headed_texts, is_text_heading
from qtquant.data.sentences.rows import read_header_and_rows
from qtquant.data.source import Noun, RawSamples, Wanted
from qtquant.data.spreadsheet import TRUTH_VALUES, Row, filled_columns, is_number
from qtquant.data.tables import summary_findings, without_summaries
from qtquant.data.text import read_start
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.wording import counted, listed

# A table of sentences may have an id and a flag for each class. With more numbers a word, it is a table of numbers.
_MOST_NUMBERS_A_WORD = 4
_JUDGED_ROWS, _HEADING_PIECES = 200, 100


def is_wordy(path: Path) -> bool:
    """Whether it may hold sentences, judged by its start."""
    pieces = re.findall(r"[^\s,;|\"]+", read_start(path))
    if any(map(is_text_heading, pieces[:_HEADING_PIECES])):
        return True
    numbers = sum(is_number(piece) or piece.casefold() in TRUTH_VALUES for piece in pieces)
    return numbers <= _MOST_NUMBERS_A_WORD * (len(pieces) - numbers)


def read_sentences(path: Path, wanted: Wanted) -> RawSamples | None:
    """They have no columns until they are encoded. None for a table that has only numbers beside its labels."""
    header, all_rows = read_header_and_rows(path)
    if not all_rows:
        raise DataError(f"{path}: has no sentences")
    filled = filled_columns(all_rows)
    summaries: list[Row] = []
    if len(filled) > 1:
        all_rows, summaries = without_summaries(all_rows)
    of_labels = named_columns(path, header, wanted.settings.label_columns) or label_columns(header, path)[:1]
    of_labels = of_labels or numbered_columns(header, wanted)
    of_text = _text_columns(path, header, all_rows, [column for column in filled if column not in of_labels])
    if not of_text:
        return None
    rows = [row for row in all_rows if all(map(row.cell, of_text))]
    if not rows:
        raise DataError(f"{path}: has no sentences under {listed(column_name(header, column) for column in of_text)}")
    _check_sentences(path, rows, of_text)

    others = [column for column in filled if column not in (*of_text, *of_labels)]
    guesses = []
    if not header.cells and len(others) == 1 and _holds_classes(rows, others[0]):
        of_labels, others = others, []
        text = f"{path}: has no header; {column_name(header, of_labels[0])} is taken for the labels"
        guesses.append(Finding(Code.TEXT_ASSUMED, text, Subject.samples(str(path)), severity=Severity.NOTE))
    labels = labels_from_columns(path, rows, header, of_labels, wanted) if of_labels else Labels()
    noun = Noun.SENTENCE if len(of_text) == 1 else Noun.PAIR
    names = [f"line {row.line}" for row in rows]
    findings = (
        *guesses,
        *labels.findings,
        *unlabelled_findings(names, labels, str(path), Subject.samples(str(path)), noun),
        *summary_findings(path, summaries),
        *_empty_row_findings(path, all_rows, of_text),
        *_unused_column_findings(path, header, others, has_labels=bool(of_labels)),
    )
    return RawSamples(
        columns={},
        labels=labels.indices,
        truth=labels.truth(),
        names=names,
        class_names=labels.class_names,
        noun=noun,
        findings=findings,
        class_spellings=labels.spellings,
        texts=[tuple(map(row.cell, of_text)) for row in rows],
    )


def with_sentences(raw: RawSamples) -> RawSamples:
    """With an array of strings, or of pairs of them, as its sentences. Other samples stay as they are."""
    if len(raw.columns) != 1:
        return raw
    (column,) = raw.columns.values()
    if column.dtype.kind not in "UOT" or not column.shape or column.shape[1:] not in ((), (1,), (2,)):
        return raw
    values = column.read(np.arange(column.shape[0]))
    if not values.size or not all(isinstance(value, str) for value in values.flat):
        return raw
    texts = list(map(tuple, values.reshape(len(values), -1).tolist()))
    return replace(raw, columns={}, texts=texts, noun=Noun.SENTENCE if len(texts[0]) == 1 else Noun.PAIR)


def _text_columns(path: Path, header: Row, rows: Sequence[Row], candidates: Sequence[int]) -> tuple[int, ...]:
    found = headed_texts(header)
    if not found:
        judged = rows[:_JUDGED_ROWS]
        of_words = [column for column in candidates if holds_text(judged, column)]
        # Beside sentences, single words are ids or classes, and so is what repeats.
        varied = [column for column in of_words if not _holds_classes(judged, column)]
        prose = [column for column in varied or of_words if _holds_phrases(judged, column)]
        found = [(column,) for column in prose or varied]
    if len(found) > 1:
        names = listed(column_name(header, column) for (column,) in found)
        raise DataError(
            f"{path}: it is unclear which of {names} holds the sentences; head it 'text', or a pair 'text1' and 'text2'"
        )
    return found[0] if found else ()


def _check_sentences(path: Path, rows: Sequence[Row], columns: Sequence[int]) -> None:
    """JSON may hold a list of words or of messages where a sentence is expected."""
    for column in columns:
        if all(re.fullmatch(r'\[["\[{\d].*\]|\{".*\}', row.cell(column)) for row in rows[:_JUDGED_ROWS]):
            raise DataError(f"{path}: line {rows[0].line} has a list or an object for a sentence; give plain text")


def _holds_phrases(rows: Sequence[Row], column: int) -> bool:
    return 2 * sum(" " in row.cell(column) for row in rows) > len(rows)


def _holds_classes(rows: Sequence[Row], column: int) -> bool:
    return 2 * len({row.cell(column) for row in rows}) <= len(rows)


def _empty_row_findings(path: Path, rows: Sequence[Row], columns: Sequence[int]) -> Iterator[Finding]:
    if lines := [f"line {row.line}" for row in rows if not all(map(row.cell, columns))]:
        text = f"{path}: {counted(len(lines), 'row')} without a sentence, left out: {listed(lines)}"
        yield Finding(Code.UNUSED_SAMPLES, text, Subject.samples(str(path)))


def _unused_column_findings(path: Path, header: Row, columns: Sequence[int], *, has_labels: bool) -> Iterator[Finding]:
    if columns:
        names = listed(column_name(header, column) for column in columns)
        text = f"{path}: {counted(len(columns), 'column')} left out: {names}"
        if has_labels:
            yield Finding(Code.UNUSED_COLUMNS, text, Subject.samples(str(path)), severity=Severity.NOTE)
        else:
            yield Finding(Code.UNUSED_COLUMNS, f"{text}; {LABEL_HINT}", Subject.samples(str(path)))
