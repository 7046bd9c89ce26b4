"""The head of a graph: its last layers, and what makes their results into the outputs."""

from collections.abc import Iterable

from qtquant.graph import Graph, Node, Op
from qtquant.graph.gates import gates_of
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.graph.transformers import attentions_of, norms_of


def scores_of(graph: Graph) -> set[str]:
    """The tensors that hold probabilities: a sigmoid's or softmax's results, and their products and maxima."""
    scores: set[str] = set()
    for node in graph.nodes:
        operator, operands = operator_of(node), [node.inputs[index] for index in data_indices(node)]
        keeps_scores = operator.tied or node.op in (Op.MUL, Op.SQRT)
        if node.op in (Op.LOGISTIC, Op.SOFTMAX) or (keeps_scores and operands and scores.issuperset(operands)):
            scores.update(node.outputs)
    return scores


def head_of(graph: Graph, outputs: Iterable[str]) -> list[Node]:
    """The nodes behind those outputs, back to the nearest layers, in execution order.

    It leaves out what lies before a score, whose logits may be clipped, and before the model's own rounding. It also
    leaves out a transformer's residual stream, whose large channels are outliers and no values of another kind.
    """
    scores, names = scores_of(graph), set[str]()
    normalized = {norm.source for norm in norms_of(graph)} if any(attentions_of(graph)) else set()
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        node = graph.producer(tensor)
        if node is None or node.name in names or tensor in scores or not graph.tensors[tensor].is_float:
            continue
        if node.op in (Op.FAKE_QUANTIZE, Op.LOG_SOFTMAX) or tensor in normalized:
            continue
        names.add(node.name)
        if not is_layer(node):
            pending += [node.inputs[index] for index in data_indices(node)]
    return [node for node in graph.nodes if node.name in names]


def is_layer(node: Node) -> bool:
    return operator_of(node).category is Category.LAYER


def carriers_of(graph: Graph, first: Iterable[Node]) -> list[Node]:
    """Those nodes, and all that take their results on as real values, short of the next layer."""
    names = {node.name for node in first}
    carried: set[str] = set()
    for node in graph.nodes:
        reads = any(node.inputs[index] in carried for index in data_indices(node))
        if node.name in names or (reads and not is_layer(node) and node.op is not Op.SHAPE):
            names.add(node.name)
            carried.update(name for name in node.outputs if graph.tensors[name].is_float)
    return [node for node in graph.nodes if node.name in names]


def decoders_of(graph: Graph, outputs: Iterable[str]) -> list[Node]:
    """The arithmetic that turns the last layers' results into those outputs' boxes, and what moves the boxes on."""
    gated = {node.name for gate in gates_of(graph) for node in gate.nodes}
    head = [node for node in head_of(graph, outputs) if node.name not in gated]
    arithmetic = [node for node in head if operator_of(node).category is Category.ARITHMETIC]
    names = {node.name for node in head}
    return [node for node in carriers_of(graph, arithmetic) if node.name in names]


def outputs_written_by(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    """The graph's real-valued outputs that those nodes give."""
    written = {name for node in nodes for name in node.outputs}
    return [name for name in graph.outputs if name in written and graph.tensors[name].is_float]
