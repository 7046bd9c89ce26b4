"""The parts of a graph within which a channel's scale can move freely."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from qtquant.graph import Graph, Node
from qtquant.graph.operators import data_indices
from qtquant.graph.scaling import input_channels, is_linear_layer
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for

# Scaling a channel of their inputs by a positive factor scales that channel of their outputs alike.
_TRANSPARENT = (
    *("RELU", "LEAKY_RELU", "ADD", "SUB", "PAD", "MIRROR_PAD", "MEAN", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"),
    *("MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
)


@dataclass
class Region:
    """Tensors whose channels must be scaled together, and the layers around them, by name."""

    tensors: list[str] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)
    readers: list[str] = field(default_factory=list)
    # Those of the tensors that a ReLU6 caps.
    capped: list[str] = field(default_factory=list)
    obstacle: str = ""


def _is_transparent(graph: Graph, node: Node) -> bool:
    if node.op not in _TRANSPARENT or node.activation not in ("NONE", "RELU"):
        return False
    tensors = [graph.tensors[name] for name in (node.output, *(node.inputs[index] for index in data_indices(node)))]
    if any(tensor.data or tensor.shape[-1:] != tensors[0].shape[-1:] for tensor in tensors):
        return False
    if node.op == "MEAN":
        axes = graph.tensors[node.inputs[1]]
        return bool(axes.data) and len(tensors[1].shape) - 1 not in axes.array % len(tensors[1].shape)
    return True


def _is_flatten(graph: Graph, node: Node) -> bool:
    """Whether dense layers alone read the result, whose weights then repeat over the channels."""
    if node.op != "RESHAPE" or node.output in graph.outputs:
        return False
    channels, width = graph.tensors[node.inputs[0]].shape[-1], graph.tensors[node.output].shape[-1]
    return width % channels == 0 and all(reader.op == "FULLY_CONNECTED" for reader in graph.consumers(node.output))


def regions_of(graph: Graph, shared: set[str], recipe: Recipe) -> Iterator[Region]:
    def is_free(node: Node) -> bool:
        plain = is_linear_layer(graph, node) and not graph.tensors[node.inputs[1]].constraints
        return plain and node.name not in shared and not rule_for(recipe.layers, node).quantizer

    nodes, visited = {node.name: node for node in graph.nodes}, set[str]()
    for start in graph.nodes:
        if start.outputs and start.output not in visited and is_free(start):
            region, pending = Region(), [start.output]
            while pending:
                if (tensor := pending.pop()) not in region.tensors:
                    region.tensors.append(tensor)
                    pending += _grow(graph, region, tensor)
            visited.update(region.tensors)
            if fixed := [name for name in (*region.writers, *region.readers) if not is_free(nodes[name])]:
                region.obstacle = f"the weights of '{fixed[0]}' are shared, or must keep their values"
            yield region


def _grow(graph: Graph, region: Region, tensor: str) -> list[str]:
    """Files the nodes at a tensor, and returns the further tensors that must be scaled with it."""
    further, producer = [], graph.producer(tensor)
    if tensor in graph.outputs or producer is None:
        region.obstacle = "its values are an input or output of the model"
    elif is_linear_layer(graph, producer) and producer.activation in ("NONE", "RELU", "RELU6"):
        region.writers.append(producer.name)
        region.capped += [tensor] if producer.activation == "RELU6" else []
    elif _is_transparent(graph, producer):
        further += [producer.inputs[index] for index in data_indices(producer)]
    else:
        region.obstacle = f"a factor does not pass through '{producer.name}'"
    for reader in graph.consumers(tensor):
        if is_linear_layer(graph, reader) and input_channels(graph, reader):
            region.readers.append(reader.name)
        elif _is_transparent(graph, reader):
            further.append(reader.output)
        elif _is_flatten(graph, reader):
            region.readers += [dense.name for dense in graph.consumers(reader.output)]
        else:
            region.obstacle = f"a factor does not pass through '{reader.name}'"
    return further
