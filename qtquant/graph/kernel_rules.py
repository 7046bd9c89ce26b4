"""Combinations that some runtime loads and then computes wrongly, or crashes on."""

from collections.abc import Iterator

import numpy as np

from qtquant.graph.dtypes import DType
from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Compute, Op
from qtquant.graph.layers import channel_axis, compute_of, data_input, has_batch_of_matrices, lacks_bias
from qtquant.graph.model import Model
from qtquant.graph.node import Node
from qtquant.graph.operators import OPERATORS, Weights, data_indices, operator_of
from qtquant.graph.tensor import Tensor


def kernel_problems(model: Model, *, micro: bool = False) -> list[str]:
    """With `micro`, also what only TensorFlow Lite Micro gets wrong."""
    return [
        f"{node.op} '{node.name}' {problem}"
        for graph, node in model.nodes()
        if node.op in OPERATORS
        for problem in _node_problems(graph, node, micro)
    ]


def _node_problems(graph: Graph, node: Node, micro: bool) -> Iterator[str]:
    operator, source = operator_of(node), graph.tensors[data_input(node)]
    is_by_channel = source.quantization and source.quantization.per_axis
    if micro and node.op in (Op.DEQUANTIZE, Op.EMBEDDING_LOOKUP) and is_by_channel:
        yield "has a scale for each channel, which Micro ignores"
    if operator.weights:
        yield from _weight_problems(graph, node, operator.weights, source)
    if operator.orders:
        grids = filter(None, (graph.tensors[name].quantization for name in node.inputs))
        if any(parameters.scale >= 1 for parameters in grids):
            yield "is wrong with a scale of 1 or more"
    writes_floats = any(graph.tensors[name].is_float for name in node.outputs)
    if operator.tied and source.quantization and writes_floats and not operator.weights:
        yield "reads integer codes and writes floats"
    if not source.quantization or not graph.tensors[node.output].quantization or node.op is Op.QUANTIZE:
        return
    results = [graph.tensors[name] for name in node.outputs if graph.tensors[name].quantization]
    operands = [graph.tensors[node.inputs[index]] for index in data_indices(node)]
    if operator.tied and len({tensor.quantization for tensor in (*operands, *results)}) > 1:
        yield "needs one scale and zero point on its inputs and outputs"
    if node.op is Op.SOFTMAX and (source.dtype, results[0].dtype) == (DType.INT8, DType.INT16):
        # This one kernel spends all 16 bits on 0 to 1.
        return
    parameters = results[0].quantization
    fixed = operator.fixed.get(results[0].dtype.bits) if results[0].dtype is not DType.UINT8 else None
    if parameters and fixed and (parameters.scale, parameters.zero_point) != fixed:
        yield f"needs an output scale of {fixed[0]:g} and a zero point of {fixed[1]}"
    for tensor in (*operands, *results):
        if tensor.dtype is DType.INT16 and tensor.quantization and tensor.quantization.zero_points.any():
            yield f"needs a zero point of 0 on the 16-bit '{tensor.name}'"


def _weight_problems(graph: Graph, node: Node, layout: Weights, source: Tensor) -> Iterator[str]:
    weights, bias = graph.tensors[node.inputs[layout.index]], graph.tensors.get(node.input(layout.bias))
    if lacks_bias(node):
        yield "has no bias"
    parameters = weights.quantization
    if parameters is None or not weights.data or weights.dtype is DType.UINT8:
        return
    lookup = node.op is Op.EMBEDDING_LOOKUP
    compute = compute_of(graph, node)
    axis = channel_axis(node, len(weights.shape))
    sound = layout.per_channel if parameters.per_axis else layout.per_tensor
    if weights.shape[axis] != 1 and compute not in sound:
        yield f"is wrong in {compute} with {'a scale for each channel' if parameters.per_axis else 'one scale'}"
    if parameters.per_axis and parameters.quantized_dimension != axis:
        yield "has its scales along another axis than its output channels"
        return
    if compute is Compute.DYNAMIC and has_batch_of_matrices(graph, node):
        yield "is wrong in dynamic with a batch of matrices"
    if weights.dtype is DType.INT4 and compute not in layout.int4 and not lookup:
        yield f"has no sound INT4 kernel in {compute}"
    if not lookup and (parameters.zero_points.any() or weights.array.min(initial=0) < -127):
        yield "needs weights within ±127 and a zero point of 0"
    if bias and source.quantization:
        if bias.dtype is not (DType.INT64 if source.dtype is DType.INT16 else DType.INT32):
            yield f"is wrong with a bias of {bias.dtype} beside {source.dtype} activations"
        expected = parameters.scales * source.quantization.scale
        if not bias.quantization or not np.allclose(bias.quantization.scales, expected, rtol=1e-4, atol=0):
            yield "needs a bias scale of the input's times the weights'"
