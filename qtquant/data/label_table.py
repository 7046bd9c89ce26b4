"""The labels of a folder's files, from a table that lies beside them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qtquant.data.label_columns import label_columns, labels_from_columns, named_columns
from qtquant.data.labels import Labels, unlabelled_findings
from qtquant.data.listing import FileIndex
from qtquant.data.source import Wanted
from qtquant.data.spreadsheet import NO_HEADER, Row, filled_columns, is_number, read_rows, to_number
from qtquant.errors import DataError
from qtquant.findings import Subject


def labels_from_table(path: Path, files: Sequence[str], wanted: Wanted) -> Labels:
    """From a table with a column of file names, and beside it one or more columns of labels."""
    all_rows = read_rows(path)
    file_index = FileIndex(files)
    file_column = _file_column(all_rows, file_index)
    rows = []
    positions = []
    for row in all_rows:
        position = file_index.find(row.cell(file_column))
        if position is not None:
            rows.append(row)
            positions.append(position)
    if not rows:
        raise DataError(f"{path}: no column names the files beside it, such as '{files[0]}'")

    # A title fills one cell, and a header several.
    headers = [row for row in all_rows if row.line < rows[0].line and row.filled > 1]
    header = headers[-1] if headers else NO_HEADER
    columns = _label_columns(path, rows, header, file_column, wanted)
    by_file = _one_row_each(path, rows, positions, columns, files)
    labels = labels_from_columns(path, list(by_file.values()), header, columns, wanted)
    labels = labels.scattered(np.array(list(by_file)), len(files))
    findings = unlabelled_findings(files, labels, str(path), Subject.samples(str(path)))
    return replace(labels, findings=(*labels.findings, *findings))


def _one_row_each(
    path: Path, rows: Sequence[Row], positions: Sequence[int], columns: Sequence[int], files: Sequence[str]
) -> dict[int, Row]:
    """By the file's position. A file may be listed again, with the same label or with none."""

    def label(row: Row) -> list[float | str]:
        return [_comparable(cell) for cell in map(row.cell, columns) if cell]

    by_file: dict[int, Row] = {}
    for row, position in zip(rows, positions, strict=True):
        earlier = by_file.setdefault(position, row)
        if not label(earlier):
            by_file[position] = row
        elif label(row) not in ([], label(earlier)):
            raise DataError(f"{path}: line {row.line} gives '{files[position]}' a second, different label")
    return by_file


def _comparable(cell: str) -> float | str:
    number = to_number(cell)
    return cell if number is None else number


def _file_column(rows: Sequence[Row], file_index: FileIndex) -> int:
    """The column that names the most different files. Labels can name files too, where those are named by number."""

    def files_named(column: int) -> int:
        return len({file_index.find(row.cell(column)) for row in rows} - {None})

    width = max((len(row.cells) for row in rows), default=0)
    return max(range(width), key=files_named, default=0)


def _label_columns(path: Path, rows: Sequence[Row], header: Row, file_column: int, wanted: Wanted) -> list[int]:
    """The one column of labels, or one for each class, or one for each of the model's values."""
    if wanted.settings.label_columns:
        return named_columns(path, header, wanted.settings.label_columns)
    columns = [column for column in filled_columns(rows) if column != file_column]
    headed = [column for column in label_columns(header, path) if column != file_column]
    cells = [row.cell(column) for row in rows for column in columns]
    are_the_values = len(columns) in wanted.output_sizes and all(map(is_number, filter(None, cells)))
    # Beside an x, a y is a coordinate.
    if headed and not (are_the_values and header.cell(headed[0]).casefold() == "y"):
        return headed[:1]
    if len(columns) == 1 or are_the_values or (columns and all(to_number(cell) in (0, 1) for cell in cells)):
        return columns
    raise DataError(f"{path}: it is unclear which column holds the labels; head it 'label', or set data.label_columns")
