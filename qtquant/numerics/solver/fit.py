"""Fitting weights to their constraints: by the nearest value, or by what the layer should output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.solver.levels import Levels, choose_levels, largest

if TYPE_CHECKING:
    from qtquant.numerics.solver.block import Block


# Inputs that are solved together. Wider layers are solved in several blocks, each against what the others leave.
_GENTLE_BLOCK, _THOROUGH_BLOCK = 640, 2560
# Trying more scales through the whole rounding is worth up to this many multiplications.
_TRIAL_BUDGET = 4e8
_REFINEMENTS = 2
_TRIAL_FACTORS = np.array([1, 0.9, 1.1, 1.22, 1.36], np.float32)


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
    """`floor` is the least scale of each output, shaped (groups, 1, outputs)."""
    kept = largest(weights, constraints.sparsity) if constraints.sparsity else None
    weights = weights if kept is None else weights * kept
    levels, scales = choose_levels(weights, constraints, floor)
    codes = levels.nearest(weights / scales)
    return Fit(codes if kept is None else codes * kept, scales, levels)


def fit_to_outputs(
    weights: Array, constraints: Constraints, floor: Array, rows: Rows, tick: Callable[[], None] = lambda: None
) -> Fit:
    """The weights that meet the constraints and come closest to the rows' outputs. `tick` is called now and then."""
    # SciPy takes a while to import, and a conversion by nearest values never needs it.
    from qtquant.numerics.solver.block import Block

    _, count, width = rows.inputs.shape
    parts = -(-width // (_THOROUGH_BLOCK if constraints.coarse else _GENTLE_BLOCK))
    spans = [slice(width * part // parts, width * (part + 1) // parts) for part in range(parts)]
    # With few rows for the inputs, the weights would learn those rows by heart.
    damping = 0.003 + min(0.07 * width / count, 1.0)
    # A layer that repaired all it could of its inputs' error would leave the next no gain, and all its own mistakes.
    trust = 0.85 if constraints.coarse else 0.6
    current, residual = weights.copy(), rows.outputs - rows.inputs @ weights
    blocks = []
    for span in spans:
        tick()
        block = Block(np.ascontiguousarray(rows.inputs[..., span]), damping, trust)
        blocks.append(block)
        if constraints.sparsity or parts == 1:
            refitted = current[:, span] + block.step(residual, np.zeros(1, np.float32))
            refitted = block.prune(refitted, constraints.sparsity) if constraints.sparsity else refitted
            if parts > 1:
                residual -= block.inputs @ (refitted - current[:, span])
            current[:, span] = refitted
    kept = current != 0 if constraints.sparsity else None
    importance = np.concatenate([block.energy + block.damping for block in blocks], axis=1)
    levels, scales = choose_levels(current, constraints, floor, importance)
    if parts == 1:
        return _round_whole(blocks[0], current, Fit(current, scales, levels), kept, constraints, floor)
    codes = np.empty_like(current)
    for span, block in zip(spans, blocks, strict=True):
        tick()
        mask = None if kept is None else kept[:, span]
        targets = (current[:, span] + block.step(residual, current[:, span] - weights[:, span])) / scales
        codes[:, span] = block.round(targets, levels, mask)
        if constraints.coarse:
            codes[:, span] = block.refine(targets, codes[:, span], levels, mask)
        residual -= block.inputs @ (codes[:, span] * scales - current[:, span])
    return Fit(codes, scales, levels)


def _round_whole(
    block: "Block", weights: Array, start: Fit, kept: Array | None, constraints: Constraints, floor: Array
) -> Fit:
    levels, scales, grid = start.levels, start.scales, constraints.grid
    free = bool(grid and grid.per_channel and grid.scale_rule == "mse" and not grid.scales)
    if not constraints.coarse:
        return Fit(block.round(weights / scales, levels, kept), scales, levels)
    trials = int(np.clip(_TRIAL_BUDGET // (weights.size * weights.shape[1]), 1, len(_TRIAL_FACTORS))) if free else 1
    # Trials stand side by side as further outputs, so that one sweep rounds them all.
    tried = np.concatenate([np.maximum(scales * factor, floor) for factor in _TRIAL_FACTORS[:trials]], axis=2)
    targets = np.tile(weights, trials) / tried
    codes = block.round(targets, levels, None if kept is None else np.tile(kept, trials))
    if trials > 1:
        losses = (block.loss(targets - codes) * np.square(tried)).reshape(len(codes), trials, -1)
        best = losses.argmin(axis=1)[:, None] * weights.shape[2] + np.arange(weights.shape[2])
        codes, scales = np.take_along_axis(codes, best, 2), np.take_along_axis(tried, best, 2)
    for _ in range(_REFINEMENTS):
        codes = block.refine(weights / scales, codes, levels, kept)
        if free:
            scales = np.maximum(scales * block.rescale(weights / scales, codes), floor).astype(np.float32)
    return Fit(codes, scales, levels)
