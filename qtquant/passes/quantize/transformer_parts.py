"""What may have to be wide in a transformer, where a few channels are far larger than the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from qtquant.graph import Compute, Graph, Node, Op
from qtquant.graph.transformers import attentions_of, is_transformer, norms_of, residual_stream
from qtquant.passes.quantize.tables import is_embedding
from qtquant.recipe.targets import Target


class Part(NamedTuple):
    title: str
    widths: dict[str, Compute]


def wide_parts(graph: Graph, target: Target) -> Iterator[Part]:
    """The likeliest to be ruined first. None holds a matrix product, so nearly all the work stays in integers."""
    # Float would leave an NPU, once for each norm.
    if target.npu_kernels or not is_transformer(graph):
        return
    norms = list(norms_of(graph))
    yield Part("the norms", _in_float([node for norm in norms for node in norm.nodes]))

    stream = residual_stream(graph, norms)
    widths = _in_float([node for node in stream if not is_embedding(graph, node)])
    if not target.is_micro:
        # A lookup into floats gives each row its own scale.
        widths |= {node.name: Compute.DYNAMIC for node in stream if is_embedding(graph, node)}
    yield Part("the residual stream", widths)

    yield Part("the attention scores", _in_float([node for each in attentions_of(graph) for node in each.steps]))
    yield Part("GELU", _in_float([node for node in graph.nodes if node.op is Op.GELU]))


def _in_float(nodes: list[Node]) -> dict[str, Compute]:
    return {node.name: Compute.FLOAT for node in nodes}
