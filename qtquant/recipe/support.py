"""Which nodes a target cannot run, or runs only on its CPU."""

from enum import Enum

from qtquant.graph import Compute, DType, Graph, Model, Node, Op
from qtquant.graph.expand import OWN_OPERATORS
from qtquant.graph.layers import compute_of
from qtquant.graph.model import ETHOS_U
from qtquant.graph.operators import operator_of
from qtquant.recipe.targets import Target

_OF_FOUR_AXES = (Op.TRANSPOSE, Op.STRIDED_SLICE, Op.BATCH_MATMUL, Op.L2_NORMALIZATION)
# Micro's limit for a concatenation.
MOST_JOINED = 10


class Shortfall(Enum):
    """The values appear in reports and projects."""

    LACKING = "lacking"
    ON_CPU = "on the CPU"


def shortfalls(model: Model, target: Target) -> dict[str, Shortfall]:
    """By node name, for the nodes that have one."""
    found = {node.name: _shortfall(graph, node, target) for graph, node in model.nodes()}
    return {name: shortfall for name, shortfall in found.items() if shortfall}


def _shortfall(graph: Graph, node: Node, target: Target) -> Shortfall | None:
    if node.op in OWN_OPERATORS or node.custom_code == ETHOS_U:
        return None
    compute = compute_of(graph, node)
    # Targets list conversions and custom operators once, under float, whatever their types.
    typeless = operator_of(node).converts or node.op is Op.CUSTOM
    if not target.has_kernel(node.kind, Compute.FLOAT if typeless else compute):
        return Shortfall.LACKING
    if target.is_micro and not target.accelerates(node.kind, compute) and _exceeds_micro(graph, node):
        return Shortfall.LACKING
    touches_floats = any(graph.tensors[name].is_float for name in (*node.inputs, *node.outputs) if name)
    if target.npu_kernels and (touches_floats or not target.accelerates(node.kind, compute)):
        return Shortfall.ON_CPU
    return None


def _exceeds_micro(graph: Graph, node: Node) -> bool:
    """What the reference kernels or CMSIS-NN refuse of an operator that they have."""
    if node.op in (Op.ARG_MAX, Op.ARG_MIN):
        return graph.tensors[node.output].dtype is DType.INT64
    if node.op is Op.CONCATENATION:
        return len(node.inputs) > MOST_JOINED
    return node.op in _OF_FOUR_AXES and len(graph.tensors[node.inputs[0]].shape) > 4
