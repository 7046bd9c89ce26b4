"""Labels, as class indices and as numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from qtquant.data.column import Column
from qtquant.data.listing import top_folder
from qtquant.data.ordering import natural_key
from qtquant.data.source import Wanted
from qtquant.data.truth import Truth
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import ClassOrder
from qtquant.wording import counted, listed

# The index of a sample that has no label.
UNLABELLED = -(2**31)


@dataclass(frozen=True)
class Labels:
    # A class index for each sample. None if the labels are no classes.
    indices: Array | None = None
    # As they were given, if they are numbers.
    values: Array | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    # How each class index was written, be it a name or a number. Empty for one-hot rows.
    spellings: Mapping[int, str] = field(default_factory=dict)

    def scattered(self, positions: Array, count: int) -> Labels:
        """The labels of `count` samples, of which these are at `positions` and the others have none."""
        indices = values = None
        if self.indices is not None:
            indices = np.full(count, UNLABELLED)
            indices[positions] = self.indices
        if self.values is not None:
            values = np.full((count, *self.values.shape[1:]), np.nan)
            values[positions] = self.values
        return replace(self, indices=indices, values=values)

    def truth(self, kept: Sequence[int] | slice = slice(None)) -> Truth:
        return Truth(None if self.values is None else Column.of(self.values[kept]))


def class_numbers(spellings: Mapping[int, str], order: ClassOrder) -> dict[int, int]:
    """For each class index, the one that its spelling gets in that order."""
    if order == "auto" and are_numerals(spellings.values()):
        return {index: int(spelling) for index, spelling in spellings.items()}
    if order == "natural":
        ordered = sorted(spellings, key=lambda index: natural_key(spellings[index].casefold()))
    else:
        ordered = sorted(spellings, key=spellings.__getitem__)
    return {index: place for place, index in enumerate(ordered)}


def renumbered(indices: Array, numbers: Mapping[int, int]) -> Array:
    return np.array([numbers.get(index, index) for index in indices.tolist()], np.int64)


def labels_from_array(values: Array, origin: str) -> Labels:
    """From class names or numbers. Whole numbers and one-hot rows are classes too; the task takes which it needs."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1 and values.dtype.kind in "US":
        names = [normalize("NFC", _as_text(value)) for value in values]
        _check_spellings(names, origin)
        return _labels_from_names(names)
    if values.dtype.kind not in "fiub":
        text = f"{origin}: the labels are neither numbers nor a name for each sample, so they are not used"
        return Labels(findings=(Finding(Code.UNUSABLE_LABELS, text, Subject.samples(origin)),))
    # NaN is how an array leaves a label empty.
    known = ~np.isnan(values)
    if values.ndim == 1 and known.any() and _are_class_numbers(values[known]):
        indices = np.full(len(values), UNLABELLED, np.int64)
        indices[known] = values[known]
        return Labels(indices, values, spellings={index: str(index) for index in np.unique(indices[known]).tolist()})
    return Labels(values.argmax(axis=1) if values.ndim == 2 and _are_one_hot(values) else None, values)


def labels_from_folders(folder: Path, files: Sequence[str], wanted: Wanted, other_classes: Sequence[str]) -> Labels:
    """Each file's class is the subfolder that it lies in. `files` are relative to `folder`.

    `other_classes` are counted too, though they may have no subfolder here.
    """
    subfolders = list(map(top_folder, files))
    if len(set(subfolders)) < 2 and subfolders[0] not in other_classes:
        return Labels()
    classes = _labels_from_names([*subfolders, *other_classes])
    assert classes.indices is not None
    classes = replace(classes, indices=classes.indices[: len(files)])

    subject = Subject.samples(str(folder))
    findings = unlabelled_findings(files, classes, "outside the class folders", subject)
    names = list(classes.class_names.values())
    if wanted.settings.class_order == "auto" and not wanted.class_names and names != sorted(names, key=natural_key):
        text = f"the class folders count in alphabetical order, as in Keras: {listed(names)}"
        findings += (Finding(Code.CLASS_ORDER, text, subject),)
    return replace(classes, findings=findings)


def unlabelled_findings(
    names: Iterable[str], labels: Labels, where: str, subject: Subject, noun: str = "file"
) -> tuple[Finding, ...]:
    """One finding that names the samples without a label, or none if all have one or none has."""
    if labels.indices is not None:
        lacking = labels.indices == UNLABELLED
    elif labels.values is not None:
        lacking = np.isnan(labels.values).reshape(len(labels.values), -1).all(1)
    else:
        return ()
    missing = [name for name, lacks in zip(names, lacking, strict=True) if lacks]
    if not missing:
        return ()
    text = f"{where}: {counted(len(missing), noun)} without a label, left out of the score: {listed(missing)}"
    return (Finding(Code.UNLABELLED_SAMPLES, text, subject),)


def are_numerals(names: Iterable[str]) -> bool:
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


def _labels_from_names(cells: Sequence[str]) -> Labels:
    """Names that are all numbers are those classes. Others count from 0 in alphabetical order, as in Keras."""
    names = list(filter(None, cells))
    if are_numerals(names):
        labels = Labels(np.array(list(map(int, names)), np.int64), spellings={int(name): name for name in names})
    else:
        class_names = dict(enumerate(sorted(set(names))))
        index_of = {name: index for index, name in class_names.items()}
        indices = np.array([index_of[name] for name in names], np.int64)
        labels = Labels(indices, class_names=class_names, spellings=class_names)
    return labels.scattered(np.flatnonzero(list(map(bool, cells))), len(cells))
