"""A walk through the layers, pairing what each reads in the quantized model with what it gives in the float one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from qtquant.backends.executor import Batch, Slice, blocked_nodes
from qtquant.backends.lanes import keeps_state
from qtquant.data import Samples
from qtquant.graph import Activation, Editor, Model, Node
from qtquant.graph.fake_quantize import without_rounding
from qtquant.graph.layers import data_input
from qtquant.graph.scaling import is_linear_layer
from qtquant.graph.transformers import is_transformer
from qtquant.numerics.arrays import Array
from qtquant.numerics.solver import Rows
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.places import Places, choose_places
from qtquant.passes.weights.stream import Stream
from qtquant.progress import Progress

# Takes a layer with its rows, whose outputs include the bias, and returns new constants by input position.
Visitor = Callable[[LayerMatrix, Rows], dict[int, Array]]


def reachable_layers(model: Model, index: int, samples: Samples) -> list[Node]:
    """The layers for which the samples can give rows."""
    graph = model.graphs[index]
    if not samples.feeds(graph) or keeps_state(graph):
        return []
    reached = {node.name for node in graph.downstream(graph.inputs)} - blocked_nodes(model, index)
    return [
        node
        for node in graph.nodes
        if node.name in reached
        and is_linear_layer(graph, node)
        and -1 not in (graph.tensors[node.output].open_shape or ())[1:]
    ]


def sweep(
    unrounded: Model,
    model: Model,
    index: int,
    layers: Sequence[Node],
    samples: Samples,
    progress: Progress,
    visit: Visitor,
) -> None:
    """`unrounded` is `model` with its weights still as they were in float."""
    graph = model.graphs[index]
    matrices = [LayerMatrix(graph, node) for node in layers]
    float_model, linear = _with_linear_outputs(unrounded, index, layers)
    # A transformer's layers are many and wide, so their rows do not fit in memory together, while its tensors do.
    streams_targets = is_transformer(float_model.graphs[index])
    places = choose_places(float_model, index, matrices, samples, all_at_once=not streams_targets)
    targets = {} if streams_targets else _targets(float_model, index, linear, places, samples, progress)
    with ExitStack() as stack:
        open_stream = partial(Stream, index=index, samples=samples, tick=progress.check, streams=1 + streams_targets)
        stream = stack.enter_context(open_stream(model))
        floats = stack.enter_context(open_stream(float_model)) if streams_targets else None
        for matrix in progress.each(matrices):
            name = matrix.node.name
            wanted = _streamed_targets(floats, linear[name], places[name]) if floats else targets.pop(name)
            rows = Rows(_inputs(stream, matrix, places[name]), matrix.by_output(wanted))
            stream.set_constants(name, visit(matrix, rows))


def _with_linear_outputs(model: Model, index: int, layers: Sequence[Node]) -> tuple[Model, dict[str, str]]:
    """The model in float, and by layer the tensor that holds its result ahead of its activation."""
    editor = Editor(without_rounding(model.graphs[index], lambda rounding: not rounding.fixed))
    linear = {}
    for layer in layers:
        node = editor.nodes[layer.name]
        linear[node.name] = node.output
        if activation := node.activation.op:
            linear[node.name] = result = editor.add_like(node.output, "linear")
            editor.update_node(replace(node.with_activation(Activation.NONE), outputs=(result,)))
            editor.add_node(Node("activation", activation, (result,), node.outputs))
    return model.with_graph(index, editor.finish()), linear


def _targets(
    model: Model,
    index: int,
    linear: Mapping[str, str],
    places: Mapping[str, Places],
    samples: Samples,
    progress: Progress,
) -> dict[str, Array]:
    """Every layer's, from one run of the whole model."""
    runner, tensors = Slice(model, list(linear.values()), graph=index), model.graphs[index].tensors
    targets = {name: np.empty((len(places[name]), tensors[linear[name]].shape[-1]), np.float32) for name in linear}
    done = 0

    def pick(place: int, values: Batch) -> None:
        for name, target in targets.items():
            own = places[name].of_samples(done + place, 1)
            target[own] = values[linear[name]].reshape(-1, target.shape[-1])[places[name].rows[own]]

    for batch in samples.batches():
        progress.check()
        done += len(runner.scan(batch, pick))
    return targets


def _streamed_targets(stream: Stream, tensor: str, places: Places) -> Array:
    parts = []
    for start, values in stream.read(tensor)[1]:
        own, by_row = places.of_samples(start, len(values)), values.reshape(len(values), -1, values.shape[-1])
        parts.append(by_row[places.samples[own] - start, places.rows[own]])
    return np.concatenate(parts)


def _inputs(stream: Stream, matrix: LayerMatrix, places: Places) -> Array:
    tensor, chunks = stream.read(data_input(matrix.node))
    zero_point = tensor.quantization.zero_point if tensor.quantization else 0
    parts = []
    for start, values in chunks:
        own = places.of_samples(start, len(values))
        parts.append(matrix.gather(values, places.samples[own] - start, places.rows[own], zero_point))
    rows = np.ascontiguousarray(matrix.by_input(np.concatenate(parts)), np.float32)
    if tensor.quantization:
        rows -= zero_point
        rows *= tensor.quantization.scale
    return rows
