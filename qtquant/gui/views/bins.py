"""Values counted for a histogram that stays readable with few levels, with mostly zeros, or with a far outlier."""

from dataclasses import dataclass

import numpy as np

from qtquant.numerics.arrays import Array

_FEWEST_BINS, _MOST_BINS = 21, 101
# No more distinct values than this are drawn as the levels that they are.
_MOST_LEVELS = 48
# Outliers are left off the axis once they would make it this many times as long.
_FAR = 3
# Zeros are cut short once they would stand this many times as high as the rest.
_TOWERING = 2


@dataclass(frozen=True)
class Counts:
    """Heights are densities, so that a level stands as high as the bins that were rounded to it."""

    # The edges of bins, or with `are_levels` the values themselves.
    places: Array
    heights: Array
    # Of all values, those in each bin or at each level.
    shares: Array
    are_levels: bool
    zero_share: float

    @property
    def centres(self) -> Array:
        return self.places if self.are_levels else np.asarray((self.places[:-1] + self.places[1:]) / 2)

    @property
    def height_beside_zero(self) -> float:
        """The greatest, but for that at zero."""
        at_zero = self.centres == 0 if self.are_levels else (self.places[:-1] <= 0) & (self.places[1:] > 0)
        return float(self.heights[~at_zero].max(initial=0))


def whole_span(sides: list[Array]) -> tuple[float, float]:
    low, high = min(float(side.min()) for side in sides), max(float(side.max()) for side in sides)
    margin = 0 if high > low else abs(high) or 1
    return low - margin, high + margin


def main_span(values: Array, whole: tuple[float, float], outlying_share: float = 0.001) -> tuple[float, float]:
    """The whole span, unless nearly all values but the zeros lie in a small part of it.

    At each end, that share of them may be outliers, and at least one.
    """
    others = values[values != 0]
    trimmed = max(int(outlying_share * others.size), 1)
    if others.size < 20 * trimmed:
        return whole
    low, high = np.partition(others, (trimmed, -trimmed - 1))[[trimmed, -trimmed - 1]].tolist()
    low, high = min(low, 0), max(high, 0)
    if whole[1] - whole[0] <= _FAR * (high - low):
        return whole
    margin = (high - low) / 4
    return max(low - margin, whole[0]), min(high + margin, whole[1])


def bin_edges(span: tuple[float, float], count: int, step: float | None) -> Array:
    """For that many values, with zero in the middle of a bin.

    Bins hold equally many levels of a fine grid, which would otherwise show as stripes.
    """
    low, high = span
    width = (high - low) / np.clip(1.5 * count**0.5, _FEWEST_BINS, _MOST_BINS)
    if step and high - low > _MOST_LEVELS * step and width > step / 3:
        # With an odd number, no level lies on an edge.
        width = step * (round(width / step) | 1)
    return np.asarray(np.arange(np.floor(low / width + 0.5) - 0.5, np.floor(high / width + 0.5) + 1) * width)


def counted_in(values: Array, edges: Array, step: float | None = None, *, as_levels: bool = False) -> Counts:
    """With `as_levels`, values of which there are few distinct ones are not binned."""
    zero_share = float(np.mean(values == 0))
    if as_levels:
        levels, counts = np.unique(values[(values >= edges[0]) & (values <= edges[-1])], return_counts=True)
        is_coarse = step is None or edges[-1] - edges[0] <= 2 * _MOST_LEVELS * step
        if 0 < len(levels) <= _MOST_LEVELS and ((is_coarse and 2 * len(levels) <= values.size) or len(levels) == 1):
            spacing = step or (np.ptp(levels) / (len(levels) - 1) if len(levels) > 1 else edges[1] - edges[0])
            # A step wider than the axis would flatten its one level.
            spacing = min(spacing, (edges[-1] - edges[0]) / 3)
            return Counts(levels, counts / values.size / spacing, counts / values.size, True, zero_share)
    # Given a number of equal bins, NumPy counts much faster than given their edges.
    counts, _ = np.histogram(values, bins=len(edges) - 1, range=(edges[0], edges[-1]))
    return Counts(edges, counts / values.size / (edges[1] - edges[0]), counts / values.size, False, zero_share)


def top_for(series: list[Counts]) -> float:
    """Where the axis should end. Zeros that tower over the rest reach past it."""
    tallest = max(float(counts.heights.max()) for counts in series)
    beside_zero = max(counts.height_beside_zero for counts in series)
    are_many = any(counts.zero_share > 0.05 for counts in series)
    return 1.45 * beside_zero if are_many and 0 < _TOWERING * beside_zero < tallest else 1.12 * tallest
