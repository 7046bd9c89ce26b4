"""What a file is, by its content."""

import zipfile
from enum import Enum, auto
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.formats import limits
from qtquant.formats.tflite.reader import IDENTIFIER
from qtquant.wording import size_text

_PYTORCH = (
    "a PyTorch file, which qtquant never unpickles; load it in PyTorch, and export it to ONNX with "
    'torch.onnx.export(model.eval(), (example_input,), "model.onnx")'
)
_KERAS_MEMBERS = ("config.json", "metadata.json", "model.weights.h5")


class Kind(Enum):
    TFLITE = auto()
    KERAS_ARCHIVE = auto()
    KERAS_HDF5 = auto()
    SAVED_MODEL = auto()
    ONNX = auto()


def model_path(path: Path) -> Path:
    """A SavedModel or an unzipped `.keras` is its folder, even if a file in it was named."""
    if path.name in _KERAS_MEMBERS and _is_keras_folder(path.parent):
        return path.parent
    return path.parent if path.name in ("saved_model.pb", "keras_metadata.pb") and path.is_file() else path


def identify(path: Path) -> tuple[Kind, Path]:
    """The kind, and the path to open: a SavedModel's is its folder."""
    folder = model_path(path)
    if _is_keras_folder(folder):
        return Kind.KERAS_ARCHIVE, folder
    if folder.is_dir():
        if not (folder / "saved_model.pb").is_file():
            raise ModelError(f"{path}: is a folder without a saved_model.pb or Keras's files, so it is no model")
        return Kind.SAVED_MODEL, folder
    if (size := path.stat().st_size) > limits.FILE_BYTES:
        raise ModelError(f"{path}: is {size_text(size)}; the limit is {size_text(limits.FILE_BYTES)}")
    if not size or not path.is_file():
        raise ModelError(f"{path}: is empty")
    with path.open("rb") as file:
        start = file.read(1024)
    if start[4:8] == IDENTIFIER:
        return Kind.TFLITE, path
    if start.startswith(b"\x89HDF"):
        return Kind.KERAS_HDF5, path
    if start.startswith(b"PK"):
        _check_archive(path)
        return Kind.KERAS_ARCHIVE, path
    # The IR version comes first, and then the producer, the graph or another field of a ModelProto.
    if start[:1] == b"\x08" and start[2:3] in b"\x12\x1a\x22\x28\x32\x3a\x42":
        return Kind.ONNX, path
    raise ModelError(f"{path}: is {_foreign(start, path)}")


def _is_keras_folder(path: Path) -> bool:
    return all((path / name).is_file() for name in _KERAS_MEMBERS) and not (path / "saved_model.pb").exists()


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise ModelError(f"{path}: the archive is truncated or damaged") from error
    names = [member.filename for member in members]
    if any(name.endswith(("data.pkl", "archive_format")) for name in names):
        raise ModelError(f"{path}: is {_PYTORCH}")
    if "config.json" not in names:
        if names and all(name.endswith(".npy") for name in names):
            raise ModelError(f"{path}: holds samples, not a model")
        raise ModelError(f"{path}: is an archive but no Keras model; unpack it")
    if len(members) > limits.ARCHIVE_MEMBERS or sum(member.file_size for member in members) > limits.UNPACKED_BYTES:
        raise ModelError(
            f"{path}: unpacks to more than the limit of {size_text(limits.UNPACKED_BYTES)} "
            f"in {limits.ARCHIVE_MEMBERS:,} files"
        )


def _foreign(start: bytes, path: Path) -> str:
    if start[:1] == b"\x80" and start[1:2] in b"\x02\x03\x04\x05":
        return f"a pickle, perhaps {_PYTORCH}"
    if start[4:8] == b"ORTM":
        return "in onnxruntime's own format; open the .onnx file that it was made from"
    if start[8:10] == b'{"':
        return "a safetensors file: weights without a graph; load them into their model and save that"
    if start[:1] == b"\n" and b"Placeholder" in start:
        return "a frozen TensorFlow 1 graph; convert it to a float .tflite with tf.compat.v1.lite.TFLiteConverter"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the model itself; run 'git lfs pull'"
    if path.suffix.lower() in (".pt", ".pth"):
        return f"by its name {_PYTORCH}"
    if path.suffix.lower() == ".onnx":
        return "damaged, or no ONNX model"
    if path.name.lower().endswith((".onnx.data", ".onnx_data")):
        return "an ONNX model's weights; open the .onnx file beside it"
    return "not a model that qtquant opens (.onnx, .tflite, .keras, .h5 or a SavedModel folder)"
