"""The forms that a graph takes on its way to a file, and the check of each."""

from collections.abc import Iterator
from enum import IntEnum, auto

from qtquant.graph import Compute, Graph, Model, Node, Op, Tensor
from qtquant.graph.expand import OWN_OPERATORS
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import data_input, weights_of


class Form(IntEnum):
    """A graph only moves forward through these. It may meet a later one early: a float16 one needs no ranges."""

    # Anything that an importer gives.
    OPENED = auto()
    # Activations are floats, and no node is planned to compute otherwise.
    FLOAT = auto()
    # Nodes are planned, weights carry constraints, and FakeQuantize nodes stand where activations will be rounded.
    ANNOTATED = auto()
    # Every FakeQuantize has its grid.
    CALIBRATED = auto()
    # The weights meet their constraints, too.
    ROUNDED = auto()
    # Only TFLite's operators are left, and integer nodes read integers.
    LOWERED = auto()


def form_problems(model: Model, form: Form) -> list[str]:
    """How the entry graphs depart from the form, each naming its node."""
    graphs = [model.graphs[index] for index in model.entries]
    return [
        f"'{node.name}' {problem}"
        for graph in graphs
        for node in graph.nodes
        for problem in _node_problems(graph, node, form)
    ]


def holds_codes(tensor: Tensor) -> bool:
    """Whether it stores integers that stand for real values."""
    return bool(tensor.quantization and not tensor.opaque and tensor.dtype.is_integer)


def _node_problems(graph: Graph, node: Node, form: Form) -> Iterator[str]:
    if form is Form.LOWERED:
        yield from _unlowered(graph, node)
    if form in (Form.OPENED, Form.LOWERED):
        return
    if any(holds_codes(graph.tensors[name]) for name in node.outputs):
        yield "gives integer codes"
    if form is Form.FLOAT and node.compute is not Compute.FLOAT:
        yield f"is already planned to compute in {node.compute}"
    if form is not Form.ANNOTATED and node.op is Op.FAKE_QUANTIZE and rounding_of(node).grid is None:
        yield "has no range"
    if form is Form.ROUNDED and _is_unrounded(graph, node):
        yield "has weights that do not meet their constraints"


def _is_unrounded(graph: Graph, node: Node) -> bool:
    weights = weights_of(graph, node)
    if not (weights and weights.size and weights.constraints):
        return False
    # A float recipe has no use for the grid that a quantized source came with.
    stays_float = weights.constraints.learned and node.compute is Compute.FLOAT
    return awaits_fitting(weights) and not stays_float


def awaits_fitting(weights: Tensor) -> bool:
    """Whether the weights have constraints that cost accuracy, and have not been fitted to them."""
    constraints = weights.constraints
    return bool(constraints and not constraints.met and (constraints.grid or constraints.coarse))


def _unlowered(graph: Graph, node: Node) -> Iterator[str]:
    if node.op in OWN_OPERATORS:
        yield f"is a {node.op}, which no runtime has"
    if node.compute.is_integer and graph.tensors[data_input(node)].is_float:
        yield f"computes in {node.compute} and reads floats"
