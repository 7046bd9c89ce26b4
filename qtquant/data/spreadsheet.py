"""CSV, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import webencodings  # type: ignore[import-untyped]

from qtquant.errors import DataError

# The first wins a tie. Commas come last, since they may be decimal marks.
_DELIMITERS = ("\t", ";", "|", ",")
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


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything but a remark, with their cells stripped."""
    try:
        # A byte order mark overrides the encoding given here.
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from error
    start = text[:_SNIFFED_CHARACTERS]
    delimiter = max(_DELIMITERS, key=lambda candidate: _delimiter_score(start, candidate))
    try:
        return _split(text, delimiter)
    except csv.Error as error:
        raise DataError(f"{path}: is not a CSV table: {error}") from error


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


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells) and not _REMARK.match(row.cells[0])]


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
