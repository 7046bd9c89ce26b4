import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtquant.findings import Code
from qtquant.graph import Op
from qtquant.graph.fake_quantize import rounding_of
from qtquant.passes.identifiers import PassId
from tests.nets import Net, convert, declined, finding, ops, outputs_of, random_batch, sqnr, step_of

X = np.array([[[-2, -0.7, -0.2, 0.3, 0.7, 3]]], np.float32)


def _fused(model, **values):
    conversion = convert(model, "float", fuse__operators=False, **values)
    return step_of(conversion, PassId.FUSE_FAKE_QUANTIZE).model, conversion


def _limits(model, index=0):
    node = [node for node in model.main.nodes if node.op is Op.FAKE_QUANTIZE][index]
    return [limit.tolist() for limit in rounding_of(node).grid.limits]


@pytest.mark.parametrize("constant_first", [False, True])
@pytest.mark.parametrize(
    ("op", "constant", "limits", "expected"),
    [
        ("ADD", 0.5, [-1.5, 0.5, -1, 1], [-1, 0, 0.5, 1, 1, 1]),
        ("MUL", -2.0, [-0.5, 0.5, 1, -1], [1, 1, 0.5, -0.5, -1, -1]),
    ],
)
def test_the_constant_moves_into_the_limits(op, constant, limits, expected, constant_first):
    net = Net()
    operands = [net.input(1, 6), constant][:: -1 if constant_first else 1]
    fused, conversion = _fused(net.model(net.fake_quantize(net.op(op, *operands), -1, 1, 5)))
    assert (ops(fused), _limits(fused)) == (["FAKE_QUANTIZE"], limits)
    for model in (fused, conversion.model):
        assert outputs_of(model, {"x": X})[0].ravel().tolist() == expected


@given(seed=st.integers(0, 2**16), op=st.sampled_from(["ADD", "MUL", "RELU"]), channels=st.sampled_from([1, 6]))
def test_fusion_keeps_the_outputs(seed, op, channels):
    net = Net(seed)
    x = net.op(op, net.input(1, 6), *([] if op == "RELU" else [net.random(channels)]))
    model = net.model(net.fake_quantize(x, 0 if op == "RELU" else -1, 2, 16))
    fused, conversion = _fused(model)
    batch = random_batch(model, 16, seed)
    assert ops(fused) == ["FAKE_QUANTIZE"]
    for result in (fused, conversion.model):
        # Float rounding may put a value on the other side of a border.
        assert np.mean(np.abs(outputs_of(result, batch)[0] - outputs_of(model, batch)[0]) < 1e-5) > 0.97


def test_other_readers_keep_the_add_and_their_own_limits():
    net = Net()
    x = net.input(1, 6)
    total = net.op("ADD", x, 0.5)
    fused, _ = _fused(net.model(net.fake_quantize(total, -1, 1, 5), net.fake_quantize(x, -1, 1, 5), total))
    assert (_limits(fused, 0), _limits(fused, 1)) == ([-1.5, 0.5, -1, 1], [-1, 1, -1, 1])
    np.testing.assert_array_equal(outputs_of(fused, {"x": X})[2], X + 0.5)


def test_a_negative_threshold_lies_below_all_that_a_relu_gives():
    net = Net()
    result = net.fake_quantize(net.op("RELU", net.input(1, 6)), -1, -1, 2, outputs=(0, 1))
    fused, _ = _fused(net.model(result))
    assert (ops(fused), _limits(fused)) == (["FAKE_QUANTIZE"], [-np.inf, -np.inf, 0, 1])
    assert outputs_of(fused, {"x": X})[0].ravel().tolist() == [1] * 6


def _relu_with_another_reader(net):
    x = net.op("RELU", net.input(1, 6))
    return net.fake_quantize(x, 0, 1), net.op("TANH", x)


@pytest.mark.parametrize(
    ("reason", "build"),
    [
        (
            "both operands vary",
            lambda net: [net.fake_quantize(net.op("ADD", net.input(1, 6), net.input(1, 6, name="y")), -1, 1)],
        ),
        (
            "where it is a bias",
            lambda net: [net.fake_quantize(net.op("ADD", net.dense(net.input(1, 6), 3), 1.0), -1, 1)],
        ),
        (
            "enlarges the other operand",
            lambda net: [net.fake_quantize(net.op("ADD", net.input(1, 6), net.random(2, 6)), -1, 1)],
        ),
        (
            "ends in a RELU",
            lambda net: [
                net.fake_quantize(net.op("ADD", net.input(1, 6), 1.0, fused_activation_function="RELU"), -1, 1)
            ],
        ),
        ("a factor is zero", lambda net: [net.fake_quantize(net.op("MUL", net.input(1, 2), [0.0, 2.0]), -1, 1)]),
        (
            "threshold's own value",
            lambda net: [net.fake_quantize(net.op("MUL", net.input(1, 2), -2.0), 0, 0, 2, outputs=(0, 1))],
        ),
        ("lets negative values through", lambda net: [net.fake_quantize(net.op("RELU", net.input(1, 6)), -1, 1)]),
        ("another reader needs the ReLU", _relu_with_another_reader),
    ],
)
def test_it_declines_and_says_why(reason, build):
    net = Net()
    model = net.model(*build(net))
    fused, conversion = _fused(model)
    assert ops(fused) == ops(model)
    assert reason in declined(conversion)


def _scaled_input(net, *shape):
    return net.fake_quantize(net.op("ADD", net.op("MUL", net.input(*shape), -0.5), 0.3, name="shift"), -2, 127 / 64)


def test_the_fusions_leave_the_dense_layer_alone_in_the_file():
    net = Net()
    model = net.model(net.dense(_scaled_input(net, 1, 8), 4))
    batch = random_batch(model, 64)
    conversion = convert(model, "int8-fast", batch)
    assert ops(conversion.model) == ["FULLY_CONNECTED"]
    # Each of the eight inputs may be one step off.
    one_step = np.abs(model.main.tensors["dense/weights"].array).sum(1) / 64
    error = np.abs(outputs_of(conversion.model, batch)[0] - outputs_of(model, batch)[0])
    assert np.all(error <= one_step + conversion.model.main.tensors["dense"].quantization.scale)
    assert ops(convert(model, "int8-fast", batch, fuse__fake_quantize=False).model) == ["MUL", "ADD", "FULLY_CONNECTED"]


def test_an_add_that_is_not_fusable_stays():
    net = Net()
    model = net.model(net.dense(_scaled_input(net, 1, 8), 4))
    assert "ADD" in ops(
        convert(model, "int8", random_batch(model), layers=[{"match": "shift", "fusable": False}]).model
    )


def test_padding_would_make_the_fold_wrong_so_the_operators_are_written_again():
    net = Net()
    model = net.model(net.conv(_scaled_input(net, 1, 5, 5, 3), 4))
    batch = random_batch(model)
    conversion = convert(model, "int8", batch)
    assert ops(conversion.model) == ["MUL", "ADD", "CONV_2D"]
    assert (
        "had to be written again: 'conv' pads its input with zeros" in finding(conversion, Code.FUSION_INCOMPLETE).text
    )
    assert sqnr(model, conversion, batch) > 28


def test_limits_by_channel_fold_into_the_layer_before():
    net = Net()
    model = net.model(net.fake_quantize(net.op("MUL", net.dense(net.input(1, 8), 4), net.random(4)), -4, 127 / 32))
    batch = random_batch(model)
    conversion = convert(model, "int8", batch, fuse__arithmetic=False)
    assert ops(conversion.model) == ["FULLY_CONNECTED"]
    assert sqnr(model, conversion, batch) > 25


@pytest.mark.parametrize(("low", "high", "levels"), [(0, 1.5, 16), (-1, 1, 255), (0.5, 1, 256), (-0.1, 1, 256)])
def test_a_grid_that_does_not_fill_the_type_keeps_its_clamp(low, high, levels):
    net = Net()
    model = net.model(net.fake_quantize(net.dense(net.input(1, 8), 8), low, high, levels))
    batch = random_batch(model)
    (actual,) = outputs_of(convert(model, "int8", batch).model, batch)
    np.testing.assert_allclose([actual.min(), actual.max()], [low, high], atol=0.005)
