"""With labels, the original's own score tells whether it is fed properly, and which other way is best."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED, class_numbers, renumbered
from qtquant.findings import Finding
from qtquant.measure.diagnosis.case import Case, Changes
from qtquant.measure.interval import Interval, paired_spread
from qtquant.recipe.data import ClassOrder
from qtquant.tasks import Classification, Items, TaskKind
from qtquant.tasks.detection import Detection

_SAMPLES = 64
# A picture with boxes or a mask has many labels, and takes long to run.
_PICTURES = 16
# A poor score is taken again on this many times as many.
_SECOND_LOOK = 8
# And a gain for a model that works, on this many times as many.
_CONFIRMING = 4
# From this score on, no other scale or colour order is tried.
_BEYOND_DOUBT = 80
# A detector confuses far fewer of the objects that it finds.
_MISNAMED = 0.4
# Among this many classes, a few right answers already rule out chance.
_MANY_CLASSES, _GLANCE = 50, 6
# Other settings must win this share of the points that are left, unless they make the model work outright.
_CLEAR_GAIN = 0.2
# Swapped colours still leave a model mostly right, so they must do better by this many points to be believed.
_BGR_DOUBT = 5.0
# Points that are not worth a second look, or a change of how images are fitted.
_SMALL_GAIN = 3.0
_PLACING_TASKS = (TaskKind.DETECTION, TaskKind.SEGMENTATION)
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
    count = _PICTURES if task.kind in _PLACING_TASKS else _SAMPLES
    judged = case.samples.at_most(count)
    trials = _trials(case, judged)
    score = trials[0].score
    if np.isnan(score):
        return None
    is_poor = score < working and _is_surely_under(working, case, case.samples.at_most(_SECOND_LOOK * count))
    is_suspect = score < working or case.is_off_scale(judged)
    # Swapped colours or a near miss in scale leave a model half working.
    if is_suspect or (score < _BEYOND_DOUBT and case.takes_one_image):
        trials += _with_other_pixels(case, judged, even_off_scale=is_suspect)
    is_misnamed = isinstance(task, Detection) and task.share_misnamed(case.outputs(judged), Items(judged)) > _MISNAMED
    if isinstance(task, Detection) and (score < working or is_misnamed):
        offsets = [{"label_offset": case.settings.label_offset + by} for by in (1, -1)]
        trials += [_Trial(_score(case, case.changed(offset, count)), offset) for offset in offsets]
    best = max(trials, key=_merit)
    if task.kind in _PLACING_TASKS and best.score + _BGR_DOUBT < 100:
        best = max([best, *_resized(case, best, count)], key=_merit)
    if not is_suspect and best.score > score + _SMALL_GAIN:
        # So few samples, tried in so many ways, give a gain by chance too.
        judged, other = case.samples.at_most(_CONFIRMING * count), case.changed(best.changes, _CONFIRMING * count)
        score, best = _score(case, judged), best._replace(score=_score(case, other))

    name = task.metric.name_in_text
    problem = f"the original's {name} is only {score:.0f} on {len(Items(judged))} samples"
    if _is_clearly_better(best.score, score, working) or (is_poor and score + _BGR_DOUBT < working <= best.score):
        return case.finding(problem, best.changes, f"it is {best.score:.0f}")
    if is_misnamed:
        return case.finding(f"{problem}: it finds the objects, but gives many another class; check task.classes")
    if is_poor:
        hint = _HINTS.get(task.kind, "the labels' units")
        feeding = "the tokenizer" if case.samples.source_texts else "the mean, the std"
        return case.finding(f"{problem}, and no usual preprocessing helps: check {feeding} and {hint}")
    return None


def _merit(trial: _Trial) -> float:
    return trial.score - _BGR_DOUBT * bool(trial.changes.get("bgr")) - _SMALL_GAIN * ("resize" in trial.changes)


def _with_other_pixels(case: Case, judged: Samples, *, even_off_scale: bool) -> Iterator[_Trial]:
    for changes, samples in case.alternatives(len(judged), swap_colours=True):
        if even_off_scale or not (case.is_off_scale(samples) or _are_alike(samples, judged)):
            yield from (_Trial(trial.score, changes | trial.changes) for trial in _trials(case, samples))


def _is_clearly_better(other: float, score: float, working: float) -> bool:
    return other >= max(score + _CLEAR_GAIN * (100 - max(score, 0)), score + 2 * _BGR_DOUBT, working / 2)


def _are_alike(one: Samples, other: Samples) -> bool:
    return np.array_equal(one.checksums, other.checksums)


def _resized(case: Case, best: _Trial, count: int) -> Iterator[_Trial]:
    """The best trial again, with the images fitted in each other way that keeps all of them in view."""
    seen = [case.changed(best.changes, count)]
    for resize in ("stretch", "letterbox", "letterbox-centre"):
        changes = best.changes | {"resize": resize}
        samples = case.changed(changes, count)
        if not any(_are_alike(samples, other) for other in seen):
            seen.append(samples)
            yield _Trial(_score(case, samples), changes)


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
