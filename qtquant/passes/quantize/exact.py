"""Floats that are ids, indices or flags. They are tested or counted with, so the least rounding changes them wholly."""

from qtquant.graph import Graph, Node, Op
from qtquant.graph.operators import Category, data_indices, operator_of


def exact_tensors(graph: Graph) -> set[str]:
    """What is cast to an integer or tested for equality, back to the inputs that it comes from, and its copies."""
    pending = [name for node in graph.nodes if _needs_exact_inputs(graph, node) for name in node.inputs]
    found: set[str] = set()
    while pending:
        tensor = graph.tensors[pending.pop()]
        if tensor.name in found or tensor.is_constant or not tensor.is_float:
            continue
        producer = graph.producer(tensor.name)
        if producer is None:
            found.add(tensor.name)
        elif _only_derives(producer):
            found.add(tensor.name)
            pending += [producer.inputs[index] for index in data_indices(producer)]
    found -= _computed_by_layers(graph)
    for node in graph.nodes:
        moved = [node.inputs[index] for index in data_indices(node)]
        if operator_of(node).category is Category.SHAPE and moved and found.issuperset(moved):
            found.update(name for name in node.outputs if graph.tensors[name].is_float)
    return found


def exact_nodes(graph: Graph, exact: set[str]) -> list[Node]:
    """The nodes that write or test those tensors."""
    return [
        node
        for node in graph.nodes
        if exact.intersection(node.outputs)
        or (exact.intersection(node.inputs) and (operator_of(node).orders or _needs_exact_inputs(graph, node)))
    ]


def _needs_exact_inputs(graph: Graph, node: Node) -> bool:
    if node.op is Op.CAST:
        return not graph.tensors[node.output].dtype.is_floating
    return node.op in (Op.EQUAL, Op.NOT_EQUAL, Op.FLOOR_MOD, Op.FLOOR_DIV)


def _only_derives(node: Node) -> bool:
    return operator_of(node).category in (Category.SHAPE, Category.ARITHMETIC, Category.POOL)


def _computed_by_layers(graph: Graph) -> set[str]:
    """These have been rounded on the way already, and are no ids."""
    results = [node.output for node in graph.nodes if operator_of(node).category is Category.LAYER]
    return {*results, *(name for node in graph.downstream(results) for name in node.outputs)}
