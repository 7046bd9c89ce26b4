"""Batch norm and constant arithmetic, folded into layers and into each other."""

from dataclasses import replace

import numpy as np

from qtquant.graph import Activation, Node, Op
from qtquant.graph.layers import data_input, sole_reader
from qtquant.graph.operators import RESHAPES, data_indices
from qtquant.graph.pattern import NodeOf, Value
from qtquant.graph.scaling import (
    LINEAR_LAYERS,
    input_channels,
    is_linear_layer,
    output_channels,
    scale_inputs,
    scale_outputs,
)
from qtquant.graph.windows import pads_with_zeros
from qtquant.numerics.arrays import Array
from qtquant.passes.fuse.activations import CLAMPS
from qtquant.passes.fuse.affine import UNLIKE_FACTORS, Affine, affine_of, arithmetic, emit, spread
from qtquant.passes.fuse.rewrite import Declined, Site, origins_of, rewrite

_LAYER = NodeOf("layer", LINEAR_LAYERS)
_RESHAPE = NodeOf("reshape", RESHAPES, _LAYER)


def _channel_terms(affine: Affine, channels: int) -> tuple[Array, Array]:
    terms = affine.per_channel()
    if terms is None or any(term.size not in (1, channels) for term in terms):
        raise Declined("the constant varies along an axis other than the layer's channels")
    return terms


def _affine(site: Site, node: Node) -> Affine:
    if (affine := affine_of(site.editor, node)) is None:
        raise Declined(f"'{node.name}' does not just scale and shift its input by finite constants")
    return affine


def _into_layer_before(site: Site) -> None:
    layer, node = site.node("layer"), site.node("node")
    site.require_fusable()
    site.require(is_linear_layer(site.editor, layer), f"the weights of '{layer.name}' are not constant")
    site.require_private(layer)
    factor, offset = _channel_terms(_affine(site, node), output_channels(site.editor, layer))
    passes_relu = layer.activation is Activation.RELU and np.all(factor > 0) and not offset.any()
    if not passes_relu or node.activation is not Activation.NONE:
        site.require_no_activation(layer)
        layer = site.editor.update_node(layer.with_activation(node.activation))
    site.absorb(scale_outputs(site.editor, layer, factor, offset), node)


batch_norm_into_layer = rewrite(lambda fuse: fuse.batch_norm, "Fold batch norm", NodeOf("node", Op.BATCH_NORM, _LAYER))(
    _into_layer_before
)
into_layer_before = rewrite(lambda fuse: fuse.arithmetic, "Fold into the layer before", arithmetic("node", _LAYER))(
    _into_layer_before
)


def _chain_before(site: Site, tensor: str) -> tuple[list[Node], Affine | None]:
    """The run of affine nodes that ends in a tensor and that nothing else reads, last first."""
    nodes: list[Node] = []
    whole: Affine | None = None
    while (node := site.editor.producer(tensor)) and (affine := affine_of(site.editor, node)):
        kept = node.op is Op.BATCH_NORM and not site.settings.switches.batch_norm
        if kept or node.activation is not Activation.NONE or not sole_reader(site.editor, tensor):
            break
        nodes.append(node)
        whole, tensor = whole.after(affine) if whole else affine, affine.source
    return nodes, whole


@rewrite(lambda fuse: fuse.arithmetic, "Fold into the layer after", _LAYER)
def into_layer_after(site: Site) -> None:
    editor, layer = site.editor, site.node("layer")
    site.require(is_linear_layer(editor, layer))
    reader, tensor = layer, data_input(layer)
    pad = editor.producer(tensor)
    if pad and pad.op is Op.PAD and sole_reader(editor, tensor):
        reader, tensor = pad, pad.inputs[0]
        site.require(editor.tensors[tensor].shape[-1] == site.result(pad).shape[-1])
    chain, affine = _chain_before(site, tensor)
    if affine is None:
        raise Declined
    site.nodes[:0] = chain
    site.require_fusable()
    factor, offset = _channel_terms(affine, input_channels(editor, layer))
    constraints = editor.tensors[layer.inputs[1]].constraints
    site.require(factor.size == 1 or not constraints, "the weights would leave the grid that they were trained on")
    alike = spread(factor) <= UNLIKE_FACTORS or site.settings.stays_in_float
    site.require(alike, "its factors are so unlike that rounding would wipe out some inputs' weights")
    source = affine.source
    if offset.any() and (reader is pad or pads_with_zeros(editor, layer)):
        reason = f"'{layer.name}' pads its input with zeros, which the offset would not reach"
        site.require(len(affine.steps) == 2 and factor.all(), reason)
        # The factor can still go: a·x + b is a·(x + b / a).
        source = emit(editor, Affine(source, np.ones(1), offset / factor), chain[0].name, origins_of(chain))
        offset = np.zeros(1)
    editor.update_node(reader.with_input(data_indices(reader)[0], source))
    site.credit(scale_inputs(editor, editor.nodes[layer.name], factor, offset), chain)


@rewrite(lambda fuse: fuse.arithmetic, "Merge constant arithmetic", arithmetic("node", Value("x")))
def merge_arithmetic(site: Site) -> None:
    editor, node = site.editor, site.node("node")
    last = affine_of(editor, node)
    chain, before = _chain_before(site, last.source) if last else ([], None)
    if last is None or before is None:
        raise Declined
    merged = last.after(before)
    site.require(len(merged.steps) <= len(chain) and (merged.steps or node.activation is Activation.NONE))
    site.require_fusable(*chain)
    if not merged.steps:
        site.bypass(node, merged.source)
        return
    *first, (op, constant) = merged.steps
    head = Affine(merged.source, merged.factor if first else np.ones(1), np.zeros(1))
    operand = editor.add_constant(f"{node.name}/constant", constant.astype(np.float32))
    inputs = emit(editor, head, node.name, origins_of(chain)), operand
    editor.update_node(site.replace(node, op, inputs).with_activation(node.activation))


@rewrite(
    lambda fuse: fuse.layout,
    "Move ahead of a reshape",
    arithmetic("node", _RESHAPE),
    NodeOf("node", (Op.BATCH_NORM, *CLAMPS), _RESHAPE),
)
def ahead_of_reshape(site: Site) -> None:
    """A 1-D convolution is a 2-D one between reshapes, which part it from its bias and activation."""
    editor, node, reshape, layer = site.editor, site.node("node"), site.node("reshape"), site.node("layer")
    site.require(layer.activation is Activation.NONE and sole_reader(editor, layer.output))
    site.require(sole_reader(editor, reshape.output))
    constants = [editor.tensors[name] for name in node.inputs if name != reshape.output]
    channels = site.result(layer).shape[-1:]
    site.require(site.result(node).shape == site.result(reshape).shape)
    site.require(all(tensor.size == 1 or tensor.shape[-1:] == (tensor.size,) == channels for tensor in constants))
    site.require_fusable()
    flat = {tensor.name: editor.add_constant(tensor.name, tensor.array.ravel()) for tensor in constants}
    result = editor.add_like(layer.output, node.op.label)
    inputs = tuple(flat.get(name, layer.output) for name in node.inputs)
    editor.update_node(replace(node, inputs=inputs, outputs=(result,)))
    editor.update_node(replace(reshape.with_input(0, result), outputs=node.outputs))
