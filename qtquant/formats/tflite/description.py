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
    """A field of one byte. A plain `int` is written as four."""


class _Table(NamedTuple):
    # By field number. None leaves one out.
    fields: Mapping[int, Any]


# The numbers of the fields that are written, by table.
_FIELD_NUMBERS = {
    "ModelMetadata": {"name": 0, "subgraph_metadata": 3, "min_parser_version": 7},
    "SubGraphMetadata": {"input_tensor_metadata": 2, "output_tensor_metadata": 3, "custom_metadata": 9},
    "CustomMetadata": {"name": 0, "data": 1},
    "ImageSegmenterOptions": {"activation": 0, "min_parser_version": 1},
    "TensorMetadata": {"name": 0, "content": 3, "process_units": 4, "associated_files": 6},
    "Content": {"content_properties_type": 0, "content_properties": 1, "range": 2},
    "FeatureProperties": {},
    "ImageProperties": {"color_space": 0},
    "BoundingBoxProperties": {"index": 0, "type": 1, "coordinate_type": 2},
    "ValueRange": {"min": 0, "max": 1},
    "ProcessUnit": {"options_type": 0, "options": 1},
    "NormalizationOptions": {"mean": 0, "std": 1},
    "AssociatedFile": {"name": 0, "type": 2},
}
# Values of the schema's enumerations.
_RGB = _Byte(1)
_GREY = _Byte(2)
_BOUNDARIES = _Byte(1)
_FRACTIONS = _Byte(0)
_NORMALIZATION = _Byte(1)


def description_bytes(
    inputs: Sequence[TensorDescription], outputs: Sequence[TensorDescription], *, segmenter_sigmoid: bool | None = None
) -> bytes:
    """For a segmenter, `segmenter_sigmoid` says whether its outputs still need one."""
    custom = None
    if segmenter_sigmoid is not None:
        options = _table("ImageSegmenterOptions", activation=_Byte(segmenter_sigmoid), min_parser_version="1.0.0")
        data = np.frombuffer(_finished(options, b"V001"), np.uint8)
        custom = [_table("CustomMetadata", name="SEGMENTER_METADATA", data=data)]
    graph = _table(
        "SubGraphMetadata",
        input_tensor_metadata=list(map(_tensor, inputs)),
        output_tensor_metadata=list(map(_tensor, outputs)),
        custom_metadata=custom,
    )
    version = "1.5.0" if custom else "1.0.0"
    model = _table("ModelMetadata", name="qtquant", subgraph_metadata=[graph], min_parser_version=version)
    return _finished(model, b"M001")


def _table(kind: str, **fields: Any) -> _Table:
    return _Table({_FIELD_NUMBERS[kind][name]: value for name, value in fields.items()})


def _tensor(tensor: TensorDescription) -> _Table:
    units = files = None
    if tensor.normalization:
        mean, std = (np.array(values, np.float32) for values in tensor.normalization)
        options = _table("NormalizationOptions", mean=mean, std=std)
        units = [_table("ProcessUnit", options_type=_NORMALIZATION, options=options)]
    if tensor.labels:
        file_name, kind = tensor.labels
        files = [_table("AssociatedFile", name=file_name, type=_Byte(kind))]
    return _table(
        "TensorMetadata", name=tensor.name, content=_content(tensor), process_units=units, associated_files=files
    )


def _content(tensor: TensorDescription) -> _Table:
    if tensor.content is Content.IMAGE:
        properties = _table("ImageProperties", color_space=_RGB if tensor.is_colour else _GREY)
    elif tensor.content is Content.BOXES:
        columns = np.array(tensor.box_columns, np.uint32)
        properties = _table("BoundingBoxProperties", index=columns, type=_BOUNDARIES, coordinate_type=_FRACTIONS)
    else:
        properties = _table("FeatureProperties")
    axes = _table("ValueRange", min=tensor.axes[0], max=tensor.axes[1]) if tensor.axes else None
    return _table("Content", content_properties_type=_Byte(tensor.content), content_properties=properties, range=axes)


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
        elif isinstance(field, _Byte):
            builder.PrependInt8Slot(number, field, 0)
        else:
            builder.PrependInt32Slot(number, field, 0)
    return int(builder.EndObject())
