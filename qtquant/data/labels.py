"""Labels, as class indices."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from qtquant.data.source import natural_key
from qtquant.data.spreadsheet import Row, read_rows, to_number
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array
from qtquant.wording import counted, listed

LABEL_HEADINGS = ("label", "labels", "y", "class", "target", "category")
# The index of a sample that has no label.
UNLABELLED = -(2**31)


def as_labels(values: Array, source: str) -> tuple[Array | None, dict[int, str], tuple[str, ...]]:
    """Indices, the names of their classes, and warnings; from integers, one-hot rows or names."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1 and values.dtype.kind in "US":
        names = [str(name, "utf-8", "replace") if isinstance(name, bytes) else str(name) for name in values]
        return *from_names(_one_spelling_each(names, source)), ()
    if values.dtype.kind in "fiub":
        whole = (
            np.isfinite(values).all()
            and (values == np.rint(values.astype(float))).all()
            and (np.abs(values.astype(float)) < 2**31).all()
        )
        if values.ndim == 1 and whole:
            return values.astype(np.int64), {}, ()
        if values.ndim == 2 and values.size and values.min() >= 0 and np.allclose(values.sum(1), 1, atol=1e-2):
            return values.argmax(1), {}, ()
    return None, {}, (f"{source}: the labels are neither class numbers nor one-hot rows, so top-1 is not measured",)


def _one_spelling_each(names: Sequence[str], source: str) -> list[str]:
    """A second spelling would count as a class of its own, and shift the numbers of those after it."""
    names, spellings = [normalize("NFC", name) for name in names], dict[str, str]()
    for name in dict.fromkeys(names):
        # Single letters are classes in their own right, whatever their case.
        key = normalize("NFKC", name).casefold().strip(" .") if len(name) > 1 else name
        if spellings.setdefault(key, name) != name:
            raise DataError(
                f"{source}: the labels '{spellings[key]}' and '{name}' look like one class; spell them alike"
            )
    return names


def from_names(names: Sequence[str]) -> tuple[Array, dict[int, str]]:
    """Names that are all numbers are those classes. Others count from 0 in alphabetical order, as in Keras."""
    if all(name.isascii() and name.isdigit() and len(name) < 10 for name in names):
        return np.array([int(name) for name in names], np.int64), {}
    classes = {name: index for index, name in enumerate(sorted(set(names)))}
    return np.array([classes[name] for name in names], np.int64), dict(enumerate(classes))


def _spellings(name: str) -> list[str]:
    path = PurePosixPath(normalize("NFC", name.replace("\\", "/")).casefold())
    return [str(path), path.name, path.stem]


def labels_from_table(path: Path, files: Sequence[str]) -> tuple[Array | None, dict[int, str], tuple[str, ...]]:
    """From a table with a column of file names, and beside it a column of labels or one-hot columns."""
    places: dict[str, int] = {}
    for index, file in enumerate(files):
        for spelling in dict.fromkeys(_spellings(file)):
            places[spelling] = -1 if spelling in places else index

    def find(cell: str) -> int:
        return next((places[spelling] for spelling in _spellings(cell)[:2] if spelling in places), -1) if cell else -1

    rows = read_rows(path)
    width = max((len(row.cells) for row in rows), default=0)
    # Files named by number could be mistaken for their labels, so the column must name different files.
    key = max(range(width), key=lambda at: len({find(row.cell(at)) for row in rows} - {-1}), default=0)
    named = [row for row in rows if find(row.cell(key)) >= 0]
    if not named:
        raise DataError(f"{path}: no column names the files beside it, such as '{files[0]}'")
    above = [row for row in rows if row.line < named[0].line and sum(map(bool, row.cells)) > 1]
    columns = _label_columns(path, named, above[-1] if above else None, key)
    values, class_names, warnings = as_labels(_cells(path, named, columns), str(path))
    if values is None:
        return None, {}, warnings
    if len(columns) > 1 and above:
        class_names = {index: above[-1].cell(column) for index, column in enumerate(columns)}
    labels = np.full(len(files), UNLABELLED)
    for row, value in zip(named, values, strict=True):
        if labels[place := find(row.cell(key))] not in (UNLABELLED, value):
            raise DataError(f"{path}: line {row.line} gives '{files[place]}' a second, different label")
        labels[place] = value
    return labels, class_names, _unlabelled(path, files, labels)


def _label_columns(path: Path, rows: Sequence[Row], header: Row | None, key: int) -> list[int]:
    width = max(len(row.cells) for row in rows)
    columns = [at for at in range(width) if at != key and any(row.cell(at) for row in rows)]
    headed = [at for at in columns if header and header.cell(at).casefold() in LABEL_HEADINGS]
    if len(headed) == 1 or len(columns) == 1:
        return headed or columns
    if not columns or not all(to_number(row.cell(at)) in (0, 1) for row in rows for at in columns):
        raise DataError(f"{path}: it is unclear which column holds the labels; head it 'label'")
    return columns


def _cells(path: Path, rows: Sequence[Row], columns: Sequence[int]) -> Array:
    if blank := next((row for row in rows if not all(map(row.cell, columns))), None):
        raise DataError(f"{path}: line {blank.line} has no label")
    numbers = [[to_number(row.cell(at)) for at in columns] for row in rows]
    textual = [row for row, values in zip(rows, numbers, strict=True) if None in values]
    if not textual:
        return np.array(numbers, float)
    if 2 * len(textual) < len(rows):
        raise DataError(f"{path}: line {textual[0].line} has '{textual[0].cell(columns[0])}' among numeric labels")
    return np.array([row.cell(columns[0]) for row in rows])


def _unlabelled(path: Path, files: Sequence[str], labels: Array) -> tuple[str, ...]:
    missing = [file for file, label in zip(files, labels, strict=True) if label == UNLABELLED]
    if not missing:
        return ()
    return (f"{path}: {counted(len(missing), 'file')} without a label, left out of top-1: {listed(missing)}",)


def labels_from_folders(files: Sequence[str]) -> tuple[Array | None, Mapping[int, str], tuple[str, ...]]:
    folders = [file.partition("/")[0] if "/" in file else "" for file in files]
    if len(set(folders)) < 2:
        return None, {}, ()
    inside = [index for index, folder in enumerate(folders) if folder]
    labels = np.full(len(files), UNLABELLED)
    labels[inside], class_names = from_names([folders[index] for index in inside])
    warnings = _unlabelled(Path("outside the class folders"), files, labels)
    if class_names and list(class_names.values()) != sorted(class_names.values(), key=natural_key):
        warnings += (f"the class folders count in alphabetical order, as in Keras: {listed(class_names.values())}",)
    return labels, class_names, warnings
