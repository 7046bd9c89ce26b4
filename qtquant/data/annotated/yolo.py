"""YOLO's labels: a text file for each image, with a line `class x y width height` for each object."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from qtquant.data.spreadsheet import to_number
from qtquant.data.text import read_text
from qtquant.data.truth import Boxes, Standing
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array

_MOST_BYTES = 16 << 20
# Tools round, and some let a box hang over the edge. Pixels are far larger.
_LARGEST_FRACTION = 1.5
_FORM = "'class x y width height'"


def read_boxes(path: Path) -> Boxes:
    rows: list[list[float]] = []
    text = read_text(path, _MOST_BYTES)
    for number, line in enumerate(text.splitlines(), 1):
        cells = _cells(line)
        values = [to_number(cell) for cell in cells]
        is_title = not rows and cells and all(value is None for value in values)
        if cells and not is_title and not cells[0].startswith("#"):
            rows.append(_row(values, f"{path}: line {number}"))
    if not rows and any(map(str.isalpha, text.partition("#")[0])):
        raise DataError(f"{path}: has no line of the form {_FORM}")
    return Boxes.of(rows)


def has_boxes(files: Iterable[Path]) -> bool:
    """Whether any does, so that one bad file does not hide the others."""
    for file in files:
        with suppress(DataError):
            if len(read_boxes(file).classes):
                return True
    return False


def _cells(line: str) -> list[str]:
    """Commas part the cells only where nothing else does, since they may be decimal marks."""
    cells = [cell.strip(",\"'") for cell in re.split(r"[\s;|]+", line)]
    cells = list(filter(None, cells))
    return list(filter(None, re.split("[,\"']", cells[0]))) if len(cells) == 1 else cells


def _row(values: list[float | None], place: str) -> list[float]:
    numbers = np.array(values, float)
    if len(numbers) < 5 or not np.isfinite(numbers).all():
        raise DataError(f"{place} is not {_FORM} in numbers")
    label, rest = numbers[0], numbers[1:]
    if not (label.is_integer() and 0 <= label < 2**31):
        raise DataError(f"{place} starts with {label:g}, which is no class number")
    if np.abs(rest[:4]).max() > _LARGEST_FRACTION:
        raise DataError(f"{place} seems to be in pixels; YOLO's boxes are in fractions of the image, from 0 to 1")
    if _is_outline(rest):
        points = rest.reshape(-1, 2)
        return [label, *points.min(0), *points.max(0), Standing.REQUIRED]
    centre, size = rest[:2], rest[2:4]
    if size.min() < 0:
        raise DataError(f"{place} has a negative width or height")
    return [label, *(centre - size / 2), *(centre + size / 2), Standing.REQUIRED]


def _is_outline(numbers: Array) -> bool:
    """A segmenter's label lists points. After a box come a score, or keypoints that each say if they are visible."""
    has_keypoints = len(numbers) % 3 == 1 and bool(np.isin(numbers[6::3], (0, 1, 2)).all())
    return len(numbers) >= 6 and len(numbers) % 2 == 0 and not has_keypoints
