"""Models that pick one class for each sample, or for each step of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.graph import Op
from qtquant.numerics.arrays import Array, sigmoid, softmax
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds, mean_scorer, steadiness
from qtquant.tasks.display import ClassScores, Display, Values
from qtquant.tasks.evidence import Evidence, Output, sums_to_one
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

_TOP = 5
# With this share right, it is a classifier even if the labels have only a few of its classes.
_MANY_RIGHT = 0.3
# A single value that stays within this is a probability and no logit, though no sigmoid bounds it.
_NEAR_UNIT = (-0.5, 1.5)
# A classifier that works covers at least this much of the way from chance to all right.
_BEYOND_CHANCE = 0.35
# It is undecided if its answers carry less than this share of what they could, and are no surer than this.
_NEXT_TO_NOTHING, _SURE = 0.03, 0.9


class _Mark(NamedTuple):
    # One class each, or one for each step.
    picks: Array
    truth: Array
    in_top: bool


@dataclass(frozen=True, kw_only=True)
class Classification(Task[_Mark]):
    kind = TaskKind.CLASSIFICATION
    # Two for a single value. 0 where the output is the class itself.
    classes: int
    # For a single value: above this, it means class 1.
    cut: float | None = None
    # The answers in one item.
    steps: int = 1

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        for output in evidence.answers:
            if not output.is_real:
                yield cls._of_indices(output, evidence)
            elif output.size == 1:
                yield cls._of_one_value(output, evidence)
            elif len(output.shape) == 1:
                yield cls._of_scores(output, evidence)
            else:
                steps = output.size // output.shape[-1]
                labelled = evidence.values_fit(steps)
                task = cls(outputs=(output.index,), labelled=labelled, classes=output.shape[-1], steps=steps)
                # Beside other outputs, such rows may be a detector's, and nearly all of them the background.
                is_sequence = output.is_distribution and len(output.shape) == 2 and len(evidence.answers) == 1
                yield Guess(task, Confidence.SURE if is_sequence else Confidence.POSSIBLE)

    @classmethod
    def _of_indices(cls, output: Output, evidence: Evidence) -> Guess:
        labelled = bool(evidence.classes.size) if output.size == 1 else evidence.values_fit(output.size)
        task = cls(outputs=(output.index,), labelled=labelled, classes=0, steps=output.size)
        return Guess(task, Confidence.SURE if len(output.shape) < 2 else Confidence.LIKELY)

    @classmethod
    def _of_one_value(cls, output: Output, evidence: Evidence) -> Guess:
        low, high = _NEAR_UNIT
        is_probability = low < output.values.min() and output.values.max() < high
        labelled = 0 < evidence.classes.size <= 2
        task = cls(outputs=(output.index,), labelled=labelled, classes=2, cut=0.5 if is_probability else 0.0)
        if output.op is Op.LOGISTIC:
            return Guess(task, Confidence.SURE if labelled or evidence.values is None else Confidence.POSSIBLE)
        return Guess(task, Confidence.SURE if evidence.classes.tolist() == [0, 1] else Confidence.POSSIBLE)

    @classmethod
    def _of_scores(cls, output: Output, evidence: Evidence) -> Guess:
        task = cls(outputs=(output.index,), labelled=bool(evidence.classes.size), classes=output.size)
        picks = output.rows.argmax(1)
        if output.is_distribution:
            return Guess(task, Confidence.SURE)
        if task.labelled:
            has_most_classes = 2 * (evidence.classes.max() + 1) >= output.size
            if has_most_classes or np.mean(picks == evidence.few.classes) >= _MANY_RIGHT:
                return Guess(task, Confidence.SURE)
        # Logits come straight from a layer, and different samples have different winners.
        is_unlike_logits = output.op is Op.LOGISTIC or evidence.is_reconstruction(output) or len(set(picks)) == 1
        is_other = is_unlike_logits or evidence.values is not None or _stands_beside_a_softmax(output, picks, evidence)
        return Guess(task, Confidence.POSSIBLE if is_other and not task.labelled else Confidence.LIKELY)

    @property
    def metric(self) -> Metric:
        return Metric.TOP1

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(95, 85)

    def picks(self, outputs: Sequence[Array]) -> Array:
        """The classes, with a row for each item."""
        values = outputs[self.outputs[0]].reshape(len(outputs[0]), self.steps, -1)
        if self.cut is not None:
            return np.asarray(values[..., 0] > self.cut, np.int64)
        return np.asarray(values.argmax(2) if self.classes else values[..., 0], np.int64)

    def counted(self, items: Items) -> Array:
        """Which of the picks are of real tokens, and not of padding."""
        if self.outputs[0] not in items.counted:
            return np.ones((len(items), self.steps), bool)
        return np.asarray(items.counted[self.outputs[0]].reshape(len(items), self.steps, -1).any(2))

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[_Mark]:
        picks, truth = self.picks(actual), self._labels(items) if self.labelled else self.picks(expected)
        in_top = np.zeros(len(picks), bool)
        if self._has_top:
            likeliest = np.argsort(-actual[self.outputs[0]].reshape(len(picks), -1), kind="stable")[:, :_TOP]
            in_top = (likeliest == truth).any(1)
        marks = []
        truth = np.where(self.counted(items), truth, UNLABELLED)
        for own_picks, own_truth, is_in_top in zip(picks, truth, in_top, strict=True):
            if (known := own_truth != UNLABELLED).any():
                marks.append(_Mark(own_picks[known], own_truth[known], is_in_top))
        return marks

    def _labels(self, items: Items) -> Array:
        if self.steps == 1:
            assert items.classes is not None
            return items.classes.reshape(len(items), 1)
        assert items.values is not None
        # A step without a label is NaN, or negative: PyTorch and Hugging Face write −100.
        shifted = items.values + items.samples.truth.label_offset
        labels = np.where((items.values >= 0) & (shifted >= 0), shifted, UNLABELLED)
        return labels.astype(np.int64).reshape(len(items), self.steps)

    @property
    def _has_top(self) -> bool:
        return self.classes > _TOP and self.steps == 1

    def scorer(self, marks: Sequence[_Mark]) -> Scorer:
        return mean_scorer([100 * np.count_nonzero(mark.picks == mark.truth) / len(mark.truth) for mark in marks])

    def grain(self, marks: Sequence[_Mark]) -> float:
        return 100 / self.steps

    def other_figures(self, marks: Sequence[_Mark]) -> dict[Metric, float]:
        if not self.labelled:
            return {}
        figures = {Metric.TOP5: 100 * float(np.mean([mark.in_top for mark in marks]))} if self._has_top else {}
        return figures | {Metric.F1: float(np.mean(list(self.by_class(marks).values())))}

    def by_class(self, marks: Sequence[_Mark]) -> dict[int, float]:
        picks, truth = np.concatenate([mark.picks for mark in marks]), np.concatenate([mark.truth for mark in marks])
        classes, counts = np.unique(np.concatenate([picks, truth]), return_counts=True)
        right = np.bincount(np.searchsorted(classes, picks[picks == truth]), minlength=len(classes))
        return dict(zip(classes.tolist(), (200 * right / counts).tolist(), strict=True))

    @property
    def working_score(self) -> float:
        chance = 1 / self.classes if self.classes else 0
        return 100 * (chance + _BEYOND_CHANCE * (1 - chance))

    def signs_of_sense(self, outputs: Sequence[Array], mirrored: Sequence[Array], items: Items) -> list[float]:
        """Sure answers that differ between samples; and the same answer to a mirror image, which text never gets."""
        if not self.classes:
            return []
        probabilities = self._probabilities(outputs)
        return [_information(probabilities), steadiness(probabilities, self._probabilities(mirrored))]

    def display(self, outputs: Sequence[Array], items: Items) -> Display:
        if self.steps > 1 or not self.classes:
            return Values(self.picks(outputs)[0])
        return ClassScores(self._probabilities(outputs)[0])

    def display_labels(self, items: Items) -> Display | None:
        return super().display_labels(items) if self.steps > 1 else None

    def is_undecided(self, outputs: Sequence[Array]) -> bool:
        """Whether it gives every sample the same unsure answer, as a model does whose inputs are far too small."""
        if not self.classes:
            return False
        probabilities = self._probabilities(outputs)
        return _information(probabilities) < _NEXT_TO_NOTHING and bool(probabilities.max(1).mean() < _SURE)

    def _probabilities(self, outputs: Sequence[Array]) -> Array:
        """A row for each answer."""
        rows = outputs[self.outputs[0]].reshape(len(outputs[0]) * self.steps, -1).astype(float)
        if self.cut is None:
            # Over many classes, a quantized softmax rounds the small shares to 0, and its sum falls far short of 1.
            are_shares = sums_to_one(rows) or (rows.min() >= 0 and rows.sum(1).max() <= 1)
            return rows if are_shares else softmax(rows)
        share = rows.clip(0, 1) if self.cut else sigmoid(rows)
        return np.hstack([1 - share, share])


def _information(probabilities: Array) -> float:
    """What an answer tells of its sample, as a share of the most that it could: their mutual information."""

    def entropy(rows: Array) -> float:
        return float(-(rows * np.log(np.maximum(rows, 1e-30))).sum(-1).mean())

    most = np.log(max(min(probabilities.shape), 2))
    return float((entropy(probabilities.mean(0)) - entropy(probabilities)) / most)


def _stands_beside_a_softmax(output: Output, picks: Array, evidence: Evidence) -> bool:
    """Whoever ends one classifying head in a softmax ends all so. A head's own logits may be an output too."""
    heads = [other for other in evidence.answers if other.is_distribution]
    return bool(heads) and not any(
        head.size == output.size and np.array_equal(head.rows.argmax(1), picks) for head in heads
    )
