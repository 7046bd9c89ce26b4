"""Questions about nodes that take the graph around them to answer."""

import math
from collections import Counter, defaultdict

from qtquant.graph.dtypes import DType
from qtquant.graph.graph import Graph, GraphView
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.operators import data_indices, operator_of
from qtquant.graph.tensor import Tensor


def stored_constant(graph: GraphView, name: str) -> Tensor | None:
    """The constant behind a tensor, looking through the DEQUANTIZE that widens a narrow one."""
    producer = graph.producer(name)
    tensor = graph.tensors.get(producer.inputs[0] if producer and producer.op == "DEQUANTIZE" else name)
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
    if node.op != "CONV_2D":
        return node.op == "DEPTHWISE_CONV_2D"
    return graph.tensors[node.inputs[1]].shape[-1] == 1 < graph.tensors[node.inputs[0]].shape[-1]


def has_batch_of_matrices(graph: GraphView, node: Node) -> bool:
    return node.op == "BATCH_MATMUL" and math.prod(graph.tensors[node.inputs[1]].shape[:-2]) > 1


def precision_of(graph: GraphView, node: Node) -> str:
    """How a node computes, for people: "float32", "int8", "int16", "uint8", "dynamic" or another type."""
    if node.compute != "float":
        return node.compute
    tensors = [graph.tensors[name] for name in (*node.outputs[:1], data_input(node)) if name]
    real = next((tensor for tensor in tensors if tensor.quantization or tensor.is_float), None)
    layout = operator_of(node).weights
    if layout and real and real.is_float and graph.tensors[node.inputs[layout.index]].quantization:
        return "dynamic"
    return str((real or tensors[0]).dtype) if tensors else str(DType.FLOAT32)


def multiply_accumulates(graph: GraphView, node: Node) -> int:
    """For one invocation; 0 for anything but convolutions and matrix products."""
    layout = operator_of(node).weights
    if layout is None or node.op == "EMBEDDING_LOOKUP":
        return 0
    weights, output = graph.tensors[node.inputs[layout.index]], graph.tensors[node.output]
    if node.op == "TRANSPOSE_CONV":
        return math.prod(graph.tensors[data_input(node)].shape[:-1]) * weights.size
    if node.op == "BATCH_MATMUL":
        return output.size * weights.shape[-1 if node.options.get("adj_y") else -2]
    return output.size * weights.size // max(weights.shape[layout.axis], 1)


def weighted_layers(graph: Graph) -> list[tuple[Node, Tensor]]:
    """The nodes whose weights are float constants, with those weights."""
    layers = ((node, operator_of(node).weights) for node in graph.nodes)
    tensors = ((node, graph.tensors[node.inputs[layout.index]]) for node, layout in layers if layout)
    return [(node, tensor) for node, tensor in tensors if tensor.data and tensor.is_float and tensor.size]


def outer_layers(graph: Graph) -> set[str]:
    """The names of the weighted layers that have no other before them, or none after."""
    layers = [node for node, _ in weighted_layers(graph)]
    later = {node.name for node in graph.downstream(node.output for node in layers)}
    earlier = {node.name for node in graph.upstream(name for node in layers for name in node.inputs)}
    return {node.name for node in layers} - (later & earlier)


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
