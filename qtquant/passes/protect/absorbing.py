"""Where the constants before a tensor can even out its channels, so that no operator need do it as the model runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.graph import Activation, Editor, Graph, Node, Op
from qtquant.graph.layers import sole_reader
from qtquant.graph.moves import moved
from qtquant.graph.operators import operator_of
from qtquant.graph.scaling import bias_values, scale_outputs, set_bias
from qtquant.graph.transformers import Attention
from qtquant.numerics.arrays import Array
from qtquant.numerics.outliers import BLOCK, rotated


@dataclass(frozen=True)
class Absorber:
    """Nothing but the tensor's dense layers sees what changes here."""

    # Those with a constant that takes a factor for each channel, the latest first. Empty if there are none.
    nodes: tuple[Node, ...] = ()
    takes_offset: bool = False
    takes_rotation: bool = False

    def apply(self, editor: Editor, factor: Array, offset: Array, *, rotates: bool) -> None:
        """The tensor becomes `factor × tensor + offset`, and is then rotated."""
        for place, node in enumerate(self.nodes):
            own_offset = offset if place == 0 else np.zeros_like(offset)
            node = editor.nodes[node.name]
            if node.op is Op.FULLY_CONNECTED:
                node = scale_outputs(editor, node, factor, own_offset)
            else:
                index = int(editor.tensors[node.inputs[1]].is_constant)
                constant = editor.tensors[node.inputs[index]]
                editor.set_input(node, index, constant.holding(constant.array * factor + own_offset))
            if rotates:
                weights = editor.tensors[node.inputs[1]]
                node = editor.set_input(node, 1, weights.holding(rotated(weights.array.T).T))
                set_bias(editor, node, rotated(bias_values(editor, node)))


def absorber_of(
    graph: Graph, tensor: str, readers: Sequence[Node], attentions: Sequence[Attention], free_layers: Collection[str]
) -> Absorber:
    """`free_layers` names the dense layers whose weights may change."""
    others = [node for node in graph.consumers(tensor) if node not in readers and node.op is not Op.SHAPE]
    if others or tensor in graph.outputs:
        return Absorber()
    if through_attention := _value_layer(graph, tensor, attentions, free_layers):
        return through_attention
    nodes = _scalable_path(graph, tensor, free_layers)
    if not nodes:
        return Absorber()
    # After a MUL by another tensor, an offset would be multiplied too.
    is_last = _behind_reshapes(graph, tensor) == nodes[0] and nodes[0].activation is Activation.NONE
    is_layer = nodes[0].op is Op.FULLY_CONNECTED
    return Absorber(nodes, is_last and nodes[0].op is not Op.MUL, is_last and is_layer)


def _behind_reshapes(graph: Graph, tensor: str) -> Node | None:
    """The node that computes the tensor, which may since have been reshaped around its channels."""
    node = graph.producer(tensor)
    if node is None or not operator_of(node).reshapes:
        return node
    keeps_channels = graph.tensors[node.inputs[0]].shape[-1:] == graph.tensors[tensor].shape[-1:]
    return _behind_reshapes(graph, node.inputs[0]) if keeps_channels and sole_reader(graph, node.inputs[0]) else None


def _scalable_path(graph: Graph, tensor: str, free_layers: Collection[str]) -> tuple[Node, ...]:
    """Back through sums with constants, to a constant factor or a dense layer: a norm's scale, or a gate's layer."""
    node, channels = _behind_reshapes(graph, tensor), graph.tensors[tensor].shape[-1:]
    # A positive factor passes through a ReLU.
    if node is None or node.activation not in (Activation.NONE, Activation.RELU):
        return ()
    if node.op not in (Op.MUL, Op.ADD):
        return (node,) if node.name in free_layers else ()
    computed = [name for name in node.inputs if not graph.tensors[name].is_constant]
    if node.op is Op.MUL and len(computed) == 1:
        return (node,)
    if node.op is Op.ADD and len(computed) != 1:
        return ()
    for name in computed:
        is_own = sole_reader(graph, name) and computed.count(name) == 1 and graph.tensors[name].shape[-1:] == channels
        if is_own and (earlier := _scalable_path(graph, name, free_layers)):
            return (node, *earlier) if node.op is Op.ADD else earlier
    return ()


def _value_layer(
    graph: Graph, tensor: str, attentions: Sequence[Attention], free_layers: Collection[str]
) -> Absorber | None:
    """Attention mixes tokens and leaves channels alone, so what is done to its values comes out the other side.

    That needs all of a head's channels to be mixed alike, and so a head must hold whole blocks of a rotation.
    """
    mixing, after = _moves_before(graph, tensor)
    attention = next((each for each in attentions if each.mixing == mixing), None)
    if attention is None or mixing is None or mixing.options.get("adj_x") or attention.values != mixing.inputs[1]:
        return None
    if not sole_reader(graph, attention.values):
        return None
    layer, before = _moves_before(graph, attention.values)
    if layer is None or layer.name not in free_layers or layer.activation is not Activation.NONE:
        return None
    # Each value is replaced by the number of its channel, to see where the heads put it.
    values = _after_moves(graph, before, _channel_numbers(graph, layer.output))
    values = values.swapaxes(-1, -2) if mixing.options.get("adj_y") else values
    mixed = _after_moves(graph, after, np.broadcast_to(values[..., :1, :], graph.tensors[mixing.output].shape))
    if np.ptp(values, axis=-2).any() or not np.array_equal(mixed, _channel_numbers(graph, tensor)):
        return None
    shares_sum_to_one = all(operator_of(node).reshapes for node in attention.after_softmax)
    by_head = values[..., 0, :] // BLOCK
    holds_whole_blocks = by_head.shape[-1] % BLOCK == 0 and not np.ptp(by_head.reshape(-1, BLOCK), axis=1).any()
    return Absorber((layer,), takes_offset=shares_sum_to_one, takes_rotation=holds_whole_blocks)


def _moves_before(graph: Graph, tensor: str) -> tuple[Node | None, list[Node]]:
    """The node that computes the tensor's values, and the reshapes and transposes between the two, in their order."""
    moves: list[Node] = []
    while (node := graph.producer(tensor)) and sole_reader(graph, node.inputs[0]):
        is_transpose = node.op is Op.TRANSPOSE and graph.tensors[node.inputs[1]].is_constant
        if not (is_transpose or operator_of(node).reshapes):
            break
        moves.insert(0, node)
        tensor = node.inputs[0]
    return node, moves


def _channel_numbers(graph: Graph, tensor: str) -> Array:
    shape = graph.tensors[tensor].shape
    return np.broadcast_to(np.arange(shape[-1]), shape)


def _after_moves(graph: Graph, moves: Sequence[Node], values: Array) -> Array:
    for node in moves:
        result = moved(graph, node, values)
        assert result is not None
        values = result
    return values
