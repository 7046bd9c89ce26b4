"""The passes that round weights and correct biases."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code
from qtquant.graph import Constant, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.layers import channel_axis, shared_weights, weighted_layers
from qtquant.graph.scaling import bias_values, layout_of, set_bias
from qtquant.numerics.arrays import Array, sqnr_between
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.solver import Rows, fit_nearest, fit_to_outputs
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form, awaits_fitting
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.records import MeanErrors, product_of
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.sweep import Sweep, layers_to_fit, reachable_layers
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed

_FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class SolverSettings:
    # None unless they are real: fitting to random numbers would do harm.
    samples: Samples | None
    compensates: bool
    corrects_biases: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        quantize = recipe.quantize
        real = samples.at_most(quantize.solver_samples) if samples and not samples.random else None
        return cls(real, quantize.compensate_rounding, quantize.bias_correction)


@dataclass(frozen=True)
class _Solution:
    weights: Tensor
    # The mean error that the weights leave in each output channel.
    error: Constant
    # Why they were rounded to their nearest values instead, if they were.
    obstacle: str

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes


def _compensate(model: Model, context: Context[SolverSettings]) -> Model:
    if not (samples := context.settings.samples):
        context.declined("Compensated rounding needs real samples, and there are none")
        return model
    unrounded, shared = model, shared_weights(model)
    mean_errors: dict[str, Constant] = {}
    for index in model.entries:
        if not (layers := layers_to_fit(model, index, samples)):
            continue
        editor = Editor(model.graphs[index])
        with Sweep(unrounded, model, index, layers, samples, context) as sweep:
            for layer in context.progress.each(layers):
                solution = _solution(layer, sweep, context, is_shared=layer.node.name in shared)
                _record(layer, solution, context)
                editor.set_input(layer.node, 1, solution.weights)
                mean_errors[layer.node.name] = solution.error
                correction = solution.error.array if context.settings.corrects_biases else 0
                sweep.settle(layer, solution.weights, layer.bias() + correction)
        model = model.with_graph(index, editor.finish())
    context.product = MeanErrors(mean_errors)
    return model


def _solution(layer: LayerMatrix, sweep: Sweep, context: Context[SolverSettings], *, is_shared: bool) -> _Solution:
    weights, floor = layer.tensor, layer.scale_floor().tobytes()
    key = sweep.rows_id(layer), weights.name, weights.constraints, floor, is_shared, context.settings.corrects_biases
    solution = context.memo.find(_Solution, key)
    if solution is None:
        solution = _solve(layer, sweep.rows(layer), context, is_shared=is_shared)
        context.memo.keep(key, solution)
    return solution


def _solve(layer: LayerMatrix, rows: Rows, context: Context[SolverSettings], *, is_shared: bool) -> _Solution:
    constraints = layer.tensor.constraints
    assert constraints is not None
    inputs, outputs = rows.inputs, rows.outputs - layer.by_output(layer.bias())
    mean_input, mean_output = _mean_row(inputs), _mean_row(outputs)
    is_finite = bool(np.isfinite(mean_input).all() and np.isfinite(mean_output).all())
    if obstacle := _obstacle(constraints, is_finite=is_finite, is_shared=is_shared):
        fit = fit_nearest(layer.weights(), constraints, layer.scale_floor())
    else:
        if context.settings.corrects_biases:
            # The bias will take the means, so the weights need only explain the rest.
            inputs -= mean_input
            outputs -= mean_output
        centred = Rows(inputs, outputs)
        fit = fit_to_outputs(layer.weights(), constraints, layer.scale_floor(), centred, context.progress.check)
    fitted = layer.fitted(fit)
    error = (mean_output - mean_input @ fit.values).ravel()
    if not is_finite or _is_exact(layer.tensor, fitted):
        error = np.zeros_like(error)
    return _Solution(fitted, Constant(error), obstacle)


def _mean_row(rows: Array) -> Array:
    # As a product, since NumPy is slow to sum the short rows of a depthwise layer.
    count = rows.shape[1]
    return np.asarray(np.ones((1, count), np.float32) @ rows / count)


def _obstacle(constraints: Constraints, *, is_finite: bool, is_shared: bool) -> str:
    if constraints.learned:
        return "were trained on their grid"
    if not is_finite:
        return "meet NaN or infinity"
    return "are shared" if is_shared else ""


def _record(layer: LayerMatrix, solution: _Solution, context: Context[SolverSettings]) -> None:
    if solution.obstacle:
        context.declined(f"Nearest rounding: the weights {solution.obstacle}", layer.node)
    else:
        context.changed("Fit the weights to the float model's outputs", layer.node)
    _warn_of_clamping(layer, solution.weights, context)


def _is_exact(before: Tensor, after: Tensor) -> bool:
    """Whether weights that were trained on their grid stayed where they were, and with them the right bias."""
    learned = before.constraints and before.constraints.learned
    return bool(learned) and sqnr_between(before.array, after.array) > 100


def _warn_of_clamping(layer: LayerMatrix, fitted: Tensor, context: Context[SolverSettings]) -> None:
    node, constraints = layer.node, fitted.constraints
    if not (constraints and constraints.learned and constraints.grid):
        return
    scales, _ = constraints.grid.parameters(channel_axis(node, len(fitted.shape))).broadcast(fitted.shape)
    if clamped := int(np.count_nonzero(np.rint(layer.tensor.array / scales) == -128)):
        text = f"{counted(clamped, 'weight')} of '{node.name}' went from −128 to −127, the lowest that TFLite allows"
        if context.settings.samples and context.settings.corrects_biases:
            text += "; the bias makes up for it"
        context.warn(Code.GRID_CHANGED, text, node)


def _round(graph: Graph, context: Context[SolverSettings]) -> Graph:
    editor, coarse = Editor(graph), list[Node]()
    for node, weights in context.progress.each(weighted_layers(graph)):
        constraints = weights.constraints
        if constraints and awaits_fitting(weights):
            matrix = LayerMatrix(graph, node)
            weights = matrix.fitted(fit_nearest(matrix.weights(), constraints, matrix.scale_floor()))
            _warn_of_clamping(matrix, weights, context)
            context.changed("Round the weights to their nearest values", node)
            narrow = constraints.sparsity or constraints.clusters or (constraints.grid and constraints.grid.bits < 6)
            # A table's rows are read one at a time, so none could make up for another.
            if narrow and not constraints.learned and node.op is not Op.EMBEDDING_LOOKUP:
                coarse.append(node)
        if constraints and constraints.float16:
            weights = _halved(node, weights, context)
        editor.set_input(node, layout_of(node).index, weights)
    if coarse and context.settings.compensates:
        context.warn(
            Code.UNCOMPENSATED,
            f"{counted(len(coarse), 'layer')} rounded without compensation ({listed(node.name for node in coarse)}), "
            "which costs much accuracy at this compression: it needs real samples that reach them",
            *coarse,
        )
    return editor.finish()


def _halved(node: Node, weights: Tensor, context: Context[SolverSettings]) -> Tensor:
    assert weights.constraints is not None
    if np.abs(weights.array).max() > _FLOAT16_MAX:
        text = f"the weights of '{node.name}' stay in float32: they exceed the range of float16"
        context.warn(Code.LEFT_IN_FLOAT, text, node)
        return replace(weights, constraints=replace(weights.constraints, float16=False))
    context.changed("Round the weights to float16", node)
    values = weights.array.astype(np.float16).astype(np.float32)
    return replace(weights.holding(values), constraints=replace(weights.constraints, met=True))


def _correct_biases(model: Model, context: Context[SolverSettings]) -> Model:
    if not (samples := context.settings.samples):
        context.declined("Bias correction needs real samples, and there are none")
        return model
    unrounded = context.model_before(Stage.FIT_WEIGHTS)
    solved = product_of(context.history, MeanErrors) or MeanErrors({})
    for index in model.entries:
        graph = model.graphs[index]
        errors = {node.name: solved.layers[node.name].array for node in graph.nodes if node.name in solved.layers}
        editor = Editor(graph)
        for name, error in (errors or _measure_errors(unrounded, model, index, samples, context)).items():
            node = editor.nodes[name]
            if error.any():
                set_bias(editor, node, bias_values(editor, node) + error)
                context.changed(f"Move the bias by up to {np.abs(error).max():.2g}", node)
        model = model.with_graph(index, editor.finish())
    return model


def _measure_errors(
    unrounded: Model, model: Model, index: int, samples: Samples, context: Context[object]
) -> dict[str, Array]:
    """The mean error of each layer's output channels, for weights that were rounded without the solver."""
    graph, errors = model.graphs[index], {}
    originals = {node.name: weights for node, weights in weighted_layers(unrounded.graphs[index])}
    reachable = reachable_layers(model, index, samples)
    layers = [LayerMatrix(graph, node) for node in reachable if graph.tensors[node.inputs[1]].constraints]
    if not layers:
        return {}
    with Sweep(unrounded, model, index, layers, samples, context) as sweep:
        for layer in context.progress.each(layers):
            rows = sweep.rows(layer)
            bias = (_mean_row(rows.outputs) - _mean_row(rows.inputs) @ layer.weights()).ravel()
            if np.isfinite(bias).all() and not _is_exact(originals[layer.node.name], layer.tensor):
                errors[layer.node.name] = bias - layer.bias()
                sweep.settle(layer, layer.tensor, bias)
    return errors


def _is_lossy(recipe: Recipe) -> bool:
    return recipe.prunes_or_clusters or recipe.quantize.has_integer_weights


COMPENSATE_ROUNDING = Pass(
    id=PassId.COMPENSATE_ROUNDING,
    stage=Stage.FIT_WEIGHTS,
    run=_compensate,
    settings=SolverSettings.of,
    needs=Form.CALIBRATED,
    leaves=Form.CALIBRATED,
    switch="quantize.compensate_rounding",
    applies=_is_lossy,
)
ROUND_WEIGHTS = Pass(
    id=PassId.ROUND_WEIGHTS,
    stage=Stage.FIT_WEIGHTS,
    run=on_each_entry(_round),
    settings=SolverSettings.of,
    needs=Form.CALIBRATED,
    leaves=Form.ROUNDED,
    applies=lambda recipe: _is_lossy(recipe) or recipe.quantize.mode == "float16",
)
CORRECT_BIASES = Pass(
    id=PassId.CORRECT_BIASES,
    stage=Stage.FIT_WEIGHTS,
    run=_correct_biases,
    settings=SolverSettings.of,
    needs=Form.ROUNDED,
    leaves=Form.ROUNDED,
    switch="quantize.bias_correction",
    applies=_is_lossy,
)
