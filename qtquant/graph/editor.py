"""The one way to change a graph: edit a private copy, then finish it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from qtquant.graph.graph import Graph
from qtquant.graph.names import Names
from qtquant.graph.node import Node
from qtquant.graph.operators import has_effects
from qtquant.graph.tensor import Tensor


class Editor:
    """Keeps producers and consumers true after every edit. The graph that it started from never changes."""

    def __init__(self, graph: Graph) -> None:
        self.inputs = list(graph.inputs)
        self.outputs = list(graph.outputs)
        self._name = graph.name
        self._tensors = dict(graph.tensors)
        self._nodes: dict[str, Node] = {}
        self._producers: dict[str, str] = {}
        # Dictionaries as ordered sets: the same edits must give the same graph.
        self._consumers: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._tensor_names = Names(graph.tensors)
        self._node_names = Names(node.name for node in graph.nodes)
        for node in graph.nodes:
            self._link(node)

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        return self._tensors

    @property
    def nodes(self) -> Mapping[str, Node]:
        """By name, and in no execution order until `finish`."""
        return self._nodes

    def producer(self, tensor: str) -> Node | None:
        return self._nodes[self._producers[tensor]] if tensor in self._producers else None

    def consumers(self, tensor: str) -> tuple[Node, ...]:
        return tuple(self._nodes[name] for name in self._consumers.get(tensor, ()))

    def is_used(self, tensor: str) -> bool:
        return bool(self._consumers.get(tensor)) or tensor in self.outputs

    def add_tensor(self, tensor: Tensor) -> str:
        """Returns the name that it got, which is its own unless that was taken."""
        name = self._tensor_names.claim(tensor.name)
        self._tensors[name] = replace(tensor, name=name, stored_name=None)
        return name

    def add_constant(self, name: str, values: ArrayLike) -> str:
        return self.add_tensor(Tensor.constant(name, values))

    def add_like(self, tensor: str, suffix: str, **changes: Any) -> str:
        """A copy of a tensor, named after it."""
        return self.add_tensor(replace(self._tensors[tensor], name=f"{tensor}/{suffix}", **changes))

    def update_tensor(self, tensor: Tensor) -> None:
        """Replaces the tensor of that name, for its writer and all its readers."""
        if tensor.name not in self._tensors:
            raise KeyError(tensor.name)
        self._tensors[tensor.name] = tensor

    def add_node(self, node: Node) -> Node:
        """Returns the node under the name that it got."""
        node = replace(node, name=self._node_names.claim(node.name))
        self._link(node)
        return node

    def update_node(self, node: Node) -> Node:
        """Replaces the node of that name, in its place."""
        self._unlink(self._nodes[node.name])
        self._link(node)
        return node

    def remove_node(self, node: Node) -> None:
        """Whatever still reads its outputs needs another producer before `finish`."""
        self._unlink(self._nodes.pop(node.name))

    def rename_node(self, node: Node, name: str) -> None:
        """To that of a node that has been removed."""
        self.remove_node(node)
        self._link(replace(node, name=name))

    def set_input(self, node: Node, index: int, tensor: Tensor) -> Node:
        """Gives one node a constant of its own, so that other readers of the old one keep their values."""
        node = self._nodes[node.name]
        old = node.input(index)
        alone = old not in self.outputs and len(self.consumers(old)) == node.inputs.count(old) == 1
        if tensor.name == old and alone:
            self.update_tensor(tensor)
            return node
        return self.update_node(node.with_input(index, self.add_tensor(tensor)))

    def redirect(self, old: str, new: str, readers: Iterable[Node] | None = None) -> None:
        """Makes `readers`, or all readers of `old`, read `new`. The graph's outputs stay as they are."""
        for name in [reader.name for reader in (self.consumers(old) if readers is None else readers)]:
            node = self._nodes[name]
            self.update_node(replace(node, inputs=_swapped(node.inputs, old, new)))

    def detach(self, tensor: str, suffix: str, **changes: Any) -> str:
        """Makes a tensor's producer write a new tensor, so that a node can be put between the two."""
        producer = self._nodes[self._producers[tensor]]
        new = self.add_like(tensor, suffix, **changes)
        self.update_node(replace(producer, outputs=_swapped(producer.outputs, tensor, new)))
        return new

    def remove_unused(self, tensors: Iterable[str]) -> None:
        """Removes the producers of these tensors, and theirs in turn, as far as nothing else needs them."""
        pending = list(tensors)
        while pending:
            node = self.producer(pending.pop())
            if node and not has_effects(node) and not any(map(self.is_used, node.outputs)):
                self.remove_node(node)
                pending.extend(node.inputs)

    def finish(self) -> Graph:
        """The graph in execution order, without the nodes and tensors that nothing uses."""
        nodes = self._live(self._ordered())
        used = {*self.inputs, *self.outputs}
        for node in nodes:
            used.update(node.inputs, node.outputs, node.intermediates)
        tensors = {name: tensor for name, tensor in self._tensors.items() if name in used}
        return Graph(self._name, tensors, tuple(nodes), tuple(self.inputs), tuple(self.outputs))

    def _link(self, node: Node) -> None:
        if unknown := [name for name in (*node.inputs, *node.outputs) if name and name not in self._tensors]:
            raise ValueError(f"node '{node.name}' uses the unknown tensor '{unknown[0]}'")
        for tensor in node.outputs:
            if self._producers.setdefault(tensor, node.name) != node.name:
                raise ValueError(f"'{tensor}' is written by both '{self._producers[tensor]}' and '{node.name}'")
        for tensor in filter(None, node.inputs):
            self._consumers[tensor][node.name] = None
        self._nodes[node.name] = node

    def _unlink(self, node: Node) -> None:
        for tensor in node.outputs:
            self._producers.pop(tensor, None)
        for tensor in filter(None, node.inputs):
            self._consumers[tensor].pop(node.name, None)

    def _ordered(self) -> list[Node]:
        """Nodes keep their order, except that a producer moves to just before its first reader."""
        placed: dict[str, Node] = {}
        for root in self._nodes.values():
            path = {} if root.name in placed else {root.name: root}
            while path:
                node = next(reversed(path.values()))
                producers = filter(None, map(self.producer, node.inputs))
                waiting = next((producer for producer in producers if producer.name not in placed), None)
                if waiting is None:
                    placed[node.name] = path.pop(node.name)
                elif waiting.name in path:
                    raise ValueError(f"node '{waiting.name}' depends on its own result")
                else:
                    path[waiting.name] = waiting
        return list(placed.values())

    def _live(self, nodes: Sequence[Node]) -> list[Node]:
        needed, live = set(self.outputs), []
        for node in reversed(nodes):
            if needed.intersection(node.outputs) or has_effects(node):
                needed.update(node.inputs)
                live.append(node)
        return live[::-1]


def _swapped(names: tuple[str, ...], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)
