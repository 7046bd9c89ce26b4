"""Models that map each sample to a vector, so that like samples lie near each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.graph import Activation, Op
from qtquant.graph.operators import Category, operator_of
from qtquant.numerics.arrays import Array
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds, mean_scorer
from qtquant.tasks.evidence import Evidence, Output
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

_NEIGHBOURS = 5
# Neighbours are sought among about this many, so that the work grows only in step with the samples.
_GALLERY = 1000
# People choose a round width for an embedding. The number of classes is whatever it is.
_ROUND_WIDTH = 32
_NARROWEST = 8
# Similarities closer than this are ties, as between copies of one sample.
_TIE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Embedding(Task[Array]):
    """A mark is two unit vectors: the model's, and the original's."""

    kind = TaskKind.EMBEDDING
    width: int
    # Where there is a vector for each token, their mean is the embedding. This input marks those that count.
    mask: str | None = None

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        for output in evidence.answers:
            if output.is_real and len(output.shape) in (1, 2):
                mask = _token_mask(evidence, output)
                task = cls(outputs=(output.index,), width=output.shape[-1], mask=mask)
                yield Guess(task, _confidence(output, evidence))

    @property
    def metric(self) -> Metric:
        return Metric.NEIGHBOURS

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(90, 70)

    def _vectors(self, outputs: Sequence[Array], items: Items) -> Array:
        tokens = outputs[self.outputs[0]].reshape(len(items), -1, self.width)
        if self.mask:
            tokens = tokens * items.inputs[self.mask].reshape(len(items), -1, 1)
        vectors = tokens.sum(1, dtype=float)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30), np.float32)

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Array]:
        return list(np.stack([self._vectors(actual, items), self._vectors(expected, items)], axis=1))

    def telling_values(self, outputs: Sequence[Array], items: Items) -> list[Array]:
        return [self._vectors(outputs, items)]

    def scorer(self, marks: Sequence[Array]) -> Scorer:
        galleries = np.array_split(np.array(marks), -(-len(marks) // _GALLERY))
        return mean_scorer(np.concatenate(list(map(_neighbours_kept, galleries))))

    def grain(self, marks: Sequence[Array]) -> float:
        return 100 / _neighbour_count(len(marks))

    def other_figures(self, marks: Sequence[Array]) -> dict[Metric, float]:
        return {Metric.COSINE: float(np.prod(marks, axis=1).sum(1).mean())}

    def signs_of_sense(self, outputs: Sequence[Array], mirrored: Sequence[Array], items: Items) -> list[float]:
        """Each image lies nearer to its mirror image than to the others'."""
        similarities = self._vectors(outputs, items) @ self._vectors(mirrored, items).T
        return [float(np.mean(similarities.argmax(1) == np.arange(len(items))))]


def _neighbour_count(samples: int) -> int:
    """Few enough that chance keeps only a small share of them."""
    return min(max(samples // 8, 1), _NEIGHBOURS)


def _neighbours_kept(marks: Array) -> Array:
    """For each item, the percentage of its nearest neighbours that are among its nearest in the original too."""
    if len(marks) < 3:
        return np.full(len(marks), np.nan)
    count = _neighbour_count(len(marks))
    ours, originals = (vectors @ vectors.T for vectors in np.moveaxis(marks.astype(float), 1, 0))
    for similarities in (ours, originals):
        np.fill_diagonal(similarities, -np.inf)
    nearest = np.argpartition(-ours, count - 1)[:, :count]
    farthest_allowed = -np.partition(-originals, count - 1)[:, count - 1, None] - _TIE
    return np.asarray(100 * (np.take_along_axis(originals, nearest, 1) >= farthest_allowed).mean(1))


def _token_mask(evidence: Evidence, output: Output) -> str | None:
    if len(output.shape) == 1:
        return None
    masks = (name for name, values in evidence.few.inputs.items() if values[0].size == output.shape[0])
    return next((name for name in masks if "mask" in name.lower()), None)


def _confidence(output: Output, evidence: Evidence) -> Confidence:
    width = output.shape[-1]
    if output.is_distribution or output.op is Op.LOGISTIC or evidence.is_reconstruction(output):
        return Confidence.POSSIBLE
    if len(output.shape) == 2:
        return Confidence.LIKELY if width >= 2 * _ROUND_WIDTH and width % _ROUND_WIDTH == 0 else Confidence.POSSIBLE
    if output.op is Op.L2_NORMALIZATION or np.allclose(np.linalg.norm(output.rows, axis=1), 1, atol=0.02):
        return Confidence.SURE
    node = output.node
    # Logits come from a layer with nothing after it but its bias, or a pool.
    is_normalized = node and operator_of(node).category in (Category.ACTIVATION, Category.NORMALIZATION)
    are_features = is_normalized or (node and node.activation is not Activation.NONE) or output.values.min() >= 0
    is_likely = width % _ROUND_WIDTH == 0 or (are_features and width >= _NARROWEST)
    return Confidence.LIKELY if is_likely else Confidence.POSSIBLE
