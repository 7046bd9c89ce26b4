"""With labels, the original's own score tells whether it is fed properly, and which other way is best."""

from typing import NamedTuple, get_args

import numpy as np

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED, class_numbers, renumbered
from qtquant.findings import Finding
from qtquant.measure.diagnosis.case import Case, Changes
from qtquant.measure.interval import Interval, paired_spread
from qtquant.recipe.data import ClassOrder
from qtquant.tasks import Classification, Items, TaskKind

_SAMPLES = 64
# A picture with boxes or a mask has many labels, and takes long to run.
_PICTURES = 16
# A poor score is taken again on this many times as many.
_SECOND_LOOK = 8
# Among this many classes, a few right answers already rule out chance.
_MANY_CLASSES, _GLANCE = 50, 6
# Other settings must win this share of the points that are left, unless they make the model work outright.
_CLEAR_GAIN = 0.2
# Swapped colours still leave a model mostly right, so they must do better by this many points to be believed.
_BGR_DOUBT = 5.0
_HINTS = {
    TaskKind.CLASSIFICATION: "the order of the classes",
    TaskKind.DETECTION: "task.classes",
    TaskKind.SEGMENTATION: "the masks' classes",
    TaskKind.ANOMALY: "which samples are the normal ones",
}


class _Trial(NamedTuple):
    score: float
    changes: Changes


def diagnose_by_labels(case: Case) -> Finding | None:
    task, working = case.task, case.task.working_score
    if working is None:
        return None
    has_many_classes = isinstance(task, Classification) and task.classes >= _MANY_CLASSES
    if has_many_classes and _trials(case, case.samples.at_most(_GLANCE))[0].score >= 50:
        return None
    count = _PICTURES if task.kind in (TaskKind.DETECTION, TaskKind.SEGMENTATION) else _SAMPLES
    judged = case.samples.at_most(count)
    trials = _trials(case, judged)
    score = trials[0].score
    if np.isnan(score):
        return None
    is_poor = score < working and _is_surely_under(working, case, case.samples.at_most(_SECOND_LOOK * count))
    if score < working or case.is_off_scale(judged):
        for changes, samples in case.alternatives(count, swap_colours=True):
            trials += [_Trial(trial.score, changes | trial.changes) for trial in _trials(case, samples)]
    if score < working and task.kind is TaskKind.DETECTION:
        offsets = [{"label_offset": case.settings.label_offset + by} for by in (1, -1)]
        trials += [_Trial(_score(case, case.changed(offset, count)), offset) for offset in offsets]

    best = max(trials, key=lambda trial: trial.score - (_BGR_DOUBT if trial.changes.get("bgr") else 0))
    name, samples_judged = task.metric.name_in_text, len(Items(judged))
    problem = f"the original's {name} is only {score:.0f} on {samples_judged} samples"
    clearly_better = max(score + _CLEAR_GAIN * (100 - max(score, 0)), score + 2 * _BGR_DOUBT, working / 2)
    if best.score >= clearly_better or (is_poor and score + _BGR_DOUBT < working <= best.score):
        return case.finding(problem, best.changes, f"it is {best.score:.0f}")
    if is_poor:
        hint = _HINTS.get(task.kind, "the labels' units")
        return case.finding(f"{problem}, and no usual preprocessing helps: check the mean, the std and {hint}")
    return None


def _is_surely_under(level: float, case: Case, samples: Samples) -> bool:
    """A modest model falls under any level by chance on a few samples."""
    task, outputs = case.task, case.outputs(samples)
    marks = task.mark(outputs, outputs, Items(samples))
    interval = Interval(len(marks), paired_spread(task.scorer(marks), None, len(marks)), 0.0)
    return task.score(marks) + interval.margin < level


def _score(case: Case, samples: Samples) -> float:
    outputs = case.outputs(samples)
    return case.task.score(case.task.mark(outputs, outputs, Items(samples)))


def _trials(case: Case, samples: Samples) -> list[_Trial]:
    """The labels as they are. For a classifier, then shifted by one and in each other order, which costs no run."""
    task, settings, labels = case.task, case.settings, Items(samples).classes
    if not isinstance(task, Classification) or labels is None or (labels == UNLABELLED).all():
        return [_Trial(_score(case, samples), {})]
    known = labels != UNLABELLED
    picks = task.picks(case.outputs(samples))[known, 0]
    by_order = {settings.class_order: labels[known] - settings.label_offset}
    for order in get_args(ClassOrder) if samples.class_spellings else ():
        by_order.setdefault(order, renumbered(labels[known], class_numbers(samples.class_spellings, order)))
    trials = []
    for order, numbers in by_order.items():
        for offset in (settings.label_offset + by for by in (0, 1, -1)):
            top1 = 100 * float(np.mean(picks == numbers + offset))
            trials.append(_Trial(top1, {"class_order": order, "label_offset": offset}))
    return trials
