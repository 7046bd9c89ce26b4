"""What a Keras file says of itself, read and checked without TensorFlow."""

import re
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py

from qtquant.errors import ModelError
from qtquant.formats import limits
from qtquant.importers.keras.safety import objects_in, outside_qkeras, parse_config, refuse_code
from qtquant.importers.sniff import Kind, identify
from qtquant.wording import size_text


@dataclass(frozen=True)
class KerasFile:
    path: Path
    is_hdf5: bool
    # Keras 2 wrote it, so only tf_keras loads it.
    is_legacy: bool
    config: dict[str, Any]
    # Every layer, function and initializer in the config.
    objects: list[dict[str, Any]]


def read_keras_file(path: Path, *, allow_code: bool) -> KerasFile:
    is_hdf5 = identify(path)[0] is Kind.KERAS_HDF5
    read = _read_folder if path.is_dir() else _read_archive
    try:
        config, version = _read_hdf5(path) if is_hdf5 else read(path)
    except (KeyError, ValueError, RuntimeError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"{path}: the Keras file is truncated or damaged", repr(error)) from error
    objects = objects_in(config, path)
    if not allow_code:
        refuse_code(outside_qkeras(objects, path), path)
    return KerasFile(path, is_hdf5, not version.startswith("3"), config, objects)


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read_hdf5(path: Path) -> tuple[dict[str, Any], str]:
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ModelError(
                f"{path}: holds only weights, without the model; load them into the model and save it with model.save()"
            )
        _check_weights(file, path)
        return parse_config(as_text(file.attrs["model_config"]), path), as_text(file.attrs.get("keras_version", "2"))


def _read_archive(path: Path) -> tuple[dict[str, Any], str]:
    with zipfile.ZipFile(path) as archive:
        config, metadata = (_start_of(archive.open(name)) for name in ("config.json", "metadata.json"))
        if "model.weights.h5" not in archive.namelist():
            raise ModelError(f"{path}: has no model.weights.h5; save the model again with model.save()")
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(archive.open("model.weights.h5"), copy)
            with h5py.File(copy, "r") as file:
                _check_weights(file, path)
    return parse_config(config, path), _version_in(metadata)


def _read_folder(path: Path) -> tuple[dict[str, Any], str]:
    config, metadata = (_start_of((path / name).open("rb")) for name in ("config.json", "metadata.json"))
    with h5py.File(path / "model.weights.h5", "r") as file:
        _check_weights(file, path)
    return parse_config(config, path), _version_in(metadata)


def _version_in(metadata: bytes) -> str:
    version = re.search(rb'"keras_version":\s*"([^"]*)', metadata)
    return version[1].decode() if version else "3"


def _start_of(file: IO[bytes]) -> bytes:
    with file:
        return file.read(limits.CONFIG_BYTES + 1)


def _check_weights(file: Any, path: Path) -> None:
    """HDF5 can point into other files, and claim any size for a dataset that it does not store."""
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    in_other_files = ModelError(f"{path}: keeps weights in other files, which qtquant does not follow")
    if any(isinstance(link, h5py.ExternalLink) for _, link in links):
        raise in_other_files
    datasets = [item for name, _ in links if isinstance(item := file[name], h5py.Dataset)]
    if any(dataset.external or dataset.is_virtual for dataset in datasets):
        raise in_other_files
    if sum(dataset.nbytes for dataset in datasets) > limits.UNPACKED_BYTES:
        raise ModelError(f"{path}: its weights unpack to more than the limit of {size_text(limits.UNPACKED_BYTES)}")
