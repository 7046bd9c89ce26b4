"""Heads that put boxes and scores side by side in one output."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from qtquant.graph import Op
from qtquant.numerics.arrays import Array
from qtquant.recipe.task import HeadName
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.head import Head, Table, are_whole, decoded_forms, find_levels
from qtquant.tasks.detection.reading import BoxForm, Cells, Columns, Level, Reading, Size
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
    for form, extent in decoded_forms(values[..., :4], size):
        boxes, scores, classes = table.columns(0, 4), table.columns(4, 5), table.columns(5, 6)
        yield Head(
            ("boxes",), Reading(boxes=boxes, form=form, extent=extent, scores=scores, classes=classes), Confidence.SURE
        )


def _yolo(table: Table, values: Array, size: Size) -> Iterator[Head]:
    """Rows of a box, perhaps an objectness, and scores. Keypoints or a mask's weights may follow."""
    count, width = values.shape[1:]
    end = next((column for column in range(4, width) if not within_unit(values[..., column])), width)
    if end == 4:
        return
    boxes, cells = values[..., :4], find_levels(size, count)
    has_anchors = count % _YOLOV5_ANCHORS == 0 and bool(find_levels(size, count // _YOLOV5_ANCHORS))
    objectness_choices = [False]
    if end > 5:
        is_likely = has_anchors or (not table.transposed and _starts_with_objectness(values[..., 4:end]))
        objectness_choices = [is_likely, not is_likely]

    # Decoded boxes have no negative sizes, and their centres cross the image as their cells do.
    forms = decoded_forms(boxes, size)
    if cells:
        forms.insert(len(forms) if _follows_cells(boxes, Cells.of(cells)) else 0, (BoxForm.YOLOX, (1, 1)))
    confidence = Confidence.POSSIBLE
    if (cells or has_anchors) and count > width and table.output.op is not Op.LOGISTIC:
        confidence = Confidence.SURE
    elif table.output.op is Op.CONCATENATION and (count > width or cells):
        confidence = Confidence.LIKELY
    for (form, extent), has_objectness in product(forms, objectness_choices):
        reading = Reading(
            boxes=table.columns(0, 4),
            form=form,
            extent=extent,
            levels=cells if form is BoxForm.YOLOX else (),
            scores=table.columns(4 + has_objectness, end),
            objectness=table.columns(4, 5) if has_objectness else None,
        )
        yield Head(_yolo_names(form, has_objectness=has_objectness), reading, confidence)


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


def _yolo_names(form: BoxForm, *, has_objectness: bool) -> tuple[HeadName, ...]:
    if form is BoxForm.YOLOX:
        return ("yolox",)
    if form is not BoxForm.CENTRES:
        return ("boxes",)
    # A YOLOX that decodes its own boxes gives the same rows as a YOLOv5.
    return ("yolov5", "yolox") if has_objectness else ("yolov8", "boxes")


def _nanodet_plus(table: Table, values: Array, size: Size) -> Iterator[Head]:
    """Rows of scores, and then the logits of the sides."""
    levels = find_levels(size, values.shape[1])
    scores, logits = values[..., :-_NANODET_LOGITS], values[..., -_NANODET_LOGITS:]
    if not levels or not within_unit(scores) or within_unit(logits):
        return
    classes = scores.shape[-1]
    sides = table.columns(classes, classes + _NANODET_LOGITS)
    reading = Reading(boxes=sides, form=BoxForm.DISTANCES, levels=levels, centre=0.0, scores=table.columns(0, classes))
    yield Head(("nanodet",), reading, Confidence.SURE)


def _fastestdet(output: Output) -> Iterator[Head]:
    """One map, with an objectness, four raw numbers for the box, and a softmax of the classes in each cell."""
    values = output.values
    classes = values[..., 5:]
    is_softmax = classes.size and (sums_to_one(classes) or classes.min() > 0.99)
    if not is_softmax or not within_unit(values[..., 0]) or within_unit(values[..., 1:5]):
        return
    table = Columns((output.index,), values.shape[3], 5, values.shape[3])
    reading = Reading(
        boxes=table._replace(start=1, stop=5),
        form=BoxForm.FASTESTDET,
        levels=(Level.at(values.shape[1:3], 1),),
        scores=table,
        objectness=table._replace(start=0, stop=1),
        powers=(0.6, 0.4),
    )
    yield Head(("fastestdet",), reading, Confidence.SURE)
