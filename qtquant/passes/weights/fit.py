"""The passes that round weights and correct biases."""

from dataclasses import replace
from functools import partial

import numpy as np

from qtquant.graph import Constant, Editor, Graph, Model, Node, Tensor
from qtquant.graph.layers import shared_weights, weighted_layers
from qtquant.graph.scaling import bias_values, layout_of, set_bias
from qtquant.numerics.arrays import Array, sqnr_between
from qtquant.numerics.solver import Fit, Rows, fit_nearest, fit_to_outputs
from qtquant.passes.base import Context, Pass
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.sweep import reachable_layers, sweep
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed

_ROUNDING_PASSES = ("Compensate rounding", "Round weights")
_FLOAT16_MAX = float(np.finfo(np.float16).max)


def _is_open(weights: Tensor) -> bool:
    """Whether the weights have constraints that cost accuracy, and have not been fitted to them."""
    constraints = weights.constraints
    return bool(constraints and not constraints.met and (constraints.grid or constraints.coarse))


def _has_real_samples(context: Context, step: str) -> bool:
    if context.samples and not context.samples.random:
        return True
    context.declined(f"{step} needs real samples, and there are none")
    return False


def _compensate(model: Model, context: Context) -> Model:
    if not _has_real_samples(context, "Compensated rounding"):
        return model
    reference, shared = model, shared_weights(model)
    for index in model.entries:
        graph = model.graphs[index]
        layers = [node for node in reachable_layers(model, index, context) if _is_open(graph.tensors[node.inputs[1]])]
        if layers:
            editor = Editor(graph)
            sweep(reference, model, index, layers, context, partial(_fit_layer, editor, shared, context))
            model = model.with_graph(index, editor.finish())
    return model


def _fit_layer(editor: Editor, shared: set[str], context: Context, matrix: LayerMatrix, rows: Rows) -> dict[int, Array]:
    node, constraints = matrix.node, matrix.tensor.constraints
    assert constraints is not None
    weights, bias = matrix.weights(), matrix.by_output(bias_values(editor, node))
    corrects = context.recipe.quantize.bias_correction
    inputs, outputs = rows.inputs, rows.outputs - bias
    mean_input, mean_output = inputs.mean(1, keepdims=True), outputs.mean(1, keepdims=True)
    usable = np.isfinite(mean_input).all() and np.isfinite(mean_output).all()
    if constraints.learned or node.name in shared or not usable:
        fit = fit_nearest(weights, constraints, matrix.scale_floor())
        reason = (
            "were trained on their grid" if constraints.learned else "are shared" if usable else "meet NaN or infinity"
        )
        context.declined(f"Nearest rounding: the weights {reason}", node)
    else:
        if corrects:
            # The bias will take the means, so the weights need only explain the rest.
            inputs -= mean_input
            outputs -= mean_output
        tick = context.progress.check
        fit = fit_to_outputs(weights, constraints, matrix.scale_floor(), Rows(inputs, outputs), tick)
        context.changed("Fit the weights to the float model's outputs", node)
    fitted = _finished(matrix, fit, context)
    node = editor.set_input(node, 1, fitted)
    error = (mean_output - mean_input @ fit.values).ravel()
    if not usable or _is_exact(matrix.tensor, fitted):
        error = np.zeros_like(error)
    editor.update_node(replace(node, mean_error=Constant(error)))
    bias_index = layout_of(node).bias or 0
    return {1: fitted.array} | ({bias_index: bias.ravel() + error} if corrects else {})


def _is_exact(before: Tensor, after: Tensor) -> bool:
    """Whether weights that were trained on their grid stayed where they were, and with them the right bias."""
    learned = before.constraints and before.constraints.learned
    return bool(learned) and sqnr_between(before.array, after.array) > 100


def _finished(matrix: LayerMatrix, fit: Fit, context: Context) -> Tensor:
    fitted, node = matrix.fitted(fit), matrix.node
    if fitted.constraints and fitted.constraints.learned:
        clamped = int(np.count_nonzero(np.rint(matrix.weights() / fit.scales) == -128))
        if clamped:
            repaid = context.samples and context.recipe.quantize.bias_correction
            context.warn(
                f"{counted(clamped, 'weight')} of '{node.name}' went from −128 to −127, the lowest that TFLite allows"
                + ("; the bias makes up for it" if repaid else ""),
                node,
            )
    return fitted


def _round(graph: Graph, context: Context) -> Graph:
    editor, coarse = Editor(graph), list[Node]()
    for node, weights in context.progress.each(weighted_layers(graph)):
        constraints = weights.constraints
        if constraints and _is_open(weights):
            matrix = LayerMatrix(graph, node)
            weights = _finished(matrix, fit_nearest(matrix.weights(), constraints, matrix.scale_floor()), context)
            context.changed("Round the weights to their nearest values", node)
            narrow = constraints.sparsity or constraints.clusters or (constraints.grid and constraints.grid.bits < 6)
            coarse += [node] if narrow and not constraints.learned else []
        if constraints and constraints.float16:
            weights = _halved(node, weights, context)
        editor.set_input(node, layout_of(node).index, weights)
    if coarse and context.recipe.quantize.compensate_rounding:
        context.warn(
            f"{counted(len(coarse), 'layer')} rounded without compensation ({listed(node.name for node in coarse)}), "
            "which costs much accuracy at this compression: it needs real samples that reach them",
            *coarse,
        )
    return editor.finish()


def _halved(node: Node, weights: Tensor, context: Context) -> Tensor:
    assert weights.constraints is not None
    if np.abs(weights.array).max() > _FLOAT16_MAX:
        context.warn(f"the weights of '{node.name}' stay in float32: they exceed the range of float16", node)
        return replace(weights, constraints=replace(weights.constraints, float16=False))
    context.changed("Round the weights to float16", node)
    values = weights.array.astype(np.float16).astype(np.float32)
    return replace(weights.holding(values), constraints=replace(weights.constraints, met=True))


def _correct_biases(model: Model, context: Context) -> Model:
    if not _has_real_samples(context, "Bias correction"):
        return model
    reference = next(step.model for step in reversed(context.history) if step.name not in _ROUNDING_PASSES)
    for index in model.entries:
        graph = model.graphs[index]
        editor = Editor(graph)
        errors = {node.name: node.mean_error.array for node in graph.nodes if node.mean_error}
        for name, error in (errors or _mean_errors(reference, model, index, context)).items():
            node = editor.update_node(replace(editor.nodes[name], mean_error=None))
            if error.any():
                set_bias(editor, node, bias_values(editor, node) + error)
                context.changed(f"Move the bias by up to {np.abs(error).max():.2g}", node)
        model = model.with_graph(index, editor.finish())
    return model


def _mean_errors(reference: Model, model: Model, index: int, context: Context) -> dict[str, Array]:
    graph, errors = model.graphs[index], {}
    originals = {node.name: weights for node, weights in weighted_layers(reference.graphs[index])}

    def measure(matrix: LayerMatrix, rows: Rows) -> dict[int, Array]:
        node = matrix.node
        bias = (rows.outputs.mean(1, keepdims=True) - rows.inputs.mean(1, keepdims=True) @ matrix.weights()).ravel()
        if not np.isfinite(bias).all() or _is_exact(originals[node.name], matrix.tensor):
            return {}
        errors[node.name] = bias - bias_values(graph, node)
        return {layout_of(node).bias or 0: bias}

    layers = [node for node in reachable_layers(model, index, context) if graph.tensors[node.inputs[1]].constraints]
    if layers:
        sweep(reference, model, index, layers, context, measure)
    return errors


def _is_lossy(recipe: Recipe) -> bool:
    return recipe.prunes_or_clusters or recipe.quantize.mode not in ("none", "float16")


_SOLVER_KEYS = ("samples", "quantize.solver_samples", "quantize.bias_correction")
COMPENSATE_ROUNDING = Pass(_ROUNDING_PASSES[0], _compensate, _SOLVER_KEYS, "quantize.compensate_rounding", _is_lossy)
ROUND_WEIGHTS = Pass(
    _ROUNDING_PASSES[1],
    lambda model, context: model.map_entries(lambda graph: _round(graph, context)),
    ("samples", "quantize.bias_correction", "quantize.compensate_rounding"),
    applies=lambda recipe: _is_lossy(recipe) or recipe.quantize.mode == "float16",
)
CORRECT_BIASES = Pass("Correct biases", _correct_biases, _SOLVER_KEYS, "quantize.bias_correction", _is_lossy)
