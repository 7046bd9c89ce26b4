"""Samples in a CSV table: one a row, with a header if there is a column of labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtquant.data.labels import LABEL_HEADINGS, as_labels
from qtquant.data.source import Column, Source
from qtquant.data.spreadsheet import Row, read_rows, to_number
from qtquant.errors import DataError


def read_table(path: Path) -> Source:
    rows = read_rows(path)
    width = max((sum(map(bool, row.cells)) for row in rows), default=0)
    first = next((index for index, row in enumerate(rows) if _is_data(row, width)), None)
    if first is None:
        raise DataError(f"{path}: has no rows of numbers")
    # A row of units may lie between the headings and the numbers.
    headed = [row for row in rows[:first] if any(cell.casefold() in LABEL_HEADINGS for cell in row.cells)]
    header, body = (headed or rows[:first] or [Row(0, [])])[-1], rows[first:]
    # pandas writes an unnamed index, and numbers for the names of columns that have none.
    counting = [cell for cell in body[0].cells if cell]
    if not first and len(counting) > 2 and counting == [str(number) for number in range(len(counting))]:
        header, body = body[0], body[1:]
    columns = [
        at for at in range(max((len(row.cells) for row in body), default=0)) if any(row.cell(at) for row in body)
    ]
    if sum(map(bool, header.cells)) == len(columns) - 1 > 1 and not header.cell(columns[0]):
        columns = columns[1:]
    label = next(
        (at for at in columns if header.cell(at).casefold() in LABEL_HEADINGS and not _is_axis(header, at)), None
    )
    features = [at for at in columns if at != label]
    mark = _decimal_mark(path, [row.cell(at) for row in body for at in features])
    values = np.array([[_number(path, row, at, mark) for at in features] for row in body], np.float64)
    names = [f"line {row.line}" for row in body]
    if label is None:
        return Source({"x": Column.of(values)}, names=names, noun="row")
    cells = [row.cell(label) for row in body]
    numbers = [to_number(cell) for cell in cells]
    labels, class_names, warnings = as_labels(np.array(cells if None in numbers else numbers), str(path))
    return Source({"x": Column.of(values)}, labels, names, class_names, "row", warnings)


def _is_axis(header: Row, column: int) -> bool:
    """A "y" between "x" and "z" is a reading, not a label."""
    return header.cell(column).casefold() == "y" and header.cell(column + 1).casefold() == "z"


def _is_data(row: Row, width: int) -> bool:
    numbers = sum(to_number(cell, ".") is not None or to_number(cell, ",") is not None for cell in row.cells)
    headings = any(cell.casefold() in LABEL_HEADINGS for cell in row.cells)
    return 2 * numbers >= max(width, 1) and not headings


def _decimal_mark(path: Path, cells: Sequence[str]) -> str:
    with_comma = [cell for cell in cells if "," in cell]
    if not with_comma:
        return "."
    marked = [*with_comma, *(cell for cell in cells if "." in cell)]
    possible = [mark for mark in ".," if all(to_number(cell, mark) is not None for cell in marked)]
    if len(possible) == 2:
        raise DataError(
            f"{path}: the comma in '{with_comma[0]}' could mark decimals or thousands; "
            "save the numbers without separators and with decimal points"
        )
    return possible[0] if possible else "," if 2 * len(with_comma) > len(marked) else "."


def _number(path: Path, row: Row, column: int, mark: str) -> float:
    if (number := to_number(row.cell(column), mark)) is None:
        found = f"'{row.cell(column)}' is not a number" if row.cell(column) else "the cell is empty"
        raise DataError(f"{path}: line {row.line}, column {column + 1}: {found}")
    return number
