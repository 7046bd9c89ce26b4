"""A small float model for each row of the operator table that has an integer kernel."""

import numpy as np

from qtquant.graph import DType, Node, Op, Tensor, lstm
from tests.nets import Net

SHAPE = (1, 4, 6, 8)
_BOOL, _INT, _FLOAT = DType.BOOL, DType.INT32, DType.FLOAT32


def _unary(*constants, **options):
    return lambda net, op: net.op(op, net.input(*SHAPE), *constants, **options)


def _binary(**options):
    return lambda net, op: net.op(op, net.input(*SHAPE), net.input(*SHAPE, name="other"), **options)


def _select(net, op):
    mask = net.rng.random(SHAPE) > 0.5
    return net.op(op, mask, net.input(*SHAPE), net.input(*SHAPE, name="other"))


def _pool(net, op):
    return net.pool(net.input(*SHAPE), op)


def _of_shape(net, op):
    x = net.op("TANH", net.input(*SHAPE))
    return x, net.op(op, x, dtypes=(_INT,), **({"out_type": "INT32"} if op == "SHAPE" else {}))


def add_lstm(net, x, units=6, resets=True):
    batch, steps, width = net.shape(x)
    inputs = [x, *[""] * (lstm.INPUT_COUNT - 1)]
    for places, shape in (
        (lstm.KERNELS, (units, width)),
        (lstm.RECURRENT_KERNELS, (units, units)),
        (lstm.BIASES, (units,)),
    ):
        for index in places:
            inputs[index] = net.constant(net.random(*shape, scale=0.3))
    for index in (lstm.HIDDEN_STATE, lstm.CELL_STATE):
        inputs[index] = net.editor.add_tensor(Tensor("state", _FLOAT, (batch, units), variable=True))
    result = net.editor.add_tensor(Tensor("lstm", _FLOAT, (batch, steps, units)))
    options = {"fused_activation_function": "TANH"} | ({lstm.RESETS: True} if resets else {})
    net.editor.add_node(Node(result, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, tuple(inputs), (result,), options, (result,)))
    return result


BUILDERS = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda net, op: add_lstm(net, net.input(1, 7, 4)),
    "CONV_2D": lambda net, op: net.conv(net.input(*SHAPE), 16),
    "DEPTHWISE_CONV_2D": lambda net, op: net.depthwise(net.input(*SHAPE)),
    "FULLY_CONNECTED": lambda net, op: net.dense(net.input(1, 24), 16),
    "TRANSPOSE_CONV": lambda net, op: net.transpose_conv(net.input(*SHAPE), 8),
    "BATCH_MATMUL": lambda net, op: net.op(op, net.input(2, 4, 8), net.input(2, 8, 6, name="other"), adj_x=False),
    "EMBEDDING_LOOKUP": lambda net, op: net.op(op, net.input(5, dtype=_INT), net.random(4, 8)),
    **dict.fromkeys(
        ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH", "LOGISTIC", "TANH"), _unary()
    ),
    **dict.fromkeys(("LOG_SOFTMAX", "ABS", "EXP", "LOG", "SQRT", "RSQRT"), _unary()),
    "L2_NORMALIZATION": _unary(fused_activation_function="NONE"),
    "LEAKY_RELU": _unary(alpha=0.2),
    "PRELU": _unary(np.linspace(0.1, 0.5, 8).reshape(1, 1, 8)),
    "GELU": _unary(approximate=False),
    "SOFTMAX": _unary(beta=1.0),
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"), _binary()),
    **dict.fromkeys(("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), _binary(dtypes=(_BOOL,))),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _pool),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _unary([1, 2], keep_dims=True)),
    "REDUCE_PROD": lambda net, op: net.op(op, net.input(1, 2, 24), [1], keep_dims=True),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), _unary(3, dtypes=(_INT,), output_type="INT32")),
    "TOPK_V2": lambda net, op: net.op(op, net.input(*SHAPE), 3, dtypes=(_FLOAT, _INT))[0],
    **dict.fromkeys(("SHAPE", "RANK"), _of_shape),
    "RESHAPE": _unary([1, 24, 8]),
    "SQUEEZE": _unary(squeeze_dims=(0,)),
    "EXPAND_DIMS": lambda net, op: net.op(op, net.input(1, 6, 8), 1),
    "TRANSPOSE": _unary([0, 2, 1, 3]),
    "SLICE": _unary([0, 1, 1, 0], [1, 2, 3, 8]),
    "STRIDED_SLICE": _unary([0, 1, 1, 0], [1, 3, 5, 8], [1, 1, 1, 1], begin_mask=0),
    "GATHER": _unary([2, 0, 3], axis=1),
    "GATHER_ND": _unary([[0, 1], [0, 3]]),
    "PAD": _unary([[0, 0], [1, 1], [2, 0], [0, 0]]),
    "PADV2": _unary([[0, 0], [1, 1], [2, 0], [0, 0]], 0.5),
    "MIRROR_PAD": _unary([[0, 0], [1, 1], [2, 0], [0, 0]], mode=0),
    "CONCATENATION": _binary(axis=3),
    "PACK": lambda net, op: net.op(op, net.input(1, 6, 8), net.input(1, 6, 8, name="other"), axis=1, values_count=2),
    "UNPACK": _unary(axis=1, num=4, dtypes=(_FLOAT,) * 4),
    "SPLIT": lambda net, op: net.op(op, 3, net.input(*SHAPE), num_splits=2, dtypes=(_FLOAT,) * 2),
    "SPLIT_V": _unary([3, 5], 3, num_splits=2, dtypes=(_FLOAT,) * 2),
    "TILE": _unary([1, 2, 1, 1]),
    "BROADCAST_TO": _unary([2, 4, 6, 8]),
    "FILL": lambda net, op: net.op(op, [2, 3], net.input()),
    "REVERSE_V2": _unary([2]),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
    "DYNAMIC_UPDATE_SLICE": lambda net, op: net.op(
        op, net.input(*SHAPE), net.input(1, 2, 2, 8, name="other"), [0, 1, 1, 0]
    ),
    **dict.fromkeys(("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"), _unary(block_size=2)),
    "SPACE_TO_BATCH_ND": _unary([2, 2], [[0, 0], [0, 2]]),
    "BATCH_TO_SPACE_ND": lambda net, op: net.op(op, net.input(4, 2, 3, 8), [2, 2], [[0, 0], [0, 0]]),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _unary([8, 12], half_pixel_centers=True)),
}


def case_for(op, count=32):
    """The model, and samples within the operator's domain."""
    net = Net()
    outputs = BUILDERS[op](net, op)
    model = net.model(*([outputs] if isinstance(outputs, str) else outputs))
    rng, batch = np.random.default_rng(1), {}
    for port in model.ports:
        shape = (count, *port.tensor.shape)
        if not port.tensor.is_float:
            batch[port.tensor.name] = rng.integers(0, 4, shape, np.int32)
        else:
            low = 0.5 if op in ("LOG", "SQRT", "RSQRT", "DIV") else -2
            batch[port.tensor.name] = rng.uniform(low, 2, shape).astype(np.float32)
    return model, batch
