"""The scratch buffers that each kernel asks for, which live only while it runs."""

from qtquant.backends.arena.builds import Build, aligned
from qtquant.backends.timing.work import REVERSED_CHANNELS
from qtquant.graph import DType, Graph, Node, Op, lstm
from qtquant.graph.layers import data_input
from qtquant.graph.operators import REDUCTIONS
from qtquant.graph.windows import windows_of

_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
_POSTPROCESS = "TFLite_Detection_PostProcess"
# Helium's depthwise kernel works on this many channels at a time, of four pixels.
_HELIUM_CHANNELS = 124


def scratch_buffers(graph: Graph, node: Node, build: Build) -> list[int]:
    """Their sizes in bytes."""
    if not node.inputs or not node.outputs:
        return []
    sizes = _of_cmsis(graph, node, build) if build.has_cmsis else None
    if sizes is None:
        sizes = _of_reference(graph, node, build)
    return [size for size in sizes if size]


def _of_reference(graph: Graph, node: Node, build: Build) -> list[int]:
    source, result = graph.tensors[data_input(node)], graph.tensors[node.output]
    if node.op in _LAYERS:
        weights = graph.tensors[node.inputs[1]]
        # Packed weights are unpacked whole, on every call.
        return [weights.size] if weights.dtype is DType.INT4 else []
    if node.op in REDUCTIONS:
        sums = 4 * result.size if node.op in (Op.MEAN, Op.SUM) and not source.is_float else 0
        return [sums, 4 * len(source.shape), 4 * graph.tensors[node.inputs[1]].size]
    if node.op is Op.TRANSPOSE_CONV and not source.is_float:
        return [result.size * (8 if source.dtype is DType.INT16 else 4)]
    if node.op is Op.MIRROR_PAD:
        return [4 * len(source.shape)] * 2
    if node.op is Op.ADD_N:
        return [build.pointer_bytes * len(node.inputs)]
    if node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM:
        return [graph.tensors[node.inputs[lstm.CELL_STATE]].nbytes] * 4
    if node.op is Op.SVDF:
        return [4 * source.shape[0] * graph.tensors[node.inputs[1]].shape[0], 0 if source.is_float else 4 * result.size]
    if node.custom_code == _POSTPROCESS:
        return _of_postprocess(graph, node)
    return []


def _of_postprocess(graph: Graph, node: Node) -> list[int]:
    _, boxes, classes = graph.tensors[node.inputs[1]].shape
    # Converters often leave the outputs without a shape. The Object Detection API keeps at most 100.
    kept = graph.tensors[node.outputs[2]].size if graph.tensors[node.outputs[2]].shape else 100
    by_box = [1, 16, 4 * classes, 4, 4, 4, 4 * max(classes, kept), *[4 * kept] * 4]
    return [boxes * size for size in by_box]


def _of_cmsis(graph: Graph, node: Node, build: Build) -> list[int] | None:
    """None where CMSIS-NN has no kernel of its own."""
    source, result = graph.tensors[data_input(node)], graph.tensors[node.output]
    if source.is_float:
        return None
    match node.op:
        case Op.CONV_2D:
            return [_convolution(graph, node, build)]
        case Op.DEPTHWISE_CONV_2D:
            return [_depthwise(graph, node, build) if source.dtype is DType.INT8 else 0]
        case Op.FULLY_CONNECTED:
            # Over a sequence it runs as a convolution, which needs a multiplier and a shift for each channel.
            scales = graph.tensors[node.inputs[1]].quantization
            return [8 * result.shape[-1] if len(result.shape) > 2 and not (scales and scales.per_axis) else 0]
        case Op.AVERAGE_POOL_2D:
            return [0 if build is Build.HELIUM else 4 * source.shape[-1]]
        case Op.BATCH_MATMUL:
            return [4 * result.shape[-1] if build is Build.HELIUM else 0]
        case Op.TRANSPOSE_CONV if source.dtype is DType.INT8:
            return _transposed_convolution(graph, node, build)
    return None


def _columns(values: int, dtype: DType, build: Build) -> int:
    """The im2col buffer, for windows of that many values: two as 16 bits, or under Helium four as they are."""
    if build is Build.HELIUM:
        return 4 * aligned(values * dtype.bits // 8)
    return 4 * aligned(values, 4)


def _convolution(graph: Graph, node: Node, build: Build) -> int:
    source = graph.tensors[node.inputs[0]]
    _, height, width, depth = graph.tensors[node.inputs[1]].shape
    is_pointwise = height == width == 1 and depth == source.shape[3]
    if is_pointwise and source.dtype is DType.INT8 and all(side.dilation == 1 for side in windows_of(graph, node)):
        return 0
    return _columns(height * width * source.shape[3], source.dtype, build)


def _depthwise(graph: Graph, node: Node, build: Build) -> int:
    source, weights = graph.tensors[node.inputs[0]], graph.tensors[node.inputs[1]]
    _, height, width, channels = weights.shape
    if build is Build.HELIUM and source.shape[3] == 1 and channels > 1:
        # It runs as a plain convolution, on a transposed copy of the weights.
        return _columns(height * width, source.dtype, build) + weights.size
    if source.shape[3] != channels or any(side.dilation > 1 for side in windows_of(graph, node)):
        return 0
    if build is Build.HELIUM:
        return 4 * _HELIUM_CHANNELS * height * width
    return 0 if height == width == 3 and weights.dtype is DType.INT8 else 2 * weights.size


def _transposed_convolution(graph: Graph, node: Node, build: Build) -> list[int]:
    source, weights = graph.tensors[data_input(node)], graph.tensors[node.inputs[1]]
    channels, height, width, depth = weights.shape
    down, across = node.options["stride_h"], node.options["stride_w"]
    if max(down, across) <= 2 and depth > REVERSED_CHANNELS:
        return [_columns(height * width * depth, source.dtype, build), weights.size]
    # It keeps a band of the output's rows as sums.
    row = (source.shape[2] - 1) * across + max(width, down, across)
    return [4 * row * channels * max(height, down)]
