"""An id for what each tensor holds, from all that computes it. Equal ids mean equal values on equal inputs."""

import hashlib
import secrets

from qtquant.graph.expand import expand
from qtquant.graph.graph import Graph
from qtquant.graph.node import Node
from qtquant.graph.operators import CONTROL_FLOW, OPERATORS, STATEFUL
from qtquant.graph.tensor import Tensor


def value_ids(graph: Graph) -> dict[str, str]:
    """By tensor. The inputs' names count and no others do, so an id holds through edits elsewhere in the graph."""
    graph = expand(graph)
    ids = {name: digest(_form(tensor)) for name, tensor in graph.tensors.items()}
    ids |= {name: digest(ids[name], name) for name in graph.inputs}
    for node in graph.nodes:
        operands = [ids.get(name) for name in (*node.inputs, *node.intermediates)]
        computation = digest(_operation(node), operands)
        for position, name in enumerate(node.outputs):
            ids[name] = digest(computation, position, ids[name])
    return ids


def digest(*parts: object) -> str:
    """Of values whose `repr` is exact and complete, which an array's is not."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _form(tensor: Tensor) -> object:
    constant, parameters = tensor.data or tensor.opaque, tensor.quantization
    return tensor.dtype, tensor.shape, constant and constant.id, parameters and parameters.identity


def _operation(node: Node) -> object:
    if node.op not in OPERATORS or node.op in CONTROL_FLOW or node.op in STATEFUL:
        # Its result depends on more than its operands, so it is like no other.
        return secrets.token_hex()
    return node.op, sorted(node.options.items())
