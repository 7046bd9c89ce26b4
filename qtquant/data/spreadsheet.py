"""CSV, as spreadsheets save it."""

import codecs
import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from qtquant.errors import DataError

_DELIMITERS = ("\t", ";", "|", ",")
# Not every cell that starts with # is one: a spreadsheet writes #DIV/0! and #N/A.
_REMARK = re.compile(r"#(\s|$)|sep=")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?(inf|infinity|nan)", re.IGNORECASE)
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{group}' \xa0\u202f][0-9]{{3}})+(\{mark}[0-9]*)?")
    for mark, group in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, with their cells stripped."""
    content = path.read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from error
    try:
        return _split(text, max(_DELIMITERS, key=lambda delimiter: _support(text[: 1 << 20], delimiter)))
    except csv.Error as error:
        raise DataError(f"{path}: is not a CSV table: {error}") from error


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row.cells) and not _REMARK.match(row.cells[0])]


def _support(text: str, delimiter: str) -> int:
    """How many rows it cuts into the same number of cells. Commas come last, since they may be decimal marks."""
    try:
        widths = Counter(len(row.cells) for row in _split(text, delimiter) if len(row.cells) > 1)
    except csv.Error:
        return -1
    return max(widths.values(), default=0) + (delimiter == "," and not widths and delimiter in text)


def to_number(cell: str, mark: str = "") -> float | None:
    """`mark` is the decimal mark. Without one, either is taken."""
    cell = cell.replace("−", "-")
    if mark and _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^0-9+\-{mark}]", "", cell)
    if mark == "," and "." in cell:
        return None
    cell = cell if mark == "." else cell.replace(",", ".")
    return float(cell) if _NUMBER.fullmatch(cell) else None
