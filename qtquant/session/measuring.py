"""Taking a run's figures on one set of samples."""

from dataclasses import dataclass, replace

from qtquant.data import Samples
from qtquant.errors import RunError
from qtquant.findings import Finding, distinct
from qtquant.formats.tflite import TfliteFile
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.measure.fit import with_fit, with_remedies
from qtquant.measure.layers import with_activation_errors
from qtquant.measure.measurement import (
    Measurement,
    measure_file,
    measure_original,
    with_file_scores,
    with_original_scores,
)
from qtquant.measure.run import Run
from qtquant.passes.memo import Memo
from qtquant.progress import Progress
from qtquant.recipe import Recipe


@dataclass
class OriginalCache:
    """The original's last exam and measurement, each with all that it depends on."""

    exam: tuple[object, Exam] | None = None
    measurement: tuple[object, Measurement] | None = None


@dataclass(frozen=True)
class Measuring:
    source: Source
    # None without samples.
    exam: Exam | None
    recipe: Recipe
    # Of the samples and the task.
    findings: tuple[Finding, ...]
    cache: OriginalCache
    memo: Memo
    progress: Progress

    @property
    def samples(self) -> Samples | None:
        return self.exam.samples if self.exam else None

    def of_original(self) -> Measurement:
        source = self.source
        key = source.id, source.original.findings, self.exam, self.recipe.data.shapes, self.recipe.profile
        if self.cache.measurement is None or self.cache.measurement[0] != key:
            self.progress.begin("Measure the original")
            self.cache.measurement = key, measure_original(source, self.exam, self.recipe, self.progress)
        return with_fit(self.cache.measurement[1], self.recipe)

    def of_file(self, file: TfliteFile, name: str, recipe: Recipe | None = None) -> Measurement:
        """`recipe` is the file's own, if it has one."""
        self.progress.begin(f"Measure {name}")
        recipe = recipe or self.recipe
        return with_fit(measure_file(file, self.source.original, self.exam, recipe, self.progress), recipe)

    def of_run(self, run: Run) -> Run:
        """The run with all figures that depend on the samples, and the findings that go with them."""
        original, measurement = self.of_original(), self.of_file(run.file, run.name, run.recipe)
        if run.recipe:
            measurement = with_remedies(measurement, run.by_layer, run.recipe, self.progress)
        layers = [layer.without_errors() for layer in run.layers]
        if layers and self.samples:
            self.progress.begin("Compare layers")
            layers = with_activation_errors(
                layers, run.float_model, run.by_layer, self.samples, self.progress, self.memo
            )
        return self._with(replace(run, layers=tuple(layers)), measurement, original)

    def scores_of(self, run: Run) -> Run:
        """As `of_run`, without timing anything."""
        assert self.exam is not None
        self.progress.begin(f"Measure {run.name}")
        try:
            original = with_original_scores(run.original, self.exam, self.progress)
            measurement = with_file_scores(run.measurement, run.file, self.exam, self.progress)
        except RunError:
            # The last pass has said why it does not run.
            return run
        return self._with(run, measurement, original)

    def _with(self, run: Run, measurement: Measurement, original: Measurement) -> Run:
        findings = distinct([*self.findings, *self.source.original.findings])
        return replace(run, measurement=measurement, original=original, measuring_findings=findings)
