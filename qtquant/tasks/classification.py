"""Models that pick one class for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.graph import Graph, Model, Op
from qtquant.graph.operators import Category, operator_of
from qtquant.numerics.arrays import Array
from qtquant.tasks.base import Task, TaskKind


@dataclass(frozen=True)
class Classification(Task):
    kind = TaskKind.CLASSIFICATION
    # A single sigmoid output has two.
    classes: int

    @classmethod
    def recognize(cls, model: Model, *, labelled: bool) -> Self | None:
        graph = model.main
        if len(graph.outputs) != 1 or not graph.inputs:
            return None
        output, last = graph.tensors[graph.outputs[0]], _last_op(graph)
        one_row_each = len(output.shape) >= 2 and output.size == output.shape[0] * output.shape[-1]
        if not (one_row_each and output.size and (output.is_float or output.quantization)):
            return None
        if output.shape[-1] == 1:
            return cls(2) if last is Op.LOGISTIC else None
        # An autoencoder's output has its input's shape.
        reconstructs = output.shape == graph.tensors[graph.inputs[0]].shape
        if labelled or last in (Op.SOFTMAX, Op.LOG_SOFTMAX) or not reconstructs:
            return cls(output.shape[-1])
        return None

    def decode(self, outputs: Sequence[Array]) -> list[int]:
        """A class for each sample; several where one run takes several."""
        rows = outputs[0].reshape(-1, outputs[0].shape[-1])
        return list(map(int, rows.argmax(1) if rows.shape[1] > 1 else rows[:, 0] > 0.5))

    def score(self, answers: Sequence[int], truth: Sequence[int]) -> float | None:
        """Top-1, over the samples that have a label."""
        known = np.not_equal(truth, UNLABELLED)
        return float(100 * np.equal(answers, truth)[known].mean()) if known.any() else None


def _last_op(graph: Graph) -> Op | None:
    """The operator that computes the output, behind any that only convert or reshape it."""
    node = graph.producer(graph.outputs[0])
    while node and (operator_of(node).category is Category.QUANTIZATION or node.op is Op.RESHAPE):
        node = graph.producer(node.inputs[0])
    return node.op if node else None
