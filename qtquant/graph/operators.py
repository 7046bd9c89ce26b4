"""What is known about each operator. One that has no row is carried through unchanged, in float."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from qtquant.graph.identifiers import Compute, Op
from qtquant.graph.node import Node


class Category(Enum):
    LAYER = auto()
    ACTIVATION = auto()
    ARITHMETIC = auto()
    NORMALIZATION = auto()
    POOL = auto()
    SHAPE = auto()
    QUANTIZATION = auto()
    OTHER = auto()


class Domain(Enum):
    """The values of its last input on which an integer kernel works."""

    ANY = auto()
    NOT_NEGATIVE = auto()
    # It fails at zero, and is coarse near it.
    POSITIVE = auto()


_INF = float("inf")
_EVERY_WAY = (Compute.INT8, Compute.INT16, Compute.DYNAMIC)


@dataclass(frozen=True)
class Weights:
    """Where an operator keeps its weights and bias, and which forms of them its kernels compute right."""

    index: int
    bias: int | None = None
    # The output channels' axis, along which per-channel scales lie.
    axis: int = 0
    needs_bias: bool = False
    # The ways to compute that take one scale a channel, one for all, and packed INT4.
    per_channel: tuple[Compute, ...] = _EVERY_WAY
    per_tensor: tuple[Compute, ...] = _EVERY_WAY
    int4: tuple[Compute, ...] = ()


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
    saturates: tuple[float, float] = (-_INF, _INF)
    domain: Domain = Domain.ANY
    # It slides a window over the height and width: a convolution if it has weights, and otherwise a pool.
    has_window: bool = False
    # Its output holds its input's values in the same order, so runtimes let it write where it reads.
    reshapes: bool = False
    # It only changes the type or scale in which values are stored.
    converts: bool = False
    # Its output jumps, so float rounding before it can move a value by a whole step.
    rounds: bool = False
    # It says which input is larger. Its integer kernel is wrong once the scale of either reaches 1.
    orders: bool = False

    @property
    def convolves(self) -> bool:
        return self.has_window and self.weights is not None

    def has_kernel(self, compute: Compute) -> bool:
        """Whether LiteRT has a sound integer kernel of that width."""
        return bool(self.int16 if compute is Compute.INT16 else self.int8)


_PROBABILITY = {8: (1 / 256, -128), 16: (1 / 32768, 0)}
_SIGNED_UNIT = {8: (1 / 128, 0), 16: (1 / 32768, 0)}

_layer = partial(Operator, category=Category.LAYER, takes_activation=True)
_convolution = partial(_layer, has_window=True)
_activation = partial(Operator, category=Category.ACTIVATION, elementwise=True)
_unary = partial(Operator, category=Category.ARITHMETIC, elementwise=True)
_binary = partial(Operator, category=Category.ARITHMETIC, elementwise=True, data=(0, 1))
_ordering = partial(_binary, orders=True)
_pool = partial(Operator, category=Category.POOL)
_window_pool = partial(_pool, options="Pool2D", has_window=True, takes_activation=True)
_mover = partial(Operator, category=Category.SHAPE, tied=True)
_normalization = partial(Operator, category=Category.NORMALIZATION)
_conversion = partial(Operator, category=Category.QUANTIZATION, rounds=True)

OPERATORS: Mapping[Op, Operator] = {
    Op.CONV_2D: _convolution(3, 4, "Conv2D", weights=Weights(1, 2, needs_bias=True, int4=_EVERY_WAY)),
    # Its INT4 kernel needs a version that the reference kernels refuse, and is wrong at 16 bits.
    Op.DEPTHWISE_CONV_2D: _convolution(
        3,
        5,
        "DepthwiseConv2D",
        weights=Weights(1, 2, axis=3, needs_bias=True, per_tensor=(Compute.INT8, Compute.INT16)),
    ),
    Op.FULLY_CONNECTED: _layer(4, 7, "FullyConnected", weights=Weights(1, 2, int4=_EVERY_WAY)),
    Op.TRANSPOSE_CONV: _convolution(2, 3, "TransposeConv", data=(2,), weights=Weights(1, 3)),
    Op.BATCH_MATMUL: Operator(
        2,
        3,
        "BatchMatMul",
        Category.LAYER,
        data=(0, 1),
        weights=Weights(1, axis=-1, per_channel=(Compute.DYNAMIC,)),
    ),
    Op.EMBEDDING_LOOKUP: Operator(
        3,
        0,
        "",
        Category.LAYER,
        data=(1,),
        tied=True,
        weights=Weights(1, per_channel=(Compute.DYNAMIC,), int4=(Compute.DYNAMIC,)),
    ),
    # It has eight matrices of weights; see `lstm.py`.
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: Operator(1, 0, "UnidirectionalSequenceLSTM", Category.LAYER),
    Op.RELU: _activation(2, 3, saturates=(0, _INF)),
    # Only Micro needs the tie, but one file should run everywhere.
    Op.RELU6: _activation(2, 3, tied=True, saturates=(0, 6)),
    Op.RELU_N1_TO_1: _activation(1, 0, saturates=(-1, 1)),
    Op.RELU_0_TO_1: _activation(1, 0, saturates=(0, 1)),
    Op.LEAKY_RELU: _activation(1, 2, "LeakyRelu"),
    Op.PRELU: _activation(1, 0, data=(0, 1)),
    Op.ELU: _activation(1, 0, saturates=(-8, _INF)),
    Op.GELU: _activation(2, 2, "Gelu", saturates=(-4.5, _INF)),
    Op.HARD_SWISH: _activation(1, 0, saturates=(-3, _INF)),
    Op.LOGISTIC: _activation(2, 3, fixed=_PROBABILITY, saturates=(-8, 8)),
    Op.TANH: _activation(2, 3, fixed=_SIGNED_UNIT, saturates=(-4, 4)),
    Op.SOFTMAX: Operator(2, 3, "Softmax", Category.ACTIVATION, fixed=_PROBABILITY),
    Op.LOG_SOFTMAX: Operator(2, 0, "LogSoftmax", Category.ACTIVATION, fixed={8: (1 / 16, 127)}),
    Op.L2_NORMALIZATION: _normalization(2, 0, "L2Norm", fixed={8: _SIGNED_UNIT[8]}),
    Op.LOCAL_RESPONSE_NORMALIZATION: _normalization(options="LocalResponseNormalization"),
    Op.BATCH_NORM: _normalization(),
    Op.ADD: _binary(2, 3, "Add", takes_activation=True),
    Op.SUB: _binary(2, 5, "Sub", takes_activation=True),
    Op.MUL: _binary(2, 4, "Mul", takes_activation=True),
    # Its 16-bit kernel is wrong for small dividends at nearly any scales.
    Op.DIV: _binary(1, 0, "Div", takes_activation=True, domain=Domain.POSITIVE),
    Op.POW: _binary(options="Pow"),
    Op.SQUARED_DIFFERENCE: _binary(2, 0, "SquaredDifference"),
    Op.MAXIMUM: _binary(2, 4, "MaximumMinimum", tied=True),
    Op.MINIMUM: _binary(2, 4, "MaximumMinimum", tied=True),
    # Rounding makes unequal values equal.
    Op.EQUAL: _binary(options="Equal"),
    Op.NOT_EQUAL: _binary(options="NotEqual"),
    # The 16-bit comparisons ignore their inputs' scales.
    Op.LESS: _ordering(2, 0, "Less"),
    Op.LESS_EQUAL: _ordering(2, 0, "LessEqual"),
    Op.GREATER: _ordering(2, 0, "Greater"),
    Op.GREATER_EQUAL: _ordering(2, 0, "GreaterEqual"),
    Op.ABS: _unary(2, 3, "Abs"),
    Op.EXP: _unary(2, 2, "Exp", saturates=(-16, _INF)),
    Op.LOG: _unary(2, 2, domain=Domain.POSITIVE),
    Op.SQRT: _unary(2, 2, domain=Domain.NOT_NEGATIVE),
    Op.RSQRT: _unary(2, 3, domain=Domain.POSITIVE),
    Op.NEG: _unary(options="Neg"),
    Op.SQUARE: _unary(options="Square"),
    Op.SIN: _unary(),
    Op.COS: _unary(options="Cos"),
    Op.ROUND: _unary(rounds=True),
    Op.FLOOR: _unary(),
    Op.CEIL: _unary(),
    Op.CAST: Operator(options="Cast", category=Category.ARITHMETIC),
    Op.AVERAGE_POOL_2D: _window_pool(2, 3, tied=True),
    Op.MAX_POOL_2D: _window_pool(2, 3, tied=True),
    Op.L2_POOL_2D: _window_pool(),
    Op.MEAN: _pool(2, 3, "Reducer"),
    # Its reference kernel is wrong, so it is written as MEAN and MUL.
    Op.SUM: _pool(options="Reducer", tied=True),
    Op.REDUCE_PROD: _pool(2, 2, "Reducer"),
    Op.REDUCE_MAX: _pool(2, 3, "Reducer", tied=True),
    Op.REDUCE_MIN: _pool(2, 3, "Reducer", tied=True),
    Op.ARG_MAX: _pool(2, 0, "ArgMax"),
    Op.ARG_MIN: _pool(2, 0, "ArgMin"),
    Op.TOPK_V2: _pool(2, 3, "TopKV2", tied=True),
    Op.SHAPE: Operator(1, 1, "Shape", Category.SHAPE),
    Op.RANK: Operator(1, 1, "Rank", Category.SHAPE),
    Op.RESHAPE: _mover(1, 1, "Reshape", reshapes=True),
    Op.SQUEEZE: _mover(1, 1, "Squeeze", reshapes=True),
    Op.EXPAND_DIMS: _mover(1, 1, "ExpandDims", reshapes=True),
    Op.TRANSPOSE: _mover(2, 5, "Transpose"),
    Op.SLICE: _mover(2, 4, "Slice"),
    Op.STRIDED_SLICE: _mover(2, 2, "StridedSlice"),
    Op.GATHER: _mover(2, 4, "Gather"),
    Op.GATHER_ND: _mover(1, 3, "GatherNd"),
    Op.PAD: _mover(2, 3, "Pad"),
    Op.PADV2: _mover(2, 3, "PadV2", data=(0, 2)),
    Op.MIRROR_PAD: _mover(2, 3, "MirrorPad"),
    Op.CONCATENATION: _mover(2, 3, "Concatenation", data=None),
    Op.PACK: _mover(2, 3, "Pack", data=None),
    Op.UNPACK: _mover(2, 4, "Unpack"),
    Op.SPLIT: _mover(2, 4, "Split", data=(1,)),
    Op.SPLIT_V: _mover(2, 2, "SplitV"),
    # The reference kernels refuse the later versions of this and of DEPTH_TO_SPACE.
    Op.TILE: _mover(1, 0, "Tile"),
    Op.BROADCAST_TO: _mover(3, 3, "BroadcastTo"),
    Op.FILL: _mover(3, 3, "Fill", data=(1,)),
    Op.REVERSE_V2: _mover(3, 3, "ReverseV2"),
    Op.SELECT: _mover(2, 2, "Select", data=(1, 2)),
    Op.SELECT_V2: _mover(1, 1, "SelectV2", data=(1, 2)),
    Op.DYNAMIC_UPDATE_SLICE: _mover(1, 4, "DynamicUpdateSlice", data=(0, 1)),
    Op.SPACE_TO_DEPTH: _mover(2, 0, "SpaceToDepth"),
    Op.DEPTH_TO_SPACE: _mover(1, 0, "DepthToSpace"),
    Op.SPACE_TO_BATCH_ND: _mover(2, 4, "SpaceToBatchND"),
    Op.BATCH_TO_SPACE_ND: _mover(2, 4, "BatchToSpaceND"),
    Op.RESIZE_BILINEAR: _mover(2, 4, "ResizeBilinear"),
    Op.RESIZE_NEAREST_NEIGHBOR: _mover(2, 4, "ResizeNearestNeighbor"),
    Op.QUANTIZE: _conversion(options="Quantize", converts=True),
    Op.DEQUANTIZE: _conversion(options="Dequantize", converts=True),
    Op.FAKE_QUANT: _conversion(options="FakeQuant"),
    Op.FAKE_QUANTIZE: _conversion(),
}

UNKNOWN = Operator()

REDUCTIONS = (Op.MEAN, Op.SUM, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_ALL)
# Operators that run other graphs of the model.
CONTROL_FLOW = frozenset({Op.IF, Op.WHILE, Op.CALL, Op.CALL_ONCE, Op.STABLEHLO_COMPOSITE, Op.STABLEHLO_WHILE})
# Operators that reach state outside their tensors, so that their order matters.
STATEFUL = frozenset(
    {Op.CALL_ONCE, Op.VAR_HANDLE, Op.READ_VARIABLE, Op.ASSIGN_VARIABLE, Op.HASHTABLE, Op.HASHTABLE_IMPORT}
)


def operator_of(node: Node) -> Operator:
    return OPERATORS.get(node.op, UNKNOWN)


def operators_where(has_trait: Callable[[Operator], bool]) -> tuple[Op, ...]:
    """In the table's order."""
    return tuple(op for op, operator in OPERATORS.items() if has_trait(operator))


RESHAPES = operators_where(lambda operator: operator.reshapes)


def has_effects(node: Node) -> bool:
    """Whether the node must run even if nothing reads its outputs."""
    return not node.outputs or node.op in (Op.IF, Op.WHILE)


def data_indices(node: Node) -> tuple[int, ...]:
    """The positions of the inputs that carry real values."""
    data = operator_of(node).data
    return tuple(index for index in (range(len(node.inputs)) if data is None else data) if node.input(index))
