"""What a model is, in plain values."""

from collections import Counter
from typing import Any

from qtquant.graph import Model, Tensor
from qtquant.graph.layers import multiply_accumulates, precision_of
from qtquant.measure.measurement import describe, file_content
from qtquant.recipe import Recipe


def _tensor(tensor: Tensor) -> dict[str, Any]:
    parameters = tensor.quantization
    return {
        "name": tensor.file_name,
        "type": str(tensor.dtype),
        "shape": list(tensor.open_shape or tensor.shape),
        "scales": parameters.scales.tolist() if parameters else [],
        "zero_points": parameters.zero_points.tolist() if parameters else [],
    }


def summarize(model: Model) -> dict[str, Any]:
    graph, figures = model.main, describe(model, file_content(model), Recipe())
    return {
        "format": model.format,
        "bytes": figures.bytes,
        "macs": sum(multiply_accumulates(graph, node) for node in graph.nodes),
        "peak_activation_bytes": figures.peak_activation_bytes,
        "inputs": [_tensor(graph.tensors[name]) for name in graph.inputs],
        "outputs": [_tensor(graph.tensors[name]) for name in graph.outputs],
        "signatures": [
            {"key": one.key, "inputs": list(one.inputs), "outputs": list(one.outputs)} for one in model.signatures
        ],
        "operators": dict(Counter(node.kind for _, node in model.nodes()).most_common()),
        "operator_versions": figures.operator_versions,
        "layers": [
            {
                "name": node.name,
                "op": node.kind,
                "precision": precision_of(own, node),
                "shape": [
                    size
                    for name in node.outputs[:1]
                    for size in own.tensors[name].open_shape or own.tensors[name].shape
                ],
            }
            for own, node in model.nodes()
        ],
        "remarks": list(model.remarks),
    }
