"""Samples in a CSV table: one a row, with a header if there is a column of labels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median_low

import numpy as np

from qtquant.data.columns import TRUTH_VALUES, Columns, choose_columns, column_name
from qtquant.data.labels import Labels, is_label_heading, labels_from_column, unlabelled_findings
from qtquant.data.source import Column, Noun, RawSamples
from qtquant.data.spreadsheet import Row, is_number, read_rows, to_number
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.numerics.arrays import Array
from qtquant.wording import counted, listed

_NO_HEADER = Row(0, [])
# The last rows show how many numbers a row of samples has.
_TYPICAL_ROWS = 25
_MOST_NAMED_COLUMNS = 12
_SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "average", "mean")
_LABEL_HINT = "if one column holds labels, head it 'label'"


def read_table(path: Path, fits: Callable[[int], bool]) -> RawSamples:
    """`fits` tells whether the model takes rows of that many values."""
    header, body = _header_and_body(path, read_rows(path))
    body, summaries = _without_summaries(body)
    columns = choose_columns(path, header, body, fits)
    values = _read_values(path, body, columns.values)
    names, subject = [f"line {row.line}" for row in body], Subject.samples(str(path))
    labels = Labels() if columns.label is None else labels_from_column(path, body, columns.label)
    findings = labels.findings
    if labels.indices is not None:
        findings += unlabelled_findings(names, labels.indices, str(path), subject, Noun.ROW)
    if summaries:
        lines = listed(f"line {row.line}" for row in summaries)
        findings += (Finding(Code.UNUSED_SAMPLES, f"{path}: left out as a summary of the rows: {lines}", subject),)
    remarks = _remarks(header, columns)
    if remarks:
        severity = Severity.WARNING if columns.left_out else Severity.NOTE
        findings += (Finding(Code.UNUSED_COLUMNS, f"{path}: {remarks}", subject, severity=severity),)
    return RawSamples(
        columns={"x": Column.of(values)},
        labels=labels.indices,
        names=names,
        class_names=labels.class_names,
        noun=Noun.ROW,
        findings=findings,
        class_spellings=labels.spellings,
        misfit_hint=_misfit_hint(header, columns),
    )


def _remarks(header: Row, columns: Columns) -> str:
    """What was done with the columns, where that is not plain from their headings."""
    remarks = []
    if columns.left_out:
        named = [f"{column_name(header, column)} ({why})" for column, why in sorted(columns.left_out.items())]
        remarks.append(f"{counted(len(named), 'column')} left out: {listed(named, _MOST_NAMED_COLUMNS)}")
        if columns.label is None:
            remarks.append(_LABEL_HINT)
    rivals = [header.cell(column) for column in columns.values if is_label_heading(header.cell(column))]
    fed = [f"'{heading}'" for heading in rivals if heading.casefold() != "y"]
    if fed and columns.label is not None:
        remarks.append(f"{_label_remark(header, columns.label)}, and the model is fed {listed(fed)}")
    return "; ".join(remarks)


def _misfit_hint(header: Row, columns: Columns) -> str:
    hint = _remarks(header, columns) or (_LABEL_HINT if columns.label is None else _label_remark(header, columns.label))
    if not header.cells or not columns.values:
        return hint
    names = [column_name(header, column) for column in columns.values]
    return f"the values are {listed(names, _MOST_NAMED_COLUMNS)}; {hint}"


def _without_summaries(body: list[Row]) -> tuple[list[Row], list[Row]]:
    """The samples, and the rows of totals under them."""
    end = len(body)
    while end > 1:
        column, word = next((column, cell) for column, cell in enumerate(body[end - 1].cells) if cell)
        # A word that other rows have too is a value, such as a class named "average".
        is_value = any(row.cell(column) == word for row in body[: end - 1])
        if is_value or word.casefold().rstrip(":") not in _SUMMARY_WORDS:
            break
        end -= 1
    return body[:end], body[end:]


def _label_remark(header: Row, column: int) -> str:
    return f"{column_name(header, column)} is taken for the labels"


def _header_and_body(path: Path, rows: list[Row]) -> tuple[Row, list[Row]]:
    start = _first_sample(rows)
    if start is None:
        raise DataError(f"{path}: has no rows of numbers")
    if start == 0:
        return (rows[0], rows[1:]) if _numbers_the_columns(rows[0]) else (_NO_HEADER, rows)
    # A row of units may lie between the headings and the numbers.
    header = ([row for row in rows[:start] if _has_label_heading(row)] or rows[:start])[-1]
    # Files that were joined repeat their header.
    return header, [row for row in rows[start:] if row.cells != header.cells]


def _first_sample(rows: Sequence[Row]) -> int | None:
    """The first row that is no header, and has numbers in half the columns, or in as many as the last rows do."""
    if not rows:
        return None
    width = max(row.filled for row in rows)
    typical = median_low([count for row in rows[-_TYPICAL_ROWS:] if (count := _count_numbers(row))] or [1])
    after_header = False
    for index, row in enumerate(rows):
        numbers = _count_numbers(row)
        is_full = 2 * row.filled > width
        # Under the header, a cell that reads "target" or "y" is a value.
        is_header = _has_label_heading(row) and not after_header
        if not is_header and (2 * numbers >= width or (numbers >= typical and is_full)):
            return index
        after_header |= is_header and is_full
    return None


def _count_numbers(row: Row) -> int:
    return sum(is_number(cell) or cell.casefold() in TRUTH_VALUES for cell in row.cells)


def _has_label_heading(row: Row) -> bool:
    return any(is_label_heading(cell) for cell in row.cells)


def _numbers_the_columns(row: Row) -> bool:
    """pandas heads columns that have no names 0, 1, 2 and so on."""
    cells = list(filter(is_number, row.cells))
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]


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
        number = TRUTH_VALUES.get(cell.casefold())
    if number is None:
        problem = f"'{cell}' is not a number" if cell else "the cell is empty"
        raise DataError(f"{path}: line {row.line}, column {column + 1}: {problem}")
    return number
