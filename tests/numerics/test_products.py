import time

import numpy as np
import pytest

from qtquant.numerics.arrays import round_away
from qtquant.numerics.products import product, summed_product
from qtquant.process.threads import in_threads


@pytest.mark.parametrize(("groups", "rows"), [(1, 3), (1, 4099), (5, 1001)])
def test_products_in_parts_are_numpys_and_the_same_in_one_thread(groups, rows):
    generator = np.random.default_rng(0)
    inputs = generator.standard_normal((groups, rows, 200), np.float32)[..., 20:150]
    weights = generator.standard_normal((groups, 130, 70), np.float32)

    def both(_=None):
        return product(inputs, weights), summed_product(inputs, inputs)

    np.testing.assert_allclose(both()[0], inputs @ weights, atol=1e-4)
    np.testing.assert_allclose(both()[1], inputs.transpose(0, 2, 1) @ inputs, rtol=1e-5, atol=1e-3)
    np.testing.assert_equal(in_threads(both, [0, 1])[0], both())


def test_once_a_failure_in_a_thread_is_raised_no_work_goes_on():
    begun, ended = [], []

    def work(item):
        if item == 0:
            raise KeyError(item)
        begun.append(item)
        time.sleep(0.01)
        ended.append(item)

    with pytest.raises(KeyError):
        in_threads(work, range(1000))
    assert sorted(begun) == sorted(ended)
    assert len(begun) < 999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_and_only_ties_round_away_from_zero(dtype):
    ties = np.array([0.5, 1.5, 2.5, 126.5, 2**22 + 0.5], dtype)
    for sign in (1, -1):
        np.testing.assert_array_equal(round_away(sign * ties), sign * (ties + 0.5))
        np.testing.assert_array_equal(round_away(sign * np.nextafter(ties, 0)), sign * (ties - 0.5))
    whole = np.array([2**23 + 1, np.inf, -np.inf], dtype)
    np.testing.assert_array_equal(round_away(whole), whole)
