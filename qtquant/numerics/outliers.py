"""Evening out the channels that a dense layer reads, so that one scale for each token suits them all.

The channels are centred, scaled as in SmoothQuant, and mixed in blocks by a Hadamard matrix as in QuaRot.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from qtquant.numerics.arrays import Array

# The channels that are mixed with each other. An outlier shrinks by the root of this, and the work grows with it.
BLOCK = 16
# A channel that is next to silent on the samples may not be so on others.
_MOST_FACTOR = 16.0
_ACTIVATION_STEPS = 255


@cache
def rotation() -> Array:
    """The weights of a dense layer that mixes one block: Sylvester's Hadamard matrix, made orthonormal.

    Each input has a sign of its own, or else channels that rise together would pile up in the first output.
    """
    matrix = np.ones((1, 1))
    while len(matrix) < BLOCK:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    # A bent function's signs, which spread a constant block evenly over all outputs.
    places = np.arange(BLOCK)
    signs = (-1) ** np.bitwise_count(places & places >> 2).astype(int)
    return np.asarray(matrix * signs / np.sqrt(BLOCK), np.float32)


def rotated(rows: Array) -> Array:
    return np.asarray(rows.reshape(-1, BLOCK) @ rotation().T).reshape(rows.shape)


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The layers read `(x − mean) × factor`."""

    mean: Array
    factor: Array

    @classmethod
    def of(cls, rows: Array, weights: Array, *, centres: bool) -> Self:
        """`weights` have a row for each output.

        Both the activations' noise and the weights' grow with the product of the two sides' energies, which is least
        when each channel's spread equals its weights' norm.
        """
        mean = rows.mean(0) * centres
        spread, norm = np.sqrt(np.square(rows - mean).mean(0)), np.linalg.norm(weights, axis=0)
        ratio = np.sqrt((norm + 1e-12) / (spread + 1e-12))
        factor = np.clip(ratio / np.median(ratio), 1 / _MOST_FACTOR, _MOST_FACTOR)
        return cls(mean.astype(np.float32), factor.astype(np.float32))

    def applied(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        return (rows - self.mean) * self.factor, weights / self.factor


def rounding_noise(rows: Array, weights: Array, weight_bits: int, block_size: int) -> float:
    """The variance that a dynamic kernel adds to its outputs, summed over them. The bias takes the mean error."""
    row_steps = (rows.max(1).clip(min=0) - rows.min(1).clip(max=0)) / _ACTIVATION_STEPS
    blocks = weights.reshape(len(weights), -1, block_size or weights.shape[1])
    weight_steps = np.abs(blocks).max(2) / (2 ** (weight_bits - 1) - 1)
    of_rows = np.mean(row_steps**2) * np.vdot(weights, weights)
    of_weights = np.sum(weight_steps**2, axis=0) @ rows.var(0).reshape(blocks.shape[1:]).sum(1)
    return float(of_rows + of_weights) / 12
