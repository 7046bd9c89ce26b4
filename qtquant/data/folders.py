"""Samples in a folder: images or `.npy` files, flat, in a subfolder a class, or with boxes or masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.data.annotated.dataset import dataset_in, dataset_of
from qtquant.data.annotated.reading import read_dataset
from qtquant.data.decoding import decode_files
from qtquant.data.label_table import labels_from_table
from qtquant.data.labels import labels_from_folders
from qtquant.data.listing import list_files, with_suffix
from qtquant.data.source import Noun, RawSamples, Wanted
from qtquant.data.splits import SPLIT_NAME, choose_split
from qtquant.errors import DataError
from qtquant.files import IMAGE_SUFFIXES, is_layer_report
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.progress import Progress
from qtquant.wording import listed


def read_folder(folder: Path, wanted: Wanted, progress: Progress) -> RawSamples:
    """Its images or, if it has none, its `.npy` files."""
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
    if not table and (part := _part_to_read(names, measuring=wanted.measuring)):
        raw = read_folder(folder / part, wanted, progress)
        text = f"{folder}: is a split set, of which '{part}' {'measures' if wanted.measuring else 'calibrates'}"
        note = Finding(Code.UNUSED_SAMPLES, text, Subject.samples(str(folder)), severity=Severity.NOTE)
        return replace(raw, findings=(note, *raw.findings))
    labels = labels_from_table(table, names, wanted) if table else labels_from_folders(folder, names, wanted)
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


def _part_to_read(files: Sequence[str], *, measuring: bool) -> str | None:
    """The subfolder for this role, if the subfolders are splits and no classes."""
    subfolders = dict.fromkeys(file.partition("/")[0] for file in files)
    by_split = {}
    for name in subfolders:
        if match := SPLIT_NAME.fullmatch(name.lower()):
            by_split[match[1]] = name
    # A lone "train" beside other folders is a class, as a "truck" is.
    if len(by_split) < min(len(subfolders), 2):
        return None
    split = choose_split(by_split, measuring=measuring)
    return by_split[split] if split else None


def _find_label_table(folder: Path, files: Sequence[str]) -> Path | None:
    tables = [
        name for name in with_suffix(files, ".csv", ".tsv") if "/" not in name and not is_layer_report(folder / name)
    ]
    candidates = [name for name in tables if name.lower().startswith("label")] or tables
    if len(candidates) > 1:
        raise DataError(f"{folder}: has several tables ({listed(candidates)}); name the one with the labels labels.csv")
    return folder / candidates[0] if candidates else None
