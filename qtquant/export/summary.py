"""What `qtquant inspect` says of a model. Its fields are those of the JSON, so they never change."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from qtquant.graph import Graph, Node, Tensor
from qtquant.graph.layers import multiply_accumulates, precision_of
from qtquant.importers import Source
from qtquant.measure.measurement import describe
from qtquant.recipe import Recipe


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

    @classmethod
    def of(cls, source: Source) -> Self:
        model, graph = source.model, source.model.main
        figures = describe(source.file, Recipe().profile)
        return cls(
            format=source.format,
            bytes=figures.bytes,
            macs=sum(multiply_accumulates(graph, node) for node in graph.nodes),
            peak_activation_bytes=figures.peak_activation_bytes,
            inputs=[TensorSummary.of(graph.tensors[name]) for name in graph.inputs],
            outputs=[TensorSummary.of(graph.tensors[name]) for name in graph.outputs],
            signatures=[
                SignatureSummary(signature.key, list(signature.inputs), list(signature.outputs))
                for signature in model.signatures
            ],
            operators=dict(Counter(node.kind for _, node in model.nodes()).most_common()),
            operator_versions=figures.operator_versions,
            layers=[LayerSummary.of(owner, node) for owner, node in model.nodes()],
            remarks=[finding.text for finding in source.findings],
        )
