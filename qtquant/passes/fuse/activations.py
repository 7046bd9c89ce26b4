"""Activations: into their producers, and out of the arithmetic that spells them."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from qtquant.graph import Activation, Compute, GraphView, Node, Op
from qtquant.graph.identifiers import ACTIVATION_RANGES
from qtquant.graph.operators import operators_where
from qtquant.graph.pattern import Const, NodeOf, Value
from qtquant.numerics.arrays import Array, sigmoid
from qtquant.passes.fuse.rewrite import Declined, Site, rewrite

# The operators that a producer can apply itself, with the range that each lets through.
CLAMPS = {activation.op: limits for activation, limits in ACTIVATION_RANGES.items() if activation.op}
_PRODUCER = NodeOf("producer", operators_where(lambda operator: operator.takes_activation))
_LIMIT = NodeOf("node", (Op.MAXIMUM, Op.MINIMUM), _PRODUCER, Const("limit"), either_order=True)


@rewrite(lambda fuse: fuse.activations, "Fuse the activation", NodeOf("node", tuple(CLAMPS), _PRODUCER), _LIMIT)
def into_producer(site: Site) -> None:
    node, producer = site.node("node"), site.node("producer")
    site.require(site.result(node).is_float)
    if node.op in CLAMPS:
        low, high = CLAMPS[node.op]
    else:
        site.require(site.tensor("limit").size == 1 and site.result(node).shape == site.result(producer).shape)
        limit = site.tensor("limit").array.item()
        low, high = (limit, math.inf) if node.op is Op.MAXIMUM else (-math.inf, limit)
    site.require_fusable()
    site.require_private(producer)
    own = ACTIVATION_RANGES.get(producer.activation, (math.nan, math.nan))
    both = max(own[0], low), min(own[1], high)
    fused = next((activation for activation, limits in ACTIVATION_RANGES.items() if limits == both), None)
    if fused is None:
        raise Declined(f"no fused activation clamps to {both[0]:g}…{both[1]:g}")
    site.absorb(site.editor.update_node(producer.with_activation(fused)), node)


_FUNCTIONS: Mapping[Op, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.POW: np.power,
    Op.SQUARE: np.square,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.TANH: np.tanh,
    Op.LOGISTIC: sigmoid,
    Op.RELU: lambda x: np.maximum(x, 0),
    Op.RELU6: lambda x: np.clip(x, 0, 6),
    Op.RELU_0_TO_1: lambda x: np.clip(x, 0, 1),
}
_PROBES = np.concatenate([np.linspace(-8, 8, 321), np.geomspace(8, 1e6, 24), -np.geomspace(8, 1e6, 24)])
_SPELLED: tuple[tuple[Op, dict[str, bool], Array], ...] = (
    (Op.HARD_SWISH, {}, _PROBES * np.clip(_PROBES + 3, 0, 6) / 6),
    (
        Op.GELU,
        {"approximate": True},
        _PROBES / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (_PROBES + 0.044715 * _PROBES**3))),
    ),
)
# The probe at which both functions are the identity, which shows a spelling's constant factor.
_AT_EIGHT = 320
_MOST_NODES = 12


def _cone(graph: GraphView, root: Node) -> list[Node]:
    """The nearest element-wise nodes behind `root`, itself first."""
    nodes = [root]
    for node in nodes:
        for producer in map(graph.producer, node.inputs):
            if producer and producer.op in _FUNCTIONS and producer not in nodes and len(nodes) < _MOST_NODES:
                nodes.append(producer)
    return nodes


def _as_function(graph: GraphView, tensor: str, source: str, cone: list[Node], used: list[Node]) -> Array | None:
    """The tensor's values where `source` holds the probes, if it depends on nothing else."""
    if tensor == source:
        return _PROBES
    if graph.tensors[tensor].data:
        return graph.tensors[tensor].array.reshape(()) if graph.tensors[tensor].size == 1 else None
    node = graph.producer(tensor)
    if node is None or node not in cone:
        return None
    if node.activation is not Activation.NONE and node.activation.op not in _FUNCTIONS:
        return None
    used.append(node)
    operands = [_as_function(graph, name, source, cone, used) for name in node.inputs]
    if any(operand is None for operand in operands):
        return None
    with np.errstate(all="ignore"):
        values = _FUNCTIONS[node.op](*operands)
        return _FUNCTIONS[node.activation.op](values) if node.activation.op else values


@rewrite(
    lambda fuse: fuse.spelled_activations,
    "Recognize the activation",
    NodeOf("node", Op.MUL, Value("left"), Value("right")),
)
def spelled_out(site: Site) -> None:
    """Converters spell these in many ways, so the arithmetic is recognized by its values and not by its form."""
    editor, root = site.editor, site.node("node")
    site.require(site.result(root).is_float and not site.tensor("left").data and not site.tensor("right").data)
    cone = _cone(editor, root)
    for source in dict.fromkeys(name for node in cone for name in node.inputs if not editor.tensors[name].data):
        used: list[Node] = []
        values = _as_function(editor, root.output, source, cone, used)
        if values is None or editor.tensors[source].shape != site.result(root).shape:
            continue
        for op, options, expected in _SPELLED:
            factor = float(values[_AT_EIGHT] / expected[_AT_EIGHT])
            if factor and np.allclose(values, factor * expected, rtol=2e-6, atol=2e-6 * abs(factor)):
                _replace_spelling(site, used, source, op, options, factor)
                return
    raise Declined


def _replace_spelling(
    site: Site, used: list[Node], source: str, op: Op, options: Mapping[str, bool], factor: float
) -> None:
    editor, root = site.editor, used[0]
    site.require_fusable(*used)
    for node in used[1:]:
        inside = node.output not in editor.outputs and all(reader in used for reader in editor.consumers(node.output))
        site.require(inside, f"the result of '{node.name}' is also read elsewhere")
    target = site.settings.target
    site.require(target.has_kernel(op.name, Compute.FLOAT), f"{target.name} has no {op}")
    node = site.replace(root, op, [source], **options)
    if abs(factor - 1) > 2e-6:
        inputs = editor.detach(node.output, op.label), editor.add_constant(f"{node.name}/factor", np.float32(factor))
        editor.add_node(Node(f"{node.name}/factor", Op.MUL, inputs, node.outputs, origins=root.origins))
