"""A run of a layer's inputs, with the second moments that say how their weights can stand in for each other."""

import numpy as np
from scipy.linalg import lapack

from qtquant.numerics.arrays import Array
from qtquant.numerics.solver.levels import Levels, largest

# Inputs handled one at a time between two matrix products.
_PANEL = 64
# Rows from one image are alike, so chance explains more of them than it would of independent ones.
_NEIGHBOURLINESS = 1.5
_PRUNING_STEPS, _SETTLING_STEPS = 15, 5


class Block:
    """Inside, inputs are in order of falling energy from last to first, which is the order of rounding."""

    def __init__(self, inputs: Array, damping: float, trust: float) -> None:
        self.inputs, self._trust = inputs, trust
        moments = inputs.transpose(0, 2, 1) @ inputs
        energy = np.diagonal(moments, axis1=1, axis2=2).copy()
        self.order = np.argsort((energy / (energy.sum(1, keepdims=True) + 1e-30)).sum(0), kind="stable")
        self._restore = np.argsort(self.order)
        self.energy = energy
        # Part by the mean, which holds back inputs that are rarely seen, and part by each input's own energy.
        mean = energy.mean(1, keepdims=True)
        self.damping = damping * (energy + np.where(mean > 1e-20, mean, 1)) / 2
        _add_to_diagonal(moments, self.damping)
        self._moments = moments.take(self.order, 1).take(self.order, 2)
        self._factor = _cholesky(self._moments)

    def step(self, residual: Array, drift: Array) -> Array:
        """The change of weights that best explains the residual, held towards where they `drift`ed from."""
        gradient = self.inputs.transpose(0, 2, 1) @ residual - self.damping[..., None] * drift
        step = _solve(self._factor, gradient[:, self.order])[:, self._restore]
        # Any weights explain some noise by chance, and what they learn so does harm on other samples. Each output's
        # step is shrunk by the share of its gain that chance accounts for (James and Stein).
        gain, energy = (step * gradient).sum(1, keepdims=True), np.square(residual).sum(1, keepdims=True)
        _, count, width = self.inputs.shape
        chance = _NEIGHBOURLINESS * width / max(count - width, 1) * np.maximum(energy - gain, 0.05 * energy)
        return np.asarray(step * (self._trust * np.clip(1 - chance / np.maximum(gain, 1e-30), 0, 1)).astype(np.float32))

    def loss(self, errors: Array) -> Array:
        """What these errors of the weights cost each output."""
        return np.asarray(np.square(self._factor.transpose(0, 2, 1) @ errors[:, self.order]).sum(1, keepdims=True))

    def rescale(self, targets: Array, codes: Array) -> Array:
        """The factor for each output under which the codes come closest to the targets."""
        weighted = self._moments @ codes[:, self.order]
        overlap, norm = ((weighted * side[:, self.order]).sum(1, keepdims=True) for side in (targets, codes))
        return np.asarray(np.where(norm > 0, np.clip(overlap / np.maximum(norm, 1e-30), 0.5, 2), 1), np.float32)

    def round(self, targets: Array, levels: Levels, kept: Array | None) -> Array:
        """Rounds input by input, each making up for the errors before it (GPTQ, in its Cholesky form)."""
        targets = targets[:, self.order]
        kept = None if kept is None else kept[:, self.order]
        diagonal = np.diagonal(self._factor, axis1=1, axis2=2)
        codes, errors = np.empty_like(targets), np.empty_like(targets)
        for stop in range(targets.shape[1], 0, -_PANEL):
            start = max(stop - _PANEL, 0)
            feedback = self._factor[:, start:, start:stop].transpose(0, 2, 1) / diagonal[:, start:stop, None]
            wanted = targets[:, start:stop] + feedback[:, :, stop - start :] @ errors[:, stop:]
            near = np.ascontiguousarray(feedback[:, :, : stop - start])
            for index in range(stop - 1, start - 1, -1):
                at, row = index - start, slice(index, index + 1)
                code = levels.nearest(
                    wanted[:, at : at + 1] + near[:, at : at + 1, at + 1 :] @ errors[:, index + 1 : stop]
                )
                codes[:, row] = code if kept is None else code * kept[:, row]
                np.subtract(targets[:, row], codes[:, row], out=errors[:, row])
        return codes[:, self._restore]

    def refine(self, targets: Array, codes: Array, levels: Levels, kept: Array | None) -> Array:
        """One sweep that moves each code to its best place, given all the others."""
        codes = codes[:, self.order]
        kept = None if kept is None else kept[:, self.order]
        errors = targets[:, self.order] - codes
        diagonal = np.diagonal(self._moments, axis1=1, axis2=2)
        for start in range(0, codes.shape[1], _PANEL):
            panel = slice(start, start + _PANEL)
            pulls = self._moments[:, panel] / diagonal[:, panel, None]
            wanted = codes[:, panel] + pulls @ errors
            moves = np.zeros_like(wanted)
            for at in range(wanted.shape[1]):
                row = slice(start + at, start + at + 1)
                code = levels.nearest(
                    wanted[:, at : at + 1] - pulls[:, at : at + 1, start : start + at] @ moves[:, :at]
                )
                np.subtract(code if kept is None else code * kept[:, row], codes[:, row], out=moves[:, at : at + 1])
                codes[:, row] = code if kept is None else code * kept[:, row]
            errors[:, panel] -= moves
        return codes[:, self._restore]

    def prune(self, weights: Array, sparsity: float) -> Array:
        """Prunes a little more at each step while the remaining weights adapt (ADMM, after Boža 2024)."""
        norms = np.sqrt(np.diagonal(self._moments, axis1=1, axis2=2))[..., None]
        moments = self._moments / norms / norms.transpose(0, 2, 1)
        dense = weights[:, self.order] * norms
        pull = moments @ dense
        _add_to_diagonal(moments, 1.0)
        factor = _cholesky(moments)
        slack = np.zeros_like(dense)
        for step in range(1, _PRUNING_STEPS + _SETTLING_STEPS + 1):
            if step <= _PRUNING_STEPS:
                kept = largest(dense + slack, sparsity * (step / _PRUNING_STEPS) ** 3)
            sparse = (dense + slack) * kept
            slack += dense - sparse
            dense = _solve(factor, pull + sparse - slack)
        return np.asarray(((dense + slack) * kept / norms)[:, self._restore])


def _add_to_diagonal(matrices: Array, values: Array | float) -> None:
    diagonal = np.arange(matrices.shape[1])
    matrices[:, diagonal, diagonal] += values


def _cholesky(matrices: Array) -> Array:
    """Lower factors. NumPy would work in float64, which one large matrix cannot afford."""
    if len(matrices) > 1:
        return np.linalg.cholesky(matrices)
    upper, failed = lapack.spotrf(matrices[0].T, lower=False)
    if failed:
        raise np.linalg.LinAlgError("the moments are not positive definite")
    return np.asarray(upper.T[None])


def _solve(factors: Array, right: Array) -> Array:
    if len(factors) > 1:
        return np.linalg.solve(factors @ factors.transpose(0, 2, 1), right)
    return np.ascontiguousarray(lapack.spotrs(factors[0].T, right[0], lower=False)[0])[None]
