"""The codes that weights may take, and the scales under which they fit best."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.block_scales import storable_scales
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.fake_quantize import SMALLEST_SCALE

# Of a larger layer, only about this many weights are looked at.
_CODEBOOK_VALUES = 1 << 17
_SEARCH_VALUES = 1 << 20
_LLOYD_ROUNDS = 100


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
        """The nearest code to each value. Between consecutive codes, ties go to the even one."""
        if self.codes is None:
            return values
        if not self._consecutive:
            return np.asarray(self.codes[np.searchsorted(self._borders, values, side="right")])
        if self.dead_zone:
            values = values - self.dead_zone * np.sign(values)
        rounded: Array = np.rint(values)
        # This runs once for each input of a layer, on short rows, where `np.clip` has more overhead.
        np.maximum(rounded, self.codes[0], out=rounded)
        np.minimum(rounded, self.codes[-1], out=rounded)
        return rounded


@dataclass(frozen=True, eq=False)
class Choices:
    """The values that each weight may take. The arrays have the weights' shape."""

    levels: Levels
    # Where it is False, only zero.
    kept: Array | None = None
    # What the levels are multiplied by. None where all of an output's weights have one scale, and are in its steps.
    steps: Array | None = None

    def of_inputs(self, inputs: Array | slice) -> "Choices":
        kept, steps = (None if values is None else values[:, inputs] for values in (self.kept, self.steps))
        return Choices(self.levels, kept, steps)

    def nearest(self, values: Array, inputs: slice) -> Array:
        """For the weights of those inputs."""
        if self.steps is None:
            nearest = self.levels.nearest(values)
        else:
            nearest = self.levels.nearest(values / self.steps[:, inputs]) * self.steps[:, inputs]
        return nearest if self.kept is None else np.asarray(nearest * self.kept[:, inputs])


def choose_levels(
    weights: Array, constraints: Constraints, floor: Array, importance: Array | None = None
) -> tuple[Levels, Array]:
    """The levels, and scales of shape (groups, 1, outputs) that are no less than `floor`.

    `importance` weighs the error of each input's weights. In blocks, the scales have the weights' own shape.
    """
    grid = constraints.grid
    if grid is None or not grid.block_size:
        return _choose_by_group(weights, constraints, floor, importance)
    size = grid.block_size
    by_block = None if importance is None else importance.reshape(-1, size)
    levels, scales = _choose_by_group(weights.reshape(-1, size, weights.shape[2]), constraints, floor, by_block)
    return levels, storable_scales(scales).repeat(size, axis=1).reshape(weights.shape)


def _choose_by_group(
    weights: Array, constraints: Constraints, floor: Array, importance: Array | None
) -> tuple[Levels, Array]:
    grid = constraints.grid
    shape = (len(weights), 1, weights.shape[2])
    if grid is None:
        codes = _codebook(weights, constraints) if constraints.clusters else None
        return Levels(codes), np.ones(shape, np.float32)
    codes = np.array(grid.codes or range(-grid.largest_code, grid.largest_code + 1), np.float32)
    levels = Levels(codes, grid.dead_zone)
    searches_scales = grid.scale_rule == "mse" and not grid.scales
    needs_codebook = 0 < constraints.clusters < len(codes)
    scales = np.resize(grid.scales, shape) if grid.scales else _scales_by_rule(weights, grid)
    if needs_codebook and searches_scales:
        scales = _scales_by_spread(weights, grid)
        codebook = _codebook(weights / scales, constraints)
        # Stretched across the whole grid, the codebook loses least by rounding.
        stretch = grid.largest_code / max(np.abs(codebook).max(), 1e-6)
        levels = Levels(np.unique(levels.nearest(codebook * stretch)))
        scales = _search_scales(weights, levels, scales / stretch, np.geomspace(0.6, 1.6, 15), importance)
    elif needs_codebook:
        codebook = _codebook(weights / scales, constraints)
        levels = Levels(np.unique(levels.nearest(codebook)))
    elif searches_scales:
        scales = _search_scales(weights, levels, scales, _shrink_factors(grid), importance)
    floor = np.maximum(floor if grid.per_channel else floor.max(), SMALLEST_SCALE)
    return levels, np.broadcast_to(np.maximum(scales, floor), shape).astype(np.float32)


def _axes_sharing_a_scale(grid: Grid) -> tuple[int, ...]:
    return (1,) if grid.per_channel else (0, 1, 2)


def _peaks(weights: Array, axes: tuple[int, ...]) -> Array:
    """The largest magnitudes, found without the copy of the weights that `np.abs` would make."""
    return np.asarray(np.maximum(weights.max(axes, keepdims=True), -weights.min(axes, keepdims=True)))


def _scales_by_rule(weights: Array, grid: Grid) -> Array:
    """The scales that take the largest weights to the end of the grid, or powers of two near them."""
    peaks = _peaks(weights, _axes_sharing_a_scale(grid))
    # A channel of zeros is exact under any scale, so it takes one like the others'.
    peaks = np.where(peaks > 0, peaks, peaks.max() or 1)
    if grid.scale_rule == "power2":
        reach = np.exp2(np.ceil(np.log2(peaks)))
        steps = 2 ** np.ceil(np.log2(grid.largest_code + 0.5))
        return np.asarray(reach / steps, np.float32)
    return np.asarray(peaks / grid.largest_code)


def _scales_by_spread(weights: Array, grid: Grid) -> Array:
    """Scales that make the channels alike, so that one codebook suits them all."""
    axes = _axes_sharing_a_scale(grid)
    count = np.count_nonzero(weights, axes, keepdims=True)
    spread = np.sqrt(np.square(weights).sum(axes, keepdims=True) / np.maximum(count, 1))
    return np.asarray(np.where(spread > SMALLEST_SCALE, spread, 1), np.float32)


def _shrink_factors(grid: Grid) -> Array:
    """The factors to try on scales that clip nothing. Clipping pays more with few codes, or with one shared scale."""
    if grid.block_size:
        # So few weights have no tail to clip, but a slightly different step may happen to suit them.
        return np.geomspace(1.12, 0.72 if grid.largest_code > 3 else 0.4, 12)
    has_many_codes = grid.largest_code > 31
    smallest = 0.8 if has_many_codes else 0.2
    count = 5 if has_many_codes else 18
    if not grid.per_channel:
        smallest /= 2
    return np.geomspace(1, smallest, count)


def _search_scales(weights: Array, levels: Levels, scales: Array, factors: Array, importance: Array | None) -> Array:
    """Each scale times whichever of the factors gives the least weighted squared error."""
    assert levels.codes is not None
    largest_code = np.abs(levels.codes).max()
    if importance is None:
        importance = np.ones(weights.shape[:2], np.float32)
    stride = _search_stride(weights)
    sample = weights[:, ::stride]
    sample_importance = importance[:, None, ::stride] * stride
    # A sample may miss the largest weights, so the cost of clipping those is added.
    peaks = _peaks(weights, axes=(1,)) if stride > 1 else 0 * scales
    errors = []
    for factor in factors.astype(np.float32):
        candidates = scales * factor
        steps = sample / candidates
        error = sample_importance @ np.square(levels.nearest(steps) - steps) * np.square(candidates)
        error += importance.mean() * np.square(np.maximum(peaks - candidates * largest_code, 0))
        errors.append(error if scales.size > 1 else error.sum(keepdims=True))
    return np.asarray(scales * factors[np.argmin(errors, axis=0)], np.float32)


def _search_stride(weights: Array) -> int:
    """One input in this many takes part in the search. A layer that is thinned keeps at least 256."""
    width: int = weights.shape[1]
    if width <= 512:
        return 1
    return min(math.ceil(weights.size / _SEARCH_VALUES), width // 256)


def _codebook(values: Array, constraints: Constraints) -> Array:
    """The ascending cluster centres, by Lloyd's algorithm. Where weights are pruned, one is zero and stays there."""
    # Odd, so that it does not keep to a few outputs when their number is a power of two.
    stride = (values.size // _CODEBOOK_VALUES) | 1
    values = values.ravel()[::stride]
    pinned = []
    if constraints.sparsity:
        pinned.append(0.0)
        values = values[values != 0]
    values = np.sort(values).astype(np.float64)
    if not values.size:
        return np.zeros(1, np.float32)
    centres = np.unique([*_initial_centres(values, constraints.clusters - len(pinned)), *pinned])
    running_sums = np.concatenate([[0], np.cumsum(values)])
    for _ in range(_LLOYD_ROUNDS):
        midpoints = (centres[1:] + centres[:-1]) / 2
        borders = np.concatenate([[0], np.searchsorted(values, midpoints), [len(values)]])
        sizes = np.diff(borders)
        means = np.diff(running_sums[borders]) / np.maximum(sizes, 1)
        movable = (sizes > 0) & ~np.isin(centres, pinned)
        centres = np.where(movable, means, centres)
    return np.asarray(np.unique(centres), np.float32)


def _initial_centres(values: Array, count: int) -> Array:
    """Halfway between even spacing, which serves the tails, and equal shares, which serve the middle."""
    shares = (np.arange(count) + 0.5) / count
    low, high = np.quantile(values, [0.001, 0.999])
    return np.asarray((np.quantile(values, shares) + low + shares * (high - low)) / 2)


def pruning_mask(values: Array, sparsity: float) -> Array:
    """True for the values that remain when that share of them, the smallest, is dropped. One always remains."""
    kept = np.ones(values.size, bool)
    dropped = min(math.ceil(sparsity * values.size), values.size - 1)
    if dropped:
        smallest = np.argpartition(np.abs(values).ravel(), dropped - 1)[:dropped]
        kept[smallest] = False
    return kept.reshape(values.shape)
