"""Finding a task for each of a model's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qtquant.data import Samples
from qtquant.data.labels import are_numerals
from qtquant.errors import RecipeError
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.importers import Original
from qtquant.recipe.task import TaskSettings
from qtquant.tasks.anomaly import Anomaly
from qtquant.tasks.base import Confidence, Guess, Task
from qtquant.tasks.classification import Classification
from qtquant.tasks.custom import Custom, OwnMetric
from qtquant.tasks.detection import Detection
from qtquant.tasks.embedding import Embedding
from qtquant.tasks.evidence import Evidence
from qtquant.tasks.metrics import TaskKind
from qtquant.tasks.multilabel import MultiLabel
from qtquant.tasks.regression import Regression
from qtquant.tasks.segmentation import Segmentation
from qtquant.tasks.signal import Picture, Waveform
from qtquant.wording import listed, shape_text

# Of two that are as confident, the earlier wins. The last takes any output.
_TASKS: tuple[type[Task[Any]], ...] = (
    Detection,
    Anomaly,
    Segmentation,
    MultiLabel,
    Embedding,
    Classification,
    Picture,
    Regression,
    Waveform,
)
_MOST_OFFERED = 3


@dataclass(frozen=True)
class Job:
    """All that a model does. Each output is in one task, and the main task comes first."""

    tasks: tuple[Task[Any], ...]
    findings: tuple[Finding, ...] = ()


def recognize_job(original: Original, samples: Samples, settings: TaskSettings, metric: OwnMetric | None = None) -> Job:
    """Raises RecipeError if the settings name a task or a head that no output suits."""
    evidence = Evidence.gather(original, samples, settings)
    if metric:
        return Job((Custom.of(metric, evidence),))
    wanted = _wanted_kind(settings)
    guesses = _guesses(evidence, wanted)
    if wanted and guesses[0].task.kind is not wanted:
        raise _unsuited(evidence, wanted)
    # The labels are for one task, and the original's answers stand for them in the others.
    chosen = [guesses[0]]
    if len(guesses[0].task.outputs) < len(evidence.outputs):
        for guess in _guesses(evidence.unlabelled(), wanted) if guesses[0].task.labelled else guesses:
            if all(set(guess.task.outputs).isdisjoint(other.task.outputs) for other in chosen):
                chosen.append(guess)
    findings = [] if wanted else _questions(chosen[0], guesses, evidence)
    if isinstance(main := chosen[0].task, Detection) and not findings and settings.head == "auto":
        text = f"The outputs are read as a detector's, with a {main.head.names[0]} head."
        findings.append(Finding(Code.HEAD_RECOGNIZED, text, Subject.setting("task.head"), severity=Severity.NOTE))
    if not any(guess.task.labelled for guess in chosen):
        findings += _unused_labels(chosen[0].task, evidence)
    findings += _missing_classes(chosen[0].task, samples)
    return Job(tuple(guess.task for guess in chosen), tuple(findings))


def _wanted_kind(settings: TaskSettings) -> TaskKind | None:
    if settings.head != "auto":
        return TaskKind.DETECTION
    if settings.threshold is not None:
        return TaskKind.ANOMALY
    return None if settings.kind == "auto" else TaskKind(settings.kind)


def _guesses(evidence: Evidence, wanted: TaskKind | None) -> list[Guess]:
    """The best first."""

    def rank(guess: Guess) -> tuple[object, ...]:
        task = guess.task
        is_answer = not evidence.outputs[task.outputs[0]].is_state
        return is_answer, task.kind is wanted, guess.confidence, task.labelled, len(task.outputs)

    return sorted((guess for task in _TASKS for guess in task.recognize(evidence)), key=rank, reverse=True)


def _shapes(evidence: Evidence, outputs: Sequence[int] | None = None) -> str:
    chosen = evidence.outputs if outputs is None else [evidence.outputs[index] for index in outputs]
    return listed(shape_text(output.values.shape[1:]) for output in chosen)


def _unsuited(evidence: Evidence, wanted: TaskKind) -> RecipeError:
    settings = evidence.settings
    key, what = ("task.kind", wanted.doer) if settings.head == "auto" else ("task.head", f"a {settings.head} head")
    return RecipeError(
        f"{key}: no output has the form that qtquant knows for {what}; the model gives {_shapes(evidence)}",
        subject=Subject.setting(key),
        remedies=(Remedy("Recognize the task", {"task.kind": "auto", "task.head": "auto", "task.threshold": None}),),
    )


def _questions(main: Guess, guesses: Sequence[Guess], evidence: Evidence) -> list[Finding]:
    """Asks what the model is, unless that is plain."""
    task, subject = main.task, Subject.setting("task.kind")
    if evidence.few.boxes is not None and not task.labelled:
        text = f"the labels are boxes, but no detector head that qtquant knows gives {_shapes(evidence)} values"
        return [Finding(Code.UNKNOWN_TASK, text, Subject.setting("task.head"))]
    if main.confidence is Confidence.SURE:
        return []
    rivals = [guess.task.kind for guess in guesses if not set(guess.task.outputs).isdisjoint(task.outputs)]
    kinds = list(dict.fromkeys(rivals))[:_MOST_OFFERED]
    remedies = tuple(Remedy(f"It is {kind.doer}", {"task.kind": kind.value}) for kind in kinds)
    if main.confidence is Confidence.FALLBACK:
        text = f"what the model's {_shapes(evidence)} values mean is not known, so only their noise is measured"
        return [Finding(Code.UNKNOWN_TASK, text, subject, remedies)]
    what = f"{task.kind.doer} with a {task.head.names[0]} head" if isinstance(task, Detection) else task.kind.doer
    text = f"The model is judged as {what}, which is a guess from its {_shapes(evidence, task.outputs)} values. Is it?"
    return [Finding(Code.UNSURE_TASK, text, subject, remedies, Severity.NOTE)]


def _missing_classes(task: Task[Any], samples: Samples) -> list[Finding]:
    """Names get their numbers by counting, so a class without samples shifts all that come after it."""
    spellings = samples.class_spellings
    if not (isinstance(task, Classification) and task.labelled and spellings) or are_numerals(spellings.values()):
        return []
    if max(spellings) + 1 >= task.classes:
        return []
    text = (
        f"the labels of {samples.description} name {len(spellings)} of the model's {task.classes} classes, so those "
        "after a missing one get the wrong number and name; task.classes lists them all"
    )
    return [Finding(Code.CLASS_ORDER, text, Subject.setting("task.classes"))]


def _unused_labels(task: Task[Any], evidence: Evidence) -> list[Finding]:
    truth = evidence.all.samples.truth
    if truth.masks is not None:
        labels = "masks"
    elif evidence.classes.size > 1:
        labels = "classes"
    elif evidence.values is not None and not evidence.classes.size:
        labels = f"{shape_text(evidence.values.shape[1:] or (1,))} numbers each"
    else:
        return []
    text = (
        f"the labels are {labels}, which do not score {task.kind.doer} that gives {_shapes(evidence, task.outputs)} "
        "values; the original's answers stand for them"
    )
    # These tasks need no labels, so any that come with the samples are likely for something else.
    needs_none = task.kind in (TaskKind.EMBEDDING, TaskKind.SIGNAL)
    severity = Severity.NOTE if needs_none else Severity.WARNING
    return [Finding(Code.UNUSABLE_LABELS, text, Subject.setting("task.kind"), severity=severity)]
