"""How closely a file follows the original on the samples, and how well each does its job."""

from dataclasses import dataclass

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.measure.task_score import TaskScore


@dataclass(frozen=True)
class Answers:
    """How a model did on each sample."""

    sqnr_db: list[float]
    # For a classifier, a class for each sample; several where one run takes or gives several.
    classes: list[int] | None
    original_classes: list[int] | None
    labels: list[int] | None
    # The main task's score on each sample, where one sample has a score and all could be marked. None where a
    # sample holds nothing to score.
    scores: list[float | None] | None

    @property
    def top1(self) -> float | None:
        return _percent_equal(self.classes, self.labels)

    @property
    def agreement(self) -> float | None:
        return _percent_equal(self.classes, self.original_classes)


@dataclass(frozen=True)
class Scores:
    # The main task's first.
    tasks: tuple[TaskScore, ...]
    answers: Answers
    # Over all samples. Empty for the original, which has nothing to differ from.
    output_sqnr_db: list[float]

    @property
    def sqnr_db(self) -> float:
        """The mean over the outputs."""
        return float(np.mean(self.output_sqnr_db))


def _percent_equal(classes: list[int] | None, truth: list[int] | None) -> float | None:
    if not classes or not truth:
        return None
    known = np.not_equal(truth, UNLABELLED)
    return float(100 * np.equal(classes, truth)[known].mean()) if known.any() else None
