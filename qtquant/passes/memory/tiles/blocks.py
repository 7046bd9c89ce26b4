"""A graph as a line of blocks, between the tensors that alone carry all that is alive."""

from collections.abc import Iterator
from dataclasses import dataclass

from qtquant.graph import DType, Graph, Node
from qtquant.passes.memory.tiles.reach import SIDES, Reach, is_fixed, maps_of, steps_of

# Micro slices and joins these.
_MOVABLE = (DType.FLOAT32, DType.INT8, DType.INT16)


@dataclass(frozen=True)
class Block:
    """One layer, or a residual block."""

    source: str
    nodes: tuple[Node, ...]

    @property
    def result(self) -> str:
        return self.nodes[-1].output


def tileable_runs(graph: Graph) -> list[list[Block]]:
    """The longest runs of blocks that can work on patches."""
    runs: list[list[Block]] = []
    for nodes in _between_bottlenecks(graph):
        if block := _as_block(graph, nodes):
            if not runs or runs[-1][-1].result != block.source or block.source in graph.outputs:
                runs.append([])
            runs[-1].append(block)
    return runs


def _between_bottlenecks(graph: Graph) -> Iterator[tuple[Node, ...]]:
    unread = {name: len(graph.consumers(name)) for name in graph.tensors}
    alive: set[str] = set()
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.outputs and is_fixed(graph, node.output):
            continue
        nodes.append(node)
        for name in set(maps_of(graph, node)):
            unread[name] -= 1
        alive = {name for name in (*alive, *maps_of(graph, node), *node.outputs) if unread[name]}
        if len(alive) <= 1:
            yield tuple(nodes)
            nodes = []


def _as_block(graph: Graph, nodes: tuple[Node, ...]) -> Block | None:
    if not all(steps_of(graph, node) for node in nodes) or len(nodes[-1].outputs) != 1:
        return None
    made = [name for node in nodes for name in node.outputs]
    sources = {name for node in nodes for name in maps_of(graph, node)}.difference(made)
    names = {node.name for node in nodes}
    escaping = [
        name
        for name in made[:-1]
        if name in graph.outputs or any(one.name not in names for one in graph.consumers(name))
    ]
    if len(sources) != 1 or escaping:
        return None
    block = Block(sources.pop(), nodes)
    is_movable = all(graph.tensors[name].dtype in _MOVABLE for name in (block.source, block.result))
    return block if is_movable and all(Reach(graph, nodes, block.source, side).is_even for side in SIDES) else None
