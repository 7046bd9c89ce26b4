"""Signal to noise, in a form that sums over samples and fits in JSON."""

import numpy as np

from qtquant.numerics.arrays import Array, sqnr_db

# Stands for "no error at all", which JSON has no number for.
EXACT_DB = 200.0
# From here up, the error is below float32's own rounding.
NEARLY_EXACT_DB = 150.0


def decibels(signal: float, noise: float) -> float:
    return float(np.clip(np.nan_to_num(sqnr_db(signal, noise), nan=-EXACT_DB), -EXACT_DB, EXACT_DB))


def energies(expected: Array, actual: Array) -> Array:
    """The signal's and the error's energy in each sample, as two rows. Where `expected` is not finite, both are 0."""
    expected = expected.reshape(len(expected), -1).astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        error = expected - actual.reshape(expected.shape)
        signal_energy = _energy(expected)
        if not np.isfinite(signal_energy).all():
            is_finite = np.isfinite(expected)
            signal_energy, error = _energy(np.where(is_finite, expected, 0)), np.where(is_finite, error, 0)
        return np.array([signal_energy, _energy(error)])


def _energy(rows: Array) -> Array:
    # Pairwise summation keeps float32 exact enough, at a third of the time.
    return np.asarray(np.square(rows).sum(1), float)


def sqnr_of(expected: Array, actual: Array) -> float:
    """Of two whole arrays, in decibels."""
    return decibels(*energies(expected[None], actual[None])[:, 0])
