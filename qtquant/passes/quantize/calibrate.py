"""The pass that gives each group of FakeQuantize nodes its grid."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.errors import DataError
from qtquant.findings import Code, Remedy, Subject
from qtquant.graph import Compute, Graph, Model, Node, Op
from qtquant.graph.fake_quantize import rounding_of, with_rounding, without_rounding
from qtquant.graph.gates import gates_of
from qtquant.graph.lstm import CELL_PEAK, is_lstm
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.numerics import ranges
from qtquant.numerics.arrays import Array
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.histogram import Histogram
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.activations import PRACTICALLY_INFINITE
from qtquant.passes.quantize.cells import cell_peak
from qtquant.passes.quantize.given_ranges import given_ranges
from qtquant.passes.quantize.kernel_limits import beyond_kernels, keep_multipliers_loadable
from qtquant.passes.quantize.observe import Observation, Watch, observe
from qtquant.passes.quantize.settings import is_integer
from qtquant.passes.weights.fit import SolverSettings
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Range
from qtquant.recipe.quantize import CalibrateMode

# A part of a concatenation that spans under this share of the whole keeps under four of its eight bits.
_UNLIKE_RANGES = 1 / 16
# A logit this far below another has next to no share of a softmax, even among thousands.
_FAR_BELOW = 20.0
_MAXIMA = (Op.MAX_POOL_2D, Op.REDUCE_MAX, Op.MAXIMUM, Op.ARG_MAX, Op.TOPK_V2)


@dataclass(frozen=True)
class CalibrateSettings:
    samples: Samples | None
    calibrate_mode: CalibrateMode
    percentile: float
    global_scale: float
    symmetric_activations: bool
    layer_range: PerLayer[Range]
    # Those that the solver will want targets on. They only save time, and so are no part of the step's key.
    solver_samples: Samples | None = field(default=None, compare=False)

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            samples=samples,
            calibrate_mode=recipe.quantize.calibrate_mode,
            percentile=recipe.quantize.percentile,
            global_scale=recipe.quantize.global_scale,
            symmetric_activations=recipe.quantize.symmetric_activations,
            layer_range=recipe.per_layer(lambda rule: rule.range),
            solver_samples=_solver_samples(recipe, samples),
        )


def _solver_samples(recipe: Recipe, samples: Samples | None) -> Samples | None:
    solver = SolverSettings.of(recipe, samples)
    # Pruning and clustering are decided later, and change which rows the solver wants.
    return solver.samples if solver.compensates and not recipe.prunes_or_clusters else None


def _calibrate(model: Model, context: Context[CalibrateSettings]) -> Model:
    for index in model.entries:
        model = calibrated(model, index, context)
    return model


def calibrated(model: Model, index: int, context: Context[CalibrateSettings]) -> Model:
    graph, settings = model.graphs[index], context.settings
    groups: defaultdict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op is Op.FAKE_QUANTIZE and rounding_of(node).grid is None:
            groups[rounding_of(node).group].append(node)
    given, unreached = given_ranges(graph, settings.layer_range)
    for node in unreached:
        text = f"the range for '{node.name}' is not used: its result stays in float, or has a grid that is fixed"
        context.warn(Code.SETTING_NOT_HONOURED, text, node)
    if not groups:
        return model
    if settings.calibrate_mode == "global_scale":
        grids = {name: _global(settings, rounding_of(nodes[0]).bits) for name, nodes in groups.items()}
    else:
        grids = _from_samples(model, index, groups, context)
    for name, (low, high) in given.items():
        bits = rounding_of(groups[name][0]).bits
        grids[name] = FakeQuantize.covering(low, high, bits, settings.symmetric_activations or bits > 8)
    keep_multipliers_loadable(graph, grids)
    nodes = {node.name: with_rounding(node, grid=grids[name]) for name, group in groups.items() for node in group}
    for node in nodes.values():
        grid = grids[rounding_of(node).group]
        context.changed(f"Range {grid.input_low:.4g} to {grid.input_high:.4g}", node)
    for node, reason in beyond_kernels(graph, grids):
        nodes[node.name] = replace(node, compute=Compute.FLOAT, float_reason=reason)
        context.warn(Code.LEFT_IN_FLOAT, f"1 operator left in float ('{node.name}'): {reason}", node)
    for node in graph.nodes:
        if is_lstm(node) and node.compute.is_integer and settings.samples and settings.samples.feeds(graph):
            nodes[node.name] = node.with_options(**{CELL_PEAK: cell_peak(model, index, node, settings.samples)})
    return model.with_graph(index, replace(graph, nodes=tuple(nodes.get(node.name, node) for node in graph.nodes)))


def _global(settings: CalibrateSettings, bits: int) -> FakeQuantize:
    return FakeQuantize.filling(settings.global_scale / 2 ** (bits - 1), 0, bits)


def _value_of(graph: Graph, node: Node) -> str:
    """The tensor of the float model that holds what a FakeQuantize rounds."""
    producer = graph.producer(node.inputs[0])
    if producer and producer.op is Op.FAKE_QUANTIZE:
        return node.inputs[0] if rounding_of(producer).grid else _value_of(graph, producer)
    return node.inputs[0]


def _from_samples(
    model: Model, index: int, groups: Mapping[str, list[Node]], context: Context[CalibrateSettings]
) -> dict[str, FakeQuantize]:
    graph, settings = model.graphs[index], context.settings
    if not settings.samples:
        raise DataError(
            "this recipe needs calibration samples: give some, "
            "or choose a preset that needs none (dynamic, weight-only, float16)",
            code=Code.NO_SAMPLES,
            remedies=(Remedy("Try it on random numbers", {"data.random": 100}),),
        )
    if settings.samples.random:
        text = "calibrated on random numbers: fit for trying the model, not for shipping it"
        context.warn(Code.RANDOM_SAMPLES, text, subject=Subject.setting("data.random"))
    sources = {name: [node for node in nodes if _is_source(graph, node)] or nodes for name, nodes in groups.items()}
    watched = {_value_of(graph, node) for nodes in sources.values() for node in nodes}
    logits = {_value_of(graph, nodes[0]) for name, nodes in sources.items() if _feeds_softmax(graph, groups[name])}
    binned = settings.calibrate_mode != "minmax"
    floors = _gate_floors(graph) if settings.calibrate_mode == "mse" else {}
    watches = {name: Watch(binned, name in logits, floors.get(name)) for name in sorted(watched)}
    seen = observe(model, index, watches, settings.samples, context, settings.solver_samples)
    grids = {}
    for name, nodes in groups.items():
        values = [_value_of(graph, node) for node in sources[name]]
        bits = rounding_of(nodes[0]).bits
        symmetric = settings.symmetric_activations or bits > 8
        low, high = _estimate(graph, nodes, values, seen, settings, symmetric=symmetric)
        constants = _tied_constants(graph, nodes, [seen[value].histogram for value in values])
        grids[name] = FakeQuantize.covering(min([low, *constants]), max([high, *constants]), bits, symmetric)
    earlier = [finding for step in context.history for finding in step.findings if finding.code is Code.UNLIKE_RANGES]
    told = {name for finding in earlier for name in finding.layers}
    for node in graph.nodes:
        if node.op is Op.CONCATENATION and node.compute is Compute.INT8 and node.name not in told:
            parts = [seen[name].histogram for name in _concatenated(graph, node) if name in watched]
            _warn_of_unlike_ranges(node, parts, context)
    return grids


def _gate_floors(graph: Graph) -> dict[str, Array]:
    """For what only an 8-bit SiLU or hard-swish reads, the value below which it may be clipped for free."""
    gates = gates_of(without_rounding(graph, lambda rounding: True))
    return {gate.source: gate.floor for gate in gates if all(node.compute is Compute.INT8 for node in gate.nodes)}


def _ties(node: Node) -> bool:
    """Whether the node's inputs and outputs share a grid, which they need only in integers."""
    return node.compute.is_integer and operator_of(node).tied


def _is_source(graph: Graph, node: Node) -> bool:
    """Whether the node rounds new values, and not ones that a tied operator took from its own group."""
    producer = graph.producer(node.inputs[0])
    return not (producer and _ties(producer))


def _readers(graph: Graph, nodes: Sequence[Node]) -> list[Node | None]:
    """What uses a group's values, other than by moving them within it. None is the model's caller."""
    readers: list[Node | None] = [None for node in nodes if node.output in graph.outputs]
    for node in nodes:
        for reader in graph.consumers(node.output):
            moves = _ties(reader) and operator_of(reader).category is Category.SHAPE
            if not moves:
                readers.append(reader)
    return readers


def _feeds_softmax(graph: Graph, nodes: Sequence[Node]) -> bool:
    readers = _readers(graph, nodes)
    plain = all(reader and reader.op is Op.SOFTMAX and reader.options.get("beta") == 1 for reader in readers)
    # Behind a mask, the largest logit seen may be one that the softmax never gets.
    producers = filter(None, (graph.producer(node.inputs[0]) for node in nodes))
    masked = any(producer.op in (Op.SELECT, Op.SELECT_V2) for producer in producers)
    one_width = len({graph.tensors[node.output].shape[-1:] for node in nodes}) == 1
    return bool(readers) and plain and not masked and one_width


def _estimate(
    graph: Graph,
    nodes: Sequence[Node],
    values: Sequence[str],
    seen: Mapping[str, Observation],
    settings: CalibrateSettings,
    *,
    symmetric: bool,
) -> ranges.Range:
    histogram = Histogram()
    for name in values:
        histogram.include(seen[name].histogram)
    if histogram.empty:
        return 0.0, 0.0
    bits = rounding_of(nodes[0]).bits
    logits = seen[values[0]].rows if len(values) == 1 else None
    if logits is not None and histogram.low < ranges.vanishing_logit(logits) - _FAR_BELOW:
        # Masked logits need only lie far below the others.
        histogram = Histogram.of(np.maximum(logits, ranges.vanishing_logit(logits)))
    match settings.calibrate_mode:
        case "minmax":
            return histogram.low, histogram.high
        case "percentile":
            return ranges.percentile(histogram, settings.percentile)
        case "kl_divergence":
            return ranges.kl_divergence(histogram)
    if logits is not None and bits == 8:
        return ranges.lowest_logit(logits, histogram.low, histogram.high, bits), histogram.high
    limits = [operator_of(reader).saturates if reader else (-np.inf, np.inf) for reader in _readers(graph, nodes)]
    bounds = min((low for low, _ in limits), default=-np.inf), max((high for _, high in limits), default=np.inf)
    return ranges.least_squares(histogram, bits, symmetric, bounds)


def _tied_constants(graph: Graph, nodes: Sequence[Node], sources: Sequence[Histogram]) -> list[float]:
    """What the group's grid must reach for the constants that share it, such as a padding's or a mask's value."""
    lowest = min([0.0, *(histogram.low for histogram in sources)])
    readers = {reader.op if reader else None for reader in _readers(graph, nodes)}
    producers = filter(None, (graph.producer(node.inputs[0]) for node in nodes))
    extremes = []
    for producer in filter(_ties, producers):
        operands = [graph.tensors[producer.inputs[index]] for index in data_indices(producer)]
        for values in [tensor.array for tensor in operands if tensor.data and tensor.size]:
            low, high = float(values.min()), float(values.max())
            if low < -PRACTICALLY_INFINITE or readers == {Op.SOFTMAX}:
                # A maximum needs it only to be the lowest, but an exponential needs it far below.
                only_maxima = readers.intersection(_MAXIMA) and Op.SOFTMAX not in readers
                low = max(low, 0 if only_maxima else lowest - _FAR_BELOW)
            if producer.op is not Op.MAXIMUM:
                extremes.append(min(low, 0.0))
            if producer.op is not Op.MINIMUM and 0 < high < PRACTICALLY_INFINITE:
                extremes.append(high)
    return extremes


def _concatenated(graph: Graph, node: Node) -> list[str]:
    """The values that end up in a concatenation, looking through whatever only moved them."""
    values, pending, visited = [], list(node.inputs), set()
    while pending:
        rounder = graph.producer(name := pending.pop())
        if rounder is None or rounder.op is not Op.FAKE_QUANTIZE or name in visited:
            continue
        visited.add(name)
        if _is_source(graph, rounder):
            values.append(_value_of(graph, rounder))
        elif (mover := graph.producer(rounder.inputs[0])) and mover.op is not Op.CONCATENATION:
            pending += mover.inputs
    return values


def _warn_of_unlike_ranges(node: Node, parts: Sequence[Histogram], context: Context[CalibrateSettings]) -> None:
    spans = [max(part.high, 0) - min(part.low, 0) for part in parts if not part.empty]
    spans = [span for span in spans if span]
    if spans and min(spans) < _UNLIKE_RANGES * max(spans):
        context.warn(
            Code.UNLIKE_RANGES,
            f"'{node.name}' joins values that span {min(spans):.3g} with ones that span {max(spans):.3g}, and one "
            "scale must serve both. Give it precision 'int16' or 'float' with a layer rule, or output them apart",
            node,
            remedies=[
                *context.layer_remedy("Keep it in float", [node], precision="float"),
                *context.layer_remedy("Give it 16 bits", [node], precision="int16"),
            ],
        )


CALIBRATE = Pass(
    id=PassId.CALIBRATE,
    stage=Stage.QUANTIZE,
    run=_calibrate,
    settings=CalibrateSettings.of,
    needs=Form.ANNOTATED,
    leaves=Form.CALIBRATED,
    applies=is_integer,
)
