"""Samples in a folder: images or `.npy` files, flat, in a subfolder a class, or with boxes or masks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.data.annotated.dataset import dataset_in, dataset_of
from qtquant.data.annotated.reading import read_dataset
from qtquant.data.decoding import decode_files
from qtquant.data.label_table import labels_from_table
from qtquant.data.labels import labels_from_folders
from qtquant.data.listing import list_files, top_folder, with_suffix
from qtquant.data.source import Noun, RawSamples, Wanted
from qtquant.data.splits import SPLIT_NAME, choose_split
from qtquant.errors import DataError
from qtquant.files import IMAGE_SUFFIXES, is_layer_report
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.progress import Progress
from qtquant.wording import listed


def read_folder(folder: Path, wanted: Wanted, progress: Progress, other_classes: Sequence[str] = ()) -> RawSamples:
    """Its images or, if it has none, its `.npy` files. `other_classes` are those of the set that it is a part of."""
    files = list_files(folder)
    if dataset := dataset_in(folder, files, measuring=wanted.measuring):
        return read_dataset(folder, dataset, wanted, progress)
    image_names = with_suffix(files, *IMAGE_SUFFIXES)
    names = image_names or with_suffix(files, ".npy")
    if not names:
        message = f"{folder}: has no images or .npy files"
        if sample_files := with_suffix(files, ".npz", ".csv", ".jsonl"):
            message += f"; did you mean {sample_files[0]} in it?"
        raise DataError(message)

    table = _find_label_table(folder, files)
    parts = {} if table else _parts_of(names)
    if split := choose_split(parts, measuring=wanted.measuring):
        # A rare class may be missing from one part, which must not shift the others' numbers.
        raw = read_folder(folder / parts[split], wanted, progress, _classes_in(parts.values(), names))
        return replace(raw, findings=(*_split_findings(folder, parts), *raw.findings))
    if table:
        labels = labels_from_table(table, names, wanted)
    else:
        labels = labels_from_folders(folder, names, wanted, other_classes)
    decoded = decode_files(folder, [folder / name for name in names], wanted, progress, are_images=bool(image_names))
    return RawSamples(
        columns={"x": decoded.column},
        labels=None if labels.indices is None else labels.indices[decoded.kept],
        truth=labels.truth(decoded.kept),
        frames=decoded.frames,
        names=[names[index] for index in decoded.kept],
        class_names=labels.class_names,
        noun=Noun.IMAGE if image_names else Noun.SAMPLE,
        findings=(*labels.findings, *decoded.findings),
        class_spellings=labels.spellings,
    )


def read_index(path: Path, wanted: Wanted, progress: Progress) -> RawSamples:
    """The images that a `data.yaml` or a COCO file lists."""
    return read_dataset(path, dataset_of(path, measuring=wanted.measuring), wanted, progress)


def _parts_of(files: Sequence[str]) -> dict[str, str]:
    """The subfolders that are parts of a split set, by their split. Empty if the subfolders are classes."""
    subfolders = dict.fromkeys(filter(None, map(top_folder, files)))
    parts = {match[1]: name for name in subfolders if (match := SPLIT_NAME.fullmatch(name.lower()))}
    holds_all = all(top_folder(file) in parts.values() for file in files)
    # Otherwise "train" and "test" may be classes, as "truck" is.
    is_split = holds_all or (len(parts) > 1 and (len(parts) == len(subfolders) or _classes_in(parts.values(), files)))
    return parts if is_split else {}


def _split_findings(folder: Path, parts: Mapping[str, str]) -> list[Finding]:
    if len(parts) == 1:
        return []
    splits = [choose_split(parts, measuring=measuring) for measuring in (False, True)]
    calibrating, measuring = (parts[split] for split in splits if split)
    text = f"{folder}: is a split set, which gives '{calibrating}' to calibrate on and '{measuring}' to measure on"
    return [Finding(Code.SPLIT_SET, text, Subject.samples(str(folder)), severity=Severity.NOTE)]


def _classes_in(parts: Collection[str], files: Sequence[str]) -> list[str]:
    classes: set[str] = set()
    for part in parts:
        subfolders = {top_folder(file.partition("/")[2]) for file in files if top_folder(file) == part} - {""}
        # A lone one, such as test/images, names no class.
        if len(subfolders) > 1:
            classes |= subfolders
    return sorted(classes)


def _find_label_table(folder: Path, files: Sequence[str]) -> Path | None:
    tables = [
        name for name in with_suffix(files, ".csv", ".tsv") if "/" not in name and not is_layer_report(folder / name)
    ]
    candidates = [name for name in tables if name.lower().startswith("label")] or tables
    if len(candidates) > 1:
        raise DataError(f"{folder}: has several tables ({listed(candidates)}); name the one with the labels labels.csv")
    return folder / candidates[0] if candidates else None
