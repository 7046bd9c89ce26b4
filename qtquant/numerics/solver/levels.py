"""The codes that weights may take, and the scales under which they fit best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.fake_quantize import SMALLEST_SCALE

_CODEBOOK_VALUES = 1 << 17
_SEARCH_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Levels:
    # Ascending. None: any value will do.
    codes: Array | None
    dead_zone: float = 0.0

    @cached_property
    def _consecutive(self) -> bool:
        return self.codes is not None and bool(np.all(np.diff(self.codes) == 1) and self.codes[0] % 1 == 0)

    @cached_property
    def _borders(self) -> Array:
        assert self.codes is not None
        return np.asarray((self.codes[1:] + self.codes[:-1]) / 2)

    def nearest(self, values: Array) -> Array:
        """Between consecutive codes, ties go to the even one."""
        if self.codes is None:
            return values
        if self._consecutive:
            rounded: Array = np.rint(values - self.dead_zone * np.sign(values) if self.dead_zone else values)
            return np.asarray(np.minimum(np.maximum(rounded, self.codes[0], out=rounded), self.codes[-1], out=rounded))
        return np.asarray(self.codes[np.searchsorted(self._borders, values, side="right")])


def choose_levels(
    weights: Array, constraints: Constraints, floor: Array, importance: Array | None = None
) -> tuple[Levels, Array]:
    """The levels, and scales of shape (groups, 1, outputs) that are no less than `floor`.

    `importance` weighs the error of each input's weights.
    """
    grid = constraints.grid
    shape = (len(weights), 1, weights.shape[2])
    if grid is None:
        codes = _codebook(weights, constraints) if constraints.clusters else None
        return Levels(codes), np.ones(shape, np.float32)
    levels = Levels(
        np.array(grid.codes or range(-grid.largest_code, grid.largest_code + 1), np.float32), grid.dead_zone
    )
    assert levels.codes is not None
    searched = grid.scale_rule == "mse" and not grid.scales
    scales = np.resize(grid.scales, shape) if grid.scales else _by_rule(weights, grid)
    if 0 < constraints.clusters < len(levels.codes):
        if searched:
            scales = _by_spread(weights, grid)
        codebook = _codebook(weights / scales, constraints)
        stretch = grid.largest_code / max(np.abs(codebook).max(), 1e-6) if searched else 1
        levels = Levels(np.unique(levels.nearest(codebook * stretch)))
        if searched:
            scales = _search(weights, levels, scales / stretch, np.geomspace(0.6, 1.6, 15), importance)
    elif searched:
        smallest = 0.8 if grid.largest_code > 31 else 0.2
        shrinks = np.geomspace(1, smallest if grid.per_channel else smallest / 2, 5 if smallest > 0.5 else 18)
        scales = _search(weights, levels, scales, shrinks, importance)
    floor = np.maximum(floor if grid.per_channel else floor.max(), SMALLEST_SCALE)
    return levels, np.broadcast_to(np.maximum(scales, floor), shape).astype(np.float32)


def _axes(grid: Grid) -> tuple[int, ...]:
    return (1,) if grid.per_channel else (0, 1, 2)


def _by_rule(weights: Array, grid: Grid) -> Array:
    largest = np.maximum(weights.max(_axes(grid), keepdims=True), -weights.min(_axes(grid), keepdims=True))
    # A channel of zeros is exact under any scale, so it takes one like the others'.
    largest = np.where(largest > 0, largest, largest.max() or 1)
    if grid.scale_rule == "power2":
        return np.asarray(
            np.exp2(np.ceil(np.log2(largest))) / 2 ** np.ceil(np.log2(grid.largest_code + 0.5)), np.float32
        )
    return np.asarray(largest / grid.largest_code)


def _by_spread(weights: Array, grid: Grid) -> Array:
    """Scales that make the channels alike, so that one codebook suits them all."""
    count = np.count_nonzero(weights, _axes(grid), keepdims=True)
    spread = np.sqrt(np.square(weights).sum(_axes(grid), keepdims=True) / np.maximum(count, 1))
    return np.asarray(np.where(spread > SMALLEST_SCALE, spread, 1), np.float32)


def _search(weights: Array, levels: Levels, scales: Array, factors: Array, importance: Array | None) -> Array:
    # In a large layer, the inputs that matter most and the largest weights decide.
    stride = -(-weights.size // _SEARCH_VALUES) if weights.shape[1] > 512 else 1
    stride = min(stride, weights.shape[1] // 256 or 1)
    importance = np.ones(weights.shape[:2], np.float32) if importance is None else importance
    sample, shares = weights[:, ::stride], importance[:, None, ::stride] * stride
    peaks = np.maximum(weights.max(1, keepdims=True), -weights.min(1, keepdims=True)) if stride > 1 else 0 * scales
    assert levels.codes is not None
    errors = []
    for factor in factors.astype(np.float32):
        steps = sample / (scales * factor)
        error = shares @ np.square(levels.nearest(steps) - steps) * np.square(scales * factor)
        error += importance.mean() * np.square(np.maximum(peaks - scales * factor * np.abs(levels.codes).max(), 0))
        errors.append(error if scales.size > 1 else error.sum(keepdims=True))
    return np.asarray(scales * factors[np.argmin(errors, axis=0)], np.float32)


def _codebook(values: Array, constraints: Constraints) -> Array:
    """Lloyd's algorithm in one dimension. Where weights are pruned, one entry is zero and stays there."""
    values = values.ravel()[:: values.size // _CODEBOOK_VALUES | 1]
    pinned = [0.0] if constraints.sparsity else []
    values = np.sort(values[values != 0] if pinned else values).astype(np.float64)
    if not values.size:
        return np.zeros(1, np.float32)
    count = constraints.clusters - len(pinned)
    # Between even spacing, which serves the tails, and equal shares, which serve the middle.
    shares = (np.arange(count) + 0.5) / count
    ends = np.quantile(values, [0.001, 0.999])
    centres = np.unique([*(np.quantile(values, shares) + ends[0] + shares * np.ptp(ends)) / 2, *pinned])
    sums = np.concatenate([[0], np.cumsum(values)])
    for _ in range(100):
        borders = np.concatenate([[0], np.searchsorted(values, (centres[1:] + centres[:-1]) / 2), [len(values)]])
        movable = (np.diff(borders) > 0) & ~np.isin(centres, pinned)
        centres = np.where(movable, np.diff(sums[borders]) / np.maximum(np.diff(borders), 1), centres)
    return np.asarray(np.unique(centres), np.float32)


def largest(values: Array, sparsity: float) -> Array:
    """Which values remain when that share of them, the smallest, is dropped."""
    kept = np.ones(values.size, bool)
    if dropped := min(int(np.ceil(sparsity * values.size)), values.size - 1):
        kept[np.argpartition(np.abs(values).ravel(), dropped - 1)[:dropped]] = False
    return kept.reshape(values.shape)
