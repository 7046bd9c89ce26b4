"""Which inputs may lie inside their operator's output, and the memory that is then in use."""

import math
from collections.abc import Container, Sequence
from itertools import accumulate

from qtquant.backends.arena.buffers import Timeline, takes_arena
from qtquant.backends.arena.builds import ALIGNMENT, Build, aligned
from qtquant.backends.arena.scratch import scratch_buffers
from qtquant.graph import Graph, Model, Node, Op, Tensor
from qtquant.graph.operators import operator_of

# Every kernel of these reads a value before it writes the one in its place, and never reads it again. Convolutions
# could overlap too, but how far depends on the order of a vendor's loops.
IN_PLACE = frozenset(
    {
        *(Op.ADD, Op.SUB, Op.MUL, Op.MAXIMUM, Op.MINIMUM, Op.QUANTIZE),
        *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.PRELU, Op.ELU, Op.HARD_SWISH, Op.LOGISTIC, Op.TANH),
    }
)


def shared_inputs(graph: Graph, node: Node, dying: Container[str]) -> dict[str, int]:
    """The inputs that may lie in the node's output, each with its offset there. Nothing reads the `dying` later."""
    if len(node.outputs) != 1:
        return {}
    result = graph.tensors[node.output]
    spare = [name for name in node.inputs if name in dying and takes_arena(graph.tensors[name])]
    if node.op is Op.CONCATENATION:
        return _parts_in_place(graph, node, spare)
    if operator_of(node).reshapes:
        return {node.inputs[0]: 0} if node.inputs[0] in spare else {}
    if node.op in IN_PLACE:
        alike = (name for name in spare if _form(graph.tensors[name]) == _form(result))
        return {name: 0} if (name := next(alike, "")) else {}
    return {}


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype.bits


def _parts_in_place(graph: Graph, node: Node, spare: Container[str]) -> dict[str, int]:
    """Along the outermost axis each part is one run of the result, so the kernel copies it onto itself."""
    shape = graph.tensors[node.output].shape
    if math.prod(shape[: node.options.get("axis", 0)]) != 1:
        return {}
    offsets = accumulate((graph.tensors[name].nbytes for name in node.inputs), initial=0)
    return {
        name: offset
        for name, offset in zip(node.inputs, offsets, strict=False)
        if name in spare and node.inputs.count(name) == 1 and offset % ALIGNMENT == 0
    }


def sharing_by_node(graph: Graph) -> dict[str, dict[str, int]]:
    """`shared_inputs` of each node, in the graph's own order."""
    last_readers = {name: node.name for node in graph.nodes for name in node.inputs}
    sharing = {}
    for node in graph.nodes:
        dying = [name for name in node.inputs if name and last_readers[name] == node.name and name not in graph.outputs]
        sharing[node.name] = shared_inputs(graph, node, dying)
    return sharing


def scratch_bytes(graph: Graph, node: Node, builds: Sequence[Build]) -> int:
    """The most that the node's kernel asks for under any of them."""
    return max(sum(map(aligned, scratch_buffers(graph, node, build))) for build in builds)


def least_in_use(graph: Graph, builds: Sequence[Build]) -> list[int]:
    """For each node, the bytes that must be alive while it runs. No plan can do with fewer than the most of these."""
    changes = [0] * (len(graph.nodes) + 2)
    for buffer in Timeline(Model((graph,))).tensor_buffers():
        if buffer.span.first >= 0:
            changes[buffer.span.first] += buffer.size
            changes[buffer.span.last + 1] -= buffer.size
    alive, sharing = list(accumulate(changes))[1:-1], sharing_by_node(graph)
    return [
        total
        - sum(aligned(graph.tensors[name].nbytes) for name in sharing[node.name])
        + scratch_bytes(graph, node, builds)
        for node, total in zip(graph.nodes, alive, strict=True)
    ]
