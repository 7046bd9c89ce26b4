"""Classifiers that say of each class whether a sample has it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array, mean_of_known, ratio, sigmoid
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds, known_by_class
from qtquant.tasks.display import ClassScores, Display
from qtquant.tasks.evidence import Evidence, within_unit
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind


@dataclass(frozen=True, kw_only=True)
class MultiLabel(Task[Array]):
    """A mark is two rows of flags: the classes that the model gives, and the true ones."""

    kind = TaskKind.CLASSIFICATION
    scores_one_sample = True
    # A class is given above this.
    cut: float

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        for output in evidence.answers:
            if not output.is_real or len(output.shape) != 1 or output.is_distribution:
                continue
            labels = evidence.values if evidence.values_fit(output.size) else None
            cut = 0.5 if within_unit(output.values) else 0.0
            if labels is not None and np.isin(labels, (0, 1)).all() and not evidence.classes.size:
                yield Guess(cls(outputs=(output.index,), labelled=True, cut=cut), Confidence.SURE)
            elif output.op is Op.LOGISTIC and not evidence.is_reconstruction(output):
                # Coordinates between 0 and 1 keep away from both ends, and flags do not.
                is_decided = np.mean(np.abs(output.values - 0.5) > 0.4) > 0.3 and output.values.max() > cut
                confidence = Confidence.LIKELY if is_decided else Confidence.POSSIBLE
                yield Guess(cls(outputs=(output.index,), cut=cut), confidence)

    @property
    def metric(self) -> Metric:
        return Metric.F1

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(95, 85)

    @property
    def working_score(self) -> float:
        return 15

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Array]:
        given, truth = (side[self.outputs[0]].reshape(len(items), -1) > self.cut for side in (actual, expected))
        known = np.ones(len(items), bool)
        if self.labelled and items.values is not None:
            labels = items.values.reshape(len(items), -1)
            truth, known = labels == 1, np.isnan(labels).sum(1) == 0
        return list(np.stack([given, truth], axis=1)[known])

    def scorer(self, marks: Sequence[Array]) -> Scorer:
        flags = np.array(marks)
        return lambda weights: mean_of_known(_f1_by_class(flags, weights))

    def grain(self, marks: Sequence[Array]) -> float:
        # One flag of all those that are set costs about half its share, since F1 counts both sides.
        return 50 * len(marks) / max(int(np.array(marks)[:, 1].sum()), 1)

    def by_class(self, marks: Sequence[Array]) -> dict[int, float]:
        return known_by_class(_f1_by_class(np.array(marks), np.ones(len(marks))))

    def display(self, outputs: Sequence[Array], items: Items) -> Display:
        values = outputs[self.outputs[0]][0].ravel()
        return ClassScores(values if self.cut else sigmoid(values))

    def display_labels(self, items: Items) -> Display | None:
        return None if items.values is None else ClassScores(np.nan_to_num(items.values[0].ravel()))


def _f1_by_class(flags: Array, weights: Array) -> Array:
    return 200 * ratio(weights @ flags.all(1), weights @ flags.sum(1))
