"""Scoring a detector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qtquant.data.truth import Boxes, Frame, Standing
from qtquant.numerics.arrays import Array, mean_of_known
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds
from qtquant.tasks.detection.boxes import Found, overlaps, suppressed
from qtquant.tasks.detection.head import Head
from qtquant.tasks.detection.joined import joined_heads
from qtquant.tasks.detection.levels import level_heads
from qtquant.tasks.detection.precision import OVERLAPS, Matches, Ranking, match
from qtquant.tasks.detection.separate import separate_heads
from qtquant.tasks.display import Display, Objects
from qtquant.tasks.evidence import Evidence
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

# Without labels, the original's boxes from this score up are the objects. Applications draw about the same line.
_CONFIDENT = 0.3
# Those down to this share of it are optional, so that a box that only crosses the line costs nothing.
_NEARLY_CONFIDENT = 0.6
# Another reading of the outputs must score this many points more on the labels to displace a likelier one.
_CLEAR_GAIN = 3.0
_FEWEST_OBJECTS = 12


@dataclass(frozen=True, kw_only=True)
class Detection(Task[Matches]):
    kind = TaskKind.DETECTION
    scores_one_sample = True
    head: Head
    confident: float = _CONFIDENT

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        size, chosen = evidence.few.image_size, evidence.settings.head
        if size is None:
            return
        outputs = [output for output in evidence.answers if output.values.dtype.kind in "fiu"]
        heads = [head for find in (level_heads, separate_heads, joined_heads) for head in find(outputs, size)]
        heads = [head for head in heads if chosen in ("auto", *head.names)]
        heads.sort(key=lambda head: -head.confidence)
        if not heads:
            return
        labelled = evidence.all.samples.truth.boxes is not None
        values = [output.values for output in evidence.outputs]
        tasks = [cls(outputs=head.reading.outputs, labelled=labelled, head=head) for head in heads]
        task, works = tasks[0], False
        if labelled and len(tasks) > 1:
            scores = np.nan_to_num([task.score(task.mark(values, values, evidence.few)) for task in tasks])
            # The likeliest of those that score about the best.
            task = tasks[int(np.argmax(scores >= scores.max() - _CLEAR_GAIN))]
            works = scores.max() > _CLEAR_GAIN
        # A weak detector is confident of nothing, and its best boxes must do.
        best = max(found.scores.max(initial=0) for found in task.candidates(values))
        task = replace(task, confident=min(_CONFIDENT, float(best) / 2))
        if works or chosen != "auto":
            yield Guess(task, Confidence.SURE)
        else:
            yield Guess(task, max(task.head.confidence, Confidence.LIKELY) if labelled else task.head.confidence)

    @property
    def metric(self) -> Metric:
        return Metric.MAP50

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(90, 70)

    def candidates(self, outputs: Sequence[Array]) -> list[Found]:
        by_item = zip(*(outputs[index] for index in self.outputs), strict=True)
        return [self.head.reading.decode(dict(zip(self.outputs, own, strict=True))) for own in by_item]

    def detect(self, outputs: Sequence[Array], items: Items) -> list[Found]:
        return list(map(suppressed, self.candidates(outputs), items.frames))

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Matches]:
        truths = items.boxes if self.labelled else None
        if truths is None:
            truths = list(map(self._as_labels, self.detect(expected, items)))
        pairs = zip(self.detect(actual, items), truths, strict=True)
        return [match(found, truth) for found, truth in pairs if truth is not None]

    def _as_labels(self, found: Found) -> Boxes:
        found = found.take(np.flatnonzero(found.scores >= _NEARLY_CONFIDENT * self.confident))
        # A box in the padding has no area, so nothing could overlap it.
        is_required = (found.scores >= self.confident) & (found.corners[:, 2:] > found.corners[:, :2]).all(1)
        return Boxes(found.classes, found.corners, np.where(is_required, Standing.REQUIRED, Standing.OPTIONAL))

    def scorer(self, marks: Sequence[Matches]) -> Scorer:
        ranking = Ranking(marks)
        return lambda weights: mean_of_known(ranking.precisions(weights))

    def grain(self, marks: Sequence[Matches]) -> float:
        # One object of all that there are.
        return 100 * len(marks) / max(sum(len(mark.required) for mark in marks), 1)

    def other_figures(self, marks: Sequence[Matches]) -> dict[Metric, float]:
        ranking, once = Ranking(marks), np.ones((1, len(marks)))
        table = np.hstack([ranking.precisions(once, overlap) for overlap in range(len(OVERLAPS))])
        return {Metric.MAP: float(mean_of_known(table)[0])}

    def by_class(self, marks: Sequence[Matches]) -> dict[int, float]:
        ranking = Ranking(marks)
        return dict(zip(ranking.classes, ranking.precisions(np.ones((1, len(marks))))[0].tolist(), strict=True))

    def display(self, outputs: Sequence[Array], items: Items) -> Display:
        found = self.detect(outputs, items)[0]
        return Objects(*found.take(np.flatnonzero(found.scores >= self.confident)))

    def display_labels(self, items: Items) -> Display | None:
        truth = items.boxes[0] if items.boxes else None
        return None if truth is None else Objects(truth.corners, truth.classes)

    def share_misnamed(self, outputs: Sequence[Array], items: Items) -> float:
        """Of the labelled objects that a confident box lies on, those that none gives the label's class."""
        are_named: list[bool] = []
        for found, truth in zip(self.detect(outputs, items), items.boxes or (), strict=True):
            if truth is not None:
                is_confident = found.scores >= self.confident
                is_on = (overlaps(found.corners, truth.corners) >= OVERLAPS[0]) & is_confident[:, None]
                is_named = is_on & (found.classes[:, None] == truth.classes)
                are_named += is_named.any(0)[is_on.any(0)].tolist()
        return 1 - float(np.mean(are_named)) if len(are_named) >= _FEWEST_OBJECTS else 0.0

    @property
    def working_score(self) -> float:
        return 5

    def signs_of_sense(self, outputs: Sequence[Array], mirrored: Sequence[Array], items: Items) -> list[float]:
        """Each picture's best box is confident, lies about within it, and is found again in the mirror image."""
        strengths = []
        for candidates, again in zip(self.candidates(outputs), self.candidates(mirrored), strict=True):
            best = candidates.take(candidates.scores.argmax(0, keepdims=True))
            flipped = again.corners[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
            is_in_place = overlaps(Frame().clip(best.corners), Frame().clip(flipped))[0] > 0.5
            is_same = is_in_place & (again.classes == best.classes)
            # Inputs that are far too large saturate the scores, and blow the boxes up.
            is_within = np.abs(best.corners - 0.5).max() < 1
            strengths.append(is_within * best.scores[0] * again.scores[is_same].max(initial=0))
        return [float(np.mean(strengths))]

    def telling_values(self, outputs: Sequence[Array], items: Items) -> list[Array]:
        """The scores, and the boxes' sizes as far as their scores make them matter."""
        candidates = self.candidates(outputs)
        scores, corners = np.array([one.scores for one in candidates]), np.array([one.corners for one in candidates])
        return [scores, (corners[..., 2:] - corners[..., :2]).clip(0, 1) * scores[..., None]]
