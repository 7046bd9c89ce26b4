"""Models that estimate numbers, such as a price or the places of keypoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array, mean_of_known, ratio
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds
from qtquant.tasks.evidence import Evidence, Output
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

# Each item's values are kept. More than this are a signal.
_MOST_VALUES = 4096
# A longer row without labels is more likely a waveform or a spectrum.
_LONGEST_ROW = 256
# A keypoint has two to four values: its place, and perhaps a depth and a confidence.
_KEYPOINT_VALUES = (2, 3, 4)
# A variance under this share of the mean square is what rounding leaves of a constant.
_CONSTANT = 1e-12


@dataclass(frozen=True, kw_only=True)
class Regression(Task[Array]):
    """A mark is two rows: the estimates, and the true values."""

    kind = TaskKind.REGRESSION

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        outputs = [output for output in evidence.answers if output.is_real and output.size <= _MOST_VALUES]
        if len(outputs) > 1 and evidence.values_fit(sum(output.size for output in outputs)):
            yield Guess(cls(outputs=tuple(output.index for output in outputs), labelled=True), Confidence.SURE)
        for output in outputs:
            task = cls(outputs=(output.index,), labelled=evidence.values_fit(output.size))
            yield Guess(task, _confidence(output, evidence, labelled=task.labelled))

    @property
    def metric(self) -> Metric:
        return Metric.R2

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(99, 95)

    @property
    def working_score(self) -> float:
        # Always guessing the mean would score this.
        return 0

    def _rows(self, outputs: Sequence[Array]) -> Array:
        return np.hstack([outputs[index].reshape(len(outputs[index]), -1) for index in self.outputs], dtype=float)

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Array]:
        estimates = self._rows(actual)
        truth = items.values if self.labelled and items.values is not None else self._rows(expected)
        marks = np.stack([estimates, truth.reshape(estimates.shape)], axis=1)
        return list(marks[np.isfinite(marks).all((1, 2))])

    def scorer(self, marks: Sequence[Array]) -> Scorer:
        estimates, truth = np.array(marks).swapaxes(0, 1)
        varies = truth.var(0) > _CONSTANT * np.square(truth).mean(0)
        errors, deviations = np.square(estimates - truth)[:, varies], (truth - truth.mean(0))[:, varies]

        def r_squared(weights: Array) -> Array:
            squares = weights @ np.square(deviations)
            spread = squares - np.square(weights @ deviations) / weights.sum(1, keepdims=True)
            unexplained = ratio(weights @ errors, np.where(spread > _CONSTANT * squares, spread, 0))
            return mean_of_known(100 * (1 - unexplained))

        return r_squared

    def other_figures(self, marks: Sequence[Array]) -> dict[Metric, float]:
        return {Metric.MAE: float(np.abs(np.diff(marks, axis=1)).mean())}


def _confidence(output: Output, evidence: Evidence, *, labelled: bool) -> Confidence:
    is_row = len(output.shape) < 2 and output.size <= _LONGEST_ROW
    are_keypoints = len(output.shape) == 2 and output.shape[1] in _KEYPOINT_VALUES and output.shape[0] <= _LONGEST_ROW
    if output.is_distribution or not (is_row or are_keypoints or (labelled and len(output.shape) < 2)):
        return Confidence.POSSIBLE
    if evidence.is_reconstruction(output) and output.size > _LONGEST_ROW // 8:
        return Confidence.POSSIBLE
    if labelled or (output.size == 1 and output.op is not Op.LOGISTIC):
        return Confidence.SURE
    return Confidence.LIKELY
