"""A layer's weights or activations before and after, to draw as histograms."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.backends.padding import Padding
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import channel_axis, weights_of
from qtquant.measure.layers import stored_bits
from qtquant.measure.matching import aliases, counterpart, counterparts
from qtquant.measure.outputs import batch_for_model
from qtquant.measure.probe import origin_of
from qtquant.numerics.arrays import Array
from qtquant.session.session import Session

_ACTIVATION_SAMPLES = 16
_MOST_VALUES = 200_000


@dataclass(frozen=True)
class Distribution:
    """Some real values before and after quantization, with a row for each channel. Either side may be missing."""

    before: Array | None
    after: Array | None
    # The grid that `after` lies on: a step for each channel or one for all, and the lowest and highest multiple.
    steps: Array | None = None
    codes: tuple[int, int] = (0, 0)

    @property
    def sides(self) -> list[Array]:
        return [side for side in (self.before, self.after) if side is not None]

    @property
    def paired(self) -> bool:
        """Whether each value before has its counterpart after."""
        return self.before is not None and self.after is not None and self.before.shape == self.after.shape

    def step_of(self, channel: int | None) -> float | None:
        """The grid's step in one channel, or for None in all. None if there is no grid, or no single step."""
        if self.steps is None:
            return None
        if channel is None:
            return float(self.steps[0]) if len(self.steps) == 1 else None
        return float(self.steps[channel % len(self.steps)])


def layer_weights(before: Model, after: Model | None, names: tuple[str, ...]) -> Distribution:
    """Of the layer that goes by those names."""
    graphs = [decoded(model.main) if model else None for model in (before, after)]
    nodes = [counterpart(graph, names) if graph else None for graph in graphs]
    rows = [_weight_rows(graph, node) for graph, node in zip(graphs, nodes, strict=True)]
    stored = weights_of(graphs[1], nodes[1]) if graphs[1] and nodes[1] else None
    return _with_grid(_thinned(Distribution(rows[0], rows[1]), _MOST_VALUES), stored)


def model_weights(before: Model, after: Model | None) -> Distribution:
    """Of all layers, as one channel. With two models, only of those that have weights of one shape in both."""
    first, last = decoded(before.main), decoded((after or before).main)
    layers = [(node, weights) for node in last.nodes if (weights := weights_of(last, node))]
    stride = _odd_stride(sum(weights.size for _, weights in layers), _MOST_VALUES)
    earlier = counterparts(first, [aliases(node) for node, _ in layers])
    pairs = []
    for (node, _), twin in zip(layers, earlier, strict=True):
        old, new = _weight_rows(first, twin, stride), _weight_rows(last, node, stride)
        if old is not None and new is not None and old.shape == new.shape:
            pairs.append((old.ravel(), new.ravel()))
    if not pairs:
        return Distribution(None, None)
    old_values, new_values = (np.concatenate(side)[None] for side in zip(*pairs, strict=True))
    return Distribution(old_values, new_values if after else None)


def activations(session: Session, before: Model, after: Model | None, tensor: str) -> Distribution:
    """`tensor` is `after`'s, or `before`'s when there is no `after`.

    A range can be chosen from these, so they are of the calibration samples wherever there are any.
    """
    samples = session.required_samples(session.steering_role).at_most(_ACTIVATION_SAMPLES)
    batch = samples.read(samples.positions)

    origin = tensor if after is None else origin_of(before.main, after.main, tensor)
    padding = Padding(before)

    def by_channel(model: Model, name: str) -> Array:
        runner = Slice(model.map_graphs(decoded), [name])
        values = runner.run(batch_for_model(model, session.laid_out.model, batch))[name]
        rows = values.reshape(-1, values.shape[-1])
        if origin and origin in padding:
            rows = rows[padding.counted(origin, padding.real_tokens(batch)).reshape(rows.shape).any(1)]
        return np.asarray(rows.T, np.float32)

    if after is None:
        return _thinned(Distribution(by_channel(before, tensor), None), _MOST_VALUES)
    whole = Distribution(by_channel(before, origin) if origin else None, by_channel(after, tensor))
    return _with_grid(_thinned(whole, _MOST_VALUES), after.main.tensors[tensor])


def _odd_stride(size: int, most: int) -> int:
    """An even stride would keep meeting the same input channels, whose number is usually a power of two."""
    return (size // most) | 1


def _weight_rows(graph: Graph | None, node: Node | None, stride: int = 1) -> Array | None:
    tensor = weights_of(graph, node) if graph and node else None
    if node is None or tensor is None or not tensor.size or not tensor.shape:
        return None
    axis = channel_axis(node, len(tensor.shape))

    def by_channel(values: Array) -> Array:
        whole = np.broadcast_to(values, tensor.shape)
        return np.moveaxis(whole, axis, 0).reshape(tensor.shape[axis], -1)[:, ::stride].astype(np.float32)

    if tensor.quantization is None:
        return by_channel(tensor.array)
    scales, zero_points = tensor.quantization.broadcast(tensor.shape)
    return np.asarray((by_channel(tensor.array) - by_channel(zero_points)) * by_channel(scales))


def _thinned(whole: Distribution, most: int) -> Distribution:
    """About that many values of each side. The lowest and the highest stay, since one outlier can set the scale."""

    def columns(rows: Array) -> Array:
        extremes = [rows.min(axis=0).argmin(), rows.max(axis=0).argmax()]
        return np.union1d(np.arange(0, rows.shape[1], _odd_stride(rows.size, most)), extremes)

    def thin(rows: Array | None) -> Array | None:
        if rows is None:
            return None
        kept = columns(whole.sides[0] if whole.paired else rows)
        return np.asarray(np.nan_to_num(rows[:, kept], posinf=0, neginf=0))

    return Distribution(thin(whole.before), thin(whole.after))


def _with_grid(values: Distribution, tensor: Tensor | None) -> Distribution:
    if tensor is None or tensor.quantization is None or tensor.quantization.block_size:
        return values
    limits = np.iinfo(tensor.dtype.numpy)
    zero_point = int(tensor.quantization.zero_points[0])
    codes = int(limits.min) - zero_point, int(limits.max) - zero_point
    if tensor.data and zero_point == 0:
        # Symmetric weights may use fewer bits than their type has.
        highest = 2 ** (stored_bits(tensor) - 1) - 1
        codes = -highest, highest
    return replace(values, steps=tensor.quantization.scales, codes=codes)
