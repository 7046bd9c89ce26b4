"""A Keras model as its author wrote it.

The converter would fuse the layers and lose their names. So every layer's result is made an output while it
converts, and each operator is then named after the first layer that needs it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qtquant.graph import Editor, Graph, Node, Op
from qtquant.graph.names import Names
from qtquant.graph.operators import operator_of
from qtquant.graph.renaming import with_tensor_names
from qtquant.importers.base import ImportOptions
from qtquant.importers.keras.calling import call_flat, input_specs, output_names
from qtquant.importers.keras.recorder import Builder, Recorder, Tap
from qtquant.importers.keras.recurrent import RecurrentLayers
from qtquant.importers.tf.errors import Unsupported, UnsupportedOperation
from qtquant.importers.tf.tracing import Traced, finished, trace, with_shapes


def import_layers(source: Any, options: ImportOptions, recorder: Recorder | None = None) -> Traced:
    """This changes the Keras model `source`, so it cannot serve as the original afterwards."""
    recorder = recorder or Recorder()
    recurrent = RecurrentLayers(source, with_shapes(input_specs(source), options.shapes), recorder, options)
    specs = recurrent.specs
    _compute_in_float32(source)
    for layer in dict.fromkeys(_leaves(source)):
        _watch(layer, recorder)

    def call_with_taps(*inputs: Any) -> list[Any]:
        recorder.values, recorder.taps = [], []
        outputs = call_flat(source, *inputs)
        return [*recorder.values, *outputs]

    try:
        traced = trace(call_with_taps, specs, layers_apart=True)
    except UnsupportedOperation as error:
        if layer_name := _layer_holding(error.operation, recorder):
            raise Unsupported(f"the layer '{layer_name}' {error.reason}") from error.__cause__
        raise
    graph = _named_by_layers(_with_own_nodes(traced.model.main, recorder.taps), recorder.taps)
    outputs = graph.outputs[len(recorder.values) :]
    named = dict(zip(output_names(source, len(outputs)), outputs, strict=True))
    return recurrent.finished(replace(traced, model=finished(traced.model.with_graph(0, graph), list(specs), named)))


def _watch(layer: Any, recorder: Recorder) -> None:
    call, builder = layer.call, _batch_norm_builder(layer)

    def recording(*arguments: Any, **keywords: Any) -> Any:
        result = call(*arguments, **keywords)
        if builder and np.ravel(layer.axis).tolist() in ([-1], [len(result.shape) - 1]):
            recorder.record(layer.name, result, arguments[0], builder)
        else:
            recorder.record(layer.name, result)
        return result

    object.__setattr__(layer, "call", recording)


def _layer_holding(operation: str, recorder: Recorder) -> str:
    """The first layer whose result was traced after that TensorFlow operation; "" if it is unknown."""
    if not recorder.taps:
        return ""
    graph = recorder.values[0].graph
    positions = {op.name: position for position, op in enumerate(graph.get_operations())}
    # What was made of an operation has a name under that operation's.
    while operation and operation not in positions:
        operation = operation.rpartition("/")[0]
    if not operation:
        return ""
    for tap in recorder.taps:
        if positions.get(recorder.values[tap.result].op.name, -1) >= positions[operation]:
            return tap.name
    return ""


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
        constants = [
            editor.add_constant(f"{name}/{key}", np.asarray(value).astype(np.float32)) for key, value in terms.items()
        ]
        editor.add_node(Node(name, Op.BATCH_NORM, (source, *constants), (result,), {"epsilon": float(layer.epsilon)}))

    return build


def _with_own_nodes(graph: Graph, taps: Sequence[Tap]) -> Graph:
    """The graph with each builder's nodes in place of the converter's. Its outputs are the recorded values."""
    editor, results = Editor(graph), graph.outputs
    for tap in taps:
        producer = editor.producer(results[tap.result])
        if tap.builder and producer and results[tap.source] != results[tap.result] and len(producer.outputs) == 1:
            editor.remove_node(producer)
            tap.builder(editor, tap.name, results[tap.source], results[tap.result])
    return editor.finish()


def _named_by_layers(graph: Graph, taps: Sequence[Tap]) -> Graph:
    names, results = Names(), graph.outputs
    nodes: dict[str, Node] = {}
    tensors = {name: name for name in graph.inputs}
    for tap in taps:
        own = graph.upstream([results[tap.result]], tensors)
        main = next((node for node in own if operator_of(node).weights), own[-1] if own else None)
        for node in own:
            name = names.claim(tap.name if node is main else f"{tap.name}/{node.kind.lower()}")
            label = name
            if node is main and sum(bool(operator_of(other).weights) for other in own) > 1:
                # The layer's name selects all its nodes, so this one needs another to be selected alone.
                label = names.claim(f"{name}/first_{node.kind.lower()}")
            nodes[node.name] = replace(node, name=label, origins=tuple(dict.fromkeys([label, name, tap.name])))
            tensors |= dict.fromkeys(node.outputs, name) | _constant_names(graph, node, name)
    for node in graph.nodes:
        if node.name not in nodes:
            name = names.claim(node.name)
            nodes[node.name] = replace(node, name=name, origins=(name,))
    return with_tensor_names(replace(graph, nodes=tuple(nodes[node.name] for node in graph.nodes)), tensors)


def _constant_names(graph: Graph, node: Node, name: str) -> dict[str, str]:
    layout = operator_of(node).weights
    roles = {layout.index: "kernel", layout.bias: "bias"} if layout else {}
    return {
        tensor: f"{name}/{roles.get(index, 'constant')}"
        for index, tensor in enumerate(node.inputs)
        if tensor and graph.tensors[tensor].is_constant and node.op is not Op.BATCH_NORM
    }
