"""Every pass, in the order that they run."""

from typing import Any

from qtquant.passes.adapt import ADAPT, KEEP_TO_KERNELS
from qtquant.passes.base import Pass
from qtquant.passes.compress.constrain import PRUNE_AND_CLUSTER
from qtquant.passes.compress.encode import ENCODE_WEIGHTS
from qtquant.passes.compress.lookup_tables import LOOKUP_TABLES
from qtquant.passes.compress.pack import PACK
from qtquant.passes.describe import DESCRIBE
from qtquant.passes.finetune import FINETUNE
from qtquant.passes.fuse import FUSE_PASSES
from qtquant.passes.fuse.limits import LOWER_LIMITS
from qtquant.passes.lower import LOWER
from qtquant.passes.memory.order import ORDER_BRANCHES
from qtquant.passes.memory.plan import PLAN_MEMORY
from qtquant.passes.memory.tiles import TILE
from qtquant.passes.prepare import PREPARE
from qtquant.passes.protect.evening import EVEN_OUTLIERS
from qtquant.passes.protect.gated import EQUALIZE_GATED
from qtquant.passes.protect.separate import SEPARATE
from qtquant.passes.protect.shrinking import SHRINK_OUTLIERS
from qtquant.passes.quantize.annotate import ANNOTATE
from qtquant.passes.quantize.calibrate import CALIBRATE
from qtquant.passes.quantize.equalize import EQUALIZE
from qtquant.passes.quantize.legalize import LEGALIZE
from qtquant.passes.quantize.mend import MEND
from qtquant.passes.verify import VERIFY
from qtquant.passes.weights.fit import COMPENSATE_ROUNDING, CORRECT_BIASES, ROUND_WEIGHTS

PASSES: tuple[Pass[Any], ...] = (
    PREPARE,
    *FUSE_PASSES,
    LOWER_LIMITS,
    ADAPT,
    LEGALIZE,
    EQUALIZE,
    SEPARATE,
    EQUALIZE_GATED,
    EVEN_OUTLIERS,
    SHRINK_OUTLIERS,
    ANNOTATE,
    CALIBRATE,
    MEND,
    PRUNE_AND_CLUSTER,
    COMPENSATE_ROUNDING,
    ROUND_WEIGHTS,
    CORRECT_BIASES,
    FINETUNE,
    LOWER,
    KEEP_TO_KERNELS,
    PACK,
    ENCODE_WEIGHTS,
    LOOKUP_TABLES,
    ORDER_BRANCHES,
    DESCRIBE,
    TILE,
    PLAN_MEMORY,
    VERIFY,
)
