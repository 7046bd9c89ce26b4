"""A head is one way to read boxes from a detector's outputs. This is what recognizing each of them shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.recipe.task import HeadName
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.reading import BoxForm, Columns, Level, Reading, Size
from qtquant.tasks.evidence import Output

# Each level of a pyramid halves the one before. The usual pyramids come first.
_FIRST_STRIDES, _LEVELS = (8, 16, 4, 32), (3, 4, 2, 1, 5)
# Fractions may hang well over the edge, but not by this much.
_LARGEST_FRACTION = 4.0


@dataclass(frozen=True)
class Head:
    # The values of `task.head` that choose it. The first is its name.
    names: tuple[HeadName, ...]
    reading: Reading
    confidence: Confidence


def find_levels(size: Size, count: int) -> tuple[Level, ...]:
    """The pyramid that has that many cells, if any has."""
    for depth in _LEVELS:
        for first in _FIRST_STRIDES:
            levels = tuple(Level.at(size, first << level) for level in range(depth))
            if sum(level.boxes for level in levels) == count:
                return levels
    return ()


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
        values = self.output.values.reshape(-1, *self.output.shape)
        return values.swapaxes(1, 2) if self.transposed else values

    def columns(self, start: int, stop: int) -> Columns:
        width = self.output.shape[0 if self.transposed else 1]
        return Columns((self.output.index,), width, start, stop, self.transposed)


def decoded_forms(boxes: Array, size: Size) -> list[tuple[BoxForm, tuple[int, int]]]:
    """For boxes that the model has decoded itself: each form with its extent, the likeliest first."""
    extent = size[::-1] if np.quantile(np.abs(boxes), 0.99) > _LARGEST_FRACTION else (1, 1)
    forms = [BoxForm.CORNERS, BoxForm.CORNERS_Y_FIRST]
    are_corners = np.mean(boxes[..., 2:] >= boxes[..., :2]) > 0.98
    forms.insert(len(forms) if are_corners else 0, BoxForm.CENTRES)
    return [(form, extent) for form in forms]


def are_whole(values: Array) -> bool:
    return bool(np.array_equal(values, values.round()) and values.min() >= -1)
