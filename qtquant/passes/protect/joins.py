"""Finding the nodes whose result holds values of very unlike sizes, such as boxes in pixels beside scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qtquant.backends.executor import Batch, Slice, blocked_nodes
from qtquant.data import Samples
from qtquant.graph import Graph, Model, Node, Op
from qtquant.graph.scaling import bias_values, is_linear_layer
from qtquant.numerics.arrays import Array
from qtquant.passes.fuse.affine import affine_of, spread
from qtquant.passes.protect.head import head_of, scores_of
from qtquant.progress import Progress

# By the activations' bits, how many times smaller than the whole a part may be. That leaves it 16 levels of
# 8 bits. It leaves it 128 of 16 bits, whose range is symmetric and doubled.
MOST_RATIO = {8: 16.0, 16: 128.0}
_SAMPLES = 16
_CONCATENATING = (Op.CONCATENATION, Op.PACK)
# Channels are of two kinds if no channel's span lies within a gap this wide, and the kinds come in few runs.
_GAP, _MOST_RUNS = 8.0, 16
# Scores and logits are of order one. Channels far smaller than that are more likely dead.
_LEAST_SPAN = 0.25


@dataclass(frozen=True)
class Join:
    """A node whose result is made of parts along one axis."""

    node: Node
    axis: int
    # Where each part starts, and where the last one ends.
    bounds: tuple[int, ...]
    # Each part's range, with zero in it. A constant's counts as none.
    spans: tuple[float, ...]

    @property
    def smallest(self) -> float:
        return min(filter(None, self.spans), default=0.0)

    @property
    def ratio(self) -> float:
        return max(self.spans) / self.smallest if self.smallest else 1.0

    def is_ruined_at(self, bits: int) -> bool:
        return self.ratio > MOST_RATIO[bits]


def joins_of(model: Model, index: int, samples: Samples, progress: Progress) -> list[Join]:
    """Every concatenation or stack, and whatever in the head gives two kinds of channels."""
    graph, blocked = model.graphs[index], blocked_nodes(model, index)
    varying = {*graph.inputs, *(name for node in graph.downstream(graph.inputs) for name in node.outputs)}
    nodes = [node for node in graph.nodes if node.name not in blocked and varying.intersection(node.outputs)]
    head, scores = {node.name for node in head_of(graph, graph.outputs)}, scores_of(graph)
    concatenations = [node for node in nodes if node.op in _CONCATENATING and graph.tensors[node.output].is_float]
    # By tensor, the axes to measure along. None stands for the whole of it.
    wanted: dict[tuple[str, int | None], None] = {}
    for node in concatenations:
        wanted |= {(name, None): None for name in node.inputs if name in varying and name not in scores}
    axes = {node.name: _uneven_axes(graph, node) for node in nodes if node.name in head}
    for node in nodes:
        wanted |= {(node.output, axis): None for axis in axes.get(node.name, ())}
    spans = _spans(model, index, list(wanted), samples, progress)
    # A score that is low on these samples still has all of its range.
    spans |= {(name, None): np.ones(()) for name in scores}
    joins = [_concatenation(graph, node, spans) for node in concatenations]
    for node in nodes:
        for axis in reversed(axes.get(node.name, [])):
            if join := _two_kinds(node, axis, spans[node.output, axis]):
                joins.append(join)
                break
    return joins


def _uneven_axes(graph: Graph, node: Node) -> list[int]:
    """The axes along which the node's constants could make values of unlike sizes."""
    result = graph.tensors[node.output]
    rank = len(result.shape)
    if -1 in (result.open_shape or ())[1:]:
        return []
    if node.op in (Op.CONV_2D, Op.FULLY_CONNECTED) and is_linear_layer(graph, node):
        weights = graph.tensors[node.inputs[1]].array
        sizes = np.abs(weights.reshape(len(weights), -1)).max(1)
        return [rank - 1] if max(spread(sizes), spread(sizes + np.abs(bias_values(graph, node)))) > _GAP else []
    shapes = [(1,) * rank]
    if affine := affine_of(graph, node):
        shapes += [affine.factor.shape, affine.offset.shape]
    elif node.op is Op.SELECT_V2 and graph.tensors[node.inputs[0]].data:
        shapes.append(graph.tensors[node.inputs[0]].shape)
    elif node.op is Op.ADD:
        # A sum joins its operands where a mask has blanked part of one.
        masks = filter(None, (affine_of(graph, graph.producer(name)) for name in node.inputs))
        shapes += [mask.factor.shape for mask in masks if not mask.factor.all()]
    return [axis for axis, size in enumerate(np.broadcast_shapes(*shapes)) if size > 1]


def _spans(
    model: Model, index: int, wanted: Sequence[tuple[str, int | None]], samples: Samples, progress: Progress
) -> dict[tuple[str, int | None], Array]:
    if not wanted:
        return {}
    # Not `scan_samples`: taking the padding out would change the axes that are measured along.
    runner = Slice(model, [name for name, _ in wanted], graph=index)

    def measure(_: int, values: Batch) -> list[Array]:
        return [_extremes(values[name], axis) for name, axis in wanted]

    by_sample = []
    for batch in samples.at_most(_SAMPLES).batches():
        progress.check()
        by_sample += runner.scan(batch, measure)
    columns = zip(*by_sample, strict=True)
    return {key: np.max(column, axis=0).sum(0) for key, column in zip(wanted, columns, strict=True)}


def _extremes(values: Array, axis: int | None) -> Array:
    """How far the values reach below zero, and how far above."""
    others = tuple(other for other in range(values.ndim) if other != axis)
    extremes = np.array([-values.min(others, initial=0), values.max(others, initial=0)])
    if np.isfinite(extremes).all():
        return extremes
    return _extremes(np.where(np.isfinite(values), values, 0), axis)


def _concatenation(graph: Graph, node: Node, spans: Mapping[tuple[str, int | None], Array]) -> Join:
    axis = node.options.get("axis", 0) % len(graph.tensors[node.output].shape)
    ends = np.cumsum([1 if node.op is Op.PACK else graph.tensors[name].shape[axis] for name in node.inputs])
    return Join(node, axis, (0, *ends.tolist()), tuple(float(spans.get((name, None), 0)) for name in node.inputs))


def _two_kinds(node: Node, axis: int, spans: Array) -> Join | None:
    ordered = np.sort(spans[spans >= _LEAST_SPAN])
    gaps = ordered[1:] / ordered[:-1]
    if not gaps.size or gaps.max() < _GAP:
        return None
    small_span = ordered[gaps.argmax()]
    bounds = (0, *(np.flatnonzero(np.diff(spans > small_span)) + 1).tolist(), len(spans))
    if len(bounds) - 1 > _MOST_RUNS:
        return None
    parts = [max(spans[start:stop].max(), small_span) for start, stop in pairwise(bounds)]
    return Join(node, axis, bounds, tuple(map(float, parts)))
