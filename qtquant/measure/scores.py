"""How closely a file follows the original on the samples, and how well each does its task."""

from dataclasses import dataclass

import numpy as np

from qtquant.backends.choice import runs_on_micro
from qtquant.data import Samples
from qtquant.errors import ModelError
from qtquant.formats.tflite import TfliteFile
from qtquant.importers import Original
from qtquant.measure.noise import EXACT_DB, decibels, energies
from qtquant.measure.outputs import AlignedFile
from qtquant.progress import SILENT, Progress
from qtquant.tasks import Task, recognize_task
from qtquant.wording import shape_text


@dataclass(frozen=True)
class Answers:
    """How a model did on each sample."""

    sqnr_db: list[float]
    # For a classifier, a class for each sample; several where one run takes several.
    classes: list[int] | None
    original_classes: list[int] | None
    labels: list[int] | None


@dataclass(frozen=True)
class Scores:
    task: Task
    answers: Answers
    # Over all samples. Empty for the original, which has nothing to differ from.
    output_sqnr_db: list[float]

    @property
    def sqnr_db(self) -> float:
        """The mean over the outputs."""
        return float(np.mean(self.output_sqnr_db))

    @property
    def top1(self) -> float | None:
        return self._score(self.answers.classes, self.answers.labels)

    @property
    def original_top1(self) -> float | None:
        return self._score(self.answers.original_classes, self.answers.labels)

    @property
    def agreement(self) -> float | None:
        return self._score(self.answers.classes, self.answers.original_classes)

    def _score(self, answers: list[int] | None, truth: list[int] | None) -> float | None:
        return self.task.score(answers, truth) if answers and truth else None


def score_file(file: TfliteFile, original: Original, samples: Samples, progress: Progress = SILENT) -> Scores:
    task = recognize_task(original.model, labelled=samples.labels is not None)
    aligned = AlignedFile(file, original.model, progress)
    # By chunk: (outputs, signal and error, samples).
    chunk_energies = []
    classes: list[int] = []
    original_classes: list[int] = []
    done = 0
    for chunk in samples.chunks(large=runs_on_micro(file)):
        progress.advance(done, len(samples))
        expected, actual = original.outputs(chunk), aligned.outputs(chunk)
        for ours, theirs in zip(expected, actual, strict=True):
            if ours.size != theirs.size:
                shapes = f"{shape_text(ours.shape[1:])} and {shape_text(theirs.shape[1:])}"
                raise ModelError(f"the model's outputs differ in shape from the original's: {shapes}")
        chunk_energies.append(np.array(list(map(energies, expected, actual))))
        classes += task.decode(actual)
        original_classes += task.decode(expected)
        done += len(chunk)
    by_output = np.concatenate(chunk_energies, axis=2)
    by_sample = [decibels(*pair) for pair in by_output.sum(0).T]
    answers = Answers(by_sample, classes or None, original_classes or None, _labels(samples, len(classes)))
    return Scores(task, answers, [decibels(*pair) for pair in by_output.sum(2)])


def score_original(original: Original, samples: Samples, progress: Progress = SILENT) -> Scores:
    task = recognize_task(original.model, labelled=samples.labels is not None)
    classes: list[int] = []
    for chunk in progress.each(list(samples.chunks())):
        classes += task.decode(original.outputs(chunk))
    answers = Answers([EXACT_DB] * len(samples), classes or None, classes or None, _labels(samples, len(classes)))
    return Scores(task, answers, [])


def _labels(samples: Samples, answers: int) -> list[int] | None:
    """The labels, if there is one for each answer."""
    if samples.labels is None or samples.labels.size != answers:
        return None
    return list(map(int, samples.labels.ravel()))
