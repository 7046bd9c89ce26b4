"""The labels of a folder's files, from a table that lies beside them."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from qtquant.data.labels import UNLABELLED, Labels, is_label_heading, labels_from_array, unlabelled_findings
from qtquant.data.spreadsheet import Row, filled_columns, read_rows, to_number
from qtquant.errors import DataError
from qtquant.findings import Subject
from qtquant.numerics.arrays import Array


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
    labels = labels_from_array(_label_values(path, rows, columns), str(path))
    if labels.indices is None:
        return labels
    class_names = labels.class_names
    if header and len(columns) > 1:
        class_names = {index: header.cell(column) for index, column in enumerate(columns)}

    indices = np.full(len(files), UNLABELLED)
    for row, position, index in zip(rows, positions, labels.indices, strict=True):
        if indices[position] not in (UNLABELLED, index):
            raise DataError(f"{path}: line {row.line} gives '{files[position]}' a second, different label")
        indices[position] = index
    return Labels(indices, class_names, unlabelled_findings(files, indices, str(path), Subject.samples(str(path))))


def _file_column(rows: Sequence[Row], file_index: _FileIndex) -> int:
    """The column that names the most different files. Labels can name files too, where those are named by number."""

    def files_named(column: int) -> int:
        return len({file_index.find(row.cell(column)) for row in rows} - {None})

    width = max((len(row.cells) for row in rows), default=0)
    return max(range(width), key=files_named, default=0)


def _label_columns(path: Path, rows: Sequence[Row], header: Row | None, file_column: int) -> list[int]:
    """The one column of labels, or all the one-hot columns."""
    columns = [column for column in filled_columns(rows) if column != file_column]
    headed = [column for column in columns if header and is_label_heading(header.cell(column))]
    if len(headed) == 1:
        return headed
    if len(columns) == 1:
        return columns
    if columns and all(_holds_zeros_and_ones(rows, column) for column in columns):
        return columns
    raise DataError(f"{path}: it is unclear which column holds the labels; head it 'label'")


def _holds_zeros_and_ones(rows: Sequence[Row], column: int) -> bool:
    return all(to_number(row.cell(column)) in (0, 1) for row in rows)


def _label_values(path: Path, rows: Sequence[Row], columns: Sequence[int]) -> Array:
    """A row of numbers for each row of the table, or a class name."""
    numbers = []
    textual_rows = []
    for row in rows:
        cells = [row.cell(column) for column in columns]
        if not all(cells):
            raise DataError(f"{path}: line {row.line} has no label")
        numbers.append([to_number(cell) for cell in cells])
        if None in numbers[-1]:
            textual_rows.append(row)
    if not textual_rows:
        return np.array(numbers, float)
    if 2 * len(textual_rows) < len(rows):
        stray = textual_rows[0]
        raise DataError(f"{path}: line {stray.line} has '{stray.cell(columns[0])}' among numeric labels")
    return np.array([row.cell(columns[0]) for row in rows])
