"""A model as C source for firmware, with a header that says how to run it on TensorFlow Lite Micro."""

import re
from collections.abc import Sequence

import numpy as np

from qtquant.bundled import template
from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import DType, Model, Node, Op, Tensor
from qtquant.graph.model import ETHOS_U
from qtquant.numerics.arrays import Array

# Where a resolver's method is not the operator's name in camel case.
_METHODS = {
    Op.BATCH_MATMUL.name: "BatchMatMul",
    Op.CUMSUM.name: "CumSum",
    Op.PADV2.name: "PadV2",
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM.name: "UnidirectionalSequenceLSTM",
    DECODE: "Decode",
    ETHOS_U: "EthosU",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}
_TYPES = {DType.FLOAT32: "float", DType.FLOAT64: "double", DType.BOOL: "uint8_t"}
_HEX = [f"0x{value:02x}" for value in range(256)]


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _quoted(text: str) -> str:
    """A C string literal. Octal escapes cannot run on into the next character, and no `?` can start a trigraph."""
    characters = (
        chr(byte) if re.fullmatch(rb"[\w :;/.,#-]", bytes([byte])) else f"\\{byte:03o}" for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def _method(node: Node) -> str:
    if node.kind in _METHODS:
        return _METHODS[node.kind]
    return "".join(word if word[0].isdigit() else word.title() for word in node.kind.split("_"))


def _lines(words: Sequence[str], per_line: int) -> str:
    return ",\n".join("    " + ", ".join(words[start : start + per_line]) for start in range(0, len(words), per_line))


def _float(value: float) -> str:
    if np.isnan(value):
        return "NAN"
    if np.isinf(value):
        return "-INFINITY" if value < 0 else "INFINITY"
    return f"{value:.9e}f"


def _has_c_type(dtype: DType) -> bool:
    return dtype in _TYPES or (dtype.is_integer and dtype.bits >= 8)


def _variable_count(nodes: Sequence[Node]) -> int:
    """Each graph that uses a variable has a handle of its own for it."""
    handles = [node.options for node in nodes if node.op is Op.VAR_HANDLE]
    return len({(options.get("container"), options.get("shared_name")) for options in handles})


def _end(role: str, position: int, tensor: Tensor, sample: Array | None) -> dict[str, object]:
    parameters = tensor.quantization if tensor.quantization and not tensor.quantization.per_axis else None
    # C has no type for some tensors, and a result whose size depends on the values would not fill its array.
    values = []
    if sample is not None and sample.size == tensor.size and _has_c_type(tensor.dtype):
        values = sample.ravel().tolist()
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
    ends = [("input", position, graph.tensors[name]) for position, name in enumerate(graph.inputs)]
    ends += [("output", position, graph.tensors[name]) for position, name in enumerate(graph.outputs)]
    nodes = [node for _, node in model.nodes()]
    unknown = sorted(
        {node.kind for node in nodes if node.kind in lacking or (node.op is Op.CUSTOM and node.kind not in _METHODS)}
    )
    values = {
        "name": identifier(header_name.rpartition(".")[0]),
        "header": header_name,
        "size": len(content),
        "ends": [_end(*end, sample[at] if sample else None) for at, end in enumerate(ends)],
        "methods": sorted({_method(node) for node in nodes if node.kind not in unknown}),
        "variables": _variable_count(nodes),
        "unknown": [identifier(kind).upper() for kind in unknown],
    }
    source = template("model.c").render(values, bytes=_lines([_HEX[byte] for byte in content], 16))
    return source, template("model.h").render(values)
