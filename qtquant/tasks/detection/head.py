"""A head is one way to read boxes from a detector's outputs. This is what the heads share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array, softmax
from qtquant.recipe.task import HeadName
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.boxes import Found, from_centres
from qtquant.tasks.evidence import Output

# The input's height and width.
Size: TypeAlias = tuple[int, int]

# Each level of a pyramid halves the one before. The usual pyramids come first.
_FIRST_STRIDES, _LEVELS = (8, 16, 4, 32), (3, 4, 2, 1, 5)
# Fractions may hang well over the edge, but not by this much.
_LARGEST_FRACTION = 4.0
# Sizes are exponentials, which a ruined file may drive beyond float32.
_LARGEST_EXPONENT = 20.0


@dataclass(frozen=True)
class Head:
    # The values of `task.head` that choose it. The first is its name.
    names: tuple[HeadName, ...]
    outputs: tuple[int, ...]
    # From one item's values of those outputs.
    decode: Callable[..., Found]
    confidence: Confidence


class Cells(NamedTuple):
    """The cells of a pyramid's levels, row by row. Both arrays have a row of x and y for each."""

    # The column and the row.
    places: Array
    # A cell's width and height, in fractions of the input.
    steps: Array

    @classmethod
    def of(cls, size: Size, strides: tuple[int, ...]) -> "Cells":
        places, steps = [], []
        for stride in strides:
            rows, columns = np.indices([math.ceil(side / stride) for side in size]).reshape(2, -1)
            places.append(np.column_stack([columns, rows]))
            steps.append(np.tile(np.divide(stride, size[::-1]), (len(rows), 1)))
        return cls(np.vstack(places), np.vstack(steps))


def cell_count(size: Size, stride: int) -> int:
    return math.prod(math.ceil(side / stride) for side in size)


def find_cells(size: Size, count: int) -> Cells | None:
    """The pyramid that has that many."""
    for levels in _LEVELS:
        for first in _FIRST_STRIDES:
            strides = tuple(first << level for level in range(levels))
            if sum(cell_count(size, stride) for stride in strides) == count:
                return Cells.of(size, strides)
    return None


def bounded_exp(values: Array) -> Array:
    return np.asarray(np.exp(np.minimum(values, _LARGEST_EXPONENT)))


def around_cells(logits: Array, cells: Cells, centre: float) -> Array:
    """Corners from a distribution over each side's distance from the cell's centre, in strides."""
    odds = softmax(logits.reshape(len(logits), 4, -1))
    reach = odds @ np.arange(odds.shape[2]) * (-1, -1, 1, 1)
    return np.asarray((np.tile(cells.places + centre, 2) + reach) * np.tile(cells.steps, 2))


class Table(NamedTuple):
    """An output read as a row for each box."""

    output: Output
    transposed: bool

    @classmethod
    def readings(cls, output: Output) -> Iterator["Table"]:
        """There are more boxes than values in each, so the longer side comes first as the boxes."""
        if len(output.shape) == 2:
            longer_is_last = output.shape[1] > output.shape[0]
            yield from (cls(output, longer_is_last), cls(output, not longer_is_last))

    @property
    def values(self) -> Array:
        """Items × boxes × columns."""
        return np.array(list(map(self.rows, self.output.values)))

    def rows(self, values: Array) -> Array:
        """From one item's values."""
        rows = values.reshape(self.output.shape)
        return rows.T if self.transposed else rows


class BoxForm(Enum):
    CENTRES = auto()
    CORNERS = auto()
    # TensorFlow's: top, left, bottom and right.
    CORNERS_Y_FIRST = auto()


class BoxReader(NamedTuple):
    """For boxes that the model has decoded itself."""

    form: BoxForm
    # The input's width and height in the boxes' units.
    extent: tuple[int, int]

    @classmethod
    def readings(cls, boxes: Array, size: Size) -> list["BoxReader"]:
        """The likeliest first."""
        extent = size[::-1] if np.quantile(np.abs(boxes), 0.99) > _LARGEST_FRACTION else (1, 1)
        forms = [BoxForm.CORNERS, BoxForm.CORNERS_Y_FIRST]
        are_corners = np.mean(boxes[..., 2:] >= boxes[..., :2]) > 0.98
        forms.insert(len(forms) if are_corners else 0, BoxForm.CENTRES)
        return [cls(form, extent) for form in forms]

    def corners(self, boxes: Array) -> Array:
        if self.form is BoxForm.CORNERS_Y_FIRST:
            boxes = boxes[:, [1, 0, 3, 2]]
        boxes = boxes / np.tile(self.extent, 2)
        return from_centres(boxes[:, :2], boxes[:, 2:]) if self.form is BoxForm.CENTRES else boxes


def are_whole(values: Array) -> bool:
    return bool(np.array_equal(values, values.round()) and values.min() >= -1)
