"""A score that the user's own function gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.errors import QtquantError
from qtquant.numerics.arrays import Array
from qtquant.tasks.base import Guess, Scorer, Task
from qtquant.tasks.evidence import Evidence
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

# Takes a model's outputs and the labels, and gives a score in which higher is better. See `docs/python.md`.
OwnMetric: TypeAlias = Callable[[Any, Any], float]


class _Mark(NamedTuple):
    outputs: list[Array]
    # The original's outputs where there are no labels.
    label: Any


@dataclass(frozen=True, kw_only=True)
class Custom(Task[_Mark]):
    kind = TaskKind.CUSTOM
    function: OwnMetric

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        """Never: the user gives it."""
        return iter(())

    @classmethod
    def of(cls, function: OwnMetric, evidence: Evidence) -> Self:
        outputs = tuple(range(len(evidence.outputs)))
        return cls(outputs=outputs, labelled=_labels(evidence.few) is not None, function=function)

    @property
    def metric(self) -> Metric:
        return Metric.CUSTOM

    @property
    def thresholds(self) -> None:
        return None

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[_Mark]:
        labels = _labels(items) if self.labelled else None
        if labels is None:
            labels = list(zip(*expected, strict=True))
        marks = map(_Mark, map(list, zip(*actual, strict=True)), labels)
        return [mark for mark in marks if mark.label is not None]

    def scorer(self, marks: Sequence[_Mark]) -> Scorer:
        def score(counts: Array) -> float:
            chosen = [marks[index] for index in np.repeat(np.arange(len(marks)), counts.astype(int)).tolist()]
            labels = [mark.label for mark in chosen]
            value = self.function(
                _stacked([mark.outputs for mark in chosen]), _joined(labels) if self.labelled else _stacked(labels)
            )
            if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub":
                raise QtquantError(f"the metric must return one number, and not {type(value).__name__}")
            return float(value)

        return lambda weights: np.array(list(map(score, weights)))

    def unlabelled(self) -> Self:
        """The function may need its labels."""
        return self

    def grain(self, marks: Sequence[_Mark]) -> float:
        # Its scale is not known, so one item may be worth its share of the whole score.
        return abs(self.score(marks))


def _labels(items: Items) -> Sequence[Any] | None:
    """For each item its label, or None."""
    if items.boxes is not None:
        return [boxes and np.column_stack([boxes.classes, boxes.corners]) for boxes in items.boxes]
    if items.classes is not None and (items.values is None or items.values.ndim == 1):
        return [None if label == UNLABELLED else label for label in items.classes]
    if items.values is not None:
        return [None if np.isnan(values).all() else values for values in items.values]
    return None if items.masks is None else list(items.masks)


def _stacked(by_item: Sequence[Sequence[Array]]) -> Array | list[Array]:
    outputs = [np.stack(values) for values in zip(*by_item, strict=True)]
    return outputs[0] if len(outputs) == 1 else outputs


def _joined(labels: Sequence[Any]) -> Array | Sequence[Any]:
    """One array, unless the items have different numbers of boxes."""
    return np.stack(labels) if len(set(map(np.shape, labels))) == 1 else labels
