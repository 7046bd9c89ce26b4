"""The pass that evens out what a transformer's dense layers read, where a dynamic kernel would round it coarsely."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from qtquant.backends.executor import Batch, Slice, unrunnable_nodes
from qtquant.data import Samples
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.graph import Editor, Graph, Model, Node, Op
from qtquant.graph.layers import multiply_accumulates
from qtquant.graph.scaling import is_linear_layer, scale_inputs
from qtquant.graph.transformers import is_transformer
from qtquant.numerics.arrays import Array
from qtquant.numerics.outliers import BLOCK, Smoothing, hadamard, rotated, rounding_noise
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.equalize import EqualizeSettings, pinned_layers
from qtquant.passes.quantize.observe import scan_samples
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.wording import counted, percent_text

_SAMPLES, _ROWS_A_SAMPLE = 32, 32
# Smoothing, and then rotating too, must each cut a tensor's noise by this factor.
_WORTHWHILE_RATIO = 1.25


@dataclass(frozen=True)
class OutlierSettings:
    # Real ones only.
    samples: Samples | None
    weight_bits: int
    equalize: EqualizeSettings
    layer_precision: PerLayer[Precision]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            samples=samples.at_most(_SAMPLES) if samples and not samples.random else None,
            weight_bits=recipe.quantize.weight_bits,
            equalize=EqualizeSettings.of(recipe, None),
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
        )


class _Choice(NamedTuple):
    smoothing: Smoothing
    rotates: bool
    gain_db: float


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
    pinned, readers = pinned_layers(model, settings.equalize), dict[str, list[Node]]()
    for node in graph.nodes:
        if node.op is not Op.FULLY_CONNECTED or not is_linear_layer(graph, node):
            continue
        source, weights = (graph.tensors[name] for name in node.inputs[:2])
        is_free = node.name not in pinned and not weights.constraints and settings.layer_precision.of(node) != "float"
        if is_free and not source.is_constant and source.shape[-1] == weights.shape[1]:
            readers.setdefault(source.name, []).append(node)
    return readers


def _rows(model: Model, index: int, tensors: list[str], samples: Samples, context: Context[object]) -> dict[str, Array]:
    """Of each tensor, (samples, tokens, channels), with some tokens from all over each sample."""

    def some_tokens(_: int, values: Batch) -> dict[str, Array]:
        tokens = {name: value.reshape(-1, value.shape[-1]) for name, value in values.items()}
        return {name: rows[:: -(-len(rows) // _ROWS_A_SAMPLE)].copy() for name, rows in tokens.items()}

    found = scan_samples(Slice(model, tensors, graph=index), samples, some_tokens, context.progress)
    return {name: np.stack([sample[name] for sample in found]) for name in tensors}


def _evened(
    graph: Graph, readers: dict[str, list[Node]], rows: dict[str, Array], context: Context[OutlierSettings]
) -> Graph:
    editor, changed = Editor(graph), list[Node]()
    for source, layers in readers.items():
        context.progress.check()
        weights = np.vstack([graph.tensors[node.inputs[1]].array for node in layers])
        # A reshape can work out one open size.
        may_rotate = weights.shape[1] % BLOCK == 0 and (graph.tensors[source].open_shape or ()).count(-1) <= 1
        choice = _choose(rows[source], weights, context.settings.weight_bits, may_rotate=may_rotate)
        if choice is None:
            context.declined("Its input's channels are even enough as they are", *layers)
            continue
        _rewrite(editor, source, layers, choice)
        verb = "Smooth and rotate" if choice.rotates else "Smooth"
        context.changed(f"{verb} the input, for {choice.gain_db:.1f} dB less noise", *layers)
        changed += layers
    evened = editor.finish()
    if changed:
        context.findings.append(_finding(graph, evened, changed))
    return evened


def _choose(by_sample: Array, weights: Array, weight_bits: int, *, may_rotate: bool) -> _Choice | None:
    """It is fitted to half of the samples and judged on the others, and then fitted to all."""
    if not np.isfinite(by_sample).all():
        return None
    parts = by_sample[::2], by_sample[1::2], by_sample
    fitted, held_back, whole = (part.reshape(-1, weights.shape[1]) for part in parts)
    smoothed = Smoothing.of(fitted, weights).applied(held_back, weights)
    plain, noise = rounding_noise(held_back, weights, weight_bits), rounding_noise(*smoothed, weight_bits)
    mixed = rounding_noise(rotated(smoothed[0]), rotated(smoothed[1]), weight_bits) if may_rotate else noise
    rotates = _WORTHWHILE_RATIO * mixed < noise
    least = mixed if rotates else noise
    if not 0 < _WORTHWHILE_RATIO * least < plain:
        return None
    return _Choice(Smoothing.of(whole, weights), rotates, 10 * np.log10(plain / least))


def _rewrite(editor: Editor, source: str, layers: list[Node], choice: _Choice) -> None:
    """The layers read the evened tensor, and their weights and biases undo what was done to it."""
    tensor, smoothing = editor.tensors[source], choice.smoothing

    def add(op: Op, title: str, operand: str, constant: Array, **changes: object) -> str:
        result = editor.add_like(source, title, **changes)
        inputs = operand, editor.add_constant(f"{result}/constant", constant)
        editor.add_node(Node(f"{layers[0].name}/{title}", op, inputs, (result,)))
        return result

    evened = add(Op.MUL, "smoothed", add(Op.SUB, "centred", source, smoothing.mean), smoothing.factor)
    if choice.rotates:
        in_blocks = {"shape": (tensor.size // BLOCK, BLOCK), "open_shape": (-1, BLOCK) if tensor.open_shape else None}
        blocks = add(Op.RESHAPE, "blocks", evened, np.array([-1, BLOCK], np.int32), **in_blocks)
        mixed = add(Op.FULLY_CONNECTED, "rotation", blocks, hadamard(BLOCK), **in_blocks)
        evened = add(Op.RESHAPE, "rotated", mixed, np.array(tensor.open_shape or tensor.shape, np.int32))
    for layer in layers:
        node = scale_inputs(editor, editor.nodes[layer.name], 1 / smoothing.factor, smoothing.mean)
        if choice.rotates:
            weights = editor.tensors[node.inputs[1]]
            node = editor.set_input(node, 1, weights.holding(rotated(weights.array)))
        editor.update_node(replace(node, inputs=(evened, *node.inputs[1:])))


def _finding(before: Graph, after: Graph, layers: list[Node]) -> Finding:
    work, evened_work = (sum(multiply_accumulates(graph, node) for node in graph.nodes) for graph in (before, after))
    text = (
        f"the inputs of {counted(len(layers), 'dense layer')} have outliers, and are evened out by "
        f"{counted(len(after.nodes) - len(before.nodes), 'operator')} in float, "
        f"which add {percent_text(100 * (evened_work / work - 1))} to the multiply-accumulates"
    )
    remedy = Remedy("Leave them as they are", {"quantize.even_outliers": False})
    return Finding(Code.MENDED, text, Subject.layers([node.name for node in layers]), (remedy,), Severity.NOTE)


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
