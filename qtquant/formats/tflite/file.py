"""A `.tflite` as bytes, with the model that reading those bytes gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qtquant.errors import ModelError
from qtquant.formats.tflite.reader import read_tflite
from qtquant.formats.tflite.writer import write_tflite
from qtquant.graph import Constant, Graph, Model
from qtquant.graph.expand import expand
from qtquant.graph.renaming import with_tensor_names
from qtquant.graph.versions import operator_version


@dataclass(frozen=True)
class NodeLabel:
    """What we know of a node and a file cannot hold."""

    name: str
    origins: tuple[str, ...] = ()
    float_reason: str = ""


@dataclass(frozen=True, eq=False)
class TfliteFile:
    """Figures are taken from this, and not from the graph that was written, so that they see a fault in the writer."""

    stored: Constant
    model: Model

    @classmethod
    def read(cls, content: bytes, label: str = "the model") -> TfliteFile:
        """`label` names the file in messages."""
        return cls(Constant(np.frombuffer(content, np.uint8)), read_tflite(content, label))

    @classmethod
    def write(cls, model: Model) -> TfliteFile:
        """Writes the model and reads it back. Nodes and tensors get their names again, by position."""
        file = cls.read(write_tflite(model), "the written model")
        graphs = []
        for written, graph in zip(file.model.graphs, map(expand, model.graphs), strict=True):
            labels = [NodeLabel(node.name, node.origins, node.float_reason) for node in graph.nodes]
            graphs.append(labelled(written, labels, list(graph.tensors)))
        return replace(file, model=replace(file.model, graphs=tuple(graphs)))

    @classmethod
    def of_import(cls, model: Model) -> TfliteFile:
        """As `write`, without the slow reading back: an import has been run beside its source, and is no result."""
        expanded = model.map_graphs(expand).map_graphs(_with_versions)
        return cls(Constant(np.frombuffer(write_tflite(expanded), np.uint8)), expanded)

    @property
    def content(self) -> bytes:
        """The file's bytes. They are not copied if `stored` is a view of a whole `bytes` object."""
        owner: object = self.stored.array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return owner if isinstance(owner, bytes) and len(owner) == self.size else self.stored.array.tobytes()

    @property
    def size(self) -> int:
        return self.stored.array.size


def _with_versions(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(replace(node, version=operator_version(graph, node)) for node in graph.nodes))


def labelled(graph: Graph, nodes: Sequence[NodeLabel], tensors: Sequence[str]) -> Graph:
    """Gives a graph that was read from a file our names, by position. The file has none for nodes."""
    if (len(nodes), len(tensors)) != (len(graph.nodes), len(graph.tensors)):
        raise ModelError("the written model has other operators or tensors than it was given")
    renamed = with_tensor_names(graph, dict(zip(graph.tensors, tensors, strict=True)))
    return replace(
        renamed,
        tensors={
            tensor.name: replace(tensor, stored_name=in_file.file_name)
            for tensor, in_file in zip(renamed.tensors.values(), graph.tensors.values(), strict=True)
        },
        nodes=tuple(
            replace(node, name=label.name, origins=label.origins, float_reason=label.float_reason)
            for node, label in zip(renamed.nodes, nodes, strict=True)
        ),
    )
