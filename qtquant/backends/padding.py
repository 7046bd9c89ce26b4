"""The padding of a transformer's sequences. Nothing reads what is computed there, so nothing may count it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.data import Samples
from qtquant.graph import Editor, Graph, Model, Node, Op
from qtquant.graph.operators import Category, operator_of
from qtquant.graph.tokens import Strides, follow_axis
from qtquant.graph.transformers import Attention, Mask, attentions_of
from qtquant.numerics.arrays import Array

T = TypeVar("T")

# Added to a score, this leaves the key no share of the softmax.
_HIDING = -1e3


class Padding:
    """A token is padding if the model's own masks hide it from every query, in every attention.

    That holds whether the mask is an input or comes from the ids. Where a model lets such tokens into its answer, as
    a plain mean over all tokens does, they are no padding. In any other model, every method leaves the values alone.
    """

    def __init__(self, model: Model, index: int = 0) -> None:
        """The graph must have the samples' shapes, for a batch of one if that is open."""
        self._tokens: Strides = {}
        self._rows: Strides = {}
        self._outputs = model.graphs[index].outputs
        self._attentions = list(attentions_of(model.graphs[index]))
        if not self._attentions or not all(attention.masks for attention in self._attentions):
            return
        self._graph = graph = _with_constant_shapes(model.graphs[index])
        flags = list(dict.fromkeys(mask.tensor for attention in self._attentions for mask in attention.masks))
        nodes = graph.upstream(flags)
        read = {*flags, *(name for node in nodes for name in node.inputs)}
        shapes = {graph.tensors[name].shape for name in graph.inputs if name in read}
        if len(shapes) != 1 or any(operator_of(node).category is Category.LAYER for node in nodes):
            return
        (shape,) = shapes
        if len(shape) == 2 and shape[1] > 1 and self._follow(*shape):
            self._flags = Slice(model.with_graph(index, graph), flags, graph=index)

    def _follow(self, batch: int, length: int) -> bool:
        """Finds each value's token. False if padding would not be safe to leave out."""
        self._batch, self._length, graph = batch, length, self._graph
        inputs = [graph.tensors[name] for name in graph.inputs if graph.tensors[name].shape[:2] == (batch, length)]
        tokens, losing = follow_axis(graph, {each.name: each.size // (batch * length) for each in inputs}, length)
        content = _content(graph)
        mixers = {attention.mixing.name for attention in self._attentions}
        if any(node.name not in mixers and _lets_padding_in(graph, node, content) for node in losing):
            return False
        if any(graph.tensors[attention.shares].shape[-1] != length for attention in self._attentions):
            return False
        # A masked score's range must reach far below the others, so the keys stay.
        masked = {name for attention in self._attentions for name in attention.masked_scores}
        self._tokens = {name: tokens[name] - {1} if name in masked else tokens[name] for name in content & {*tokens}}
        if batch > 1:
            self._rows, _ = follow_axis(graph, {each.name: each.size // batch for each in inputs}, batch)
            self._tokens = {name: found for name, found in self._tokens.items() if len(self._rows.get(name, ())) == 1}
        self._tokens = {name: found for name, found in self._tokens.items() if found}
        return bool(self._tokens)

    def __contains__(self, tensor: str) -> bool:
        """Whether some of its values may be padding."""
        return tensor in self._tokens

    def real_tokens(self, batch: Batch) -> Array:
        """For each sample, a flat row of flags: its sequences' tokens that are no padding."""
        count = len(next(iter(batch.values()), [None]))
        if not self._tokens:
            return np.ones((count, 1), bool)
        return np.stack(self._flags.scan(batch, lambda _, flags: self._real(flags)))

    def _real(self, flags: Batch) -> Array:
        hidden = np.all([self._hidden(attention, flags) for attention in self._attentions], axis=0)
        # A sequence of nothing but padding still gets an answer.
        return np.asarray(~hidden | hidden.all(1, keepdims=True)).ravel()

    def _hidden(self, attention: Attention, flags: Batch) -> Array:
        hidden = np.zeros((self._batch, self._length), bool)
        for mask in attention.masks:
            hides = _hides(mask, flags[mask.tensor])
            if hides.shape[-1:] == (self._length,) and hides.shape[0] % self._batch == 0 and hides.ndim > 1:
                hidden |= hides.reshape(self._batch, -1, self._length).all(1)
        return hidden

    def counted(self, tensor: str, real: Array) -> Array:
        """Which of the tensor's values are no padding, under one of the rows of `real_tokens` or under several."""
        details = self._graph.tensors[tensor]
        (row_stride,) = self._rows.get(tensor) or (details.size,)
        places = (
            _tokens_at(details.size, row_stride, self._batch, each, self._length) for each in self._tokens[tensor]
        )
        counted = np.all([real[..., each] for each in places], axis=0)
        return np.reshape(counted, (*real.shape[:-1], *details.shape))

    def at_outputs(self, samples: Samples) -> dict[int, Array]:
        """For the graph's outputs that have padding, by position: which of their values on these samples are none."""
        padded = {place: name for place, name in enumerate(self._outputs) if name in self}
        real = self.real_tokens(samples.read(samples.positions)) if padded else np.ones(0)
        return {place: self.counted(name, real) for place, name in padded.items()}

    def blanked(self, tensor: str, values: Array, real: Array) -> Array:
        """A batch of its values with zeros for the padding, which adds to neither a signal nor an error."""
        return np.where(self.counted(tensor, real).reshape(values.shape), values, 0) if tensor in self else values

    def scan(self, runner: Slice, batch: Batch, visit: Callable[[int, Batch], T]) -> list[T]:
        """As the runner's own, without the padding. What had some comes as rows along its last axis, or else flat."""
        if not self._tokens:
            return runner.scan(batch, visit)
        real = self.real_tokens(batch)

        def visit_real(place: int, values: Batch) -> T:
            return visit(place, {name: self._without(name, value, real[place]) for name, value in values.items()})

        return runner.scan(batch, visit_real)

    def _without(self, tensor: str, values: Array, real: Array) -> Array:
        if tensor not in self:
            return values
        counted, width = self.counted(tensor, real), values.shape[-1]
        if any(stride % width for stride in self._tokens[tensor]):
            return np.asarray(values[counted])
        return np.asarray(values[counted[..., 0]])


def without_padding(outputs: Sequence[Array], counted: Mapping[int, Array]) -> list[Array]:
    """With zeros in its place. `counted` is what `Padding.at_outputs` gave."""
    return [
        np.where(counted[place], values, np.zeros((), values.dtype)) if place in counted else values
        for place, values in enumerate(outputs)
    ]


@lru_cache(maxsize=64)
def _tokens_at(size: int, row_stride: int, rows: int, stride: int, length: int) -> Array:
    """For each value of a tensor, its token's place in the batch."""
    values = np.arange(size, dtype=np.int32)
    return np.asarray(values // row_stride % rows * length + values // stride % length)


def _hides(mask: Mask, flags: Array) -> Array:
    if mask.node.op in (Op.SELECT, Op.SELECT_V2):
        return flags if mask.scores_at == 2 else ~flags
    return np.asarray((-flags if mask.node.op is Op.SUB else flags) <= _HIDING)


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
    tables = {name for name, tensor in graph.tensors.items() if tensor.data and tensor.is_float and tensor.shape[1:]}
    lookups = [node for node in graph.nodes if node.op in (Op.GATHER, Op.EMBEDDING_LOOKUP) and tables & {*node.inputs}]
    features = [name for name in graph.inputs if graph.tensors[name].is_float and graph.tensors[name].shape[2:]]
    first = [*features, *(node.output for node in lookups)]
    return {*first, *(name for node in graph.downstream(first) for name in node.outputs)}


def _lets_padding_in(graph: Graph, node: Node, content: Collection[str]) -> bool:
    """Of a node that does not keep the tokens apart. It may pick some, or pool what a mask has been applied to."""
    if operator_of(node).category is Category.SHAPE or not any(name in content for name in node.inputs):
        return False
    producer = graph.producer(node.inputs[0])
    weighing = producer if producer and producer.op in (Op.MUL, Op.SELECT, Op.SELECT_V2) else node
    is_weighed = any(
        name not in content and not graph.tensors[name].is_constant for name in filter(None, weighing.inputs)
    )
    return not is_weighed
