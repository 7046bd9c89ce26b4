"""Heads that give boxes in one output and scores in another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.head import Head, Table, are_whole, decoded_forms
from qtquant.tasks.detection.reading import BoxForm, Columns, Level, Reading, Size, Squash
from qtquant.tasks.evidence import Output, sums_to_one, within_unit

# MediaPipe's face and palm detectors have this many anchors in each cell, by stride.
_MEDIAPIPE_ANCHORS = {8: 2, 16: 6}
# The class that is the likeliest in this share of all boxes is the background.
_BACKGROUND_SHARE = 0.6
_FEWEST_BOXES = 8


def separate_heads(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    for boxes in outputs:
        for table in Table.readings(boxes):
            count, width = table.values.shape[1:]
            others = [other for other in outputs if other is not boxes]
            if width == 4:
                yield from _finished(table, [other for other in others if other.shape == (count,)], others, size)
            for scores in others:
                if count in scores.shape and len(scores.shape) <= 2 and width >= 4:
                    yield from _by_anchor(table, scores, size)


def _finished(table: Table, lists: Sequence[Output], others: Sequence[Output], size: Size) -> Iterator[Head]:
    """Boxes with a class and a score each, and perhaps their number, as TFLite's post-processing gives them."""
    count_output = next((other.index for other in others if other.size == 1 and are_whole(other.values)), None)
    for classes, scores in permutations(lists, 2):
        if are_whole(classes.values) and within_unit(scores.values) and not are_whole(scores.values):
            forms = decoded_forms(table.values, size)
            if count_output is not None:
                forms.sort(key=lambda pair: pair[0] is not BoxForm.CORNERS_Y_FIRST)
            for form, extent in forms:
                reading = Reading(
                    boxes=table.columns(0, 4),
                    form=form,
                    extent=extent,
                    scores=Columns((scores.index,), 1, 0, 1),
                    classes=Columns((classes.index,), 1, 0, 1),
                    count_output=count_output,
                )
                yield Head(("ssd", "boxes"), reading, Confidence.SURE)


def _by_anchor(table: Table, scores: Output, size: Size) -> Iterator[Head]:
    """A box for each anchor or query, and its score for each class."""
    boxes = table.values
    count, width = boxes.shape[1:]
    classes = scores.size // count
    columns = Columns((scores.index,), classes, 0, classes, transposed=scores.shape[0] != count)
    ratings = _ratings(np.array([columns.of({scores.index: values}) for values in scores.values]))
    rated = [
        Reading(boxes=table.columns(0, 4), form=BoxForm.OFFSETS, scores=columns, squash=squash, background=background)
        for squash, background in ratings
    ]
    are_pixel_offsets = boxes[..., :2].mean() < min(size) / 8 and np.abs(boxes).max() > 4
    levels = tuple(
        Level.at(size, stride)._replace(anchors=((0.0, 0.0),) * each) for stride, each in _MEDIAPIPE_ANCHORS.items()
    )
    if are_pixel_offsets and sum(level.boxes for level in levels) == count:
        yield Head(("ssd",), replace(rated[0], levels=levels, extent=size[::-1]), Confidence.SURE)
    # Offsets from anchors that are not known cannot be placed. They lie on both sides of zero, and boxes do not.
    if width > 4 or np.mean(boxes < 0) > 0.25:
        return
    confidence = Confidence.POSSIBLE
    if count >= _FEWEST_BOXES:
        is_scored = scores.op in (Op.SOFTMAX, Op.LOGISTIC) or within_unit(scores.values)
        confidence = Confidence.SURE if is_scored and count > 10 * _FEWEST_BOXES else Confidence.LIKELY
    for (form, extent), reading in product(decoded_forms(boxes, size), rated):
        yield Head(("ssd", "boxes"), replace(reading, form=form, extent=extent), confidence)


def _ratings(scores: Array) -> list[tuple[Squash, int | None]]:
    """Ways to get each class's probability from rows of such scores, each with its background. The likeliest first."""
    are_probabilities = within_unit(scores)
    ratings: list[tuple[Squash, int | None]] = [(Squash.NONE if are_probabilities else Squash.SIGMOID, None)]
    if scores.shape[2] == 1:
        return ratings
    winners = scores.argmax(2)
    first_wins, last_wins = (np.mean(winners == column) > _BACKGROUND_SHARE for column in (0, scores.shape[2] - 1))
    # Under sigmoids, one real class may well be the likeliest nearly everywhere.
    competes = not are_probabilities or sums_to_one(scores)
    shared = Squash.NONE if are_probabilities else Squash.SOFTMAX
    ratings.insert(0 if first_wins and competes else 1, (shared, 0))
    ratings.insert(0 if last_wins and competes else 2, (shared, -1))
    return ratings
