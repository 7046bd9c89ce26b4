"""Rewrites that keep a model's outputs and remove operators."""

from collections.abc import Sequence

from qtquant.graph import Graph
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form
from qtquant.passes.fuse import (
    activations,
    arithmetic,
    dilation,
    fake_quantize,
    layers,
    layout,
    padding,
    redundancy,
)
from qtquant.passes.fuse.rewrite import Rewrite, RewriteSettings, rewrite_graph
from qtquant.passes.identifiers import PassId, Stage

_CONSTANTS = (redundancy.fold_shape, redundancy.fold_open_shape, redundancy.fold_constant)
_BATCH_NORM = (arithmetic.batch_norm_into_layer,)
# In the order that they are tried: spellings first, while their parts still stand.
_OPERATORS = (
    activations.spelled_out,
    redundancy.remove_no_op,
    redundancy.merge_duplicates,
    dilation.into_convolution,
    layout.cancel_transposes,
    layout.shorten_chain,
    layout.slice_of_concatenation,
    layers.matmul_to_dense,
    layers.grouped_to_depthwise,
    padding.into_window,
    arithmetic.ahead_of_reshape,
    arithmetic.into_layer_before,
    arithmetic.merge_arithmetic,
    activations.into_producer,
    layout.shuffle_into_layer,
    arithmetic.into_layer_after,
)
_FAKE_QUANTIZE = (fake_quantize.add_into_limits, fake_quantize.multiply_into_limits, fake_quantize.relu_into_limits)


def _pass(pass_id: PassId, switch: str, rewrites: Sequence[Rewrite]) -> Pass[RewriteSettings]:
    def run(graph: Graph, context: Context[RewriteSettings]) -> Graph:
        return rewrite_graph(graph, [rule for rule in rewrites if rule.is_on(context.settings.switches)], context)

    return Pass(
        id=pass_id,
        stage=Stage.FUSE,
        run=on_each_entry(run),
        settings=RewriteSettings.of,
        needs=Form.FLOAT,
        leaves=Form.FLOAT,
        switch=switch,
    )


FUSE_PASSES = (
    _pass(PassId.FOLD_CONSTANTS, "fuse.constants", _CONSTANTS),
    _pass(PassId.FOLD_BATCH_NORM, "fuse.batch_norm", _BATCH_NORM),
    # One rewrite opens the way for another, so the earlier ones run again.
    _pass(PassId.FUSE_OPERATORS, "fuse.operators", (*_CONSTANTS, *_BATCH_NORM, *_OPERATORS)),
    _pass(PassId.FUSE_FAKE_QUANTIZE, "fuse.fake_quantize", _FAKE_QUANTIZE),
)
