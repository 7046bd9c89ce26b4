"""What a task is: the job that some of a model's outputs do, and how to tell how well they do it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from qtquant.numerics.arrays import Array, ratio
from qtquant.tasks.display import Display, Values
from qtquant.tasks.evidence import Evidence
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

# What a task notes of one item. It is small, so that all items' marks fit in memory.
Mark = TypeVar("Mark")
# From rows that say how often each item counts, to a score for each row. NaN where there is nothing to score.
Scorer: TypeAlias = Callable[[Array], Array]


class Thresholds(NamedTuple):
    """For a score against the original's answers."""

    good_above: float
    bad_below: float


class Confidence(IntEnum):
    # It could be scored so, if the user says that this is its task.
    POSSIBLE = auto()
    # Nothing better is known of it.
    FALLBACK = auto()
    LIKELY = auto()
    SURE = auto()


class Guess(NamedTuple):
    task: Task[Any]
    confidence: Confidence


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[Mark]):
    kind: ClassVar[TaskKind]
    # Whether the score of one sample says more of it than the noise in its outputs does.
    scores_one_sample: ClassVar[bool] = False
    # Positions among the model's outputs.
    outputs: tuple[int, ...]
    # Whether it is scored against the labels. Otherwise the original's answers stand for them.
    labelled: bool = False

    @classmethod
    @abstractmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        """Each way in which it could score some of the outputs."""

    @property
    @abstractmethod
    def metric(self) -> Metric: ...

    @property
    @abstractmethod
    def thresholds(self) -> Thresholds | None:
        """None if the tolerance holds even without labels."""

    @abstractmethod
    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Mark]:
        """A mark for each item that has a label. `actual` are a model's outputs, and `expected` the original's."""

    @abstractmethod
    def scorer(self, marks: Sequence[Mark]) -> Scorer: ...

    def grain(self, marks: Sequence[Mark]) -> float:
        """The points that a set loses if each of its items goes wrong in a way that none of these did.

        It keeps the margin open where a few items all agree. A score that moves a little with every item shows its
        spread by itself, and needs only this small one.
        """
        return 10.0

    def other_figures(self, marks: Sequence[Mark]) -> dict[Metric, float]:
        return {}

    def by_class(self, marks: Sequence[Mark]) -> dict[int, float]:
        """The score of each class; for a classifier, its F1."""
        return {}

    @property
    def working_score(self) -> float | None:
        """On labels, an original that scores under this is not doing its job. None if there is no such level."""
        return None

    def signs_of_sense(self, outputs: Sequence[Array], mirrored: Sequence[Array], items: Items) -> list[float]:
        """Figures from 0 to 1 that need no labels, and are higher when images are fed as the model was trained.

        `mirrored` are the outputs for their mirror images.
        """
        return []

    def unlabelled(self) -> Self:
        return replace(self, labelled=False)

    def telling_values(self, outputs: Sequence[Array], items: Items) -> list[Array]:
        """What its answers are taken from, in parts that each have one scale. Noise in these costs points."""
        return [outputs[index] for index in self.outputs]

    def display(self, outputs: Sequence[Array], items: Items) -> Display:
        """What a model makes of the first item."""
        return Values(outputs[self.outputs[0]][0])

    def display_labels(self, items: Items) -> Display | None:
        """The first item's labels, where they can be drawn as its answer is."""
        return None if items.values is None else Values(items.values[0])

    def score(self, marks: Sequence[Mark]) -> float:
        """NaN if there is nothing to score."""
        return float(self.scorer(marks)(np.ones((1, len(marks))))[0]) if len(marks) else np.nan


def mean_scorer(points: Sequence[float] | Array) -> Scorer:
    """For a score that is the mean of each item's own."""
    return lambda weights: ratio(weights @ np.asarray(points, float), weights.sum(1))


def steadiness(these: Array, those: Array) -> float:
    """Cohen's kappa: how far beyond chance two sets of rows of probabilities agree."""
    these, those = (side.reshape(-1, side.shape[-1]) for side in (these, those))
    chance = these.mean(0) @ those.mean(0)
    return float(ratio((these * those).sum(1).mean() - chance, 1 - chance))


def known_by_class(scores: Array) -> dict[int, float]:
    return {index: float(score) for index, score in enumerate(scores) if not np.isnan(score)}
