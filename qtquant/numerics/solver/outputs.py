"""Fitting weights to what the layer should output."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.products import product
from qtquant.numerics.solver.fit import Fit, Rows
from qtquant.numerics.solver.levels import Choices, Levels, choose_levels
from qtquant.numerics.solver.span import Span
from qtquant.process.threads import in_threads

# Inputs that are solved together. Wider layers are solved in several spans, each against what the others leave.
_SPAN = 640
# Coarse weights gain from refining codes and scales in turn, which takes a layer that is one span.
_WIDEST_COARSE_SPAN = 1536
# Trying more scales through the whole rounding is worth up to this many multiplications.
_TRIAL_BUDGET = 4e8
_TRIAL_FACTORS = np.array([1, 0.9, 1.1, 1.22, 1.36], np.float32)
_REFINEMENTS = 2


def fit_to_outputs(
    weights: Array, constraints: Constraints, floor: Array, rows: Rows, tick: Callable[[], None] = lambda: None
) -> Fit:
    """The weights that meet the constraints and come closest to the rows' outputs. `tick` is called now and then."""
    _, row_count, width = rows.inputs.shape
    block_size = constraints.grid.block_size if constraints.grid else 0
    is_kept_whole = constraints.coarse and width <= _WIDEST_COARSE_SPAN
    runs = _runs(width, width if is_kept_whole else _SPAN, block_size or 1)
    is_one_span = len(runs) == 1
    # With few rows for the inputs, the weights would learn those rows by heart.
    damping = 0.003 + min(0.07 * width / row_count, 1.0)
    # A layer that repaired all it could of its inputs' error would leave the next no gain, and all its own mistakes.
    trust = 0.85 if constraints.coarse else 0.6

    # First in float: the levels and scales are to suit the weights as they are once refitted and pruned.
    current = weights.copy()
    residual = rows.outputs - product(rows.inputs, weights)

    def span_of(run: slice) -> Span:
        tick()
        return Span(rows.inputs[..., run], damping, trust)

    spans = in_threads(span_of, runs)
    if constraints.sparsity or is_one_span:
        for run, span in zip(runs, spans, strict=True):
            tick()
            refitted = _refitted(span, current[:, run], residual, constraints.sparsity)
            if not is_one_span:
                residual -= product(span.inputs, refitted - current[:, run])
            current[:, run] = refitted
    kept = current != 0 if constraints.sparsity else None
    importance = np.concatenate([span.energy + span.damping for span in spans], axis=1)
    levels, scales = choose_levels(current, constraints, floor, importance)
    if is_one_span and block_size:
        return Fit(*_round_blocks(spans[0], current, Choices(levels, kept, scales), constraints), levels)
    if is_one_span:
        return _round_one_span(spans[0], current, levels, scales, kept, constraints, floor)

    # Each span first makes up for the residual that those before it have left.
    codes = np.empty_like(current)
    refits_scales = constraints.coarse and not block_size and _has_free_scales(constraints)
    for run, span in zip(runs, spans, strict=True):
        tick()
        targets = current[:, run] + span.step(residual, drift=current[:, run] - weights[:, run])
        choices = Choices(levels, kept, scales if block_size else None).of_inputs(run)
        if block_size:
            codes[:, run], scales[:, run] = _round_blocks(span, targets, choices, constraints)
        else:
            codes[:, run] = span.round(targets / scales, choices)
            if constraints.coarse:
                codes[:, run] = span.refine(targets / scales, codes[:, run], choices)
        if span is not spans[-1] or refits_scales:
            values = codes[:, run] * (scales[:, run] if block_size else scales)
            residual -= product(span.inputs, values - current[:, run])
    if refits_scales:
        scales = np.maximum(scales * _best_factors(rows.outputs - residual, rows.outputs), floor)
    return Fit(codes, scales, levels)


def _refitted(span: Span, weights: Array, residual: Array, sparsity: float) -> Array:
    refitted = weights + span.step(residual, drift=np.zeros(1, np.float32))
    return span.prune(refitted, sparsity) if sparsity else refitted


def _has_free_scales(constraints: Constraints) -> bool:
    grid = constraints.grid
    return grid is not None and grid.per_channel and grid.scale_rule == "mse" and not grid.scales


def _best_factors(given: Array, wanted: Array) -> Array:
    """For each output, by least squares. Clipping and damping both leave coarse weights a little too small."""
    overlap, energy = (np.einsum("gro,gro->go", given, other)[:, None] for other in (wanted, given))
    factors = np.divide(overlap, energy, out=np.ones_like(energy), where=energy > 0)
    return np.asarray(np.clip(factors, 0.5, 2))


def _runs(width: int, widest: int, unit: int) -> list[slice]:
    """The fewest runs of inputs that are at most about `widest`, alike, and multiples of `unit`."""
    count = math.ceil(width / widest)
    borders = [width // unit * index // count * unit for index in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(borders)]


def _round_blocks(span: Span, weights: Array, choices: Choices, constraints: Constraints) -> tuple[Array, Array]:
    """The codes, and their scales."""
    assert choices.steps is not None
    assert constraints.grid is not None
    scales = choices.steps
    codes = np.rint(span.round(weights, choices) / scales)
    for _ in range(_REFINEMENTS):
        if constraints.grid.scale_rule == "mse":
            scales = span.rescale_blocks(weights, codes, scales, constraints.grid.block_size)
        codes = np.rint(span.refine(weights, codes * scales, replace(choices, steps=scales)) / scales)
    return codes, scales


def _round_one_span(
    span: Span,
    weights: Array,
    levels: Levels,
    scales: Array,
    kept: Array | None,
    constraints: Constraints,
    floor: Array,
) -> Fit:
    """The fit of a layer that is one span. An output's whole error is then known, so several scales can be tried."""
    if not constraints.coarse:
        return Fit(span.round(weights / scales, Choices(levels, kept)), scales, levels)
    scales_are_free = _has_free_scales(constraints)
    trials = 1
    if scales_are_free:
        affordable = _TRIAL_BUDGET // (weights.size * weights.shape[1])
        trials = int(np.clip(affordable, 1, len(_TRIAL_FACTORS)))

    # Trials stand side by side as further outputs, so that one sweep rounds them all.
    trial_scales = np.concatenate([np.maximum(scales * factor, floor) for factor in _TRIAL_FACTORS[:trials]], axis=2)
    trial_kept = None if kept is None else np.tile(kept, trials)
    targets = np.tile(weights, trials) / trial_scales
    codes = span.round(targets, Choices(levels, trial_kept))
    if trials > 1:
        groups, _, outputs = weights.shape
        losses = (span.loss(targets - codes) * np.square(trial_scales)).reshape(groups, trials, outputs)
        best_columns = losses.argmin(axis=1)[:, None] * outputs + np.arange(outputs)
        codes = np.take_along_axis(codes, best_columns, axis=2)
        scales = np.take_along_axis(trial_scales, best_columns, axis=2)

    for _ in range(_REFINEMENTS):
        codes = span.refine(weights / scales, codes, Choices(levels, kept))
        if scales_are_free:
            scales = np.maximum(scales * span.rescale(weights / scales, codes), floor).astype(np.float32)
    return Fit(codes, scales, levels)
