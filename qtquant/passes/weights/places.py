"""Which of a layer's outputs the solver is shown: enough for its width, from all over the samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.graph import Model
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
        wanted *= min(_ALL_VALUES / (np.dot(wanted, channels) * len(samples)), 1)
    places, generator, real = {}, np.random.default_rng(0), padding.all_real_tokens(samples)
    for matrix, rows, total in zip(matrices, wanted, available, strict=True):
        count, output = int(np.clip(np.ceil(rows), 1, total)), matrix.node.output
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
    rows = np.clip(24 * matrix.width, 8192, 32768) if coarse else np.clip(4 * matrix.width, 1024, 3072)
    return int(min(rows, _LAYER_VALUES // (matrix.groups * matrix.width)))


def _spread(generator: np.random.Generator, total: int, count: int, times: int) -> Array:
    """One place from each of `count` equal stretches: spread out, and never the same twice. That many times over."""
    borders = np.arange(count + 1) * total // count
    return generator.integers(borders[:-1], borders[1:], (times, count)).ravel()
