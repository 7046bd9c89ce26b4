"""The pass that equalizes channels across SiLU and hard-swish, in the few layers where rounding would lose most.

A factor does not pass through such an activation, so its gate gets a MUL that restores the true scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from qtquant.backends.executor import unrunnable_nodes
from qtquant.data import Samples
from qtquant.findings import Code, Remedy
from qtquant.graph import Editor, Graph, Model, Node, Op
from qtquant.graph.gates import gates_of
from qtquant.graph.scaling import is_linear_layer
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.cost import TimeLimit
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.protect.noise import RegionNoise
from qtquant.passes.quantize.equalize import (
    EqualizeSettings,
    balancing_factors,
    channel_peaks,
    pinned_layers,
    scale_channels,
)
from qtquant.passes.quantize.regions import Region, regions_of
from qtquant.passes.quantize.settings import is_calibrated
from qtquant.passes.records import widths_so_far
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed

# Noise is a share of the variance that the next layers give. One rounding usually leaves a thousandth.
# The pass acts if some region has this much, of which three quarters can go.
_RUINOUS_NOISE, _RUINOUS_RATIO = 1e-2, 4.0
# It then also takes the regions where it saves this much, and at least a third.
_WORTHWHILE_NOISE, _WORTHWHILE_RATIO = 5e-4, 1.5
# Gated channels have no cap to keep clear of, and a first layer's can differ several hundredfold.
_MOST_FACTOR = 128.0
_SCREENING_SAMPLES = 8


@dataclass(frozen=True)
class GatedSettings:
    equalize: EqualizeSettings
    mends: bool
    limit: TimeLimit

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(EqualizeSettings.of(recipe, samples), recipe.quantize.mend, TimeLimit.of(recipe))


class _Candidate(NamedTuple):
    region: Region
    noise: float
    equalized_noise: float

    @property
    def saving(self) -> float:
        return self.noise - self.equalized_noise

    @property
    def is_ruined(self) -> bool:
        return self.noise > max(_RUINOUS_NOISE, _RUINOUS_RATIO * self.equalized_noise)

    @property
    def is_worthwhile(self) -> bool:
        return self.saving > _WORTHWHILE_NOISE and self.noise > _WORTHWHILE_RATIO * self.equalized_noise


def _equalize_gated(model: Model, context: Context[GatedSettings]) -> Model:
    samples = context.settings.equalize.samples
    for index in model.entries:
        if not samples or not samples.feeds(model.graphs[index]):
            continue
        candidates = _candidates(model, index, samples, context)
        if any(candidate.is_ruined for candidate in candidates):
            model = model.with_graph(index, _mended(model, index, candidates, samples, context))
    return model


def _candidates(model: Model, index: int, samples: Samples, context: Context[GatedSettings]) -> list[_Candidate]:
    """The gated regions that are worth equalizing, the best first."""
    graph, settings = model.graphs[index], context.settings
    gates = []
    for gate in gates_of(graph):
        writer = graph.producer(gate.source)
        is_plain = gate.nodes[0].op in (Op.LOGISTIC, Op.HARD_SWISH)
        is_ruled = any(map(settings.limit.layer_precision.of, gate.nodes))
        if writer and is_linear_layer(graph, writer) and is_plain and not is_ruled:
            gates.append(gate)
    if not gates or unrunnable_nodes(model, index):
        return []
    regions = regions_of(graph, pinned_layers(model, settings.equalize.layer_quantizer), gates)
    free = [region for region in regions if region.gates and region.readers and not (region.obstacle or region.capped)]
    if not free:
        return []
    noise = RegionNoise(model, index, free, samples.at_most(_SCREENING_SAMPLES), context.progress)
    factors = balancing_factors(graph, free, noise.peaks, settings.equalize, _MOST_FACTOR)
    candidates = [
        _Candidate(region, noise.of(region, np.ones_like(factor)), noise.of(region, factor))
        for region, factor in zip(free, factors, strict=True)
    ]
    return sorted((one for one in candidates if one.is_worthwhile), key=lambda one: -one.saving)


def _mended(
    model: Model, index: int, candidates: Sequence[_Candidate], samples: Samples, context: Context[GatedSettings]
) -> Graph:
    graph, limit = model.graphs[index], context.settings.limit
    unmended, widths = context.model_before(Stage.PROTECT).graphs[index], widths_so_far(context.history)

    def slowdown(chosen: Sequence[_Candidate]) -> float:
        ones = [np.ones(graph.tensors[one.region.tensors[0]].shape[-1]) for one in chosen]
        return limit.slowdown(unmended, _scaled(graph, [one.region for one in chosen], ones), widths)

    chosen = list(candidates) if context.settings.mends else []
    while chosen and slowdown(chosen) > limit.most_slowdown:
        # A ruined region goes last, and otherwise the one that saves least.
        chosen.remove(min(chosen, key=lambda one: (one.is_ruined, one.saving)))
    ruined = [one for one in candidates if one.is_ruined]
    if left := [one for one in ruined if one not in chosen]:
        text = f"{_problem(graph, left)}; they can be equalized"
        if context.settings.mends:
            text += f", but {limit.exceeded_by(slowdown(ruined))}"
        context.warn(Code.RUINED, text, *_writers(graph, left), remedies=[limit.remedy(slowdown(ruined))])
    if not any(one.is_ruined for one in chosen):
        return graph
    regions = [one.region for one in chosen]
    peaks = channel_peaks(model, index, regions, samples, context)
    factors = balancing_factors(graph, regions, peaks, context.settings.equalize, _MOST_FACTOR)
    factors = [_with_exact_reciprocals(factor) for factor in factors]
    for region, factor in zip(regions, factors, strict=True):
        text = f"Scale channels by {factor.min():.3g} to {factor.max():.3g}, and back before the gate"
        context.changed(text, *region.writers, *region.readers)
    mended = _scaled(graph, regions, factors)
    gates = counted(sum(len(region.gates) for region in regions), "activation")
    text = (
        f"{_problem(graph, [one for one in chosen if one.is_ruined])}; mended by equalizing the channels across "
        f"{gates}, which adds {counted(len(mended.nodes) - len(graph.nodes), 'operator')} in int8"
    )
    remedy = Remedy("Leave them as they are", {"quantize.mend": False})
    context.warn(Code.MENDED, text, *_writers(graph, chosen), remedies=[remedy])
    return mended


def _scaled(graph: Graph, regions: Sequence[Region], factors: Sequence[Array]) -> Graph:
    editor = Editor(graph)
    for region, factor in zip(regions, factors, strict=True):
        scale_channels(editor, region, factor)
    return editor.finish()


def _with_exact_reciprocals(factor: Array) -> Array:
    """The restoring MUL's constant has 8 bits, so each factor shrinks until its reciprocal is one of those levels."""
    step = 1 / factor.min() / 255
    return np.asarray(1 / (np.clip(np.ceil(1 / factor / step - 1e-6), 1, 255) * step))


def _writers(graph: Graph, candidates: Sequence[_Candidate]) -> list[Node]:
    nodes = {node.name: node for node in graph.nodes}
    return [nodes[name] for candidate in candidates for name in candidate.region.writers]


def _problem(graph: Graph, candidates: Sequence[_Candidate]) -> str:
    names = listed(f"'{node.name}'" for node in _writers(graph, candidates))
    return f"8-bit values ruin the small channels of {names}"


EQUALIZE_GATED = Pass(
    id=PassId.EQUALIZE_GATED,
    stage=Stage.PROTECT,
    run=_equalize_gated,
    settings=GatedSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    applies=lambda recipe: is_calibrated(recipe) and recipe.quantize.activation_bits == 8,
)
