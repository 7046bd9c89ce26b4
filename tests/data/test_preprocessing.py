"""Which inputs and axes the mean and std apply to."""

import numpy as np
import pytest

from qtquant.errors import DataError, RecipeError
from qtquant.findings import Code
from tests.data.loading import codes, load, model_taking, values_of
from tests.nets import Net

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (16, 8, 8, 3), np.uint8)


def _load_pair(first, second, **settings):
    net, arrays = Net(), {"first": first, "second": second}
    inputs = [net.input(1, *values.shape[1:], name=name) for name, values in arrays.items()]
    return load(arrays, net.model(*(net.op("ABS", name) for name in inputs)), **settings)


@pytest.mark.parametrize("settings", [{"preprocessing": "caffe"}, {"mean": 127.5, "std": 127.5}, {"bgr": True}])
@pytest.mark.parametrize(
    "other",
    [PIXELS[..., :1] % 2, PIXELS > 99, PIXELS[..., :1] / 255, PIXELS[..., 0] % 20, PIXELS[:, 0, 0] + 0.5],
    ids=["mask", "bool mask", "soft mask", "class map", "vector"],
)
def test_only_the_image_is_preprocessed(other, settings):
    samples = _load_pair(other, PIXELS, **settings)
    np.testing.assert_array_equal(values_of(samples, "first"), other.astype(np.float32))
    np.testing.assert_array_equal(values_of(samples, "second"), values_of(load(PIXELS, **settings)))
    assert codes(samples) == [Code.INPUTS_SPARED]
    assert "'first'" in samples.findings[0].text


@pytest.mark.parametrize("values", [PIXELS, RNG.normal(size=(16, 5)).astype(np.float32)], ids=["images", "signals"])
def test_two_of_a_kind_are_both_preprocessed_unless_the_recipe_names_one(values):
    samples = _load_pair(values, values.astype(np.float32), std=2)
    np.testing.assert_array_equal([values_of(samples, "first"), values_of(samples, "second")], [values / 2] * 2)
    assert codes(samples) == []
    samples = _load_pair(values, values, std=2, preprocessed_inputs="second")
    np.testing.assert_array_equal([values_of(samples, "first"), values_of(samples, "second")], [values, values / 2])
    with pytest.raises(RecipeError, match="'third' is no input"):
        _load_pair(values, values, preprocessed_inputs="[first, third]")


def test_a_mask_beside_a_signal_is_spared():
    samples = _load_pair(np.full((16, 5), 6.0), np.eye(16, 5), mean=1)
    assert (values_of(samples, "first").max(), values_of(samples, "second").max()) == (5, 1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 16, 6), 2), ((3, 16, 6), 2), ((3, 16, 6), 0), ((6, 16, 1), 0), ((6, 16), 0), ((6, 6), 1)]
)
def test_the_number_of_means_tells_the_channel_axis(shape, axis):
    mean = list(range(1, shape[axis] + 1))
    values = values_of(load(np.zeros((2, *shape)), model_taking(1, *shape), mean=mean))
    assert (np.moveaxis(values, axis + 1, -1) == np.negative(mean)).all()


def test_colours_are_not_taken_for_the_rows_of_a_grey_image():
    with pytest.raises(DataError, match="is for 3 channels"):
        load(np.zeros((2, 3, 4, 1)), model_taking(1, 3, 4, 1), preprocessing="imagenet")
