"""A file of sentences as a header and rows, whether it has one on each line, a table, or JSON Lines."""

import csv
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from qtquant.data.label_columns import is_label_heading
from qtquant.data.sentences.headings import is_text_heading
from qtquant.data.spreadsheet import DELIMITERS, NO_HEADER, Row, is_number, split_rows
from qtquant.data.text import read_text
from qtquant.errors import DataError
from qtquant.files import JSON_LINES_SUFFIXES

_MOST_BYTES = 64 << 20
_MOST_LINES = 1_000_000
_MOST_KEYS = 256
# The header is among the first rows, and the delimiter is judged by a few more.
_HEADER_ROWS, _JUDGED_ROWS = 10, 200
# For a table of one column, in which a spreadsheet quotes only its own delimiter.
_NO_DELIMITER = "\x1f"
_UNNAMED = Row(0, ["text"])


def read_header_and_rows(path: Path) -> tuple[Row, list[Row]]:
    text = read_text(path, _MOST_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > _MOST_LINES:
        raise DataError(f"{path}: has more lines than the limit of {_MOST_LINES:,}; a few hundred sentences will do")
    suffix = path.suffix.lower()
    if suffix in JSON_LINES_SUFFIXES or text.lstrip().startswith('{"'):
        return _from_json_lines(path, text)
    is_table = suffix in (".csv", ".tsv")
    starts = {delimiter: _first_rows(text, delimiter) for delimiter in DELIMITERS}
    delimiter, header = _find_header(starts, is_table=is_table)
    if is_table and header.filled == len(header.cells) == 1:
        delimiter = _NO_DELIMITER
    elif not header.cells:
        delimiter = _even_delimiter(path, text, starts, is_table=is_table)
    if not is_table and (not delimiter or len(header.cells) == 1):
        return _UNNAMED, [Row(number, [line]) for number, line in _lines(text) if number > header.line]

    rows = [row for row in _table_rows(path, text, delimiter) if row.line > header.line]
    if not header.cells and _looks_like_header(rows):
        header = rows.pop(0)
    # Files that were joined repeat their header, and a table from a chat ends in a fence.
    rows = [row for row in rows if row.cells not in (header.cells, ["```"])]
    _check_widths(path, header, rows, delimiter)
    return header, rows


def _lines(text: str) -> Iterator[tuple[int, str]]:
    # `splitlines` would also split at separators that a sentence may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, line.strip()


def _first_rows(text: str, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(islice(split_rows(text[: 1 << 20], delimiter), _JUDGED_ROWS))
    except csv.Error:
        # Reading the whole table names the line.
        return rows
    return rows


def _find_header(starts: dict[str, list[Row]], *, is_table: bool) -> tuple[str, Row]:
    """Sentences are full of commas and semicolons, so the header tells the delimiter, and the rows do not."""
    best, best_merit = ("", NO_HEADER), (0, 0)
    for delimiter, rows in starts.items():
        for row in rows[:_HEADER_ROWS]:
            known = _known_headings(row, rows)
            # In plain text, "Question, what now?" is a sentence, and so is a lone word below the first line.
            is_plain = delimiter != "\t" and known < min(row.filled, 2)
            if known and not is_table and (is_plain or (row.filled == 1 and row is not rows[0])):
                continue
            if known and (known, len(row.cells)) > best_merit:
                best, best_merit = (delimiter, row), (known, len(row.cells))
    return best


def _known_headings(row: Row, rows: Sequence[Row]) -> int:
    if any(map(is_number, row.cells)):
        return 0
    others = [other for other in rows if other.cells != row.cells]
    count = 0
    for column, cell in enumerate(row.cells):
        # A word that other rows have too is a value, such as a class named "question".
        if (is_text_heading(cell) or is_label_heading(cell)) and all(other.cell(column) != cell for other in others):
            count += 1
    return count


def _even_delimiter(path: Path, text: str, starts: dict[str, list[Row]], *, is_table: bool) -> str:
    """Without a known heading, the one that cuts all rows alike. Empty for plain text."""
    if all("\t" in line for _, line in islice(_lines(text), _JUDGED_ROWS)):
        return "\t"
    if not is_table:
        return ""
    for delimiter, rows in starts.items():
        widths = {len(row.cells) for row in rows}
        if len(widths) == 1 and widths != {1}:
            return delimiter
    if all(len(row.cells) == 1 for row in starts[","]):
        return _NO_DELIMITER
    raise DataError(
        f"{path}: its rows differ in their number of cells, and no column is headed 'text'; "
        "add that header, or name the file .txt if each line is a sentence"
    )


def _table_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    """Strictly, since a stray quote would otherwise swallow the rows after it."""
    rows: list[Row] = []
    try:
        rows.extend(split_rows(text, delimiter, strict=True))
    except csv.Error as error:
        if delimiter == "\t":
            # Most data sets with tabs quote nothing, so their quotes are part of the sentences.
            return list(split_rows(text, delimiter, quoted=False))
        raise DataError(
            f"{path}: the row after line {rows[-1].line if rows else 0} has a stray quote or an endless cell "
            f"({error}); put its sentence in quotes, and double those within it"
        ) from error
    return rows


def _looks_like_header(rows: Sequence[Row]) -> bool:
    """Whether the first row has a word above numbers, or only single words above sentences."""
    if len(rows) < 3 or any(map(is_number, rows[0].cells)):
        return False
    first, body = rows[0], rows[1:_JUDGED_ROWS]
    for column in range(len(first.cells)):
        cells = [row.cell(column) for row in body]
        if all(map(is_number, cells)):
            return True
    is_words = not any(" " in cell for cell in first.cells)
    return is_words and len(first.cells) > 1 and all(any(" " in cell for cell in row.cells) for row in body)


def _check_widths(path: Path, header: Row, rows: Sequence[Row], delimiter: str) -> None:
    width = max((column + 1 for column, cell in enumerate(header.cells) if cell), default=0)
    for row in rows if width else ():
        if any(row.cells[width:]):
            raise DataError(
                f"{path}: line {row.line} has more cells than the header; "
                f"put a sentence that holds {delimiter!r} in quotes"
            )


def _from_json_lines(path: Path, text: str) -> tuple[Row, list[Row]]:
    """The keys are the header. A line that is only a string is a sentence."""
    columns: dict[str, int] = {}
    rows = []
    for number, line in _lines(text):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large or too deep")
            raise DataError(
                f"{path}: line {number} is not valid JSON ({cause}); put one object on each line"
            ) from error
        record = {"text": record} if isinstance(record, str) else record
        if not isinstance(record, dict):
            raise DataError(f'{path}: line {number} is no object; write each line like {{"text": "…", "label": 1}}')
        cells = {columns.setdefault(key.strip().casefold(), len(columns)): value for key, value in record.items()}
        if len(columns) > _MOST_KEYS:
            raise DataError(f"{path}: has more keys than the limit of {_MOST_KEYS}")
        rows.append(Row(number, [_as_cell(cells.get(column)) for column in range(len(columns))]))
    return Row(0, list(columns)), [row for row in rows if row.filled]


def _as_cell(value: object) -> str:
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, as in a tweet that was cut, and no tokenizer takes that.
        return value.encode(errors="replace").decode().strip()
    return "" if value is None else json.dumps(value)
