"""Samples in a CSV table: one a row, with a header if there is a column of labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtquant.data.labels import Labels, is_label_heading, labels_from_array
from qtquant.data.source import Column, Noun, RawSamples
from qtquant.data.spreadsheet import Row, filled_columns, read_rows, to_number
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array

_NO_HEADER = Row(0, [])


def read_table(path: Path) -> RawSamples:
    header, body = _header_and_body(path, read_rows(path))
    columns = filled_columns(body)
    if _has_index_column(header, columns):
        columns = columns[1:]
    label_column = next((column for column in columns if _holds_labels(header, column)), None)
    values = _read_values(path, body, [column for column in columns if column != label_column])
    labels = Labels() if label_column is None else _read_labels(path, body, label_column)
    return RawSamples(
        columns={"x": Column.of(values)},
        labels=labels.indices,
        names=[f"line {row.line}" for row in body],
        class_names=labels.class_names,
        noun=Noun.ROW,
        findings=labels.findings,
    )


def _header_and_body(path: Path, rows: list[Row]) -> tuple[Row, list[Row]]:
    width = max((row.filled for row in rows), default=0)
    start = next((index for index, row in enumerate(rows) if _is_data(row, width)), None)
    if start is None:
        raise DataError(f"{path}: has no rows of numbers")
    if start == 0:
        return (rows[0], rows[1:]) if _numbers_the_columns(rows[0]) else (_NO_HEADER, rows)
    # A row of units may lie between the headings and the numbers.
    headers = [row for row in rows[:start] if _has_label_heading(row)] or rows[:start]
    return headers[-1], rows[start:]


def _is_data(row: Row, width: int) -> bool:
    """Whether it is no header, and has numbers in at least half of the table's columns."""
    numbers = sum(to_number(cell, ".") is not None or to_number(cell, ",") is not None for cell in row.cells)
    return 2 * numbers >= max(width, 1) and not _has_label_heading(row)


def _has_label_heading(row: Row) -> bool:
    return any(is_label_heading(cell) for cell in row.cells)


def _numbers_the_columns(row: Row) -> bool:
    """pandas heads columns that have no names 0, 1, 2 and so on."""
    cells = [cell for cell in row.cells if cell]
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]


def _has_index_column(header: Row, columns: Sequence[int]) -> bool:
    """pandas writes its index first, as the only column without a heading."""
    return len(columns) > 2 and header.filled == len(columns) - 1 and not header.cell(columns[0])


def _holds_labels(header: Row, column: int) -> bool:
    # A "y" before a "z" is a reading along an axis.
    is_axis = header.cell(column).casefold() == "y" and header.cell(column + 1).casefold() == "z"
    return is_label_heading(header.cell(column)) and not is_axis


def _read_labels(path: Path, body: Sequence[Row], column: int) -> Labels:
    cells = [row.cell(column) for row in body]
    numbers = [to_number(cell) for cell in cells]
    return labels_from_array(np.array(cells if None in numbers else numbers), str(path))


def _read_values(path: Path, body: Sequence[Row], columns: Sequence[int]) -> Array:
    cells = [row.cell(column) for row in body for column in columns]
    decimal_mark = _decimal_mark(path, cells)
    values = []
    for row in body:
        values.append([_read_number(path, row, column, decimal_mark) for column in columns])
    return np.array(values, np.float64)


def _decimal_mark(path: Path, cells: Sequence[str]) -> str:
    """The mark under which every cell is a number. Raises if both would do and give different values."""
    with_comma = [cell for cell in cells if "," in cell]
    if not with_comma:
        return "."
    with_point = [cell for cell in cells if "." in cell]
    marked = with_comma + with_point
    possible = [mark for mark in ".," if all(to_number(cell, mark) is not None for cell in marked)]
    if len(possible) == 2:
        raise DataError(
            f"{path}: the comma in '{with_comma[0]}' could mark decimals or thousands; "
            "save the numbers without separators and with decimal points"
        )
    if possible:
        return possible[0]
    # Some cell is wrong under either mark. Under the commoner one, the error names the odd cell out.
    return "," if len(with_comma) > len(with_point) else "."


def _read_number(path: Path, row: Row, column: int, decimal_mark: str) -> float:
    cell = row.cell(column)
    number = to_number(cell, decimal_mark)
    if number is None:
        problem = f"'{cell}' is not a number" if cell else "the cell is empty"
        raise DataError(f"{path}: line {row.line}, column {column + 1}: {problem}")
    return number
