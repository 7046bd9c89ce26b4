"""Range estimators: from a tensor's histogram to the range that its grid should span."""

from typing import TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.histogram import Histogram

Range: TypeAlias = tuple[float, float]

_SHRINKS = np.geomspace(1, 1 / 16, 96)
# At 16 bits a step costs next to nothing, and what later samples exceed the range by costs much.
_HEADROOM_AT_16_BITS = 2.0
_KL_BINS, _KL_LEVELS = 8001, 255


def least_squares(histogram: Histogram, bits: int, symmetric: bool, bounds: Range = (-np.inf, np.inf)) -> Range:
    """The least sum of rounding and clipping error. Values beyond `bounds` are as good as at them."""
    low, high = (float(np.clip(limit, *bounds)) for limit in (histogram.low, histogram.high))
    low, high = min(low, 0.0), max(high, 0.0)
    if bits > 8:
        return max(low * _HEADROOM_AT_16_BITS, bounds[0]), min(high * _HEADROOM_AT_16_BITS, bounds[1])
    centres, counts = histogram.bins()
    centres = np.clip(centres, low, high)
    lows, highs = low * _SHRINKS[:, None], high * _SHRINKS[None, :]
    if symmetric:
        highs = max(-low, high) * _SHRINKS[None, :]
        lows = -highs
    clipping = _excess(-centres, counts, -lows) + _excess(centres, counts, highs)
    error = clipping + _rounding(centres, counts, (highs - lows) / (2**bits - 1))
    best = np.unravel_index(error.argmin(), error.shape)
    chosen = tuple(float(np.broadcast_to(limits, error.shape)[best]) for limits in (lows, highs))
    # Values that lie on a grid already, as pixels do, can fit the full range exactly.
    examples = np.clip(histogram.examples, low, high)
    full = np.mean(np.square(FakeQuantize.covering(low, high, bits, symmetric)(examples) - examples), dtype=float)
    return (low, high) if full * counts.sum() < error[best] / 2 else (chosen[0], chosen[1])


def _excess(centres: Array, counts: Array, limits: Array) -> Array:
    """The squared error of clipping from above at each limit."""
    return np.asarray(np.square(np.maximum(centres - limits[..., None], 0)) @ counts)


def _rounding(centres: Array, counts: Array, steps: Array) -> Array:
    """A value below half a step errs by itself, and any other by a uniform share of the step."""
    order = np.argsort(np.abs(centres))
    magnitudes, counts = np.abs(centres)[order], counts[order]
    small = np.searchsorted(magnitudes, steps / 2)
    energy, number = (np.concatenate([[0], np.cumsum(terms)]) for terms in (counts * magnitudes**2, counts))
    return np.asarray(energy[small] + (number[-1] - number[small]) * steps**2 / 12)


def percentile(histogram: Histogram, percent: float) -> Range:
    """All values up to the magnitude below which that share of them lies."""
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
    halves = np.unique(np.linspace(_KL_LEVELS // 2, middle, 160).astype(int))[::-1]
    best = min(halves, key=lambda half: _divergence(bins, middle - half, middle + half + 1))
    return _within(histogram, float(edges[middle + best + 1]))


def _divergence(bins: Array, start: int, stop: int) -> float:
    window = bins[start:stop]
    clipped = window.copy()
    clipped[0] += bins[:start].sum()
    clipped[-1] += bins[stop:].sum()
    level = np.arange(len(window)) * _KL_LEVELS // len(window)
    occupied = clipped > 0
    merged = (np.bincount(level, window) / np.maximum(np.bincount(level, occupied), 1))[level] * occupied
    expected, actual = ((side + 1e-4) / (side + 1e-4).sum() for side in (clipped, merged))
    return float(np.sum(expected * np.log(expected / actual)))


def _within(histogram: Histogram, threshold: float) -> Range:
    return max(histogram.low, -threshold), min(histogram.high, threshold)


def vanishing_logit(logits: Array) -> float:
    """One whose probability is next to nothing in every row, even among thousands."""
    return float(logits.max(axis=1).min()) - 12 - float(np.log(logits.shape[1]))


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
        return float(np.square(_softmax(np.maximum(logits, limit)) - expected).sum() + gain * step**2 / 12)

    # The last step is given back, for samples that are less sure than any seen.
    limits = np.linspace(min(floor, 0), 0, 13)
    return float(limits[max(int(np.argmin(list(map(error, limits)))) - 1, 0)])


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
