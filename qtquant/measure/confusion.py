"""Which classes a classifier takes for which."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.data.labels import UNLABELLED
from qtquant.measure.scores import Answers
from qtquant.numerics.arrays import Array


@dataclass(frozen=True)
class Confusion:
    # In ascending order.
    classes: list[int]
    # Of samples, with a row for each true class and a column for each given one.
    counts: Array
    # How many classes occur, of which `classes` are the most confused.
    all_classes: int

    @classmethod
    def of(cls, answers: Answers, most_classes: int) -> Self:
        """Without labels, the original's classes stand for the truth."""
        truth, given = np.array(answers.labels or answers.original_classes), np.array(answers.classes)
        truth, given = truth[truth != UNLABELLED], given[truth != UNLABELLED]
        occurring, wrong = np.unique([truth, given]), truth != given
        mistakes = np.bincount(np.searchsorted(occurring, [*truth[wrong], *given[wrong]]), minlength=len(occurring))
        classes = np.sort(occurring[np.argsort(-mistakes, kind="stable")[:most_classes]])
        shown = np.isin(truth, classes) & np.isin(given, classes)
        counts = np.zeros((len(classes), len(classes)), int)
        np.add.at(counts, (np.searchsorted(classes, truth[shown]), np.searchsorted(classes, given[shown])), 1)
        return cls(classes.tolist(), counts, len(occurring))
