"""From a TensorFlow function to our graph, by way of TensorFlow's converter, and checked against the function."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.backends.executor import Slice
from qtquant.data import random_samples
from qtquant.errors import ModelError
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Editor, Graph, Model, Node, Signature
from qtquant.graph.renaming import with_tensor_names
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe.data import DataSettings

# Open sizes in the sample that the import is checked on. Networks that halve their input want a power of two.
_TRIAL_SIZES = (64, 224, 16)
_SAME_DB = 40.0
# A model that rounds inside may land a step apart wherever float rounding differs.
_SAME_WHEN_ROUNDING_DB = 15.0


@dataclass(frozen=True)
class Traced:
    model: Model
    # The tensor that holds each of the function's results, in order.
    results: tuple[str, ...]


def with_shapes(specs: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """The specs, with the given shapes. An open batch stays open."""

    def fixed(name: str, spec: Any) -> Any:
        shape = spec.shape if spec.shape.rank is not None else shapes.get(name)
        if shape is None:
            raise ValueError(f"the input '{name}' has no known rank; give its shape in data.shapes")
        if 1 < len(shape) <= len(shapes.get(name, ())) + 1:
            shape = [
                shape[0],
                *(own or given for own, given in zip(shape[1:], shapes[name][1 - len(shape) :], strict=True)),
            ]
        return tf.TensorSpec(shape, spec.dtype)

    return {name: fixed(name, spec) for name, spec in specs.items()}


def trace(function: Callable[..., Sequence[Any]], specs: Mapping[str, Any]) -> Traced:
    """Loops over an open batch are beyond the converter, so that is fixed at 1 if need be."""
    try:
        return _trace(function, list(specs.values()))
    except Exception:
        if not any(spec.shape[:1].as_list() == [None] for spec in specs.values()):
            raise
    fixed = [
        tf.TensorSpec([spec.shape[0] or 1, *spec.shape[1:]] if spec.shape.rank else [], spec.dtype)
        for spec in specs.values()
    ]
    traced = _trace(function, fixed)
    return replace(
        traced, model=replace(traced.model, remarks=("its batch size is fixed at 1: it converts with no other",))
    )


def _trace(function: Callable[..., Sequence[Any]], specs: Sequence[Any]) -> Traced:
    logging.getLogger("absl").setLevel(logging.ERROR)
    named = [tf.TensorSpec(spec.shape, spec.dtype, f"input_{index}") for index, spec in enumerate(specs)]
    concrete = tf.function(lambda *inputs: list(function(*inputs)), autograph=False).get_concrete_function(*named)
    model = read_tflite(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert())
    graph = model.main
    if len(graph.outputs) != len(concrete.outputs) or len(graph.inputs) != len(specs):
        raise ValueError("the converter dropped an input or output")
    inputs = tuple(sorted(graph.inputs, key=lambda name: int(name.rpartition("_")[2])))
    return Traced(model.with_graph(0, replace(graph, inputs=inputs)), graph.outputs)


def finished(model: Model, graph: Graph, inputs: Sequence[str], outputs: Mapping[str, str]) -> Model:
    """The model with that first graph, whose inputs and outputs get these names, in the file and in a signature."""
    editor = Editor(graph)
    editor.outputs = []
    for name, tensor in outputs.items():
        if tensor in (*editor.inputs, *editor.outputs) or editor.tensors[tensor].is_constant:
            copy = editor.add_like(tensor, "copy", data=None)
            editor.add_node(Node(name, "RESHAPE", (tensor, _shape_of(editor, tensor)), (copy,), origins=(name,)))
            tensor = copy
        editor.outputs.append(tensor)
    for node in [node for node in editor.nodes.values() if node.op == "RESHAPE" and editor.producer(node.input(1))]:
        # The converter computes the shape at run time when the batch is open.
        if (editor.tensors[node.output].open_shape or ()).count(-1) == 1:
            editor.update_node(node.with_input(1, _shape_of(editor, node.output)))
    names = dict(zip((*editor.inputs, *editor.outputs), (*inputs, *outputs), strict=True))
    places = ({name: place for place, name in enumerate(side)} for side in (inputs, outputs))
    signature = Signature("serving_default", 0, *places)
    return replace(model.with_graph(0, with_tensor_names(editor.finish(), names)), signatures=(signature,), metadata={})


def _shape_of(editor: Editor, name: str) -> str:
    tensor = editor.tensors[name]
    return editor.add_constant(f"{name}/shape", np.array(tensor.open_shape or tensor.shape, np.int32))


def check_against(model: Model, function: Callable[..., Sequence[Any]], path: Path) -> Model:
    """Refuses a model that does not give the function's results on a random sample."""
    graph = model.main
    for size in _TRIAL_SIZES:
        shapes = {
            port.aliases[0]: tuple(
                side if side > 0 else size if axis else 1 for axis, side in enumerate(port.tensor.open_shape)
            )
            for port in model.ports
            if port.tensor.open_shape
        }
        try:
            batch = random_samples(model, DataSettings(shapes=shapes), 1).read(np.arange(1))
            expected = [
                np.asarray(value) for value in function(*(tf.constant(batch[name][0]) for name in graph.inputs))
            ]
            break
        # The size does not suit the model, or its inputs are not numbers.
        except Exception:
            continue
    else:
        return replace(
            model, remarks=(*model.remarks, "the import could not be checked: the source ran on no random sample")
        )
    actual = Slice(model).run(batch)
    rounds = any("QUANT" in node.op or node.op == "ROUND" for node in graph.nodes)
    for name, values in zip(graph.outputs, expected, strict=True):
        ours, finite = actual[name][0], np.isfinite(values)
        same = ours.shape == values.shape and (
            np.allclose(ours[finite], values[finite], atol=1e-5)
            or sqnr_between(values[finite], ours[finite]) >= (_SAME_WHEN_ROUNDING_DB if rounds else _SAME_DB)
        )
        if not same:
            raise ModelError(
                f"{path}: after import, the output '{name}' differs from TensorFlow's, so the model is refused; "
                f"if an input has open sizes, fix them with data.shapes.{graph.inputs[0]}"
            )
    return model
