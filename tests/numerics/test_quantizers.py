import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qtquant.numerics.quantizers import QuantizedBits, noise_at, parse_quantizer, quantizer_from_config

QKERAS = json.loads(Path(__file__).with_name("qkeras_values.json").read_text("utf-8"))
INPUTS = np.array(QKERAS.pop("inputs"), np.float32)
COLUMN = np.array([[-1.3], [-0.3], [0], [0.125], [0.4], [0.9]], np.float32)


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


@pytest.mark.parametrize("spelling", QKERAS)
def test_values_and_gradients_are_those_of_qkeras(tf, spelling):
    quantizer, inputs = parse_quantizer(spelling), tf.constant(INPUTS)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = quantizer(inputs)
    for values in (quantizer(INPUTS), outputs.numpy()):
        np.testing.assert_allclose(values.ravel(), QKERAS[spelling]["values"], atol=3e-6)
    np.testing.assert_allclose(tape.gradient(outputs, inputs).numpy().ravel(), QKERAS[spelling]["gradient"], atol=3e-6)


@pytest.mark.parametrize(
    "name", ["quantized_bits(3)", "quantized_po2(4)", "binary", "ternary", "quantized_tanh(3)", "quantized_relu(2)"]
)
def test_every_quantizer_blends(name):
    quantizer, ends = parse_quantizer(name), []
    for factor in (0, 1, 0.25):
        quantizer.update_qnoise_factor(factor)
        ends.append(quantizer(COLUMN))
    assert not np.allclose(ends[0], ends[1])
    np.testing.assert_allclose(ends[2], 0.75 * ends[0] + 0.25 * ends[1], atol=1e-6)


@pytest.mark.parametrize(
    ("spelling", "codes", "scale", "bits"),
    [
        ("quantized_bits(3)", range(-4, 4), 0.25, 4),
        ("quantized_bits(3, symmetric=1)", range(-3, 4), 0.25, 3),
        ("quantized_bits(3, keep_negative=0)", range(8), 0.125, 4),
        ("quantized_bits(3, alpha='auto')", range(-3, 4), 1.3 / 3, 3),
        ("quantized_bits(8)", range(-127, 128), 1 / 128, 8),
        ("quantized_po2(3)", [-8, -4, -2, -1, 1, 2, 4, 8], 0.25, 5),
        ("quantized_relu(3, negative_slope=0.25)", range(-1, 4), 0.25, 3),
        ("quantized_tanh(3, symmetric=1)", range(-3, 4), 0.25, 3),
        ("binary(use_01=1, alpha=2)", [0, 1], 2, 2),
    ],
)
def test_the_grid_that_a_quantizer_allows(spelling, codes, scale, bits):
    grid = parse_quantizer(spelling).grid(COLUMN, per_channel=True)
    assert grid.codes == tuple(codes)
    assert grid.scales == pytest.approx((scale,))
    assert grid.bits == bits


def test_without_the_straight_through_estimator_the_gradient_is_what_noise_leaves(tf):
    inputs = tf.constant(COLUMN)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = QuantizedBits(3, qnoise_factor=0.25, use_ste=False)(inputs)
    np.testing.assert_allclose(tape.gradient(outputs, inputs), 0.75)


def test_the_factor_changes_inside_a_traced_step_and_stays_out_of_the_weights(tf):
    import keras

    class Rounding(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.quantizer = QuantizedBits(3)

        def call(self, inputs):
            return self.quantizer(inputs)

    layer, other = Rounding(), QuantizedBits(3)
    layer.quantizer.update_qnoise_factor(tf.Variable(0.5))
    for quantizer in (layer.quantizer, other):
        quantizer.build(use_variables=True)
    factor = layer.quantizer.qnoise_factor
    assert (factor.numpy(), factor.trainable) == (0.5, False)
    assert factor.name != other.qnoise_factor.name
    model = keras.Sequential([keras.Input((1,)), layer])
    step = tf.function(model)
    np.testing.assert_allclose(step(COLUMN).numpy().ravel(), [-1.15, -0.275, 0, 0.0625, 0.45, 0.825], atol=1e-6)
    layer.quantizer.update_qnoise_factor(tf.Variable(1.0))
    np.testing.assert_allclose(step(COLUMN).numpy().ravel(), [-1, -0.25, 0, 0, 0.5, 0.75], atol=1e-6)
    assert step.experimental_get_tracing_count() == 1
    assert model.variables == model.get_weights() == []


def test_the_schedule():
    assert [noise_at(step, 2, 6) for step in range(8)] == [0, 0, 0, 0.578125, 0.875, 0.984375, 1, 1]
    with pytest.raises(ValueError, match="after its finish"):
        noise_at(0, 3, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ternary(alpha=open('x'))", "not a quantizer with plain arguments"),
        ("os.system('x')", "'os.system' is unknown"),
        ("ternary(1, 2, 3)", "has wrong arguments: takes"),
        ("quantized_bits(0)", "bits must be a whole number from 1"),
        ("quantized_bits(1, alpha='auto')", "bits must be a whole number from 2"),
        ("binary(alpha='x')", "alpha must be"),
        ("ternary({[]: 1})", "not a quantizer with plain arguments"),
        ("ternary('auto', number_of_unrolls=0)", "number_of_unrolls must be from 1"),
        ("ternary(alpha=1e300)", "alpha must be"),
        ("quantized_bits(4, 2000)", "integer must lie between"),
        ("quantized_relu(4, -2000)", "integer must lie between"),
        ("quantized_relu(4, negative_slope=1e999)", "negative_slope must be a power of two"),
        ("quantized_po2(4, 1e999)", "max_value must be positive and finite"),
        ("", "not a quantizer with plain arguments"),
    ],
)
def test_a_bad_spelling_is_refused_and_not_run(text, message):
    with pytest.raises(ValueError, match=message):
        parse_quantizer(text)


@pytest.mark.parametrize(("key", "value"), [("scale_axis", 1), ("scale_axis", 0), ("max_po2_exponent", 0)])
def test_a_stored_setting_that_would_change_the_values_is_refused(key, value):
    assert quantizer_from_config("quantized_bits", {"bits": 4, "alpha": "auto_po2", key: None}).bits == 4
    assert quantizer_from_config("quantized_bits", {"bits": 4, "alpha": 1, key: value}).bits == 4
    with pytest.raises(ValueError, match=f"{key}={value} is not supported"):
        quantizer_from_config("quantized_bits", {"bits": 4, "alpha": "auto_po2", key: value})


def test_a_ternary_scale_is_refined_as_often_as_the_model_says():
    # The first threshold is a third of the peak. The second is half the mean of what reached the first.
    weights = np.float32([[3], [1.1], [-1.5], [0.95]])
    once, twice = (
        quantizer_from_config("ternary", {"alpha": "auto", "number_of_unrolls": rounds})(weights) for rounds in (1, 2)
    )
    np.testing.assert_allclose(once.ravel(), np.array([1, 1, -1, 0]) * 5.6 / 3, atol=1e-5)
    np.testing.assert_allclose(twice.ravel(), np.array([1, 1, -1, 1]) * 6.55 / 4, atol=1e-5)


def test_numpy_alone_is_enough():
    script = (
        "import sys; from qtquant.numerics.quantizers import Ternary; q = Ternary(); q.build(); q([0.5]);"
        "import qtquant; qtquant.convert; assert not {'tensorflow', 'PySide6'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
