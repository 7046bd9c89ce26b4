"""The values behind a histogram, their grid, and bins that suit them."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model, Node, Tensor
from qtquant.graph.layers import channel_axis, weights_of
from qtquant.measure.layers import stored_bits
from qtquant.numerics.arrays import Array

_BINS = 31, 121


_MOST_VALUES = 150_000


@dataclass(frozen=True)
class Values:
    """One row a channel. Either side may be missing."""

    before: Array | None
    after: Array | None
    # The grid that `after` lies on: a step for each channel or one for all, and the lowest and highest multiple.
    steps: Array | None = None
    codes: tuple[int, int] = (0, 0)

    @property
    def sides(self) -> list[Array]:
        return [side for side in (self.before, self.after) if side is not None]

    @property
    def paired(self) -> bool:
        return self.before is not None and self.after is not None and self.before.shape == self.after.shape


def weight_rows(model: Model | None, node: Node | None) -> tuple[Tensor, Array] | None:
    tensor = weights_of(decoded(model.main), node) if model and node else None
    if tensor is None or node is None or not tensor.size or not tensor.shape:
        return None
    axis = channel_axis(node, len(tensor.shape))
    rows = (
        np.moveaxis(tensor.array, axis, 0)
        .reshape(tensor.shape[axis], -1)[:, :: tensor.size // _MOST_VALUES | 1]
        .astype(np.float32)
    )
    if tensor.quantization:
        rows = (rows - tensor.quantization.zero_points[:, None].astype(np.float32)) * tensor.quantization.scales[
            :, None
        ]
    return tensor, rows


def with_grid(values: Values, tensor: Tensor | None) -> Values:
    if tensor is None or tensor.quantization is None:
        return values
    limits, zero_point = np.iinfo(tensor.dtype.numpy), int(tensor.quantization.zero_points[0])
    top = 2 ** (stored_bits(tensor) - 1) - 1 if tensor.data and not zero_point else 0
    codes = (-top, top) if top else (int(limits.min) - zero_point, int(limits.max) - zero_point)
    return replace(values, steps=tensor.quantization.scales, codes=codes)


def bin_edges(sides: list[Array], step: float | None) -> Array:
    """Zero is the middle of a bin, and bins hold equally many levels, or the grid would show as stripes."""
    low, high = min(float(side.min()) for side in sides), max(float(side.max()) for side in sides)
    width = (high - low or abs(high) or 1) / np.clip(2 * sides[0].size ** 0.5, *_BINS)
    if step and width > step / 3:
        # Few levels should stand as spikes, with gaps between.
        width = step / 3 if high - low < 40 * step else step * (round(width / step) | 1)
    return np.asarray(np.arange(np.floor(low / width + 0.5) - 0.5, np.floor(high / width + 0.5) + 1) * width)
