"""Models that give each pixel a class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.data.truth import VOID, Frame
from qtquant.graph import Op
from qtquant.numerics.arrays import Array, mean_of_known, ratio
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds, known_by_class
from qtquant.tasks.display import Display, Mask
from qtquant.tasks.evidence import Evidence, Output, within_unit
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

_WHITE = 255
# A coarser map, or one with more channels, is more likely a layer's features.
_COARSEST_STRIDE, _MOST_CLASSES = 8, 200
# Maps of keypoints lie near zero but for their peaks. Logits spread further.
_LEAST_LOGIT_SPAN = 2.0


@dataclass(frozen=True, kw_only=True)
class Segmentation(Task[Array]):
    """A mark has a column for each class, with its pixels that are right, that are given it, and that have it."""

    kind = TaskKind.SEGMENTATION
    scores_one_sample = True
    classes: int
    # For a single channel of real values: above this, it means class 1.
    cut: float | None = None

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        masks = _masks(evidence.few)
        maps = [output for output in evidence.answers if _is_map(output, evidence.few)]
        is_pyramid = len({output.values.shape[1:3] for output in maps}) > 1
        for output in maps:
            channels = output.values.shape[3] if output.values.ndim == 4 else 1
            cut = None
            if not output.is_real:
                channels = _WHITE + 1
            elif channels == 1:
                cut = 0.5 if within_unit(output.values) else 0.0
            task = cls(outputs=(output.index,), labelled=masks is not None, classes=max(channels, 2), cut=cut)
            if task.labelled:
                yield Guess(task, Confidence.SURE)
            elif is_pyramid or evidence.values_fit(output.size) or evidence.few.boxes is not None:
                yield Guess(task, Confidence.POSSIBLE)
            else:
                yield Guess(task, _confidence(output, channels, evidence))

    @property
    def metric(self) -> Metric:
        return Metric.MIOU

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(90, 70)

    def picks(self, outputs: Sequence[Array]) -> Array:
        """Each item's map of classes."""
        values = outputs[self.outputs[0]]
        values = values.reshape(*values.shape[:3], -1)
        if self.cut is not None:
            return np.asarray(values[..., 0] > self.cut, np.int16)
        return np.asarray(values.argmax(3) if values.shape[3] > 1 else values[..., 0], np.int16)

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[Array]:
        masks = _masks(items) if self.labelled else None
        if masks is None:
            masks = np.array(list(map(_within_frame, self.picks(expected), items.frames)))
        marks = []
        for picks, mask in zip(_stretched(self.picks(actual), masks.shape[1:]), masks, strict=True):
            known = mask != VOID
            # Labels that the model lacks share one more class, which it never gets right.
            picks, mask = picks[known].clip(0, self.classes), mask[known].clip(0, self.classes)
            counts = [np.bincount(side, minlength=self.classes + 1) for side in (picks[picks == mask], picks, mask)]
            if known.any():
                marks.append(np.array(counts, np.int32))
        return marks

    def scorer(self, marks: Sequence[Array]) -> Scorer:
        counts = np.array(marks, float)
        return lambda weights: mean_of_known(_iou_by_class(counts, weights))

    def by_class(self, marks: Sequence[Array]) -> dict[int, float]:
        return known_by_class(_iou_by_class(np.array(marks, float), np.ones(len(marks))))

    def display(self, outputs: Sequence[Array], items: Items) -> Display:
        return Mask(_within_frame(self.picks(outputs)[0], items.frames[0]))

    def display_labels(self, items: Items) -> Display | None:
        masks = _masks(items)
        return None if masks is None else Mask(masks[0])

    @property
    def working_score(self) -> float:
        # Giving every pixel the commonest class scores up to this.
        return 90 / self.classes

    def signs_of_sense(self, outputs: Sequence[Array], mirrored: Sequence[Array], items: Items) -> list[float]:
        """The same classes in a mirror image, beyond what the classes' shares would give by chance."""
        picks, again = (
            side.ravel().clip(0, self.classes) for side in (self.picks(outputs), self.picks(mirrored)[..., ::-1])
        )
        shares = [np.bincount(side, minlength=self.classes + 1) / side.size for side in (picks, again)]
        chance = shares[0] @ shares[1]
        return [float(ratio(np.mean(picks == again) - chance, 1 - chance))]


def _iou_by_class(counts: Array, weights: Array) -> Array:
    """NaN for a class that no label has, so that one stray pixel of it does not count as a whole class missed."""
    right, given, true = (weights @ counts[:, row] for row in range(3))
    return 100 * ratio(right, np.where(true > 0, given + true - right, 0))


def _is_map(output: Output, items: Items) -> bool:
    return output.values.ndim in (3, 4) and items.is_map(output.values.shape[1:])


def _confidence(output: Output, channels: int, evidence: Evidence) -> Confidence:
    """Without masks, from the output alone."""
    assert evidence.few.image_size is not None
    if not output.is_real or output.is_distribution:
        return Confidence.SURE
    if output.values.shape[1] * _COARSEST_STRIDE < evidence.few.image_size[0] or channels > _MOST_CLASSES:
        return Confidence.POSSIBLE
    if channels == 1 and output.op is Op.LOGISTIC:
        return Confidence.LIKELY if evidence.is_reconstruction(output) else Confidence.SURE
    # One or three channels may as well be a picture, but not one that is as far below zero as above.
    are_logits = output.values.min() < -_LEAST_LOGIT_SPAN and np.ptp(output.values) > 2 * _LEAST_LOGIT_SPAN
    is_picture = evidence.is_like_input(output) or (channels in (1, 3) and output.values.max() > _WHITE / 4)
    return Confidence.LIKELY if channels == 2 or (are_logits and not is_picture) else Confidence.POSSIBLE


def _masks(items: Items) -> Array | None:
    """From a folder of masks, or from arrays: of classes, of black and white, or one-hot."""
    if items.values is None:
        return items.masks
    masks = _masks_in(items.values, items)
    if masks is None:
        return None
    return np.where(masks == VOID, VOID, (masks + items.samples.truth.label_offset).clip(VOID))


def _masks_in(values: Array, items: Items) -> Array | None:
    if values.ndim not in (3, 4) or not items.is_map(values.shape[1:]) or not np.array_equal(values, values.round()):
        return None
    values = values.reshape(*values.shape[:3], -1)
    if values.shape[3] > 1:
        return values.argmax(3) if np.isin(values, (0, 1)).all() and values.sum(3).max() == 1 else None
    if np.isin(values, (0, _WHITE)).all():
        return np.asarray(values[..., 0] // _WHITE, np.int16)
    return np.where((values < 0) | (values >= _WHITE), VOID, values)[..., 0].astype(np.int16)


def _stretched(picks: Array, size: tuple[int, ...]) -> Array:
    """The maps at another height and width, each pixel taking the class under its centre."""
    if picks.shape[1:] == size:
        return picks
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(picks.shape[1:], size, strict=True)
    )
    return picks[:, rows][:, :, columns]


def _within_frame(picks: Array, frame: Frame) -> Array:
    """A letterbox's padding has no class."""
    left, top, right, bottom = np.rint(np.multiply(frame.visible, 2 * picks.shape[::-1])).astype(int)
    mask = np.full_like(picks, VOID)
    mask[top:bottom, left:right] = picks[top:bottom, left:right]
    return mask
