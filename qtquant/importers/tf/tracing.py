"""From a TensorFlow function to our graph, by way of TensorFlow's converter."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from qtquant.findings import Code, Finding
from qtquant.graph import DType, Editor, Model, Node, Op, Signature, Tensor
from qtquant.graph.renaming import with_tensor_names
from qtquant.importers.tf.converter import run_converter
from qtquant.importers.tf.convertible import convertible
from qtquant.importers.tf.errors import OpenLoop, Unsupported
from qtquant.importers.tf.large_weights import with_large_weights, without_large_weights

_log = logging.getLogger(__name__)

# What tracing or converting raises when it meets a size that it needs and does not know.
_OPEN_BATCH_ERRORS = (ConverterError, tf.errors.OpError, ValueError, TypeError, RuntimeError)


@dataclass(frozen=True)
class Traced:
    # Its outputs are the function's results, in order.
    model: Model
    findings: tuple[Finding, ...] = ()


def with_shapes(specs: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """The specs, with the given shapes. An open batch stays open."""

    def fixed(name: str, spec: Any) -> Any:
        given = shapes.get(name, ())
        if spec.shape.rank is None and name not in shapes:
            raise Unsupported(f"the input '{name}' has no known rank; give its shape in data.shapes")
        shape = list(given if spec.shape.rank is None else spec.shape)
        # The given shape may leave the batch out.
        if 1 < len(shape) <= len(given) + 1:
            shape[1:] = [own or size for own, size in zip(shape[1:], given[1 - len(shape) :], strict=True)]
        return tf.TensorSpec(shape, spec.dtype)

    return {name: fixed(name, spec) for name, spec in specs.items()}


def trace(function: Callable[..., Sequence[Any]], specs: Mapping[str, Any], *, layers_apart: bool = False) -> Traced:
    """Loops over an open batch are beyond the converter, so that is fixed at 1 if need be.

    `layers_apart` says that every layer's result is an output. The converter then folds nothing into the weights,
    and need not see the large ones.
    """
    try:
        return Traced(_trace(function, list(specs.values()), layers_apart=layers_apart))
    except _OPEN_BATCH_ERRORS as error:
        if not any(map(has_open_batch, specs.values())):
            raise
        _log.debug("Tracing again with a batch of 1: %.200s", error)
    fixed = [with_fixed_batch(spec) for spec in specs.values()]
    try:
        model = _trace(function, fixed, layers_apart=layers_apart)
    except OpenLoop:
        model = _trace(function, fixed, layers_apart=layers_apart, fix_loops=True)
    return Traced(model, (Finding(Code.FIXED_BATCH, "the batch size is fixed at 1: the model converts with no other"),))


def has_open_batch(spec: Any) -> bool:
    return bool(spec.shape[:1].as_list() == [None])


def with_fixed_batch(spec: Any) -> Any:
    return tf.TensorSpec([spec.shape[0] or 1, *spec.shape[1:]], spec.dtype) if spec.shape.rank else spec


def _trace(
    function: Callable[..., Sequence[Any]], specs: Sequence[Any], *, layers_apart: bool, fix_loops: bool = False
) -> Model:
    named = [tf.TensorSpec(spec.shape, spec.dtype, f"input_{index}") for index, spec in enumerate(specs)]
    concrete = tf.function(lambda *inputs: list(function(*inputs)), autograph=False).get_concrete_function(*named)
    concrete = convertible(concrete, named, fix_loops=fix_loops)
    held: dict[str, Any] = {}
    if layers_apart:
        concrete, held = without_large_weights(concrete, concrete.structured_input_signature[0])
    model = run_converter(lambda: tf.lite.TFLiteConverter.from_concrete_functions([concrete]))
    graph = with_large_weights(model.main, held) if held else model.main
    if len(graph.outputs) != len(concrete.outputs) or len(graph.inputs) != len(specs):
        raise Unsupported("an input or output is lost in conversion; remove those that the model does not use")
    inputs = tuple(sorted(graph.inputs, key=lambda name: int(name.rpartition("_")[2])))
    return model.with_graph(0, replace(graph, inputs=inputs))


def finished(model: Model, inputs: Sequence[str], outputs: Mapping[str, str]) -> Model:
    """The model with these names for its inputs, and only these tensors as outputs, in the file and in a signature."""
    editor = Editor(model.main)
    editor.outputs = []
    for name, tensor in outputs.items():
        if tensor in (*editor.inputs, *editor.outputs) or editor.tensors[tensor].is_constant:
            tensor = _add_copy(editor, tensor, name)
        editor.outputs.append(tensor)
    for node in [node for node in editor.nodes.values() if node.op is Op.RESHAPE and editor.producer(node.input(1))]:
        # The converter computes the shape at run time when the batch is open.
        if (editor.tensors[node.output].open_shape or ()).count(-1) == 1:
            editor.update_node(node.with_input(1, _add_shape_constant(editor, node.output)))
    names = dict(zip((*editor.inputs, *editor.outputs), (*inputs, *outputs), strict=True))
    signature = Signature.default(inputs, outputs)
    return replace(model.with_graph(0, with_tensor_names(editor.finish(), names)), signatures=(signature,), metadata={})


def _add_copy(editor: Editor, source: str, node_name: str) -> str:
    """A RESHAPE to the same shape, so that an output has a tensor of its own."""
    tensor = editor.tensors[source]
    # A constant shape can leave only one size open.
    if (tensor.open_shape or ()).count(-1) > 1:
        shape = editor.add_tensor(Tensor(f"{source}/shape", DType.INT32, (len(tensor.shape),)))
        options = {"out_type": "INT32"}
        editor.add_node(Node(f"{node_name}/shape", Op.SHAPE, (source,), (shape,), options, origins=(node_name,)))
    else:
        shape = _add_shape_constant(editor, source)
    copy = editor.add_like(source, "copy", data=None)
    editor.add_node(Node(node_name, Op.RESHAPE, (source, shape), (copy,), origins=(node_name,)))
    return copy


def _add_shape_constant(editor: Editor, name: str) -> str:
    tensor = editor.tensors[name]
    return editor.add_constant(f"{name}/shape", np.array(tensor.open_shape or tensor.shape, np.int32))
