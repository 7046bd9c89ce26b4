"""Labels that are more than one class a sample: numbers, boxes and masks."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from qtquant.data.column import Column
from qtquant.numerics.arrays import Array

# A mask's pixel that has no class: padding, or one that its author left out.
VOID = -1
_DIGESTED_TOGETHER = 16


class Frame(NamedTuple):
    """Where a whole picture lies in the model's input, in fractions of that. A cropped one reaches beyond 0 to 1."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    @property
    def visible(self) -> Frame:
        return Frame(*(min(max(edge, 0.0), 1.0) for edge in self))

    def place(self, corners: Array) -> Array:
        """From rows of left, top, right and bottom in fractions of the picture, to fractions of the input."""
        size = self.right - self.left, self.bottom - self.top
        return np.asarray(corners * np.tile(size, 2) + np.tile(self[:2], 2))

    def clip(self, corners: Array) -> Array:
        """Boxes in fractions of the input, cut to the part of it that shows the picture."""
        visible = self.visible
        return np.asarray(corners.clip(np.tile(visible[:2], 2), np.tile(visible[2:], 2)))


class Standing(IntEnum):
    """How a labelled object counts."""

    REQUIRED = 0
    # Finding it is neither right nor wrong, and neither is missing it: VOC's difficult objects.
    OPTIONAL = 1
    # The same, for any number of boxes within it: COCO's crowds.
    CROWD = 2


@dataclass(frozen=True)
class Boxes:
    """The objects in one picture."""

    classes: Array
    # Rows of left, top, right and bottom, in fractions.
    corners: Array
    standings: Array

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]]) -> Self:
        """From rows of class, four corners, and standing."""
        table = np.array(rows, float).reshape(-1, 6)
        return cls(table[:, 0].astype(np.int64), table[:, 1:5], table[:, 5].astype(np.int8))

    def placed(self, frame: Frame, label_offset: int) -> Boxes:
        """In fractions of the input. What a crop cuts away is gone, and what it leaves under half of is optional."""
        whole = frame.place(self.corners.clip(0, 1))
        seen = frame.clip(whole)
        kept = areas(seen) > 0
        standings = np.maximum(self.standings, np.where(2 * areas(seen) < areas(whole), Standing.OPTIONAL, 0))
        return Boxes(self.classes[kept] + label_offset, seen[kept], standings[kept])


def areas(corners: Array) -> Array:
    return np.asarray((corners[..., 2:] - corners[..., :2]).clip(0).prod(-1))


@dataclass(frozen=True)
class Truth:
    """Each field is by raw sample, and None where the source has no such labels."""

    # The labels as the numbers that they were given as. NaN where a sample has none.
    values: Column | None = None
    # In fractions of the model's input. None for a picture that is not annotated.
    boxes: Sequence[Boxes | None] | None = None
    # A class or VOID for each pixel of the model's input.
    masks: Column | None = None
    # To be added to `values` where a task takes them for classes. Boxes and masks have it already.
    label_offset: int = 0

    def digest(self) -> bytes:
        """Empty if there are no labels."""
        columns = [column for column in (self.values, self.masks) if column]
        if not columns and self.boxes is None:
            return b""
        digest = hashlib.sha256()
        if self.label_offset and self.values and len(self.values.shape) > 1:
            digest.update(f"{self.label_offset:+}".encode())
        for column in columns:
            for start in range(0, column.shape[0], step := _step(column)):
                digest.update(column.read(np.arange(start, min(start + step, column.shape[0]))).tobytes())
        for boxes in self.boxes or ():
            parts = (boxes.classes, boxes.corners, boxes.standings) if boxes else ()
            digest.update(b"|".join(part.tobytes() for part in parts) + b"\n")
        return digest.digest()


def _step(column: Column) -> int:
    """Pictures are read a few at a time, and rows of numbers all at once."""
    return _DIGESTED_TOGETHER if len(column.shape) > 2 else max(column.shape[0], 1)
