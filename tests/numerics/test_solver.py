import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.solver import Rows, fit_nearest, fit_to_outputs


def _problem(seed, groups=1, width=40, outputs=6, rows=3000):
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((groups, 8, width))
    inputs = (
        rng.standard_normal((groups, rows, 8)) @ mixing + 0.5 * rng.standard_normal((groups, rows, width))
    ).astype(np.float32)
    return rng.standard_normal((groups, width, outputs), np.float32), inputs, np.zeros((groups, 1, outputs), np.float32)


@pytest.mark.parametrize(
    ("rule", "codes", "step"), [("power2", [38, -90, 6], 1 / 128), ("max", [54, -127, 9], 0.7 / 127)]
)
def test_scale_rules(rule, codes, step):
    weights = np.float32([0.3, -0.7, 0.05]).reshape(1, 3, 1)
    fit = fit_nearest(weights, Constraints(Grid(8, False, rule)), np.zeros((1, 1, 1)))
    assert (fit.codes.ravel().tolist(), fit.scales.item()) == (codes, pytest.approx(step))


def test_pruning_drops_the_smallest_weights():
    weights = np.float32([4, -1, -3, 2]).reshape(1, 4, 1)
    fit = fit_nearest(weights, Constraints(sparsity=0.5), np.zeros((1, 1, 1)))
    assert fit.values.ravel().tolist() == [4, 0, -3, 0]


def test_clusters_lie_at_the_means_of_their_weights():
    weights = np.float32([-2.25, 1, -1.75, 3]).reshape(1, 4, 1)
    fit = fit_nearest(weights, Constraints(clusters=2), np.zeros((1, 1, 1)))
    assert fit.values.ravel().tolist() == [-2, 2, -2, 2]


def test_no_scale_falls_below_its_floor():
    weights = np.float32([[[127, 127]]])
    fit = fit_nearest(weights, Constraints(Grid(8, scale_rule="max")), floor=np.float32([[[0.5, 4]]]))
    assert fit.scales.ravel().tolist() == [1, 4]
    assert fit.codes.ravel().tolist() == [127, 32]


@given(
    st.integers(0, 2**16),
    st.integers(2, 8),
    st.booleans(),
    st.sampled_from([0, 0.5]),
    st.sampled_from([0, 4]),
    st.sampled_from([1, 3]),
)
def test_every_constraint_is_met_and_unseen_rows_fare_better_than_by_nearest_values(
    seed, bits, per_channel, sparsity, clusters, groups
):
    weights, inputs, floor = _problem(seed, groups)
    constraints, seen, unseen = (
        Constraints(Grid(bits, per_channel), sparsity, clusters),
        inputs[:, :2000],
        inputs[:, 2000:],
    )
    fits = (
        fit_to_outputs(weights, constraints, floor, Rows(seen, seen @ weights)),
        fit_nearest(weights, constraints, floor),
    )
    for fit in fits:
        assert np.array_equal(fit.codes, np.rint(fit.codes))
        assert np.abs(fit.codes).max() < 2 ** (bits - 1)
        assert np.mean(fit.codes == 0) >= sparsity
        assert len(np.unique(fit.codes)) <= (clusters or 255)
        assert per_channel or len(np.unique(fit.scales)) == 1
    ours, nearest = (np.square(unseen @ (fit.values - weights)).sum() for fit in fits)
    assert ours < 0.7 * nearest


def test_a_layer_too_wide_for_one_block_is_solved_in_several():
    weights, inputs, floor = _problem(0, width=1500)
    constraints = Constraints(Grid())
    fits = (
        fit_to_outputs(weights, constraints, floor, Rows(inputs, inputs @ weights)),
        fit_nearest(weights, constraints, floor),
    )
    ours, nearest = (np.square(inputs @ (fit.values - weights)).sum() for fit in fits)
    assert ours < 0.3 * nearest


def test_a_wide_layers_coarse_weights_get_the_scales_that_fit_its_outputs():
    weights, inputs, floor = _problem(0, width=1700)
    wanted = inputs @ weights
    given = inputs @ fit_to_outputs(weights, Constraints(Grid(bits=2)), floor, Rows(inputs, wanted)).values
    np.testing.assert_allclose((given * wanted).sum(1) / np.square(given).sum(1), 1, atol=1e-4)


def test_inputs_that_never_vary_and_channels_of_zeros_are_harmless():
    weights, inputs, floor = _problem(0)
    weights[..., 0] = 0
    fit = fit_to_outputs(weights, Constraints(Grid(8)), floor, Rows(0 * inputs, 0 * inputs @ weights))
    np.testing.assert_allclose(fit.values, weights, atol=0.05)
    assert fit.scales.min() > 0
