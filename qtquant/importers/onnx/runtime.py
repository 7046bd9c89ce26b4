"""onnxruntime: it gives the source's own outputs, and works out nodes whose inputs are all constants."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper

from qtquant.errors import RunError
from qtquant.graph import Model
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.view import CHANNELS_LAST
from qtquant.importers.onnx.graphs import all_tensors, domain_of, fed_inputs, nodes_of_model
from qtquant.importers.onnx.tensors import NARROW_FLOATS
from qtquant.numerics.arrays import Array

_CHANNELS_FIRST = (0, 3, 1, 2)
_ONLY_FATAL = 4
_INTEGER_PRODUCTS = ("QLinearConv", "QLinearMatMul", "QGemm")
# The first in which weights need not be listed as inputs.
_PLAIN_IR_VERSION = 4
# Before a cause, onnxruntime puts its status code, and the C++ file and function that found it.
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ")
# A file is imported again for other shapes, and one session runs it at any.
_SESSIONS: WeakValueDictionary[tuple[bytes, int], Any] = WeakValueDictionary()

onnxruntime.disable_telemetry_events()


class OnnxRuntime:
    """The source, behind the layout and the types that its import has. It takes the proto over."""

    def __init__(self, proto: ModelProto, model: Model) -> None:
        # Not the model itself, whose weights may give way to another import's.
        graph = model.main
        self._our_inputs, self._moved = graph.inputs, model.channels_moved
        self._our_outputs = [(name, graph.tensors[name].dtype.numpy) for name in graph.outputs]
        self._inputs = [(declared.name, declared.type.tensor_type.elem_type) for declared in fed_inputs(proto.graph)]
        self._outputs = [declared.name for declared in proto.graph.output]
        self._logits = [_logits_behind(name, proto.graph) for name in self._outputs]
        self.is_narrow = _computes_narrowly(proto)
        inner = {name for name in self._logits if name and name not in self._outputs}
        proto.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(inner)))
        # The onnx package is ahead of onnxruntime. A new opset adds to the one before, so most files run as that.
        for opset in proto.opset_import:
            if not domain_of(opset):
                opset.version = min(opset.version, _newest_opset())
        # A file that it cannot load is still imported, so that is told only when it is to run.
        self._session: Any = None
        try:
            with _as_run_error():
                self._session = _session_for(proto)
        except RunError as error:
            self._failure = error

    def run(self, inputs: Sequence[Array], graph: int) -> list[Array]:
        count = len(inputs[0]) if inputs else 1
        if self._session is None:
            raise self._failure
        with _as_run_error():
            results = [
                self._run_one([values[index, ...] for values in inputs], self._outputs) for index in range(count)
            ]
            return [np.stack(values) for values in zip(*results, strict=True)]

    def logits(self, inputs: list[Array], graph: int, output: int) -> Array | None:
        """For one sample, what goes into the softmax or sigmoid that gives the output."""
        if not self._logits[output]:
            return None
        names = [self._logits[output] if place == output else name for place, name in enumerate(self._outputs)]
        with _as_run_error():
            return self._run_one(inputs, names)[output]

    def _run_one(self, inputs: Sequence[Array], outputs: Sequence[str]) -> list[Array]:
        moved, feeds = self._moved, {}
        for ours, (name, element_type), values in zip(self._our_inputs, self._inputs, inputs, strict=True):
            values = values.transpose(_CHANNELS_FIRST) if ours in moved else values
            feeds[name] = np.asarray(values, helper.tensor_dtype_to_np_dtype(element_type), order="C")
        results = []
        for (ours, dtype), values in zip(self._our_outputs, self._session.run(outputs, feeds), strict=True):
            values = values.transpose(CHANNELS_LAST) if ours in moved else values
            results.append(values.astype(dtype))
        return results


def _logits_behind(output: str, graph: GraphProto) -> str:
    for node in reversed(graph.node):
        if output in node.output and node.input:
            if node.op_type != "Identity":
                return str(node.input[0]) if node.op_type in ("Sigmoid", "Softmax") else ""
            output = node.input[0]
    return ""


def _computes_narrowly(proto: ModelProto) -> bool:
    casts = (node for node in nodes_of_model(proto) if node.op_type == "Cast")
    types = {attribute.i for node in casts for attribute in node.attribute if attribute.name == "to"}
    types |= {declared.type.tensor_type.elem_type for declared in proto.graph.input}
    return not types.isdisjoint(NARROW_FLOATS) or (
        TensorProto.FLOAT not in types and any(tensor.data_type in NARROW_FLOATS for tensor in all_tensors(proto))
    )


def evaluate(node: NodeProto, version: int, inputs: Sequence[Array | None]) -> list[Array]:
    """The node's results, for those of its outputs that have names."""
    names = ["" if values is None else f"input {index}" for index, values in enumerate(inputs)]
    outputs = [name and f"output {index}" for index, name in enumerate(node.output)]
    alone = NodeProto(op_type=node.op_type, input=names, output=outputs, attribute=node.attribute)
    given = [(values, name) for values, name in zip(inputs, names, strict=True) if values is not None]
    check_size(sum(values.nbytes for values, _ in given))
    constants = [numpy_helper.from_array(values, name) for values, name in given]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
    graph = helper.make_graph([alone], "constant", [], results, constants)
    opsets = [helper.make_opsetid("", min(version, _newest_opset()))]
    with _as_run_error():
        session = _session_for(helper.make_model(graph, opset_imports=opsets, ir_version=_PLAIN_IR_VERSION), threads=1)
    for result in session.get_outputs():
        check_size(4 * math.prod(size for size in result.shape if isinstance(size, int)))
    with _as_run_error():
        return list(session.run(None, {}))


@cache
def _newest_opset() -> int:
    """The newest that onnxruntime loads."""
    declared = helper.make_tensor_value_info("x", TensorProto.FLOAT, [])
    graph = helper.make_graph([], "trial", [declared], [declared])
    for version in range(defs.onnx_opset_version(), 0, -1):
        with suppress(RunError), _as_run_error():
            opsets = [helper.make_opsetid("", version)]
            _session_for(helper.make_model(graph, opset_imports=opsets, ir_version=_PLAIN_IR_VERSION), threads=1)
            return version
    raise RunError("onnxruntime loads no model")


def _session_for(proto: ModelProto, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    # Its optimizer swaps in approximate and integer kernels, and the file is to be run as it is written.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if any(node.op_type in _INTEGER_PRODUCTS for node in nodes_of_model(proto)):
        # On x86 without VNNI their sums saturate at 16 bits, unless the optimizer makes the weights unsigned.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = threads
    # Idle threads would take the cores from LiteRT, which runs in turn with it.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    content = proto.SerializeToString()
    key = hashlib.sha256(content).digest(), threads
    if (session := _SESSIONS.get(key)) is None:
        session = _SESSIONS[key] = onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        # It would keep this copy of the weights, only for a change of providers.
        session._model_bytes = None
    return session


@contextmanager
def _as_run_error() -> Iterator[None]:
    try:
        yield
    # Its errors share no narrower class.
    except Exception as error:
        cause = _PREAMBLE.sub("", str(error)).strip().partition("\n")[0]
        raise RunError(f"onnxruntime: {cause}", str(error)) from error
