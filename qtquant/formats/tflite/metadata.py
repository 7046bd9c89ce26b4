"""What the TFLite Support library's metadata says of a model's inputs and classes."""

import struct

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from qtquant.graph import Model

# Field numbers in metadata_schema.fbs.
_SUBGRAPHS, _INPUT_TENSORS, _PROCESS_UNITS, _OPTIONS_TYPE, _OPTIONS, _MEAN, _STD = 3, 2, 4, 0, 1, 0, 1
_NORMALIZATION = 1
_MOST_ENTRIES = 64


def _field(table: Table, number: int) -> int:
    return int(table.Offset(4 + 2 * number))


def _tables(table: Table, number: int) -> list[Table]:
    offset = _field(table, number)
    count = min(table.VectorLen(offset), _MOST_ENTRIES) if offset else 0
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index)) for index in range(count)]


def normalization(model: Model, position: int) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """The mean and std of one of the first graph's inputs. Metadata that is absent or damaged says nothing."""
    content = model.metadata.get("TFLITE_METADATA", b"")
    try:
        root = Table(content, encode.Get(packer.uoffset, content, 0))
        for unit in _tables(_tables(_tables(root, _SUBGRAPHS)[0], _INPUT_TENSORS)[position], _PROCESS_UNITS):
            if _field(unit, _OPTIONS_TYPE) and content[unit.Pos + _field(unit, _OPTIONS_TYPE)] == _NORMALIZATION:
                options = Table(content, unit.Indirect(unit.Pos + _field(unit, _OPTIONS)))
                mean, std = (
                    options.GetVectorAsNumpy(number_types.Float32Flags, _field(options, n)) for n in (_MEAN, _STD)
                )
                usable = mean.size and std.size and std.all() and np.isfinite([*mean, *std]).all()
                return (tuple(mean.tolist()), tuple(std.tolist())) if usable else None
    except (struct.error, IndexError, TypeError, ValueError):
        return None
    return None


def class_names(model: Model) -> dict[int, str]:
    """From an attached text file that has a line for each value of the model's one output."""
    classes = model.main.tensors[model.main.outputs[0]].shape[-1:] if len(model.main.outputs) == 1 else ()
    for content in model.attachments.values():
        lines = content.decode("utf-8-sig", "replace").strip().splitlines()
        if (len(lines),) == classes:
            return dict(enumerate(map(str.strip, lines)))
    return {}
