"""What the TFLite Support library's metadata says of a model's inputs and classes."""

import json
import struct
from dataclasses import replace

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from qtquant.graph import Model
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import CONVENTIONS, Convention

METADATA_NAME = "TFLITE_METADATA"
# It holds the convention of the model that a file was made from, where the file takes `PIXELS` and applies that itself.
_FOLDED_NAME = "qtquant_folded_convention"
PIXELS = CONVENTIONS["symmetric"]
# Field numbers in metadata_schema.fbs, each named after its table.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUT_TENSORS = 2
_TENSOR_PROCESS_UNITS = 4
_UNIT_OPTIONS_TYPE = 0
_UNIT_OPTIONS = 1
_NORMALIZATION_MEAN = 0
_NORMALIZATION_STD = 1
# The type of a unit's options that stands for NormalizationOptions.
_NORMALIZATION_TYPE = 1
# A damaged list can claim any length.
_MOST_ENTRIES = 64


def normalization(model: Model, position: int) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """The mean and std of one of the first graph's inputs. None if the metadata is absent, damaged or lacks them."""
    try:
        options = _normalization_options(model.metadata.get(METADATA_NAME, b""), position)
        if options is None:
            return None
        mean = _floats(options, _NORMALIZATION_MEAN)
        std = _floats(options, _NORMALIZATION_STD)
    except (struct.error, IndexError, TypeError, ValueError):
        return None
    if not mean or not std or 0 in std or not np.isfinite(mean + std).all():
        return None
    return mean, std


def with_folded_convention(model: Model, convention: Convention) -> Model:
    return replace(model, metadata={**model.metadata, _FOLDED_NAME: json.dumps(convention).encode()})


def normalizes_itself(model: Model) -> bool:
    """Whether it takes `PIXELS`, and its first operators turn them into what it was trained on."""
    return _FOLDED_NAME in model.metadata


def takes_other_pixels(model: Model, source: Model) -> bool:
    """Whether the model takes `PIXELS` where its source takes another convention."""
    return normalizes_itself(model) and not normalizes_itself(source)


def as_its_pixels(model: Model, values: Array) -> Array:
    """Converts images from the convention of the model's source to `PIXELS`, which the model itself takes."""
    mean, std, bgr = json.loads(model.metadata[_FOLDED_NAME])
    pixels = np.flip(values * std + mean, -1) if bgr else values * std + mean
    return np.asarray((pixels - PIXELS.mean) / PIXELS.std, np.float32)


def class_names(model: Model) -> dict[int, str]:
    """Names by class index, from an attached text file that has a line for each value of the model's one output."""
    graph = model.main
    if len(graph.outputs) != 1:
        return {}
    shape = graph.tensors[graph.outputs[0]].shape
    for content in model.attachments.values():
        lines = content.decode("utf-8-sig", "replace").strip().splitlines()
        if shape and len(lines) == shape[-1]:
            # A single value is the score of class 1, against all else.
            return {index: line.strip() for index, line in enumerate(lines, start=int(len(lines) == 1))}
    return {}


def _normalization_options(content: bytes, position: int) -> Table | None:
    root = Table(content, encode.Get(packer.uoffset, content, 0))
    subgraph = _tables(root, _MODEL_SUBGRAPHS)[0]
    tensor = _tables(subgraph, _SUBGRAPH_INPUT_TENSORS)[position]
    for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
        type_offset = _field_offset(unit, _UNIT_OPTIONS_TYPE)
        if type_offset and content[unit.Pos + type_offset] == _NORMALIZATION_TYPE:
            return Table(content, unit.Indirect(unit.Pos + _field_offset(unit, _UNIT_OPTIONS)))
    return None


def _field_offset(table: Table, field: int) -> int:
    """Where the field lies within the table, or 0 if it is absent."""
    # A vtable holds two sizes and then an offset for each field, all of two bytes.
    return int(table.Offset(4 + 2 * field))


def _tables(table: Table, field: int) -> list[Table]:
    offset = _field_offset(table, field)
    if not offset:
        return []
    count = min(table.VectorLen(offset), _MOST_ENTRIES)
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index)) for index in range(count)]


def _floats(table: Table, field: int) -> tuple[float, ...]:
    offset = _field_offset(table, field)
    return tuple(table.GetVectorAsNumpy(number_types.Float32Flags, offset).tolist()) if offset else ()
