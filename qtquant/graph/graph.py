"""An immutable dataflow graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor


class GraphView(Protocol):
    """What can be asked of both a graph and an editor."""

    @property
    def tensors(self) -> Mapping[str, Tensor]: ...
    @property
    def inputs(self) -> Sequence[str]: ...
    @property
    def outputs(self) -> Sequence[str]: ...
    def producer(self, tensor: str) -> Node | None: ...
    def consumers(self, tensor: str) -> tuple[Node, ...]: ...


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    tensors: Mapping[str, Tensor]
    # In execution order.
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def producer(self, tensor: str) -> Node | None:
        return self._producers.get(tensor)

    def consumers(self, tensor: str) -> tuple[Node, ...]:
        """The nodes that read a tensor, each once."""
        return self._consumers.get(tensor, ())

    def upstream(self, tensors: Iterable[str], known: Collection[str] = ()) -> tuple[Node, ...]:
        """The nodes that computing `tensors` takes when `known` are at hand, in execution order."""
        needed: dict[str, Node] = {}
        pending = list(tensors)
        while pending:
            tensor = pending.pop()
            node = None if tensor in known else self.producer(tensor)
            if node and node.name not in needed:
                needed[node.name] = node
                pending.extend(node.inputs)
        return tuple(sorted(needed.values(), key=lambda node: self._positions[node.name]))

    def downstream(self, tensors: Iterable[str]) -> tuple[Node, ...]:
        """The nodes whose results depend on `tensors`, in execution order."""
        reached, nodes = set(tensors), []
        for node in self.nodes:
            if reached.intersection(node.inputs):
                reached.update(node.outputs)
                nodes.append(node)
        return tuple(nodes)

    def part(self, nodes: Sequence[Node], outputs: Sequence[str]) -> Graph:
        """A graph of these nodes alone. Its inputs are the activations that they read and do not make."""
        made = {name for node in nodes for name in (*node.outputs, *node.intermediates)}
        names = [name for node in nodes for name in (*node.inputs, *node.outputs, *node.intermediates)]
        tensors = {name: self.tensors[name] for name in (*names, *outputs) if name}
        inputs = tuple(
            name for name, tensor in tensors.items() if not (name in made or tensor.is_constant or tensor.variable)
        )
        return replace(self, tensors=tensors, nodes=tuple(nodes), inputs=inputs, outputs=tuple(outputs))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {node.name: position for position, node in enumerate(self.nodes)}

    @cached_property
    def _producers(self) -> dict[str, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    @cached_property
    def _consumers(self) -> dict[str, tuple[Node, ...]]:
        readers: dict[str, list[Node]] = {}
        for node in self.nodes:
            for tensor in filter(None, dict.fromkeys(node.inputs)):
                readers.setdefault(tensor, []).append(node)
        return {tensor: tuple(nodes) for tensor, nodes in readers.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which are quick to work out again."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
