"""A file's score at one task, beside the original's, and the grade that it earns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from qtquant.measure.interval import Interval
from qtquant.tasks import Metric, TaskKind

# With the margin, a good result may have lost this many times the tolerance.
_SURE_TOLERANCES = 3
_FAR_UNDER = 10.0
# A loss of exactly the tolerance must not fail by the rounding of floats.
_ROUNDING = 1e-9


class Grade(Enum):
    """The worst first. The values appear in reports."""

    BAD = "bad"
    DOUBTFUL = "doubtful"
    UNMEASURED = "unmeasured"
    GOOD = "good"

    @property
    def title(self) -> str:
        return self.value.capitalize()


class Levels(NamedTuple):
    """What a result's score is held against."""

    # A good score reaches this,
    good: float
    # and with its margin taken off, still this.
    surely_good: float
    # A bad score stays under this even with its margin added.
    bad: float

    @classmethod
    def within(cls, tolerance: float, original: float) -> "Levels":
        return cls(original - tolerance, original - _SURE_TOLERANCES * tolerance, original - tolerance)

    @classmethod
    def between(cls, good_above: float, bad_below: float) -> "Levels":
        return cls(good_above, bad_below, bad_below)


class ClassScore(NamedTuple):
    name: str
    # None where the class does not occur, and for the original without labels.
    original: float | None
    result: float | None

    @property
    def change(self) -> float | None:
        return None if self.original is None or self.result is None else self.result - self.original


@dataclass(frozen=True)
class TaskScore:
    kind: TaskKind
    metric: Metric
    # The outputs that it is of. Empty if that is all of them.
    outputs: tuple[str, ...]
    labelled: bool
    # Without labels, what the original gets against itself; None if that is infinite.
    original: float | None
    # None if the samples hold nothing to score, such as a single object.
    result: float | None
    interval: Interval
    levels: Levels
    # All its figures, the score included.
    figures: Mapping[Metric, float]
    by_class: tuple[ClassScore, ...]

    @property
    def margin(self) -> float:
        return self.interval.margin

    @property
    def loss(self) -> float | None:
        return None if self.original is None or self.result is None else self.original - self.result

    @property
    def class_metric(self) -> str:
        """What `by_class` holds."""
        return {TaskKind.DETECTION: "AP50", TaskKind.SEGMENTATION: "IoU"}.get(self.kind, "F1")

    @property
    def worst_classes_first(self) -> list[ClassScore]:
        return sorted(self.by_class, key=lambda entry: (entry.change or 0, entry.result or 0))

    @property
    def falls_short(self) -> bool:
        """Whether the score itself is under that of a good result, whatever its margin."""
        return self.result is not None and self.result + _ROUNDING < self.levels.good

    @property
    def may_be_ruined(self) -> bool:
        """Whether it lies far under a bad score's level, and only its margin keeps it from being one."""
        return self.grade is Grade.DOUBTFUL and self.result is not None and self.result < self.levels.bad - _FAR_UNDER

    @property
    def grade(self) -> Grade:
        if self.result is None:
            return Grade.DOUBTFUL
        if self.result + self.margin + _ROUNDING < self.levels.bad:
            return Grade.BAD
        if self.falls_short or self.result - self.margin < self.levels.surely_good:
            return Grade.DOUBTFUL
        return Grade.GOOD

    @property
    def samples_to_settle(self) -> int | None:
        """For a doubtful score: how many more would make it good or bad, if it stayed where it is."""
        if self.result is None:
            return None
        room = self.levels.bad - self.result if self.falls_short else self.result - self.levels.surely_good
        needed = self.interval.samples_for(room) if room > 0 else None
        return None if needed is None else max(needed - self.interval.samples, 1)


def worst(scores: Iterable[TaskScore]) -> TaskScore | None:
    """The one with the worst grade. Of several with that, the main task, which comes first."""
    return min(scores, key=lambda score: (list(Grade).index(score.grade), not score.falls_short), default=None)
