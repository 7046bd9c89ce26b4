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
from qtquant.data.feed import ShapeMismatch
from qtquant.data.shapes import is_channels_first
from qtquant.errors import DataError, ModelError
from qtquant.findings import Code, Finding, distinct
from qtquant.importers import Source, open_source
from qtquant.importers.base import ImportOptions
from qtquant.measure.layers import static_figures, with_activation_errors
from qtquant.measure.measurement import Measurement, describe, measure_file, measure_original, with_peak_at
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.identifiers import Stage
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import WeightSizes, product_of
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.search.budget import Budget
from qtquant.search.sensitivity import sensitivities
from qtquant.search.tune import tune
from qtquant.session import caveats
from qtquant.session.outside import under_our_names
from qtquant.session.samples import Role, SampleCache, SampleSet, path_of
from qtquant.session.shapes import with_shapes_of, with_shapes_of_model, with_shapes_of_samples
from qtquant.session.tracing import TraceCache

_log = logging.getLogger(__name__)


class Detail(Enum):
    """How much is measured of a result. It never changes the result."""

    # Only the file is wanted. It is measured if there are evaluation samples, or its target has figures of its own.
    FILE = auto()
    # Without evaluation samples, the calibration samples measure it.
    FIGURES = auto()
    # Each layer is measured too.
    LAYERS = auto()


@dataclass(frozen=True)
class Comparison:
    # The original's, and then each other file's.
    measurements: list[Measurement]
    samples: Samples
    # Of the samples and the original. Each measurement has its own.
    findings: tuple[Finding, ...]


@dataclass
class Caches:
    """They only save time. Sessions that `replace` makes from one another share them."""

    samples: SampleCache = field(default_factory=SampleCache)
    traces: TraceCache = field(default_factory=TraceCache)
    steps: StepCache = field(default_factory=StepCache)
    # The last measurement of the original, with all that it depends on.
    original: tuple[object, Measurement] | None = None


@dataclass(frozen=True, eq=False)
class Session:
    source: Source
    recipe: Recipe = field(default_factory=Recipe)
    data: Mapping[Role, DataSource] = field(default_factory=dict)
    progress: Progress = SILENT
    caches: Caches = field(default_factory=Caches)
    # Looking for changes in a large folder takes time, so one session reads each set once.
    _sets: dict[Role, SampleSet] = field(default_factory=dict, init=False)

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

    def samples(self, role: Role) -> Samples | None:
        return self._sample_set(role).samples if role in self.data else None

    def required_samples(self, role: Role) -> Samples:
        if role not in self.data:
            raise DataError(f"this needs {role.value} samples, and there are none", code=Code.NO_SAMPLES)
        return self._sample_set(role).samples

    def sample_findings(self, role: Role) -> tuple[Finding, ...]:
        return self._sample_set(role).findings(self.progress) if role in self.data else ()

    def _sample_set(self, role: Role) -> SampleSet:
        if role not in self._sets:
            settings = self._evaluation_settings() if role is Role.EVALUATION else self.recipe.data
            try:
                self._sets[role] = self.caches.samples.read(
                    self.laid_out, self.data[role], role, settings, self.progress
                )
            except ShapeMismatch as error:
                if settings == self.recipe.data:
                    raise
                calibration = path_of(self.data[Role.CALIBRATION]) or "the calibration samples"
                raise DataError(f"{error}; the result takes its sizes from {calibration}") from error
        return self._sets[role]

    def _evaluation_settings(self) -> DataSettings:
        """The calibration samples settle the result's open sizes, so the evaluation samples are read at those."""
        if Role.CALIBRATION not in self.data or not open_inputs(self.laid_out.interface.main):
            return self.recipe.data
        try:
            calibration = self.required_samples(Role.CALIBRATION)
        except DataError:
            # Whatever needs those samples says what is wrong with them.
            return self.recipe.data
        return with_shapes_of_samples(calibration, self.recipe.data, self.laid_out.interface)

    @property
    def measuring_role(self) -> Role:
        return Role.EVALUATION if Role.EVALUATION in self.data else Role.CALIBRATION

    @property
    def steering_role(self) -> Role:
        """For what leads to a change of the recipe or ends up in a file: calibration, if there are such samples."""
        return Role.CALIBRATION if Role.CALIBRATION in self.data else Role.EVALUATION

    def convert(self, detail: Detail = Detail.FILE) -> Run:
        source, input_findings = self._prepare()
        samples = self._calibration(source)
        conversion = run_pipeline(source, self.recipe, samples, progress=self.progress, cache=self.caches.steps)
        if not any(finding.code is Code.RANDOM_SAMPLES for finding in conversion.findings):
            input_findings += caveats.of_calibration(samples)
        return self._measure_conversion(self.recipe.title, source, conversion, input_findings, detail)

    def tune(self, budget: Budget, detail: Detail = Detail.FIGURES) -> Run:
        samples = self.required_samples(Role.CALIBRATION)
        source, input_findings = self._prepare()
        conversion = tune(source, self.recipe, samples, budget, self.progress, self.caches.steps)
        title = f"tuned to {budget.text(budget.value)}"
        return self._measure_conversion(title, source, conversion, input_findings, detail)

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
            return self._measured(run, source, measuring)
        except ModelError as error:
            raise ModelError(f"{other.name}: {error}", error.details) from error

    def measure_again(self, run: Run) -> Run:
        """On this session's samples, read at the run's own input shapes."""
        samples = self.samples(self.measuring_role)
        notes = caveats.of_stand_in(self.source)
        try:
            if any(finding.code is Code.OTHER_MODEL for finding in run.findings):
                raise ModelError("the model that it was made from is gone")
            own = self.at_shapes_of(run)
            own_samples = own.samples(self.measuring_role)
            run = own._measured(run, own._traced(), own_samples)
            notes += caveats.of_shapes(own_samples, samples)
        except (DataError, ModelError) as error:
            # Images can be read at any size, and arrays only at their own.
            run = run.unmeasured(Finding(Code.NOT_RUN, f"not measured on these samples: {error}"))
        if run.recipe and samples:
            notes += caveats.of_preprocessing(run.recipe.data, self.recipe.data)
        # They are the same samples as the other runs', whatever shape they were read at.
        measurement = replace(run.measurement, samples_id=samples.source_id if samples else "")
        return replace(run, measurement=measurement, measuring_findings=(*run.measuring_findings, *notes))

    def at_shapes_of(self, run: Run) -> Session:
        """A session whose samples fit the run's file, even if `data.shapes` or `data.layout` has changed since."""
        recipe = with_shapes_of(run, self.recipe, self.source.interface)
        return self if recipe is self.recipe else replace(self, recipe=recipe)

    def compare(self, others: Sequence[Source]) -> Comparison:
        """Measures the source, and each other file against it, on the evaluation samples."""
        return self._at_image_size_of(others)._compare(others)

    def _at_image_size_of(self, others: Sequence[Source]) -> Session:
        """Images can be read at any size, so where the source's is open, the first file that has one decides."""
        path = path_of(self.data[Role.EVALUATION]) if Role.EVALUATION in self.data else None
        if path and path.is_dir() and not self.recipe.data.shapes:
            for other in others:
                recipe = with_shapes_of_model(other.model, self.recipe, self.laid_out.interface)
                if recipe is not self.recipe:
                    return replace(self, recipe=recipe)
        return self

    def _compare(self, others: Sequence[Source]) -> Comparison:
        samples = self.required_samples(Role.EVALUATION)
        findings = self.sample_findings(Role.EVALUATION)
        source = self._traced()
        measurements = [self._measure_original(source, samples)]
        for other in others:
            self.progress.begin(f"Measure {other.name}")
            try:
                file = self._fitted(other, samples).file
                measurements.append(measure_file(file, source.original, samples, self.recipe, self.progress))
            except ModelError as error:
                measured_on = f", on {samples.description}" if open_inputs(source.model.main) else ""
                raise ModelError(f"{other.name}: {error}{measured_on}", error.details) from error
        return Comparison(measurements, samples, (*findings, *source.original.findings))

    def _fitted(self, other: Source, samples: Samples | None) -> Source:
        """Another model, imported again if it needs the source's layout or the samples' sizes to stand beside it."""
        recipe, traces = self.recipe, self.caches.traces
        if any(is_channels_first(port.tensor.shape) for port in self.laid_out.model.ports):
            recipe = recipe.with_values({"data.layout": "source"})
        other = traces.laid_out(other, recipe.data, self.progress)
        return traces.traced_for(other, recipe, samples, self.progress) if other.unsettled else other

    def rank_layers(self, run: Run) -> dict[str, float]:
        """For each layer, the SQNR at the outputs when it alone is quantized."""
        samples = self.at_shapes_of(run).required_samples(self.steering_role)
        self.progress.begin("Rank the layers")
        return sensitivities(run.float_model, run.file.model, samples, self.progress)

    def _traced(self) -> Source:
        samples = self.samples(self.steering_role)
        return self.caches.traces.traced_for(self.laid_out, self.recipe, samples, self.progress)

    def _prepare(self) -> tuple[Source, list[Finding]]:
        """The source to convert, and what was found of the inputs. Bad samples of either role end the work here."""
        findings = list(self.sample_findings(Role.CALIBRATION))
        self.samples(Role.EVALUATION)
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
        layers = []
        if detail is Detail.LAYERS:
            layers = static_figures(float_model, file.model, product_of(conversion.steps, WeightSizes))
        run = Run(
            title=title,
            file=file,
            model=conversion.model,
            float_model=float_model,
            measurement=describe(file, target),
            original=describe(source.file, target),
            layers=tuple(layers),
            recipe=conversion.recipe,
            records=conversion.steps,
            input_findings=tuple(input_findings),
            measuring_findings=source.original.findings,
        )
        measuring = self.samples(Role.EVALUATION if detail is Detail.FILE else self.measuring_role)
        if measuring or detail is not Detail.FILE or backend_for(target).sizes_models:
            run = self._measured(run, source, measuring)
        if not measuring and not open_inputs(file.model.main):
            # The original's peak is to be set beside the result's, so it is taken at the result's shapes.
            shapes = [file.model.main.tensors[name].shape for name in file.model.main.inputs]
            run = replace(run, original=with_peak_at(run.original, source.file.model, shapes))
        for finding in run.findings:
            _log.info("Finding %s: %s", finding.code.value, finding.text)
        return run

    def _measured(self, run: Run, source: Source, samples: Samples | None) -> Run:
        """The run with all figures that depend on the measuring samples, and the findings that go with them."""
        findings = [*self.sample_findings(Role.EVALUATION)]
        original = self._measure_original(source, samples)
        self.progress.begin(f"Measure {run.name}")
        measurement = measure_file(run.file, source.original, samples, run.recipe or self.recipe, self.progress)
        layers = [layer.without_errors() for layer in run.layers]
        if layers and samples:
            self.progress.begin("Compare layers")
            layers = with_activation_errors(layers, run.float_model, run.file.model, samples, self.progress)
        findings += source.original.findings
        if run.recipe:
            findings += caveats.of_overlap(samples, self.samples(Role.CALIBRATION))
        return replace(
            run, measurement=measurement, original=original, layers=tuple(layers), measuring_findings=distinct(findings)
        )

    def _measure_original(self, source: Source, samples: Samples | None) -> Measurement:
        shapes = dict(samples.shapes) if samples else self.recipe.data.shapes
        key = source.id, source.original.findings, samples and samples.fingerprint, shapes, self.recipe.target
        if self.caches.original is None or self.caches.original[0] != key:
            self.progress.begin("Measure the original")
            self.caches.original = key, measure_original(source, samples, self.recipe, self.progress)
        return self.caches.original[1]
