"""The padding of a transformer's samples. Nothing reads what is computed there, so nothing may count it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from qtquant.backends.executor import Batch, Slice, sample_count
from qtquant.data import Samples
from qtquant.graph import Model, Op
from qtquant.graph.padding import TokenLayout, token_layout
from qtquant.graph.transformers import Attention, Mask
from qtquant.numerics.arrays import Array

T = TypeVar("T")

# Added to a score, this leaves the key no share of the softmax.
_HIDING = -1e3


class Padding:
    """A token is padding if the model's own masks hide it from every query, in every attention.

    In a model that has none, every method leaves the values alone.
    """

    def __init__(self, model: Model, index: int = 0) -> None:
        self._model, self._index = model, index
        self._layout = token_layout(model.graphs[index])

    def __contains__(self, tensor: str) -> bool:
        """Whether some of its values may be padding."""
        return self._layout is not None and tensor in self._layout.token_strides

    @cached_property
    def _masks(self) -> Slice:
        assert self._layout is not None
        return Slice(self._model.with_graph(self._index, self._layout.graph), self._layout.masks, graph=self._index)

    def real_tokens(self, batch: Batch) -> Array:
        """For each sample, a flat row of flags: its sequences' tokens that are no padding."""
        if (layout := self._layout) is None:
            return np.ones((sample_count(batch), 1), bool)
        return np.stack(self._masks.scan(batch, lambda _, masks: _real_tokens(layout, masks)))

    def all_real_tokens(self, samples: Samples) -> Array:
        if self._layout is None:
            return np.ones((len(samples), 1), bool)
        return np.concatenate([self.real_tokens(batch) for batch in samples.batches()])

    def counted(self, tensor: str, real: Array) -> Array:
        """Which of the tensor's values are no padding, under one of the rows of `real_tokens` or under several."""
        assert self._layout is not None
        counted = np.all([real[..., places] for places in self._layout.tokens_of(tensor)], axis=0)
        return np.reshape(counted, (*real.shape[:-1], *self._layout.graph.tensors[tensor].shape))

    def at_outputs(self, samples: Samples) -> dict[int, Array]:
        """For the graph's outputs that have padding, by position: which of their values on these samples are none."""
        padded = {place: name for place, name in enumerate(self._model.graphs[self._index].outputs) if name in self}
        if not padded:
            return {}
        real = self.all_real_tokens(samples)
        return {place: self.counted(name, real) for place, name in padded.items()}

    def blanked(self, tensor: str, values: Array, real: Array) -> Array:
        """A batch of its values with zeros for the padding, which adds to neither a signal nor an error."""
        return np.where(self.counted(tensor, real).reshape(values.shape), values, 0) if tensor in self else values

    def scan(self, runner: Slice, batch: Batch, visit: Callable[[int, Batch], T]) -> list[T]:
        """As the runner's own, without the padding. What had some comes as rows along its last axis, or else flat."""
        if self._layout is None:
            return runner.scan(batch, visit)
        real = self.real_tokens(batch)

        def visit_real(place: int, values: Batch) -> T:
            return visit(place, {name: self._without(name, value, real[place]) for name, value in values.items()})

        return runner.scan(batch, visit_real)

    def _without(self, tensor: str, values: Array, real: Array) -> Array:
        if self._layout is None or tensor not in self:
            return values
        counted = self.counted(tensor, real)
        has_whole_rows = not any(stride % values.shape[-1] for stride in self._layout.token_strides[tensor])
        return np.asarray(values[counted[..., 0] if has_whole_rows else counted])


def without_padding(outputs: Sequence[Array], counted: Mapping[int, Array]) -> list[Array]:
    """With zeros in its place. `counted` is what `Padding.at_outputs` gave."""
    return [
        np.where(counted[place], values, np.zeros((), values.dtype)) if place in counted else values
        for place, values in enumerate(outputs)
    ]


def _real_tokens(layout: TokenLayout, masks: Batch) -> Array:
    hidden = np.logical_and.reduce([_hidden_keys(layout, attention, masks) for attention in layout.attentions])
    # A sequence of nothing but padding still gets an answer.
    real = ~hidden | hidden.all(1, keepdims=True)
    real[:, list(layout.picked)] = True
    return np.asarray(real).ravel()


def _hidden_keys(layout: TokenLayout, attention: Attention, masks: Batch) -> Array:
    hidden = np.zeros((layout.batch, layout.length), bool)
    for mask in attention.masks:
        hides = _hides(mask, masks[mask.tensor])
        if hides.ndim > 1 and hides.shape[-1] == layout.length and hides.shape[0] % layout.batch == 0:
            hidden |= hides.reshape(layout.batch, -1, layout.length).all(1)
    return hidden


def _hides(mask: Mask, values: Array) -> Array:
    if mask.node.op in (Op.SELECT, Op.SELECT_V2):
        return values if mask.scores_at == 2 else ~values
    return np.asarray((-values if mask.node.op is Op.SUB else values) <= _HIDING)
