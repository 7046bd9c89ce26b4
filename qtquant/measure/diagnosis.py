"""Noticing that the original itself does badly on the samples, and finding the preprocessing that it wants."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import numpy as np

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED, class_numbers, renumbered
from qtquant.errors import DataError, RunError
from qtquant.findings import Code, Finding, Remedy, Subject
from qtquant.importers import Original
from qtquant.measure.scores import score_original
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import CONVENTIONS, ClassOrder, DataSettings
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
    judged = samples.at_most(_SAMPLES)
    try:
        if task.classes >= _MANY_CLASSES and _label_trials(original, samples.at_most(_GLANCE), settings)[0].top1 >= 0.5:
            return None
        trials = _label_trials(original, judged, settings)
        top1 = trials[0].top1
        if top1 < enough:
            progress.begin("Try other preprocessing")
            trials += _preprocessing_trials(original, settings, read_again, progress)
        elif max(trial.top1 for trial in trials) < top1 + _CLEAR_GAIN:
            # Classes in another order leave a model partly right, so that is tried even if it works.
            return None
    except RunError:
        # Measuring says why the model does not run.
        return None
    best = max(trials, key=lambda trial: trial.top1 - (_BGR_DOUBT if trial.changes.get("bgr") else 0))
    count = np.count_nonzero(judged.labels != UNLABELLED)
    problem = f"{label}: the float model gets only {top1:.0%} of the labels right on {count} samples"
    if best.top1 < min(enough, top1 + _CLEAR_GAIN):
        text = f"{problem}, and no usual preprocessing helps: check the mean, std and the order of the classes"
        return Finding(Code.PREPROCESSING, text, Subject.samples(label))
    values = {f"data.{key}": value for key, value in best.changes.items() if value != getattr(settings, key)}
    words = ", ".join(f"no {key}" if value is None else f"{key}={str(value).lower()}" for key, value in values.items())
    text = f"{problem}; with {words} it gets {best.top1:.0%}"
    return Finding(Code.PREPROCESSING, text, Subject.samples(label), (Remedy("Use those settings", values),))


def _preprocessing_trials(
    original: Original, settings: DataSettings, read_again: Callable[[DataSettings], Samples], progress: Progress
) -> list[_Trial]:
    """Each usual convention, with every way to count the labels."""
    trials = []
    conventions = [(name, False) for name in CONVENTIONS]
    conventions += [(name, True) for name, convention in CONVENTIONS.items() if not convention.bgr]
    for name, bgr in progress.each(conventions):
        changes = {"preprocessing": name, "mean": None, "std": None, "bgr": bgr}
        try:
            tried = read_again(settings.model_copy(update=changes | {"max_samples": _SAMPLES}))
        except DataError:
            # It is for other channels than the model has.
            continue
        trials += [_Trial(trial.top1, changes | trial.changes) for trial in _label_trials(original, tried, settings)]
    return trials


def _label_trials(original: Original, samples: Samples, settings: DataSettings) -> list[_Trial]:
    """The labels as they are, and then shifted by one and in each other order. Without any to judge by, top-1 is 1."""
    answers = score_original(original, samples).answers
    labels = np.array(answers.labels or [])
    known = labels != UNLABELLED
    if not known.any():
        return [_Trial(1.0, {})]
    picks = np.array(answers.classes)[known]
    by_order = {settings.class_order: labels[known] - settings.label_offset}
    for order in get_args(ClassOrder) if samples.class_spellings else ():
        by_order.setdefault(order, renumbered(labels[known], class_numbers(samples.class_spellings, order)))
    trials = []
    for order, numbers in by_order.items():
        for offset in (settings.label_offset + by for by in (0, 1, -1)):
            top1 = float(np.mean(picks == numbers + offset))
            trials.append(_Trial(top1, {"class_order": order, "label_offset": offset}))
    return trials
