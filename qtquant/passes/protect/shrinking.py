"""The pass that shrinks a transformer's outlying channels where they enter and leave its 8-bit dense layers.

One range must serve all channels of a tensor. A MUL in float scales them on one side, and the layer's weights undo it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qtquant.backends.executor import Batch, unrunnable_nodes
from qtquant.data import Samples
from qtquant.findings import Code, Remedy
from qtquant.graph import Activation, Compute, Editor, Graph, Model, Node, Op
from qtquant.graph.scaling import scale_inputs, scale_outputs
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.cost import TimeLimit
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.protect.evening import OutlierSettings, dense_readers
from qtquant.passes.quantize.observe import scan_samples
from qtquant.passes.quantize.settings import is_calibrated
from qtquant.passes.quantize.transformer_parts import wide_parts
from qtquant.passes.records import Widened
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.targets import Target
from qtquant.wording import counted

# As multiples of the median channel's peak. The pass acts if some channel reaches the first, and then on every
# tensor in which one reaches the second.
_RUINOUS_RATIO, _WORTHWHILE_RATIO = 16.0, 3.0
# Channels up to this multiple are left as they are, since other samples may well fill them further.
_ORDINARY_RATIO = 1.5
# An input's outliers move into the weights, which have only 8 bits too, so not all of them do.
_MOVED_SHARE = 0.8


@dataclass(frozen=True)
class ShrinkSettings:
    outliers: OutlierSettings
    target: Target
    limit: TimeLimit
    # With one scale for all its weights, a layer's shrunk channels would lose their levels.
    may_scale_outputs: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        quantize, target = recipe.quantize, recipe.profile
        per_channel = quantize.per_channel and quantize.per_channel_dense and target.per_channel_dense
        return cls(OutlierSettings.of(recipe, samples), target, TimeLimit.of(recipe), per_channel)


class _AddedFactor(NamedTuple):
    """A MUL, with the layers that it serves and the largest ratio that it shrinks."""

    node: Node
    layers: list[Node]
    ratio: float


def _shrink(model: Model, context: Context[ShrinkSettings]) -> Model:
    samples, added = context.settings.outliers.samples, list[Node]()
    for index in model.entries:
        graph = model.graphs[index]
        inputs, outputs = _borders(model, graph, context.settings)
        if not (inputs and samples and samples.feeds(graph)) or unrunnable_nodes(model, index):
            continue
        ratios = _peak_ratios(model, index, [*inputs, *outputs], samples, context.progress)
        if max(ratio.max() for ratio in ratios.values()) < _RUINOUS_RATIO:
            continue
        shrunk, factors = _shrunk(graph, ratios, inputs, outputs)
        limit = context.settings.limit
        slowdown = limit.slowdown(graph, shrunk, {factor.node.name: Compute.FLOAT for factor in factors})
        if slowdown > limit.most_slowdown:
            context.declined(f"The outliers stay as they are: {limit.exceeded_by(slowdown)}")
            continue
        for factor in factors:
            added.append(factor.node)
            context.changed(f"Shrink channels that are up to {factor.ratio:.0f} times the median one", *factor.layers)
        model = model.with_graph(index, shrunk)
    if added:
        context.product = Widened({node.name: Compute.FLOAT for node in added})
        text = f"a few channels are far larger than the rest; mended by {counted(len(added), 'MUL')} in float"
        context.warn(Code.MENDED, text, *added, remedies=[Remedy("Leave them as they are", {"quantize.mend": False})])
    return model


def _borders(model: Model, graph: Graph, settings: ShrinkSettings) -> tuple[dict[str, list[Node]], dict[str, Node]]:
    """By tensor: the dense layers that read what may be computed in float, and the layer that writes what feeds it."""
    wide = {name for part in wide_parts(graph, settings.target) for name in part.widths}
    if not wide:
        return {}, {}
    inputs, outputs = {}, {}
    for source, layers in dense_readers(model, graph, settings.outliers).items():
        if (writer := graph.producer(source)) and writer.name in wide:
            inputs[source] = layers
        for layer in layers:
            feeds_wide = any(reader.name in wide for reader in graph.consumers(layer.output))
            if settings.may_scale_outputs and feeds_wide and layer.activation is Activation.NONE:
                outputs[layer.output] = layer
    return inputs, outputs


def _peak_ratios(
    model: Model, index: int, tensors: list[str], samples: Samples, progress: Progress
) -> dict[str, Array]:
    """Each channel's largest magnitude, as a multiple of the median channel's. It is never under 1."""

    def peaks_of(values: Batch) -> dict[str, Array]:
        return {name: np.abs(value).reshape(-1, value.shape[-1]).max(0) for name, value in values.items()}

    found = scan_samples(model, index, tensors, samples, peaks_of, progress)
    ratios = {}
    for name in tensors:
        peaks = np.max([sample[name] for sample in found], axis=0)
        is_usable = np.isfinite(peaks).all() and np.median(peaks) > 0
        ratios[name] = np.maximum(peaks / np.median(peaks), 1) if is_usable else np.ones_like(peaks)
    return ratios


def _shrunk(
    graph: Graph, ratios: dict[str, Array], inputs: dict[str, list[Node]], outputs: dict[str, Node]
) -> tuple[Graph, list[_AddedFactor]]:
    editor, added = Editor(graph), []
    for name, ratio in ratios.items():
        if ratio.max() < _WORTHWHILE_RATIO:
            continue
        factor = np.minimum(_ORDINARY_RATIO / ratio, 1)
        if name in inputs:
            layers = inputs[name]
            node = _shrink_input(editor, name, layers, factor**_MOVED_SHARE)
        else:
            layers = [outputs[name]]
            node = _shrink_output(editor, outputs[name], factor)
        added.append(_AddedFactor(node, layers, ratio.max()))
    return editor.finish(), added


def _shrink_input(editor: Editor, source: str, layers: list[Node], factor: Array) -> Node:
    smoothed = editor.add_like(source, "smoothed")
    editor.redirect(source, smoothed, layers)
    for layer in layers:
        scale_inputs(editor, editor.nodes[layer.name], 1 / factor)
    inputs = source, editor.add_constant(f"{smoothed}/factor", factor)
    return editor.add_node(Node(f"{layers[0].name}/smoothed", Op.MUL, inputs, (smoothed,)))


def _shrink_output(editor: Editor, layer: Node, factor: Array) -> Node:
    scale_outputs(editor, editor.nodes[layer.name], factor)
    shrunk = editor.detach(layer.output, "shrunk")
    inputs = shrunk, editor.add_constant(f"{shrunk}/factor", 1 / factor)
    return editor.add_node(Node(f"{layer.name}/restored", Op.MUL, inputs, (layer.output,)))


def _applies(recipe: Recipe) -> bool:
    return is_calibrated(recipe) and recipe.quantize.activation_bits == 8 and recipe.quantize.mend


SHRINK_OUTLIERS = Pass(
    id=PassId.SHRINK_OUTLIERS,
    stage=Stage.PROTECT,
    run=_shrink,
    settings=ShrinkSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    switch="quantize.even_outliers",
    applies=_applies,
)
