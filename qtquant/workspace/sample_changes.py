"""How each sample fares in one model beside another."""

from dataclasses import dataclass
from typing import Self

from qtquant.data.labels import UNLABELLED
from qtquant.measure.scores import Answers
from qtquant.workspace.sides import Side

# What the original scores against its own answers.
_PERFECT = 100.0


@dataclass(frozen=True)
class SampleChanges:
    left: Answers
    right: Answers

    @classmethod
    def of(cls, left: Side, right: Side | None, count: int) -> Self | None:
        """None unless both were measured on that many samples."""
        before, after = left.measurement.answers, right.measurement.answers if right else None
        if before is None or after is None or not len(before.sqnr_db) == len(after.sqnr_db) == count:
            return None
        return cls(before, after)

    @property
    def has_classes(self) -> bool:
        """Whether there is exactly one class for each sample."""
        return all(side.classes and len(side.classes) == len(side.sqnr_db) for side in (self.left, self.right))

    def is_changed(self, sample: int) -> bool:
        """Whether it has another class. Only for those that have one."""
        assert self.left.classes
        assert self.right.classes
        return self.left.classes[sample] != self.right.classes[sample]

    def cell_of(self, sample: int) -> tuple[int, int]:
        """Its label, or without labels the left model's class, and the right model's class."""
        truth = self.right.labels or self.left.classes
        assert truth
        assert self.right.classes
        return truth[sample], self.right.classes[sample]

    def is_right(self, sample: int, answers: Answers) -> bool | None:
        """Whether the left or the right answers give it its label. None if it has none."""
        label = self.right.labels[sample] if self.right.labels else UNLABELLED
        return None if label == UNLABELLED or not answers.classes else answers.classes[sample] == label

    def score_change(self, sample: int) -> float | None:
        before = self.left.scores[sample] if self.left.scores else _PERFECT
        after = self.right.scores[sample] if self.right.scores else None
        return None if before is None or after is None else after - before

    def most_changed_first(self) -> list[int]:
        """By the change of their answer or score, and then by the noise in their outputs."""
        has_classes = self.has_classes

        def order(sample: int) -> tuple[float, float]:
            change = self.is_changed(sample) if has_classes else abs(self.score_change(sample) or 0)
            return -change, self.right.sqnr_db[sample]

        return sorted(range(len(self.right.sqnr_db)), key=order)
