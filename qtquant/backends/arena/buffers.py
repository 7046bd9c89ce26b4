"""The buffers in the arena's head, each with the span of steps for which Micro keeps it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from qtquant.backends.arena.builds import Build, aligned
from qtquant.backends.arena.scratch import scratch_buffers
from qtquant.graph import Model, Node, Op, Tensor

# The options that name the graphs which an operator runs.
_CALLS = {
    Op.IF: ("then_subgraph_index", "else_subgraph_index"),
    Op.WHILE: ("cond_subgraph_index", "body_subgraph_index"),
    Op.CALL_ONCE: ("init_subgraph_index",),
}


class Span(NamedTuple):
    """Steps, both included. The main graph's inputs arrive at step 0, and its first operator runs at step 1."""

    first: int
    last: int

    @property
    def steps(self) -> range:
        return range(self.first, self.last + 1)


_NEVER = Span(-1, -1)


class Buffer(NamedTuple):
    size: int
    span: Span
    # Its tensor's position among those of all graphs. Scratch has none.
    tensor: int | None = None


@dataclass
class Timeline:
    """When each node runs and each tensor lives. A graph that is called runs within its caller's span."""

    model: Model
    # By graph and name.
    nodes: dict[tuple[int, str], Span] = field(default_factory=dict)
    tensors: dict[tuple[int, str], Span] = field(default_factory=dict)
    step: int = 0

    def __post_init__(self) -> None:
        self._walk(0, callers=())

    def tensor_buffers(self) -> list[Buffer]:
        """In the file's order."""
        tensors = [
            (index, tensor) for index, graph in enumerate(self.model.graphs) for tensor in graph.tensors.values()
        ]
        return [
            Buffer(aligned(tensor.nbytes), self.tensors.get((index, tensor.name), _NEVER), position)
            for position, (index, tensor) in enumerate(tensors)
            if takes_arena(tensor)
        ]

    def scratch_buffers(self, build: Build) -> list[Buffer]:
        return [
            Buffer(aligned(size), self.nodes.get((index, node.name), _NEVER))
            for index, graph in enumerate(self.model.graphs)
            for node in graph.nodes
            for size in scratch_buffers(graph, node, build)
        ]

    def _walk(self, index: int, callers: tuple[int, ...]) -> None:
        graph = self.model.graphs[index]
        self._touch(index, graph.inputs)
        for node in graph.nodes:
            self.step += 1
            start = self.step
            self._touch(index, node.outputs)
            for called in _called_graphs(node):
                if called < len(self.model.graphs) and called not in (*callers, index):
                    self.step += 1
                    self._walk(called, (*callers, index))
            self._touch(index, (*node.inputs, *node.outputs))
            self.nodes[index, node.name] = Span(start, self.step)
        self._touch(index, graph.outputs)

    def _touch(self, index: int, names: Iterable[str]) -> None:
        for name in names:
            known = self.tensors.get((index, name))
            self.tensors[index, name] = Span(known.first if known else self.step, self.step)


def takes_arena(tensor: Tensor) -> bool:
    return bool(tensor.nbytes) and not (tensor.is_constant or tensor.variable)


def _called_graphs(node: Node) -> list[int]:
    return [node.options.get(key, 0) for key in _CALLS.get(node.op, ())]
