"""Models whose output is itself the answer: a picture, a sound, or any tensor whose meaning is not known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtquant.data.shapes import IMAGE_CHANNELS
from qtquant.numerics.arrays import Array, ratio
from qtquant.tasks.base import Confidence, Guess, Scorer, Task, Thresholds, mean_scorer
from qtquant.tasks.evidence import Evidence, Output
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind

# An error this far down is none. Without a limit, one exact sample would make a mean infinite.
_LEAST_SHARE = 1e-10
# The usual ranges of pixels. A network overshoots them a little.
_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255))
_OVERSHOOT = 0.4
_WINDOW = 7
_SHORTEST_SOUND = 64


class _PictureMark(NamedTuple):
    # The mean squared error, as a share of the peak's square.
    noise: float
    similarity: float


@dataclass(frozen=True, kw_only=True)
class Picture(Task[_PictureMark]):
    kind = TaskKind.SIGNAL
    # From black to white.
    peak: float

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        for output in evidence.answers:
            shape = output.values.shape[1:]
            is_picture = len(shape) == 3 and shape[2] in IMAGE_CHANNELS
            if output.is_real and (is_picture or evidence.few.is_map(shape[-2:])) and min(shape[:2]) >= _WINDOW:
                task = cls(
                    outputs=(output.index,), labelled=evidence.values_fit(output.size), peak=_peak(output.values)
                )
                is_sure = task.labelled or shape[-1] != 1 or _resembles_input(output, evidence)
                yield Guess(task, Confidence.SURE if is_sure and _is_in_pixels(output, evidence) else Confidence.LIKELY)

    @property
    def metric(self) -> Metric:
        return Metric.PSNR

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(35, 25)

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[_PictureMark]:
        marks = []
        for picture, truth in _pairs(self, actual, expected, items):
            picture, truth = np.atleast_3d(picture / self.peak), np.atleast_3d(truth / self.peak)
            marks.append(_PictureMark(float(np.square(picture - truth).mean()), similarity(picture, truth)))
        return marks

    def scorer(self, marks: Sequence[_PictureMark]) -> Scorer:
        mean_noise = mean_scorer([mark.noise for mark in marks])
        return lambda weights: -10 * np.log10(np.maximum(mean_noise(weights), _LEAST_SHARE))

    def other_figures(self, marks: Sequence[_PictureMark]) -> dict[Metric, float]:
        return {Metric.SSIM: float(np.mean([mark.similarity for mark in marks]))}


@dataclass(frozen=True, kw_only=True)
class Waveform(Task[float]):
    """A mark is the item's signal to noise."""

    kind = TaskKind.SIGNAL
    # An ear does not mind the gain. Whatever reads a state, or values of unknown meaning, may.
    is_heard: bool = True

    @classmethod
    def recognize(cls, evidence: Evidence) -> Iterator[Guess]:
        for output in evidence.outputs:
            labelled = not output.is_state and evidence.values_fit(output.size)
            is_long = output.size >= _SHORTEST_SOUND
            is_sound = is_long and (labelled or evidence.is_reconstruction(output))
            is_heard = not output.is_state and (is_sound or evidence.settings.kind == "signal")
            task = cls(outputs=(output.index,), labelled=labelled and is_long, is_heard=is_heard)
            if output.is_state or (is_sound and labelled):
                yield Guess(task, Confidence.SURE)
            else:
                yield Guess(task, Confidence.LIKELY if is_sound else Confidence.FALLBACK)

    @property
    def metric(self) -> Metric:
        return Metric.SI_SNR if self.is_heard else Metric.SNR

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(20, 10)

    def mark(self, actual: Sequence[Array], expected: Sequence[Array], items: Items) -> list[float]:
        decibels = _si_snr if self.is_heard else _snr
        # Silence has no signal to set the noise against.
        return [
            decibels(sound.ravel(), truth.ravel())
            for sound, truth in _pairs(self, actual, expected, items)
            if truth.any()
        ]

    def scorer(self, marks: Sequence[float]) -> Scorer:
        return mean_scorer(marks)


def _pairs(
    task: Picture | Waveform, actual: Sequence[Array], expected: Sequence[Array], items: Items
) -> Iterator[tuple[Array, Array]]:
    """Each item's signal and what it should be."""
    (index,) = task.outputs
    truths = items.values if task.labelled and items.values is not None else expected[index]
    for signal, truth in zip(actual[index], truths, strict=True):
        if np.isfinite(truth).all():
            yield signal.astype(float), truth.astype(float).reshape(signal.shape)


def _si_snr(sound: Array, truth: Array) -> float:
    if not np.ptp(truth):
        # A constant is nothing but its level.
        return _snr(sound, truth)
    sound, truth = sound - sound.mean(), truth - truth.mean()
    return _snr(sound, truth * (sound @ truth) / (truth @ truth))


def _snr(values: Array, truth: Array) -> float:
    share = np.nan_to_num(ratio(np.square(values - truth).sum(), truth @ truth), nan=1 / _LEAST_SHARE)
    return float(-10 * np.log10(np.clip(share, _LEAST_SHARE, 1 / _LEAST_SHARE)))


def similarity(picture: Array, truth: Array) -> float:
    """Wang and others' SSIM, in square windows, of pictures whose peak is 1."""
    # SciPy takes a while to import, and only pictures need this.
    from scipy.ndimage import uniform_filter

    def local_mean(values: Array) -> Array:
        edge = _WINDOW // 2
        return np.asarray(uniform_filter(values, (_WINDOW, _WINDOW, 1))[edge:-edge, edge:-edge])

    ours, theirs = local_mean(picture), local_mean(truth)
    unbiased = _WINDOW**2 / (_WINDOW**2 - 1)
    variances = unbiased * (local_mean(picture**2 + truth**2) - ours**2 - theirs**2)
    covariance = unbiased * (local_mean(picture * truth) - ours * theirs)
    brightness = (2 * ours * theirs + 0.01**2) / (ours**2 + theirs**2 + 0.01**2)
    return float(np.mean(brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)))


def _usual_peak(values: Array) -> float | None:
    for black, white in _PIXEL_RANGES:
        slack = _OVERSHOOT * (white - black)
        # A picture that fills little of a range is not in that range.
        if black - slack <= values.min() and values.max() <= white + slack and np.ptp(values) > slack / 2:
            return white - black
    return None


def _peak(values: Array) -> float:
    return _usual_peak(values) or float(np.ptp(values)) or 1.0


def _is_in_pixels(output: Output, evidence: Evidence) -> bool:
    return _usual_peak(output.values) is not None or evidence.is_like_input(output)


def _resembles_input(output: Output, evidence: Evidence) -> bool:
    """Whether one grey channel is bright where the input is, as a picture made from it would be, and no mask."""
    if evidence.few.image_size is None:
        return True
    first = next(iter(evidence.few.inputs.values()))
    rows, columns = (
        np.arange(ours) * theirs // ours for ours, theirs in zip(output.shape, first.shape[1:3], strict=False)
    )
    grey, values = first[:, rows][:, :, columns].mean(3).ravel(), output.values.ravel()
    is_shaded = np.mean(np.abs(values - 0.5) < 0.4) > 0.3 or first.shape[3] == 1
    return bool(is_shaded and grey.std() and values.std() and np.corrcoef(grey, values)[0, 1] > 0.7)
