"""Heads that give boxes in one output and scores in another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array, sigmoid, softmax
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.boxes import Found, from_centres
from qtquant.tasks.detection.head import BoxForm, BoxReader, Cells, Head, Size, Table, are_whole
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
    counts = [other for other in others if other.size == 1 and are_whole(other.values)][:1]

    def decode(reader: BoxReader, boxes: Array, classes: Array, scores: Array, *count: Array) -> Found:
        # The places past the count may hold anything.
        is_used = np.arange(scores.size) < (count[0].item() if count else scores.size)
        return Found(reader.corners(table.rows(boxes)), classes.ravel().astype(int), scores.ravel() * is_used)

    for classes, scores in permutations(lists, 2):
        if are_whole(classes.values) and within_unit(scores.values) and not are_whole(scores.values):
            readers = BoxReader.readings(table.values, size)
            if counts:
                readers.sort(key=lambda reader: reader.form is not BoxForm.CORNERS_Y_FIRST)
            outputs = tuple(output.index for output in (table.output, classes, scores, *counts))
            yield from (Head(("ssd", "boxes"), outputs, partial(decode, one), Confidence.SURE) for one in readers)


def _by_anchor(table: Table, scores: Output, size: Size) -> Iterator[Head]:
    """A box for each anchor or query, and its score for each class."""
    boxes = table.values
    count, width = boxes.shape[1:]

    def score_rows(values: Array) -> Array:
        return values.reshape(count, -1) if scores.shape[0] == count else values.reshape(-1, count).T

    def decode(corners: Callable[[Array], Array], rate: Callable[[Array], Array], boxes: Array, scores: Array) -> Found:
        return Found.of(corners(table.rows(boxes)[:, :4]), rate(score_rows(scores)))

    outputs, raters = (table.output.index, scores.index), _raters(np.array(list(map(score_rows, scores.values))))
    are_pixel_offsets = boxes[..., :2].mean() < min(size) / 8 and np.abs(boxes).max() > 4
    if are_pixel_offsets and (anchors := _mediapipe_anchors(size, count)):
        corners = partial(_from_anchors, anchors, size)
        yield Head(("ssd",), outputs, partial(decode, corners, raters[0]), Confidence.SURE)
    # Offsets from anchors that are not known cannot be placed. They lie on both sides of zero, and boxes do not.
    if width > 4 or np.mean(boxes < 0) > 0.25:
        return
    confidence = Confidence.POSSIBLE
    if count >= _FEWEST_BOXES:
        is_scored = scores.op in (Op.SOFTMAX, Op.LOGISTIC) or within_unit(scores.values)
        confidence = Confidence.SURE if is_scored and count > 10 * _FEWEST_BOXES else Confidence.LIKELY
    for reader in BoxReader.readings(boxes, size):
        for rater in raters:
            yield Head(("ssd", "boxes"), outputs, partial(decode, reader.corners, rater), confidence)


def _raters(scores: Array) -> list[Callable[[Array], Array]]:
    """Ways to get each class's probability from rows of such scores, the likeliest first."""
    are_probabilities = within_unit(scores)
    plain = np.asarray if are_probabilities else sigmoid
    shared = np.asarray if are_probabilities else softmax
    raters: list[Callable[[Array], Array]] = [plain]
    if scores.shape[2] == 1:
        return raters
    winners = scores.argmax(2)
    first_wins, last_wins = (np.mean(winners == column) > _BACKGROUND_SHARE for column in (0, scores.shape[2] - 1))
    # Under sigmoids, one real class may well be the likeliest nearly everywhere.
    competes = not are_probabilities or sums_to_one(scores)
    raters.insert(0 if first_wins and competes else 1, lambda rows: shared(rows)[:, 1:])
    raters.insert(0 if last_wins and competes else 2, lambda rows: shared(rows)[:, :-1])
    return raters


def _mediapipe_anchors(size: Size, count: int) -> Cells | None:
    levels = [(Cells.of(size, (stride,)), anchors) for stride, anchors in _MEDIAPIPE_ANCHORS.items()]
    places = np.vstack([cells.places.repeat(anchors, 0) for cells, anchors in levels])
    steps = np.vstack([cells.steps.repeat(anchors, 0) for cells, anchors in levels])
    return Cells(places, steps) if len(places) == count else None


def _from_anchors(anchors: Cells, size: Size, boxes: Array) -> Array:
    """From each centre's offset and each size, in pixels."""
    return from_centres((anchors.places + 0.5) * anchors.steps + boxes[:, :2] / size[::-1], boxes[:, 2:] / size[::-1])
