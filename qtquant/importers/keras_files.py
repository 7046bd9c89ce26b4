"""Keras's `.keras` and `.h5` files, of Keras 2 and 3."""

import contextlib
import importlib
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import h5py

from qtquant.errors import ModelError, QtquantError
from qtquant.formats import limits
from qtquant.graph import Model
from qtquant.importers.safety import objects_in, parse_config, refuse_code
from qtquant.importers.sniff import Kind
from qtquant.wording import size_text


def import_keras_file(path: Path, kind: Kind, allow_code: bool, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    try:
        config, version = _read_hdf5(path) if kind is Kind.KERAS_HDF5 else _read_archive(path)
    except (KeyError, ValueError, RuntimeError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"{path}: the Keras file is truncated or damaged", repr(error)) from error
    objects = objects_in(config, path)
    if not allow_code:
        refuse_code(objects, path)
    # From here on TensorFlow is imported, so whatever can be refused without it has been.
    from qtquant.importers import qkeras
    from qtquant.importers.keras_model import import_keras_model

    with explaining(path):
        if kind is Kind.KERAS_HDF5 and qkeras.is_qkeras(objects):
            return replace(qkeras.import_qkeras(path, config, allow_code, shapes), format="QKeras")
        legacy = not version.startswith("3")
        with quantization_scope(objects), _with_suffix(path, ".h5" if kind is Kind.KERAS_HDF5 else ".keras") as named:
            source = _load(named, legacy, allow_code, _custom_objects(objects) if allow_code else {})
        return replace(import_keras_model(source, path, shapes), format=f"Keras {2 if legacy else 3}")


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read_hdf5(path: Path) -> tuple[dict[str, Any], str]:
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ModelError(
                f"{path}: holds only weights, without the model; load them into the model and save it with model.save()"
            )
        _check_weights(file, path)
        return parse_config(_text(file.attrs["model_config"]), path), _text(file.attrs.get("keras_version", "2"))


def _read_archive(path: Path) -> tuple[dict[str, Any], str]:
    with zipfile.ZipFile(path) as archive:
        config, metadata = (_start_of(archive.open(name)) for name in ("config.json", "metadata.json"))
        if "model.weights.h5" not in archive.namelist():
            raise ModelError(f"{path}: has no model.weights.h5; save the model again with model.save()")
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(archive.open("model.weights.h5"), copy)
            with h5py.File(copy, "r") as file:
                _check_weights(file, path)
    version = re.search(rb'"keras_version":\s*"([^"]*)', metadata)
    return parse_config(config, path), version[1].decode() if version else "3"


def _start_of(file: IO[bytes]) -> bytes:
    with file:
        return file.read(limits.CONFIG_BYTES + 1)


def _check_weights(file: Any, path: Path) -> None:
    """HDF5 can point into other files, and claim any size for a dataset that it does not store."""
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    if any(isinstance(link, h5py.ExternalLink) for _, link in links):
        raise ModelError(f"{path}: keeps weights in other files, which qtquant does not follow")
    datasets = [item for name, _ in links if isinstance(item := file[name], h5py.Dataset)]
    if any(dataset.external or dataset.is_virtual for dataset in datasets):
        raise ModelError(f"{path}: keeps weights in other files, which qtquant does not follow")
    if sum(dataset.nbytes for dataset in datasets) > limits.UNPACKED_BYTES:
        raise ModelError(f"{path}: its weights unpack to more than the limit of {size_text(limits.UNPACKED_BYTES)}")


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Keras and the converter raise many kinds of error, with pages of text."""
    try:
        yield
    except (QtquantError, MemoryError):
        raise
    except Exception as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        if unknown := re.search(r"(?:Unknown \w+(?: function)?:|Could not locate \w+) '?([\w>]+)", text):
            raise ModelError(
                f"{path}: has the custom layer or function '{unknown[1]}', whose code is not in the file; "
                "where that code is, export the model as a SavedModel or .tflite",
                text,
            ) from error
        if missing := re.search(r"(?:TF Select|Custom) ops: (.*)", text):
            raise ModelError(f"{path}: uses operations that TFLite lacks: {missing[1]}", text) from error
        reason = text.strip().partition("\n")[0][:200] or type(error).__name__
        raise ModelError(f"{path}: TensorFlow cannot import the model: {reason}", text) from error


def quantization_scope(objects: list[dict[str, Any]]) -> contextlib.AbstractContextManager[Any]:
    """Layers of TensorFlow Model Optimization load only inside its scope."""
    if not any(str(entry["class_name"]).startswith(("QuantizeWrapper", "QuantizeLayer")) for entry in objects):
        return contextlib.nullcontext()
    from tensorflow_model_optimization.quantization.keras import quantize_scope

    scope: contextlib.AbstractContextManager[Any] = quantize_scope()
    return scope


@contextlib.contextmanager
def _with_suffix(path: Path, suffix: str) -> Iterator[Path]:
    """Keras goes by the suffix."""
    if path.suffix == suffix:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="qtquant-") as folder:
        yield shutil.copyfile(path, Path(folder) / f"model{suffix}")


def _custom_objects(objects: list[dict[str, Any]]) -> dict[str, Any]:
    found = {}
    for entry in objects:
        module, name = (
            entry.get("module"),
            entry["config"] if entry["class_name"] == "function" else entry["class_name"],
        )
        if module and not module.startswith(("keras", "tf_keras", "builtins")):
            with contextlib.suppress(ImportError, AttributeError):
                found[name] = found[entry.get("registered_name") or name] = getattr(
                    importlib.import_module(module), name
                )
    return found


def legacy_scope(allow_code: bool) -> contextlib.AbstractContextManager[Any]:
    """tf_keras ignores `safe_mode` for `.h5` and SavedModel, but heeds this."""
    from tf_keras.src.saving.serialization_lib import SafeModeScope

    scope: contextlib.AbstractContextManager[Any] = SafeModeScope(not allow_code)
    return scope


def _load(path: Path, legacy: bool, allow_code: bool, custom_objects: dict[str, Any]) -> Any:
    if legacy:
        import tf_keras

        with legacy_scope(allow_code):
            return tf_keras.models.load_model(path, custom_objects, compile=False, safe_mode=not allow_code)
    import keras

    return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=not allow_code)
