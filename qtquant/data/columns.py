"""Which of a table's columns the model takes, which holds the labels, and which are left out."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from qtquant.data.label_columns import label_columns
from qtquant.data.spreadsheet import TRUTH_VALUES, Row, filled_columns, is_number

# Headings of columns that count or time the rows. pandas leaves its index without one, and reads it back as "Unnamed".
_BOOKKEEPING = re.compile(
    r"|#|unnamed: \d+|(.*[ _-])?(id|index|idx)|row|no\.?|(time|timestamp|datetime|date)([ _(\[].*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Columns:
    values: list[int]
    # One, or one for each of the model's values. Empty if there are no labels.
    labels: list[int]
    # The reason for each.
    left_out: dict[int, str]


def choose_columns(
    path: Path, header: Row, body: Sequence[Row], fits: Callable[[int], bool], known_labels: Sequence[int]
) -> Columns:
    """`fits` tells whether the model takes rows of that many values. It settles what the headings leave in doubt."""
    filled = filled_columns(body)
    if _has_index_column(header, filled):
        filled = filled[1:]
    candidates = [] if known_labels else _label_candidates(path, header, filled)
    labels = list(known_labels or candidates[:1])
    left_out = {}
    for column, heading in enumerate(header.cells):
        if heading and column not in labels and not any(row.cell(column) for row in body):
            left_out[column] = "empty"
    others = [column for column in filled if column not in labels]
    left_out |= {column: "text" for column in others if holds_text(body, column)}
    values = [column for column in others if column not in left_out]

    doubts = {
        "a second column of labels": [column for column in values if column in candidates],
        "an id or a time": [
            column for column in values if header.cells and _BOOKKEEPING.fullmatch(header.cell(column))
        ],
        "true or false": [column for column in values if _holds_truth_values(body, column)],
    }
    readings = list(_readings(Columns(values, labels, left_out), doubts))
    if candidates and labels[0] in filled and _may_be_coordinate(header, labels[0]):
        readings += _readings(Columns(sorted([*values, *labels]), [], left_out), doubts)
    return next((reading for reading in readings if reading.values and fits(len(reading.values))), readings[0])


def column_name(header: Row, column: int) -> str:
    return f"'{header.cell(column)}'" if header.cell(column) else f"column {column + 1}"


def _readings(whole: Columns, doubts: dict[str, list[int]]) -> Iterator[Columns]:
    """With all the values first, and then without each kind of doubtful column, and each set of kinds."""
    for drops in sorted(product((False, True), repeat=len(doubts)), key=sum):
        dropped: dict[int, str] = {}
        for drop, (reason, columns) in zip(drops, doubts.items(), strict=True):
            if drop:
                dropped |= dict.fromkeys(columns, reason)
        values = [column for column in whole.values if column not in dropped]
        yield Columns(values, whole.labels, whole.left_out | dropped)


def _label_candidates(path: Path, header: Row, filled: Sequence[int]) -> list[int]:
    def is_axis(column: int) -> bool:
        return header.cell(column).casefold() == "y" and header.cell(column + 1).casefold() == "z"

    candidates = [column for column in label_columns(header, path) if not is_axis(column)]
    # An empty "label" still outranks a "y", which is then a reading. It does not outrank a filled "class".
    named = [column for column in candidates if column in filled and header.cell(column).casefold() != "y"]
    return list(dict.fromkeys([*named, *candidates]))


def _may_be_coordinate(header: Row, column: int) -> bool:
    return header.cell(column).casefold() == "y" and any(cell.casefold() == "x" for cell in header.cells)


def _has_index_column(header: Row, columns: Sequence[int]) -> bool:
    """pandas writes its index first, as the only column without a heading."""
    return len(columns) > 2 and not header.cell(columns[0]) and all(map(header.cell, columns[1:]))


def holds_text(body: Sequence[Row], column: int) -> bool:
    """A few words among numbers are mistakes, which reading the values names."""
    cells = [row.cell(column) for row in body if row.cell(column)]
    numbers = 0
    for cell in cells:
        numbers += is_number(cell) or cell.casefold() in TRUTH_VALUES
        if 2 * numbers >= len(cells):
            return False
    return True


def _holds_truth_values(body: Sequence[Row], column: int) -> bool:
    return all(row.cell(column).casefold() in TRUTH_VALUES for row in body)
