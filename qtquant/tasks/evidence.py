"""What a task is recognized from: the model's last operators, its outputs on a few samples, and the labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.graph import Graph, Node, Op
from qtquant.graph.operators import Category, operator_of
from qtquant.importers import Original
from qtquant.numerics.arrays import Array
from qtquant.recipe.task import TaskSettings
from qtquant.tasks.items import Items

_GLANCE = 16
# Labels that are rows of numbers are judged on this many.
_LABELS_JUDGED = 512
# A quantized source's probabilities miss 0, 1 and their sum by a step or so.
_SLACK = 0.02
_MOST_GROWTH = 2.0
_MOVERS = (Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS, Op.TRANSPOSE, Op.CAST)


def within_unit(values: Array) -> bool:
    return bool(values.size and values.min() >= -_SLACK and values.max() <= 1 + _SLACK)


def sums_to_one(values: Array) -> bool:
    """Along the last axis, which must have several."""
    return values.shape[-1] > 1 and within_unit(values) and bool(np.abs(values.sum(-1) - 1).max() < 5 * _SLACK)


@dataclass(frozen=True)
class Output:
    index: int
    # On a few items.
    values: Array
    # The node that computes it, behind any that only convert or move it.
    node: Node | None
    # Whether the caller feeds it back in.
    is_state: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one item, without its axes of size 1."""
        return tuple(size for size in self.values.shape[1:] if size != 1)

    @property
    def size(self) -> int:
        return int(self.values[0].size)

    @property
    def rows(self) -> Array:
        return self.values.reshape(len(self.values), -1)

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    @property
    def is_real(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def is_distribution(self) -> bool:
        """Whether its last axis holds probabilities of which just one is true, or their logarithms."""
        if self.values.ndim < 2 or self.values.shape[-1] < 2:
            return False
        is_logarithm = self.values.max() <= 0 and sums_to_one(np.exp(self.values))
        return self.op in (Op.SOFTMAX, Op.LOG_SOFTMAX) or sums_to_one(self.values) or bool(is_logarithm)


@dataclass(frozen=True)
class Evidence:
    graph: Graph
    outputs: Sequence[Output]
    # Those that the outputs are of.
    few: Items
    all: Items
    settings: TaskSettings

    @classmethod
    def gather(cls, original: Original, samples: Samples, settings: TaskSettings) -> Evidence:
        graph, few = original.model.main, Items(samples.at_most(_GLANCE))
        batches = original.outputs(few.samples)
        later_inputs = [samples.shapes[name] for name in graph.inputs[1:]]
        outputs = []
        for index, (name, values) in enumerate(zip(graph.outputs, few.split(batches), strict=True)):
            is_state = len(batches) > 1 and values[0].size > 1 and batches[index].shape[1:] in later_inputs
            outputs.append(Output(index, values, _last_node(graph, name), is_state))
        if all(output.is_state for output in outputs):
            outputs[0] = replace(outputs[0], is_state=False)
        return cls(graph, outputs, few, Items(samples), settings)

    def unlabelled(self) -> Evidence:
        return replace(self, few=self.few.unlabelled(), all=self.all.unlabelled())

    @property
    def answers(self) -> list[Output]:
        """The outputs that may hold the model's answer."""
        return [output for output in self.outputs if output.size and not output.is_state]

    @cached_property
    def classes(self) -> Array:
        """The different classes that the labels have; none if they are no classes."""
        classes = self.all.classes
        return np.array([], np.int64) if classes is None else np.unique(classes[classes != UNLABELLED])

    @cached_property
    def values(self) -> Array | None:
        """Some of the labels that are numbers, without the items that have none."""
        column = self.all.samples.truth.values
        items = Items(self.all.samples.at_most(_LABELS_JUDGED)) if column and len(column.shape) < 3 else self.few
        if items.values is None:
            return None
        known = items.values[~np.isnan(items.values).reshape(len(items), -1).any(1)]
        return known if len(known) else None

    def values_fit(self, size: int) -> bool:
        return self.values is not None and self.values[0].size == size

    def is_reconstruction(self, output: Output) -> bool:
        """Whether it has the first input's shape, as an autoencoder's or a denoiser's output does."""
        first = self.all.samples.shapes[self.graph.inputs[0]]
        shape = first[1:] if first[:1] == (self.all.samples.batch_size,) else first
        is_alike = sorted(size for size in shape if size != 1) == sorted(output.shape)
        return is_alike and output.size > 1 and output.is_real and not output.is_distribution

    def is_like_input(self, output: Output) -> bool:
        """Whether it is a reconstruction on the input's own scale. A segmenter's three logits only have the shape."""
        first = self.few.inputs[self.graph.inputs[0]]
        return self.is_reconstruction(output) and bool(np.ptp(output.values) <= _MOST_GROWTH * np.ptp(first))


def _last_node(graph: Graph, tensor: str) -> Node | None:
    node = graph.producer(tensor)
    while node and (operator_of(node).category is Category.QUANTIZATION or node.op in _MOVERS):
        node = graph.producer(node.inputs[0])
    return node
