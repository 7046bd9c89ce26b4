"""Labels, as class indices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from qtquant.data.ordering import natural_key
from qtquant.data.spreadsheet import Row, to_number
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import ClassOrder
from qtquant.wording import counted, listed

# The index of a sample that has no label.
UNLABELLED = -(2**31)
# The surest first: a "category" or a "y" may well be something that the model takes.
_LABEL_HEADINGS = ("label", "labels", "target", "class", "category", "y")


@dataclass(frozen=True)
class Labels:
    # A class index for each sample. None: there are no labels, or none that can be used.
    indices: Array | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    # How each class index was written, be it a name or a number. Empty for one-hot rows.
    spellings: Mapping[int, str] = field(default_factory=dict)


def is_label_heading(cell: str) -> bool:
    return cell.casefold() in _LABEL_HEADINGS


def label_columns(header: Row, path: Path) -> list[int]:
    """The columns that are headed like labels, the surest first."""
    headings = [cell.casefold() for cell in header.cells]
    columns = [column for column, heading in enumerate(headings) if heading in _LABEL_HEADINGS]
    columns.sort(key=lambda column: _LABEL_HEADINGS.index(headings[column]))
    if columns and headings[columns[0]] != "y" and headings.count(headings[columns[0]]) > 1:
        raise DataError(f"{path}: several columns are headed '{header.cell(columns[0])}'; rename all but one")
    return columns


def labels_from_column(path: Path, rows: Sequence[Row], column: int) -> Labels:
    """From class numbers or names. A row whose cell is empty has no label."""
    labelled = [row for row in rows if row.cell(column)]
    if not labelled:
        text = f"{path}: the column of labels is empty, so top-1 is not measured"
        return Labels(findings=(Finding(Code.UNUSABLE_LABELS, text, Subject.samples(str(path))),))
    cells = [row.cell(column) for row in labelled]
    numbers = [to_number(cell) for cell in cells]
    if 0 < 2 * numbers.count(None) < len(cells):
        stray = labelled[numbers.index(None)]
        raise DataError(f"{path}: line {stray.line} has '{stray.cell(column)}' among numeric labels")
    labels = labels_from_array(np.array(cells if None in numbers else numbers), str(path))
    return _with_gaps(labels, [bool(row.cell(column)) for row in rows])


def class_numbers(spellings: Mapping[int, str], order: ClassOrder) -> dict[int, int]:
    """For each class index, the one that its spelling gets in that order."""
    if order == "auto" and _are_numerals(spellings.values()):
        return {index: int(spelling) for index, spelling in spellings.items()}
    if order == "natural":
        ordered = sorted(spellings, key=lambda index: natural_key(spellings[index].casefold()))
    else:
        ordered = sorted(spellings, key=spellings.__getitem__)
    return {index: place for place, index in enumerate(ordered)}


def renumbered(indices: Array, numbers: Mapping[int, int]) -> Array:
    return np.array([numbers.get(index, index) for index in indices.tolist()], np.int64)


def labels_from_array(values: Array, origin: str) -> Labels:
    """From class numbers, one-hot rows or class names. Anything else gives no indices, and a finding."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1 and values.dtype.kind in "US":
        names = [normalize("NFC", _as_text(value)) for value in values]
        _check_spellings(names, origin)
        return _with_gaps(_labels_from_names(list(filter(None, names))), list(map(bool, names)))
    if values.dtype.kind in "fiub":
        if values.ndim == 1 and _are_class_numbers(values):
            indices = values.astype(np.int64)
            return Labels(indices, spellings={index: str(index) for index in np.unique(indices).tolist()})
        if values.ndim == 2 and _are_one_hot(values):
            return Labels(values.argmax(axis=1))
    text = f"{origin}: the labels are neither class numbers nor one-hot rows, so top-1 is not measured"
    return Labels(findings=(Finding(Code.UNUSABLE_LABELS, text, Subject.samples(origin)),))


def labels_from_folders(folder: Path, files: Sequence[str], order: ClassOrder) -> Labels:
    """Each file's class is the subfolder that it lies in. `files` are relative to `folder`."""
    subfolders = [file.partition("/")[0] if "/" in file else "" for file in files]
    if len(set(subfolders)) < 2:
        return Labels()
    classes = _with_gaps(_labels_from_names(list(filter(None, subfolders))), list(map(bool, subfolders)))
    assert classes.indices is not None

    subject = Subject.samples(str(folder))
    findings = unlabelled_findings(files, classes.indices, "outside the class folders", subject)
    names = list(classes.class_names.values())
    if order == "auto" and names != sorted(names, key=natural_key):
        text = f"the class folders count in alphabetical order, as in Keras: {listed(names)}"
        findings += (Finding(Code.CLASS_ORDER, text, subject),)
    return replace(classes, findings=findings)


def unlabelled_findings(
    names: Iterable[str], indices: Array, where: str, subject: Subject, noun: str = "file"
) -> tuple[Finding, ...]:
    """One finding that names the samples without a label, or none if all have one."""
    missing = [name for name, index in zip(names, indices, strict=True) if index == UNLABELLED]
    if not missing:
        return ()
    text = f"{where}: {counted(len(missing), noun)} without a label, left out of top-1: {listed(missing)}"
    return (Finding(Code.UNLABELLED_SAMPLES, text, subject),)


def _with_gaps(labels: Labels, labelled: Sequence[bool]) -> Labels:
    """From the labels of those samples that have one, the labels of all."""
    if labels.indices is None:
        return labels
    indices = np.full(len(labelled), UNLABELLED)
    indices[np.flatnonzero(labelled)] = labels.indices
    return replace(labels, indices=indices)


def _are_numerals(names: Iterable[str]) -> bool:
    return all(name.isascii() and name.isdigit() and len(name) < 10 for name in names)


def _as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _are_class_numbers(values: Array) -> bool:
    reals = values.astype(float)
    return bool(np.isfinite(values).all() and (values == np.rint(reals)).all() and (np.abs(reals) < 2**31).all())


def _are_one_hot(rows: Array) -> bool:
    """Smoothed labels and probabilities count too."""
    return bool(rows.size and rows.min() >= 0 and np.allclose(rows.sum(axis=1), 1, atol=1e-2))


def _check_spellings(names: Sequence[str], origin: str) -> None:
    """A second spelling would count as a class of its own, and shift the numbers of those after it."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        # Single letters are classes in their own right, whatever their case.
        key = normalize("NFKC", name).casefold().strip(" .") if len(name) > 1 else name
        if key in spellings:
            raise DataError(
                f"{origin}: the labels '{spellings[key]}' and '{name}' look like one class; spell them alike"
            )
        spellings[key] = name


def _labels_from_names(names: Sequence[str]) -> Labels:
    """Names that are all numbers are those classes. Others count from 0 in alphabetical order, as in Keras."""
    if _are_numerals(names):
        return Labels(np.array([int(name) for name in names], np.int64), spellings={int(name): name for name in names})
    class_names = dict(enumerate(sorted(set(names))))
    index_of = {name: index for index, name in class_names.items()}
    return Labels(np.array([index_of[name] for name in names], np.int64), class_names, spellings=class_names)
