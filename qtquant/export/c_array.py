"""A model as C source for firmware, with a header that says how to run it on TensorFlow Lite Micro."""

import re
from collections.abc import Sequence

import numpy as np

from qtquant.bundled import template
from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import Model, Node, Tensor
from qtquant.numerics.arrays import Array

# Where a resolver's method is not the operator's name in camel case.
_METHODS = {
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    DECODE: "Decode",
    "ethos-u": "EthosU",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}
_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}
_HEX = [f"0x{value:02x}" for value in range(256)]


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _quoted(text: str) -> str:
    """A C string literal. Octal escapes cannot run on into the next character, and no `?` can start a trigraph."""
    return (
        '"'
        + "".join(
            chr(byte) if re.fullmatch(rb"[\w :;/.,#-]", bytes([byte])) else f"\\{byte:03o}" for byte in text.encode()
        )
        + '"'
    )


def _method(node: Node) -> str:
    return _METHODS.get(node.kind) or "".join(
        word if word[0].isdigit() else word.title() for word in node.op.split("_")
    )


def _lines(words: Sequence[str], per_line: int) -> str:
    return ",\n".join("    " + ", ".join(words[start : start + per_line]) for start in range(0, len(words), per_line))


def _float(value: float) -> str:
    return (
        f"{value:.9e}f"
        if np.isfinite(value)
        else "NAN"
        if np.isnan(value)
        else "-INFINITY"
        if value < 0
        else "INFINITY"
    )


def _end(role: str, position: int, tensor: Tensor, sample: Array | None) -> dict[str, object]:
    parameters = tensor.quantization if tensor.quantization and not tensor.quantization.per_axis else None
    values = [] if sample is None else sample.ravel().tolist()
    return {
        "name": f"{role}{position}",
        "quoted": _quoted(tensor.file_name),
        "type": _TYPES.get(tensor.dtype, f"{tensor.dtype}_t"),
        "shape": ", ".join(map(str, tensor.shape or (1,))),
        "size": tensor.size,
        "scale": _float(parameters.scale) if parameters else None,
        "zero_point": parameters.zero_point if parameters else None,
        "sample": _lines([_float(value) if isinstance(value, float) else str(int(value)) for value in values], 12),
    }


def c_sources(
    model: Model, content: bytes, header_name: str, sample: Sequence[Array] | None, lacking: Sequence[str] = ()
) -> tuple[str, str]:
    """The source and its header. `sample` holds the stored inputs and then outputs of one run."""
    graph = model.main
    ends = [
        (role, position, graph.tensors[name])
        for role, names in (("input", graph.inputs), ("output", graph.outputs))
        for position, name in enumerate(names)
    ]
    nodes = [node for _, node in model.nodes()]
    unknown = sorted(
        {node.kind for node in nodes if node.kind in lacking or (node.op == "CUSTOM" and node.kind not in _METHODS)}
    )
    values = {
        "name": identifier(header_name.rpartition(".")[0]),
        "header": header_name,
        "size": len(content),
        "ends": [_end(*end, sample[at] if sample else None) for at, end in enumerate(ends)],
        "methods": sorted({_method(node) for node in nodes if node.kind not in unknown}),
        "unknown": [identifier(kind).upper() for kind in unknown],
    }
    source = template("model.c").render(values, bytes=_lines([_HEX[byte] for byte in content], 16))
    return source, template("model.h").render(values)
