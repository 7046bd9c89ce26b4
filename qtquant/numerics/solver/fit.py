"""Weights that meet their constraints, and the simplest way to them: the nearest values."""

from dataclasses import dataclass

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints
from qtquant.numerics.solver.levels import Levels, choose_levels, pruning_mask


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
