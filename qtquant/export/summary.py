"""What `qtquant inspect` says of a model. Its fields are those of the JSON, so they never change."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from qtquant.data.shapes import input_shape
from qtquant.errors import RunError
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import multiply_accumulates, precision_of
from qtquant.graph.memory import peak_activation_bytes
from qtquant.importers import Source
from qtquant.measure.measurement import describe
from qtquant.measure.sizes import graph_at, open_inputs, open_size_findings
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed, shape_text


@dataclass(frozen=True)
class TensorSummary:
    name: str
    type: str
    shape: tuple[int, ...]
    scales: list[float]
    zero_points: list[int]

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        parameters = tensor.quantization
        return cls(
            name=tensor.file_name,
            type=tensor.dtype.value,
            shape=tensor.open_shape or tensor.shape,
            scales=parameters.scales.tolist() if parameters else [],
            zero_points=parameters.zero_points.tolist() if parameters else [],
        )


@dataclass(frozen=True)
class SignatureSummary:
    key: str
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class LayerSummary:
    name: str
    op: str
    precision: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, graph: Graph, node: Node) -> Self:
        shape = TensorSummary.of(graph.tensors[node.output]).shape if node.outputs else ()
        return cls(node.name, node.kind, precision_of(graph, node), shape)


@dataclass(frozen=True)
class Summary:
    format: str
    bytes: int
    macs: int
    peak_activation_bytes: int
    inputs: list[TensorSummary]
    outputs: list[TensorSummary]
    signatures: list[SignatureSummary]
    operators: dict[str, int]
    operator_versions: dict[str, int]
    layers: list[LayerSummary]
    remarks: list[str]
    # Whether the MACs and the peak count each open size as the file holds it, which is 1.
    open_sizes: bool

    @classmethod
    def of(cls, source: Source, settings: DataSettings | None = None) -> Self:
        """The MACs and the peak are at `data.shapes`, where that is given."""
        model, graph = source.model, source.model.main
        sized = _at_given_shapes(model, settings) if settings and settings.shapes else graph
        caveats = open_size_findings(model) if open_inputs(sized) else []
        figures = describe(source.file, Recipe().profile)
        return cls(
            format=source.format,
            bytes=figures.bytes,
            macs=sum(multiply_accumulates(sized, node) for node in sized.nodes),
            peak_activation_bytes=peak_activation_bytes(sized),
            inputs=[TensorSummary.of(graph.tensors[name]) for name in graph.inputs],
            outputs=[TensorSummary.of(graph.tensors[name]) for name in graph.outputs],
            signatures=[
                SignatureSummary(signature.key, list(signature.inputs), list(signature.outputs))
                for signature in model.signatures
            ],
            operators=dict(Counter(node.kind for _, node in model.nodes()).most_common()),
            operator_versions=figures.operator_versions,
            layers=[LayerSummary.of(owner, node) for owner, node in model.nodes()],
            remarks=[finding.text for finding in (*source.findings, *caveats)],
            open_sizes=bool(caveats),
        )


def _at_given_shapes(model: Model, settings: DataSettings) -> Graph:
    shapes = [input_shape(port, model, settings) for port in model.ports if port.graph == 0]
    graph = graph_at(model, shapes)
    if graph is None:
        raise RunError(f"data.shapes: the model does not run here on {listed(map(shape_text, shapes))}")
    return graph
