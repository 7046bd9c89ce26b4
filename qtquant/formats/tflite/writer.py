"""From a model to the bytes of a `.tflite`, with everything that repeats stored once."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder

from qtquant.formats.tflite.blocks import blocks_table, scales_tensor
from qtquant.formats.tflite.int4 import pack_int4
from qtquant.formats.tflite.options import write_options
from qtquant.formats.tflite.reader import IDENTIFIER
from qtquant.graph import Constant, DType, Graph, Model, Node, Op, Signature, Tensor
from qtquant.graph.expand import expand
from qtquant.graph.operators import OPERATORS
from qtquant.graph.versions import operator_version
from qtquant.numerics.arrays import Array
from qtquant.process.memory import return_freed_memory

_SCHEMA_VERSION = 3
# Vector loads in kernels want this of a constant's address.
_ALIGNMENT = 16
_LARGEST_DEPRECATED_CODE = 127
_LARGE_BYTES = 32 << 20


def write_tflite(model: Model, *, share_constants: bool = True) -> bytes:
    """The same model always gives the same bytes. `share_constants=False` skips hashing, for short-lived slices."""
    content = _Writer(model.map_graphs(expand), share_constants).content()
    return _with_attachments(content, model.attachments) if model.attachments else content


class _SharingBuilder(Builder):  # type: ignore[misc]
    """Emits equal vectors once: shapes, scales and zero points repeat throughout a model."""

    def __init__(self, size: int) -> None:
        super().__init__(0)
        # A stream hands its buffer over as `bytes` without a copy.
        self._stream = io.BytesIO(bytes(size))
        self.Bytes, self.head = self._stream.getbuffer(), size
        self._vectors: dict[tuple[str, bytes], int] = {}

    def take(self) -> bytes:
        """The finished file. The builder is of no use afterwards."""
        buffer, start, size = self.Bytes, self.Head(), self.Offset()
        # It has moved to a buffer of its own if it outgrew ours.
        if not isinstance(buffer, memoryview):
            return bytes(memoryview(buffer)[start:])
        buffer[:size] = buffer[start:]
        buffer.release()
        self._stream.truncate(size)
        return self._stream.getvalue()

    def CreateNumpyVector(self, values: Array) -> int:
        if values.dtype == np.uint8:
            self.Prep(_ALIGNMENT, values.nbytes)
            # In place: the base class would copy the weights twice on the way.
            self.StartVector(1, values.size, 1)
            self.head = end = self.Head() - values.size
            np.frombuffer(self.Bytes, np.uint8)[end : end + values.size] = values
            return int(self.EndVector())
        key = values.dtype.str, values.tobytes()
        if key not in self._vectors:
            self._vectors[key] = super().CreateNumpyVector(values)
        return self._vectors[key]


def _indices(values: Iterable[int]) -> Array:
    return np.fromiter(values, np.int32)


class _Writer:
    def __init__(self, model: Model, share_constants: bool) -> None:
        self._model, self._share_constants = model, share_constants
        # Buffer 0 is empty by convention: it is every activation's.
        self._buffers = [schema.BufferT()]
        self._buffer_indices: dict[tuple[object, DType], int] = {}
        self._codes: dict[tuple[Op, str, int], int] = {}
        # Kept alive, since a buffer may be known by the address of its constant.
        self._scales: list[Tensor] = []

    def content(self) -> bytes:
        file = schema.ModelT()
        file.version = _SCHEMA_VERSION
        file.description = self._model.description or None
        file.subgraphs = list(map(self._graph, self._model.graphs))
        file.signatureDefs = list(map(self._signature, self._model.signatures)) or None
        file.metadata = [
            schema.MetadataT(name, self._add_buffer(np.frombuffer(value, np.uint8)))
            for name, value in self._model.metadata.items()
        ] or None
        file.operatorCodes = [_operator_code(*code) for code in self._codes]
        file.buffers = self._buffers
        size = sum(buffer.data.nbytes for buffer in self._buffers[1:])
        if size > _LARGE_BYTES:
            # Writing is the peak of a conversion's memory.
            return_freed_memory()
        builder = _SharingBuilder(size * 9 // 8 + 65536)
        builder.Finish(file.Pack(builder), IDENTIFIER)
        return builder.take()

    def _add_buffer(self, data: Array) -> int:
        self._buffers.append(schema.BufferT(data))
        return len(self._buffers) - 1

    def _buffer(self, constant: Constant, dtype: DType) -> int:
        key = constant.id if self._share_constants else id(constant), dtype
        if key not in self._buffer_indices:
            values = constant.array
            packed = dtype is DType.INT4 and values.dtype == np.int8
            self._buffer_indices[key] = self._add_buffer(
                pack_int4(values) if packed else values.reshape(-1).view(np.uint8)
            )
        return self._buffer_indices[key]

    def _graph(self, graph: Graph) -> Any:
        places = {name: index for index, name in enumerate(graph.tensors)} | {"": -1}
        table = schema.SubGraphT()
        table.name = graph.name or None
        table.tensors = list(map(self._tensor, graph.tensors.values()))
        for index, tensor in enumerate(graph.tensors.values()):
            if tensor.quantization and (block_size := tensor.quantization.block_size):
                table.tensors[index].quantization = blocks_table(block_size, scales_index=len(table.tensors))
                self._scales.append(scales_tensor(tensor))
                table.tensors.append(self._tensor(self._scales[-1]))
        table.operators = [self._operator(graph, node, places) for node in graph.nodes]
        table.inputs = _indices(places[name] for name in graph.inputs)
        table.outputs = _indices(places[name] for name in graph.outputs)
        return table

    def _tensor(self, tensor: Tensor) -> Any:
        table = schema.TensorT(**tensor.foreign)
        table.name = tensor.file_name
        table.type = getattr(schema.TensorType, tensor.dtype.name)
        table.shape = _indices(tensor.shape)
        table.shapeSignature = _indices(tensor.open_shape) if tensor.open_shape else None
        # Only this tells a scalar from a tensor of unknown rank.
        table.hasRank = not tensor.shape
        table.isVariable = tensor.variable
        if constant := tensor.data or tensor.opaque:
            table.buffer = self._buffer(constant, tensor.dtype)
        if parameters := tensor.quantization:
            table.quantization = schema.QuantizationParametersT(
                scale=parameters.scales,
                zeroPoint=parameters.zero_points,
                quantizedDimension=parameters.quantized_dimension,
            )
        return table

    def _operator(self, graph: Graph, node: Node, places: Mapping[str, int]) -> Any:
        table = schema.OperatorT()
        code = node.op, node.custom_code, operator_version(graph, node)
        table.opcodeIndex = self._codes.setdefault(code, len(self._codes))
        table.inputs = _indices(places[name] for name in node.inputs)
        table.outputs = _indices(places[name] for name in node.outputs)
        if node.intermediates:
            table.intermediates = _indices(places[name] for name in node.intermediates)
        if "custom_options" in node.foreign:
            table.customOptions = np.frombuffer(node.foreign["custom_options"], np.uint8)
        if name := _options_table(node):
            options = write_options(name, node.options)
            # The schema's first union of option tables is full, so later operators are in a second.
            if hasattr(schema.BuiltinOptions, name):
                table.builtinOptionsType, table.builtinOptions = getattr(schema.BuiltinOptions, name), options
            else:
                table.builtinOptions2Type, table.builtinOptions2 = getattr(schema.BuiltinOptions2, name), options
        return table

    def _signature(self, signature: Signature) -> Any:
        graph = self._model.graphs[signature.graph]
        places = {name: index for index, name in enumerate(graph.tensors)}
        inputs = [schema.TensorMapT(name, places[graph.inputs[at]]) for name, at in signature.inputs.items()]
        outputs = [schema.TensorMapT(name, places[graph.outputs[at]]) for name, at in signature.outputs.items()]
        return schema.SignatureDefT(inputs, outputs, signature.key, signature.graph)


def _options_table(node: Node) -> str:
    if node.op not in OPERATORS:
        return str(node.foreign.get("options_table", ""))
    operator = OPERATORS[node.op]
    # Some kernels read the fused activation without checking that there are options.
    wanted = operator.options and (node.options or operator.takes_activation or operator.weights)
    return f"{operator.options}Options" if wanted else ""


def _operator_code(op: Op, custom_code: str, version: int) -> Any:
    if op is Op.UNLISTED:
        code, custom_code = getattr(schema.BuiltinOperator, custom_code), ""
    else:
        code = getattr(schema.BuiltinOperator, op.name)
    return schema.OperatorCodeT(min(code, _LARGEST_DEPRECATED_CODE), custom_code or None, version, code)


def _with_attachments(content: bytes, attachments: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        for name, attachment in attachments.items():
            # A bare ZipInfo has a fixed date, which keeps the bytes reproducible.
            archive.writestr(zipfile.ZipInfo(name), attachment)
    return file.getvalue()
