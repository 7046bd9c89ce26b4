"""From the bytes of a `.tflite` to a model. Constants are views of those bytes, not copies."""

import io
import math
import struct
import zipfile
import zlib
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from qtquant.errors import ModelError
from qtquant.formats.tflite.blocks import with_blocks_read
from qtquant.formats.tflite.bounds import OverLimit, check_attachments, check_counts, check_shape
from qtquant.formats.tflite.int4 import unpack_int4
from qtquant.formats.tflite.layer_names import common_scope, layer_name
from qtquant.formats.tflite.options import names_of, read_options
from qtquant.graph import Constant, DType, Graph, Model, Node, Op, Signature, Tensor
from qtquant.graph.names import Names
from qtquant.graph.operators import OPERATORS
from qtquant.graph.scaling import LINEAR_LAYERS
from qtquant.graph.verifier import structural_problems
from qtquant.numerics.affine import QuantizationParameters
from qtquant.numerics.arrays import Array

IDENTIFIER = b"TFL3"
_NAMED_BY_WEIGHTS = (*LINEAR_LAYERS, Op.CONV_3D, Op.CONV_3D_TRANSPOSE)

# What following a wrong offset raises, in the flatbuffer or in the archive behind it.
_DAMAGE = (
    struct.error,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
    RuntimeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)
# A zip archive ends with a record of this size and signature, unless it has a comment.
_ZIP_END_BYTES = 22
_ZIP_END_SIGNATURE = b"PK\x05\x06"


class _Unsupported(Exception):
    """The file may be sound, and qtquant cannot read it. The message is to follow the file's name."""


def read_tflite(content: bytes, label: str = "the model") -> Model:
    """`label` names the file in messages."""
    if content[4:8] != IDENTIFIER:
        raise ModelError(f"{label}: not a TFLite model")
    try:
        check_counts(content)
        model = _Reader(content).model()
    except (OverLimit, _Unsupported) as error:
        raise ModelError(f"{label}: {error}") from error
    except _DAMAGE as error:
        raise ModelError(f"{label}: the TFLite model is truncated or damaged", repr(error)) from error
    if problems := structural_problems(model):
        raise ModelError(f"{label}: not a valid model: {problems[0]}", "\n".join(problems))
    return model


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _name_in(enumeration: type, value: int, what: str) -> str:
    if value not in names_of(enumeration):
        raise _Unsupported(f"has the unknown {what} {value}, so it is damaged or needs a newer LiteRT")
    return names_of(enumeration)[value]


def _ints(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._file = schema.ModelT.InitFromPackedBuf(content, 0)
        self._tensor_names, self._node_names = Names(), Names()

    def model(self) -> Model:
        if not self._file.subgraphs:
            raise ValueError("it has no graph")
        if getattr(self._file, "externalBuffers", None):
            raise _Unsupported("keeps its weights in another file, which qtquant does not follow")
        return Model(
            graphs=tuple(map(self._graph, self._file.subgraphs)),
            signatures=tuple(map(self._signature, self._file.signatureDefs or ())),
            metadata={_text(entry.name): self._bytes(entry.buffer).tobytes() for entry in self._file.metadata or ()},
            attachments=self._attachments(),
            description=_text(self._file.description),
        )

    def _bytes(self, index: int) -> Array:
        buffer = self._file.buffers[index] if index or self._file.buffers else schema.BufferT()
        # Large models keep their buffers after the flatbuffer.
        if buffer.offset > 1:
            return np.frombuffer(self._content, np.uint8, buffer.size, buffer.offset)
        return np.zeros(0, np.uint8) if buffer.data is None else np.asarray(buffer.data, np.uint8)

    def _graph(self, graph: Any) -> Graph:
        operators = graph.operators or ()
        fed = {*_ints(graph.inputs), *(index for operator in operators for index in _ints(operator.outputs))}
        tensors = [self._tensor(tensor, fed=index in fed) for index, tensor in enumerate(graph.tensors or ())]
        names = {index: tensor.name for index, tensor in enumerate(tensors)} | {-1: ""}
        scope = common_scope([names[index] for operator in operators for index in _ints(operator.outputs)[:1]])
        read = {*_ints(graph.outputs), *(index for operator in operators for index in _ints(operator.inputs))}
        return Graph(
            name=_text(graph.name),
            tensors={tensor.name: tensor for tensor in with_blocks_read(tensors, used=fed | read)},
            nodes=tuple(self._node(operator, names, scope) for operator in operators),
            inputs=tuple(names[index] for index in _ints(graph.inputs)),
            outputs=tuple(names[index] for index in _ints(graph.outputs)),
        )

    def _tensor(self, tensor: Any, *, fed: bool) -> Tensor:
        stored_name = _text(tensor.name)
        name = self._tensor_names.claim(stored_name or "tensor")
        dtype = DType(_name_in(schema.TensorType, tensor.type, "tensor type").lower())
        shape, open_shape = _ints(tensor.shape), _ints(tensor.shapeSignature)
        check_shape(name, shape, dtype.bits)
        foreign = {field: value for field in ("sparsity", "variantTensors") if (value := getattr(tensor, field))}
        if tensor.quantization and tensor.quantization.details:
            foreign["quantization"] = tensor.quantization
        stored = self._bytes(tensor.buffer)
        readable = dtype.is_numeric and not foreign
        constant = stored.size > 0 or (0 in shape and not fed)
        return Tensor(
            name=name,
            dtype=dtype,
            shape=shape,
            open_shape=open_shape if -1 in open_shape and len(open_shape) == len(shape) else None,
            quantization=_quantization(tensor.quantization, len(shape)),
            data=Constant(_values(stored, dtype, shape)) if constant and readable else None,
            variable=bool(tensor.isVariable),
            stored_name=None if name == stored_name else stored_name,
            opaque=Constant(stored) if stored.size and not readable else None,
            foreign=foreign,
        )

    def _node(self, operator: Any, names: dict[int, str], scope: str) -> Node:
        code = self._file.operatorCodes[operator.opcodeIndex]
        # Old files fill only the deprecated field.
        builtin = _name_in(schema.BuiltinOperator, max(code.builtinCode, code.deprecatedBuiltinCode), "operator")
        op = Op.__members__.get(builtin, Op.UNLISTED)
        inputs, outputs, intermediates = (
            tuple(names[index] for index in _ints(indices))
            for indices in (operator.inputs, operator.outputs, operator.intermediates)
        )
        table = operator.builtinOptions or operator.builtinOptions2
        # Runtimes ignore a table that belongs to another operator.
        if op in OPERATORS and type(table).__name__ != f"{OPERATORS[op].options}OptionsT":
            table = None
        foreign: dict[str, Any] = {"options_table": type(table).__name__[:-1]} if table else {}
        if operator.largeCustomOptionsOffset > 1:
            start = operator.largeCustomOptionsOffset
            foreign["custom_options"] = self._content[start : start + operator.largeCustomOptionsSize]
        elif operator.customOptions is not None:
            foreign["custom_options"] = bytes(operator.customOptions)
        weights = "".join(inputs[1:2]) if op in _NAMED_BY_WEIGHTS else ""
        name = self._node_names.claim(layer_name(op, builtin, "".join(outputs[:1]), weights, scope))
        return Node(
            name=name,
            op=op,
            inputs=inputs,
            outputs=outputs,
            options=read_options(table) if table else {},
            origins=(name,),
            custom_code={Op.CUSTOM: _text(code.customCode), Op.UNLISTED: builtin}.get(op, ""),
            intermediates=intermediates,
            version=code.version,
            foreign=foreign,
        )

    def _signature(self, signature: Any) -> Signature:
        graph = self._file.subgraphs[signature.subgraphIndex]
        inputs, outputs = _positions(signature.inputs, graph.inputs), _positions(signature.outputs, graph.outputs)
        return Signature(_text(signature.signatureKey), signature.subgraphIndex, inputs, outputs)

    def _attachments(self) -> dict[str, bytes]:
        try:
            archive = zipfile.ZipFile(io.BytesIO(self._content))
        except (zipfile.BadZipFile, ValueError):
            # Weights can hold the signature by chance, so only at the very end does it promise an archive.
            if self._content[-_ZIP_END_BYTES:].startswith(_ZIP_END_SIGNATURE):
                raise
            return {}
        with archive:
            check_attachments(archive)
            return {name: archive.read(name) for name in archive.namelist()}


def _positions(entries: Any, ends: Any) -> dict[str, int]:
    """For each of a signature's names, the position of its tensor among a graph's inputs or outputs."""
    return {_text(entry.name): _ints(ends).index(entry.tensorIndex) for entry in entries or ()}


def _values(stored: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    count = math.prod(shape)
    needed = (count * dtype.bits + 7) // 8
    if not 0 <= needed <= stored.size:
        raise ValueError(f"a constant of shape {shape} has {stored.size} bytes")
    values = unpack_int4(stored, count) if dtype is DType.INT4 else stored[:needed].view(dtype.numpy)
    return np.require(values, requirements="A").reshape(shape)


def _quantization(table: Any, rank: int) -> QuantizationParameters | None:
    if table is None or table.scale is None or not np.any(table.scale):
        return None
    zero_points = table.zeroPoint if table.zeroPoint is not None and len(table.zeroPoint) else 0
    # Old converters gave a depthwise layer's bias the axis of its weights.
    return QuantizationParameters(table.scale, zero_points, table.quantizedDimension if rank > 1 else 0)
