"""Operator versions. A version only gates loading: it makes a runtime that lacks a kernel refuse the file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from qtquant.graph.dtypes import DType
from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Activation, Op
from qtquant.graph.layers import data_input
from qtquant.graph.node import Node
from qtquant.graph.operators import operator_of
from qtquant.graph.tensor import Tensor


@dataclass(frozen=True)
class _Use:
    """One node, as far as its version depends on it."""

    node: Node
    data: Tensor
    output: Tensor
    weights: Tensor | None

    @property
    def dynamic(self) -> bool:
        return self.data.is_float and bool(self.weights and self.weights.quantization)

    @property
    def per_channel(self) -> bool:
        quantization = (self.weights or self.data).quantization
        return bool(quantization and quantization.per_axis)

    @property
    def int4(self) -> bool:
        return (self.weights or self.data).dtype is DType.INT4

    @property
    def rank(self) -> int:
        return max(len(self.data.shape), len(self.output.shape))

    def sets(self, *options: str) -> bool:
        return any(self.node.options.get(option) for option in options)


def _broadcast(version: int) -> Callable[[_Use], Mapping[int, bool]]:
    return lambda use: {version: use.rank > 4}


# The versions that features beyond the integer type call for.
_FEATURES: Mapping[Op, Callable[[_Use], Mapping[int, bool]]] = {
    Op.CONV_2D: lambda use: {
        2: use.dynamic,
        5: use.dynamic and use.per_channel,
        6: bool(use.weights and use.weights.shape[-1:] != use.data.shape[-1:]),
        7: use.int4,
    },
    Op.DEPTHWISE_CONV_2D: lambda use: {
        2: max(use.node.options.get(f"dilation_{side}_factor", 1) for side in "hw") > 1,
        4: use.dynamic,
        6: use.dynamic and use.per_channel,
        7: use.int4,
    },
    Op.FULLY_CONNECTED: lambda use: {
        3: use.dynamic,
        5: use.sets("keep_num_dims"),
        6: len(use.node.inputs) == 2,
        9: use.dynamic and use.sets("asymmetric_quantize_inputs"),
        10: use.int4,
        12: use.dynamic and use.per_channel,
        13: use.int4 and use.data.dtype is DType.INT16,
    },
    Op.TRANSPOSE_CONV: lambda use: {
        2: use.dynamic,
        3: bool(use.node.input(3)),
        4: use.node.activation is not Activation.NONE,
    },
    Op.EMBEDDING_LOOKUP: lambda use: {4: use.per_channel or use.int4},
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM: lambda use: {3: use.sets("asymmetric_quantize_inputs")},
    Op.BATCH_MATMUL: lambda use: {4: use.dynamic and use.sets("asymmetric_quantize_inputs")},
    Op.DEQUANTIZE: lambda use: {
        2: use.data.dtype is DType.INT8,
        3: use.data.dtype in (DType.INT16, DType.FLOAT16),
        5: use.per_channel,
        6: use.int4,
    },
    Op.QUANTIZE: lambda use: {2: DType.INT16 in (use.data.dtype, use.output.dtype)},
    Op.TRANSPOSE: lambda use: {4: use.rank > 4, 6: use.rank > 5},
    Op.STRIDED_SLICE: lambda use: {4: use.rank > 4, 6: use.sets("ellipsis_mask", "new_axis_mask")},
    Op.RESIZE_BILINEAR: lambda use: {3: use.sets("half_pixel_centers")},
    Op.RESIZE_NEAREST_NEIGHBOR: lambda use: {3: use.sets("half_pixel_centers", "align_corners")},
    Op.GATHER: lambda use: {5: use.sets("batch_dims")},
    Op.BROADCAST_TO: lambda use: {2: True},
    Op.FAKE_QUANT: lambda use: {2: use.sets("narrow_range")},
    Op.SLICE: _broadcast(5),
    Op.PAD: _broadcast(4),
    Op.PADV2: _broadcast(4),
    Op.SUB: _broadcast(3),
    Op.DIV: _broadcast(2),
    Op.MAXIMUM: _broadcast(3),
    Op.MINIMUM: _broadcast(3),
}


def operator_version(graph: GraphView, node: Node) -> int:
    """The least version that covers what the node uses, and no less than its source declared."""
    operator, source = operator_of(node), data_input(node)
    if not source or not node.outputs:
        return node.version
    weights = graph.tensors.get(node.input(operator.weights.index)) if operator.weights else None
    use = _Use(node, graph.tensors[source], graph.tensors[node.output], weights)
    versions = [node.version]
    if use.data.quantization:
        versions.append({DType.INT8: operator.int8, DType.INT16: operator.int16}.get(use.data.dtype, 1))
    if features := _FEATURES.get(node.op):
        versions += [version for version, used in features(use).items() if used]
    return max(versions)
