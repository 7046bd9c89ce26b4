"""The boxes that a detector finds. Corners are rows of left, top, right and bottom, in fractions of the input."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qtquant.data.truth import Frame, areas
from qtquant.numerics.arrays import Array

# As detectors are scored on COCO: nearly every box counts, so that precision is known up to the highest recall.
_LEAST_SCORE, _MOST_OVERLAP, _MOST_BOXES = 0.001, 0.65, 100


class Found(NamedTuple):
    corners: Array
    classes: Array
    scores: Array

    @classmethod
    def of(cls, corners: Array, class_scores: Array) -> Found:
        """Each box counts for its best class."""
        return cls(corners, class_scores.argmax(1), class_scores.max(1))

    def take(self, indices: Array) -> Found:
        return Found(*(part[indices] for part in self))


def from_centres(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def intersections(these: Array, those: Array) -> Array:
    """With a row for each of these, and a column for each of those."""
    these, those = these[:, None], those[None]
    sides = np.minimum(these[..., 2:], those[..., 2:]) - np.maximum(these[..., :2], those[..., :2])
    return np.asarray(sides.clip(0).prod(-1))


def overlaps(these: Array, those: Array) -> Array:
    """Intersection over union, laid out as `intersections` is."""
    common = intersections(these, those)
    return np.asarray(common / np.maximum(areas(these)[:, None] + areas(those) - common, 1e-30))


def suppressed(candidates: Found, frame: Frame) -> Found:
    """The best first, cut to the picture, and without those that repeat a better one of their class."""
    likely = np.flatnonzero(candidates.scores > _LEAST_SCORE)
    found = candidates.take(likely[np.argsort(-candidates.scores[likely], kind="stable")])
    found = found._replace(corners=frame.clip(found.corners.astype(float)))
    is_open = np.ones(len(found.scores), bool)
    kept: list[int] = []
    while len(kept) < _MOST_BOXES and is_open.any():
        best = int(is_open.argmax())
        kept.append(best)
        rivals = np.flatnonzero(is_open & (found.classes == found.classes[best]))
        is_open[rivals] = overlaps(found.corners[best, None], found.corners[rivals])[0] <= _MOST_OVERLAP
        is_open[best] = False
    return found.take(np.array(kept, int))
