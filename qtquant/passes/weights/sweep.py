"""A walk through the layers, pairing what each reads in the quantized model with what it gives in the float one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from qtquant.backends.executor import Batch, Slice, blocked_nodes
from qtquant.backends.lanes import keeps_state
from qtquant.data import Samples
from qtquant.graph import Activation, Editor, Graph, Model, Node
from qtquant.graph.fake_quantize import without_rounding
from qtquant.graph.layers import data_input
from qtquant.graph.scaling import is_linear_layer
from qtquant.numerics.arrays import Array
from qtquant.numerics.solver import Rows
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.stream import Stream
from qtquant.progress import Progress

# The most values in one layer's rows of inputs, and in all layers' rows of outputs.
_INPUT_VALUES = 48 << 20
_OUTPUT_VALUES = 96 << 20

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
    positions = _positions(graph, matrices, len(samples))
    targets = _targets(unrounded, index, positions, samples, progress)
    with Stream(model, index, samples, progress.check) as stream:
        for matrix in progress.each(matrices):
            name = matrix.node.name
            rows = Rows(_inputs(stream, matrix, positions[name]), matrix.by_output(targets.pop(name)))
            stream.set_constants(name, visit(matrix, rows))


def _positions(graph: Graph, matrices: Sequence[LayerMatrix], samples: int) -> dict[str, Array]:
    """For each layer, (samples, count) places among its output's rows."""
    wanted = []
    for matrix in matrices:
        coarse = matrix.tensor.constraints and matrix.tensor.constraints.coarse
        rows = np.clip(24 * matrix.width, 8192, 32768) if coarse else np.clip(4 * matrix.width, 1024, 3072)
        available = graph.tensors[matrix.node.output].size // (matrix.groups * matrix.outputs)
        wanted.append((min(rows, _INPUT_VALUES // (matrix.groups * matrix.width)) / samples, available))
    total = sum(
        min(sizes) * samples * matrix.groups * matrix.outputs for sizes, matrix in zip(wanted, matrices, strict=True)
    )
    positions, generator = {}, np.random.default_rng(0)
    for matrix, (rows, available) in zip(matrices, wanted, strict=True):
        count = int(np.clip(np.ceil(min(rows, available) * min(_OUTPUT_VALUES / total, 1)), 1, available))
        # One place from each of `count` equal stretches: spread out, and never the same twice.
        borders = np.arange(count + 1) * available // count
        positions[matrix.node.name] = generator.integers(borders[:-1], borders[1:], (samples, count))
    return positions


def _targets(
    model: Model, index: int, positions: Mapping[str, Array], samples: Samples, progress: Progress
) -> dict[str, Array]:
    """The float model's outputs at those places, ahead of each layer's activation."""
    editor = Editor(without_rounding(model.graphs[index], lambda rounding: not rounding.fixed))
    linear = {}
    for name in positions:
        node = editor.nodes[name]
        linear[name] = node.output
        if activation := node.activation.op:
            linear[name] = editor.add_like(node.output, "linear")
            editor.update_node(replace(node.with_activation(Activation.NONE), outputs=(linear[name],)))
            editor.add_node(Node("activation", activation, (linear[name],), node.outputs))
    runner = Slice(model.with_graph(index, editor.finish()), list(linear.values()), graph=index)
    targets = {
        name: np.empty((*places.shape, editor.tensors[linear[name]].shape[-1]), np.float32)
        for name, places in positions.items()
    }
    done = 0

    def pick(place: int, values: Batch) -> None:
        for name, target in targets.items():
            target[done + place] = values[linear[name]].reshape(-1, target.shape[-1])[positions[name][done + place]]

    for batch in samples.batches():
        progress.check()
        done += len(runner.scan(batch, pick))
    return targets


def _inputs(stream: Stream, matrix: LayerMatrix, positions: Array) -> Array:
    tensor, chunks = stream.read(data_input(matrix.node))
    zero_point = tensor.quantization.zero_point if tensor.quantization else 0
    parts = []
    for start, values in chunks:
        samples = np.repeat(np.arange(len(values)), positions.shape[1])
        parts.append(matrix.gather(values, samples, positions[start : start + len(values)].ravel(), zero_point))
    rows = np.ascontiguousarray(matrix.by_input(np.concatenate(parts)), np.float32)
    if tensor.quantization:
        rows -= zero_point
        rows *= tensor.quantization.scale
    return rows
