"""The passes that round weights and correct biases."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code
from qtquant.graph import Constant, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.layers import shared_weights, weighted_layers
from qtquant.graph.scaling import bias_values, layout_of, set_bias
from qtquant.numerics.arrays import Array, sqnr_between
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.solver import Fit, Rows, fit_nearest, fit_to_outputs
from qtquant.passes.base import Context, Pass, on_each_entry
from qtquant.passes.forms import Form, awaits_fitting
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.records import MeanErrors, product_of
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.sweep import reachable_layers, sweep
from qtquant.progress import Progress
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


def _compensate(model: Model, context: Context[SolverSettings]) -> Model:
    if not (samples := context.settings.samples):
        context.declined("Compensated rounding needs real samples, and there are none")
        return model
    unrounded, shared = model, shared_weights(model)
    mean_errors: dict[str, Constant] = {}
    for index in model.entries:
        graph = model.graphs[index]
        reachable = reachable_layers(model, index, samples)
        if layers := [node for node in reachable if awaits_fitting(graph.tensors[node.inputs[1]])]:
            fitter = _Fitter(graph, shared, context)
            sweep(unrounded, model, index, layers, samples, context.progress, fitter.fit)
            model = model.with_graph(index, fitter.editor.finish())
            mean_errors |= fitter.mean_errors
    context.product = MeanErrors(mean_errors)
    return model


class _Fitter:
    """Fits the layers of one graph as the sweep reaches them."""

    def __init__(self, graph: Graph, shared: set[str], context: Context[SolverSettings]) -> None:
        self.editor = Editor(graph)
        self.mean_errors: dict[str, Constant] = {}
        self._shared, self._context = shared, context

    def fit(self, matrix: LayerMatrix, rows: Rows) -> dict[int, Array]:
        node, constraints, context = matrix.node, matrix.tensor.constraints, self._context
        assert constraints is not None
        bias = matrix.by_output(bias_values(self.editor, node))
        inputs, outputs = rows.inputs, rows.outputs - bias
        mean_input, mean_output = inputs.mean(1, keepdims=True), outputs.mean(1, keepdims=True)
        is_finite = np.isfinite(mean_input).all() and np.isfinite(mean_output).all()
        if reason := self._reason_for_nearest(node, constraints, is_finite=bool(is_finite)):
            fit = fit_nearest(matrix.weights(), constraints, matrix.scale_floor())
            context.declined(f"Nearest rounding: the weights {reason}", node)
        else:
            if context.settings.corrects_biases:
                # The bias will take the means, so the weights need only explain the rest.
                inputs -= mean_input
                outputs -= mean_output
            centred = Rows(inputs, outputs)
            fit = fit_to_outputs(matrix.weights(), constraints, matrix.scale_floor(), centred, context.progress.check)
            context.changed("Fit the weights to the float model's outputs", node)
        fitted = _finished(matrix, fit, context)
        self.editor.set_input(node, 1, fitted)
        error = (mean_output - mean_input @ fit.values).ravel()
        if not is_finite or _is_exact(matrix.tensor, fitted):
            error = np.zeros_like(error)
        self.mean_errors[node.name] = Constant(error)
        constants = {1: fitted.array}
        if context.settings.corrects_biases:
            constants[layout_of(node).bias or 0] = bias.ravel() + error
        return constants

    def _reason_for_nearest(self, node: Node, constraints: Constraints, *, is_finite: bool) -> str:
        if constraints.learned:
            return "were trained on their grid"
        if not is_finite:
            return "meet NaN or infinity"
        return "are shared" if node.name in self._shared else ""


def _is_exact(before: Tensor, after: Tensor) -> bool:
    """Whether weights that were trained on their grid stayed where they were, and with them the right bias."""
    learned = before.constraints and before.constraints.learned
    return bool(learned) and sqnr_between(before.array, after.array) > 100


def _finished(matrix: LayerMatrix, fit: Fit, context: Context[SolverSettings]) -> Tensor:
    fitted, node = matrix.fitted(fit), matrix.node
    if fitted.constraints and fitted.constraints.learned:
        clamped = int(np.count_nonzero(np.rint(matrix.weights() / fit.scales) == -128))
        if clamped:
            text = (
                f"{counted(clamped, 'weight')} of '{node.name}' went from −128 to −127, the lowest that TFLite allows"
            )
            if context.settings.samples and context.settings.corrects_biases:
                text += "; the bias makes up for it"
            context.warn(Code.GRID_CHANGED, text, node)
    return fitted


def _round(graph: Graph, context: Context[SolverSettings]) -> Graph:
    editor, coarse = Editor(graph), list[Node]()
    for node, weights in context.progress.each(weighted_layers(graph)):
        constraints = weights.constraints
        if constraints and awaits_fitting(weights):
            matrix = LayerMatrix(graph, node)
            weights = _finished(matrix, fit_nearest(matrix.weights(), constraints, matrix.scale_floor()), context)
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
        for name, error in (errors or _measure_errors(unrounded, model, index, samples, context.progress)).items():
            node = editor.nodes[name]
            if error.any():
                set_bias(editor, node, bias_values(editor, node) + error)
                context.changed(f"Move the bias by up to {np.abs(error).max():.2g}", node)
        model = model.with_graph(index, editor.finish())
    return model


def _measure_errors(
    unrounded: Model, model: Model, index: int, samples: Samples, progress: Progress
) -> dict[str, Array]:
    """The mean error of each layer's output channels, for weights that were rounded without the solver."""
    graph, errors = model.graphs[index], {}
    originals = {node.name: weights for node, weights in weighted_layers(unrounded.graphs[index])}

    def measure(matrix: LayerMatrix, rows: Rows) -> dict[int, Array]:
        node = matrix.node
        bias = (rows.outputs.mean(1, keepdims=True) - rows.inputs.mean(1, keepdims=True) @ matrix.weights()).ravel()
        if not np.isfinite(bias).all() or _is_exact(originals[node.name], matrix.tensor):
            return {}
        errors[node.name] = bias - bias_values(graph, node)
        return {layout_of(node).bias or 0: bias}

    layers = [node for node in reachable_layers(model, index, samples) if graph.tensors[node.inputs[1]].constraints]
    if layers:
        sweep(unrounded, model, index, layers, samples, progress, measure)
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
