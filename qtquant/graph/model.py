"""A whole model: its graphs, the ways to call them, and what travels with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from qtquant.graph.graph import Graph
from qtquant.graph.node import Node
from qtquant.graph.tensor import Tensor

# The custom operator that Vela replaces a model's NPU layers with.
ETHOS_U = "ethos-u"


@dataclass(frozen=True)
class Signature:
    """A named entry point. Its names map to positions among the graph's inputs and outputs."""

    key: str
    graph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]

    @classmethod
    def default(cls, inputs: Iterable[str], outputs: Iterable[str]) -> Signature:
        """That of a main graph whose inputs and outputs have these names, in this order."""
        places = ({name: place for place, name in enumerate(side)} for side in (inputs, outputs))
        return cls("serving_default", 0, *places)


@dataclass(frozen=True)
class Port:
    """An input of the model, with every name that a user may know it by."""

    tensor: Tensor
    graph: int
    aliases: tuple[str, ...]
    # Whether it has its channels last, and first in the source that it was imported from.
    channels_moved: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    graphs: tuple[Graph, ...]
    signatures: tuple[Signature, ...] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    # Files zipped onto the end of a `.tflite`, such as class names.
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    description: str = ""
    # The inputs and outputs that have their channels last, and first in the source that they were imported from.
    channels_moved: frozenset[str] = frozenset()
    # By input, the value that random samples must give it, because it chooses a branch.
    example_values: Mapping[str, float] = field(default_factory=dict)

    @property
    def main(self) -> Graph:
        return self.graphs[0]

    @property
    def entries(self) -> tuple[int, ...]:
        """The graphs that a user calls. The others are bodies of loops, branches and composites."""
        return tuple(sorted({0, *(signature.graph for signature in self.signatures)}))

    @property
    def ports(self) -> tuple[Port, ...]:
        """The inputs of every entry graph."""
        ports = []
        for index in self.entries:
            graph = self.graphs[index]
            for position, name in enumerate(graph.inputs):
                tensor = graph.tensors[name]
                aliases = [*self._signature_names(index, position), tensor.file_name, name]
                ports.append(Port(tensor, index, tuple(dict.fromkeys(aliases)), name in self.channels_moved))
        return tuple(ports)

    def output_name(self, position: int) -> str:
        """Of an output of the main graph, as its author knows it."""
        for signature in self.signatures:
            for name, place in signature.outputs.items():
                if (signature.graph, place) == (0, position):
                    return name
        return self.main.tensors[self.main.outputs[position]].file_name

    def _signature_names(self, graph: int, position: int) -> Iterator[str]:
        for signature in self.signatures:
            for name, place in signature.inputs.items():
                if (signature.graph, place) == (graph, position):
                    yield name
                    yield f"{signature.key}/{name}"

    @property
    def is_quantized(self) -> bool:
        """Whether any weights or activations are stored as integer codes."""
        return any(tensor.quantization for graph in self.graphs for tensor in graph.tensors.values())

    @cached_property
    def is_compiled(self) -> bool:
        """Whether Vela has made it, so that only an Ethos-U runs it."""
        return any(node.custom_code == ETHOS_U for _, node in self.nodes())

    def nodes(self) -> Iterator[tuple[Graph, Node]]:
        for graph in self.graphs:
            for node in graph.nodes:
                yield graph, node

    def with_graph(self, index: int, graph: Graph) -> Model:
        return replace(self, graphs=(*self.graphs[:index], graph, *self.graphs[index + 1 :]))

    def map_graphs(self, change: Callable[[Graph], Graph]) -> Model:
        return replace(self, graphs=tuple(map(change, self.graphs)))

    def map_entries(self, change: Callable[[Graph], Graph]) -> Model:
        entries = self.entries
        graphs = (change(graph) if index in entries else graph for index, graph in enumerate(self.graphs))
        return replace(self, graphs=tuple(graphs))
