"""Rewrites that keep a model's outputs and remove operators."""

from collections.abc import Sequence

from qtquant.graph import Model
from qtquant.passes.base import Context, Pass
from qtquant.passes.fuse import activations, arithmetic, dilation, fake_quantize, layers, layout, padding, redundancy
from qtquant.passes.fuse.rewrite import Rewrite, rewrite_graph

_CONSTANTS = (redundancy.fold_shape, redundancy.fold_constant)
_BATCH_NORM = (arithmetic.batch_norm_into_layer,)
# In the order that they are tried: spellings first, while their parts still stand.
_OPERATORS = (
    activations.spelled_out,
    redundancy.remove_no_op,
    redundancy.merge_duplicates,
    dilation.into_convolution,
    layout.cancel_transposes,
    layout.shorten_chain,
    layers.matmul_to_dense,
    layers.grouped_to_depthwise,
    padding.into_window,
    arithmetic.ahead_of_reshape,
    arithmetic.into_layer_before,
    arithmetic.merge_arithmetic,
    activations.into_producer,
    arithmetic.into_layer_after,
)
_FAKE_QUANTIZE = (fake_quantize.add_into_limits, fake_quantize.multiply_into_limits, fake_quantize.relu_into_limits)


def _pass(name: str, switch: str, rewrites: Sequence[Rewrite], *reads: str) -> Pass:
    def run(model: Model, context: Context) -> Model:
        chosen = [rule for rule in rewrites if getattr(context.recipe.fuse, rule.key)]
        return model.map_entries(lambda graph: rewrite_graph(graph, chosen, context))

    return Pass(name, run, ("fuse", "layers.fusable", *reads), f"fuse.{switch}")


FUSE_PASSES = (
    _pass("Fold constants", "constants", _CONSTANTS),
    _pass("Fold batch norm", "batch_norm", _BATCH_NORM),
    # One rewrite opens the way for another, so the earlier ones run again.
    _pass("Fuse operators", "operators", (*_CONSTANTS, *_BATCH_NORM, *_OPERATORS), "target", "quantize.mode"),
    _pass("Fuse FakeQuantize", "fake_quantize", _FAKE_QUANTIZE),
)
