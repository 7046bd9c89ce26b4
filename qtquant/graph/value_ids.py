"""An id for what each tensor holds, from all that computes it. Equal ids mean equal values on equal inputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qtquant.digest import digest
from qtquant.graph.expand import expand
from qtquant.graph.graph import Graph
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.operators import CONTROL_FLOW, OPERATORS, STATEFUL
from qtquant.graph.tensor import Tensor


def value_ids(model: Model, index: int = 0) -> dict[str, str]:
    """By tensor of that graph. Only the inputs' names count, so an id holds through edits elsewhere in the graph."""
    graph = expand(model.graphs[index])
    # Through resource variables, anything in the model may reach any value.
    state = _whole(model.graphs) if any(node.op in STATEFUL for _, node in model.nodes()) else ""
    # A loop or a branch runs other graphs, and so may an operator that we do not know.
    callers = {node.name for node in graph.nodes if node.op in CONTROL_FLOW or node.op not in OPERATORS}
    bodies = _whole(model.graphs[1:]) if callers else ""

    ids = {name: digest(_form(tensor), state) for name, tensor in graph.tensors.items()}
    ids |= {name: digest(ids[name], name) for name in graph.inputs}
    for node in graph.nodes:
        operands = [ids.get(name) for name in (*node.inputs, *node.intermediates)]
        computation = digest(_operation(node), operands, node.name in callers and bodies)
        for position, name in enumerate(node.outputs):
            ids[name] = digest(computation, position, ids[name])
    return ids


def _whole(graphs: Iterable[Graph]) -> str:
    parts: list[object] = []
    for graph in map(expand, graphs):
        parts += [(name, _form(tensor)) for name, tensor in graph.tensors.items()]
        parts += [(_operation(node), node.inputs, node.outputs) for node in graph.nodes]
        parts += [graph.inputs, graph.outputs]
    return digest(parts)


def _form(tensor: Tensor) -> object:
    constant, parameters = tensor.data or tensor.opaque, tensor.quantization
    return tensor.dtype, tensor.shape, constant and constant.id, parameters and parameters.identity


def _operation(node: Node) -> object:
    return node.kind, _exact(node.options), _exact(node.foreign)


def _exact(fields: Mapping[str, Any]) -> object:
    return sorted((name, value.tolist() if isinstance(value, np.ndarray) else value) for name, value in fields.items())
