"""A model as a library for firmware, which builds with CMake and installs in the Arduino IDE."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

from qtquant.backends.requirements import is_newer_than_arduino, micro_requirement
from qtquant.bundled import RESOURCES, template
from qtquant.export.c_array import arena_sizes, c_sources, lacking_operators, npu_sentences, variable_count
from qtquant.export.c_text import c_float, c_string, c_type, identifier
from qtquant.export.ends import End, needs_reset_between_calls, resizing_text
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.numerics.arrays import Array
from qtquant.recipe.targets import Target
from qtquant.tasks.usage import Usage

# A header of the library's name would hide the system's, or its target one of CMake's.
_TAKEN_NAMES = (
    *("arduino", "assert", "complex", "ctype", "errno", "features", "fenv", "float", "inttypes", "limits", "locale"),
    *("malloc", "math", "memory", "setjmp", "signal", "stdalign", "stdarg", "stdbool", "stddef", "stdint", "stdio"),
    *("stdlib", "string", "strings", "time", "unistd", "wchar"),
    *("all", "clean", "depend", "edit_cache", "help", "install", "package", "package_source", "preinstall"),
    *("rebuild_cache", "test", "tflite_micro"),
)
# The Arduino IDE's limit is 63.
_LONGEST_NAME = 48


def library_name(stem: str) -> str:
    name = identifier(stem)[:_LONGEST_NAME].rstrip("_")
    return f"{name}_model" if name in _TAKEN_NAMES else name


def firmware_zip(file: TfliteFile, target: Target, stem: str, usage: Usage, sample: Sequence[Array] | None) -> bytes:
    """`sample` holds the stored inputs and then outputs of one run."""
    name, needs = library_name(stem), micro_requirement(file.model)
    values = library_values(file, name, usage) | {
        "arena": arena_sizes(file.model, target),
        "has_sample": _is_whole(sample, file.model),
        "npu": npu_sentences(file.model, target),
        "needs": needs,
        "is_newer_than_arduino": is_newer_than_arduino(needs),
        "is_quantized": any(tensor.quantization for tensor in file.model.main.tensors.values()),
    }
    source, header = c_sources(file, target, f"{name}_data.h", sample, name=name)

    def rendered(kind: str) -> str:
        return template(f"firmware/{kind}").render(values)

    members = {
        "CMakeLists.txt": rendered("CMakeLists.txt"),
        "README.md": rendered("README.md"),
        "library.properties": rendered("library.properties"),
        f"src/{name}.h": rendered("library.h"),
        f"src/{name}.cpp": rendered("library.cpp"),
        f"src/{name}_data.h": header,
        f"src/{name}_data.c": source,
        "examples/self_test/self_test.ino": rendered("self_test.ino"),
        "extras/self_test.c": rendered("self_test.c"),
        "extras/tflite_micro.cmake": (RESOURCES / "templates/firmware/tflite_micro.cmake").read_text("utf-8"),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in members.items():
            # A bare ZipInfo has a fixed date, which keeps the bytes reproducible.
            entry = zipfile.ZipInfo(f"{name}/{path}")
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def library_values(file: TfliteFile, name: str, usage: Usage) -> dict[str, Any]:
    """What the templates of both the library and the snippets read."""
    model = file.model
    return {
        "name": name,
        "NAME": name.upper(),
        "size": file.size,
        "inputs": list(map(_c_end, End.inputs(model, usage))),
        "outputs": list(map(_c_end, End.outputs(model))),
        "class_names": list(map(c_string, usage.class_names)),
        "classifier": usage.classifier,
        "variables": variable_count(model),
        "unknown": lacking_operators(model),
        "is_for_npu": model.is_compiled,
        "resets_each_call": needs_reset_between_calls(model),
        "resizing": resizing_text(usage.settings),
    }


def _is_whole(sample: Sequence[Array] | None, model: Model) -> bool:
    """Whether the header has the sample's values for every input and output, as the self-test needs."""
    graph = model.main
    tensors = [graph.tensors[name] for name in (*graph.inputs, *graph.outputs)]
    return sample is not None and all(
        values.size == tensor.size and c_type(tensor.dtype) for values, tensor in zip(sample, tensors, strict=True)
    )


def _range_text(end: End) -> str:
    if not end.scale:
        return ""
    return " to ".join(f"{(limit - end.zero_point) * end.scale:.4g}" for limit in end.limits)


def _c_end(end: End) -> dict[str, Any]:
    lowest, highest = end.limits if end.scale else (0, 0)
    height, width = end.tensor.shape[1:3] if end.takes_pixels else (0, 0)
    return {
        "name": end.name,
        "title": c_string(end.tensor.file_name),
        "range": _range_text(end),
        "type": c_type(end.tensor.dtype) or "uint8_t",
        "shape": " by ".join(map(str, end.tensor.shape or (1,))),
        "scale": end.scale,
        "zero_point": end.zero_point,
        "lowest": lowest,
        "highest": highest,
        "is_real": end.is_real and bool(c_type(end.tensor.dtype)),
        "is_normalized": end.is_normalized,
        "channels": end.channels,
        "channel_step": end.channel_step,
        "means": ", ".join(map(c_float, end.means)),
        "stds": ", ".join(map(c_float, end.stds)),
        "bgr": end.bgr,
        "takes_pixels": end.takes_pixels,
        "height": height,
        "width": width,
        "pixel": end.pixel_text if end.takes_pixels else "",
    }
