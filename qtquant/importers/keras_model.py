"""A Keras model as its author wrote it.

The converter would fuse the layers and lose their names. So every layer's result is made an output while it
converts, and each operator is then named after the first layer that needs it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.formats import limits
from qtquant.graph import BATCH_NORM, Editor, Graph, Model, Node
from qtquant.graph.names import Names
from qtquant.graph.operators import operator_of
from qtquant.graph.renaming import with_tensor_names
from qtquant.importers.tracing import check_against, finished, trace, with_shapes

# Takes an editor, a layer's name, and the tensors that go in and come out, and adds the nodes between them.
Builder = Callable[[Editor, str, str, str], None]


@dataclass(frozen=True)
class _Tap:
    name: str
    result: int
    # With a builder, the converter's operators between `source` and `result` give way to its own.
    source: int = -1
    builder: Builder | None = None


class Recorder:
    """Collects the tensors that layers produce while the model is traced."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.taps: list[_Tap] = []

    def record(self, name: str, result: Any, source: Any = None, builder: Builder | None = None) -> None:
        for value in filter(tf.is_tensor, tf.nest.flatten(result)):
            self.taps.append(_Tap(name, self.place(value), self.place(source) if builder else -1, builder))

    def place(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def watch(self, layer: Any) -> None:
        call, builder = layer.call, _batch_norm_builder(layer)

        def recording(*arguments: Any, **keywords: Any) -> Any:
            result = call(*arguments, **keywords)
            last_axis = builder and np.ravel(layer.axis).tolist() in ([-1], [len(result.shape) - 1])
            self.record(layer.name, result, arguments[0] if last_axis else None, builder if last_axis else None)
            return result

        object.__setattr__(layer, "call", recording)


def import_keras_model(
    source: Any, path: Path, shapes: Mapping[str, tuple[int, ...]], recorder: Recorder | None = None
) -> Model:
    recorder = recorder or Recorder()
    specs = with_shapes(_input_specs(source), shapes)
    _unroll(source, all(None not in spec.shape[1:] for spec in specs.values()) and max(_lengths(specs), default=0))
    _compute_in_float32(source)
    for layer in dict.fromkeys(_leaves(source)):
        recorder.watch(layer)

    def call(*inputs: Any) -> list[Any]:
        recorder.values, recorder.taps = [], []
        return _flat_outputs(source, source(_structured(source, inputs), training=False))

    def call_with_taps(*inputs: Any) -> list[Any]:
        outputs = call(*inputs)
        return [*recorder.values, *outputs]

    traced = trace(call_with_taps, specs)
    graph, results = _named(traced.model.main, recorder.taps, traced.results)
    outputs = results[len(recorder.values) :]
    named = dict(zip(_output_names(source, len(outputs)), outputs, strict=True))
    return check_against(finished(traced.model, graph, list(specs), named), call, path)


def _input_specs(source: Any) -> dict[str, Any]:
    if not getattr(source, "inputs", None):
        raise ValueError("it has no Input, so the shapes of its inputs are unknown")
    names = Names()
    layers = [tensor._keras_history[0] for tensor in source.inputs]
    return {
        names.claim(layer.name): tf.TensorSpec(list(tensor.shape), tensor.dtype)
        for layer, tensor in zip(layers, source.inputs, strict=True)
    }


def _lengths(specs: Mapping[str, Any]) -> list[int]:
    return [spec.shape[1] for spec in specs.values() if len(spec.shape) > 1]


def _structure(source: Any, side: str) -> Any:
    functional = getattr(source, "_functional", None) or source
    return getattr(functional, f"_{side}_struct", getattr(functional, f"_nested_{side}", None))


def _structured(source: Any, inputs: Sequence[Any]) -> Any:
    structure = _structure(source, "inputs")
    if not tf.nest.is_nested(structure) or (len(inputs) == 1 and not isinstance(structure, Mapping)):
        return inputs[0] if len(inputs) == 1 else list(inputs)
    by_identity = {id(symbol): value for symbol, value in zip(source.inputs, inputs, strict=True)}
    return tf.nest.map_structure(lambda symbol: by_identity[id(symbol)], structure)


def _flat_outputs(source: Any, results: Any) -> list[Any]:
    structure = _structure(source, "outputs")
    return list(tf.nest.flatten([results[key] for key in structure] if isinstance(structure, Mapping) else results))


def _output_names(source: Any, count: int) -> list[str]:
    structure, names = _structure(source, "outputs"), Names()
    own = (
        list(structure)
        if isinstance(structure, Mapping)
        else [tensor._keras_history[0].name for tensor in source.outputs]
    )
    return [names.claim(str(name)) for name in (own if len(own) == count else ["output"] * count)]


def _leaves(model: Any) -> Iterator[Any]:
    for layer in getattr(model, "operations", None) or model.layers:
        if hasattr(layer, "layers") and getattr(layer, "inputs", None):
            yield from _leaves(layer)
        elif type(layer).__name__ != "InputLayer":
            yield layer


def _compute_in_float32(model: Any) -> None:
    """Mixed precision keeps its weights in float32, and TFLite has no kernels for the narrow arithmetic."""
    for layer in model._flatten_layers():
        if layer.dtype_policy.name.startswith("mixed_"):
            if hasattr(layer, "_set_dtype_policy"):
                layer._set_dtype_policy("float32")
            else:
                layer.dtype_policy = "float32"


def _unroll(model: Any, length: int) -> None:
    """A loop cannot be quantized, and its steps written out can. A `length` of 0 is an open one."""
    for layer in model._flatten_layers():
        if hasattr(layer, "unroll") and 0 < length <= limits.UNROLLED_STEPS:
            layer.unroll = True
            # tf_keras would otherwise trace a function that the converter turns into one stateful operator.
            layer._could_use_gpu_kernel = False
        if getattr(layer, "stateful", False) and hasattr(layer, "unroll"):
            raise ValueError(f"the layer '{layer.name}' is stateful; pass its state in and out as tensors")


def _batch_norm_builder(layer: Any) -> Builder | None:
    if type(layer).__name__ != "BatchNormalization" or getattr(layer, "moving_mean", None) is None:
        return None
    mean = np.asarray(layer.moving_mean, np.float32)
    terms = {
        "gamma": np.ones_like(mean) if layer.gamma is None else layer.gamma,
        "beta": np.zeros_like(mean) if layer.beta is None else layer.beta,
        "mean": mean,
        "variance": layer.moving_variance,
    }

    def build(editor: Editor, name: str, source: str, result: str) -> None:
        constants = [editor.add_constant(f"{name}/{key}", np.array(value, np.float32)) for key, value in terms.items()]
        editor.add_node(Node(name, BATCH_NORM, (source, *constants), (result,), {"epsilon": float(layer.epsilon)}))

    return build


def _named(graph: Graph, taps: Sequence[_Tap], results: Sequence[str]) -> tuple[Graph, list[str]]:
    editor = Editor(graph)
    for tap in taps:
        producer = editor.producer(results[tap.result])
        if tap.builder and producer and results[tap.source] != results[tap.result] and len(producer.outputs) == 1:
            editor.remove_node(producer)
            tap.builder(editor, tap.name, results[tap.source], results[tap.result])
    graph, names = editor.finish(), Names()
    nodes: dict[str, Node] = {}
    tensors = {name: name for name in graph.inputs}
    for tap in taps:
        own = graph.upstream([results[tap.result]], tensors)
        main = next((node for node in own if operator_of(node).weights), own[-1] if own else None)
        for node in own:
            name = names.claim(tap.name if node is main else f"{tap.name}/{node.kind.lower()}")
            nodes[node.name] = replace(node, name=name, origins=tuple(dict.fromkeys([name, tap.name])))
            tensors |= dict.fromkeys(node.outputs, name) | _constant_names(graph, node, name)
    for node in graph.nodes:
        if node.name not in nodes:
            name = names.claim(node.name)
            nodes[node.name] = replace(node, name=name, origins=(name,))
    graph = with_tensor_names(replace(graph, nodes=tuple(nodes[node.name] for node in graph.nodes)), tensors)
    return graph, list(graph.outputs)


def _constant_names(graph: Graph, node: Node, name: str) -> dict[str, str]:
    layout = operator_of(node).weights
    roles = {layout.index: "kernel", layout.bias: "bias"} if layout else {}
    return {
        tensor: f"{name}/{roles.get(index, 'constant')}"
        for index, tensor in enumerate(node.inputs)
        if tensor and graph.tensors[tensor].is_constant and node.op != BATCH_NORM
    }
