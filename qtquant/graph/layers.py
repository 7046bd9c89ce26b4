"""Questions about nodes that take the graph around them to answer."""

import math
from collections import Counter, defaultdict

from qtquant.graph.dtypes import DType
from qtquant.graph.graph import Graph, GraphView
from qtquant.graph.identifiers import Compute, Op
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.operators import data_indices, operator_of
from qtquant.graph.tensor import Tensor


def stored_constant(graph: GraphView, name: str) -> Tensor | None:
    """The constant behind a tensor, looking through the DEQUANTIZE that widens a narrow one."""
    producer = graph.producer(name)
    tensor = graph.tensors.get(producer.inputs[0] if producer and producer.op is Op.DEQUANTIZE else name)
    return tensor if tensor and tensor.data else None


def weights_of(graph: GraphView, node: Node) -> Tensor | None:
    """A layer's weights as they are stored, if they are constant."""
    layout = operator_of(node).weights
    return stored_constant(graph, node.input(layout.index)) if layout else None


def channel_axis(node: Node, rank: int) -> int:
    """The axis of a layer's weights that runs over its output channels."""
    layout = operator_of(node).weights
    if node.options.get("adj_y"):
        return rank - 2
    return layout.axis % rank if layout else 0


def data_input(node: Node) -> str:
    """The first input that carries real values."""
    return node.input(next(iter(data_indices(node)), None))


def sole_reader(graph: GraphView, tensor: str) -> Node | None:
    """The one node that reads a tensor, if nothing else does, the graph's caller included."""
    readers = graph.consumers(tensor)
    return readers[0] if len(readers) == 1 and tensor not in graph.outputs else None


def is_depthwise(graph: GraphView, node: Node) -> bool:
    """Also true of a grouped convolution with one input channel a group."""
    if node.op is not Op.CONV_2D:
        return node.op is Op.DEPTHWISE_CONV_2D
    return graph.tensors[node.inputs[1]].shape[-1] == 1 < graph.tensors[node.inputs[0]].shape[-1]


def lacks_bias(node: Node) -> bool:
    """Whether the node has no bias, and kernels that need one."""
    layout = operator_of(node).weights
    return bool(layout and layout.needs_bias and not node.input(layout.bias))


def has_batch_of_matrices(graph: GraphView, node: Node) -> bool:
    return node.op is Op.BATCH_MATMUL and math.prod(graph.tensors[node.inputs[1]].shape[:-2]) > 1


def computing_type(graph: GraphView, node: Node) -> DType:
    """The type of the real values that a node gives or reads, or else of whatever it gives."""
    tensors = [graph.tensors[name] for name in (*node.outputs[:1], data_input(node)) if name]
    real = [tensor for tensor in tensors if tensor.quantization or tensor.is_float]
    return (real or tensors)[0].dtype if tensors else DType.FLOAT32


def compute_of(graph: GraphView, node: Node) -> Compute:
    """How a node is planned to compute or, in a model that was read from a file, how its tensors make it."""
    if node.compute is not Compute.FLOAT:
        return node.compute
    dtype, layout = computing_type(graph, node), operator_of(node).weights
    if dtype is DType.FLOAT32 and layout and graph.tensors[node.inputs[layout.index]].quantization:
        return Compute.DYNAMIC
    if node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM and dtype is DType.FLOAT32:
        return Compute.DYNAMIC if graph.tensors[node.input(2) or node.output].quantization else Compute.FLOAT
    if dtype in (DType.INT8, DType.UINT8, DType.INT4):
        return Compute.INT8
    return Compute.INT16 if dtype is DType.INT16 else Compute.FLOAT


def precision_of(graph: GraphView, node: Node) -> str:
    """How a node computes, for people: "float32", "int8", "int16", "uint8", "dynamic" or another type."""
    compute = compute_of(graph, node)
    if node.compute is not Compute.FLOAT or compute is Compute.DYNAMIC:
        return str(compute)
    return str(computing_type(graph, node))


def multiply_accumulates(graph: GraphView, node: Node) -> int:
    """For one invocation; 0 for anything but convolutions, matrix products and the fused LSTM."""
    layout = operator_of(node).weights
    if node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM:
        steps = math.prod(graph.tensors[node.output].shape[:-1])
        return steps * sum(graph.tensors[name].size for name in node.inputs[1:9] if name)
    if layout is None or node.op is Op.EMBEDDING_LOOKUP:
        return 0
    weights, output = graph.tensors[node.inputs[layout.index]], graph.tensors[node.output]
    # A file need not give the shape of weights that are computed.
    if len(weights.shape) <= max(layout.axis, 1):
        return 0
    if node.op is Op.TRANSPOSE_CONV:
        return math.prod(graph.tensors[data_input(node)].shape[:-1]) * weights.size
    if node.op is Op.BATCH_MATMUL:
        return output.size * weights.shape[-1 if node.options.get("adj_y") else -2]
    return output.size * weights.size // max(weights.shape[layout.axis], 1)


def weighted_layers(graph: Graph) -> list[tuple[Node, Tensor]]:
    """The nodes whose weights are float constants, with those weights."""
    layers = []
    for node in graph.nodes:
        if layout := operator_of(node).weights:
            weights = graph.tensors[node.inputs[layout.index]]
            if weights.data and weights.is_float and weights.size:
                layers.append((node, weights))
    return layers


def outer_layers(graph: Graph) -> set[str]:
    """The names of the weighted layers that have no other before them, or none after."""
    layers = [node for node, _ in weighted_layers(graph)]
    later = {node.name for node in graph.downstream(node.output for node in layers)}
    earlier = {node.name for node in graph.upstream(name for node in layers for name in node.inputs)}
    return {node.name for node in layers} - (later & earlier)


def rounds_inside(model: Model) -> bool:
    """Whether the model rounds values as it runs, so that a tiny difference before that can grow to a whole step."""
    for graph, node in model.nodes():
        reads_activation = not stored_constant(graph, node.input(0))
        if (operator_of(node).rounds and reads_activation) or compute_of(graph, node) is not Compute.FLOAT:
            return True
    return False


def shared_weights(model: Model) -> set[str]:
    """The names of the layers whose weights another layer has too, and which the file should hold once."""
    alike: defaultdict[object, list[tuple[Node, Tensor]]] = defaultdict(list)
    for graph in model.graphs:
        for node, weights in weighted_layers(graph):
            # A glance at the first values spares hashing all the others.
            alike[weights.shape, weights.array.flat[:16].tobytes()].append((node, weights))
    candidates = [layer for layers in alike.values() if len(layers) > 1 for layer in layers]
    uses = Counter(weights.data for _, weights in candidates)
    return {node.name for node, weights in candidates if uses[weights.data] > 1}
