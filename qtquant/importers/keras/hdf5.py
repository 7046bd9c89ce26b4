"""Loading an `.h5` of Keras 3, which writes more into that format than it reads back.

The format names no modules. So Keras does not find its own operations again, such as the `x / 127.5` of
`preprocess_input`, nor its applications' layers. Its reader of such entries also drops a list of axes.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import keras
from keras.src.legacy.saving import json_utils, saving_options, saving_utils
from keras.src.saving.serialization_lib import SafeModeScope

from qtquant.importers.keras.safety import APPLICATION_LAYERS, objects_in


def load_hdf5(path: Path, stored: dict[str, Any], custom_objects: dict[str, Any], *, allow_code: bool) -> Any:
    """`stored` is the file's description of the model."""
    config = _with_ellipses_encoded(json_utils.decode(json.dumps(stored)))
    modules = [(entry, _module_of(entry)) for entry in objects_in(config, path) if "module" not in entry]
    if not any(module for _, module in modules):
        return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=not allow_code)
    for entry, module in modules:
        if module and entry["class_name"] not in custom_objects:
            entry["module"] = module
    with saving_options.keras_option_scope(use_legacy_config=True), SafeModeScope(not allow_code):
        model = saving_utils.model_from_config(config, custom_objects)
    model.load_weights(path)
    return model


def _with_ellipses_encoded(value: Any) -> Any:
    """Keras decodes them twice, and fails the second time."""
    if value is Ellipsis:
        return {"class_name": "__ellipsis__", "config": {}}
    if isinstance(value, dict):
        return {key: _with_ellipses_encoded(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_ellipses_encoded, value))
    return value


def _module_of(entry: dict[str, Any]) -> str:
    """Where the entry's class is, if Keras must be told; else ""."""
    kind, settings = str(entry["class_name"]), entry.get("config")
    if kind in APPLICATION_LAYERS:
        return importlib.import_module(f"keras.src.applications.{APPLICATION_LAYERS[kind]}").__name__
    if not isinstance(settings, dict):
        return ""
    # Some names, such as Add, are both a layer's and an operation's.
    if "trainable" in settings:
        axes = settings.get("axis")
        has_axes = isinstance(axes, list | tuple) and len(axes) > 1
        return "keras.layers" if has_axes and hasattr(keras.layers, kind) else ""
    if not entry.get("inbound_nodes"):
        return ""
    for name, module in sorted(sys.modules.items()):
        found = vars(module).get(kind) if name.startswith("keras.src.ops.") else None
        if isinstance(found, type) and issubclass(found, keras.Operation):
            return found.__module__
    return ""
