"""The pass that gives each group of FakeQuantize nodes its grid."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qtquant.errors import DataError
from qtquant.graph import FAKE_QUANTIZE, Graph, Model, Node
from qtquant.graph.fake_quantize import rounding_of, with_rounding
from qtquant.graph.operators import Category, data_indices, operator_of
from qtquant.numerics import ranges
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.histogram import Histogram
from qtquant.passes.base import Context, Pass
from qtquant.passes.quantize.activations import PRACTICALLY_INFINITE
from qtquant.passes.quantize.annotate import is_integer
from qtquant.passes.quantize.observe import Observations, observe
from qtquant.recipe.quantize import QuantizeSettings

# A part of a concatenation that spans under this share of the whole keeps under four of its eight bits.
_UNLIKE_RANGES = 1 / 16
# A logit this far below another has next to no share of a softmax, even among thousands.
_FAR_BELOW = 20.0
_MAXIMA = ("MAX_POOL_2D", "REDUCE_MAX", "MAXIMUM", "ARG_MAX", "TOPK_V2")


def _calibrate(model: Model, context: Context) -> Model:
    for index in model.entries:
        graph, settings = model.graphs[index], context.recipe.quantize
        groups: defaultdict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if node.op == FAKE_QUANTIZE and rounding_of(node).grid is None:
                groups[rounding_of(node).group].append(node)
        if not groups:
            continue
        if settings.calibrate_mode == "global_scale":
            grids = {name: _global(settings, rounding_of(nodes[0]).bits) for name, nodes in groups.items()}
        else:
            grids = _from_samples(model, index, groups, context)
        nodes = {node.name: with_rounding(node, grid=grids[name]) for name, group in groups.items() for node in group}
        for node in nodes.values():
            grid = grids[rounding_of(node).group]
            context.changed(f"Range {grid.input_low:.4g} to {grid.input_high:.4g}", node)
        model = model.with_graph(index, replace(graph, nodes=tuple(nodes.get(node.name, node) for node in graph.nodes)))
    return model


def _global(settings: QuantizeSettings, bits: int) -> FakeQuantize:
    return FakeQuantize.filling(settings.global_scale / 2 ** (bits - 1), 0, bits)


def _value_of(graph: Graph, node: Node) -> str:
    """The tensor of the float model that holds what a FakeQuantize rounds."""
    producer = graph.producer(node.inputs[0])
    if producer and producer.op == FAKE_QUANTIZE:
        return node.inputs[0] if rounding_of(producer).grid else _value_of(graph, producer)
    return node.inputs[0]


def _from_samples(
    model: Model, index: int, groups: Mapping[str, list[Node]], context: Context
) -> dict[str, FakeQuantize]:
    graph, settings = model.graphs[index], context.recipe.quantize
    if not context.samples:
        raise DataError(
            "this recipe needs calibration samples: give some, set data.random to try it without, "
            "or choose a preset that needs none (dynamic, weight-only, float16)"
        )
    if context.samples.random:
        context.warn("calibrated on random numbers: fit for trying the model, not for shipping it")
    sources = {name: [node for node in nodes if _is_source(graph, node)] or nodes for name, nodes in groups.items()}
    watched = {_value_of(graph, node) for nodes in sources.values() for node in nodes}
    logits = {_value_of(graph, nodes[0]) for name, nodes in sources.items() if _feeds_softmax(graph, groups[name])}
    seen = observe(model, index, sorted(watched), logits, context)
    grids = {}
    for name, nodes in groups.items():
        values = [_value_of(graph, node) for node in sources[name]]
        bits = rounding_of(nodes[0]).bits
        symmetric = settings.symmetric_activations or bits > 8
        low, high = _estimate(graph, nodes, values, seen, settings, symmetric)
        constants = _tied_constants(graph, nodes, [seen.histograms[value] for value in values])
        grids[name] = FakeQuantize.covering(min([low, *constants]), max([high, *constants]), bits, symmetric)
    for node in graph.nodes:
        if node.op == "CONCATENATION" and node.compute == "int8":
            parts = [seen.histograms[name] for name in _concatenated(graph, node) if name in watched]
            _warn_of_unlike_ranges(node, parts, context)
    return grids


def _ties(node: Node) -> bool:
    """Whether the node's inputs and outputs share a grid, which they need only in integers."""
    return node.compute != "float" and operator_of(node).tied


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
            readers += [] if moves else [reader]
    return readers


def _feeds_softmax(graph: Graph, nodes: Sequence[Node]) -> bool:
    readers = _readers(graph, nodes)
    plain = all(reader and reader.op == "SOFTMAX" and reader.options.get("beta") == 1 for reader in readers)
    # Behind a mask, the largest logit seen may be one that the softmax never gets.
    masked = any((producer := graph.producer(node.inputs[0])) and "SELECT" in producer.op for node in nodes)
    return (
        bool(readers) and plain and not masked and len({graph.tensors[node.output].shape[-1:] for node in nodes}) == 1
    )


def _estimate(
    graph: Graph,
    nodes: Sequence[Node],
    values: Sequence[str],
    seen: Observations,
    settings: QuantizeSettings,
    symmetric: bool,
) -> ranges.Range:
    histogram = Histogram()
    for name in values:
        histogram.include(seen.histograms[name])
    if histogram.empty:
        return 0.0, 0.0
    bits = rounding_of(nodes[0]).bits
    logits = seen.rows.get(values[0]) if len(values) == 1 else None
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
    extremes, lowest = list[float](), min([0.0, *(histogram.low for histogram in sources)])
    ops = {reader and reader.op for reader in _readers(graph, nodes)}
    for producer in filter(None, (graph.producer(node.inputs[0]) for node in nodes)):
        for tensor in (graph.tensors[producer.inputs[index]] for index in data_indices(producer) if _ties(producer)):
            if tensor.data and tensor.size:
                low, high = float(tensor.array.min()), float(tensor.array.max())
                if low < -PRACTICALLY_INFINITE or ops == {"SOFTMAX"}:
                    # A maximum needs it only to be the lowest, but an exponential needs it far below.
                    low = max(low, 0 if ops.intersection(_MAXIMA) and "SOFTMAX" not in ops else lowest - _FAR_BELOW)
                extremes += [low] * (producer.op != "MAXIMUM")
                extremes += [high] * (producer.op != "MINIMUM" and abs(high) < PRACTICALLY_INFINITE and high > 0)
    return extremes


def _concatenated(graph: Graph, node: Node) -> list[str]:
    """The values that end up in a concatenation, looking through whatever only moved them."""
    values, pending, visited = [], list(node.inputs), set()
    while pending:
        rounder = graph.producer(name := pending.pop())
        if rounder is None or rounder.op != FAKE_QUANTIZE or name in visited:
            continue
        visited.add(name)
        if _is_source(graph, rounder):
            values.append(_value_of(graph, rounder))
        elif (mover := graph.producer(rounder.inputs[0])) and mover.op != "CONCATENATION":
            pending += mover.inputs
    return values


def _warn_of_unlike_ranges(node: Node, parts: Sequence[Histogram], context: Context) -> None:
    spans = [max(part.high, 0) - min(part.low, 0) for part in parts if not part.empty]
    spans = [span for span in spans if span]
    if spans and min(spans) < _UNLIKE_RANGES * max(spans):
        context.warn(
            f"'{node.name}' joins values that span {min(spans):.3g} with ones that span {max(spans):.3g}, and one "
            "scale must serve both. Give it precision 'int16' or 'float' with a layer rule, or output them apart",
            node,
        )


CALIBRATE = Pass(
    "Calibrate",
    _calibrate,
    (
        "samples",
        *(f"quantize.{key}" for key in ("calibrate_mode", "percentile", "global_scale", "symmetric_activations")),
    ),
    applies=is_integer,
)
