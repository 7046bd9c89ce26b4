"""Heads that put boxes and scores side by side in one output."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array, sigmoid
from qtquant.recipe.task import HeadName
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.boxes import Found, from_centres
from qtquant.tasks.detection.head import (
    BoxForm,
    BoxReader,
    Cells,
    Head,
    Size,
    Table,
    are_whole,
    around_cells,
    bounded_exp,
    find_cells,
)
from qtquant.tasks.evidence import Output, sums_to_one, within_unit

_YOLOV5_ANCHORS = 3
# NanoDet has eight logits for each of a box's four sides.
_NANODET_LOGITS = 32
# A score that marks an object, and one that a box without any typically stays under.
_HIGH_SCORE, _LOW_SCORE = 0.3, 0.03


def joined_heads(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    for output in outputs:
        if output.values.ndim == 4:
            yield from _fastestdet(output)
        for table in Table.readings(output):
            values = table.values
            if values.shape[2] > 4 and not output.is_distribution:
                yield from _finished(table, values, size)
                yield from _nanodet_plus(table, values, size)
                yield from _yolo(table, values, size)


def _finished(table: Table, values: Array, size: Size) -> Iterator[Head]:
    """Rows of box, score and class, from a model that picks its own best boxes."""
    if values.shape[2] != 6 or not within_unit(values[..., 4]) or not are_whole(values[..., 5]):
        return

    def decode(reader: BoxReader, values: Array) -> Found:
        rows = table.rows(values)
        return Found(reader.corners(rows[:, :4]), rows[:, 5].astype(int), rows[:, 4])

    for reader in BoxReader.readings(values[..., :4], size):
        yield Head(("boxes",), (table.output.index,), partial(decode, reader), Confidence.SURE)


def _yolo(table: Table, values: Array, size: Size) -> Iterator[Head]:
    """Rows of a box, perhaps an objectness, and scores. Keypoints or a mask's weights may follow."""
    count, width = values.shape[1:]
    end = next((column for column in range(4, width) if not within_unit(values[..., column])), width)
    if end == 4:
        return
    boxes, cells = values[..., :4], find_cells(size, count)
    has_anchors = count % _YOLOV5_ANCHORS == 0 and find_cells(size, count // _YOLOV5_ANCHORS) is not None
    objectness_choices = [False]
    if end > 5:
        is_likely = has_anchors or (not table.transposed and _starts_with_objectness(values[..., 4:end]))
        objectness_choices = [is_likely, not is_likely]

    def decode(reader: BoxReader | Cells, has_objectness: bool, values: Array) -> Found:
        rows = table.rows(values)
        scores = rows[:, 4:5] * rows[:, 5:end] if has_objectness else rows[:, 4:end]
        if isinstance(reader, BoxReader):
            return Found.of(reader.corners(rows[:, :4]), scores)
        centres = (reader.places + rows[:, :2]) * reader.steps
        return Found.of(from_centres(centres, bounded_exp(rows[:, 2:4]) * reader.steps), scores)

    # Decoded boxes have no negative sizes, and their centres cross the image as their cells do.
    readers: list[BoxReader | Cells] = [*BoxReader.readings(boxes, size)]
    is_raw = cells is not None and not _follows_cells(boxes, cells)
    if cells:
        readers.insert(0 if is_raw else len(readers), cells)
    confidence = Confidence.POSSIBLE
    if (cells or has_anchors) and count > width and table.output.op is not Op.LOGISTIC:
        confidence = Confidence.SURE
    elif table.output.op is Op.CONCATENATION and (count > width or cells):
        confidence = Confidence.LIKELY
    for reader, has_objectness in product(readers, objectness_choices):
        names = _yolo_names(reader, has_objectness=has_objectness)
        yield Head(names, (table.output.index,), partial(decode, reader, has_objectness), confidence)


def _starts_with_objectness(scores: Array) -> bool:
    """Where an objectness is high, so is some class. Where a class is high, the others are low."""
    first, best_other = scores[..., 0], scores[..., 1:].max(2)
    if first.min() > 0.99:
        return True
    if first.max() > _HIGH_SCORE:
        return bool(np.median(best_other[first > _HIGH_SCORE]) > _HIGH_SCORE)
    # Training leaves the classes of an empty box free only if an objectness silences it.
    return bool(np.median(best_other) > _LOW_SCORE)


def _follows_cells(boxes: Array, cells: Cells) -> bool:
    across, cell_across = boxes[..., 0].mean(0), cells.places[:, 0] * cells.steps[:, 0]
    return bool(across.std() and cell_across.std() and np.corrcoef(across, cell_across)[0, 1] > 0.8)


def _yolo_names(reader: BoxReader | Cells, *, has_objectness: bool) -> tuple[HeadName, ...]:
    if isinstance(reader, Cells):
        return ("yolox",)
    if reader.form is not BoxForm.CENTRES:
        return ("boxes",)
    # A YOLOX that decodes its own boxes gives the same rows as a YOLOv5.
    return ("yolov5", "yolox") if has_objectness else ("yolov8", "boxes")


def _nanodet_plus(table: Table, values: Array, size: Size) -> Iterator[Head]:
    """Rows of scores, and then the logits of the sides."""
    cells = find_cells(size, values.shape[1])
    scores, logits = values[..., :-_NANODET_LOGITS], values[..., -_NANODET_LOGITS:]
    if cells is None or not within_unit(scores) or within_unit(logits):
        return

    def decode(values: Array) -> Found:
        rows = table.rows(values)
        return Found.of(around_cells(rows[:, -_NANODET_LOGITS:], cells, centre=0), rows[:, :-_NANODET_LOGITS])

    yield Head(("nanodet",), (table.output.index,), decode, Confidence.SURE)


def _fastestdet(output: Output) -> Iterator[Head]:
    """One map, with an objectness, four raw numbers for the box, and a softmax of the classes in each cell."""
    values = output.values
    classes = values[..., 5:]
    is_softmax = classes.size and (sums_to_one(classes) or classes.min() > 0.99)
    if not is_softmax or not within_unit(values[..., 0]) or within_unit(values[..., 1:5]):
        return
    height, width = values.shape[1:3]
    cells = Cells.of((height, width), (1,))

    def decode(values: Array) -> Found:
        rows = values.reshape(height * width, -1)
        corners = from_centres((cells.places + np.tanh(rows[:, 1:3])) * cells.steps, sigmoid(rows[:, 3:5]))
        return Found.of(corners, rows[:, :1].clip(0) ** 0.6 * rows[:, 5:].clip(0) ** 0.4)

    yield Head(("fastestdet",), (output.index,), decode, Confidence.SURE)
