"""The pass that measures each layer's weights as deflate and the target's accelerator would store them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from qtquant.backends import vela
from qtquant.findings import Code
from qtquant.graph import Constant, DType, Graph, Model, Node, Op, Tensor
from qtquant.graph.layers import data_input, weights_of
from qtquant.graph.scaling import LINEAR_LAYERS
from qtquant.graph.windows import windows_of
from qtquant.passes.base import Context, Pass
from qtquant.passes.compress.encoding import Deflate, Encoded, EncodingCache, NpuEncoding, Storage
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.records import StreamSizes, WeightSizes
from qtquant.recipe.targets import Target
from qtquant.wording import size_text

# Equal keys mean equal bytes, whatever the model or run, so one cache serves the process.
_CACHE = EncodingCache()
_BLOCK_DEPTH = 32


def _encode(model: Model, context: Context[Target]) -> Model:
    target, encoded = context.settings, None
    deflated = _sizes(model, "deflate", _deflated, context)
    if target.encodes_weights and vela.is_installed():
        encoded = _sizes(model, target.accelerator, partial(_for_npu, target.accelerator), context)
    elif target.encodes_weights:
        context.warn(Code.MISSING_RUNTIME, f"the weights were not encoded for {target.title}; {vela.HOW_TO_INSTALL}")
    context.product = WeightSizes(deflated, encoded)
    return model


def _sizes(
    model: Model, codec: str, encode: Callable[[Graph, Node, Tensor], Encoded | None], context: Context[object]
) -> StreamSizes:
    layers = [(graph, node, weights) for graph, node in model.nodes() if (weights := weights_of(graph, node))]
    sizes, storage = {}, Storage()
    users: defaultdict[int, list[Node]] = defaultdict(list)
    for graph, node, weights in context.progress.each(layers):
        if (encoded := encode(graph, node, weights)) is None:
            continue
        sizes[node.name] = encoded.size
        users[storage.place(encoded)].append(node)
        if encoded.was_cached:
            context.declined(f"Cache hit for {codec}: {size_text(encoded.size)}", node)
        else:
            context.changed(f"Encode for {codec}: {size_text(encoded.size)}", node)
    for address, nodes in users.items():
        if len(nodes) > 1:
            context.declined(f"{len(nodes)} layers share the {codec} stream at {address:#x}", *nodes)
    return StreamSizes(sizes, storage.size)


def _deflated(graph: Graph, node: Node, weights: Tensor) -> Encoded:
    assert weights.data is not None
    return _CACHE.measure(weights.data, Deflate(packed=weights.dtype is DType.INT4))


def _for_npu(accelerator: str, graph: Graph, node: Node, weights: Tensor) -> Encoded | None:
    assert weights.data is not None
    source = graph.tensors[data_input(node)]
    if node.op not in LINEAR_LAYERS or not (source.quantization and weights.quantization):
        return None
    values, dilation = weights.data, (1, 1)
    # Vela picks the traversal by the layer's shape; the smaller of the two is within a fraction of a percent of that.
    traversals = [vela.Traversal.DEPTH_FIRST, vela.Traversal.PART_KERNEL_FIRST]
    if node.op is Op.FULLY_CONNECTED:
        values = Constant(weights.array[:, None, None, :])
    else:
        height, width = windows_of(graph, node)
        dilation = min(width.dilation, 2), min(height.dilation, 2)
    if node.op is Op.DEPTHWISE_CONV_2D:
        values, traversals = Constant(weights.array.transpose(3, 1, 2, 0)), [vela.Traversal.DEPTHWISE]
    encoding = partial(
        NpuEncoding,
        accelerator,
        block_depth=_BLOCK_DEPTH,
        dilation=dilation,
        input_bits=source.dtype.bits,
        zero_point=int(weights.quantization.zero_points[0]),
        flipped=node.op is Op.TRANSPOSE_CONV,
    )
    candidates = [_CACHE.measure(values, encoding(traversal)) for traversal in traversals]
    return min(candidates, key=lambda candidate: candidate.size)


ENCODE_WEIGHTS = Pass(
    id=PassId.ENCODE_WEIGHTS,
    stage=Stage.LOWER,
    run=_encode,
    settings=lambda recipe, samples: recipe.profile,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
)
