"""The names of operators, fused activations and ways to compute.

None of them is a string, so a misspelt name or a comparison with text fails the type checker.
"""

from __future__ import annotations

import math
from enum import Enum, auto


class Op(Enum):
    """TFLite's builtin operators under the schema's names, and three of our own."""

    # Inputs: x, gamma, beta, mean, variance, the last four along the last axis. Options: epsilon.
    BATCH_NORM = auto()
    # One input. Its options are read and made by `graph.fake_quantize`.
    FAKE_QUANTIZE = auto()
    # A builtin that is not listed here, such as one from a later schema. `Node.kind` has its name.
    UNLISTED = auto()

    ABS = auto()
    ADD = auto()
    ADD_N = auto()
    ARG_MAX = auto()
    ARG_MIN = auto()
    ASSIGN_VARIABLE = auto()
    ATAN2 = auto()
    AVERAGE_POOL_2D = auto()
    BATCH_MATMUL = auto()
    BATCH_TO_SPACE_ND = auto()
    BIDIRECTIONAL_SEQUENCE_LSTM = auto()
    BIDIRECTIONAL_SEQUENCE_RNN = auto()
    BITCAST = auto()
    BITWISE_XOR = auto()
    BROADCAST_ARGS = auto()
    BROADCAST_TO = auto()
    BUCKETIZE = auto()
    CALL = auto()
    CALL_ONCE = auto()
    CAST = auto()
    CEIL = auto()
    COMPLEX_ABS = auto()
    CONCATENATION = auto()
    CONCAT_EMBEDDINGS = auto()
    CONV_2D = auto()
    CONV_3D = auto()
    CONV_3D_TRANSPOSE = auto()
    COS = auto()
    CUMSUM = auto()
    CUSTOM = auto()
    DELEGATE = auto()
    DENSIFY = auto()
    DEPTHWISE_CONV_2D = auto()
    DEPTH_TO_SPACE = auto()
    DEQUANTIZE = auto()
    DILATE = auto()
    DIV = auto()
    DYNAMIC_UPDATE_SLICE = auto()
    ELU = auto()
    EMBEDDING_LOOKUP = auto()
    EMBEDDING_LOOKUP_SPARSE = auto()
    EQUAL = auto()
    EXP = auto()
    EXPAND_DIMS = auto()
    FAKE_QUANT = auto()
    FILL = auto()
    FLOOR = auto()
    FLOOR_DIV = auto()
    FLOOR_MOD = auto()
    FULLY_CONNECTED = auto()
    GATHER = auto()
    GATHER_ND = auto()
    GELU = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    HARD_SWISH = auto()
    HASHTABLE = auto()
    HASHTABLE_FIND = auto()
    HASHTABLE_IMPORT = auto()
    HASHTABLE_LOOKUP = auto()
    HASHTABLE_SIZE = auto()
    IF = auto()
    IMAG = auto()
    L2_NORMALIZATION = auto()
    L2_POOL_2D = auto()
    LEAKY_RELU = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    LOCAL_RESPONSE_NORMALIZATION = auto()
    LOG = auto()
    LOGICAL_AND = auto()
    LOGICAL_NOT = auto()
    LOGICAL_OR = auto()
    LOGISTIC = auto()
    LOG_SOFTMAX = auto()
    LSH_PROJECTION = auto()
    LSTM = auto()
    MATRIX_DIAG = auto()
    MATRIX_SET_DIAG = auto()
    MAXIMUM = auto()
    MAX_POOL_2D = auto()
    MEAN = auto()
    MINIMUM = auto()
    MIRROR_PAD = auto()
    MUL = auto()
    MULTINOMIAL = auto()
    NEG = auto()
    NON_MAX_SUPPRESSION_V4 = auto()
    NON_MAX_SUPPRESSION_V5 = auto()
    NOT_EQUAL = auto()
    ONE_HOT = auto()
    PACK = auto()
    PAD = auto()
    PADV2 = auto()
    POW = auto()
    PRELU = auto()
    QUANTIZE = auto()
    RANDOM_STANDARD_NORMAL = auto()
    RANDOM_UNIFORM = auto()
    RANGE = auto()
    RANK = auto()
    READ_VARIABLE = auto()
    REAL = auto()
    REDUCE_ALL = auto()
    REDUCE_ANY = auto()
    REDUCE_MAX = auto()
    REDUCE_MIN = auto()
    REDUCE_PROD = auto()
    REDUCE_WINDOW = auto()
    RELU = auto()
    RELU6 = auto()
    RELU_0_TO_1 = auto()
    RELU_N1_TO_1 = auto()
    RESHAPE = auto()
    RESIZE_BILINEAR = auto()
    RESIZE_NEAREST_NEIGHBOR = auto()
    REVERSE_SEQUENCE = auto()
    REVERSE_V2 = auto()
    RFFT2D = auto()
    RIGHT_SHIFT = auto()
    RNN = auto()
    ROUND = auto()
    RSQRT = auto()
    SCATTER_ND = auto()
    SEGMENT_SUM = auto()
    SELECT = auto()
    SELECT_V2 = auto()
    SHAPE = auto()
    SIGN = auto()
    SIN = auto()
    SKIP_GRAM = auto()
    SLICE = auto()
    SOFTMAX = auto()
    SPACE_TO_BATCH_ND = auto()
    SPACE_TO_DEPTH = auto()
    SPARSE_TO_DENSE = auto()
    SPLIT = auto()
    SPLIT_V = auto()
    SQRT = auto()
    SQUARE = auto()
    SQUARED_DIFFERENCE = auto()
    SQUEEZE = auto()
    STABLEHLO_COMPOSITE = auto()
    STABLEHLO_WHILE = auto()
    STRIDED_SLICE = auto()
    SUB = auto()
    SUM = auto()
    SVDF = auto()
    TANH = auto()
    TILE = auto()
    TOPK_V2 = auto()
    TRANSPOSE = auto()
    TRANSPOSE_CONV = auto()
    UNIDIRECTIONAL_SEQUENCE_LSTM = auto()
    UNIDIRECTIONAL_SEQUENCE_RNN = auto()
    UNIQUE = auto()
    UNPACK = auto()
    UNSORTED_SEGMENT_MAX = auto()
    UNSORTED_SEGMENT_MIN = auto()
    UNSORTED_SEGMENT_PROD = auto()
    UNSORTED_SEGMENT_SUM = auto()
    VAR_HANDLE = auto()
    WHERE = auto()
    WHILE = auto()
    ZEROS_LIKE = auto()

    def __str__(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        """The name as part of a node's or tensor's."""
        return self.name.lower()


class Activation(Enum):
    """What an operator applies to its own result."""

    NONE = auto()
    RELU = auto()
    RELU6 = auto()
    RELU_N1_TO_1 = auto()
    TANH = auto()
    SIGN_BIT = auto()

    def __str__(self) -> str:
        return self.name

    @property
    def op(self) -> Op | None:
        """The operator that does the same on its own, if there is one."""
        return Op.__members__.get(self.name)


# The real range that each activation which only clamps lets through. Integer kernels apply no others.
ACTIVATION_RANGES = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0.0, math.inf),
    Activation.RELU6: (0.0, 6.0),
    Activation.RELU_N1_TO_1: (-1.0, 1.0),
}


class Compute(Enum):
    """How a node computes. The values are the keys of a target's file."""

    FLOAT = "float"
    INT8 = "int8"
    INT16 = "int16"
    # Float activations, which the kernel quantizes on the fly to meet integer weights.
    DYNAMIC = "dynamic"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def integer(cls, bits: int) -> Compute:
        return {8: cls.INT8, 16: cls.INT16}[bits]

    @property
    def is_integer(self) -> bool:
        return self in (Compute.INT8, Compute.INT16)

    @property
    def bits(self) -> int:
        """The width of the activations."""
        return {Compute.INT8: 8, Compute.INT16: 16}.get(self, 32)
