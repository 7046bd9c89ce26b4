"""What is known about each operator. One that has no row is carried through unchanged, in float."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import partial

from qtquant.graph.node import BATCH_NORM, FAKE_QUANTIZE, Node


class Category(StrEnum):
    LAYER = auto()
    ACTIVATION = auto()
    ARITHMETIC = auto()
    NORMALIZATION = auto()
    POOL = auto()
    SHAPE = auto()
    QUANTIZATION = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Weights:
    """Where an operator keeps its weights and bias, and which forms of them its kernels compute right."""

    index: int
    bias: int | None = None
    # The output channels' axis, along which per-channel scales lie.
    axis: int = 0
    needs_bias: bool = False
    # The ways to compute (see `Compute`) that take one scale a channel, one for all, and packed INT4.
    per_channel: tuple[str, ...] = ("int8", "int16", "dynamic")
    per_tensor: tuple[str, ...] = ("int8", "int16", "dynamic")
    int4: tuple[str, ...] = ()


@dataclass(frozen=True)
class Operator:
    # The operator version that brought the kernel for each integer type; 0 where LiteRT has none.
    int8: int = 0
    int16: int = 0
    # The schema's options table, without "Options".
    options: str = ""
    category: Category = Category.OTHER
    # The inputs that carry real values, weights aside; None when all do. The rest are shapes, axes or indices.
    data: tuple[int, ...] | None = (0,)
    weights: Weights | None = None
    # Data inputs and outputs must share one scale and zero point.
    tied: bool = False
    # The output's (scale, zero point) at each width, where the kernel dictates it.
    fixed: Mapping[int, tuple[float, int]] = field(default_factory=dict)
    # Each output value depends only on the input values at its own position.
    elementwise: bool = False
    takes_activation: bool = False
    # Inputs beyond these limits give the same output as the limits do, to well within an 8-bit step.
    saturates: tuple[float, float] = (-float("inf"), float("inf"))
    # The integer kernel fails where the last input is negative, or with "positive", near zero.
    domain: str = ""


_INF = float("inf")
_PROBABILITY = {8: (1 / 256, -128), 16: (1 / 32768, 0)}
_SIGNED_UNIT = {8: (1 / 128, 0), 16: (1 / 32768, 0)}
_EVERY_WAY = ("int8", "int16", "dynamic")

_layer = partial(Operator, category=Category.LAYER, takes_activation=True)
_activation = partial(Operator, category=Category.ACTIVATION, elementwise=True)
_unary = partial(Operator, category=Category.ARITHMETIC, elementwise=True)
_binary = partial(Operator, category=Category.ARITHMETIC, elementwise=True, data=(0, 1))
_pool = partial(Operator, category=Category.POOL)
_mover = partial(Operator, category=Category.SHAPE, tied=True)
_normalization = partial(Operator, category=Category.NORMALIZATION)
_conversion = partial(Operator, category=Category.QUANTIZATION)

OPERATORS: Mapping[str, Operator] = {
    "CONV_2D": _layer(3, 4, "Conv2D", weights=Weights(1, 2, needs_bias=True, int4=_EVERY_WAY)),
    # Its INT4 kernel needs a version that the reference kernels refuse, and is wrong at 16 bits.
    "DEPTHWISE_CONV_2D": _layer(
        3, 5, "DepthwiseConv2D", weights=Weights(1, 2, axis=3, needs_bias=True, per_tensor=("int8", "int16"))
    ),
    "FULLY_CONNECTED": _layer(4, 7, "FullyConnected", weights=Weights(1, 2, int4=_EVERY_WAY)),
    "TRANSPOSE_CONV": _layer(2, 3, "TransposeConv", data=(2,), weights=Weights(1, 3)),
    "BATCH_MATMUL": Operator(
        2,
        3,
        "BatchMatMul",
        Category.LAYER,
        data=(0, 1),
        weights=Weights(1, axis=-1, per_channel=("dynamic",)),
    ),
    "EMBEDDING_LOOKUP": Operator(3, 0, "", Category.LAYER, data=(1,), tied=True, weights=Weights(1, per_channel=())),
    "RELU": _activation(2, 3, saturates=(0, _INF)),
    # Only Micro needs the tie, but one file should run everywhere.
    "RELU6": _activation(2, 3, tied=True, saturates=(0, 6)),
    "RELU_N1_TO_1": _activation(1, 0, saturates=(-1, 1)),
    "RELU_0_TO_1": _activation(1, 0, saturates=(0, 1)),
    "LEAKY_RELU": _activation(1, 2, "LeakyRelu"),
    "PRELU": _activation(1, 0, data=(0, 1)),
    "ELU": _activation(1, 0, saturates=(-8, _INF)),
    "GELU": _activation(2, 2, "Gelu", saturates=(-4.5, _INF)),
    "HARD_SWISH": _activation(1, 0, saturates=(-3, _INF)),
    "LOGISTIC": _activation(2, 3, fixed=_PROBABILITY, saturates=(-8, 8)),
    "TANH": _activation(2, 3, fixed=_SIGNED_UNIT, saturates=(-4, 4)),
    "SOFTMAX": Operator(2, 3, "Softmax", Category.ACTIVATION, fixed=_PROBABILITY),
    "LOG_SOFTMAX": Operator(2, 0, "LogSoftmax", Category.ACTIVATION, fixed={8: (1 / 16, 127)}),
    "L2_NORMALIZATION": _normalization(2, 0, "L2Norm", fixed={8: _SIGNED_UNIT[8]}),
    "LOCAL_RESPONSE_NORMALIZATION": _normalization(options="LocalResponseNormalization"),
    BATCH_NORM: _normalization(),
    "ADD": _binary(2, 3, "Add", takes_activation=True),
    "SUB": _binary(2, 5, "Sub", takes_activation=True),
    "MUL": _binary(2, 4, "Mul", takes_activation=True),
    "DIV": _binary(1, 1, "Div", takes_activation=True, domain="positive"),
    "POW": _binary(options="Pow"),
    "SQUARED_DIFFERENCE": _binary(2, 0, "SquaredDifference"),
    "MAXIMUM": _binary(2, 4, "MaximumMinimum", tied=True),
    "MINIMUM": _binary(2, 4, "MaximumMinimum", tied=True),
    "EQUAL": _binary(2, 5, "Equal"),
    "NOT_EQUAL": _binary(2, 4, "NotEqual"),
    "LESS": _binary(2, 3, "Less"),
    "LESS_EQUAL": _binary(2, 0, "LessEqual"),
    "GREATER": _binary(2, 0, "Greater"),
    "GREATER_EQUAL": _binary(2, 3, "GreaterEqual"),
    "ABS": _unary(2, 3, "Abs"),
    "EXP": _unary(2, 2, "Exp", saturates=(-16, _INF)),
    "LOG": _unary(2, 2, domain="positive"),
    "SQRT": _unary(2, 2, domain="not negative"),
    "RSQRT": _unary(2, 3, domain="positive"),
    "NEG": _unary(options="Neg"),
    "SQUARE": _unary(options="Square"),
    "SIN": _unary(),
    "COS": _unary(options="Cos"),
    "ROUND": _unary(),
    "FLOOR": _unary(),
    "CEIL": _unary(),
    "CAST": Operator(options="Cast", category=Category.ARITHMETIC),
    "AVERAGE_POOL_2D": _pool(2, 3, "Pool2D", tied=True, takes_activation=True),
    "MAX_POOL_2D": _pool(2, 3, "Pool2D", tied=True, takes_activation=True),
    "L2_POOL_2D": _pool(options="Pool2D", takes_activation=True),
    "MEAN": _pool(2, 3, "Reducer"),
    # Its reference kernel is wrong, so it is written as MEAN and MUL.
    "SUM": _pool(options="Reducer", tied=True),
    "REDUCE_PROD": _pool(2, 2, "Reducer"),
    "REDUCE_MAX": _pool(2, 3, "Reducer", tied=True),
    "REDUCE_MIN": _pool(2, 3, "Reducer", tied=True),
    "ARG_MAX": _pool(2, 0, "ArgMax"),
    "ARG_MIN": _pool(2, 0, "ArgMin"),
    "TOPK_V2": _pool(2, 3, "TopKV2", tied=True),
    "SHAPE": Operator(1, 1, "Shape", Category.SHAPE),
    "RANK": Operator(1, 1, "Rank", Category.SHAPE),
    "RESHAPE": _mover(1, 1, "Reshape"),
    "SQUEEZE": _mover(1, 1, "Squeeze"),
    "EXPAND_DIMS": _mover(1, 1, "ExpandDims"),
    "TRANSPOSE": _mover(2, 5, "Transpose"),
    "SLICE": _mover(2, 4, "Slice"),
    "STRIDED_SLICE": _mover(2, 2, "StridedSlice"),
    "GATHER": _mover(2, 4, "Gather"),
    "GATHER_ND": _mover(1, 3, "GatherNd"),
    "PAD": _mover(2, 3, "Pad"),
    "PADV2": _mover(2, 3, "PadV2", data=(0, 2)),
    "MIRROR_PAD": _mover(2, 3, "MirrorPad"),
    "CONCATENATION": _mover(2, 3, "Concatenation", data=None),
    "PACK": _mover(2, 3, "Pack", data=None),
    "UNPACK": _mover(2, 4, "Unpack"),
    "SPLIT": _mover(2, 4, "Split", data=(1,)),
    "SPLIT_V": _mover(2, 2, "SplitV"),
    # The reference kernels refuse the later versions of this and of DEPTH_TO_SPACE.
    "TILE": _mover(1, 0, "Tile"),
    "BROADCAST_TO": _mover(3, 3, "BroadcastTo"),
    "FILL": _mover(3, 3, "Fill", data=(1,)),
    "REVERSE_V2": _mover(3, 3, "ReverseV2"),
    "SELECT": _mover(2, 2, "Select", data=(1, 2)),
    "SELECT_V2": _mover(1, 1, "SelectV2", data=(1, 2)),
    "DYNAMIC_UPDATE_SLICE": _mover(1, 4, "DynamicUpdateSlice", data=(0, 1)),
    "SPACE_TO_DEPTH": _mover(2, 0, "SpaceToDepth"),
    "DEPTH_TO_SPACE": _mover(1, 0, "DepthToSpace"),
    "SPACE_TO_BATCH_ND": _mover(2, 4, "SpaceToBatchND"),
    "BATCH_TO_SPACE_ND": _mover(2, 4, "BatchToSpaceND"),
    "RESIZE_BILINEAR": _mover(2, 4, "ResizeBilinear"),
    "RESIZE_NEAREST_NEIGHBOR": _mover(2, 4, "ResizeNearestNeighbor"),
    "QUANTIZE": _conversion(options="Quantize"),
    "DEQUANTIZE": _conversion(options="Dequantize"),
    "FAKE_QUANT": _conversion(options="FakeQuant"),
    FAKE_QUANTIZE: _conversion(),
}

UNKNOWN = Operator()

# The real range that each fused activation lets through.
ACTIVATION_RANGES: Mapping[str, tuple[float, float]] = {
    "NONE": (-_INF, _INF),
    "RELU": (0.0, _INF),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}

# Operators that run other graphs of the model.
CONTROL_FLOW = frozenset({"IF", "WHILE", "CALL", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE"})
# Operators that reach state outside their tensors, so that their order matters.
STATEFUL = frozenset({"CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "HASHTABLE", "HASHTABLE_IMPORT"})


def operator_of(node: Node) -> Operator:
    return OPERATORS.get(node.op, UNKNOWN)


def has_effects(node: Node) -> bool:
    """Whether the node must run even if nothing reads its outputs."""
    return not node.outputs or node.op in ("IF", "WHILE")


def data_indices(node: Node) -> tuple[int, ...]:
    """The positions of the inputs that carry real values."""
    data = operator_of(node).data
    return tuple(index for index in (range(len(node.inputs)) if data is None else data) if node.input(index))
