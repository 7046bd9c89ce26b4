"""A run of a layer's inputs, with the second moments that say how their weights can stand in for each other."""

import numpy as np

from qtquant.numerics.arrays import Array
from qtquant.numerics.block_scales import storable_scales
from qtquant.numerics.products import product, summed_product
from qtquant.numerics.solver.levels import Choices, pruning_mask

# Inputs handled one at a time between two matrix products.
_PANEL = 64
# Rows from one image are alike, so chance explains more of them than it would of independent ones.
_NEIGHBOURLINESS = 1.5
_PRUNING_STEPS = 15
_SETTLING_STEPS = 5
# Keeps a divisor above zero.
_TINY = 1e-30


class Span:
    """Inside, inputs are in order of falling energy from last to first, which is the order of rounding."""

    def __init__(self, inputs: Array, damping: float, trust: float) -> None:
        """`damping` is relative to the inputs' energy. `trust` is the share of each best step that is taken."""
        self.inputs = inputs
        self._trust = trust
        moments = summed_product(inputs, inputs)
        energy = np.diagonal(moments, axis1=1, axis2=2).copy()
        self.energy = energy
        # The groups share one order, in which each has the same say.
        shares = energy / (energy.sum(1, keepdims=True) + _TINY)
        self.order = np.argsort(shares.sum(0), kind="stable")
        self._restore = np.argsort(self.order)
        # Part by the mean, which holds back inputs that are rarely seen, and part by each input's own energy.
        mean = energy.mean(1, keepdims=True)
        self.damping = damping * (energy + np.where(mean > 1e-20, mean, 1)) / 2
        _add_to_diagonal(moments, self.damping)
        self._moments = moments.take(self.order, 1).take(self.order, 2)
        self._factor = np.linalg.cholesky(self._moments)

    def step(self, residual: Array, drift: Array) -> Array:
        """The change of weights that best explains the residual, held towards where they `drift`ed from."""
        gradient = summed_product(self.inputs, residual) - self.damping[..., None] * drift
        step = _solve(self._factor, gradient[:, self.order])[:, self._restore]
        # Any weights explain some noise by chance, and what they learn so does harm on other samples. Each output's
        # step is shrunk by the share of its gain that chance accounts for (James and Stein).
        gain = (step * gradient).sum(1, keepdims=True)
        energy = np.einsum("gro,gro->go", residual, residual)[:, None]
        _, row_count, width = self.inputs.shape
        unexplained = np.maximum(energy - gain, 0.05 * energy)
        gain_by_chance = _NEIGHBOURLINESS * width / max(row_count - width, 1) * unexplained
        shrinkage = np.clip(1 - gain_by_chance / np.maximum(gain, _TINY), 0, 1)
        return np.asarray(step * (self._trust * shrinkage).astype(np.float32))

    def loss(self, errors: Array) -> Array:
        """What these errors of the weights cost each output."""
        return np.asarray(np.square(self._factor.transpose(0, 2, 1) @ errors[:, self.order]).sum(1, keepdims=True))

    def rescale(self, targets: Array, codes: Array) -> Array:
        """The factor for each output under which the codes come closest to the targets."""
        codes = codes[:, self.order]
        weighted = product(self._moments, codes)
        overlap = (weighted * targets[:, self.order]).sum(1, keepdims=True)
        norm = (weighted * codes).sum(1, keepdims=True)
        factors = np.clip(overlap / np.maximum(norm, _TINY), 0.5, 2)
        return np.asarray(np.where(norm > 0, factors, 1), np.float32)

    def rescale_blocks(self, targets: Array, codes: Array, scales: Array, block_size: int) -> Array:
        """The scales after one sweep that moves each block's to its best place, given all the others."""
        moments, scales = self._moments.take(self._restore, 1).take(self._restore, 2), scales.copy()
        errors = targets - codes * scales
        for start in range(0, codes.shape[1], block_size):
            block = slice(start, start + block_size)
            pull = (codes[:, block] * (moments[:, block] @ errors)).sum(1, keepdims=True)
            norm = (codes[:, block] * (moments[:, block, block] @ codes[:, block])).sum(1, keepdims=True)
            old = scales[:, start : start + 1]
            new = storable_scales(np.clip(old + pull / np.maximum(norm, _TINY), old / 2, old * 2))
            errors[:, block] -= codes[:, block] * (new - old)
            scales[:, block] = new
        return scales

    def round(self, targets: Array, choices: Choices) -> Array:
        """Values chosen input by input, each making up for the errors before it (GPTQ, in its Cholesky form)."""
        targets, choices = targets[:, self.order], choices.of_inputs(self.order)
        diagonal = np.diagonal(self._factor, axis1=1, axis2=2)
        codes = np.empty_like(targets)
        errors = np.empty_like(targets)
        for stop in range(targets.shape[1], 0, -_PANEL):
            start = max(stop - _PANEL, 0)
            feedback = self._factor[:, start:, start:stop].transpose(0, 2, 1) / diagonal[:, start:stop, None]
            # The errors of earlier panels arrive in one product, and those within this panel one at a time.
            wanted = targets[:, start:stop] + feedback[:, :, stop - start :] @ errors[:, stop:]
            panel_feedback = np.ascontiguousarray(feedback[:, :, : stop - start])
            for index in range(stop - 1, start - 1, -1):
                offset = index - start
                row = slice(index, index + 1)
                panel_row = slice(offset, offset + 1)
                correction = panel_feedback[:, panel_row, offset + 1 :] @ errors[:, index + 1 : stop]
                codes[:, row] = choices.nearest(wanted[:, panel_row] + correction, row)
                np.subtract(targets[:, row], codes[:, row], out=errors[:, row])
        return codes[:, self._restore]

    def refine(self, targets: Array, codes: Array, choices: Choices) -> Array:
        """The codes after one sweep that moves each to its best place, given all the others."""
        codes, choices = codes[:, self.order], choices.of_inputs(self.order)
        errors = targets[:, self.order] - codes
        diagonal = np.diagonal(self._moments, axis1=1, axis2=2)
        for start in range(0, codes.shape[1], _PANEL):
            panel = slice(start, start + _PANEL)
            pulls = self._moments[:, panel] / diagonal[:, panel, None]
            wanted = codes[:, panel] + product(pulls, errors)
            moves = np.zeros_like(wanted)
            for offset in range(wanted.shape[1]):
                index = start + offset
                row = slice(index, index + 1)
                panel_row = slice(offset, offset + 1)
                correction = pulls[:, panel_row, start:index] @ moves[:, :offset]
                code = choices.nearest(wanted[:, panel_row] - correction, row)
                np.subtract(code, codes[:, row], out=moves[:, panel_row])
                codes[:, row] = code
            errors[:, panel] -= moves
        return codes[:, self._restore]

    def prune(self, weights: Array, sparsity: float) -> Array:
        """The weights, pruned a little more at each step while the remaining ones adapt (ADMM, after Boža 2024)."""
        # With every input scaled to unit energy, a weight's magnitude says how much it matters.
        norms = np.sqrt(np.diagonal(self._moments, axis1=1, axis2=2))[..., None]
        moments = self._moments / norms / norms.transpose(0, 2, 1)
        dense = weights[:, self.order] * norms
        pull = moments @ dense
        _add_to_diagonal(moments, 1.0)
        factor = np.linalg.cholesky(moments)
        slack = np.zeros_like(dense)
        for step in range(1, _PRUNING_STEPS + _SETTLING_STEPS + 1):
            if step <= _PRUNING_STEPS:
                kept = pruning_mask(dense + slack, sparsity * (step / _PRUNING_STEPS) ** 3)
            sparse = (dense + slack) * kept
            slack += dense - sparse
            dense = _solve(factor, pull + sparse - slack)
        return np.asarray(((dense + slack) * kept / norms)[:, self._restore])


def _add_to_diagonal(matrices: Array, values: Array | float) -> None:
    diagonal = np.arange(matrices.shape[1])
    matrices[:, diagonal, diagonal] += values


def _solve(factors: Array, right: Array) -> Array:
    """The solution of each group's system, from its lower Cholesky factor, by substitution a panel at a time.

    NumPy has no triangular solver, and SciPy takes longer to import than a small model takes to solve.
    """
    panels = [slice(start, start + _PANEL) for start in range(0, factors.shape[1], _PANEL)]
    inverses = [np.linalg.inv(factors[:, panel, panel]) for panel in panels]
    solution = right.copy()
    for panel, inverse in zip(panels, inverses, strict=True):
        known = factors[:, panel, : panel.start] @ solution[:, : panel.start]
        solution[:, panel] = inverse @ (solution[:, panel] - known)
    for panel, inverse in zip(panels[::-1], inverses[::-1], strict=True):
        known = factors[:, panel.stop :, panel].transpose(0, 2, 1) @ solution[:, panel.stop :]
        solution[:, panel] = inverse.transpose(0, 2, 1) @ (solution[:, panel] - known)
    return solution
