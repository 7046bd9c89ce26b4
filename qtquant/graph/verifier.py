"""Checks that a model is well formed. No runtime does, and a malformed one can crash them."""

from collections import Counter
from collections.abc import Iterator

from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.operators import OPERATORS, operator_of


def structural_problems(model: Model) -> list[str]:
    """Every broken rule, each naming its node or tensor."""
    problems = []
    for graph in model.graphs:
        # The later checks follow names, so they run only once those are sound.
        problems += list(_references(graph)) or [*_dataflow(graph), *_constants(graph), *_operands(graph)]
    return problems


def _references(graph: Graph) -> Iterator[str]:
    for name, count in Counter(node.name for node in graph.nodes).items():
        if count > 1:
            yield f"{count} nodes are named '{name}'"
    for node in graph.nodes:
        for name in (*filter(None, node.inputs), *node.outputs, *node.intermediates):
            if name not in graph.tensors:
                yield f"node '{node.name}' uses a tensor that does not exist"
    for name in (*graph.inputs, *graph.outputs):
        if name not in graph.tensors:
            yield "an input or output of the graph does not exist"


def _dataflow(graph: Graph) -> Iterator[str]:
    written = {name for node in graph.nodes for name in node.outputs}
    ready = {*graph.inputs, *(name for name, tensor in graph.tensors.items() if tensor.is_constant)}
    for node in graph.nodes:
        for name in filter(None, node.inputs):
            tensor = graph.tensors[name]
            if name in ready or tensor.variable:
                continue
            if name in written:
                yield f"node '{node.name}' reads '{name}' before it is written: a cycle or a wrong order"
            # A compiled model's scratch buffers are inputs that nothing writes.
            elif node.op is not Op.CUSTOM:
                yield f"node '{node.name}' reads '{name}', which nothing writes"
        for name in node.outputs:
            if name in ready:
                yield f"node '{node.name}' writes '{name}', which already has a value"
            ready.add(name)
    for name in graph.outputs:
        if name not in ready and not graph.tensors[name].variable:
            yield f"nothing writes the output '{name}'"


def _constants(graph: Graph) -> Iterator[str]:
    for name, tensor in graph.tensors.items():
        if any(size < 0 for size in tensor.shape):
            yield f"tensor '{name}' has a negative size"
        if tensor.data and (tensor.array.shape, tensor.array.dtype) != (tensor.shape, tensor.dtype.numpy):
            yield f"the values of '{name}' do not have its type and shape"
        if tensor.quantization:
            try:
                tensor.quantization.check(tensor.shape)
            except ValueError as error:
                yield f"tensor '{name}': {error}"


def _operands(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        if operator := OPERATORS.get(node.op):
            required = list(operator.data or (0,))
            if operator.weights:
                required.append(operator.weights.index)
            if not node.outputs or not all(map(node.input, required)):
                yield f"{node.op} '{node.name}' lacks an input or output"
            elif operator.weights:
                yield from _layer_shapes(graph, node, operator.weights.index)


def _layer_shapes(graph: Graph, node: Node, index: int) -> Iterator[str]:
    rank = len(graph.tensors[node.inputs[index]].shape)
    convolves, expected = operator_of(node).convolves, rank
    if convolves:
        expected = 4
    elif node.op is Op.FULLY_CONNECTED:
        expected = 2
    if graph.tensors[node.inputs[index]].is_constant and rank != expected:
        yield f"the weights of {node.op} '{node.name}' have {rank} dimensions, not {expected}"
    if convolves and min(node.options.get(f"stride_{side}", 0) for side in "hw") < 1:
        yield f"{node.op} '{node.name}' has a stride below 1"
