"""Writing the metadata that MediaPipe Tasks and the Task library read. Field numbers are `metadata_schema.fbs`'s."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import Builder


class Content(IntEnum):
    FEATURES = 1
    IMAGE = 2
    BOXES = 3


class LabelKind(IntEnum):
    # A label for each place along the last axis, or for each value that the tensor may hold.
    BY_PLACE = 2
    BY_VALUE = 3


@dataclass(frozen=True, kw_only=True)
class TensorDescription:
    name: str
    content: Content = Content.FEATURES
    is_colour: bool = False
    # The mean and the std.
    normalization: tuple[Sequence[float], Sequence[float]] | None = None
    # The name of an attachment.
    labels: tuple[str, LabelKind] | None = None
    # For boxes: the columns of left, top, right and bottom, which are fractions of the image.
    box_columns: Sequence[int] = ()
    # The first and last axis that the content spans.
    axes: tuple[int, int] | None = None


class _Byte(int):
    """Any other number takes four."""


class _Table(NamedTuple):
    # By number. None leaves one out.
    fields: Mapping[int, Any]


_RGB, _GREY, _BOUNDARIES, _FRACTIONS, _NORMALIZATION = map(_Byte, (1, 2, 1, 0, 1))


def description_bytes(
    inputs: Sequence[TensorDescription], outputs: Sequence[TensorDescription], *, segmenter_sigmoid: bool | None = None
) -> bytes:
    """For a segmenter, `segmenter_sigmoid` says whether its outputs still need one."""
    custom = None
    if segmenter_sigmoid is not None:
        options = _finished(_Table({0: _Byte(segmenter_sigmoid), 1: "1.0.0"}), b"V001")
        custom = [_Table({0: "SEGMENTER_METADATA", 1: np.frombuffer(options, np.uint8)})]
    graph = _Table({2: list(map(_tensor, inputs)), 3: list(map(_tensor, outputs)), 9: custom})
    return _finished(_Table({0: "qtquant", 3: [graph], 7: "1.5.0" if custom else "1.0.0"}), b"M001")


def _tensor(tensor: TensorDescription) -> _Table:
    properties = _Table({})
    if tensor.content is Content.IMAGE:
        properties = _Table({0: _RGB if tensor.is_colour else _GREY})
    elif tensor.content is Content.BOXES:
        properties = _Table({0: np.array(tensor.box_columns, np.uint32), 1: _BOUNDARIES, 2: _FRACTIONS})
    axes = _Table(dict(enumerate(tensor.axes))) if tensor.axes else None
    units = files = None
    if tensor.normalization:
        mean, std = (np.array(values, np.float32) for values in tensor.normalization)
        units = [_Table({0: _NORMALIZATION, 1: _Table({0: mean, 1: std})})]
    if tensor.labels:
        files = [_Table({0: tensor.labels[0], 2: _Byte(tensor.labels[1])})]
    return _Table({0: tensor.name, 3: _Table({0: _Byte(tensor.content), 1: properties, 2: axes}), 4: units, 6: files})


def _finished(root: _Table, identifier: bytes) -> bytes:
    builder = Builder(0)
    builder.Finish(_offset_of(root, builder), identifier)
    return bytes(builder.Output())


def _offset_of(value: _Table | list[_Table] | str | np.ndarray, builder: Builder) -> int:
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        # Nested flatbuffers must be aligned as whole ones are.
        builder.Prep(16, value.nbytes)
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, list):
        offsets = [_offset_of(table, builder) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
    fields = {number: field for number, field in value.fields.items() if field is not None}
    children = {number: _offset_of(field, builder) for number, field in fields.items() if not isinstance(field, int)}
    builder.StartObject(max(fields, default=0) + 1)
    for number, field in fields.items():
        if number in children:
            builder.PrependUOffsetTRelativeSlot(number, children[number], 0)
        else:
            (builder.PrependInt8Slot if isinstance(field, _Byte) else builder.PrependInt32Slot)(number, field, 0)
    return int(builder.EndObject())
