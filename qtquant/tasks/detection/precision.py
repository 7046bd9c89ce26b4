"""Average precision, as COCO defines it but for ties."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from qtquant.data.truth import Boxes, Standing, areas
from qtquant.numerics.arrays import Array, ratio
from qtquant.tasks.detection.boxes import Found, intersections, overlaps

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


class _Outcome(IntEnum):
    WRONG = 0
    RIGHT = 1
    # It lies on an optional object or in a crowd.
    IGNORED = 2


class Matches(NamedTuple):
    """What became of the boxes that were found in one picture."""

    classes: Array
    scores: Array
    # A row for each box, and a column for each of OVERLAPS.
    outcomes: Array
    # The class of each object that was to be found.
    required: Array


def match(found: Found, truth: Boxes) -> Matches:
    """Each box in turn, the best first, claims the free object of its class that it overlaps most."""
    shares = overlaps(found.corners, truth.corners)
    is_crowd, is_required = truth.standings == Standing.CROWD, truth.standings == Standing.REQUIRED
    within = intersections(found.corners, truth.corners[is_crowd])
    shares[:, is_crowd] = within / np.maximum(areas(found.corners), 1e-30)[:, None]
    shares *= found.classes[:, None] == truth.classes

    is_ignored = shares[:, ~is_required].max(1, initial=0)[:, None] >= OVERLAPS
    outcomes = np.where(is_ignored, _Outcome.IGNORED, _Outcome.WRONG).astype(np.int8)
    shares = shares[:, is_required]
    is_free = np.ones((len(OVERLAPS), shares.shape[1]), bool)
    for box in np.flatnonzero(shares.max(1, initial=0) >= OVERLAPS[0]):
        on_offer = shares[box] * is_free
        (claims,) = np.nonzero(on_offer.max(1) >= OVERLAPS)
        outcomes[box, claims] = _Outcome.RIGHT
        is_free[claims, on_offer[claims].argmax(1)] = False
    return Matches(found.classes, found.scores, outcomes, truth.classes[is_required])


class Ranking:
    """All pictures' boxes by class, the best first."""

    def __init__(self, pictures: Sequence[Matches]) -> None:
        classes, self._scores, self._outcomes, required = map(np.concatenate, zip(*pictures, strict=True))
        self._pictures = np.repeat(np.arange(len(pictures)), [len(picture.scores) for picture in pictures])
        owners = np.repeat(np.arange(len(pictures)), [len(picture.required) for picture in pictures])
        order = np.argsort(-self._scores, kind="stable")
        self.classes: list[int] = np.unique(required).tolist()
        self._boxes = [order[classes[order] == label] for label in self.classes]
        self._owners = [owners[required == label] for label in self.classes]

    def precisions(self, weights: Array, overlap: int = 0) -> Array:
        """In percent, with a column for each class, at that one of OVERLAPS. `weights` count the pictures."""
        table = np.empty((len(weights), len(self.classes)))
        for column, (boxes, owners) in enumerate(zip(self._boxes, self._owners, strict=True)):
            boxes = boxes[self._outcomes[boxes, overlap] != _Outcome.IGNORED]
            is_right = self._outcomes[boxes, overlap] == _Outcome.RIGHT
            counts, objects = weights[:, self._pictures[boxes]], weights[:, owners].sum(1)
            table[:, column] = _average_precision(counts, self._scores[boxes], is_right, objects)
        return 100 * table


def _average_precision(counts: Array, scores: Array, is_right: Array, objects: Array) -> Array:
    """`counts` has a row for each way to count the boxes, and `objects` the number to find in each. NaN for none."""
    # Quantized scores tie often. No threshold parts such boxes, so they count together, whatever the files' order.
    ends = np.unique(np.searchsorted(-scores, -scores[is_right], side="right") - 1)
    right, seen = (counts * is_right).cumsum(1)[:, ends], counts.cumsum(1)[:, ends]
    precision = right / np.maximum(seen, 1)
    best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = np.searchsorted(_RECALLS, right / np.maximum(objects, 1)[:, None], side="right")
    area = (best_from_here * np.diff(reached, prepend=0)).sum(1)
    return ratio(area, len(_RECALLS) * (objects > 0))
