"""A summary of a stream of values that does not grow with their number."""

from __future__ import annotations

import numpy as np

from qtquant.numerics.arrays import Array

_BINS = 1 << 16
_KEPT_EXAMPLES = 4096
_EXAMPLES_AT_ONCE = 1024


class Histogram:
    """Bins are the top 16 bits of a float32, so each is under 1% wide and no range is needed in advance."""

    def __init__(self) -> None:
        self.low = np.inf
        self.high = -np.inf
        # Only the bins that hold anything are stored: their top 16 bits, and their counts.
        self._keys = np.zeros(0, np.int64)
        self._counts = np.zeros(0)
        # Some of the values themselves, which show what bins cannot: whether they already lie on a grid.
        self.examples = np.zeros(0, np.float32)

    @classmethod
    def of(cls, values: Array) -> Histogram:
        histogram = cls()
        histogram.add(values)
        return histogram

    @property
    def empty(self) -> bool:
        return self.low > self.high

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes + self._counts.nbytes + self.examples.nbytes

    def add(self, values: Array, weight: float = 1.0) -> None:
        """Each value stands for `weight` of its kind. Infinities and NaN are passed over."""
        values = np.ascontiguousarray(values, np.float32).ravel()
        if values.size and not np.isfinite([values.min(), values.max()]).all():
            values = values[np.isfinite(values)]
        if not values.size:
            return
        self.reach(float(values.min()), float(values.max()))
        keys = values.view(np.uint32) >> 16
        self._merge(np.bincount(keys, minlength=_BINS) * float(weight))
        if len(self.examples) < _KEPT_EXAMPLES:
            # Odd, so that it does not keep to a few channels when their number is a power of two.
            stride = (values.size // _EXAMPLES_AT_ONCE) | 1
            self.examples = np.concatenate([self.examples, values[::stride]])

    def reach(self, low: float, high: float) -> None:
        """Notes extremes that a subsample may have missed."""
        self.low = min(self.low, low)
        self.high = max(self.high, high)

    def include(self, other: Histogram) -> None:
        """Adds everything that the other has seen."""
        self.reach(other.low, other.high)
        counts = np.zeros(_BINS)
        counts[other._keys] = other._counts
        self._merge(counts)
        self.examples = np.concatenate([self.examples, other.examples])

    def bins(self) -> tuple[Array, Array]:
        """The centres of the bins that hold anything, ascending, and their counts. Zero has a bin of its own."""
        centre_bits = (self._keys << 16) | 0x8000
        centres = centre_bits.astype(np.uint32).view(np.float32).astype(np.float64)
        # The bins of 0.0 and −0.0, whose keys have no bit set but the sign.
        centres[(self._keys & 0x7FFF) == 0] = 0
        order = np.argsort(centres, kind="stable")
        return np.clip(centres[order], self.low, self.high), self._counts[order]

    def _merge(self, counts: Array) -> None:
        counts[self._keys] += self._counts
        self._keys = np.flatnonzero(counts > 0)
        self._counts = counts[self._keys]
