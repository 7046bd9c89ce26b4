"""Each rewrite fires and keeps the outputs, under many seeds; declines for each of its reasons; and has a switch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtquant.graph import DType
from qtquant.passes.identifiers import PassId
from tests.nets import Net, convert, declined, node_named, ops, outputs_of, random_batch, sqnr, step_of

IMAGE = (1, 6, 6, 4)
TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def _hard_swish(net):
    x = net.input(*IMAGE)
    return net.op("MUL", net.op("MUL", x, net.op("RELU6", net.op("ADD", x, 3.0))), 1 / 6)


def _hard_swish_by_sigmoid(net):
    x = net.input(*IMAGE)
    return net.op("MUL", net.op("RELU_0_TO_1", net.op("ADD", net.op("DIV", x, 6.0), 0.5)), x)


def _gelu(net):
    x = net.input(*IMAGE)
    inner = net.op("MUL", net.op("ADD", x, net.op("MUL", net.op("POW", x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return net.op("MUL", net.op("MUL", x, 0.5), net.op("ADD", net.op("TANH", inner), 1.0))


def _twins(net):
    x = net.input(*IMAGE)
    return net.op("MAXIMUM", net.op("TANH", x), net.op("ABS", net.op("TANH", x)))


def _across_transposes(net):
    x, y = (net.op("TRANSPOSE", net.input(*IMAGE, name=name), TO_FIRST) for name in "xy")
    return net.op("TRANSPOSE", net.op("TANH", net.op("MUL", net.op("ADD", x, y), net.random(4, 1, 1))), TO_LAST)


def _channel_shuffle(net):
    x = net.op("RESHAPE", net.op("TRANSPOSE", net.input(*IMAGE), TO_FIRST), [2, 2, 36])
    x = net.op("RESHAPE", net.op("TRANSPOSE", x, [1, 0, 2]), [2, 1, 2, 6, 6])
    return net.op("TRANSPOSE", net.op("GATHER", x, 1, axis=0), TO_LAST)


def _slice_of_shuffle(net):
    x = net.op("GATHER", net.input(*IMAGE), [2, 0, 3, 1], axis=3)
    return net.op("SLICE", x, [0, 0, 0, 1], [1, 6, 6, 3])


def _slice_of_concatenation(net):
    x = net.input(*IMAGE)
    joined = net.op("CONCATENATION", net.op("ABS", x), net.op("TANH", x), axis=-1)
    return net.op("SLICE", joined, [0, 0, 0, 4], IMAGE)


def _one_dimensional(net):
    x = net.op("RESHAPE", net.conv(net.input(1, 1, 9, 4), 5), [1, 9, 5])
    return net.op("RELU", net.op("ADD", x, net.random(5)))


def _shape(net):
    x = net.input(*IMAGE)
    return net.op(
        "BROADCAST_TO", net.input(4, name="y"), net.op("SHAPE", x, dtypes=(DType.INT32,), out_type="INT32"), shape=IMAGE
    )


def _dilated(net, block=(2, 3), stride=1):
    x = net.op("SPACE_TO_BATCH_ND", net.input(*IMAGE), list(block), [[2, 2], [3, 3]])
    return net.op("BATCH_TO_SPACE_ND", net.conv(x, 5, padding="VALID", stride=stride), list(block), [[0, 0], [0, 0]])


def _affine(net, x):
    return net.op("ADD", net.op("MUL", x, net.random(net.shape(x)[-1])), net.random(net.shape(x)[-1]))


CONV, DENSE, DEPTHWISE = "CONV_2D", "FULLY_CONNECTED", "DEPTHWISE_CONV_2D"
# The key that switches it, the model, and the operators that remain.
FIRING = {
    "constant": (
        "constants",
        lambda net: net.op("MAXIMUM", net.input(1, 4), net.op("TANH", net.random(4))),
        ["MAXIMUM"],
    ),
    "shuffled channels": (
        "layout",
        lambda net: net.op("GATHER", net.conv(net.input(*IMAGE), 4, activation="RELU"), [2, 0, 3, 1], axis=3),
        [CONV],
    ),
    "slice of shuffled channels": ("layout", _slice_of_shuffle, ["GATHER"]),
    "slice of a concatenation": ("layout", _slice_of_concatenation, ["TANH"]),
    "shape": ("constants", _shape, ["BROADCAST_TO"]),
    "batch norm, convolution": ("batch_norm", lambda net: net.batch_norm(net.conv(net.input(*IMAGE), 5)), [CONV]),
    "batch norm, depthwise": (
        "batch_norm",
        lambda net: net.batch_norm(net.depthwise(net.input(*IMAGE), multiplier=2)),
        [DEPTHWISE],
    ),
    "batch norm, transposed": (
        "batch_norm",
        lambda net: net.batch_norm(net.transpose_conv(net.input(*IMAGE), 3)),
        ["TRANSPOSE_CONV"],
    ),
    "batch norm before dense": ("batch_norm", lambda net: net.dense(net.batch_norm(net.input(1, 6)), 3), [DENSE]),
    "arithmetic after": (
        "arithmetic",
        lambda net: net.op("SUB", net.random(5), _affine(net, net.dense(net.input(1, 6), 5))),
        [DENSE],
    ),
    "factor through a ReLU": (
        "arithmetic",
        lambda net: net.op("MUL", net.dense(net.input(1, 6), 5, activation="RELU"), 3.0),
        [DENSE],
    ),
    "arithmetic before": (
        "arithmetic",
        lambda net: net.conv(_affine(net, net.input(*IMAGE)), 6, groups=2, padding="VALID"),
        [CONV],
    ),
    "only the factor before padding": (
        "arithmetic",
        lambda net: net.depthwise(_affine(net, net.input(*IMAGE))),
        ["ADD", DEPTHWISE],
    ),
    "chain": (
        "arithmetic",
        lambda net: _affine(net, net.op("DIV", _affine(net, net.input(*IMAGE)), 3.0)),
        ["MUL", "ADD"],
    ),
    "activation": ("activations", lambda net: net.op("RELU6", net.op("RELU", net.conv(net.input(*IMAGE), 5))), [CONV]),
    "clip": (
        "activations",
        lambda net: net.op("MINIMUM", net.op("MAXIMUM", net.conv(net.input(*IMAGE), 5), 0.0), 6.0),
        [CONV],
    ),
    "padding": ("padding", lambda net: net.conv(net.op("PAD", net.input(*IMAGE), BORDER), 5, padding="VALID"), [CONV]),
    "padding of a pool": (
        "padding",
        lambda net: net.pool(net.op("PADV2", net.input(*IMAGE), BORDER, -np.inf), size=3, stride=1),
        ["MAX_POOL_2D"],
    ),
    "reshapes": (
        "layout",
        lambda net: net.op("RESHAPE", net.op("RESHAPE", net.input(*IMAGE), [4, 36]), [1, 144]),
        ["RESHAPE"],
    ),
    "transposes": (
        "layout",
        lambda net: net.op("TRANSPOSE", net.op("TRANSPOSE", net.input(*IMAGE), TO_FIRST), TO_FIRST),
        ["TRANSPOSE"],
    ),
    "across element-wise": ("layout", _across_transposes, ["ADD", "MUL", "TANH"]),
    "channel shuffle": ("layout", _channel_shuffle, ["STRIDED_SLICE"]),
    "1-D convolution": ("layout", _one_dimensional, [CONV, "RESHAPE"]),
    "hard-swish": ("spelled_activations", _hard_swish, ["HARD_SWISH"]),
    "hard-swish by a sigmoid": ("spelled_activations", _hard_swish_by_sigmoid, ["HARD_SWISH"]),
    "GELU": ("spelled_activations", _gelu, ["GELU"]),
    "matrix product": (
        "dense",
        lambda net: net.op("BATCH_MATMUL", net.input(1, 3, 6), net.random(6, 5), adj_x=False),
        [DENSE],
    ),
    "dilated": ("dilation", _dilated, [CONV]),
    "grouped": ("depthwise", lambda net: net.conv(net.input(*IMAGE), 8, groups=4), [DEPTHWISE]),
    "no-op": ("no_ops", lambda net: net.op("ADD", net.op("TANH", net.input(*IMAGE)), 0.0), ["TANH"]),
    "duplicate": ("duplicates", _twins, ["TANH", "ABS", "MAXIMUM"]),
}


def _model(build, seed=0):
    net = Net(seed)
    outputs = build(net)
    return net.model(*([outputs] if isinstance(outputs, str) else outputs))


@pytest.mark.parametrize("case", FIRING)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**16))
def test_it_fires_and_keeps_the_outputs(case, seed):
    _, build, remaining = FIRING[case]
    model = _model(build, seed)
    conversion = convert(model, "float")
    assert ops(conversion.model) == remaining
    assert conversion.model.main.outputs == model.main.outputs
    assert sqnr(model, conversion, {name: 3 * values for name, values in random_batch(model, 4, seed).items()}) > 90


@pytest.mark.parametrize("case", FIRING)
def test_its_switch_turns_it_off(case):
    key, build, remaining = FIRING[case]
    assert ops(convert(_model(build), "float", **{f"fuse__{key}": False}).model) != remaining


@pytest.mark.parametrize("case", FIRING)
def test_nothing_happens_to_nodes_that_are_not_fusable(case):
    model = _model(FIRING[case][1])
    conversion = convert(model, "float", layers=[{"fusable": False}])
    assert step_of(conversion, PassId.FUSE_OPERATORS).model.main.nodes == model.main.nodes
    assert "is marked not fusable" in declined(conversion)


def _read_twice(make):
    def build(net):
        x = net.conv(net.input(*IMAGE), 4)
        return x, make(net, x)

    return build


def _spelling_read_elsewhere(net):
    x = net.input(*IMAGE)
    gate = net.op("RELU6", net.op("ADD", x, 3.0))
    return gate, net.op("MUL", x, gate)


def _transposes_that_would_multiply(net):
    x = net.op("TANH", net.op("TRANSPOSE", net.input(*IMAGE), TO_FIRST))
    x = net.op("ADD", net.op("ADD", x, net.input(1, 4, 6, 6, name="y")), net.input(1, 4, 6, 6, name="z"))
    return net.op("TRANSPOSE", x, TO_LAST)


def _padded(net, amounts=BORDER, fill=0.0):
    return net.op("PADV2", net.input(*IMAGE), amounts, fill)


DECLINING = [
    ("is also read elsewhere", _read_twice(lambda net, x: net.batch_norm(x))),
    ("is also read elsewhere", _read_twice(lambda net, x: net.op("RELU", x))),
    ("is also read elsewhere", _spelling_read_elsewhere),
    ("ends in a RELU", lambda net: net.op("ADD", net.conv(net.input(*IMAGE), 4, activation="RELU"), 1.0)),
    (
        "are not constant",
        lambda net: net.op("MUL", net.dense(net.input(1, 6), 5, weights=net.input(5, 6, name="w")), 2.0),
    ),
    ("varies along an axis other", lambda net: net.op("MUL", net.conv(net.input(*IMAGE), 4), net.random(6, 1, 1))),
    ("does not just scale and shift", lambda net: net.op("DIV", 2.0, net.dense(net.input(1, 6), 5))),
    ("the offset would not reach", lambda net: net.conv(net.op("ADD", net.input(*IMAGE), 1.0), 4)),
    ("no fused activation clamps to", lambda net: net.op("MINIMUM", net.conv(net.input(*IMAGE), 4), 1.0)),
    ("pads the batch or the channels", lambda net: net.conv(_padded(net, [[0, 0]] * 3 + [[1, 1]]), 4, padding="VALID")),
    ("pads only with zeros", lambda net: net.conv(_padded(net, fill=1.0), 4, padding="VALID")),
    ("could be the maximum", lambda net: net.pool(_padded(net), size=3, stride=1)),
    ("an average leaves its own padding out", lambda net: net.pool(_padded(net), "AVERAGE_POOL_2D", 3, stride=1)),
    ("pads its input again", lambda net: net.conv(_padded(net), 4)),
    ("would put the window elsewhere", lambda net: net.conv(_padded(net), 4, stride=2, padding="VALID")),
    ("value is not constant", lambda net: net.conv(_padded(net, fill=net.input(name="fill")), 4, padding="VALID")),
    ("as many transposes as it saves", _transposes_that_would_multiply),
    ("do not amount to a dilation", lambda net: _dilated(net, stride=2)),
    ("transposes its input", lambda net: net.op("BATCH_MATMUL", net.input(1, 6, 3), net.random(6, 5), adj_x=True)),
    ("a batch of matrices", lambda net: net.op("BATCH_MATMUL", net.input(2, 3, 6), net.random(2, 6, 5), adj_x=False)),
    (
        "would make the file larger",
        lambda net: net.op("MAXIMUM", net.input(1, 9000), net.op("TILE", [[1.0]], [1, 9000])),
    ),
    ("needs a node of its own", lambda net: net.op("MUL", net.input(1, 4), 1.0)),
]


@pytest.mark.parametrize(("reason", "build"), DECLINING, ids=[reason for reason, _ in DECLINING])
def test_it_declines_and_says_why(reason, build):
    model = _model(build)
    conversion = convert(model, "float")
    assert reason in declined(conversion)
    assert sqnr(model, conversion, random_batch(model, 4)) > 90


def test_a_target_without_the_activation_keeps_it_spelled_out():
    conversion = convert(_model(_gelu), "float", target="micro")
    assert "GELU" not in ops(conversion.model)
    assert "micro has no GELU" in declined(conversion)


def test_a_fused_node_knows_what_it_came_from():
    net = Net()
    x = net.input(*IMAGE)
    conversion = convert(net.model(net.op("RELU", net.batch_norm(net.conv(x, 4)))), "float")
    assert node_named(conversion.model, "conv").origins == ("conv", "batch_norm", "relu")


def test_a_reshape_with_one_open_size_needs_no_arithmetic_on_shapes():
    net = Net()
    x = net.input(1, 3, 4, open_shape=(-1, 3, 4))
    integers = {"dtypes": (DType.INT32,)}
    rows = net.op(
        "MUL", net.op("GATHER", net.op("SHAPE", x, out_type="INT32", **integers), [0], **integers), 3, **integers
    )
    shape = net.op("CONCATENATION", rows, [4], axis=0, **integers)
    conversion = convert(net.model(net.op("TANH", net.op("RESHAPE", x, shape, shape=(3, 4)))), "float")
    assert ops(conversion.model) == ["RESHAPE", "TANH"]
    assert outputs_of(conversion.model, {"x": np.zeros((1, 5, 3, 4), np.float32)})[0].shape == (1, 15, 4)
