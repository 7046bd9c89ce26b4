"""Which of a layer's outputs the solver is shown: enough for its width, from all over the samples."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.graph import Constant, Model
from qtquant.numerics.arrays import Array
from qtquant.passes.weights.matrix import LayerMatrix

# The most values in one layer's rows of inputs, and in all layers' rows of outputs.
_LAYER_VALUES = 48 << 20
_ALL_VALUES = 96 << 20


@dataclass(frozen=True)
class Places:
    """Some rows of a layer's output, each with the index of its sample. Those are ascending."""

    samples: Array
    rows: Array

    @cached_property
    def id(self) -> str:
        return digest(Constant(self.samples).id, Constant(self.rows).id)

    def __len__(self) -> int:
        return len(self.rows)

    def of_samples(self, first: int, count: int) -> slice:
        return slice(*np.searchsorted(self.samples, [first, first + count]))


def choose_places(
    float_model: Model, index: int, matrices: Sequence[LayerMatrix], samples: Samples, *, all_at_once: bool
) -> dict[str, Places]:
    """By layer. With `all_at_once`, they are few enough that all layers' outputs fit in memory together."""
    graph, padding = float_model.graphs[index], Padding(float_model, index)
    channels = [matrix.groups * matrix.outputs for matrix in matrices]
    available = [graph.tensors[each.node.output].size // size for each, size in zip(matrices, channels, strict=True)]
    wanted = np.minimum([_rows_wanted(matrix) / len(samples) for matrix in matrices], available)
    if all_at_once:
        # In steps, so that a change to one layer seldom moves the others' places.
        while np.dot(wanted, channels) * len(samples) > _ALL_VALUES:
            wanted *= 0.85
    places, real = {}, padding.all_real_tokens(samples)
    for matrix, rows, total in zip(matrices, wanted, available, strict=True):
        count, output = int(np.clip(np.ceil(rows), 1, total)), matrix.node.output
        generator = np.random.default_rng(zlib.crc32(matrix.node.name.encode(errors="replace")))
        if output in padding:
            candidates = np.flatnonzero([padding.counted(output, flags)[..., 0] for flags in real])
            chosen = _spread(generator, len(candidates), min(count * len(samples), len(candidates)), times=1)
            places[matrix.node.name] = Places(*np.divmod(candidates[chosen], total))
        else:
            chosen = _spread(generator, total, count, times=len(samples))
            places[matrix.node.name] = Places(np.arange(len(samples)).repeat(count), chosen)
    return places


def _rows_wanted(matrix: LayerMatrix) -> int:
    coarse = matrix.tensor.constraints and matrix.tensor.constraints.coarse
    if coarse:
        # A wide layer's rows cost the most, and its many inputs average out more of their noise.
        rows = max(min(24 * matrix.width, (12 << 20) // matrix.width), 8192)
    else:
        rows = min(max(4 * matrix.width, 1024), 3072)
    return min(rows, _LAYER_VALUES // (matrix.groups * matrix.width))


def _spread(generator: np.random.Generator, total: int, count: int, times: int) -> Array:
    """One place from each of `count` equal stretches: spread out, and never the same twice. That many times over."""
    borders = np.arange(count + 1) * total // count
    return generator.integers(borders[:-1], borders[1:], (times, count)).ravel()
