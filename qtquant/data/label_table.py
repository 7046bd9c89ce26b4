"""The labels of a folder's files, from a table that lies beside them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from qtquant.data.labels import (
    UNLABELLED,
    Labels,
    label_columns,
    labels_from_array,
    labels_from_column,
    unlabelled_findings,
)
from qtquant.data.spreadsheet import Row, filled_columns, read_rows, to_number
from qtquant.errors import DataError
from qtquant.findings import Subject


class _FileIndex:
    """Finds a file by its path, its name or its stem, in any case."""

    def __init__(self, files: Sequence[str]) -> None:
        # None marks a spelling that several files share.
        self._positions: dict[str, int | None] = {}
        for position, file in enumerate(files):
            path = self._normalized(file)
            for spelling in {str(path), path.name, path.stem}:
                self._positions[spelling] = None if spelling in self._positions else position

    def find(self, cell: str) -> int | None:
        """The position of the one file that the cell names."""
        if not cell:
            return None
        path = self._normalized(cell)
        if str(path) in self._positions:
            return self._positions[str(path)]
        return self._positions.get(path.name)

    @staticmethod
    def _normalized(name: str) -> PurePosixPath:
        return PurePosixPath(normalize("NFC", name.replace("\\", "/")).casefold())


def labels_from_table(path: Path, files: Sequence[str]) -> Labels:
    """From a table with a column of file names, and beside it a column of labels or one-hot columns."""
    all_rows = read_rows(path)
    file_index = _FileIndex(files)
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
    header = headers[-1] if headers else None
    columns = _label_columns(path, rows, header, file_column)
    if len(columns) == 1:
        labels = labels_from_column(path, rows, columns[0])
    else:
        labels = _one_hot_labels(path, rows, header, columns)
    if labels.indices is None:
        return labels

    indices = np.full(len(files), UNLABELLED)
    for row, position, index in zip(rows, positions, labels.indices, strict=True):
        if index == UNLABELLED:
            continue
        if indices[position] not in (UNLABELLED, index):
            raise DataError(f"{path}: line {row.line} gives '{files[position]}' a second, different label")
        indices[position] = index
    findings = unlabelled_findings(files, indices, str(path), Subject.samples(str(path)))
    return replace(labels, indices=indices, findings=findings)


def _file_column(rows: Sequence[Row], file_index: _FileIndex) -> int:
    """The column that names the most different files. Labels can name files too, where those are named by number."""

    def files_named(column: int) -> int:
        return len({file_index.find(row.cell(column)) for row in rows} - {None})

    width = max((len(row.cells) for row in rows), default=0)
    return max(range(width), key=files_named, default=0)


def _label_columns(path: Path, rows: Sequence[Row], header: Row | None, file_column: int) -> list[int]:
    """The one column of labels, or all the one-hot columns."""
    columns = [column for column in filled_columns(rows) if column != file_column]
    headed = [column for column in label_columns(header, path) if column != file_column] if header else []
    if headed:
        return headed[:1]
    if len(columns) == 1:
        return columns
    if columns and all(_holds_zeros_and_ones(rows, column) for column in columns):
        return columns
    raise DataError(f"{path}: it is unclear which column holds the labels; head it 'label'")


def _holds_zeros_and_ones(rows: Sequence[Row], column: int) -> bool:
    return all(to_number(row.cell(column)) in (0, 1) for row in rows)


def _one_hot_labels(path: Path, rows: Sequence[Row], header: Row | None, columns: Sequence[int]) -> Labels:
    labels = labels_from_array(
        np.array([[to_number(row.cell(column)) for column in columns] for row in rows]), str(path)
    )
    if header is None or labels.indices is None:
        return labels
    return replace(labels, class_names={index: header.cell(column) for index, column in enumerate(columns)})
