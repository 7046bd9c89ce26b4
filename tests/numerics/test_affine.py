import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtquant import QuantizationParameters, dequantize, is_quantized, quantize
from qtquant.backends.interpreter import Interpreter
from qtquant.formats.tflite import write_tflite
from qtquant.graph import DType, Graph, Model, Node, Op, Tensor
from qtquant.numerics.fake_quantize import FakeQuantize, nudged

VALUES = np.array([0.25, -0.25, 0.4, 1.25, 100, -100], np.float32)


@pytest.fixture(params=["numpy", "tensorflow"])
def kind(request):
    if request.param == "numpy":
        return np.asarray
    import tensorflow

    return tensorflow.constant


def test_ties_go_away_from_zero_and_the_ends_saturate(kind):
    parameters = QuantizationParameters(0.5, 3)
    codes = quantize(kind(VALUES), parameters)
    assert type(codes) is type(kind(VALUES))
    assert np.asarray(codes).tolist() == [4, 2, 4, 6, 127, -128]
    assert np.asarray(dequantize(codes, parameters)).tolist() == [0.5, -0.5, 0.5, 1.5, 62, -65.5]


def test_scales_lie_along_the_quantized_dimension(kind):
    codes = quantize(kind(np.float32([[1, 2], [1, 2]])), QuantizationParameters([0.5, 0.25], 0, 0))
    assert np.asarray(codes).tolist() == [[2, 4], [4, 8]]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_every_type_saturates_at_its_own_ends(kind, dtype):
    codes = np.asarray(quantize(kind(np.float32([-np.inf, 1, 1e30])), QuantizationParameters(0.5, 3), dtype))
    np.testing.assert_array_equal(codes, np.array([np.iinfo(dtype).min, 5, np.iinfo(dtype).max], dtype), strict=True)


def test_the_dimension_tells_parameters_apart_only_with_several_scales():
    assert QuantizationParameters(0.5, 0, 0) == QuantizationParameters(0.5, 0, 3)
    assert QuantizationParameters([0.5, 1], 0, 0) != QuantizationParameters([0.5, 1], 0, 3)


@pytest.mark.parametrize(
    ("values", "scales", "error", "message"),
    [
        ([1], 1, TypeError, "takes floating-point values"),
        ([np.nan], 1, ValueError, "NaN cannot"),
        ([1.0], 0, ValueError, "positive and finite"),
        ([1.0], np.inf, ValueError, "positive and finite"),
        ([1.0], [1, 2], ValueError, "2 scales do not fit"),
    ],
)
def test_bad_input_raises(kind, values, scales, error, message):
    with pytest.raises(error, match=message):
        quantize(kind(values), QuantizationParameters(scales))


@given(st.floats(1e-3, 10), st.integers(-128, 127), st.integers(0, 2**16))
def test_it_is_what_the_reference_kernel_does(scale, zero_point, seed):
    parameters = QuantizationParameters(scale, zero_point)
    tensors = {"x": Tensor("x", DType.FLOAT32, (64,)), "q": Tensor("q", DType.INT8, (64,), quantization=parameters)}
    interpreter = Interpreter(
        write_tflite(Model((Graph("", tensors, (Node("q", Op.QUANTIZE, ("x",), ("q",)),), ("x",), ("q",)),))),
        "reference",
    )
    values = (np.random.default_rng(seed).integers(-400, 400, 64) / 2 * parameters.scale).astype(np.float32)
    np.testing.assert_array_equal(quantize(values, parameters), interpreter.run([values])[0])
    assert QuantizationParameters.from_details(interpreter.outputs[0]) == parameters
    assert is_quantized(parameters)
    assert not is_quantized(QuantizationParameters.from_details(interpreter.inputs[0]))


def test_nudging_makes_zero_a_level():
    grid = nudged(-0.1, 1, 256)
    assert (grid.parameters().scale, grid.parameters().zero_point) == (pytest.approx(0.00431373, rel=1e-5), -105)
    np.testing.assert_allclose([grid.input_low, grid.input_high], [-0.0992157, 1.0007843], rtol=1e-6)
    assert FakeQuantize(-1, 1, -1, 1, 255).parameters() == QuantizationParameters(1 / 127, 0)


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        (FakeQuantize(0, 255, 0, 255, 256), QuantizationParameters(1, -128)),
        (FakeQuantize(0, 254, 0, 254, 255), QuantizationParameters(1, -127)),
        (FakeQuantize(0, 15, 0, 15, 16), QuantizationParameters(1, 0)),
        (FakeQuantize(-0.5, 254.5, -0.5, 254.5, 256), None),
        (FakeQuantize(0, 255, 0, 1, 256), None),
    ],
    ids=["full", "narrow", "few levels", "zero between levels", "rescaling"],
)
def test_the_parameters_of_a_grid(grid, expected):
    assert grid.parameters() == expected


@given(st.floats(-100, 100), st.floats(1e-3, 100), st.sampled_from([8, 16]))
def test_a_covering_grid_errs_by_at_most_a_step(low, span, bits):
    grid = FakeQuantize.covering(low, low + span, bits, symmetric=bits == 16)
    values = np.linspace(low, low + span, 50)
    span_with_zero = max(low + span, 0) - min(low, 0)
    steps = 2**15 - 1 if bits == 16 else 255
    assert grid.parameters().scale <= 1.001 * span_with_zero / steps
    assert np.abs(grid(values) - values).max() <= grid.parameters().scale
    assert abs(grid(np.zeros(1))[0]) < 1e-3 * grid.parameters().scale
