"""The values behind a histogram, their grid, and bins that suit them."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model, Node, Tensor
from qtquant.graph.layers import channel_axis, weights_of
from qtquant.measure.layers import stored_bits
from qtquant.numerics.arrays import Array

_FEWEST_BINS = 31
_MOST_BINS = 121
_MOST_VALUES = 150_000


@dataclass(frozen=True)
class Values:
    """Real values before and after quantization, with a row for each channel. Either side may be missing."""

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
        """Whether each value before has its counterpart after."""
        return self.before is not None and self.after is not None and self.before.shape == self.after.shape

    def step_of(self, channel: int | None) -> float | None:
        """The grid's step in one channel, or for None in all. None if there is no grid, or no single step."""
        if self.steps is None:
            return None
        if channel is None:
            return float(self.steps[0]) if len(self.steps) == 1 else None
        return float(self.steps[channel % len(self.steps)])


def finite_values(rows: Array | None, channel: int | None) -> Array | None:
    """One channel's values, or for None all, in a flat array with zeros in place of NaN and infinity."""
    if rows is None:
        return None
    chosen = rows if channel is None else rows[channel]
    return np.asarray(np.nan_to_num(chosen, posinf=0, neginf=0)).ravel()


def weight_rows(model: Model | None, node: Node | None) -> tuple[Tensor | None, Array | None]:
    """The node's weight tensor and a sample of its real values, a row for each channel. Both None if it has none."""
    if model is None or node is None:
        return None, None
    tensor = weights_of(decoded(model.main), node)
    if tensor is None or not tensor.size or not tensor.shape:
        return None, None
    axis = channel_axis(node, len(tensor.shape))
    rows = np.moveaxis(tensor.array, axis, 0).reshape(tensor.shape[axis], -1)
    # An even stride would keep meeting the same input channels, whose number is usually a power of two.
    stride = (tensor.size // _MOST_VALUES) | 1
    rows = rows[:, ::stride].astype(np.float32)
    if quantization := tensor.quantization:
        zero_points = quantization.zero_points[:, None].astype(np.float32)
        rows = (rows - zero_points) * quantization.scales[:, None]
    return tensor, rows


def with_grid(values: Values, tensor: Tensor | None) -> Values:
    """The values with the tensor's quantization grid, if it has one."""
    if tensor is None or tensor.quantization is None:
        return values
    limits = np.iinfo(tensor.dtype.numpy)
    zero_point = int(tensor.quantization.zero_points[0])
    codes = int(limits.min) - zero_point, int(limits.max) - zero_point
    if tensor.data and zero_point == 0:
        # Symmetric weights may use fewer bits than their type has.
        highest = 2 ** (stored_bits(tensor) - 1) - 1
        if highest:
            codes = -highest, highest
    return replace(values, steps=tensor.quantization.scales, codes=codes)


def bin_edges(sides: list[Array], step: float | None) -> Array:
    """Edges that span all sides, with zero in the middle of a bin.

    Bins hold equally many levels of the grid, which would otherwise show as stripes.
    """
    low = min(float(side.min()) for side in sides)
    high = max(float(side.max()) for side in sides)
    span = high - low or abs(high) or 1
    width = span / np.clip(2 * sides[0].size ** 0.5, _FEWEST_BINS, _MOST_BINS)
    if step and width > step / 3:
        if high - low < 40 * step:
            # Few levels should stand as spikes, with gaps between.
            width = step / 3
        else:
            # With an odd number, no level lies on an edge.
            levels_per_bin = round(width / step) | 1
            width = step * levels_per_bin
    first_bin = np.floor(low / width + 0.5)
    last_bin = np.floor(high / width + 0.5)
    return np.asarray(np.arange(first_bin - 0.5, last_bin + 1) * width)
