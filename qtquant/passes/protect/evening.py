"""The pass that evens out what a transformer's dense layers read, where a dynamic kernel would round it coarsely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from qtquant.backends.executor import Batch, unrunnable_nodes
from qtquant.data import Samples
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.graph import Editor, Graph, Model, Node, Op
from qtquant.graph.scaling import is_linear_layer, scale_inputs
from qtquant.graph.transformers import attentions_of, is_transformer
from qtquant.numerics.arrays import Array
from qtquant.numerics.outliers import BLOCK, Smoothing, rotated, rotation, rounding_noise
from qtquant.passes.base import Context, Pass
from qtquant.passes.cost import dynamic_time, float_time
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.protect.absorbing import Absorber, absorber_of
from qtquant.passes.quantize.equalize import pinned_layers
from qtquant.passes.quantize.observe import scan_samples
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.wording import counted, percent_text

_SAMPLES, _ROWS_A_SAMPLE = 48, 32
# A gain under this may be chance.
_LEAST_GAIN_DB = 0.5
# What each percent that is added to the layers' time must gain.
_DB_A_PERCENT = 0.2


@dataclass(frozen=True)
class OutlierSettings:
    # Real ones only.
    samples: Samples | None
    weight_bits: int
    block_size: int
    skips_dense_layers: bool
    layer_weight_bits: PerLayer[int]
    layer_quantizer: PerLayer[str]
    layer_precision: PerLayer[Precision]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            samples=samples.at_most(_SAMPLES) if samples and not samples.random else None,
            weight_bits=recipe.quantize.weight_bits,
            block_size=recipe.quantize.block_size,
            skips_dense_layers=recipe.quantize.skip_dense_layer,
            layer_weight_bits=recipe.per_layer(lambda rule: rule.weight_bits),
            layer_quantizer=recipe.per_layer(lambda rule: rule.quantizer),
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
        )


class _Way(NamedTuple):
    """To even out a tensor. Each scales its channels."""

    centres: bool
    rotates: bool

    @property
    def verbs(self) -> str:
        return ("Centre, smooth" if self.centres else "Smooth") + (" and rotate" if self.rotates else "")


@dataclass(frozen=True)
class _Input:
    """A tensor, with the dense layers that read it."""

    graph: Graph
    name: str
    layers: list[Node]
    absorber: Absorber

    def weights(self) -> Array:
        return np.vstack([self.graph.tensors[node.inputs[1]].array for node in self.layers])

    def ways(self) -> list[_Way]:
        tensor = self.graph.tensors[self.name]
        # A reshape can work out one open size.
        may_rotate = tensor.shape[-1] % BLOCK == 0 and (tensor.open_shape or ()).count(-1) <= 1
        return [_Way(*flags) for flags in product((False, True), (False, True) if may_rotate else (False,))]

    def operators(self, way: _Way) -> list[Op]:
        """What must be added to the graph, because the constants before the tensor cannot do it."""
        shifts = way.centres and not self.absorber.takes_offset
        needs = {
            Op.MUL: not self.absorber.nodes,
            Op.ADD: shifts,
            Op.FULLY_CONNECTED: way.rotates and (shifts or not self.absorber.takes_rotation),
        }
        return [op for op, is_needed in needs.items() if is_needed]

    def added_percent(self, way: _Way) -> float:
        """Of the time that its layers take."""
        size = self.graph.tensors[self.name].size
        added = sum(float_time(size, BLOCK if op is Op.FULLY_CONNECTED else 0) for op in self.operators(way))
        return 100 * added / sum(dynamic_time(self.graph, node) for node in self.layers)


def _even_out(model: Model, context: Context[OutlierSettings]) -> Model:
    samples = context.settings.samples
    for index in model.entries:
        graph = model.graphs[index]
        if not is_transformer(graph):
            continue
        if samples is None or not samples.feeds(graph) or len(samples) < 2 or unrunnable_nodes(model, index):
            context.declined("Evening out a transformer's outliers needs real samples that can be run through it")
        elif readers := dense_readers(model, graph, context.settings):
            rows = _rows(model, index, list(readers), samples, context)
            model = model.with_graph(index, _evened(graph, readers, rows, context))
    return model


def dense_readers(model: Model, graph: Graph, settings: OutlierSettings) -> dict[str, list[Node]]:
    """By tensor, the dense layers that read it a token at a time, and whose weights may change."""
    pinned, readers = pinned_layers(model, settings.layer_quantizer), dict[str, list[Node]]()
    for node in graph.nodes:
        if node.op is not Op.FULLY_CONNECTED or not is_linear_layer(graph, node):
            continue
        source, weights = (graph.tensors[name] for name in node.inputs[:2])
        precision = settings.layer_precision.of(node) or ("float" if settings.skips_dense_layers else None)
        is_free = node.name not in pinned and not weights.constraints and precision != "float"
        if is_free and not source.is_constant and source.shape[-1] == weights.shape[1]:
            readers.setdefault(source.name, []).append(node)
    return readers


def _rows(
    model: Model, index: int, tensors: list[str], samples: Samples, context: Context[object]
) -> dict[str, list[Array]]:
    """Of each tensor and each sample, some tokens from all over it."""

    def some_tokens(values: Batch) -> dict[str, Array]:
        tokens = {name: value.reshape(-1, value.shape[-1]) for name, value in values.items()}
        return {name: rows[:: math.ceil(len(rows) / _ROWS_A_SAMPLE)].copy() for name, rows in tokens.items()}

    found = scan_samples(model, index, tensors, samples, some_tokens, context.progress)
    return {name: [sample[name] for sample in found] for name in tensors}


def _evened(
    graph: Graph, readers: dict[str, list[Node]], rows: dict[str, list[Array]], context: Context[OutlierSettings]
) -> Graph:
    editor, changed = Editor(graph), list[Node]()
    attentions, free = list(attentions_of(graph)), {node.name for layers in readers.values() for node in layers}
    for name, layers in context.progress.each(list(readers.items())):
        source = _Input(graph, name, layers, absorber_of(graph, name, layers, attentions, free))
        if not all(np.isfinite(sample).all() for sample in rows[name]):
            context.declined("Its input is left as it is: the samples give NaN or infinity there", *layers)
            continue
        gains = _gains_db(source, rows[name], context.settings)
        worth = {way: gain - _DB_A_PERCENT * source.added_percent(way) for way, gain in gains.items()}
        way = max(worth, key=worth.__getitem__)
        if worth[way] < _LEAST_GAIN_DB:
            context.declined("Its input's channels are too even to be worth the time of evening out", *layers)
            continue
        _rewrite(editor, source, way, Smoothing.of(np.vstack(rows[name]), source.weights(), centres=way.centres))
        cost = f"{percent_text(source.added_percent(way))} more time" if source.operators(way) else "no more time"
        context.changed(f"{way.verbs} the input, for {gains[way]:.1f} dB less noise and {cost}", *layers)
        changed += layers
    evened = editor.finish()
    if changed:
        context.findings.append(_finding(graph, evened, changed))
    return evened


def _gains_db(source: _Input, by_sample: Sequence[Array], settings: OutlierSettings) -> dict[_Way, float]:
    """Each way is fitted to half of the samples, and judged on the others."""
    fitted, held_back, weights = np.vstack(by_sample[::2]), np.vstack(by_sample[1::2]), source.weights()
    bits = min(settings.layer_weight_bits.of(node) or settings.weight_bits for node in source.layers)
    block_size = settings.block_size if bits <= 4 and weights.shape[1] % (settings.block_size or 1) == 0 else 0
    plain, gains = rounding_noise(held_back, weights, bits, block_size), {}
    for way in source.ways():
        rows, undoing = Smoothing.of(fitted, weights, centres=way.centres).applied(held_back, weights)
        if way.rotates:
            rows, undoing = rotated(rows), rotated(undoing)
        noise = rounding_noise(rows, undoing, bits, block_size)
        gains[way] = 10 * np.log10(plain / noise) if plain and noise else 0.0
    return gains


def _rewrite(editor: Editor, source: _Input, way: _Way, smoothing: Smoothing) -> None:
    """The layers read the evened tensor, and their weights and biases undo what was done to it."""
    tensor, operators = editor.tensors[source.name], source.operators(way)
    evened, offset = source.name, -smoothing.mean * smoothing.factor

    def add(op: Op, title: str, constant: Array, **changes: object) -> str:
        result = editor.add_like(source.name, title, **changes)
        inputs = evened, editor.add_constant(f"{result}/constant", constant)
        editor.add_node(Node(f"{source.layers[0].name}/{title}", op, inputs, (result,)))
        return result

    absorbs_rotation = way.rotates and Op.FULLY_CONNECTED not in operators
    absorbed_offset = 0 * offset if Op.ADD in operators else offset
    source.absorber.apply(editor, smoothing.factor, absorbed_offset, rotates=absorbs_rotation)
    if Op.MUL in operators:
        evened = add(Op.MUL, "smoothed", smoothing.factor)
    if Op.ADD in operators:
        evened = add(Op.ADD, "centred", offset)
    if Op.FULLY_CONNECTED in operators:
        in_blocks = {"shape": (tensor.size // BLOCK, BLOCK), "open_shape": (-1, BLOCK) if tensor.open_shape else None}
        evened = add(Op.RESHAPE, "blocks", np.array([-1, BLOCK], np.int32), **in_blocks)
        evened = add(Op.FULLY_CONNECTED, "rotation", rotation(), **in_blocks)
        evened = add(Op.RESHAPE, "rotated", np.array(tensor.open_shape or tensor.shape, np.int32))
    for layer in source.layers:
        node = scale_inputs(editor, editor.nodes[layer.name], 1 / smoothing.factor, smoothing.mean)
        if way.rotates:
            weights = editor.tensors[node.inputs[1]]
            node = editor.set_input(node, 1, weights.holding(rotated(weights.array)))
        editor.update_node(replace(node, inputs=(evened, *node.inputs[1:])))


def _finding(before: Graph, after: Graph, layers: list[Node]) -> Finding:
    text = f"the inputs of {counted(len(layers), 'dense layer')} have outliers, and are evened out "
    if added := len(after.nodes) - len(before.nodes):
        time, evened_time = (sum(dynamic_time(graph, node) for node in graph.nodes) for graph in (before, after))
        slower = percent_text(100 * (evened_time / time - 1))
        text += f"with {counted(added, 'more operator')}, which make a run about {slower} slower, by an estimate"
    else:
        text += "in the weights before them, which takes no time"
    remedy = Remedy("Leave them as they are", {"quantize.even_outliers": False})
    return Finding(Code.EVENED, text, Subject.layers([node.name for node in layers]), (remedy,), Severity.NOTE)


EVEN_OUTLIERS = Pass(
    id=PassId.EVEN_OUTLIERS,
    stage=Stage.PROTECT,
    run=_even_out,
    settings=OutlierSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    switch="quantize.even_outliers",
    # Pruning and clustering would take the rotations for layers.
    applies=lambda recipe: recipe.quantize.mode == "dynamic" and not recipe.prunes_or_clusters,
)
