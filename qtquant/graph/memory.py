"""How much memory a graph's activations take."""

from qtquant.graph.graph import Graph
from qtquant.graph.operators import operator_of


def peak_activation_bytes(graph: Graph) -> int:
    """The most that is alive at once, in execution order. A real arena adds alignment, scratch and bookkeeping."""
    last_use = {name: place for place, node in enumerate(graph.nodes) for name in (*node.outputs, *node.inputs)}
    last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))
    alive = {name: tensor.nbytes for name, tensor in graph.tensors.items() if name in graph.inputs or tensor.variable}
    total = peak = sum(alive.values())
    for place, node in enumerate(graph.nodes):
        for name in node.outputs:
            alive[name] = graph.tensors[name].nbytes
            total += alive[name]
        in_place = operator_of(node).reshapes and last_use[node.inputs[0]] == place
        if not in_place:
            peak = max(peak, total)
        for name in (*node.inputs, *node.outputs):
            if last_use[name] == place and name in alive and not graph.tensors[name].variable:
                total -= alive.pop(name)
    return peak
