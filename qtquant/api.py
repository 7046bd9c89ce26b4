"""The functions that `qtquant` offers to programs. They work in the caller's process."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from qtquant.data import DataSource
from qtquant.errors import ModelError, RecipeError
from qtquant.export.schema import Figures, FindingEntry
from qtquant.files import write_atomically
from qtquant.findings import Code, Finding
from qtquant.graph import Model
from qtquant.importers import Source
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from qtquant.tasks import OwnMetric

ModelLike: TypeAlias = Source | Model | bytes | str | PathLike[str]


class Result:
    """A converted model."""

    def __init__(self, run: Run, recipe: Recipe, source: Source) -> None:
        self._run, self._source = run, source
        self.recipe = recipe
        self.content = run.file.content
        self.figures = Figures.of(run.measurement, run.verdict, recipe)
        self.verdict = self.figures.verdict
        self.findings = tuple(FindingEntry.of(finding, recipe) for finding in run.findings)
        self.warnings = tuple(FindingEntry.of(finding, recipe) for finding in run.pass_findings)

    @property
    def model(self) -> Model:
        return self._run.model

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the `.tflite` atomically, and never over the source model."""
        write_atomically(Path(path), self.content, self._source.files)


def load(path: str | PathLike[str], *, allow_code: bool = False) -> Source:
    """Opens an `.onnx`, `.tflite`, `.keras`, `.h5` or SavedModel. `allow_code` lets Keras layers run their own."""
    return Session.open(Path(path), allow_code=allow_code).source


def convert(
    model: ModelLike,
    recipe: Recipe | Mapping[str, Any] | str = "int8",
    data: DataSource | None = None,
    *,
    evaluation: DataSource | None = None,
    metric: OwnMetric | None = None,
) -> Result:
    """Runs a recipe, a preset by name, or `int8` with some keys changed. `data` calibrates; `evaluation` measures.

    `metric(outputs, labels)` is a score of your own, in which higher is better, to judge the result by.
    """
    if isinstance(recipe, str):
        recipe = Recipe.preset(recipe)
    elif not isinstance(recipe, Recipe):
        recipe = Recipe().with_values(recipe)
    given = {Role.CALIBRATION: data, Role.EVALUATION: evaluation}
    samples = {role: values for role, values in given.items() if values is not None}
    session = Session(_as_source(model, recipe), recipe, samples, metric=metric)
    for role in samples:
        _warn(session.sample_findings(role))
    return Result(session.convert(), recipe, session.source)


def compare(
    models: Sequence[ModelLike | Result],
    data: DataSource,
    recipe: Recipe | None = None,
    *,
    metric: OwnMetric | None = None,
) -> list[Figures]:
    """Measures each model against the first. Of the recipe, only `data`, `task`, `device` and `target` count."""
    if not models:
        raise RecipeError("compare needs at least one model")
    recipe = recipe or Recipe()
    original, *others = (_as_source(model, recipe) for model in models)
    comparison = Session(original, recipe, {Role.EVALUATION: data}, metric=metric).compare(others)
    _warn(comparison.findings)
    judged = zip(comparison.measurements, comparison.verdicts, strict=True)
    return [Figures.of(measurement, verdict, recipe) for measurement, verdict in judged]


def _as_source(model: ModelLike | Result, recipe: Recipe) -> Source:
    match model:
        case Source():
            return model
        case Result():
            return Source(model._run.file.model, content=model._run.file.stored)
        case Model():
            return Source(model)
        case bytes():
            return Source.of_bytes(model)
        case str() | PathLike():
            return Session.open(Path(model), recipe).source
    raise ModelError(f"a {type(model).__name__} is no path or opened model; save it, and pass the file's path")


def _warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        # What the model's task may be is no doubt about the samples, and the verdict names it.
        if finding.code not in (Code.HEAD_RECOGNIZED, Code.UNSURE_TASK, Code.UNKNOWN_TASK):
            warnings.warn(finding.text, stacklevel=3)
