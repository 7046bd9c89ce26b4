"""Reading an ONNX file, with the weights that lie beside it."""

import math
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from qtquant.errors import ModelError
from qtquant.formats import limits
from qtquant.importers.onnx.graphs import all_tensors, nodes_of_model
from qtquant.wording import size_text


@dataclass(frozen=True)
class OnnxFile:
    # With all its weights in it.
    proto: ModelProto
    # The other files that they came from.
    companions: tuple[Path, ...]


@dataclass(frozen=True)
class _Stretch:
    """Where a tensor's bytes lie."""

    file: Path
    offset: int
    length: int


def read_onnx(path: Path) -> OnnxFile:
    try:
        proto = ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise ModelError(f"{path}: the ONNX file is truncated or damaged", str(error)) from error
    # The list of operator sets comes last, so a file that is cut off after its graph lacks it.
    if not (proto.graph.output and proto.opset_import) or _has_broken_names(proto):
        raise ModelError(f"{path}: the ONNX file is truncated or damaged")
    if sum(1 for _ in nodes_of_model(proto)) > limits.NODES:
        raise ModelError(f"{path}: has more than the limit of {limits.NODES:,} operators")
    outside = [tensor for tensor in all_tensors(proto) if tensor.data_location == TensorProto.EXTERNAL]
    stretches = [_stretch_of(tensor, path) for tensor in outside]
    if (size := path.stat().st_size + sum(stretch.length for stretch in stretches)) > limits.FILE_BYTES:
        raise ModelError(f"{path}: is {size_text(size)} with its weights; the limit is {size_text(limits.FILE_BYTES)}")
    for tensor, stretch in zip(outside, stretches, strict=True):
        with stretch.file.open("rb") as file:
            file.seek(stretch.offset)
            tensor.raw_data = file.read(stretch.length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return OnnxFile(proto, tuple(dict.fromkeys(stretch.file for stretch in stretches)))


def _has_broken_names(proto: ModelProto) -> bool:
    """Protobuf hands over a name that is not UTF-8 as bytes."""
    names = [declared.name for declared in (*proto.graph.input, *proto.graph.output)]
    names += [dim.dim_param for declared in proto.graph.input for dim in declared.type.tensor_type.shape.dim]
    for tensor in all_tensors(proto):
        names += [tensor.name, *(entry.value for entry in tensor.external_data)]
    for node in nodes_of_model(proto):
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute] + [entry.value for entry in node.metadata_props]
    return any(isinstance(name, bytes) for name in names)


def _stretch_of(tensor: TensorProto, model: Path) -> _Stretch:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if not location or "\0" in location or not all(entries.get(key, "0").isdecimal() for key in ("offset", "length")):
        raise ModelError(f"{model}: the ONNX file is damaged: it does not say where the weights '{tensor.name}' lie")
    file = model.parent / location
    # A model cache links each of a model's files to a folder of blobs, so the model's own target counts too.
    folders = model.parent.resolve(), model.resolve().parent
    if not any(file.resolve().is_relative_to(folder) for folder in folders):
        raise ModelError(f"{model}: its weights are in '{location}', outside the model's folder, and are not read")
    if not file.is_file():
        raise ModelError(f"{model}: its weights are in '{location}', which is missing; put that beside the model")
    size, offset = file.stat().st_size, int(entries.get("offset", 0))
    length = int(entries.get("length", 0)) or (size - offset if math.prod(tensor.dims) else 0)
    if length < 0 or offset + length > size:
        raise ModelError(f"{model}: its weights are in '{location}', which is truncated or belongs to another model")
    return _Stretch(file, offset, length)
