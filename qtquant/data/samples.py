"""Samples, ready for a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qtquant.graph import Graph
from qtquant.numerics.arrays import Array

_BATCH_BYTES = 16 << 20


def choice(total: int, count: int) -> Array:
    """Up to `count` positions, ascending. The choice is random but fixed, since samples often come sorted by class."""
    return np.sort(np.random.default_rng(0).permutation(total)[:count])


@dataclass(frozen=True, eq=False)
class Samples:
    """Read on demand, so that memory does not grow with their number.

    One sample is what one invocation takes: an array for each input tensor, by `Tensor.name`, with that
    tensor's shape, batch dimension included. Real values are float32, even for a quantized input.
    """

    # Positions in the source → arrays of shape (len(positions), *shapes[name]). Safe to call from threads.
    read: Callable[[Array], dict[str, Array]]
    positions: Array
    shapes: Mapping[str, tuple[int, ...]]
    # Equal for equal values, and different when the source or the preprocessing changes.
    source_id: str
    # A class index for each position in the source; one row of them where the model's batch is above 1.
    source_labels: Array | None = None
    # A name for each position in the source, such as its file's.
    source_names: Sequence[str] = ()
    # A checksum for each position in the source, by which two sets tell what they share.
    source_checksums: Array | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    description: str = ""
    value_range: tuple[float, float] = (0.0, 0.0)
    random: bool = False
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def labels(self) -> Array | None:
        return None if self.source_labels is None else self.source_labels[self.positions]

    @property
    def fingerprint(self) -> tuple[str, bytes]:
        return self.source_id, self.positions.tobytes()

    def feeds(self, graph: Graph) -> bool:
        """Whether there are values for all its inputs. A model's further signatures may go without."""
        return set(graph.inputs) <= set(self.shapes)

    def shared_with(self, other: Samples) -> int:
        """How many of these samples the other set has too."""
        if self.source_checksums is None or other.source_checksums is None:
            return 0
        return int(np.isin(self.source_checksums[self.positions], other.source_checksums[other.positions]).sum())

    def take(self, indices: Sequence[int] | Array) -> Samples:
        return replace(self, positions=self.positions[np.asarray(indices, np.int64)])

    def at_most(self, count: int) -> Samples:
        return self.take(choice(len(self), count))

    def batches(self, large: bool = False) -> Iterator[dict[str, Array]]:
        sample_bytes = 4 * sum(int(np.prod(shape)) for shape in self.shapes.values())
        size = int(np.clip(_BATCH_BYTES // max(sample_bytes, 1) // 2 * 2, 8, 64)) * (16 if large else 1)
        for start in range(0, len(self), size):
            yield self.read(self.positions[start : start + size])
