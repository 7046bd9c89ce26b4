"""The passes, and the stages that they belong to."""

from enum import Enum, IntEnum, auto


class PassId(Enum):
    """The values are the names in reports and projects, so they never change."""

    PREPARE = "Prepare"
    FOLD_CONSTANTS = "Fold constants"
    FOLD_BATCH_NORM = "Fold batch norm"
    FUSE_OPERATORS = "Fuse operators"
    FUSE_FAKE_QUANTIZE = "Fuse FakeQuantize"
    LOWER_LIMITS = "Lower fused limits"
    ADAPT = "Rewrite for the target"
    LEGALIZE = "Choose integer forms"
    EQUALIZE = "Equalize channels"
    SEPARATE = "Separate unlike values"
    EQUALIZE_GATED = "Equalize across gates"
    EVEN_OUTLIERS = "Even out outliers"
    SHRINK_OUTLIERS = "Shrink outliers"
    ANNOTATE = "Annotate"
    CALIBRATE = "Calibrate"
    MEND = "Mend"
    PRUNE_AND_CLUSTER = "Prune and cluster"
    COMPENSATE_ROUNDING = "Compensate rounding"
    ROUND_WEIGHTS = "Round weights"
    CORRECT_BIASES = "Correct biases"
    FINETUNE = "Fine-tune"
    LOWER = "Lower"
    KEEP_TO_KERNELS = "Keep to the kernels' limits"
    PACK = "Pack"
    ENCODE_WEIGHTS = "Encode weights"
    LOOKUP_TABLES = "Lookup tables"
    DESCRIBE = "Write metadata"
    ORDER_BRANCHES = "Order branches"
    TILE = "Cut tiles"
    PLAN_MEMORY = "Plan memory"
    VERIFY = "Verify"

    @property
    def title(self) -> str:
        return self.value


class Stage(IntEnum):
    """In the order that they run. The first four keep what the model computes."""

    PREPARE = auto()
    FUSE = auto()
    # Making the float model easier to quantize.
    CONDITION = auto()
    # The same, where that costs the file time.
    PROTECT = auto()
    QUANTIZE = auto()
    FIT_WEIGHTS = auto()
    FINETUNE = auto()
    LOWER = auto()
    # From here on, the graph need not match the float model layer by layer.
    PACKAGE = auto()
    VERIFY = auto()
