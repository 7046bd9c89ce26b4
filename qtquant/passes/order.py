"""Every pass, in the order that they run."""

from qtquant.passes.base import Pass
from qtquant.passes.fuse import FAKE_QUANTIZE_PASSES, GRAPH_PASSES
from qtquant.passes.prepare import PREPARE

PASSES: tuple[Pass, ...] = (PREPARE, *GRAPH_PASSES, *FAKE_QUANTIZE_PASSES)
