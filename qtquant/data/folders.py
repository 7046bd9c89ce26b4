"""Samples in a folder: images or `.npy` files, flat or one subfolder a class."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from qtquant.data.arrays import read_npy_sample
from qtquant.data.label_table import labels_from_table
from qtquant.data.labels import labels_from_folders
from qtquant.data.ordering import natural_key
from qtquant.data.samples import choice
from qtquant.data.source import Column, Noun, RawSamples, Spool
from qtquant.errors import DataError
from qtquant.files import IMAGE_SUFFIXES, is_layer_report
from qtquant.findings import Code, Finding, Subject
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.data import DataSettings
from qtquant.wording import counted, listed, shape_text

_DECODED_TOGETHER = 16
_MOST_THREADS = 4


@dataclass(frozen=True)
class _Decoded:
    column: Column
    # The positions of the files that could be read.
    readable: list[int]
    # For each of the others, its name and the reason.
    problems: list[str]


def read_folder(folder: Path, pattern: tuple[int, ...], settings: DataSettings, progress: Progress) -> RawSamples:
    """Its images or, if it has none, its `.npy` files. `pattern` is the input's shape, with −1 for open sizes."""
    # Pillow is slow to import, and only folders need it.
    from qtquant.data import images

    files = _list_files(folder)
    image_names = _with_suffix(files, *IMAGE_SUFFIXES)
    names = image_names or _with_suffix(files, ".npy")
    if not names:
        message = f"{folder}: has no images or .npy files"
        if sample_files := _with_suffix(files, ".npz", ".csv"):
            message += f"; did you mean {sample_files[0]} in it?"
        raise DataError(message)

    table = _find_label_table(folder, files)
    labels = labels_from_table(table, names) if table else labels_from_folders(folder, names, settings.class_order)

    chosen = choice(len(names), settings.max_samples or len(names)).tolist()
    # Around all the threads, since they share the filters.
    with warnings.catch_warnings():
        # Pillow warns of damaged tags in files whose pixels it reads, and raises where it cannot read those.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        decode = images.decoder(folder, names, pattern, settings) if image_names else read_npy_sample
        decoded = _decode_files([folder / names[index] for index in chosen], decode, progress)
    kept = [chosen[position] for position in decoded.readable]

    findings = labels.findings
    if decoded.problems:
        text = f"{counted(len(decoded.problems), 'unreadable file')} left out: {listed(decoded.problems)}"
        findings += (Finding(Code.UNREADABLE_SAMPLES, text, Subject.samples(str(folder))),)
    return RawSamples(
        columns={"x": decoded.column},
        labels=None if labels.indices is None else labels.indices[kept],
        names=[names[index] for index in kept],
        class_names=labels.class_names,
        noun=Noun.IMAGE if image_names else Noun.SAMPLE,
        findings=findings,
        class_spellings=labels.spellings,
    )


def _list_files(folder: Path) -> list[str]:
    """The relative paths of the files at any depth that are not hidden, in natural order."""
    files = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        real_parent = Path(parent).resolve()
        if real_parent in visited:
            # Links can lead to a folder twice, or round in a circle.
            subfolders.clear()
            continue
        visited.add(real_parent)
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
        relative_parent = Path(parent).relative_to(folder)
        files += [(relative_parent / name).as_posix() for name in names if not name.startswith(".")]
    return sorted(files, key=natural_key)


def _with_suffix(files: Sequence[str], *suffixes: str) -> list[str]:
    return [name for name in files if name.lower().endswith(suffixes)]


def _find_label_table(folder: Path, files: Sequence[str]) -> Path | None:
    tables = [
        name for name in _with_suffix(files, ".csv", ".tsv") if "/" not in name and not is_layer_report(folder / name)
    ]
    candidates = [name for name in tables if name.lower().startswith("label")] or tables
    if len(candidates) > 1:
        raise DataError(f"{folder}: has several tables ({listed(candidates)}); name the one with the labels labels.csv")
    return folder / candidates[0] if candidates else None


def _decode_files(paths: Sequence[Path], decode: Callable[[Path], Array], progress: Progress) -> _Decoded:
    """Passes over unreadable files, but raises if all are, or if the readable ones differ in shape."""
    spool = Spool()
    readable: list[int] = []
    problems = []
    first_sample = None
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        # A few at a time, so that decoded samples do not pile up in memory and a stop takes effect soon.
        for start in progress.each(range(0, len(paths), _DECODED_TOGETHER)):
            futures = [pool.submit(decode, path) for path in paths[start : start + _DECODED_TOGETHER]]
            for position, future in enumerate(futures, start):
                path = paths[position]
                try:
                    sample = future.result()
                except (DataError, OSError) as error:
                    reason = str(error).removeprefix(f"{path}: ")
                    problems.append(f"{path.name} ({reason})")
                    continue
                if first_sample is None:
                    first_sample = sample
                elif sample.shape != first_sample.shape:
                    raise DataError(
                        f"{path}: is {shape_text(sample.shape)}, "
                        f"but {paths[readable[0]].name} is {shape_text(first_sample.shape)}"
                    )
                readable.append(position)
                spool.write(sample.tobytes())
    if first_sample is None:
        raise DataError(f"{paths[0].parent}: no file can be read: {listed(problems, most=2)}")
    return _Decoded(spool.column(first_sample.shape, first_sample.dtype), readable, problems)
