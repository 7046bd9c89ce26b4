"""Array helpers that the rest of the numerics share."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def round_away(values: Array) -> Array:
    """Rounds ties away from zero, as TFLite's reference kernels do. `np.rint` rounds them to even."""
    # Adding a whole half would round 0.49999997 up. The number just under it still takes every tie away from zero.
    half = np.nextafter(values.dtype.type(0.5), values.dtype.type(0))
    return np.asarray(np.trunc(values + np.copysign(half, values)))


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector reshaped to broadcast along one axis of an array of that rank."""
    shape = [1] * rank
    if values.size > 1:
        shape[axis] = values.size
    return values.reshape(shape)


def sqnr_db(signal_energy: float, noise_energy: float) -> float:
    """Signal to noise in decibels; infinite when there is no noise."""
    if noise_energy == 0:
        return float("inf")
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(signal_energy / noise_energy))


def sqnr_between(expected: Array, actual: Array) -> float:
    """Signal to noise in decibels, where the noise is how `actual` differs from `expected`."""
    expected = expected.astype(np.float64)
    signal_energy = float(np.square(expected).sum())
    noise_energy = float(np.square(expected - actual).sum())
    return sqnr_db(signal_energy, noise_energy)


def is_tensorflow(values: object) -> bool:
    # Whoever holds a TensorFlow tensor has imported TensorFlow; nobody else should pay for it.
    tf = sys.modules.get("tensorflow")
    return tf is not None and bool(tf.is_tensor(values))


def softmax(values: Array) -> Array:
    """Along the last axis."""
    odds = np.exp(values - values.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))


def ratio(part: Array, whole: Array) -> Array:
    """NaN where the whole is zero."""
    return np.asarray(part / np.where(whole == 0, np.nan, whole))


def mean_of_known(values: Array, axis: int = -1) -> Array:
    """The mean of what is not NaN. Unlike `np.nanmean`, it does not warn where all is."""
    return ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))


def sigmoid(values: Array) -> Array:
    """In a form that does not overflow. SciPy's would add a tenth of a second to every start."""
    return np.asarray((1 + np.tanh(values / 2)) / 2)
