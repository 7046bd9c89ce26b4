"""Rewrites that keep a model's outputs and remove operators."""

from qtquant.passes.base import Pass

# On the float graph, before anything is quantized.
GRAPH_PASSES: tuple[Pass, ...] = ()
# After calibration, before the weights are fitted.
FAKE_QUANTIZE_PASSES: tuple[Pass, ...] = ()
