"""A source with its recipe and samples, and all that can be done with them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from qtquant.backends.choice import backend_for
from qtquant.data import DataSource, Samples, random_samples
from qtquant.data.shapes import is_channels_first
from qtquant.errors import DataError, ModelError
from qtquant.findings import Code, Finding
from qtquant.formats.tflite.metadata import takes_other_pixels
from qtquant.importers import Original, Source, open_source
from qtquant.importers.base import ImportOptions
from qtquant.measure.diagnosis import unlike_ranges
from qtquant.measure.exam import Exam
from qtquant.measure.layers import static_figures, with_instructions
from qtquant.measure.measurement import Measurement, describe, with_peak_at
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.measure.task_score import Grade
from qtquant.measure.verdict import Verdict, judge, judge_original
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.identifiers import Stage
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import WeightSizes, product_of
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.task import TaskSettings
from qtquant.search.limits import Limits, limits_text
from qtquant.search.sensitivity import Sensitivity, sensitivities
from qtquant.search.tune import check_tunable, tune
from qtquant.session import caveats
from qtquant.session.advice import preset_advice
from qtquant.session.measuring import Measuring, OriginalCache
from qtquant.session.outside import under_our_names
from qtquant.session.roles import Roles
from qtquant.session.samples import Role, SampleCache, path_of
from qtquant.session.shapes import with_shapes_of, with_shapes_of_model
from qtquant.session.tracing import TraceCache
from qtquant.tasks import Job, OwnMetric
from qtquant.tasks.usage import Usage, read_classes, task_by_form

_log = logging.getLogger(__name__)
# So many samples have been run already, to recognize the task.
_GLANCE = 16
# Where those leave open whether the file is ruined, it is measured on this many.
_SECOND_LOOK = 128


class Detail(Enum):
    """How much is measured of a result. It never changes the result."""

    # Only the file is wanted. Without evaluation samples, a few calibration samples show whether it is ruined.
    FILE = auto()
    # Without evaluation samples, all the calibration samples measure it.
    FIGURES = auto()
    # Each layer is measured too.
    LAYERS = auto()


@dataclass(frozen=True)
class Comparison:
    # The original's, and then each other file's.
    measurements: list[Measurement]
    verdicts: list[Verdict]
    samples: Samples
    # Of the samples and the original. Each measurement has its own.
    findings: tuple[Finding, ...]


@dataclass
class Caches:
    """They only save time. Sessions that `replace` makes from one another share them."""

    samples: SampleCache = field(default_factory=SampleCache)
    traces: TraceCache = field(default_factory=TraceCache)
    steps: StepCache = field(default_factory=StepCache)
    original: OriginalCache = field(default_factory=OriginalCache)


@dataclass(frozen=True, eq=False)
class Session:
    source: Source
    recipe: Recipe = field(default_factory=Recipe)
    data: Mapping[Role, DataSource] = field(default_factory=dict)
    progress: Progress = SILENT
    caches: Caches = field(default_factory=Caches)
    # It takes the place of every task's own score.
    metric: OwnMetric | None = None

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

    @cached_property
    def laid_out(self) -> Source:
        """The source, with its inputs in the recipe's layout. Samples are read against this."""
        return self.caches.traces.laid_out(self.source, self.recipe.data, self.progress)

    @property
    def runnable(self) -> Source:
        """That, with a graph that runs on the samples. A conversion may need yet another import."""
        return self._traced() if self.laid_out.unsettled else self.laid_out

    @cached_property
    def _roles(self) -> Roles:
        return Roles(lambda: self.laid_out, self.recipe, self.data, self.caches.samples, self.progress)

    def samples(self, role: Role) -> Samples | None:
        return self._roles.samples(role)

    def required_samples(self, role: Role) -> Samples:
        return self._roles.required(role)

    def sample_findings(self, role: Role) -> tuple[Finding, ...]:
        """Those of held-out samples are with the set that they came from."""
        if role not in self.data:
            return ()
        return self._roles.whole(role).findings(self.runnable.original, self.recipe.task, self.progress)

    def job(self, role: Role, *, by_import: bool = False) -> Job:
        """What the model does, as the role's samples and their labels show it. `by_import` loads no framework."""
        source = self.runnable
        original = Original(source.model, lambda: source.file, None) if by_import else source.original
        # The calibration samples' job steers a search, so those that are held out have no say in it.
        part = self.samples(role) if role is Role.CALIBRATION else None
        return self._roles.whole(role).job(original, self.recipe.task, self.metric, part)

    @property
    def measuring_role(self) -> Role:
        return Role.EVALUATION if self._roles.has(Role.EVALUATION) else Role.CALIBRATION

    def measuring_id(self, samples: Samples) -> str:
        """Equal for figures that may stand side by side: of the same samples, judged in the same way."""
        task = self.recipe.task
        return samples.source_id if task == TaskSettings() else f"{samples.source_id} {task.model_dump_json()}"

    @property
    def steering_role(self) -> Role:
        """For what leads to a change of the recipe or ends up in a file: calibration, if there are such samples."""
        return Role.CALIBRATION if Role.CALIBRATION in self.data else Role.EVALUATION

    @property
    def _honoured(self) -> Recipe:
        """The recipe that a run records. It says what was held out, so the same samples give its bytes again."""
        if self._roles.holdout == self.recipe.data.holdout:
            return self.recipe
        return self.recipe.with_values({"data.holdout": 0.0})

    def convert(self, detail: Detail = Detail.FILE) -> Run:
        source, input_findings = self._prepare()
        samples = self._calibration(source)
        conversion = run_pipeline(source, self._honoured, samples, progress=self.progress, cache=self.caches.steps)
        if not any(finding.code is Code.RANDOM_SAMPLES for finding in conversion.findings):
            input_findings += caveats.of_calibration(samples)
        input_findings += caveats.of_padding(conversion.float_model, self.samples(self.steering_role))
        run = self._measure_conversion(self.recipe.title, source, conversion, input_findings, detail)
        if run.verdict.grade is Grade.GOOD:
            return run
        return replace(run, input_findings=(*run.input_findings, *preset_advice(source.model, self.recipe)))

    def tune(self, limits: Limits, detail: Detail = Detail.FIGURES) -> Run:
        check_tunable(self.recipe, limits)
        samples = self.required_samples(Role.CALIBRATION)
        source, input_findings = self._prepare()
        exam = Exam(source.original, samples, self.job(Role.CALIBRATION), self.recipe.task)
        tuned = tune(source, self._honoured, exam, limits, self.progress, self.caches.steps)
        title = f"tuned to {limits_text(limits) or self.recipe.device.name}"
        judging = replace(self, recipe=self.recipe.with_values({"task": tuned.conversion.recipe.to_dict()["task"]}))
        return judging._measure_conversion(title, source, tuned.conversion, [*input_findings, *tuned.findings], detail)

    def adopt(self, other: Source) -> Run:
        """A file that another tool made, as a run whose layers are matched to ours."""
        source, measuring = self._traced(), self.samples(self.measuring_role)
        fusing = [pass_ for pass_ in PASSES if pass_.stage <= Stage.FUSE]
        float_model = run_pipeline(source, Recipe(data=self.recipe.data), measuring, passes=fusing).model
        file = under_our_names(self._fitted(other, measuring).file, float_model.main)
        unmeasured = describe(file, self.recipe.profile)
        run = Run(
            title=other.name,
            file=file,
            model=file.model,
            float_model=float_model,
            measurement=unmeasured,
            original=unmeasured,
            layers=tuple(static_figures(float_model, file.model, None)),
        )
        try:
            return self._measured(run, source)
        except ModelError as error:
            raise ModelError(f"{other.name}: {error}", error.details) from error

    def measure_again(self, run: Run) -> Run:
        """On this session's samples, read at the run's own input shapes."""
        samples = self.samples(self.measuring_role)
        notes = caveats.of_stand_in(self.source)
        try:
            if run.is_of_earlier_model:
                raise ModelError("the model that it was made from is gone")
            own = self.at_shapes_of(run)
            run = own._measured(run, own._traced())
            notes += caveats.of_shapes(own.samples(self.measuring_role), samples)
        except (DataError, ModelError) as error:
            # Images can be read at any size, and arrays only at their own.
            run = run.unmeasured(Finding(Code.NOT_RUN, f"not measured on these samples: {error}"))
        if run.recipe and samples:
            notes += caveats.of_preprocessing(run.recipe.data, self.recipe.data)
        # They are the same samples as the other runs', whatever shape they were read at.
        measurement = replace(run.measurement, samples_id=self.measuring_id(samples) if samples else "")
        return replace(run, measurement=measurement, measuring_findings=(*run.measuring_findings, *notes))

    def at_shapes_of(self, run: Run) -> Session:
        """A session whose samples fit the run's file, even if `data.shapes` or `data.layout` has changed since."""
        recipe = with_shapes_of(run, self.recipe, self.source.interface)
        return self if recipe is self.recipe else replace(self, recipe=recipe)

    def compare(self, others: Sequence[Source]) -> Comparison:
        """Measures the source, and each other file against it, on the evaluation samples."""
        return self._at_size_of(others)._compare(others)

    def _at_size_of(self, others: Sequence[Source]) -> Session:
        """Images and text can be read at any size, so where the source's is open, the first file with one decides."""
        path = path_of(self.data[Role.EVALUATION]) if Role.EVALUATION in self.data else None
        takes_any_size = self.recipe.data.tokenizer or (path and path.is_dir())
        if takes_any_size and not self.recipe.data.shapes:
            for other in others:
                recipe = with_shapes_of_model(other.model, self.recipe, self.laid_out.interface)
                if recipe is not self.recipe:
                    return replace(self, recipe=recipe)
        return self

    def _compare(self, others: Sequence[Source]) -> Comparison:
        self.recipe.device.check_board()
        samples = self.required_samples(Role.EVALUATION)
        source = self._traced()
        measuring = self._measuring(source, samples)
        original, measurements = measuring.of_original(), []
        for other in others:
            try:
                measurements.append(measuring.of_file(self._fitted(other, samples).file, other.name))
            except ModelError as error:
                measured_on = f", on {samples.description}" if open_inputs(source.model.main) else ""
                raise ModelError(f"{other.name}: {error}{measured_on}", error.details) from error
        findings = (*measuring.findings, *source.original.findings)
        verdicts = [judge(one, original, [*findings, *one.findings], recipe=None) for one in measurements]
        return Comparison([original, *measurements], [judge_original(original, findings), *verdicts], samples, findings)

    def _fitted(self, other: Source, samples: Samples | None) -> Source:
        """Another model, imported again if it needs the source's layout or the samples' sizes to stand beside it."""
        recipe, traces = self.recipe, self.caches.traces
        if any(is_channels_first(port.tensor.shape) for port in self.laid_out.model.ports):
            recipe = recipe.with_values({"data.layout": "source"})
        other = traces.laid_out(other, recipe.data, self.progress)
        return traces.traced_for(other, recipe, samples, self.progress) if other.unsettled else other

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

    def _traced(self) -> Source:
        samples = self.samples(self.steering_role)
        return self.caches.traces.traced_for(self.laid_out, self.recipe, samples, self.progress)

    def _prepare(self) -> tuple[Source, list[Finding]]:
        """The source to convert, and what was found of the inputs. Bad samples or a bad board end the work here."""
        self.recipe.device.check_board()
        findings = list(self.sample_findings(Role.CALIBRATION))
        if Role.EVALUATION in self.data:
            self.job(Role.EVALUATION)
        source = self._traced()
        return source, [*source.findings, *findings, *caveats.of_source(self.source)]

    def _calibration(self, source: Source) -> Samples | None:
        samples, settings = self.samples(Role.CALIBRATION), self.recipe.data
        if samples is None and settings.random:
            return random_samples(source.model, settings, settings.random)
        return samples

    def _measure_conversion(
        self, title: str, source: Source, conversion: Conversion, input_findings: Sequence[Finding], detail: Detail
    ) -> Run:
        file, float_model, target = conversion.file, conversion.float_model, self.recipe.profile
        calibration, layers = self.samples(Role.CALIBRATION), []
        if detail is Detail.LAYERS:
            by_layer = (conversion.untiled_file or file).model
            layers = static_figures(float_model, by_layer, product_of(conversion.steps, WeightSizes))
            layers = with_instructions(layers, backend_for(target).instructions_by_node(file.model))
        run = Run(
            title=title,
            file=file,
            untiled=conversion.untiled_file,
            model=conversion.untiled_model,
            float_model=float_model,
            measurement=describe(file, target),
            original=describe(source.file, target),
            layers=tuple(layers),
            recipe=conversion.recipe,
            records=conversion.steps,
            input_findings=tuple(input_findings),
            measuring_findings=source.original.findings,
            calibration_checksums=tuple(calibration.checksums.tolist()) if calibration else (),
        )
        is_glance = detail is Detail.FILE and self.measuring_role is Role.CALIBRATION
        run = self._glanced(run, source) if is_glance else self._measured(run, source)
        if (is_glance or not self.data) and not open_inputs(file.model.main):
            # The original's peak is to be set beside the result's, so it is taken at the result's shapes.
            shapes = [file.model.main.tensors[name].shape for name in file.model.main.inputs]
            run = replace(run, original=with_peak_at(run.original, source.file.model, shapes))
        for finding in run.findings:
            _log.info("Finding %s: %s", finding.code.value, finding.text)
        return run

    def _measured(self, run: Run, source: Source) -> Run:
        measuring = self._measuring(source, self.samples(self.measuring_role))
        return self._with_caveats(measuring.of_run(run), measuring)

    def _glanced(self, run: Run, source: Source) -> Run:
        """Scored on a few calibration samples, to catch a ruined file. Only a device's backend takes other figures."""
        samples = self.samples(Role.CALIBRATION)
        sizes_models = backend_for(self.recipe.profile).sizes_models or self.recipe.device.has_budgets
        if samples is None:
            return self._measured(run, source) if sizes_models else run
        for count in (_GLANCE, _SECOND_LOOK):
            measuring = self._measuring(source, samples.at_most(count).as_part_of(samples))
            scored = measuring.of_run(run) if sizes_models else measuring.scores_of(run)
            if len(samples) <= count or not any(score.may_be_ruined for score in scored.measurement.scores):
                break
        return self._with_caveats(scored, measuring)

    def _measuring(self, source: Source, samples: Samples | None) -> Measuring:
        exam, findings = None, self.sample_findings(Role.EVALUATION)
        if samples:
            exam = self._exam(source, samples, self.measuring_role)
            findings += exam.job.findings
        caches = self.caches
        return Measuring(source, exam, self.recipe, findings, caches.original, caches.steps.memo, self.progress)

    def _exam(self, source: Source, samples: Samples, role: Role) -> Exam:
        cache = self.caches.original
        of_samples = samples.fingerprint, dict(samples.shapes), dict(samples.class_names), samples.description
        key = source.id, source.original.findings, of_samples, self.recipe.task, self.metric
        if cache.exam is None or cache.exam[0] != key:
            cache.exam = key, Exam(source.original, samples, self.job(role), self.recipe.task)
        return cache.exam[1]

    def _with_caveats(self, run: Run, measuring: Measuring) -> Run:
        """With what is to be said of its measuring samples beside its calibration samples."""
        samples = measuring.samples
        if samples is None:
            return run
        findings = list(run.measuring_findings)
        if run.recipe:
            # Other preprocessing gives the same samples other checksums, so those of today count too.
            calibration = self._roles.calibration_under(run.recipe.data.holdout)
            checksums = [*run.calibration_checksums, *(calibration.checksums.tolist() if calibration else ())]
            is_alone = Role.EVALUATION not in self.data
            findings += caveats.of_overlap(samples, checksums, can_hold_out=is_alone and not run.recipe.data.holdout)
            if calibration and not is_alone:
                clips = run.recipe.quantize.mode == "integer"
                findings += unlike_ranges(calibration, samples, clips=clips)
        measurement = replace(run.measurement, samples_id=self.measuring_id(samples))
        return replace(
            run, measurement=measurement, measuring_findings=tuple(findings), measured_on=samples.description
        )
