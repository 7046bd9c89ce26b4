import pickle

import numpy as np
import pytest

from qtquant.numerics import ranges
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.histogram import Histogram

TAILED = np.random.default_rng(0).laplace(size=400_000).astype(np.float32)


def _error(values, limits):
    return np.mean(np.square(FakeQuantize.covering(*limits, 8)(values) - values))


def test_a_histogram_does_not_grow_and_passes_over_what_is_not_finite():
    histogram, sizes = Histogram(), []
    for _ in range(12):
        histogram.add(np.append(TAILED[:50_000], [np.nan, np.inf]))
        sizes.append(len(pickle.dumps(histogram)))
    assert sizes[-1] == sizes[5]
    assert (histogram.low, histogram.high) == (TAILED[:50_000].min(), TAILED[:50_000].max())
    assert histogram.bins()[1].sum() == 600_000


def test_merged_histograms_keep_every_count_and_weight():
    histogram = Histogram.of(np.float32([-3, 0, 5]))
    other = Histogram()
    other.add(np.float32([5, 100]), weight=2)
    histogram.include(other)
    centres, counts = histogram.bins()
    np.testing.assert_allclose(centres, [-3, 0, 5, 100], rtol=0.004)
    assert counts.tolist() == [1, 1, 3, 2]
    assert (histogram.low, histogram.high) == (-3, 100)


def test_16_bits_get_headroom_within_the_bounds():
    histogram = Histogram.of(np.float32([-1, 4]))
    assert ranges.least_squares(histogram, 16, symmetric=True) == (-2, 8)
    assert ranges.least_squares(histogram, 16, symmetric=True, bounds=(0, 6)) == (0, 6)


def test_least_squares_comes_near_the_best_range():
    chosen = ranges.least_squares(Histogram.of(TAILED), 8, False)
    best = min(_error(TAILED, (-limit, limit)) for limit in np.linspace(6, 14, 17))
    assert _error(TAILED, chosen) < min(1.03 * best, _error(TAILED, (TAILED.min(), TAILED.max())))


def test_values_that_are_on_a_grid_keep_it():
    pixels = np.append(np.rint(np.abs(TAILED) * 12).clip(0, 200), 255).astype(np.float32)
    assert ranges.least_squares(Histogram.of(pixels), 8, False) == (0, 255)


def test_percentile_is_tvms_to_within_a_bin():
    assert ranges.percentile(Histogram.of(np.arange(1, 200_001)), 99.999)[1] == pytest.approx(199_999, rel=0.008)
    assert ranges.percentile(Histogram.of(np.arange(1, 1001)), 99.999) == (1, 1000)
    assert ranges.percentile(Histogram.of(np.arange(1, 1001)), 90)[1] == pytest.approx(900, rel=0.008)


def test_kl_divergence_leaves_an_outlier_out():
    low, high = ranges.kl_divergence(Histogram.of(np.append(TAILED, 300)))
    assert 5 < high < 40
    assert low == max(TAILED.min(), -high)
