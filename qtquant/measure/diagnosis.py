"""Noticing that the float model itself does badly on the samples, and finding the preprocessing that it wants."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qtquant.data import DataSource, Samples, load_samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError, RunError
from qtquant.graph import Model
from qtquant.measure.outputs import class_count, classes_of, outputs_by_batch
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import CONVENTIONS, DataSettings

_SAMPLES, _GLANCE, _MANY_CLASSES = 64, 6, 50
# A model that works covers at least this much of the way from chance to all right.
_WORKING = 0.35


@dataclass(frozen=True)
class Advice:
    text: str
    # The recipe's values that would mend it, by dotted key; empty if none was found.
    values: dict[str, Any]


def _top1_by_offset(model: Model, samples: Samples) -> dict[int, float]:
    picks = np.concatenate([classes_of(outputs[0]) for outputs in outputs_by_batch(model, model, samples)])
    labels = np.ravel(samples.labels if samples.labels is not None else [])
    known = labels != UNLABELLED
    return (
        {offset: float(np.mean(picks[known] == labels[known] + offset)) for offset in (0, 1, -1)}
        if known.any()
        else {0: 1.0}
    )


def diagnose(
    model: Model,
    samples: Samples,
    data: DataSource,
    settings: DataSettings,
    measuring: bool,
    progress: Progress = SILENT,
) -> Advice | None:
    classes = class_count(model, True)
    if samples.labels is None or not classes or len(np.unique(samples.labels)) < 2:
        return None
    enough = 1 / classes + _WORKING * (1 - 1 / classes)
    try:
        # Among many classes, a few right answers already rule out chance.
        if classes >= _MANY_CLASSES and _top1_by_offset(model, samples.at_most(_GLANCE))[0] >= 0.5:
            return None
        scores = _top1_by_offset(model, samples.at_most(_SAMPLES))
    except RunError:
        return None
    if scores[0] >= enough:
        return None
    progress.begin("Try other preprocessing")
    found: list[tuple[float, dict[str, Any]]] = [
        (top1, {"label_offset": settings.label_offset + shift}) for shift, top1 in scores.items()
    ]
    for name, bgr in progress.each(
        [(name, bgr) for bgr in (False, True) for name in CONVENTIONS if not (bgr and CONVENTIONS[name].bgr)]
    ):
        changes = {"preprocessing": name, "mean": None, "std": None, "bgr": bgr}
        try:
            trial = load_samples(
                data, model, settings.model_copy(update=changes | {"max_samples": _SAMPLES}), measuring=measuring
            )
        except DataError:
            continue
        found += [
            (top1, changes | {"label_offset": settings.label_offset + shift})
            for shift, top1 in _top1_by_offset(model, trial).items()
        ]
    # Swapped colours still leave a model mostly right, so they must do clearly better to be believed.
    best, changes = max(found, key=lambda pair: pair[0] - 0.05 * bool(pair[1].get("bgr")))
    problem = f"the float model gets only {scores[0]:.0%} of the labels right on {min(len(samples), _SAMPLES)} samples"
    if best < min(enough, scores[0] + 0.25):
        return Advice(
            f"{problem}, and no usual preprocessing helps: check the mean, std and the order of the classes", {}
        )
    values = {f"data.{key}": value for key, value in changes.items() if value != getattr(settings, key)}
    words = ", ".join(f"no {key}" if value is None else f"{key}={str(value).lower()}" for key, value in values.items())
    return Advice(f"{problem}; with {words} it gets {best:.0%}", values)
