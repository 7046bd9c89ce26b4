"""Fitting weights to their constraints: by the nearest value, or by what the layer should output."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.solver.levels import Levels, choose_levels, pruning_mask

if TYPE_CHECKING:
    from qtquant.numerics.solver.block import Block


# Inputs that are solved together. Wider layers are solved in several blocks, each against what the others leave.
_GENTLE_BLOCK = 640
_THOROUGH_BLOCK = 2560
# Trying more scales through the whole rounding is worth up to this many multiplications.
_TRIAL_BUDGET = 4e8
_TRIAL_FACTORS = np.array([1, 0.9, 1.1, 1.22, 1.36], np.float32)
_REFINEMENTS = 2


@dataclass(frozen=True)
class Rows:
    """Examples of what a layer reads, (groups, rows, inputs), and should give, (groups, rows, outputs)."""

    inputs: Array
    outputs: Array


@dataclass(frozen=True)
class Fit:
    codes: Array
    scales: Array
    levels: Levels

    @property
    def values(self) -> Array:
        return np.asarray(self.codes * self.scales)


def fit_nearest(weights: Array, constraints: Constraints, floor: Array) -> Fit:
    """Each weight at its nearest level. `floor` is the least scale of each output, shaped (groups, 1, outputs)."""
    kept = None
    if constraints.sparsity:
        kept = pruning_mask(weights, constraints.sparsity)
        weights = weights * kept
    levels, scales = choose_levels(weights, constraints, floor)
    codes = levels.nearest(weights / scales)
    if kept is not None:
        codes = codes * kept
    return Fit(codes, scales, levels)


def fit_to_outputs(
    weights: Array, constraints: Constraints, floor: Array, rows: Rows, tick: Callable[[], None] = lambda: None
) -> Fit:
    """The weights that meet the constraints and come closest to the rows' outputs. `tick` is called now and then."""
    # SciPy takes a while to import, and a conversion by nearest values never needs it.
    from qtquant.numerics.solver.block import Block

    _, row_count, width = rows.inputs.shape
    spans = _spans(width, _THOROUGH_BLOCK if constraints.coarse else _GENTLE_BLOCK)
    is_one_block = len(spans) == 1
    # With few rows for the inputs, the weights would learn those rows by heart.
    damping = 0.003 + min(0.07 * width / row_count, 1.0)
    # A layer that repaired all it could of its inputs' error would leave the next no gain, and all its own mistakes.
    trust = 0.85 if constraints.coarse else 0.6

    # First in float: the levels and scales are to suit the weights as they are once refitted and pruned.
    current = weights.copy()
    residual = rows.outputs - rows.inputs @ weights
    blocks = []
    for span in spans:
        tick()
        block = Block(np.ascontiguousarray(rows.inputs[..., span]), damping, trust)
        blocks.append(block)
        if constraints.sparsity or is_one_block:
            refitted = current[:, span] + block.step(residual, drift=np.zeros(1, np.float32))
            if constraints.sparsity:
                refitted = block.prune(refitted, constraints.sparsity)
            if not is_one_block:
                residual -= block.inputs @ (refitted - current[:, span])
            current[:, span] = refitted
    kept = current != 0 if constraints.sparsity else None
    importance = np.concatenate([block.energy + block.damping for block in blocks], axis=1)
    levels, scales = choose_levels(current, constraints, floor, importance)
    if is_one_block:
        return _round_one_block(blocks[0], current, levels, scales, kept, constraints, floor)

    # Each block first makes up for the residual that those before it have left.
    codes = np.empty_like(current)
    for span, block in zip(spans, blocks, strict=True):
        tick()
        kept_in_span = None if kept is None else kept[:, span]
        step = block.step(residual, drift=current[:, span] - weights[:, span])
        targets = (current[:, span] + step) / scales
        codes[:, span] = block.round(targets, levels, kept_in_span)
        if constraints.coarse:
            codes[:, span] = block.refine(targets, codes[:, span], levels, kept_in_span)
        residual -= block.inputs @ (codes[:, span] * scales - current[:, span])
    return Fit(codes, scales, levels)


def _spans(width: int, widest: int) -> list[slice]:
    """The fewest runs of inputs, of about equal width, of which none exceeds `widest`."""
    count = math.ceil(width / widest)
    return [slice(width * index // count, width * (index + 1) // count) for index in range(count)]


def _round_one_block(
    block: Block,
    weights: Array,
    levels: Levels,
    scales: Array,
    kept: Array | None,
    constraints: Constraints,
    floor: Array,
) -> Fit:
    """The fit of a layer that is one block. Only then is an output's whole error known, so its scale may change."""
    if not constraints.coarse:
        return Fit(block.round(weights / scales, levels, kept), scales, levels)
    grid = constraints.grid
    scales_are_free = grid is not None and grid.per_channel and grid.scale_rule == "mse" and not grid.scales
    trials = 1
    if scales_are_free:
        affordable = _TRIAL_BUDGET // (weights.size * weights.shape[1])
        trials = int(np.clip(affordable, 1, len(_TRIAL_FACTORS)))

    # Trials stand side by side as further outputs, so that one sweep rounds them all.
    trial_scales = np.concatenate([np.maximum(scales * factor, floor) for factor in _TRIAL_FACTORS[:trials]], axis=2)
    trial_kept = None if kept is None else np.tile(kept, trials)
    targets = np.tile(weights, trials) / trial_scales
    codes = block.round(targets, levels, trial_kept)
    if trials > 1:
        groups, _, outputs = weights.shape
        losses = (block.loss(targets - codes) * np.square(trial_scales)).reshape(groups, trials, outputs)
        best_columns = losses.argmin(axis=1)[:, None] * outputs + np.arange(outputs)
        codes = np.take_along_axis(codes, best_columns, axis=2)
        scales = np.take_along_axis(trial_scales, best_columns, axis=2)

    for _ in range(_REFINEMENTS):
        codes = block.refine(weights / scales, codes, levels, kept)
        if scales_are_free:
            scales = np.maximum(scales * block.rescale(weights / scales, codes), floor).astype(np.float32)
    return Fit(codes, scales, levels)
