"""The sizes of what Micro keeps for a model, as measured by the growth of its arena with each added operator.

They are those of the Python wheel, and of Cortex-M4 and M55 builds with and without CMSIS-NN.
"""

from typing import NamedTuple

from qtquant.backends.arena.builds import Build


class Record(NamedTuple):
    """In bytes."""

    host: int
    # The most that any 32-bit build takes.
    device: int

    def on(self, build: Build) -> int:
        return self.host if build is Build.HOST else self.device


# On a device, with the most that aligning its parts can waste.
INTERPRETER = Record(476, 224)
GRAPH = Record(24, 12)
TENSOR = Record(24, 12)
NODE = Record(64, 32)
# An input or output has a fuller record, for the application.
PORT = Record(72, 36)
PORT_QUANTIZATION = Record(32, 20)

# Each kernel's options and its own data, with their padding.
_OPERATORS_BY_RECORD = {
    Record(0, 0): (
        *("ADD_N", "BATCH_TO_SPACE_ND", "BROADCAST_TO", "CEIL", "COS", "DYNAMIC_UPDATE_SLICE"),
        *("EXP", "EXPAND_DIMS", "FILL", "FLOOR", "FLOOR_DIV", "FLOOR_MOD"),
        *("LOG", "MAXIMUM", "MINIMUM", "NEG", "REVERSE_V2", "ROUND"),
        *("SIN", "SLICE", "SQRT", "SQUARE", "TRANSPOSE", "ZEROS_LIKE"),
    ),
    Record(4, 8): (
        *("ARG_MAX", "ARG_MIN", "CAST", "CUMSUM", "PACK", "RESIZE_BILINEAR"),
        *("RESIZE_NEAREST_NEIGHBOR", "SHAPE", "SPLIT", "SPLIT_V", "UNPACK"),
    ),
    Record(16, 16): ("GATHER_ND", "LOGISTIC", "RELU6", "SELECT_V2", "SPACE_TO_BATCH_ND", "TANH"),
    Record(20, 20): ("L2_NORMALIZATION",),
    Record(32, 32): (
        *("ABS", "DEQUANTIZE", "EMBEDDING_LOOKUP", "EQUAL", "GREATER", "GREATER_EQUAL"),
        *("HARD_SWISH", "LESS", "LESS_EQUAL", "NOT_EQUAL", "PRELU", "QUANTIZE"),
        *("RELU", "RSQRT"),
    ),
    Record(36, 36): ("DEPTH_TO_SPACE", "DIV", "LEAKY_RELU", "MIRROR_PAD", "RESHAPE", "SPACE_TO_DEPTH", "SQUEEZE"),
    Record(40, 40): ("GATHER",),
    Record(48, 32): ("LOG_SOFTMAX",),
    Record(48, 48): ("SUM",),
    Record(52, 52): ("MEAN", "MUL", "REDUCE_MAX", "REDUCE_MIN"),
    Record(64, 64): ("PAD", "PADV2"),
    Record(68, 68): ("BATCH_MATMUL",),
    Record(72, 68): ("ADD", "SUB"),
    Record(72, 72): ("L2_POOL_2D",),
    Record(72, 88): ("AVERAGE_POOL_2D", "MAX_POOL_2D"),
    Record(84, 68): ("SOFTMAX",),
    Record(88, 40): ("CONCATENATION",),
    Record(108, 92): ("CONV_2D", "DEPTHWISE_CONV_2D"),
    Record(112, 84): ("FULLY_CONNECTED",),
    Record(112, 112): ("SQUARED_DIFFERENCE",),
    Record(116, 100): ("TRANSPOSE_CONV",),
    Record(120, 120): ("STRIDED_SLICE",),
    Record(256, 256): ("ELU",),
    Record(704, 928): ("UNIDIRECTIONAL_SEQUENCE_LSTM",),
}
_KERNELS = {kind: record for record, kinds in _OPERATORS_BY_RECORD.items() for kind in kinds}
_OTHER_KERNEL = Record(32, 128)


def kernel_record(kind: str) -> Record:
    return _KERNELS.get(kind, _OTHER_KERNEL)
