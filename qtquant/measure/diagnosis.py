"""Noticing that the original itself does badly on the samples, and finding the preprocessing that it wants."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError, RunError
from qtquant.findings import Code, Finding, Remedy, Subject
from qtquant.importers import Original
from qtquant.measure.scores import score_original
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import CONVENTIONS, DataSettings
from qtquant.tasks import Classification

_SAMPLES = 64
# Among this many classes, a few right answers already rule out chance.
_MANY_CLASSES, _GLANCE = 50, 6
# A model that works covers at least this much of the way from chance to all right.
_WORKING = 0.35
# Other settings must gain this much top-1 to be suggested, unless they make the model work outright.
_CLEAR_GAIN = 0.25
# Swapped colours still leave a model mostly right, so they must do better by this much to be believed.
_BGR_DOUBT = 0.05


class _Trial(NamedTuple):
    top1: float
    # Keys of `[data]`.
    changes: dict[str, Any]


def diagnose(
    original: Original,
    samples: Samples,
    settings: DataSettings,
    read_again: Callable[[DataSettings], Samples],
    label: str,
    progress: Progress = SILENT,
) -> Finding | None:
    """`read_again` gives the same samples under other settings, and `label` names them."""
    task = Classification.recognize(original.model, labelled=True)
    if samples.labels is None or task is None or len(np.unique(samples.labels)) < 2:
        return None
    enough = 1 / task.classes + _WORKING * (1 - 1 / task.classes)
    try:
        if task.classes >= _MANY_CLASSES and _top1_by_offset(original, samples.at_most(_GLANCE))[0] >= 0.5:
            return None
        top1 = _top1_by_offset(original, samples.at_most(_SAMPLES))[0]
        if top1 >= enough:
            return None
        progress.begin("Try other preprocessing")
        trials = _trials(original, samples.at_most(_SAMPLES), settings, read_again, progress)
    except RunError:
        # Measuring says why the model does not run.
        return None
    best = max(trials, key=lambda trial: trial.top1 - (_BGR_DOUBT if trial.changes.get("bgr") else 0))
    count = min(len(samples), _SAMPLES)
    problem = f"{label}: the float model gets only {top1:.0%} of the labels right on {count} samples"
    if best.top1 < min(enough, top1 + _CLEAR_GAIN):
        text = f"{problem}, and no usual preprocessing helps: check the mean, std and the order of the classes"
        return Finding(Code.PREPROCESSING, text, Subject.samples(label))
    values = {f"data.{key}": value for key, value in best.changes.items() if value != getattr(settings, key)}
    words = ", ".join(f"no {key}" if value is None else f"{key}={str(value).lower()}" for key, value in values.items())
    text = f"{problem}; with {words} it gets {best.top1:.0%}"
    return Finding(Code.PREPROCESSING, text, Subject.samples(label), (Remedy("Use those settings", values),))


def _trials(
    original: Original,
    samples: Samples,
    settings: DataSettings,
    read_again: Callable[[DataSettings], Samples],
    progress: Progress,
) -> list[_Trial]:
    """The settings as they are and each usual convention, with every label offset."""

    def with_each_offset(tried: Samples, changes: dict[str, Any]) -> list[_Trial]:
        scores = _top1_by_offset(original, tried)
        return [_Trial(top1, changes | {"label_offset": settings.label_offset + by}) for by, top1 in scores.items()]

    trials = with_each_offset(samples, {})
    conventions = [(name, False) for name in CONVENTIONS]
    conventions += [(name, True) for name, convention in CONVENTIONS.items() if not convention.bgr]
    for name, bgr in progress.each(conventions):
        changes = {"preprocessing": name, "mean": None, "std": None, "bgr": bgr}
        try:
            tried = read_again(settings.model_copy(update=changes | {"max_samples": _SAMPLES}))
        except DataError:
            # It is for other channels than the model has.
            continue
        trials += with_each_offset(tried, changes)
    return trials


def _top1_by_offset(original: Original, samples: Samples) -> dict[int, float]:
    """From 0 to 1, with the labels as they are and shifted by one. Without any to judge by, it is 1."""
    answers = score_original(original, samples).answers
    labels = np.array(answers.labels or [])
    known = labels != UNLABELLED
    if not known.any():
        return {0: 1.0}
    picks = np.array(answers.classes)[known]
    return {offset: float(np.mean(picks == labels[known] + offset)) for offset in (0, 1, -1)}
