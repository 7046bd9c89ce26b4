"""Heads that have their own outputs for each level of the pyramid, and leave all decoding to the caller."""

from collections.abc import Iterator, Sequence

import numpy as np

from qtquant.numerics.arrays import Array, sigmoid
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection.boxes import Found, from_centres
from qtquant.tasks.detection.head import Cells, Head, Size, around_cells, cell_count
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
    cells = cell_count(size, stride)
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
    cells, are_logits = Cells.of(size, tuple(strides)), not all(within_unit(one.values) for one in scores)

    def decode(*values: Array) -> Found:
        rows = [level.reshape(-1, level.shape[-1]) for level in values]
        class_scores = np.vstack(rows[: len(strides)])
        corners = around_cells(np.vstack(rows[len(strides) :]), cells, centre=0.5)
        return Found.of(corners, sigmoid(class_scores) if are_logits else class_scores)

    is_nanodet = sides[0].values.shape[-1] == _NANODET_LOGITS
    indices = tuple(one.index for one in (*scores, *sides))
    yield Head(("nanodet",) if is_nanodet else ("yolov8",), indices, decode, Confidence.SURE)


def _anchored(outputs: Sequence[Output], size: Size) -> Iterator[Head]:
    """YOLOv5's three maps, cut off before its own decoding. Training may have chosen other anchors."""
    levels = []
    for stride in _YOLOV5_ANCHORS:
        cells = cell_count(size, stride)
        maps = [one for one in _at_stride(outputs, size, stride) if one.values.shape[-1] % 3 == 0]
        stacks = [one for one in outputs if one.values.ndim == 5 and one.size == 3 * cells * one.values.shape[-1]]
        levels += [one for one in (*maps, *stacks) if one.size >= 3 * 6 * cells][:1]
    if len(levels) < len(_YOLOV5_ANCHORS):
        return
    are_logits = not all(within_unit(level.values) for level in levels)

    def decode(*values: Array) -> Found:
        corners, scores = [], []
        for level, (stride, anchors) in zip(values, _YOLOV5_ANCHORS.items(), strict=True):
            cells, count = Cells.of(size, (stride,)), cell_count(size, stride)
            by_anchor = level.reshape(3, count, -1) if level.ndim == 4 else level.reshape(count, 3, -1).swapaxes(0, 1)
            for rows, anchor in zip(sigmoid(by_anchor) if are_logits else by_anchor, anchors, strict=True):
                centres = (cells.places + 2 * rows[:, :2] - 0.5) * cells.steps
                corners.append(from_centres(centres, np.square(2 * rows[:, 2:4]) * anchor / size[::-1]))
                scores.append(rows[:, 4:5] * rows[:, 5:])
        return Found.of(np.vstack(corners), np.vstack(scores))

    yield Head(("yolov5",), tuple(level.index for level in levels), decode, Confidence.LIKELY)
