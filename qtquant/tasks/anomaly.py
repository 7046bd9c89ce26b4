"""Models that score how unusual a sample is: directly, by a map, or by how badly they reconstruct it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.graph import Op
from qtquant.graph.operators import Category, operator_of
from qtquant.numerics.arrays import Array, ratio
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds
from qtquant.tasks.evidence import Evidence, Output
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

_NORMAL = re.compile(r"([0-9]+[ _-])?(normals?|good|ok|nominal|healthy)", re.IGNORECASE)
_ANOMALOUS = re.compile(r"anomal|abnormal|defect|fault|outlier", re.IGNORECASE)
# Without `task.threshold`, this share of the normal samples raises no alarm.
_QUIET_SHARE = 0.95


class _Mark(NamedTuple):
    score: float
    original_score: float
    # None without labels.
    is_anomalous: bool | None


@dataclass(frozen=True, kw_only=True)
class Anomaly(Task[_Mark]):
    kind = TaskKind.ANOMALY
    # The input that the output reconstructs, if it does.
    reconstructs: str | None
    normal_classes: tuple[int, ...]
    threshold: float | None
    # −1 for a model that gives normal samples the higher value.
    sign: int = 1

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        names = evidence.all.samples.class_names
        normal = tuple(index for index, name in names.items() if _NORMAL.fullmatch(name))
        are_flags = not names and evidence.classes.tolist() == [0, 1]
        labelled = are_flags or (bool(normal) and evidence.classes.size > 1)
        for output in evidence.answers:
            reconstructs = evidence.graph.inputs[0] if evidence.is_reconstruction(output) else None
            if not output.is_real or not (reconstructs or output.size == 1 or len(output.shape) == 2):
                continue
            task = cls(
                outputs=(output.index,),
                labelled=labelled,
                reconstructs=reconstructs,
                normal_classes=normal or (0,),
                threshold=evidence.settings.threshold,
            )
            if labelled and output.size == 1:
                values = [other.values for other in evidence.outputs]
                task = replace(task, sign=-1 if task.score(task.mark(values, values, evidence.few)) < 50 else 1)
            yield Guess(task, _confidence(task, output, names, evidence))

    @property
    def metric(self) -> Metric:
        return Metric.AUC

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(99, 90)

    @property
    def working_score(self) -> float:
        # Chance scores 50, and more on a few samples.
        return 55

    def _scores(self, outputs: Sequence[Array], items: Items) -> Array:
        values = outputs[self.outputs[0]].reshape(len(items), -1)
        if self.reconstructs:
            return np.asarray(np.square(values - items.inputs[self.reconstructs].reshape(values.shape)).mean(1))
        return np.asarray(values.max(1))

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[_Mark]:
        scores = zip(self._scores(actual, items).tolist(), self._scores(expected, items).tolist(), strict=True)
        if not self.labelled or items.classes is None:
            return [_Mark(*pair, None) for pair in scores]
        labelled = zip(scores, items.classes.tolist(), strict=True)
        return [_Mark(*pair, label not in self.normal_classes) for pair, label in labelled if label != UNLABELLED]

    def telling_values(self, outputs: Sequence[Array], items: Items) -> list[Array]:
        return [self._scores(outputs, items)]

    def _quiet_limit(self, scores: Array, marks: Sequence[_Mark]) -> float:
        """The score that nearly all normal samples stay short of. Without labels, all count as normal."""
        normal = scores[[not mark.is_anomalous for mark in marks]]
        return self.sign * float(np.quantile(self.sign * normal, _QUIET_SHARE)) if normal.size else np.nan

    def _alarms(self, marks: Sequence[_Mark]) -> tuple[Array, Array]:
        """This model's and the original's, both at the original's threshold."""
        scores = np.array([(mark.score, mark.original_score) for mark in marks]).T
        threshold = self._quiet_limit(scores[1], marks) if self.threshold is None else self.threshold
        ours, originals = self.sign * scores > self.sign * threshold
        return ours, originals

    def _truth(self, marks: Sequence[_Mark]) -> Array:
        return np.array([mark.is_anomalous for mark in marks]) if self.labelled else self._alarms(marks)[1]

    def scorer(self, marks: Sequence[_Mark]) -> Scorer:
        scores, anomalous = self.sign * np.array([mark.score for mark in marks]), self._truth(marks)
        order = np.argsort(scores)
        # The first of each run of equal scores.
        _, starts = np.unique(scores[order], return_index=True)

        def area(weights: Array) -> Array:
            alarming, normal = (
                np.add.reduceat((weights * side)[:, order], starts, 1) for side in (anomalous, ~anomalous)
            )
            beaten = normal.cumsum(1) - normal / 2
            return 100 * ratio((alarming * beaten).sum(1), alarming.sum(1) * normal.sum(1))

        return area

    def grain(self, marks: Sequence[_Mark]) -> float:
        # The area rests on the rarer side.
        anomalous = int(self._truth(marks).sum())
        return 5 * len(marks) / max(min(anomalous, len(marks) - anomalous), 1)

    def other_figures(self, marks: Sequence[_Mark]) -> dict[Metric, float]:
        return {
            Metric.FLIPS: 100 * float(np.not_equal(*self._alarms(marks)).mean()),
            Metric.THRESHOLD: self._quiet_limit(np.array([mark.score for mark in marks]), marks),
        }


def _confidence(task: Anomaly, output: Output, names: Mapping[int, str], evidence: Evidence) -> Confidence:
    if evidence.settings.threshold is not None:
        return Confidence.SURE
    if task.reconstructs and task.labelled:
        # Two values beside two classes are a classifier's.
        return Confidence.SURE if output.size > 2 else Confidence.POSSIBLE
    if task.reconstructs:
        is_likely = (
            len(output.shape) == 1 and not evidence.values_fit(output.size) and _has_bottleneck(evidence, output)
        )
        return Confidence.LIKELY if is_likely else Confidence.POSSIBLE
    is_named = task.labelled and any(map(_ANOMALOUS.search, names.values()))
    return Confidence.SURE if is_named else Confidence.POSSIBLE


def _has_bottleneck(evidence: Evidence, output: Output) -> bool:
    """Whether it is dense layers in a row, one of which is narrower than the input."""
    graph = evidence.graph
    layers = [node for node in graph.nodes if operator_of(node).category is Category.LAYER]
    is_chain = all(len(graph.consumers(name)) < 2 for name, tensor in graph.tensors.items() if not tensor.is_constant)
    is_dense = all(node.op is Op.FULLY_CONNECTED for node in layers)
    return is_chain and is_dense and any(graph.tensors[node.output].shape[-1] < output.size for node in layers)
