"""A set of samples with the model's job on them: what every file is scored by, beside the original."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qtquant.backends.choice import runs_on_micro
from qtquant.backends.padding import Padding, without_padding
from qtquant.data import Samples
from qtquant.errors import ModelError, RecipeError
from qtquant.findings import Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.graph.transformers import attentions_of
from qtquant.importers import Original
from qtquant.measure.interval import Interval, paired_spread
from qtquant.measure.noise import EXACT_DB, decibels, energies
from qtquant.measure.outputs import AlignedFile
from qtquant.measure.scores import Answers, Scores
from qtquant.measure.sizes import graph_at
from qtquant.measure.task_score import ClassScore, Levels, TaskScore
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.recipe.task import TaskSettings
from qtquant.tasks import Classification, Items, Job, Metric, Task
from qtquant.wording import shape_text


@dataclass
class _Marks:
    """What one model did on the samples."""

    by_task: list[list[Any]]
    # Of the classifier, if there is one.
    classes: list[int] = field(default_factory=list)
    # For each chunk: outputs × (signal, error) × samples.
    energies: list[Array] = field(default_factory=list)


class Exam:
    def __init__(self, original: Original, samples: Samples, job: Job, settings: TaskSettings) -> None:
        self.original, self.samples, self.job, self._settings = original, samples, job, settings
        classifiers = (task for task in job.tasks if isinstance(task, Classification) and len(task.outputs) == 1)
        self._classifier = next(classifiers, None)
        self._original_marks: _Marks | None = None

    def on(self, samples: Samples) -> "Exam":
        """The same job, on some of the samples."""
        return Exam(self.original, samples, self.job, self._settings)

    def score_original(self, progress: Progress = SILENT) -> Scores:
        marked = self._originals(progress)
        scores = tuple(self._score(index, marked, is_original=True) for index in range(len(self.job.tasks)))
        return Scores(scores, self._answers(marked, [EXACT_DB] * len(self.samples)), [])

    def score_file(self, file: TfliteFile, progress: Progress = SILENT) -> Scores:
        self._originals(progress)
        aligned = AlignedFile(file, self.original.model, progress)
        marked = self._mark(aligned.outputs, progress, large=runs_on_micro(file))
        by_output = np.concatenate(marked.energies, axis=2)
        by_sample = [decibels(*pair) for pair in by_output.sum(0).T]
        scores = tuple(self._score(index, marked, is_original=False) for index in range(len(self.job.tasks)))
        return Scores(scores, self._answers(marked, by_sample), [decibels(*pair) for pair in by_output.sum(2)])

    def _originals(self, progress: Progress = SILENT) -> _Marks:
        if self._original_marks is None:
            self._original_marks = self._mark(None, progress)
        return self._original_marks

    def _mark(self, run: Callable[[Samples], list[Array]] | None, progress: Progress, *, large: bool = False) -> _Marks:
        """Without a way to run a file, the original is marked."""
        marked, done = _Marks([[] for _ in self.job.tasks]), 0
        for chunk in self.samples.chunks(large=large):
            progress.advance(done, len(self.samples))
            counted = self._padding.at_outputs(chunk)
            items, batches = Items(chunk, counted), without_padding(self.original.outputs(chunk), counted)
            actual = expected = items.split(batches)
            if run:
                results = without_padding(_in_shapes_of(batches, run(chunk)), counted)
                marked.energies.append(np.array(list(map(energies, batches, results))))
                actual = items.split(results)
            for task, marks in zip(self.job.tasks, marked.by_task, strict=True):
                if run or _has_own_score(task):
                    marks += task.mark(actual, expected, items)
            if self._classifier:
                marked.classes += self._classifier.picks(actual)[self._classifier.counted(items)].tolist()
            done += len(chunk)
        return marked

    @cached_property
    def _padding(self) -> Padding:
        model, graph = self.original.model, self.original.model.main
        if any(attention.masks for attention in attentions_of(graph)):
            graph = graph_at(model, [self.samples.shapes[name] for name in graph.inputs]) or graph
        return Padding(model.with_graph(0, graph))

    def _answers(self, marked: _Marks, sqnr_db: list[float]) -> Answers:
        if self._classifier is None:
            return Answers(sqnr_db, None, None, None, self._sample_scores(marked))
        labels = Items(self.samples).classes if self._classifier.labelled and self._classifier.steps == 1 else None
        known = None if labels is None else labels.tolist()
        return Answers(sqnr_db, marked.classes, self._originals().classes, known, self._sample_scores(marked))

    def _sample_scores(self, marked: _Marks) -> list[float | None] | None:
        task = self.job.tasks[0] if self.job.tasks else None
        if task is None or not task.scores_one_sample or len(marked.by_task[0]) != len(self.samples):
            return None
        return [_known(task.score([mark])) for mark in marked.by_task[0]]

    def _score(self, index: int, marked: _Marks, *, is_original: bool) -> TaskScore:
        task, marks, originals = self.job.tasks[index], marked.by_task[index], self._originals().by_task[index]
        perfect = None if task.metric.in_decibels else 100.0
        original = _known(task.score(originals)) if _has_own_score(task) else perfect
        result = original if is_original else _known(task.score(marks))
        interval = Interval(len(marks), 0.0, 0.0)
        if result is not None and not is_original:
            against = task.scorer(originals) if _has_own_score(task) else None
            interval = Interval(len(marks), paired_spread(task.scorer(marks), against, len(marks)), task.grain(marks))
        figures: dict[Metric, float] = {}
        if result is not None and marks:
            others = {metric: value for metric, value in task.other_figures(marks).items() if math.isfinite(value)}
            figures = {task.metric: result, **others}
        # The names are those of the labels, which a further task does not share.
        class_names = self.samples.class_names if index == 0 or task.labelled else {}
        return TaskScore(
            kind=task.kind,
            metric=task.metric,
            outputs=self._output_names(task),
            labelled=task.labelled,
            original=original,
            result=result,
            interval=interval,
            levels=self._levels(task, original, result),
            figures=figures,
            by_class=_class_scores(task, originals, marks, class_names),
        )

    def _levels(self, task: Task[Any], original: float | None, result: float | None) -> Levels:
        settings = self._settings
        takes_thresholds = task is self.job.tasks[0] and (not task.labelled or original is None)
        if takes_thresholds and settings.good_above is not None and settings.bad_below is not None:
            return Levels.between(settings.good_above, settings.bad_below)
        if task.thresholds and not task.labelled:
            return Levels.between(*task.thresholds)
        if original is None and result is not None:
            raise RecipeError(
                f"the original's {task.metric.name_in_text} is not finite, so no loss can be taken; "
                "set task.good_above and task.bad_below",
                subject=Subject.setting("task.good_above"),
            )
        return Levels.within(settings.tolerance, original or 0.0)

    def _output_names(self, task: Task[Any]) -> tuple[str, ...]:
        if len(self.job.tasks) == 1:
            return ()
        return tuple(self.original.model.output_name(index) for index in task.outputs)


def _has_own_score(task: Task[Any]) -> bool:
    """Whether the original's score must be taken. Against its own answers, it is perfect."""
    return task.labelled or task.thresholds is None


def _known(score: float) -> float | None:
    return score if math.isfinite(score) else None


def _in_shapes_of(expected: Sequence[Array], actual: Sequence[Array]) -> list[Array]:
    for ours, theirs in zip(expected, actual, strict=True):
        if ours.size != theirs.size:
            shapes = f"{shape_text(ours.shape[1:])} and {shape_text(theirs.shape[1:])}"
            raise ModelError(f"the model's outputs differ in shape from the original's: {shapes}")
    return [theirs.reshape(ours.shape) for ours, theirs in zip(expected, actual, strict=True)]


def _class_scores(
    task: Task[Any], originals: Sequence[Any], marks: Sequence[Any], names: Mapping[int, str]
) -> tuple[ClassScore, ...]:
    before, after = (task.by_class(side) if side else {} for side in (originals, marks))
    return tuple(
        ClassScore(names.get(index, str(index)), before.get(index), after.get(index))
        for index in sorted({*before, *after})
    )
