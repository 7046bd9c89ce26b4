"""Samples as tasks see them: one row, image or file at a time, without a batch axis, and with channels last."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qtquant.data import Samples
from qtquant.data.shapes import IMAGE_CHANNELS, is_channels_first, with_channels_last
from qtquant.data.truth import Boxes, Frame, Truth
from qtquant.numerics.arrays import Array

# Infinities become this, whose square still fits float32.
_HUGE = 1e12
# Sides that were rounded up at each halving differ in proportion by this much.
_PROPORTION_SLACK = 1.3


@dataclass(frozen=True)
class Items:
    """Each array here has one entry for each item along its first axis."""

    samples: Samples
    # For the outputs that have padding, by position: which of their values are real, for each invocation.
    counted: Mapping[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.samples) * self.samples.batch_size

    def unlabelled(self) -> Items:
        return Items(replace(self.samples, source_labels=None, truth=Truth()), self.counted)

    @property
    def classes(self) -> Array | None:
        labels = self.samples.labels
        return None if labels is None else labels.ravel()

    @cached_property
    def values(self) -> Array | None:
        column = self.samples.truth.values
        return None if column is None else self._channels_last(column.read(self.samples.raw_positions).astype(float))

    @property
    def boxes(self) -> list[Boxes | None] | None:
        boxes = self.samples.truth.boxes
        return None if boxes is None else [boxes[position] for position in self.samples.raw_positions]

    @property
    def masks(self) -> Array | None:
        column = self.samples.truth.masks
        return None if column is None else column.read(self.samples.raw_positions)

    @property
    def frames(self) -> list[Frame]:
        frames = self.samples.source_frames
        return [frames[position] if frames else Frame() for position in self.samples.raw_positions]

    @cached_property
    def inputs(self) -> dict[str, Array]:
        batch = self.samples.read(self.samples.positions)
        return dict(zip(batch, self.split(list(batch.values())), strict=True))

    @cached_property
    def image_size(self) -> tuple[int, int] | None:
        """The height and width of the first input, if it is an image."""
        shape = next(iter(self.samples.shapes.values()))
        if is_channels_first(shape):
            shape = with_channels_last(shape)
        return (shape[1], shape[2]) if len(shape) == 4 and shape[3] in IMAGE_CHANNELS else None

    def split(self, batches: Sequence[Array]) -> list[Array]:
        """From the values of tensors, with an entry for each invocation."""
        return [self._channels_last(self._by_item(_finite(values))) for values in batches]

    def is_map(self, shape: tuple[int, ...]) -> bool:
        """Whether the first two sides of that shape could lie over the input image."""
        if self.image_size is None or len(shape) < 2 or min(shape[:2]) < 2:
            return False
        proportion = shape[0] / shape[1] * self.image_size[1] / self.image_size[0]
        return 1 / _PROPORTION_SLACK < proportion < _PROPORTION_SLACK

    def _by_item(self, values: Array) -> Array:
        batch_size = self.samples.batch_size
        if values.shape[1:2] == (batch_size,):
            return values.reshape(len(self), *values.shape[2:])
        # It has no batch axis, so it belongs to each item of its batch.
        return values.repeat(batch_size, axis=0)

    def _channels_last(self, values: Array) -> Array:
        shape = values.shape[1:]
        if len(shape) != 3 or not self.is_map(shape[1:]):
            return values
        if self.is_map(shape) and not is_channels_first(next(iter(self.samples.shapes.values()))):
            return values
        return np.moveaxis(values, 1, -1)


def _finite(values: Array) -> Array:
    if values.dtype.kind != "f":
        return values
    values = values.astype(np.float32, copy=False)
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=_HUGE, neginf=-_HUGE)
