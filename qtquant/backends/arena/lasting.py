"""The arena's tail: the interpreter's records of tensors and operators, and what each kernel keeps."""

from qtquant.backends.arena.builds import Build, aligned
from qtquant.backends.arena.records import GRAPH, INTERPRETER, NODE, PORT, PORT_QUANTIZATION, TENSOR, kernel_record
from qtquant.backends.arena.scratch import scratch_buffers
from qtquant.graph import DType, Graph, Model, Node, Op
from qtquant.graph.layers import channel_axis, data_input
from qtquant.graph.operators import operator_of

# Of exponentials and of reciprocals.
_SOFTMAX_TABLES = 2 * aligned(2 * 513)


def lasting_bytes(model: Model, build: Build) -> int:
    total = INTERPRETER.on(build)
    for graph in model.graphs:
        total += GRAPH.on(build) + TENSOR.on(build) * len(graph.tensors)
        total += sum(aligned(tensor.nbytes) for tensor in graph.tensors.values() if tensor.variable)
        total += sum(_node_bytes(graph, node, build) for node in graph.nodes)
    for name in (*model.main.inputs, *model.main.outputs):
        total += PORT.on(build) + (PORT_QUANTIZATION.on(build) if model.main.tensors[name].quantization else 0)
    return total


def _node_bytes(graph: Graph, node: Node, build: Build) -> int:
    handles = build.pointer_bytes * len(scratch_buffers(graph, node, build))
    return NODE.on(build) + kernel_record(node.kind).on(build) + handles + _grown_bytes(graph, node, build)


def _grown_bytes(graph: Graph, node: Node, build: Build) -> int:
    """What a kernel keeps that depends on its tensors."""
    if node.op is Op.BATCH_MATMUL:
        return _transposed_copies(graph, node)
    if node.op is Op.SOFTMAX:
        return _SOFTMAX_TABLES if graph.tensors[node.inputs[0]].dtype is DType.INT16 else 0
    if node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM and build.has_cmsis:
        # Each gate's two matrices have their rows summed ahead of time.
        return 8 * aligned(4 * graph.tensors[node.output].shape[-1])
    if node.op is Op.ASSIGN_VARIABLE:
        return aligned(graph.tensors[node.inputs[1]].nbytes)
    if not (operator_of(node).convolves or node.op is Op.FULLY_CONNECTED):
        return 0
    weights, source = graph.tensors[node.inputs[1]], graph.tensors[data_input(node)]
    by_channel = aligned(4 * weights.shape[channel_axis(node, len(weights.shape))])
    # A multiplier and a shift for each channel.
    if node.op is not Op.FULLY_CONNECTED:
        return 2 * by_channel
    arrays = 2 if weights.quantization and weights.quantization.per_axis else 0
    if build is Build.HELIUM and source.dtype is DType.INT8:
        # Helium also sums each row of weights ahead of time.
        arrays += 1
    return arrays * by_channel


def _transposed_copies(graph: Graph, node: Node) -> int:
    """The kernel wants its second operand transposed, and keeps the room for that for good."""
    copied = [node.inputs[0]] if node.options.get("adj_x") else []
    if not node.options.get("adj_y"):
        copied.append(node.inputs[1])
    # With a record and a shape each.
    return sum(aligned(graph.tensors[name].nbytes) + 64 for name in copied)
