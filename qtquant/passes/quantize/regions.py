"""The parts of a graph within which a channel's scale can move freely."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from qtquant.graph import Activation, Graph, Node, Op
from qtquant.graph.gates import Gate
from qtquant.graph.operators import data_indices
from qtquant.graph.scaling import input_channels, is_linear_layer

# Scaling a channel of their inputs by a positive factor scales that channel of their outputs alike.
_TRANSPARENT = (
    *(Op.RELU, Op.LEAKY_RELU, Op.ADD, Op.SUB, Op.PAD, Op.MIRROR_PAD, Op.MEAN, Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS),
    *(Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D, Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR),
)
_SCALABLE = (Activation.NONE, Activation.RELU, Activation.RELU6)


@dataclass
class Region:
    """Tensors whose channels must be scaled together, and the layers around them, by name."""

    tensors: list[str] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)
    readers: list[str] = field(default_factory=list)
    # Those of the tensors that a ReLU6 caps.
    capped: list[str] = field(default_factory=list)
    # The gates inside it, each of which must get its source's true scale back.
    gates: list[Gate] = field(default_factory=list)
    obstacle: str = ""


def _is_transparent(graph: Graph, node: Node) -> bool:
    if node.op not in _TRANSPARENT or node.activation not in (Activation.NONE, Activation.RELU):
        return False
    tensors = [graph.tensors[name] for name in (node.output, *(node.inputs[index] for index in data_indices(node)))]
    if any(tensor.data or tensor.shape[-1:] != tensors[0].shape[-1:] for tensor in tensors):
        return False
    if node.op is Op.MEAN:
        axes = graph.tensors[node.inputs[1]]
        return bool(axes.data) and len(tensors[1].shape) - 1 not in axes.array.ravel() % len(tensors[1].shape)
    return True


def _is_flatten(graph: Graph, node: Node) -> bool:
    """Whether dense layers alone read the result, whose weights then repeat over the channels."""
    if node.op is not Op.RESHAPE or node.output in graph.outputs:
        return False
    channels, width = graph.tensors[node.inputs[0]].shape[-1], graph.tensors[node.output].shape[-1]
    return width % channels == 0 and all(reader.op is Op.FULLY_CONNECTED for reader in graph.consumers(node.output))


def regions_of(graph: Graph, pinned: Collection[str], gates: Collection[Gate] = ()) -> Iterator[Region]:
    """`pinned` names the layers whose weights must keep their values. A factor may pass through `gates`."""
    gate_of_node = {node.name: gate for gate in gates for node in gate.nodes}

    def is_free(node: Node) -> bool:
        plain = is_linear_layer(graph, node) and not graph.tensors[node.inputs[1]].constraints
        return plain and node.name not in pinned

    nodes, visited = {node.name: node for node in graph.nodes}, set[str]()
    for start in graph.nodes:
        if start.outputs and start.output not in visited and is_free(start):
            region, pending = Region(), [start.output]
            while pending:
                if (tensor := pending.pop()) not in region.tensors:
                    region.tensors.append(tensor)
                    pending += _grow(graph, region, tensor, gate_of_node)
            visited.update(region.tensors)
            if fixed := [name for name in (*region.writers, *region.readers) if not is_free(nodes[name])]:
                region.obstacle = f"the weights of '{fixed[0]}' are shared, or must keep their values"
            yield region


def _grow(graph: Graph, region: Region, tensor: str, gate_of_node: Mapping[str, Gate]) -> list[str]:
    """Files the nodes at a tensor, and returns the further tensors that must be scaled with it."""
    further, producer = [], graph.producer(tensor)
    if tensor in graph.outputs or producer is None:
        region.obstacle = "its values are an input or output of the model"
    elif is_linear_layer(graph, producer) and producer.activation in _SCALABLE:
        region.writers.append(producer.name)
        if producer.activation is Activation.RELU6:
            region.capped.append(tensor)
    elif gate := gate_of_node.get(producer.name):
        region.gates.append(gate)
        further.append(gate.source)
    elif _is_transparent(graph, producer):
        further += [producer.inputs[index] for index in data_indices(producer)]
    else:
        region.obstacle = f"a factor does not pass through '{producer.name}'"
    for reader in graph.consumers(tensor):
        if is_linear_layer(graph, reader) and input_channels(graph, reader):
            region.readers.append(reader.name)
        elif gate := gate_of_node.get(reader.name):
            further.append(gate.result)
        elif _is_transparent(graph, reader):
            further.append(reader.output)
        elif _is_flatten(graph, reader):
            region.readers += [dense.name for dense in graph.consumers(reader.output)]
        else:
            region.obstacle = f"a factor does not pass through '{reader.name}'"
    return further
