"""CSV, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qtquant.data.text import read_text
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array

TRUTH_VALUES = {"false": 0.0, "true": 1.0}
# The first wins a tie. Commas come last, since they may be decimal marks.
DELIMITERS = ("\t", ";", "|", ",")
_SNIFFED_CHARACTERS = 1 << 20
# Not every cell that starts with # is one: a spreadsheet writes #DIV/0! and #N/A.
_REMARK = re.compile(r"#(\s|$)|sep=")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?(inf|infinity|nan)", re.IGNORECASE)
# Numbers with thousands separators, by decimal mark.
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}([,' \xa0\u202f][0-9]{3})+(\.[0-9]*)?"),
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}([.' \xa0\u202f][0-9]{3})+(,[0-9]*)?"),
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Empty beyond the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        """How many cells hold anything."""
        return len(self.cells) - self.cells.count("")

    @property
    def spans_lines(self) -> bool:
        return any("\n" in cell or "\r" in cell for cell in self.cells)


NO_HEADER = Row(0, [])


def read_rows(path: Path, *, remark_heads: bool = False) -> list[Row]:
    """The rows that hold anything but a remark, with their cells stripped.

    With `remark_heads`, a remark that could be the header of the rows under it is kept as that.
    """
    text = read_text(path, save_as="'CSV UTF-8'")
    start = text[:_SNIFFED_CHARACTERS]
    delimiter = max(DELIMITERS, key=lambda candidate: _delimiter_score(start, candidate))
    try:
        rows = _split(text, delimiter, remark_heads=remark_heads)
    except csv.Error as error:
        raise DataError(f"{path}: is not a CSV table: {error}") from error
    if '"' in text and any(row.spans_lines for row in rows):
        _check_quotes(path, text, delimiter)
    return rows


def _check_quotes(path: Path, text: str, delimiter: str) -> None:
    """A cell of several lines may come from a stray quote, which has then swallowed the rows after it."""
    lines, last_line = io.StringIO(text, newline="").readlines(), 0
    for row in split_rows(text, delimiter):
        if row.spans_lines:
            # Spaces after a closing quote do no harm.
            unpadded = re.sub('" +', '"', "".join(lines[last_line : row.line]))
            try:
                list(split_rows(unpadded, delimiter, strict=True))
            except csv.Error as error:
                problem = f"the row after line {last_line} has a stray quote"
                raise DataError(f"{path}: {problem}; remove or close it") from error
        last_line = row.line


def filled_columns(rows: Sequence[Row]) -> list[int]:
    """The columns in which any of the rows holds anything."""
    width = max((len(row.cells) for row in rows), default=0)
    return [column for column in range(width) if any(row.cell(column) for row in rows)]


def to_number(cell: str, decimal_mark: str = "") -> float | None:
    """None if it is no number. Without a decimal mark, either is taken, and thousands separators are not."""
    cell = cell.replace("−", "-")
    if decimal_mark and _GROUPED[decimal_mark].fullmatch(cell):
        cell = re.sub(rf"[^0-9+\-{decimal_mark}]", "", cell)
    if decimal_mark == "," and "." in cell:
        return None
    if decimal_mark != ".":
        cell = cell.replace(",", ".")
    return float(cell) if _NUMBER.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def read_numbers(path: Path, body: Sequence[Row], columns: Sequence[int]) -> Array:
    cells = [row.cell(column) for row in body for column in columns]
    decimal_mark = _decimal_mark(path, cells)
    values = [[_read_number(path, row, column, decimal_mark) for column in columns] for row in body]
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


def split_rows(text: str, delimiter: str, *, strict: bool = False, quoted: bool = True) -> Iterator[Row]:
    """Those that hold anything, with their cells stripped. `strict` raises `csv.Error` for a stray quote."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    for cells in reader:
        row = Row(reader.line_num, [cell.strip() for cell in cells])
        if row.filled:
            yield row


def _split(text: str, delimiter: str, *, remark_heads: bool = False) -> list[Row]:
    rows: list[Row] = []
    remark = NO_HEADER
    for row in split_rows(text, delimiter):
        if _REMARK.match(row.cells[0]):
            remark = row
            continue
        if remark_heads and not rows and _is_header_of(remark, row):
            first, *others = remark.cells
            rows.append(Row(remark.line, [first.removeprefix("#").strip() or "#", *others]))
        rows.append(row)
    return rows


def _is_header_of(remark: Row, row: Row) -> bool:
    """NumPy writes a header as a remark, and people head a column of row numbers with #."""
    is_as_wide = remark.filled == len(row.cells) > 1
    return is_as_wide and not any(map(is_number, remark.cells))


def _delimiter_score(text: str, delimiter: str) -> int:
    """How many rows it cuts into the same number of cells."""
    try:
        rows = _split(text, delimiter)
    except csv.Error:
        return -1
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if widths:
        return max(widths.values())
    # Commas that cut nothing are in quotes or remarks, as in a comma-separated table of one column.
    return 1 if delimiter == "," and "," in text else 0
