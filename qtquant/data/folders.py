"""Samples in a folder: images or `.npy` files, flat or one subfolder a class."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from qtquant.data.arrays import read_npy
from qtquant.data.labels import labels_from_folders, labels_from_table
from qtquant.data.samples import choice
from qtquant.data.shapes import is_channels_first
from qtquant.data.source import Column, Source, natural_key
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.data import DataSettings
from qtquant.wording import counted, listed, shape_text

_DECODED_TOGETHER = 16


def read_folder(folder: Path, pattern: tuple[int, ...], settings: DataSettings, progress: Progress) -> Source:
    """`pattern` is the shape of the model's input, with −1 for open sizes."""
    # Pillow is slow to import, and only folders need it.
    from qtquant.data import images

    files = _files(folder)
    pictures = [name for name in files if name.lower().endswith(images.SUFFIXES)]
    names = pictures or [name for name in files if name.lower().endswith(".npy")]
    if not names:
        tables = [name for name in files if name.lower().endswith((".npz", ".csv"))]
        raise DataError(
            f"{folder}: has no images or .npy files" + (f"; did you mean {tables[0]} in it?" if tables else "")
        )
    table = _label_table(folder, files)
    labels, class_names, warnings = labels_from_table(table, names) if table else labels_from_folders(names)
    chosen = choice(len(names), settings.max_samples or len(names)).tolist()
    if pictures:
        size = _image_size(folder, names, pattern, images.image_size)
        column, kept, problems = _decoded(
            [folder / names[at] for at in chosen], lambda path: images.decode(path, *size, settings), progress
        )
    else:
        column, kept, problems = _decoded([folder / names[at] for at in chosen], _whole_array, progress)
    chosen = [chosen[at] for at in kept]
    if problems:
        warnings += (f"{counted(len(problems), 'unreadable file')} left out: {listed(problems)}",)
    noun = "image" if pictures else "sample"
    return Source(
        {"x": column},
        None if labels is None else labels[chosen],
        [names[at] for at in chosen],
        class_names,
        noun,
        warnings,
    )


def _files(folder: Path) -> list[str]:
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen = (real := Path(parent).resolve()) in visited
        visited.add(real)
        folders[:] = [] if seen else [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [
            Path(parent, name).relative_to(folder).as_posix() for name in names if not seen and not name.startswith(".")
        ]
    return sorted(found, key=natural_key)


def _label_table(folder: Path, files: Sequence[str]) -> Path | None:
    tables = [name for name in files if "/" not in name and name.lower().endswith((".csv", ".tsv"))]
    tables = [name for name in tables if name.lower().startswith("label")] or tables
    if len(tables) > 1:
        raise DataError(f"{folder}: has several tables ({listed(tables)}); name the one with the labels labels.csv")
    return folder / tables[0] if tables else None


def _image_size(
    folder: Path, names: Sequence[str], pattern: tuple[int, ...], measure: Callable[[Path], tuple[int, int]]
) -> tuple[int, int, int]:
    shape = (pattern[0], *pattern[2:], pattern[1]) if is_channels_first(pattern) else pattern
    shape = (*shape, 1) if len(shape) == 3 and shape[0] == 1 else shape
    if len(shape) not in (3, 4) or shape[-1] not in (1, 3, 4):
        raise DataError(f"{folder}: holds images, but the model takes {shape_text(pattern)}, which is no image")
    height, width, channels = shape[-3:]
    if -1 not in (height, width):
        return height, width, channels
    sizes = set()
    for name in names:
        try:
            sizes.add(measure(folder / name))
        except (OSError, ValueError, SyntaxError):
            continue
        if len(sizes) > 1:
            raise DataError(f"{folder}: the images differ in size and the model's is open; choose one with data.shapes")
    own = sizes.pop() if sizes else (1, 1)
    return height if height > 0 else own[0], width if width > 0 else own[1], channels


def _whole_array(path: Path) -> Array:
    column = read_npy(path)
    values = column.read(np.arange(column.shape[0])) if column.shape else np.load(path)
    if values.dtype.kind not in "fiub":
        raise DataError(f"{path}: holds {values.dtype}, not numbers")
    # One type for all files, whatever each was saved as.
    return np.asarray(values, np.float64)


def _decoded(
    paths: Sequence[Path], decode: Callable[[Path], Array], progress: Progress
) -> tuple[Column, list[int], list[str]]:
    """The files that could be read, their positions, and a phrase for each of the others."""
    kept: list[int] = []
    problems: list[str] = []
    first: list[Array] = []

    def attempt(path: Path) -> Array | str:
        try:
            return decode(path)
        # Decoders raise many kinds of error on damaged files.
        except Exception as error:
            reason = "not an image" if "cannot identify" in str(error) else str(error).removeprefix(f"{path}: ")
            return f"{path.name} ({reason})"

    def results() -> Iterator[Any]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            for start in progress.each(range(0, len(paths), _DECODED_TOGETHER)):
                for place, result in enumerate(pool.map(attempt, paths[start : start + _DECODED_TOGETHER]), start):
                    if isinstance(result, str):
                        problems.append(result)
                        continue
                    first[:] = first or [result]
                    if result.shape != first[0].shape:
                        shapes = (
                            f"is {shape_text(result.shape)}, but {paths[kept[0]].name} is {shape_text(first[0].shape)}"
                        )
                        raise DataError(f"{paths[place]}: {shapes}")
                    kept.append(place)
                    yield result.tobytes()

    chunks = results()
    if (head := next(chunks, None)) is None:
        raise DataError(f"{paths[0].parent}: no file can be read: {listed(problems, 2)}")
    return Column.spooled(itertools.chain([head], chunks), first[0].shape, first[0].dtype), kept, problems
