"""A run's verdict and score in a few words, for a headline, a list or a tile."""

from qtquant.findings import MISFED, Code
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade, TaskScore
from qtquant.recipe import Recipe
from qtquant.tasks import Metric
from qtquant.wording import listed
from qtquant.workspace.document import Document

_IN_PERCENT = (Metric.TOP1, Metric.NEIGHBOURS, Metric.R2)


def caveat_of(run: Run, document: Document) -> str:
    """Why its verdict does not apply to what is set now: "other samples", for one. Empty if it does."""
    if run.is_of_earlier_model or run.is_behind_disk:
        return "earlier model"
    if document.is_stale(run):
        return "other samples"
    then, now = run.recipe, document.recipe
    if then is None or not is_for_other_device(run, now):
        return ""
    return "other limits" if (then.target, then.device.board) == (now.target, now.device.board) else "other device"


def is_for_other_device(run: Run, recipe: Recipe) -> bool:
    """Whether its verdict is for another target or other budgets than the recipe's."""
    return run.recipe is not None and (run.recipe.target, run.recipe.device) != (recipe.target, recipe.device)


def headline(run: Run, caveat: str = "") -> str:
    return f"{_headline(run)} ({caveat})" if caveat else _headline(run)


def _headline(run: Run) -> str:
    verdict = run.verdict
    cause = verdict.cause.code if verdict.cause else None
    fits = run.measurement.budgets is not None
    if cause is Code.CANNOT_RUN:
        return "It does not run on the target"
    if cause is Code.DOES_NOT_FIT:
        score = run.measurement.task
        also = ", and no longer does its job" if score and score.grade is Grade.BAD else ""
        return f"It needs too much {listed(_short_memories(run.measurement))}{also}"
    if cause in MISFED:
        return "The samples do not suit the model"
    if verdict.grade is Grade.GOOD:
        good = "It fits, and still does its job" if fits else "It still does its job"
        return f"{good}, {verdict.proviso}" if verdict.proviso else good
    if verdict.grade is Grade.BAD:
        return "It fits, but no longer does its job" if fits else "It no longer does its job"
    if verdict.grade is Grade.UNMEASURED:
        return "It fits; its accuracy is not measured" if fits else "Its accuracy is not measured"
    return "It fits, but its accuracy is in doubt" if fits else "Its accuracy is in doubt"


def tag(run: Run) -> str:
    """Such as "too much RAM" or "−3.5 points"."""
    verdict, score = run.verdict, run.measurement.task
    cause = verdict.cause.code if verdict.cause else None
    if cause is Code.CANNOT_RUN:
        return "does not run"
    if cause is Code.DOES_NOT_FIT:
        first, *other = _short_memories(run.measurement)
        return "too large" if other else f"too much {first}"
    if cause in MISFED:
        return "wrongly fed"
    if verdict.grade is Grade.BAD and score and score.loss:
        return f"{signed(-score.loss)} {'dB' if score.metric.in_decibels else 'points'}"
    return verdict.grade.value


def _short_memories(measurement: Measurement) -> list[str]:
    footprint, budgets = measurement.footprint, measurement.budgets
    assert footprint is not None
    assert budgets is not None
    uses = (("flash", footprint.flash, budgets.flash), ("RAM", footprint.ram, budgets.ram))
    return [name for name, size, most in uses if most is not None and size > most]


def score_title(score: TaskScore) -> str:
    """Without labels, a classifier's score is how often it agrees with the original."""
    return "Agreement" if score.metric is Metric.TOP1 and not score.labelled else score.metric.title


def same_score(measurement: Measurement, score: TaskScore) -> TaskScore | None:
    """Another model's score at the same task."""
    twins = (own for own in measurement.scores if (own.metric, own.outputs) == (score.metric, score.outputs))
    return next(twins, None)


def points_text(score: TaskScore, value: float | None) -> str:
    if value is None:
        return "–"
    unit = " dB" if score.metric.in_decibels else "%" if score.metric in _IN_PERCENT else ""
    return f"{value:z.1f}{unit}".replace("-", "−")


def signed(points: float) -> str:
    return f"{points:+.1f}".replace("-", "−") if round(points, 1) else "0.0"


def flash_bytes(measurement: Measurement) -> int:
    return measurement.footprint.flash if measurement.footprint else measurement.bytes


def ram_bytes(measurement: Measurement) -> int | None:
    return measurement.footprint.ram if measurement.footprint else measurement.peak_activation_bytes
