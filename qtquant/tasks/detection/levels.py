"""Heads that have their own outputs for each level of the pyramid, and leave all decoding to the caller."""

from collections.abc import Iterator, Sequence

from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.head import Head
from qtquant.tasks.detection.reading import BoxForm, Columns, Level, Reading, Size, Squash
from qtquant.tasks.evidence import Output, within_unit

_STRIDES = (8, 16, 32, 64)
# The widths and heights in pixels that YOLOv5 comes with, by stride.
_YOLOV5_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}
# NanoDet and PicoDet have eight logits for each side of a box, and YOLOv8 sixteen.
_NANODET_LOGITS, _YOLOV8_LOGITS = 32, 64


def level_heads(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    yield from _distances(outputs, size)
    yield from _anchored(outputs, size)


def _at_stride(outputs: Sequence[Output], size: Size, stride: int) -> list[Output]:
    """Those that have a row, or a place in a map, for each cell."""
    cells = Level.at(size, stride).boxes
    return [one for one in outputs if one.values.ndim > 2 and one.size == cells * one.values.shape[-1]]


def _distances(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    """At each level the scores, and the logits of each side's distance from the cell's centre."""
    strides, scores, sides = [], [], []
    for stride in _STRIDES:
        level = _at_stride(outputs, size, stride)
        logits = [one for one in level if one.values.shape[-1] in (_NANODET_LOGITS, _YOLOV8_LOGITS)]
        logits = [one for one in logits if not within_unit(one.values)]
        others = [one for one in level if not logits or one is not logits[0]]
        if logits and others:
            strides.append(stride)
            sides.append(logits[0])
            scores.append(max(others, key=lambda one: one.size))
    if len(strides) < 2 or any(len({one.values.shape[-1] for one in part}) > 1 for part in (scores, sides)):
        return
    reading = Reading(
        boxes=_stacked(sides),
        form=BoxForm.DISTANCES,
        levels=tuple(Level.at(size, stride) for stride in strides),
        scores=_stacked(scores),
        squash=_squash_for(scores),
    )
    is_nanodet = sides[0].values.shape[-1] == _NANODET_LOGITS
    yield Head(("nanodet",) if is_nanodet else ("yolov8",), reading, Confidence.SURE)


def _stacked(outputs: Sequence[Output]) -> Columns:
    width = outputs[0].values.shape[-1]
    return Columns(tuple(one.index for one in outputs), width, 0, width)


def _squash_for(scores: Sequence[Output]) -> Squash:
    return Squash.NONE if all(within_unit(one.values) for one in scores) else Squash.SIGMOID


def _anchored(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    """YOLOv5's three maps, cut off before its own decoding. Training may have chosen other anchors."""
    levels = []
    for stride in _YOLOV5_ANCHORS:
        cells = Level.at(size, stride).boxes
        maps = [one for one in _at_stride(outputs, size, stride) if one.values.shape[-1] % 3 == 0]
        stacks = [one for one in outputs if one.values.ndim == 5 and one.size == 3 * cells * one.values.shape[-1]]
        levels += [one for one in (*maps, *stacks) if one.size >= 3 * 6 * cells][:1]
    if len(levels) < len(_YOLOV5_ANCHORS):
        return
    grids: list[Level] = []
    for output, (stride, pixels) in zip(levels, _YOLOV5_ANCHORS.items(), strict=True):
        anchors = tuple((width / size[1], height / size[0]) for width, height in pixels)
        # A stack has a whole grid for each anchor, and a map has all three in each cell.
        groups = [(anchor,) for anchor in anchors] if output.values.ndim == 5 else [anchors]
        grids += [Level.at(size, stride)._replace(anchors=group) for group in groups]
    widths = {
        one.size // (3 * Level.at(size, stride).boxes) for one, stride in zip(levels, _YOLOV5_ANCHORS, strict=True)
    }
    if len(widths) > 1:
        return
    (width,) = widths
    table = Columns(tuple(level.index for level in levels), width, 5, width)
    reading = Reading(
        boxes=table._replace(start=0, stop=4),
        form=BoxForm.YOLOV5,
        levels=tuple(grids),
        scores=table,
        squash=_squash_for(levels),
        objectness=table._replace(start=4, stop=5),
    )
    yield Head(("yolov5",), reading, Confidence.LIKELY)
