"""Operators that only move values: chains of them shortened, and transposes cancelled."""

from dataclasses import replace

import numpy as np

from qtquant.graph import Activation, Editor, GraphView, Node, Op, Tensor
from qtquant.graph.moves import MOVERS, Move, moved, one_gather, one_move
from qtquant.graph.operators import operator_of
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.graph.scaling import bias_values, is_linear_layer, set_bias
from qtquant.numerics.arrays import Array
from qtquant.passes.fuse.rewrite import Declined, Site, rewrite

_LONGEST_CHAIN = 10
# Following values through a chain takes an index for each.
_MOST_VALUES = 1 << 24


@rewrite(lambda fuse: fuse.layout, "Shorten the chain of moves", NodeOf("node", MOVERS, Value("x")))
def shorten_chain(site: Site) -> None:
    """Follows each value through the chain, and looks for one operator that puts it in the same place."""
    editor, last = site.editor, site.node("node")
    chain = [last]
    while len(chain) < _LONGEST_CHAIN and (node := editor.producer(chain[0].inputs[0])) and node.op in MOVERS:
        chain.insert(0, node)
    for start in range(len(chain)):
        source = editor.tensors[chain[start].inputs[0]]
        move = _equivalent(editor, source, chain[start:])
        if move is None or (move.op and start == len(chain) - 1):
            continue
        site.require_fusable(*reversed(chain[start:]))
        if move.op:
            constants = [editor.add_constant(f"{last.name}/argument", np.int32(values)) for values in move.arguments]
            site.replace(last, move.op, [source.name, *constants], **move.options)
        else:
            site.bypass(last, source.name)
        return
    raise Declined


def _equivalent(graph: GraphView, source: Tensor, chain: list[Node]) -> Move | None:
    if not 0 < source.size <= _MOST_VALUES:
        return None
    places: Array | None = np.arange(source.size, dtype=np.int32).reshape(source.shape)
    for node in chain:
        places = None if places is None else moved(graph, node, places)
    result = graph.tensors[chain[-1].output]
    move = None if places is None else one_move(source.shape, places)
    # A slice of shuffled channels. Other chains stay as they are, since a GATHER is the slowest way to move.
    if move is None and places is not None and chain[0].op is Op.GATHER:
        move = one_gather(source.shape, places, chain[0].options.get("axis", 0) % len(source.shape))
    if move is None or not (source.open_shape or result.open_shape):
        return move
    # One size shows nothing of the others, so with an open batch only like operators are merged.
    if all(node.op is Op.TRANSPOSE for node in chain):
        order = np.arange(len(source.shape))
        for node in chain:
            order = order[graph.tensors[node.inputs[1]].array]
        return Move(Op.TRANSPOSE, [order]) if np.any(np.diff(order) != 1) else Move(None, [])
    shape = result.open_shape or result.shape
    if any(not operator_of(node).reshapes for node in chain) or shape.count(-1) > 1:
        return None
    return Move(None, []) if shape == source.open_shape else Move(Op.RESHAPE, [shape])


@rewrite(
    lambda fuse: fuse.layout,
    "Read the part instead of the concatenation",
    NodeOf("node", (Op.SLICE, Op.STRIDED_SLICE), NodeOf("joined", Op.CONCATENATION)),
)
def slice_of_concatenation(site: Site) -> None:
    editor, node, joined = site.editor, site.node("node"), site.node("joined")
    whole = site.result(joined)
    site.require(0 < whole.size <= _MOST_VALUES and not whole.open_shape and joined.activation is Activation.NONE)
    parts = [name for name in joined.inputs if editor.tensors[name].shape == site.result(node).shape]
    site.require(parts)
    places, axis = np.arange(whole.size, dtype=np.int32).reshape(whole.shape), joined.options.get("axis", 0)
    ends = np.cumsum([editor.tensors[name].shape[axis] for name in joined.inputs])
    taken = moved(editor, node, places)
    for name, own in zip(joined.inputs, np.split(places, ends[:-1], axis), strict=True):
        if taken is not None and np.array_equal(own, taken) and not editor.tensors[name].data:
            site.require_fusable()
            site.bypass(node, name)
            return
    raise Declined


@rewrite(
    lambda fuse: fuse.layout,
    "Reorder the layer's channels",
    NodeOf("node", Op.GATHER, NodeOf("layer", (Op.CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)), Const("order")),
)
def shuffle_into_layer(site: Site) -> None:
    """PyTorch's pixel shuffle wants the channels in another order than DEPTH_TO_SPACE."""
    editor, node, layer, order = site.editor, site.node("node"), site.node("layer"), site.tensor("order").array
    shape = site.result(layer).shape
    site.require(is_linear_layer(editor, layer) and node.options.get("axis", 0) % len(shape) == len(shape) - 1)
    site.require(not node.options.get("batch_dims") and np.array_equal(np.sort(order, None), np.arange(shape[-1])))
    weights = editor.tensors[layer.inputs[1]]
    is_grouped = layer.op is Op.CONV_2D and weights.shape[-1] != editor.tensors[layer.inputs[0]].shape[-1]
    site.require(order.ndim == 1 and not is_grouped and not weights.constraints)
    site.require_fusable()
    site.require_private(layer)
    bias = bias_values(editor, layer)[order]
    layer = editor.set_input(layer, 1, weights.holding(weights.array[order]))
    site.absorb(set_bias(editor, layer, bias), node)


def _order(graph: GraphView, node: Node | None) -> tuple[int, ...]:
    if node is None or node.op is not Op.TRANSPOSE or not graph.tensors[node.inputs[1]].data:
        return ()
    order = graph.tensors[node.inputs[1]].array
    return tuple((order % order.size).tolist())


def _elementwise_region(graph: GraphView, start: Node, rank: int) -> list[Node]:
    def belongs(node: Node) -> bool:
        tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
        return operator_of(node).elementwise and all(tensor.data or len(tensor.shape) == rank for tensor in tensors)

    region = {start.name: start} if belongs(start) else {}
    pending = list(region.values())
    while pending:
        node = pending.pop()
        for other in (*map(graph.producer, node.inputs), *graph.consumers(node.output)):
            if other and other.name not in region and belongs(other):
                region[other.name] = other
                pending.append(other)
    return list(region.values())


@rewrite(
    lambda fuse: fuse.layout, "Cancel the transposes", NodeOf("node", Op.TRANSPOSE, NodeOf("inner", ()), Const("order"))
)
def cancel_transposes(site: Site) -> None:
    """Element-wise operators work in any layout, so they take the one that needs the fewest transposes."""
    editor, order = site.editor, _order(site.editor, site.node("node"))
    undo = tuple(np.argsort(order).tolist())
    region = _elementwise_region(editor, site.node("inner"), len(order))
    inside, made = {node.name for node in region}, [node.output for node in region]
    entering = dict.fromkeys(
        name for node in region for name in node.inputs if name not in made and not editor.tensors[name].data
    )

    def outside(tensor: str) -> list[Node]:
        return [node for node in editor.consumers(tensor) if node.name not in inside]

    undone = [name for name in entering if _order(editor, editor.producer(name)) == undo]
    exits = [node for name in made for node in outside(name) if _order(editor, node) == order]
    leaving = [name for name in made if name in editor.outputs or any(node not in exits for node in outside(name))]
    saved = sum(not outside(name) and name not in editor.outputs for name in undone)
    saved += sum(node.output not in editor.outputs for node in exits)
    site.require(undone)
    site.require(saved > len(entering) - len(undone) + len(leaving), "it would take as many transposes as it saves")
    site.require_fusable(*region, *exits, *filter(None, map(editor.producer, undone)))

    renamed = {name: _transposed_input(editor, name, order, undone=name in undone) for name in entering}
    renamed |= {name: editor.add_tensor(_transposed(editor.tensors[name], order)) for name in made}
    for node in region:
        inputs = tuple(renamed.get(name) or _transposed_constant(editor, name, order) for name in node.inputs)
        editor.update_node(replace(node, inputs=inputs, outputs=(renamed[node.output],)))
    for name in made:
        # Back to the old layout. Followed by an exit, this shortens to nothing.
        _add_transpose(editor, renamed[name], name, undo)
    editor.remove_unused(made)


def _transposed(tensor: Tensor, order: tuple[int, ...]) -> Tensor:
    shape, open_shape = (
        tuple(sizes[axis] for axis in order) if sizes else () for sizes in (tensor.shape, tensor.open_shape)
    )
    return replace(tensor, name=f"{tensor.name}/transposed", shape=shape, open_shape=open_shape or None)


def _transposed_constant(editor: Editor, name: str, order: tuple[int, ...]) -> str:
    values = editor.tensors[name].array
    if values.size == 1:
        return name
    values = values.reshape((1,) * (len(order) - values.ndim) + values.shape)
    return editor.add_constant(f"{name}/transposed", values.transpose(order))


def _transposed_input(editor: Editor, name: str, order: tuple[int, ...], *, undone: bool) -> str:
    if undone and (producer := editor.producer(name)):
        return producer.inputs[0]
    result = editor.add_tensor(_transposed(editor.tensors[name], order))
    _add_transpose(editor, name, result, order)
    return result


def _add_transpose(editor: Editor, source: str, result: str, order: tuple[int, ...]) -> None:
    constant = editor.add_constant("transpose/order", np.array(order, np.int32))
    editor.add_node(Node("transpose", Op.TRANSPOSE, (source, constant), (result,)))
