"""Activations that multiply a value by a gate computed from it: SiLU and hard-swish."""

from dataclasses import dataclass

import numpy as np

from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Activation, Op
from qtquant.graph.layers import sole_reader
from qtquant.graph.node import Node
from qtquant.graph.scaling import scale_outputs
from qtquant.numerics.arrays import Array

# An 8-bit sigmoid gives exactly zero below −6.24.
_SIGMOID_SHUT = -6.5
_HARD_SWISH_SHUT = -3.0


@dataclass(frozen=True)
class Gate:
    """`result = source × gate(source)`, where nothing else reads the source."""

    source: str
    result: str
    # The first reads the source, and the last writes the result.
    nodes: tuple[Node, ...]
    # At 8 bits, any value of the source below this gives zero. One for all channels, or one for each.
    floor: Array


def gates_of(graph: Graph) -> list[Gate]:
    """Those that `restore_scale` has rewritten are found too."""
    gates = (_gate_ending_in(graph, node) for node in graph.nodes)
    return [gate for gate in gates if gate and gate.source not in graph.outputs]


def _gate_ending_in(graph: Graph, last: Node) -> Gate | None:
    if last.op is Op.HARD_SWISH and sole_reader(graph, last.inputs[0]):
        return Gate(last.inputs[0], last.output, (last,), np.array(_HARD_SWISH_SHUT, np.float32))
    if last.op is not Op.MUL or last.activation is not Activation.NONE:
        return None
    for source, opening in (last.inputs, last.inputs[::-1]):
        curve = _private_producer(graph, opening)
        if curve is None or len(graph.consumers(source)) != 2:
            continue
        if curve.op is Op.LOGISTIC and curve.inputs[0] == source:
            return Gate(source, last.output, (curve, last), np.array(_SIGMOID_SHUT, np.float32))
        restoring = _private_producer(graph, curve.input(0))
        if restoring and (floor := _restored_floor(graph, source, restoring, curve)) is not None:
            return Gate(source, last.output, (restoring, curve, last), floor)
    return None


def _private_producer(graph: Graph, tensor: str) -> Node | None:
    return graph.producer(tensor) if sole_reader(graph, tensor) else None


def _restored_floor(graph: Graph, source: str, restoring: Node, curve: Node) -> Array | None:
    if restoring.op is not Op.MUL or restoring.inputs[0] != source:
        return None
    factor = graph.tensors[restoring.inputs[1]]
    if not factor.data or factor.array.ndim > 1 or not np.all(factor.array > 0):
        return None
    if curve.op is Op.LOGISTIC and restoring.activation is Activation.NONE:
        return np.asarray(_SIGMOID_SHUT / factor.array)
    if curve.op is Op.ADD and restoring.activation is Activation.RELU_N1_TO_1:
        offset = graph.tensors[curve.inputs[1]]
        if offset.data and np.all(offset.array == 1):
            return np.asarray(-1 / factor.array)
    return None


def restore_scale(editor: Editor, gate: Gate, factor: Array) -> None:
    """For a source whose channels were multiplied by `factor`: makes the result's come out multiplied alike.

    A linear layer must write the source.
    """
    first = editor.nodes[gate.nodes[0].name]

    def add(op: Op, suffix: str, operand: str, constant: Array, activation: Activation) -> str:
        name = f"{first.name}/{suffix}"
        inputs = operand, editor.add_constant(f"{name}/constant", constant.astype(np.float32))
        result = editor.add_like(first.output, suffix)
        editor.add_node(Node(name, op, inputs, (result,), origins=first.origins).with_activation(activation))
        return result

    if first.op is Op.LOGISTIC:
        editor.update_node(first.with_input(0, add(Op.MUL, "restore", gate.source, 1 / factor, Activation.NONE)))
        return
    # Hard-swish is x/2 × (clip(x/3, −1, 1) + 1), and the layer before takes the half.
    writer = editor.producer(gate.source)
    assert writer is not None
    scale_outputs(editor, writer, np.full(len(factor), 0.5))
    ramp = add(Op.MUL, "restore", gate.source, 2 / (3 * factor), Activation.RELU_N1_TO_1)
    opening = add(Op.ADD, "gate", ramp, np.ones(()), Activation.RELU)
    editor.update_node(Node(first.name, Op.MUL, (gate.source, opening), first.outputs, origins=first.origins))
