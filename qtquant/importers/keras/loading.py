"""Having Keras load a file, by the version that wrote it."""

import contextlib
import importlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qtquant.importers.keras.files import KerasFile
from qtquant.importers.keras.safety import APPLICATION_LAYERS


def load_keras(file: KerasFile, *, allow_code: bool) -> Any:
    custom_objects = _custom_objects(file.objects) if allow_code else {}
    with quantization_scope(file.objects), _with_suffix(file.path, ".h5" if file.is_hdf5 else ".keras") as path:
        if file.is_legacy:
            import tf_keras

            custom_objects = _legacy_application_layers() | custom_objects
            with legacy_scope(allow_code=allow_code):
                return tf_keras.models.load_model(path, custom_objects, compile=False, safe_mode=not allow_code)
        if file.is_hdf5:
            from qtquant.importers.keras.hdf5 import load_hdf5

            return load_hdf5(path, file.config, custom_objects, allow_code=allow_code)
        import keras

        return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=not allow_code)


def _legacy_application_layers() -> dict[str, Any]:
    return {
        kind: getattr(importlib.import_module(f"tf_keras.src.applications.{module}"), kind)
        for kind, module in APPLICATION_LAYERS.items()
    }


def quantization_scope(objects: list[dict[str, Any]]) -> contextlib.AbstractContextManager[Any]:
    """Layers of TensorFlow Model Optimization load only inside its scope."""
    if not any(str(entry["class_name"]).startswith(("QuantizeWrapper", "QuantizeLayer")) for entry in objects):
        return contextlib.nullcontext()
    from tensorflow_model_optimization.quantization.keras import quantize_scope

    scope: contextlib.AbstractContextManager[Any] = quantize_scope()
    return scope


@contextlib.contextmanager
def _with_suffix(path: Path, suffix: str) -> Iterator[Path]:
    """Keras goes by a file's suffix."""
    if path.suffix == suffix or path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="qtquant-") as folder:
        yield shutil.copyfile(path, Path(folder) / f"model{suffix}")


def _custom_objects(objects: list[dict[str, Any]]) -> dict[str, Any]:
    found = {}
    for entry in objects:
        module = entry.get("module")
        name = entry["config"] if entry["class_name"] == "function" else entry["class_name"]
        if module and not module.startswith(("keras", "tf_keras", "builtins")):
            with contextlib.suppress(ImportError, AttributeError):
                found[name] = getattr(importlib.import_module(module), name)
                found[entry.get("registered_name") or name] = found[name]
    return found


def legacy_scope(*, allow_code: bool) -> contextlib.AbstractContextManager[Any]:
    """tf_keras ignores `safe_mode` for `.h5` and SavedModel, but heeds this."""
    from tf_keras.src.saving.serialization_lib import SafeModeScope

    scope: contextlib.AbstractContextManager[Any] = SafeModeScope(not allow_code)
    return scope
