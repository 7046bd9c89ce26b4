"""Whether a transformer's padding is sure to stay out of its answer, and where in each tensor it lies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.layers import stored_constant
from qtquant.graph.moves import MOVERS, moved
from qtquant.graph.node import Node
from qtquant.graph.operators import Category, operator_of
from qtquant.graph.tokens import Strides, follow_axis
from qtquant.graph.transformers import Attention, attentions_of
from qtquant.numerics.arrays import Array

_LOOKUPS = (Op.GATHER, Op.EMBEDDING_LOOKUP)
_WEIGHING = (Op.MUL, Op.SELECT, Op.SELECT_V2)


@dataclass(frozen=True)
class TokenLayout:
    """Of a graph in which a token that the masks hide from every query has no effect on any other, or on the answer."""

    # With constants for its shapes, so that the masks need nothing but the inputs.
    graph: Graph
    attentions: Sequence[Attention]
    batch: int
    length: int
    # Of the tensors that may hold padding: the strides of the tokens, and of the batch if that is above 1.
    token_strides: Strides
    row_strides: Strides
    # The places that the model picks out by position, as a classifier does the first. They always count.
    picked: tuple[int, ...]

    @property
    def masks(self) -> list[str]:
        return _mask_tensors(self.attentions)

    def tokens_of(self, tensor: str) -> list[Array]:
        """For each of its axes of tokens and each of its values, the token's place in the whole batch."""
        size = self.graph.tensors[tensor].size
        (row_stride,) = self.row_strides.get(tensor) or (size,)
        return [_places(size, row_stride, self.batch, each, self.length) for each in self.token_strides[tensor]]


def token_layout(graph: Graph) -> TokenLayout | None:
    """None if the graph has no padding, or lets it count. Its tensors must have the samples' shapes."""
    attentions = list(attentions_of(graph))
    if not attentions or not all(attention.masks for attention in attentions):
        return None
    graph = _with_constant_shapes(graph)
    if (shape := _shape_of_flags(graph, attentions)) is None:
        return None
    batch, length = shape
    # In cross-attention the queries are another sequence, of which the mask says nothing.
    attended = _inputs_behind(graph, [attention.values for attention in attentions])
    sizes = {name: graph.tensors[name].size for name in attended if graph.tensors[name].shape[:2] == shape}
    tokens, losing = follow_axis(graph, {name: size // (batch * length) for name, size in sizes.items()}, length)
    rows = follow_axis(graph, {name: size // batch for name, size in sizes.items()}, batch)[0] if batch > 1 else {}

    content, picked = _content(graph), set[int]()
    mixers = {node.name for attention in attentions for node in (attention.steps[-1], attention.mixing)}
    for node in losing:
        if node.name in mixers or content.isdisjoint(node.inputs) or _follows_the_mask(graph, node, content):
            continue
        if (places := _picked_by(graph, node, tokens, length)) is None:
            return None
        picked |= places
    # A masked score's range must reach far below the others, so the keys stay.
    masked = {name for attention in attentions for name in attention.masked_scores}
    tokens = {name: tokens[name] - {1} if name in masked else tokens[name] for name in content & tokens.keys()}
    tokens = {name: found for name, found in tokens.items() if found and (batch == 1 or len(rows.get(name, ())) == 1)}
    return TokenLayout(graph, attentions, batch, length, tokens, rows, tuple(picked)) if tokens else None


def _mask_tensors(attentions: Sequence[Attention]) -> list[str]:
    return list(dict.fromkeys(mask.tensor for attention in attentions for mask in attention.masks))


def _inputs_behind(graph: Graph, tensors: Sequence[str]) -> list[str]:
    read = {*tensors, *(name for node in graph.upstream(tensors) for name in node.inputs)}
    return [name for name in graph.inputs if name in read]


def _shape_of_flags(graph: Graph, attentions: Sequence[Attention]) -> tuple[int, int] | None:
    """The batch and the length, if the masks come from inputs with one value a token, and every key is such a token."""
    masks = _mask_tensors(attentions)
    shapes = {graph.tensors[name].shape for name in _inputs_behind(graph, masks)}
    if len(shapes) != 1 or any(operator_of(node).category is Category.LAYER for node in graph.upstream(masks)):
        return None
    (shape,) = shapes
    key_counts = {graph.tensors[attention.shares].shape[-1] for attention in attentions}
    return (shape[0], shape[1]) if len(shape) == 2 and shape[1] > 1 and key_counts == {shape[1]} else None


def _with_constant_shapes(graph: Graph) -> Graph:
    """A mask may ask for the shape of the scores, and would then seem to need all that computes them."""
    editor = Editor(graph)
    for node in graph.nodes:
        if node.op is Op.SHAPE:
            result = graph.tensors[node.output]
            editor.remove_node(node)
            editor.update_tensor(result.holding(np.array(graph.tensors[node.inputs[0]].shape, result.dtype.numpy)))
    return editor.finish()


def _content(graph: Graph) -> set[str]:
    """The tensors that carry what the tokens mean, as opposed to their ids and flags."""

    def is_table(name: str) -> bool:
        table = stored_constant(graph, name)
        return bool(table and table.shape[1:] and (table.quantization or table.dtype.is_floating))

    lookups = [node.output for node in graph.nodes if node.op in _LOOKUPS and any(map(is_table, node.inputs))]
    inputs = (graph.tensors[name] for name in graph.inputs)
    first = [
        *lookups,
        *(tensor.name for tensor in inputs if tensor.shape[2:] and (tensor.is_float or tensor.quantization)),
    ]
    return {*first, *(name for node in graph.downstream(first) for name in node.outputs)}


def _follows_the_mask(graph: Graph, node: Node, content: Collection[str]) -> bool:
    """Whether it picks the token that the ids or flags point to, or sums what they have weighed."""

    def reads_flags(reader: Node) -> bool:
        return any(name not in content and not stored_constant(graph, name) for name in filter(None, reader.inputs))

    if node.op in (Op.GATHER, Op.GATHER_ND, Op.BATCH_MATMUL):
        return reads_flags(node)
    producer = graph.producer(node.inputs[0])
    is_weighed = producer is not None and producer.op in _WEIGHING and reads_flags(producer)
    return operator_of(node).category is Category.POOL and is_weighed


def _picked_by(graph: Graph, node: Node, tokens: Strides, length: int) -> set[int] | None:
    """The places whose tokens it passes on. None unless it only cuts some out."""
    source = graph.tensors[node.inputs[0]]
    if node.op not in MOVERS or len(tokens.get(source.name, ())) != 1:
        return None
    (stride,) = tokens[source.name]
    kept = moved(graph, node, _places(source.size, source.size, 1, stride, length).reshape(source.shape))
    return None if kept is None else set(np.unique(kept).tolist())


@lru_cache(maxsize=64)
def _places(size: int, row_stride: int, rows: int, stride: int, length: int) -> Array:
    values = np.arange(size, dtype=np.int32)
    return np.asarray(values // row_stride % rows * length + values // stride % length)
