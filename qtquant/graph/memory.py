"""How much memory a graph's activations take."""

from qtquant.graph.graph import Graph
from qtquant.graph.operators import operator_of


def peak_activation_bytes(graph: Graph) -> int:
    """The most that is alive at once, in execution order. A real arena adds alignment, scratch and bookkeeping."""
    return max([sum(_alive_at_start(graph).values()), *activation_bytes_by_node(graph).values()])


def _alive_at_start(graph: Graph) -> dict[str, int]:
    return {name: tensor.nbytes for name, tensor in graph.tensors.items() if name in graph.inputs or tensor.variable}


def activation_bytes_by_node(graph: Graph) -> dict[str, int]:
    """What is alive while each node runs."""
    last_use = {name: place for place, node in enumerate(graph.nodes) for name in (*node.outputs, *node.inputs)}
    last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))
    alive, by_node = _alive_at_start(graph), {}
    total = sum(alive.values())
    for place, node in enumerate(graph.nodes):
        for name in node.outputs:
            # An LSTM's reset writes its state, which is alive all along.
            if name not in alive:
                alive[name] = graph.tensors[name].nbytes
                total += alive[name]
        in_place = operator_of(node).reshapes and last_use[node.inputs[0]] == place
        by_node[node.name] = total - alive[node.output] if in_place else total
        for name in (*node.inputs, *node.outputs):
            if last_use[name] == place and name in alive and not graph.tensors[name].variable:
                total -= alive.pop(name)
    return by_node
