"""Histograms stay readable at 2 bits, with 90% zeros, and with one far outlier."""

import numpy as np
import pytest

from qtquant.gui.views import bins
from qtquant.session.distributions import layer_weights
from tests.nets import Net

WEIGHTS = np.random.default_rng(0).normal(size=20_000).astype(np.float32)


def _counts(before, after, step=None):
    span = bins.main_span(before, bins.whole_span([before, after]))
    edges = bins.bin_edges(span, before.size, step)
    return span, [bins.counted_in(before, edges), bins.counted_in(after, edges, step, as_levels=True)]


def test_three_levels_stand_about_as_high_as_the_curve_that_was_rounded_to_them():
    _, (before, after) = _counts(WEIGHTS, np.round(WEIGHTS / 1.2).clip(-1, 1) * 1.2, step=1.2)
    assert after.are_levels
    assert after.places == pytest.approx([-1.2, 0, 1.2])
    assert 0.7 < after.heights.max() / before.heights.max() < 1.3
    assert before.heights.max() > 0.7 * bins.top_for([before, after])


def test_zeros_that_tower_are_cut_short():
    pruned = np.where(np.abs(WEIGHTS) > np.quantile(np.abs(WEIGHTS), 0.9), WEIGHTS, 0)
    _, series = _counts(WEIGHTS, pruned)
    top = bins.top_for(series)
    assert series[1].zero_share == pytest.approx(0.9)
    assert series[1].heights.max() > top > series[0].heights.max() > 0.6 * top


def test_one_far_outlier_does_not_set_the_axis():
    values = np.append(WEIGHTS, 500)
    (low, high), (counts, _) = _counts(values, values)
    assert -6 < low < high < 6
    assert np.count_nonzero(counts.heights) > 50
    assert bins.main_span(WEIGHTS, bins.whole_span([WEIGHTS])) == (WEIGHTS.min(), WEIGHTS.max())


def test_a_fine_grid_shows_no_stripes():
    _, (before, after) = _counts(WEIGHTS, np.round(WEIGHTS / 0.03) * 0.03, step=0.03)
    assert after.shares == pytest.approx(before.shares, abs=1e-4)


@pytest.mark.parametrize("value", [0, 3.5])
def test_values_that_are_all_alike_have_an_axis(value):
    values = np.full(100, value, np.float32)
    (low, high), series = _counts(values, values)
    assert low < value < high
    assert 0 < bins.top_for(series) < np.inf


def test_thinning_a_large_layer_keeps_its_one_outlier():
    net = Net()
    weights = net.random(600, 1000)
    weights[17, 334] = 90
    model = net.model(net.op("FULLY_CONNECTED", net.input(1, 1000), weights, name="dense"))
    values = layer_weights(model, None, ("dense",)).before
    assert values.size < weights.size / 2
    assert values[17].max() == 90
