"""Samples, ready for a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from qtquant.data.source import Text
from qtquant.data.truth import Frame, Truth
from qtquant.findings import Finding
from qtquant.graph import Graph
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import CONVENTIONS, Convention

# A chunk has about this many bytes of float32 values, within these limits on its number of samples.
_CHUNK_BYTES = 16 << 20
_SMALLEST_CHUNK = 8
_LARGEST_CHUNK = 64
_LARGE_CHUNK_FACTOR = 16
# State is cleared between chunks, so calls in a row come in far longer ones.
_LONGEST_ROW = 4096


def choice(total: int, count: int) -> Array:
    """Up to `count` positions, ascending. The choice is random but fixed, since samples often come sorted by class."""
    return np.sort(np.random.default_rng(0).permutation(total)[:count])


@dataclass(frozen=True)
class Preprocessing:
    """What was done to the values of one input, and so what a caller must do to them."""

    convention: Convention = CONVENTIONS["none"]
    # Counted from the end.
    channel_axis: int = -1
    # Whether they were 0 to 255 before, and an image.
    is_of_pixels: bool = False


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
    # The other labels, and where each picture lies in the input. Both are by raw sample: see `raw_positions`.
    truth: Truth = field(default_factory=Truth)
    source_frames: Sequence[Frame] = ()
    # How many raw samples one invocation takes.
    batch_size: int = 1
    # A name for each position in the source, such as its file's.
    source_names: Sequence[str] = ()
    # For each position in a source of text, what was encoded.
    source_texts: Sequence[Text] = ()
    # A checksum for each position in the source, by which two sets tell what they share.
    source_checksums: Array | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    # How the source spells each label. Empty where the labels have no other order, as one-hot rows do not.
    class_spellings: Mapping[int, str] = field(default_factory=dict)
    # By input. Empty for samples that were not read from a source.
    preprocessing: Mapping[str, Preprocessing] = field(default_factory=dict)
    description: str = ""
    value_range: tuple[float, float] = (0.0, 0.0)
    random: bool = False
    # They are a stateful model's calls, each going on from the one before.
    in_a_row: bool = False
    findings: tuple[Finding, ...] = ()
    # What they were read from, where that may lie outside the path that was given.
    files: Sequence[Path] = ()

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def labels(self) -> Array | None:
        return None if self.source_labels is None else self.source_labels[self.positions]

    @property
    def raw_positions(self) -> Array:
        """The positions of these samples' rows or files in the source, which differ where the batch is above 1."""
        return np.asarray(self.positions[:, None] * self.batch_size + np.arange(self.batch_size)).ravel()

    @property
    def fingerprint(self) -> tuple[str, bytes]:
        """A cache key, which is equal for the same selection of the same values."""
        return self.source_id, self.positions.tobytes()

    def feeds(self, graph: Graph) -> bool:
        """Whether there are values for all its inputs. A model's further signatures may go without."""
        return set(graph.inputs) <= set(self.shapes)

    @property
    def checksums(self) -> Array:
        """Empty for samples that were not read from a source."""
        return np.array([], np.uint64) if self.source_checksums is None else self.source_checksums[self.positions]

    def is_among(self, checksums: Array | Sequence[int]) -> Array:
        """For each of these samples, whether it is one of those."""
        # NumPy 2.0 would choose its table, which overflows on 64-bit values.
        return np.isin(self.checksums, np.asarray(checksums, np.uint64), kind="sort")

    def take(self, indices: Sequence[int] | Array) -> Samples:
        """The subset at these indices, which count within this set and not within its source."""
        return replace(self, positions=self.positions[np.asarray(indices, np.int64)])

    def at_most(self, count: int) -> Samples:
        """A random subset, in order, which is the same on every call. Of calls in a row, the first."""
        if self.in_a_row:
            return replace(self, positions=self.positions[:count])
        return self.take(choice(len(self), count))

    def split(self, share: float) -> tuple[Samples, Samples]:
        """Those that stay, and that share of them at random. Of calls in a row, the last. Needs two samples."""
        count = min(max(round(share * len(self)), 1), len(self) - 1)
        # Not the generator of `choice`, whose subsets would then all lie on one side.
        order = np.arange(len(self))[::-1] if self.in_a_row else np.random.default_rng(1).permutation(len(self))
        return self.take(np.sort(order[count:])), self.take(np.sort(order[:count]))

    def as_part_of(self, whole: Samples) -> Samples:
        """With a description that says how many of the whole set these are."""
        if len(self) == len(whole):
            return self
        return replace(self, description=f"{len(self) * self.batch_size:,} of the {whole.description}")

    def chunks(self, *, large: bool = False) -> Iterator[Samples]:
        """Consecutive subsets, each small enough to read at once. `large` suits a runtime that is slow to start."""
        sample_bytes = 4 * sum(math.prod(shape) for shape in self.shapes.values())
        fitting = _CHUNK_BYTES // max(sample_bytes, 1)
        even = fitting - fitting % 2
        size = min(max(even, _SMALLEST_CHUNK), _LONGEST_ROW if self.in_a_row else _LARGEST_CHUNK)
        if large and not self.in_a_row:
            size *= _LARGE_CHUNK_FACTOR
        for start in range(0, len(self), size):
            yield replace(self, positions=self.positions[start : start + size])

    def batches(self, *, large: bool = False) -> Iterator[dict[str, Array]]:
        """The values of each of `chunks`, by input name."""
        for chunk in self.chunks(large=large):
            yield chunk.read(chunk.positions)
