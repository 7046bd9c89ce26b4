"""One sentence and a grade: does the file still do its job, and if not, why, and what is to be done."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qtquant.findings import Code, Finding, Remedy, Severity, Subject, SubjectKind
from qtquant.measure.causes import explain_loss
from qtquant.measure.measurement import Measurement
from qtquant.measure.task_score import Grade, TaskScore
from qtquant.recipe import Recipe
from qtquant.recipe.support import Shortfall
from qtquant.tasks import Metric, TaskKind
from qtquant.wording import counted, listed, size_text

_SAMPLES = Subject(SubjectKind.SAMPLES)
# Nobody gathers more than this many times the samples that they have.
_MOST_FACTOR = 30
# With a margin this wide, a score that lies near a level does so by chance.
_WIDE_MARGIN = 5.0
_OWN_CODES = (Code.CANNOT_RUN, Code.DOES_NOT_FIT, Code.ACCURACY_LOST, Code.UNSETTLED)
# By task, what samples must show for there to be a score.
_NEEDED = {
    TaskKind.DETECTION: "show objects that the original finds",
    TaskKind.ANOMALY: "are both normal and anomalous",
    TaskKind.SIGNAL: "are not silent",
}


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    # What follows the grade.
    body: str
    # What keeps it from being good, with the remedies. None where nothing does, or nothing was measured.
    cause: Finding | None = None
    # What the grade depends on, such as "if it is a detector".
    proviso: str = ""

    @property
    def text(self) -> str:
        return f"{self.grade.title}{', ' if self.proviso else ': '}{self.after_grade}"

    @property
    def after_grade(self) -> str:
        return f"{self.proviso}: {self.body}" if self.proviso else self.body

    @property
    def own_finding(self) -> Finding | None:
        """The cause, if it says no more than the sentence does."""
        is_own = self.cause and self.cause.code in _OWN_CODES
        return self.cause if is_own else None


class _Obstacle(NamedTuple):
    # Follows "because" or "but".
    reason: str
    # In the imperative.
    advice: str
    finding: Finding

    def verdict(self, grade: Grade, opening: str = "") -> Verdict:
        return Verdict(grade, f"{opening}{self.reason}; {self.advice}.", self.finding)


def judge(
    measurement: Measurement, original: Measurement, findings: Sequence[Finding], recipe: Recipe | None
) -> Verdict:
    """`findings` are all that were made of the file and the samples. Another tool's file has no `recipe`."""
    flash = measurement.footprint.flash if measurement.footprint else measurement.bytes
    compiled = " once compiled" if flash != measurement.bytes else ""
    size = f"{size_text(flash)}{compiled} instead of {size_text(original.bytes)}"
    if measurement.budgets:
        size += f", which fits {measurement.budgets.device}"
    if obstacle := _does_not_run(measurement, findings, recipe) or _does_not_fit(measurement, recipe):
        return obstacle.verdict(Grade.BAD)
    score = measurement.task
    if score is None:
        return _unmeasured(measurement, findings, size)
    figures = f"{score_text(score)}, in {size}"
    doubt = _doubt(findings)
    if score.grade is Grade.BAD:
        # On samples that do not suit the model, the loss says little of the recipe.
        if doubt and doubt.finding.code is Code.PREPROCESSING:
            return doubt.verdict(Grade.BAD, f"{figures}, and ")
        return _loss(score, measurement, findings, recipe).verdict(Grade.BAD, f"{figures}, because ")
    if doubt:
        return doubt.verdict(Grade.DOUBTFUL, f"{figures}, but ")
    if score.grade is not Grade.GOOD:
        return _unsettled(score, measurement, findings, recipe).verdict(Grade.DOUBTFUL, f"{figures}, but ")
    proviso = f"if it is {measurement.scores[0].kind.doer}" if _first(findings, Code.UNSURE_TASK) else ""
    return Verdict(Grade.GOOD, f"{figures}.", proviso=proviso)


def judge_original(original: Measurement, findings: Sequence[Finding]) -> Verdict:
    """It loses nothing, so only its fit and its samples can be in doubt."""
    if obstacle := _does_not_fit(original, recipe=None):
        return obstacle.verdict(Grade.BAD)
    score, size = original.task, size_text(original.bytes)
    if original.budgets:
        size += f", which fits {original.budgets.device}"
    if score is None:
        return Verdict(Grade.UNMEASURED, f"the original, in {size}.")
    figures = f"the original, in {size}"
    if score.labelled and score.result is not None:
        figures = f"the original has {score.metric.name_in_text} {_points(score, score.result)}, in {size}"
    if misfed := _first(findings, Code.PREPROCESSING):
        return _misfed(misfed).verdict(Grade.DOUBTFUL, f"{figures}, but ")
    return Verdict(Grade.GOOD, f"{figures}.")


def score_text(score: TaskScore) -> str:
    """Such as "mAP50 49.1, against 49.9 (−0.8 ± 1.6)"."""
    name = score.metric.name_in_text
    where = f" at {listed(map(repr, score.outputs))}" if score.outputs else ""
    if score.result is None:
        return f"no {name}{where}"
    result, margin = _points(score, score.result), _number(score, score.margin)
    if score.original is not None and (score.labelled or score.kind is TaskKind.CUSTOM):
        change = _number(score, score.result - score.original, sign="+")
        return f"{name} {result}{where}, against {_points(score, score.original)} ({change} ± {margin})"
    if score.metric is Metric.TOP1:
        return f"{result}% (± {margin}) of the answers{where} are the original's"
    if score.metric is Metric.NEIGHBOURS:
        return f"{result}% (± {margin}) of the nearest neighbours{where} are the original's"
    return f"{name} {result} (± {margin}){where} against the original's answers"


def _points(score: TaskScore, value: float) -> str:
    number = _number(score, value)
    if score.metric.in_decibels:
        return f"{number} dB"
    return f"{number}%" if score.metric is Metric.R2 else number


def _number(score: TaskScore, value: float, sign: str = "") -> str:
    """With one decimal, or with more for a user's own score on a small scale."""
    decimals = 1
    if score.kind is TaskKind.CUSTOM and score.original:
        decimals = min(max(2 - math.floor(math.log10(abs(score.original))), 1), 6)
    rounded = round(value, decimals)
    if rounded == 0:
        # Neither "−0.0" nor "+0.0".
        return f"{0:.{decimals}f}"
    return f"{rounded:{sign},.{decimals}f}".replace("-", "−")


def _first(findings: Sequence[Finding], code: Code) -> Finding | None:
    return next((finding for finding in findings if finding.code is code), None)


def _does_not_run(measurement: Measurement, findings: Sequence[Finding], recipe: Recipe | None) -> _Obstacle | None:
    lacking = [name for name, shortfall in measurement.shortfalls.items() if shortfall is Shortfall.LACKING]
    on_litert = () if recipe and recipe.device.targets else (Remedy("Convert it for LiteRT", {"target": "litert"}),)
    if lacking:
        reason = f"the target has no kernel for {listed(map(repr, lacking), 3)}"
        advice = f"replace {'that layer' if len(lacking) == 1 else 'those layers'}, or choose another target"
        return _Obstacle(reason, advice, Finding(Code.CANNOT_RUN, reason, Subject.layers(lacking), on_litert))
    if failure := _first(findings, Code.RUN_FAILED):
        reason = f"it does not run on the target ({failure.text})"
        advice = "replace what fails, or choose another target"
        return _Obstacle(reason, advice, Finding(Code.CANNOT_RUN, reason, failure.subject, on_litert))
    return None


def _does_not_fit(measurement: Measurement, recipe: Recipe | None) -> _Obstacle | None:
    finding = _first(measurement.findings, Code.DOES_NOT_FIT)
    if finding is None:
        return None
    advice = "tune it to the device" if recipe else "tune the original to the device"
    return _Obstacle(finding.text, _as_advice(finding.remedies[0]) if finding.remedies else advice, finding)


def _as_advice(remedy: Remedy) -> str:
    return remedy.title[0].lower() + remedy.title[1:]


def _unmeasured(measurement: Measurement, findings: Sequence[Finding], size: str) -> Verdict:
    takes = f"it takes {size}"
    if measurement.samples:
        text = f"{takes}, but was saved without a score at its task; run it again."
        return Verdict(Grade.DOUBTFUL, text)
    not_run = _first(findings, Code.NOT_RUN)
    if not_run and measurement.samples_id:
        return Verdict(Grade.UNMEASURED, f"{takes}; {not_run.text}.")
    return Verdict(Grade.UNMEASURED, f"{takes}; give samples to see whether it still does its job.")


def _misfed(finding: Finding) -> _Obstacle:
    advice = (
        _as_advice(finding.remedies[0])
        if finding.remedies
        else "check the preprocessing, the labels and the classes' order"
    )
    return _Obstacle("the samples do not seem to suit the model", advice, finding)


def _doubt(findings: Sequence[Finding]) -> _Obstacle | None:
    """What makes the figures say too little, however well they look."""
    if finding := _first(findings, Code.PREPROCESSING) or _first(findings, Code.INPUT_RANGE):
        return _misfed(finding)
    if finding := _first(findings, Code.OTHER_PREPROCESSING):
        return _Obstacle("it was made for other preprocessing", "run it again", finding)
    if finding := _first(findings, Code.FIT_UNKNOWN):
        return _Obstacle("it is not known whether it fits", "see the findings for why", finding)
    if finding := _first(findings, Code.UNKNOWN_TASK):
        return _Obstacle("its task is not known", "set task.kind, or give a metric of your own", finding)
    if finding := _first(findings, Code.MEASURED_ON_CALIBRATION):
        advice = "keep some back with data.holdout, or give others to measure on"
        if not finding.remedies:
            advice = "measure on samples that did not calibrate it"
        return _Obstacle("on samples that calibrated it", advice, finding)
    return None


def _loss(score: TaskScore, measurement: Measurement, findings: Sequence[Finding], recipe: Recipe | None) -> _Obstacle:
    remedies: tuple[Remedy, ...] = ()
    if recipe is None:
        reason, advice = "of how it was converted", "convert the original here, on real samples"
    elif _first(findings, Code.RANDOM_SAMPLES):
        reason, advice = "it was calibrated on random numbers", "give real calibration samples"
    elif _first(findings, Code.NARROW_CALIBRATION):
        reason = "it clips values that the calibration samples never reached"
        advice = "calibrate on samples like those that it will get"
    elif _first(findings, Code.FLOAT_MISMATCH):
        reason, advice = "it differs from the source even in float", "report that as a bug"
    else:
        reason, advice, remedies = explain_loss(recipe, findings, may_widen=measurement.has_ram_to_double)
        if _first(findings, Code.UNCOMPENSATED):
            advice += ", or give calibration samples"
    text = f"{score_text(score)}, because {reason}"
    return _Obstacle(reason, advice, Finding(Code.ACCURACY_LOST, text, remedies=remedies))


def _unsettled(
    score: TaskScore, measurement: Measurement, findings: Sequence[Finding], recipe: Recipe | None
) -> _Obstacle:
    remedies: tuple[Remedy, ...] = ()
    if score.result is None:
        reason = "the samples hold nothing to score"
        advice = f"measure on samples that {_NEEDED.get(score.kind, 'differ from each other')}"
    elif not score.falls_short:
        more = score.samples_to_settle
        reason = f"{counted(score.interval.samples, 'sample')} cannot rule out a larger loss"
        advice = f"about {_roughly(more)} more may settle it" if more else "only far more would settle it"
    else:
        reason, way_to_settle = _near_bad(score) if score.result < score.levels.bad else _between_levels(score)
        loss = _loss(score, measurement, findings, recipe)
        advice, remedies = f"{way_to_settle}, or {loss.advice}", loss.finding.remedies
    finding = Finding(Code.UNSETTLED, f"{reason}; {advice}", _SAMPLES, remedies, Severity.NOTE)
    return _Obstacle(reason, advice, finding)


def _near_bad(score: TaskScore) -> tuple[str, str]:
    """For a score that only its margin keeps from being bad: why it is unsettled, and what would settle it."""
    samples, more = score.interval.samples, score.samples_to_settle
    reason = f"{counted(samples, 'sample')} cannot tell whether that loss is real"
    if more and more <= _MOST_FACTOR * samples:
        return reason, f"add about {_roughly(more)} more to settle it"
    if score.margin >= _WIDE_MARGIN:
        return reason, "add far more"
    advice = "raise task.tolerance if that will do" if score.labelled else "give labels to settle it"
    return "the loss lies at about what is tolerated", advice


def _between_levels(score: TaskScore) -> tuple[str, str]:
    """For a score without labels that is neither good nor bad: why it is unsettled, and what would settle it."""
    reason = f"good starts at {_points(score, score.levels.good)}"
    if score.kind in (TaskKind.EMBEDDING, TaskKind.SIGNAL):
        return reason, "set task.good_above and task.bad_below to what your use needs"
    return f"{reason}, and changed answers may be as right as before", "give labels to settle it"


def _roughly(count: int) -> str:
    """Rounded up to two digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return f"{math.ceil(count / step) * step:,}"
