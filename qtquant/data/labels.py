"""Labels, as class indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np

from qtquant.data.ordering import natural_key
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.numerics.arrays import Array
from qtquant.wording import counted, listed

# The index of a sample that has no label.
UNLABELLED = -(2**31)
_LABEL_HEADINGS = ("label", "labels", "y", "class", "target", "category")


@dataclass(frozen=True)
class Labels:
    # A class index for each sample. None: there are no labels, or none that can be used.
    indices: Array | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


def is_label_heading(cell: str) -> bool:
    return cell.casefold() in _LABEL_HEADINGS


def labels_from_array(values: Array, origin: str) -> Labels:
    """From class numbers, one-hot rows or class names. Anything else gives no indices, and a finding."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1 and values.dtype.kind in "US":
        names = [normalize("NFC", _as_text(value)) for value in values]
        _check_spellings(names, origin)
        return _labels_from_names(names)
    if values.dtype.kind in "fiub":
        if values.ndim == 1 and _are_class_numbers(values):
            return Labels(values.astype(np.int64))
        if values.ndim == 2 and _are_one_hot(values):
            return Labels(values.argmax(axis=1))
    text = f"{origin}: the labels are neither class numbers nor one-hot rows, so top-1 is not measured"
    return Labels(findings=(Finding(Code.UNUSABLE_LABELS, text, Subject.samples(origin)),))


def labels_from_folders(folder: Path, files: Sequence[str]) -> Labels:
    """Each file's class is the subfolder that it lies in. `files` are relative to `folder`."""
    subfolders = [file.partition("/")[0] if "/" in file else "" for file in files]
    if len(set(subfolders)) < 2:
        return Labels()
    inside = [position for position, subfolder in enumerate(subfolders) if subfolder]
    classes = _labels_from_names([subfolders[position] for position in inside])
    indices = np.full(len(files), UNLABELLED)
    indices[inside] = classes.indices

    subject = Subject.samples(str(folder))
    findings = unlabelled_findings(files, indices, "outside the class folders", subject)
    names = list(classes.class_names.values())
    if names != sorted(names, key=natural_key):
        text = f"the class folders count in alphabetical order, as in Keras: {listed(names)}"
        findings += (Finding(Code.CLASS_ORDER, text, subject),)
    return Labels(indices, classes.class_names, findings)


def unlabelled_findings(files: Sequence[str], indices: Array, where: str, subject: Subject) -> tuple[Finding, ...]:
    """One finding that names the files without a label, or none if all have one."""
    missing = [file for file, index in zip(files, indices, strict=True) if index == UNLABELLED]
    if not missing:
        return ()
    text = f"{where}: {counted(len(missing), 'file')} without a label, left out of top-1: {listed(missing)}"
    return (Finding(Code.UNLABELLED_SAMPLES, text, subject),)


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
    if all(name.isascii() and name.isdigit() and len(name) < 10 for name in names):
        return Labels(np.array([int(name) for name in names], np.int64))
    class_names = dict(enumerate(sorted(set(names))))
    index_of = {name: index for index, name in class_names.items()}
    return Labels(np.array([index_of[name] for name in names], np.int64), class_names)
