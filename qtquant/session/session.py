"""All that can be done with a source, its recipe and its samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.data import DataSource, Samples, random_samples
from qtquant.findings import Code, Finding
from qtquant.formats.tflite.metadata import takes_other_pixels
from qtquant.importers import Source, open_source
from qtquant.importers.base import ImportOptions
from qtquant.measure.exam import Exam
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade
from qtquant.passes.pipeline import run_pipeline
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.search.limits import Limits, limits_text
from qtquant.search.sensitivity import Sensitivity, sensitivities
from qtquant.search.tune import check_tunable, tune
from qtquant.session import caveats
from qtquant.session.advice import preset_advice
from qtquant.session.comparing import Comparison, adopt, compare
from qtquant.session.inputs import SessionInputs
from qtquant.session.runs import Detail, measure_again, measure_conversion
from qtquant.session.samples import Role
from qtquant.tasks.usage import Usage, read_classes, task_by_form


class Session(SessionInputs):
    @classmethod
    def open(
        cls,
        path: Path,
        recipe: Recipe | None = None,
        data: Mapping[Role, DataSource] | None = None,
        *,
        allow_code: bool = False,
        progress: Progress = SILENT,
    ) -> Session:
        recipe = recipe or Recipe()
        source = open_source(path, ImportOptions.of(recipe.data, allow_code=allow_code), progress)
        return cls(source, recipe, data or {}, progress)

    def open_other(self, path: Path, *, allow_code: bool = False) -> Source:
        """A model to set beside the source."""
        return open_source(path, ImportOptions.of(self.recipe.data, allow_code=allow_code), self.progress)

    def convert(self, detail: Detail = Detail.FILE) -> Run:
        source, input_findings = self._prepare()
        recipe, samples = self.honoured_recipe, self._calibration(source)
        conversion = run_pipeline(source, recipe, samples, progress=self.progress, cache=self.caches.steps)
        if not any(finding.code is Code.RANDOM_SAMPLES for finding in conversion.findings):
            input_findings += caveats.of_calibration(samples)
        input_findings += caveats.of_padding(conversion.float_model, self.samples(self.steering_role))
        run = measure_conversion(self, self.recipe.title, source, conversion, input_findings, detail)
        if run.verdict.grade is Grade.GOOD:
            return run
        return replace(run, input_findings=(*run.input_findings, *preset_advice(source.model, self.recipe)))

    def tune(self, limits: Limits, detail: Detail = Detail.FIGURES) -> Run:
        check_tunable(self.recipe, limits)
        samples = self.required_samples(Role.CALIBRATION)
        source, input_findings = self._prepare()
        exam = Exam(source.original, samples, self.job(Role.CALIBRATION), self.recipe.task)
        tuned = tune(source, self.honoured_recipe, exam, limits, self.progress, self.caches.steps)
        title = f"tuned to {limits_text(limits) or self.recipe.device.name}"
        judging = replace(self, recipe=self.recipe.with_values({"task": tuned.conversion.recipe.to_dict()["task"]}))
        return measure_conversion(judging, title, source, tuned.conversion, [*input_findings, *tuned.findings], detail)

    def adopt(self, other: Source) -> Run:
        """A file that another tool made, as a run whose layers are matched to ours."""
        return adopt(self, other)

    def measure_again(self, run: Run) -> Run:
        """On this session's samples, read at the run's own input shapes."""
        return measure_again(self, run)

    def compare(self, others: Sequence[Source]) -> Comparison:
        """Measures the source, and each other file against it, on the evaluation samples."""
        return compare(self, others)

    def rank_layers(self, run: Run) -> dict[str, Sensitivity]:
        """For each layer, the task's score and the noise when it alone is quantized."""
        own = self.at_shapes_of(run)
        samples, job = own.required_samples(self.steering_role), own.job(self.steering_role, by_import=True)
        self.progress.begin("Rank the layers")
        return sensitivities(run.float_model, run.by_layer, samples, job, self.progress)

    def usage(self, run: Run) -> Usage:
        """What a caller of the run's file must know. It is by the preprocessing that the run was made for."""
        own = self.at_shapes_of(run)
        if run.recipe:
            # The run's tokenizer may have moved since, and usage does not depend on it.
            tokenizer = self.recipe.data.tokenizer or run.recipe.data.tokenizer
            values = {"data": run.recipe.to_dict()["data"], "data.tokenizer": tokenizer}
            own = replace(own, recipe=own.recipe.with_values(values))
        samples, model = own.samples(own.steering_role), own.laid_out.model
        names = samples.class_names if samples else read_classes(own.recipe.task.classes, model=self.source.path)
        # Labels tell best how a detector's outputs are to be read, and the measuring samples often have some.
        tasks = own.job(own.measuring_role).tasks if samples else ()
        task = tasks[0] if tasks else task_by_form(model, own.recipe.task, names)
        usage = Usage.of(model, own.recipe.data, samples, task, names)
        return usage.of_pixels() if takes_other_pixels(run.file.model, model) else usage

    def _prepare(self) -> tuple[Source, list[Finding]]:
        """The source to convert, and what was found of the inputs. Bad samples or a bad board end the work here."""
        self.recipe.device.check_board()
        findings = list(self.sample_findings(Role.CALIBRATION))
        if Role.EVALUATION in self.data:
            self.job(Role.EVALUATION)
        source = self.traced()
        return source, [*source.findings, *findings, *caveats.of_source(self.source), *caveats.of_device(self.recipe)]

    def _calibration(self, source: Source) -> Samples | None:
        samples, settings = self.samples(Role.CALIBRATION), self.recipe.data
        if samples is None and settings.random:
            return random_samples(source.model, settings, settings.random)
        return samples
