"""Cross-layer equalization: a channel's scale moves between the layers that write and read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.backends.executor import Batch, unrunnable_nodes
from qtquant.data import Samples
from qtquant.graph import Activation, Constant, Editor, Graph, GraphView, Model, Node, Op
from qtquant.graph.gates import restore_scale
from qtquant.graph.layers import data_input, shared_weights
from qtquant.graph.scaling import input_channels, scale_inputs, scale_outputs
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memo import sampled_ids
from qtquant.passes.quantize.observe import raised_to_floors, scan_samples
from qtquant.passes.quantize.regions import Region, regions_of
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer

_SAMPLES = 48
_ROUNDS = 4
_CAP_MARGIN = 1.2
_MOST_FACTOR = 16.0


@dataclass(frozen=True)
class EqualizeSettings:
    # Real ones, and only where activations will be rounded.
    samples: Samples | None
    per_channel: bool
    activation_bits: int
    coarse_weights: bool
    layer_quantizer: PerLayer[str]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            samples=samples if recipe.quantize.mode == "integer" and samples and not samples.random else None,
            per_channel=recipe.quantize.per_channel,
            activation_bits=recipe.quantize.activation_bits,
            coarse_weights=recipe.quantize.weight_bits <= 5 or bool(recipe.compress.clusters),
            layer_quantizer=recipe.per_layer(lambda rule: rule.quantizer),
        )


def _equalize(model: Model, context: Context[EqualizeSettings]) -> Model:
    samples, pinned = context.settings.samples, pinned_layers(model, context.settings.layer_quantizer)
    for index in model.entries:
        graph, regions = model.graphs[index], []
        for region in regions_of(graph, pinned):
            if region.obstacle:
                context.declined(f"Equalize: declined, because {region.obstacle}", *region.writers)
            else:
                regions.append(region)
        peaks = {}
        if samples and samples.feeds(graph) and regions and not unrunnable_nodes(model, index):
            peaks = channel_peaks(model, index, regions, samples, context)
        else:
            # Without peaks, no channel is known to stay clear of a ReLU6's cap.
            regions = [region for region in regions if not region.capped]
        model = model.with_graph(index, _balanced(graph, regions, peaks, context))
    return model


def pinned_layers(model: Model, layer_quantizer: PerLayer[str]) -> set[str]:
    """The names of the layers whose weights must keep their values."""
    return shared_weights(model) | {node.name for _, node in model.nodes() if layer_quantizer.of(node)}


def channel_peaks(
    model: Model, index: int, regions: list[Region], samples: Samples, context: Context[object]
) -> dict[str, Array]:
    """By tensor, the largest magnitude that each channel is expected to need."""
    samples = samples.at_most(_SAMPLES)
    tensors = [name for region in regions for name in region.tensors]
    floors = {gate.source: gate.floor for region in regions for gate in region.gates}
    graph = model.graphs[index]
    rectified = {name for name in tensors if (node := graph.producer(name)) and node.activation is not Activation.NONE}

    def measure(values: Batch) -> dict[str, Array]:
        relevant = raised_to_floors(values, floors)
        return {name: _peak(value if name in rectified else np.abs(value)) for name, value in relevant}

    ids = sampled_ids(model, index, tensors, samples)
    keys = {name: ("peaks", ids[name], Constant(floors.get(name, -np.inf))) for name in tensors}
    peaks = context.memo.find_all(np.ndarray, keys)
    if missing := [name for name in keys if name not in peaks]:
        found = scan_samples(model, index, missing, samples, measure, context.progress)
        for name in missing:
            peaks[name] = _expected_peaks(np.nan_to_num([sample[name] for sample in found]))
            context.memo.keep(keys[name], peaks[name])
    return {name: peaks[name] for name in tensors}


def _expected_peaks(by_sample: Array) -> Array:
    """Unseen samples will exceed these peaks about as much as one half of the samples exceeds the other's.

    Late in a network, where a channel answers to a few classes, that is by far, and little is left to equalize.
    """
    peaks = by_sample.max(0)
    lower = np.minimum(by_sample[::2].max(0), by_sample[1::2].max(0, initial=0))
    ratios = (peaks / np.maximum(lower, 1e-2 * peaks + 1e-30))[peaks > 0]
    doubt = np.quantile(ratios, 0.95) if ratios.size else 1
    return np.asarray(np.minimum(peaks * doubt, peaks.max()))


def _peak(values: Array) -> Array:
    # Reducing long rows first is many times faster than reducing short ones.
    if values.ndim == 4:
        values = values.reshape(-1, values.shape[2] * values.shape[3]).max(0).reshape(-1, values.shape[3])
    return np.asarray(values.reshape(-1, values.shape[-1]).max(0))


def _relative(sizes: Array) -> Array:
    return np.asarray(sizes / max(float(sizes.max()), 1e-30))


class _Magnitudes:
    """A layer's largest weight between each input and output channel, as the factors so far leave it."""

    def __init__(self, graph: GraphView, node: Node, channels: int) -> None:
        weights = np.abs(graph.tensors[node.inputs[1]].array)
        if node.op is Op.DEPTHWISE_CONV_2D:
            self.values = weights.max((0, 1, 2)).reshape(graph.tensors[data_input(node)].shape[-1], -1, 1)
        else:
            groups = max(channels // weights.shape[-1], 1) if node.op is Op.CONV_2D else 1
            width = channels // groups
            self.values = weights.reshape(groups, len(weights) // groups, -1, width).max(2)

    def of_outputs(self) -> Array:
        return np.asarray(self.values.max(2).ravel())

    def of_inputs(self, *, per_channel: bool) -> Array:
        """How near each input's weights come to setting a scale."""
        largest = self.values.max(2, keepdims=True) if per_channel else self.values.max()
        return np.asarray((self.values / np.maximum(largest, 1e-30)).max(1).ravel())

    def scale(self, outputs: Array | None = None, inputs: Array | None = None) -> None:
        if outputs is not None:
            self.values = self.values * outputs.reshape(len(self.values), -1, 1)
        if inputs is not None:
            self.values = self.values * inputs.reshape(len(self.values), 1, -1)


def _balanced(
    graph: Graph, regions: list[Region], peaks: Mapping[str, Array], context: Context[EqualizeSettings]
) -> Graph:
    editor = Editor(graph)
    for region, factor in zip(regions, balancing_factors(graph, regions, peaks, context.settings), strict=True):
        if np.any(factor != 1):
            scale_channels(editor, region, factor)
            context.changed(
                f"Scale channels by {factor.min():.3g} to {factor.max():.3g}", *region.writers, *region.readers
            )
    return editor.finish()


def scale_channels(editor: Editor, region: Region, factor: Array) -> None:
    for name in region.writers:
        scale_outputs(editor, editor.nodes[name], factor)
    for name in region.readers:
        scale_inputs(editor, editor.nodes[name], 1 / factor)
    for gate in region.gates:
        restore_scale(editor, gate, factor)


def balancing_factors(
    graph: Graph,
    regions: list[Region],
    peaks: Mapping[str, Array],
    settings: EqualizeSettings,
    most_factor: float = _MOST_FACTOR,
) -> list[Array]:
    """For each region, what its channels should be multiplied by."""
    nodes = {node.name: node for node in graph.nodes}
    factors = [np.ones(graph.tensors[region.tensors[0]].shape[-1]) for region in regions]
    widths = {name: len(factor) for region, factor in zip(regions, factors, strict=True) for name in region.readers}
    layers = {
        name: _Magnitudes(graph, nodes[name], widths.get(name) or input_channels(graph, nodes[name]) or 1)
        for name in dict.fromkeys(name for region in regions for name in (*region.writers, *region.readers))
    }
    for _ in range(1 if settings.per_channel else _ROUNDS):
        for region, factor in zip(regions, factors, strict=True):
            step = _step(region, factor, layers, peaks, settings, most_factor)
            factor *= step
            for name in region.writers:
                layers[name].scale(outputs=step)
            for name in region.readers:
                layers[name].scale(inputs=1 / step)
    return factors


def _step(
    region: Region,
    factor: Array,
    layers: Mapping[str, _Magnitudes],
    peaks: Mapping[str, Array],
    settings: EqualizeSettings,
    most_factor: float,
) -> Array:
    """A channel can grow until it sets a range of its writer's, and shrink until it sets one of its reader's."""
    fullness = [_relative(layers[name].of_outputs()) for name in region.writers if not settings.per_channel]
    if peaks and settings.activation_bits == 8:
        fullness += [_relative(peaks[name] * factor) for name in region.tensors]
    if not fullness and not peaks:
        return np.ones_like(factor)
    written = np.max(fullness, axis=0) if fullness else np.ones_like(factor)
    read = np.max([layers[name].of_inputs(per_channel=settings.per_channel) for name in region.readers], axis=0)
    free = settings.per_channel and all(layers[name].values.shape[2] == 1 for name in region.readers)
    # The writer's share of the slack: most where the reader loses nothing, least where its weights are coarse.
    growth = 0.05 if settings.coarse_weights else 0.5
    if free:
        # A gate's result can be far smaller than its source, which sets the factor.
        growth = 0.9 if region.gates else 0.75
    alive = (written > 1e-6) & (read > 1e-6)
    step = np.where(alive, np.maximum(written, 1e-6) ** -growth * np.maximum(read, 1e-6) ** (1 - growth), 1)
    most = most_factor if settings.per_channel else max(most_factor, _MOST_FACTOR**2)
    wanted = np.clip(factor * step, 1 / most, most)
    for name in region.capped:
        # The cap stays at 6, so a channel that comes near it must stay as it is.
        peak = np.maximum(peaks[name], 1e-6) * _CAP_MARGIN
        wanted = np.where((peak >= 6) | (peaks[name] == 0), 1, np.minimum(wanted, 6 / peak))
    return np.asarray(wanted / factor)


EQUALIZE = Pass(
    id=PassId.EQUALIZE,
    stage=Stage.CONDITION,
    run=_equalize,
    settings=EqualizeSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    switch="quantize.equalize",
    applies=lambda recipe: recipe.quantize.has_integer_weights,
)
