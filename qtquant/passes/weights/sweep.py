"""A walk through the layers, pairing what each reads in the quantized model with what it gives in the float one."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

import numpy as np

from qtquant.backends.executor import blocked_nodes
from qtquant.backends.lanes import keeps_state
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.graph import Model, Node, Tensor
from qtquant.graph.layers import data_input
from qtquant.graph.scaling import is_linear_layer
from qtquant.graph.value_ids import value_ids
from qtquant.numerics.arrays import Array
from qtquant.numerics.products import without_blas_threads
from qtquant.numerics.solver import Rows
from qtquant.passes.base import Context
from qtquant.passes.forms import awaits_fitting
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.places import Places
from qtquant.passes.weights.stream import Stream
from qtquant.passes.weights.targets import Targets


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


def layers_to_fit(model: Model, index: int, samples: Samples) -> list[LayerMatrix]:
    graph = model.graphs[index]
    reachable = reachable_layers(model, index, samples)
    return [LayerMatrix(graph, node) for node in reachable if awaits_fitting(graph.tensors[node.inputs[1]])]


class Sweep:
    """Each of the layers is settled in turn. The models run only as far as rows are asked for."""

    def __init__(
        self,
        unrounded: Model,
        model: Model,
        index: int,
        layers: Sequence[LayerMatrix],
        samples: Samples,
        context: Context[object],
    ) -> None:
        """`unrounded` is `model` with its weights still as they were in float."""
        self._progress = context.progress
        self._targets = targets = Targets(unrounded, index, layers, samples, context)
        self._value_ids, self._settled_id = value_ids(model, index), ""
        self._cleanup = ExitStack()

        def stream_of(streamed: Model) -> Stream:
            streams = 2 if targets.are_streamed else 1
            return self._cleanup.enter_context(Stream(streamed, index, samples, self._progress.check, streams=streams))

        self._stream = stream_of(model)
        self._floats = stream_of(targets.float_model) if targets.are_streamed else None

    def __enter__(self) -> Self:
        self._cleanup.enter_context(without_blas_threads())
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def rows(self, layer: LayerMatrix) -> Rows:
        """Of the next layer to be settled. The outputs include the bias, and must not be changed."""
        name, targets = layer.node.name, self._targets
        if self._floats:
            outputs = _streamed_outputs(self._floats, targets.tensors[name], targets.places[name])
        else:
            outputs = targets.take(name)
        return Rows(_inputs(self._stream, layer, targets.places[name]), layer.by_output(outputs))

    def rows_id(self, layer: LayerMatrix) -> str:
        """Equal for equal rows and float weights, and known without running anything."""
        return digest(self._settled_id, self._value_ids[layer.node.output], self._targets.id_of(layer.node.name))

    def settle(self, layer: LayerMatrix, weights: Tensor, bias: Array) -> None:
        """What the layer computes with from here on."""
        assert weights.data is not None
        grid = weights.constraints and weights.constraints.grid
        self._settled_id = digest(
            self._settled_id, layer.node.name, layer.node.compute, weights.data.id, grid, bias.tobytes()
        )
        self._stream.settle(layer.node, weights, bias)


def _streamed_outputs(stream: Stream, tensor: str, places: Places) -> Array:
    parts = []
    for start, values in stream.read(tensor)[1]:
        own, by_row = places.of_samples(start, len(values)), values.reshape(len(values), -1, values.shape[-1])
        parts.append(by_row[places.samples[own] - start, places.rows[own]])
    return np.concatenate(parts)


def _inputs(stream: Stream, layer: LayerMatrix, places: Places) -> Array:
    tensor, chunks = stream.read(data_input(layer.node))
    parameters = tensor.quantization
    rows = np.empty((layer.groups, len(places), layer.width), np.float32)
    for start, values in chunks:
        own = places.of_samples(start, len(values))
        zero_point = parameters.zero_point if parameters else 0
        rows[:, own] = layer.by_input(layer.gather(values, places.samples[own] - start, places.rows[own], zero_point))
    if parameters:
        rows -= parameters.zero_point
        rows *= parameters.scale
    return rows
