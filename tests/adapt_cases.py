"""Small float models that Micro cannot run as they are."""

import numpy as np

from qtquant.graph import DType
from tests.nets import Net, random_batch

_BOOL, _INT, _LONG, _FLOAT = DType.BOOL, DType.INT32, DType.INT64, DType.FLOAT32
_FIVE, _SIX = (1, 3, 4, 2, 5), (2, 3, 2, 4, 2, 3)


def _unary(op, shape, *constants, **options):
    return lambda net: net.op(op, net.input(*shape), *constants, **options)


def _binary(op, shape, other, **options):
    return lambda net: net.op(op, net.input(*shape), net.input(*other, name="other"), **options)


def _positive(net):
    return net.op("ADD", net.op("LOGISTIC", net.input(1, 24)), 0.5)


def _flags(net, *shape):
    return net.op("GREATER", net.input(*shape, name="flags"), 0.0, dtypes=(_BOOL,))


def _ids(net, dtype=_INT):
    return net.input(1, 6, name="ids", dtype=dtype)


def _on_ids(op, *constants, **options):
    return lambda net: net.op(op, net.op("SUB", _ids(net), 2, dtypes=(_INT,)), *constants, dtypes=(_INT,), **options)


def _wrapped_embedding(net):
    """As Keras 3 writes it."""
    ids = net.op("SUB", _ids(net), 2, dtypes=(_INT,))
    is_negative, wrapped = net.op("LESS", ids, 0, dtypes=(_BOOL,)), net.op("ADD", ids, 9, dtypes=(_INT,))
    return net.op("GATHER", net.random(9, 4), net.op("SELECT_V2", is_negative, wrapped, ids, dtypes=(_INT,)), axis=0)


def _convolution_3d(padding, stride, dilation):
    steps = {f"stride_{side}": stride for side in "dhw"} | {f"dilation_{side}_factor": dilation for side in "dhw"}
    return lambda net: net.op(
        "CONV_3D",
        net.input(1, 6, 7, 6, 2),
        net.random(3, 2, 3, 2, 4),
        net.random(4),
        padding=padding,
        table="Conv3DOptions",
        **steps,
    )


CASES = {
    "tile": _unary("TILE", (1, 3, 4), [1, 12, 2]),
    "upsampling": lambda net: net.op("RESHAPE", _unary("TILE", (1, 3, 1, 4, 2), [1, 1, 2, 1, 1])(net), [1, 6, 4, 2]),
    "gelu": _unary("GELU", (1, 64), approximate=False),
    "relu_0_to_1": _unary("RELU_0_TO_1", (1, 24)),
    "relu_n1_to_1": _unary("RELU_N1_TO_1", (1, 24)),
    "select": lambda net: net.op("SELECT", _flags(net, 4), net.input(4, 5), net.input(4, 5, name="other")),
    "power_5": lambda net: net.op("POW", net.op("TANH", net.input(1, 24)), 5.0),
    "power_minus_2": lambda net: net.op("POW", _positive(net), -2.0),
    "power_2.2": lambda net: net.op("POW", _positive(net), 2.2),
    "power_of_10": lambda net: net.op("POW", 10.0, _positive(net)),
    "sign": _unary("SIGN", (1, 24)),
    "any": lambda net: net.op("REDUCE_ANY", _flags(net, 9, 2), [1], dtypes=(_BOOL,), keep_dims=False),
    "product": lambda net: net.op("REDUCE_PROD", net.op("RESHAPE", _positive(net), [2, 3, 4]), [1], keep_dims=False),
    "one_hot": lambda net: net.op("ONE_HOT", _ids(net), 5, 2.0, -1.0, axis=1, table="OneHotOptions"),
    "one_hot_of_zeros": lambda net: net.op("ONE_HOT", _ids(net), 5, 1.0, 0.0, axis=-1, table="OneHotOptions"),
    "response_norm": _unary("LOCAL_RESPONSE_NORMALIZATION", (1, 3, 3, 8), radius=2, bias=1.0, alpha=0.1, beta=0.75),
    "convolution_3d": _convolution_3d("SAME", 2, 1),
    "dilated_3d": _convolution_3d("VALID", 1, 2),
    "join_of_23": lambda net: net.op(
        "CONCATENATION", *[net.input(1, 2, name=f"x{at}") for at in range(2)] * 11, "x0", axis=1
    ),
    "argmax_64": _unary("ARG_MAX", (1, 6, 4), 2, dtypes=(_LONG,), output_type="INT64"),
    "embedding_64": lambda net: net.op("GATHER", net.random(9, 4), _ids(net, _LONG), axis=0),
    "wrapped_embedding": _wrapped_embedding,
    "ids_floor_div": _on_ids("FLOOR_DIV", 2),
    "ids_floor_div_negative": _on_ids("FLOOR_DIV", -2),
    "ids_hashed": lambda net: net.op("FLOOR_MOD", _on_ids("MUL", 400_000_003)(net), 9, dtypes=(_INT,)),
    "ids_sum": _on_ids("SUM", [1], keep_dims=True),
    "ids_transposed": _on_ids("TRANSPOSE", [1, 0]),
    "ids_expanded": _on_ids("EXPAND_DIMS", 2),
    "flags_transposed": lambda net: net.op("TRANSPOSE", _flags(net, 3, 4), [1, 0], dtypes=(_BOOL,)),
    "ellipsis": _unary(
        "STRIDED_SLICE", (2, 3, 6), [0, 0, 5], [0, 0, 0], [1, 1, -2], ellipsis_mask=1, new_axis_mask=2, end_mask=4
    ),
    "five_sliced": _unary("SLICE", _FIVE, [0, 1, 0, 0, 2], [1, 2, 4, 1, -1]),
    "five_strided": _unary("STRIDED_SLICE", _FIVE, [0, -1, 0], [1, 0, 4], [1, 1, 2], shrink_axis_mask=2),
    "six_transposed": _unary("TRANSPOSE", _SIX, [0, 5, 3, 1, 4, 2]),
    "five_padded": _unary("PAD", _FIVE, [[0, 0], [1, 0], [0, 0], [2, 1], [0, 1]]),
    "five_mean": _unary("MEAN", _FIVE, [1, 2, 3], keep_dims=False),
    "six_max": _unary("REDUCE_MAX", _SIX, [-1, 1], keep_dims=True),
    "five_added": _binary("ADD", _FIVE, (4, 2, 1)),
    "five_joined": _binary("CONCATENATION", _FIVE, _FIVE, axis=2),
    "five_packed": _binary("PACK", _FIVE[1:], _FIVE[1:], axis=3, values_count=2),
    "five_unpacked": _unary("UNPACK", _FIVE, axis=3, num=2, dtypes=(_FLOAT,) * 2),
    "five_split": lambda net: net.op("SPLIT", 2, net.input(*_FIVE), num_splits=2, dtypes=(_FLOAT,) * 2),
    "five_gathered": _unary("GATHER", _FIVE, [2, 0], axis=2),
    "five_multiplied": _binary("BATCH_MATMUL", _FIVE, (1, 3, 4, 5, 3), adj_x=False),
    "groups": lambda net: net.dense(net.conv(net.input(1, 6, 6, 8), 12, groups=2), 5),
    "transposed_relu6": lambda net: net.op("RELU6", net.transpose_conv(net.input(1, 4, 4, 3), 4)),
    "constant_matrices": lambda net: net.op("BATCH_MATMUL", net.input(2, 4, 8), net.random(2, 8, 6), adj_x=False),
    "five_dense": lambda net: net.op("SOFTMAX", net.dense(net.input(*_FIVE), 4), beta=1.0),
}


def case_named(name):
    net = Net()
    outputs = CASES[name](net)
    model = net.model(*([outputs] if isinstance(outputs, str) else outputs))
    batch = random_batch(model)
    if "ids" in batch:
        batch["ids"] = (
            np.random.default_rng(0).integers(5, size=batch["ids"].shape).astype(model.ports[0].tensor.dtype.numpy)
        )
    if "flags" in batch:
        # No rounding may tip one.
        batch["flags"] = np.sign(batch["flags"])
    return model, batch
