"""Range estimators: from a tensor's histogram to the range that its grid should span."""

from typing import TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.histogram import Histogram

Range: TypeAlias = tuple[float, float]

# The shares of the full range that each end is tried at.
_SHRINKS = np.geomspace(1, 1 / 16, 96)
# At 16 bits a step costs next to nothing, and what later samples exceed the range by costs much.
_HEADROOM_AT_16_BITS = 2.0
_KL_BINS = 8001
_KL_LEVELS = 255
_KL_WINDOWS = 160
# Added to every bin, so that an empty one does not make the divergence infinite.
_KL_SMOOTHING = 1e-4
# A logit this far below the largest has a few millionths of its probability.
_VANISHING_GAP = 12
_LOGIT_CANDIDATES = 13


def least_squares(histogram: Histogram, bits: int, symmetric: bool, bounds: Range = (-np.inf, np.inf)) -> Range:
    """The range with the least sum of rounding and clipping error. Values beyond `bounds` are as good as at them."""
    low = min(float(np.clip(histogram.low, *bounds)), 0.0)
    high = max(float(np.clip(histogram.high, *bounds)), 0.0)
    if bits > 8:
        return max(low * _HEADROOM_AT_16_BITS, bounds[0]), min(high * _HEADROOM_AT_16_BITS, bounds[1])

    centres, counts = histogram.bins()
    centres = np.clip(centres, low, high)
    # The two broadcast to a table of candidate ranges.
    if symmetric:
        highs = max(-low, high) * _SHRINKS[None, :]
        lows = -highs
    else:
        lows = low * _SHRINKS[:, None]
        highs = high * _SHRINKS[None, :]
    clipping = _clipping_error(-centres, counts, -lows) + _clipping_error(centres, counts, highs)
    errors = clipping + _rounding_error(centres, counts, (highs - lows) / (2**bits - 1))
    best = np.unravel_index(errors.argmin(), errors.shape)

    # Values that lie on a grid already, as pixels do, can fit the full range exactly.
    examples = np.clip(histogram.examples, low, high)
    full_grid = FakeQuantize.covering(low, high, bits, symmetric=symmetric)
    full_error = np.mean(np.square(full_grid(examples) - examples), dtype=float) * counts.sum()
    if full_error < errors[best] / 2:
        return low, high
    lows, highs = np.broadcast_arrays(lows, highs)
    return float(lows[best]), float(highs[best])


def _clipping_error(centres: Array, counts: Array, limits: Array) -> Array:
    """The squared error of clipping from above at each limit."""
    return np.asarray(np.square(np.maximum(centres - limits[..., None], 0)) @ counts)


def _rounding_error(centres: Array, counts: Array, steps: Array) -> Array:
    """The squared error at each step size. Values below half a step become zero, and the others err uniformly."""
    order = np.argsort(np.abs(centres))
    magnitudes = np.abs(centres)[order]
    counts = counts[order]
    energy_below = np.concatenate([[0], np.cumsum(counts * magnitudes**2)])
    count_below = np.concatenate([[0], np.cumsum(counts)])
    first_nonzero = np.searchsorted(magnitudes, steps / 2)
    count_nonzero = count_below[-1] - count_below[first_nonzero]
    return np.asarray(energy_below[first_nonzero] + count_nonzero * steps**2 / 12)


def percentile(histogram: Histogram, percent: float) -> Range:
    """The range of the values, clipped at that percentile of their magnitudes."""
    centres, counts = histogram.bins()
    order = np.argsort(np.abs(centres))
    place = np.searchsorted(np.cumsum(counts[order]), int(percent / 100 * counts.sum()), side="right")
    threshold = np.abs(centres[order[place]]) if place < len(order) - 1 else np.inf
    return _within(histogram, float(threshold))


def kl_divergence(histogram: Histogram) -> Range:
    """TVM's search: the centred window whose 255-level form diverges least from the values in it."""
    largest = max(-histogram.low, histogram.high)
    if not largest:
        return 0.0, 0.0
    centres, counts = histogram.bins()
    # Zero is a level of every grid, so its spike says nothing of the range.
    counts = np.where(centres == 0, 0, counts)
    edges = np.linspace(-largest, largest, _KL_BINS + 1)
    bins = np.diff(np.interp(edges, centres, np.cumsum(counts) - counts / 2, left=0, right=counts.sum()))
    middle = _KL_BINS // 2
    # The widest comes first, and so wins a tie.
    half_widths = np.unique(np.linspace(_KL_LEVELS // 2, middle, _KL_WINDOWS).astype(int))[::-1]
    best = min(half_widths, key=lambda half_width: _divergence(bins, middle - half_width, middle + half_width + 1))
    return _within(histogram, float(edges[middle + best + 1]))


def _divergence(bins: Array, start: int, stop: int) -> float:
    """The KL divergence between the bins clipped to a window and that window quantized."""
    window = bins[start:stop]
    clipped = window.copy()
    clipped[0] += bins[:start].sum()
    clipped[-1] += bins[stop:].sum()
    level_of_bin = np.arange(len(window)) * _KL_LEVELS // len(window)
    occupied = clipped > 0
    # Each level's count is spread evenly over those of its bins that hold anything.
    level_means = np.bincount(level_of_bin, window) / np.maximum(np.bincount(level_of_bin, occupied), 1)
    expected = _smoothed_distribution(clipped)
    actual = _smoothed_distribution(level_means[level_of_bin] * occupied)
    return float(np.sum(expected * np.log(expected / actual)))


def _smoothed_distribution(counts: Array) -> Array:
    smoothed = counts + _KL_SMOOTHING
    return np.asarray(smoothed / smoothed.sum())


def _within(histogram: Histogram, threshold: float) -> Range:
    return max(histogram.low, -threshold), min(histogram.high, threshold)


def vanishing_logit(logits: Array) -> float:
    """A logit whose probability is next to nothing in every row, even among thousands."""
    return float(logits.max(axis=1).min()) - _VANISHING_GAP - float(np.log(logits.shape[1]))


def lowest_logit(logits: Array, low: float, high: float, bits: int) -> float:
    """Where to clip the rows that a softmax reads from below: far under the largest, a logit is as good as any."""
    logits = logits.astype(np.float64)
    floor = max(low, vanishing_logit(logits))
    expected = _softmax(logits)
    # How much of an independent error in each logit reaches the probabilities.
    squares = np.square(expected)
    gain = np.sum(squares * (1 - 2 * expected + squares.sum(axis=1, keepdims=True)))

    def error(limit: float) -> float:
        step = (max(high, 0) - limit) / (2**bits - 1)
        clipping = np.square(_softmax(np.maximum(logits, limit)) - expected).sum()
        return float(clipping + gain * step**2 / 12)

    limits = np.linspace(min(floor, 0), 0, _LOGIT_CANDIDATES)
    best = int(np.argmin([error(limit) for limit in limits]))
    # One candidate lower than the best, for samples that are less sure than any seen.
    return float(limits[max(best - 1, 0)])


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
