"""The pass that measures each layer's weights as deflate and the target's accelerator would store them."""

from collections import defaultdict
from dataclasses import dataclass, field

from qtquant.backends import vela
from qtquant.graph import Constant, DType, Graph, Model, Node, Tensor
from qtquant.graph.layers import data_input, weights_of
from qtquant.graph.scaling import LINEAR_LAYERS
from qtquant.graph.windows import windows_of
from qtquant.passes.base import Context, Pass
from qtquant.passes.compress.encoding import DEFLATE, Encoded, Encoding, EncodingCache, Storage
from qtquant.wording import size_text

# Equal keys mean equal bytes, whatever the model or run, so one cache serves the process.
_CACHE = EncodingCache()
_BLOCK_DEPTH = 32


@dataclass
class EncodedSizes:
    """In bytes. A stream that layers share counts for each of them, and once in the total."""

    layers: dict[str, int] = field(default_factory=dict)
    total: int = 0


def _encode(model: Model, context: Context) -> Model:
    profile = context.recipe.profile
    codecs = [DEFLATE]
    if profile.encodes_weights and vela.is_installed():
        codecs.append(profile.accelerator)
    elif profile.encodes_weights:
        context.warn(f"the weights were not encoded for {profile.title}; {vela.HOW_TO_INSTALL}")
    layers = [(graph, node, weights) for graph, node in model.nodes() if (weights := weights_of(graph, node))]
    for codec in codecs:
        sizes, storage, users = EncodedSizes(), Storage(), defaultdict[int, list[Node]](list)
        for graph, node, weights in context.progress.each(layers):
            if candidates := _candidates(graph, node, weights, codec):
                encoded = min(candidates, key=lambda candidate: len(candidate.stream))
                sizes.layers[node.name] = len(encoded.stream)
                users[storage.place(encoded)].append(node)
                report = context.declined if encoded.was_cached else context.changed
                report(
                    f"{'Cache hit' if encoded.was_cached else 'Encode'} for {codec}: {size_text(len(encoded.stream))}",
                    node,
                )
        for address, nodes in users.items():
            if len(nodes) > 1:
                context.declined(f"{len(nodes)} layers share the {codec} stream at {address:#x}", *nodes)
        sizes.total = storage.size
        context.facts["deflated" if codec == DEFLATE else "encoded"] = sizes
    return model


def _candidates(graph: Graph, node: Node, weights: Tensor, codec: str) -> list[Encoded]:
    assert weights.data is not None
    if codec == DEFLATE:
        return [_CACHE.encode(weights.data, Encoding(DEFLATE, "int4" if weights.dtype is DType.INT4 else ""))]
    source = graph.tensors[data_input(node)]
    if node.op not in LINEAR_LAYERS or not (source.quantization and weights.quantization):
        return []
    values, dilation = weights.data, (1, 1)
    # Vela picks the traversal by the layer's shape; the smaller of the two is within a fraction of a percent of that.
    block_types = ["depth_first", "part_kernel_first"]
    if node.op == "FULLY_CONNECTED":
        values = Constant(weights.array[:, None, None, :])
    else:
        height, width = windows_of(graph, node)
        dilation = min(width.dilation, 2), min(height.dilation, 2)
    if node.op == "DEPTHWISE_CONV_2D":
        values, block_types = Constant(weights.array.transpose(3, 1, 2, 0)), ["depthwise"]
    zero_point, flipped = int(weights.quantization.zero_points[0]), node.op == "TRANSPOSE_CONV"
    return [
        _CACHE.encode(
            values, Encoding(codec, block_type, _BLOCK_DEPTH, 0, dilation, source.dtype.bits, zero_point, flipped)
        )
        for block_type in block_types
    ]


ENCODE_WEIGHTS = Pass("Encode weights", _encode, ("target",))
