"""Code that calls a file, with its own shapes, types, scales and preprocessing."""

import json
from enum import Enum
from pathlib import Path
from typing import Any

from qtquant.bundled import template
from qtquant.errors import ModelError
from qtquant.export.c_array import host_arena_bytes
from qtquant.export.c_text import identifier
from qtquant.export.ends import End
from qtquant.export.firmware import library_name, library_values
from qtquant.formats.tflite import TfliteFile, metadata
from qtquant.formats.tflite.lookup import has_lookup_tables
from qtquant.graph import Tensor
from qtquant.recipe.targets import BackendId, Target
from qtquant.tasks.mediapipe import mediapipe_task
from qtquant.tasks.usage import Usage

# Pillow's nearest filter for each of the others.
_PILLOW_FILTERS = {"area": "BOX", "lanczos3": "LANCZOS", "lanczos5": "LANCZOS"}
# By a type's bits and whether it is a float: how ByteBuffer's methods end, and Kotlin's type.
_KOTLIN = {
    (8, False): ("", "Byte"),
    (16, False): ("Short", "Short"),
    (32, False): ("Int", "Int"),
    (64, False): ("Long", "Long"),
    (32, True): ("Float", "Float"),
    (64, True): ("Double", "Double"),
}


class Language(Enum):
    PYTHON = "Python"
    CPP = "C++"
    KOTLIN = "Kotlin"

    @classmethod
    def of(cls, suffix: str) -> "Language":
        return {".py": cls.PYTHON, ".kt": cls.KOTLIN}.get(suffix, cls.CPP)

    @classmethod
    def for_target(cls, target: Target) -> "Language":
        if target.is_micro:
            return cls.CPP
        return cls.KOTLIN if target.describes_itself else cls.PYTHON


def snippet(file: TfliteFile, target: Target, usage: Usage, language: Language, exported_as: Path) -> str:
    """In C++ it calls the firmware library or the C array of that name, and otherwise the `.tflite`."""
    if language is Language.CPP:
        return _cpp(file, usage, exported_as)
    model, settings = file.model, usage.settings
    inputs, outputs = End.inputs(model, usage), End.outputs(model)
    for end in (*inputs, *outputs):
        _check_type(end.tensor)
    image = inputs[0] if len(inputs) == 1 and inputs[0].takes_pixels else None
    quoted = repr if language is Language.PYTHON else _kotlin_string
    names = ", ".join(map(quoted, usage.class_names))
    filter_name = settings.resize_filter.rpartition("-")[2]
    values: dict[str, Any] = library_values(file, "model", usage) | {
        "path": quoted(exported_as.name),
        "inputs": inputs,
        "outputs": outputs,
        "quoted": quoted,
        "image": image,
        "class_names": f"[{names}]" if names and language is Language.PYTHON else names,
        "reading": usage.reading,
        "settings": settings,
        "margin": (1 - settings.crop_fraction) / 2,
        "filter": _PILLOW_FILTERS.get(filter_name, filter_name.upper()),
        "filter_is_exact": filter_name == settings.resize_filter,
        "needs_micro": has_lookup_tables(model),
        "is_for_edge_tpu": target.backend is BackendId.EDGE_TPU,
        "KOTLIN": _KOTLIN,
    }
    if language is Language.PYTHON:
        arena_bytes = host_arena_bytes(model) if values["needs_micro"] else None
        return template("snippets/call.py").render(values, arena_bytes=arena_bytes)
    task = mediapipe_task(model, usage).name if image and metadata.METADATA_NAME in model.metadata else ""
    return template("snippets/mediapipe.kt" if task else "snippets/call.kt").render(values, task=task)


def _check_type(tensor: Tensor) -> None:
    dtype = tensor.dtype
    if not dtype.is_numeric or (dtype.bits, dtype.is_floating) not in _KOTLIN:
        raise ModelError(f"there is no snippet for a model whose '{tensor.file_name}' is of type {dtype}")


def _kotlin_string(text: str) -> str:
    return json.dumps(text.replace("\f", " ")).replace("$", "\\$")


def _cpp(file: TfliteFile, usage: Usage, exported_as: Path) -> str:
    if exported_as.suffix.lower() == ".zip":
        return template("firmware/call.cpp").render(library_values(file, library_name(exported_as.stem), usage))
    values = library_values(file, identifier(exported_as.stem), usage)
    return template("snippets/array.cpp").render(values, header=f"{exported_as.stem}.h")
