"""How a detector's outputs become boxes. It is plain data, so that snippets in other languages can do the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array, sigmoid, softmax
from qtquant.tasks.detection.boxes import Found, from_centres

# The input's height and width.
Size: TypeAlias = tuple[int, int]

# Sizes are exponentials, which a ruined file may drive beyond float32.
_LARGEST_EXPONENT = 20.0


class Columns(NamedTuple):
    """Some columns of a table with a row for each box."""

    # Positions among the model's outputs, whose rows are stacked.
    outputs: tuple[int, ...]
    width: int
    start: int
    stop: int
    # Whether each output has a column for each box instead.
    transposed: bool = False

    def of(self, values: Mapping[int, Array]) -> Array:
        parts = (values[output] for output in self.outputs)
        rows = [part.reshape(self.width, -1).T if self.transposed else part.reshape(-1, self.width) for part in parts]
        return np.vstack(rows)[:, self.start : self.stop]


class Level(NamedTuple):
    """A grid of cells, row by row. Each cell has a box for each anchor."""

    columns: int
    rows: int
    # A cell's width and height, in fractions of the input.
    step: tuple[float, float]
    # Their widths and heights, likewise. Only YOLOv5's have any.
    anchors: tuple[tuple[float, float], ...] = ((0.0, 0.0),)

    @classmethod
    def at(cls, size: Size, stride: int) -> "Level":
        height, width = size
        return cls(math.ceil(width / stride), math.ceil(height / stride), (stride / width, stride / height))

    @property
    def boxes(self) -> int:
        return self.columns * self.rows * len(self.anchors)


class Cells(NamedTuple):
    """Each array has a row of x and y for each box."""

    # The column and the row.
    places: Array
    steps: Array
    anchors: Array

    @classmethod
    def of(cls, levels: Sequence[Level]) -> "Cells":
        places = [
            np.indices((one.rows, one.columns)).reshape(2, -1)[::-1].T.repeat(len(one.anchors), 0) for one in levels
        ]
        steps = [np.tile(one.step, (one.boxes, 1)) for one in levels]
        anchors = [np.tile(one.anchors, (one.rows * one.columns, 1)) for one in levels]
        return cls(np.vstack(places), np.vstack(steps), np.vstack(anchors))


class BoxForm(Enum):
    # These three the model has decoded itself.
    CENTRES = auto()
    CORNERS = auto()
    # TensorFlow's: top, left, bottom and right.
    CORNERS_Y_FIRST = auto()
    # The centre's offset from that of its cell, and the size.
    OFFSETS = auto()
    # For each side, the logits of its distance from the cell's centre, in cells.
    DISTANCES = auto()
    YOLOX = auto()
    YOLOV5 = auto()
    FASTESTDET = auto()


class Squash(Enum):
    """What makes probabilities of the scores."""

    NONE = auto()
    SIGMOID = auto()
    SOFTMAX = auto()

    def of(self, values: Array) -> Array:
        if self is Squash.NONE:
            return values
        return sigmoid(values) if self is Squash.SIGMOID else softmax(values)


@dataclass(frozen=True, kw_only=True)
class Reading:
    boxes: Columns
    form: BoxForm
    # The input's width and height, in the units of decoded boxes and of offsets.
    extent: tuple[int, int] = (1, 1)
    levels: tuple[Level, ...] = ()
    # Where in its cell a box's distances start.
    centre: float = 0.5
    scores: Columns
    # It is for the objectness too, and for YOLOv5's boxes.
    squash: Squash = Squash.NONE
    # The column of the scores that is no class: 0 or -1.
    background: int | None = None
    objectness: Columns | None = None
    # Of the objectness and of the class's score, in their product.
    powers: tuple[float, float] = (1.0, 1.0)
    # For a model that picks its own best boxes: the class of each, and the output that says how many are real.
    classes: Columns | None = None
    count_output: int | None = None

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        tables = filter(None, (self.boxes, self.classes, self.scores))
        counts = () if self.count_output is None else (self.count_output,)
        return tuple(dict.fromkeys([*(output for table in tables for output in table.outputs), *counts]))

    def decode(self, values: Mapping[int, Array]) -> Found:
        """From one item's values of each of `outputs`."""
        corners, scores = self._corners(self.boxes.of(values)), self.squash.of(self.scores.of(values))
        if self.classes:
            # The places past the count may hold anything.
            count = len(scores) if self.count_output is None else values[self.count_output].item()
            return Found(
                corners, self.classes.of(values)[:, 0].astype(int), scores[:, 0] * (np.arange(len(scores)) < count)
            )
        if self.background is not None:
            scores = np.delete(scores, self.background, 1)
        if self.objectness:
            objectness = self.squash.of(self.objectness.of(values))
            scores = objectness.clip(0) ** self.powers[0] * scores.clip(0) ** self.powers[1]
        return Found.of(corners, scores)

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.levels)

    def _corners(self, rows: Array) -> Array:
        if not self.levels:
            rows = (rows[:, [1, 0, 3, 2]] if self.form is BoxForm.CORNERS_Y_FIRST else rows) / np.tile(self.extent, 2)
            return from_centres(rows[:, :2], rows[:, 2:]) if self.form is BoxForm.CENTRES else rows
        places, steps, anchors = self._cells
        match self.form:
            case BoxForm.OFFSETS:
                return from_centres((places + 0.5) * steps + rows[:, :2] / self.extent, rows[:, 2:] / self.extent)
            case BoxForm.YOLOX:
                sizes = np.exp(np.minimum(rows[:, 2:], _LARGEST_EXPONENT)) * steps
                return from_centres((places + rows[:, :2]) * steps, sizes)
            case BoxForm.YOLOV5:
                rows = 2 * self.squash.of(rows)
                return from_centres((places + rows[:, :2] - 0.5) * steps, np.square(rows[:, 2:]) * anchors)
            case BoxForm.FASTESTDET:
                return from_centres((places + np.tanh(rows[:, :2])) * steps, sigmoid(rows[:, 2:]))
        odds = softmax(rows.reshape(len(rows), 4, -1))
        reach = odds @ np.arange(odds.shape[2]) * (-1, -1, 1, 1)
        return np.asarray((np.tile(places + self.centre, 2) + reach) * np.tile(steps, 2))
