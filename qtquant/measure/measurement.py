"""The figures of one file. Each comes from its bytes: read back, or run on a stock runtime."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from qtquant.backends import micro
from qtquant.backends.base import DeviceFigures, Footprint
from qtquant.backends.choice import backend_for, litert_runner_for
from qtquant.data import Samples, random_samples
from qtquant.errors import DataError, RecipeError, RunError
from qtquant.findings import Code, Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import has_lookup_tables
from qtquant.graph import Compute, Model, Op
from qtquant.graph.layers import compute_of
from qtquant.graph.memory import peak_activation_bytes
from qtquant.importers import Original, Source
from qtquant.measure.exam import Exam
from qtquant.measure.outputs import inputs_for_model
from qtquant.measure.scores import Answers
from qtquant.measure.sizes import graph_at, open_inputs
from qtquant.measure.task_score import TaskScore, worst
from qtquant.numerics.arrays import Array
from qtquant.passes.compress.encoding import deflated_size
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.device import Budgets
from qtquant.recipe.support import Shortfall, shortfalls
from qtquant.recipe.targets import Target

# For timing a file, and for running it on its target's own backend.
_TRIAL_SAMPLES = 16


@dataclass(frozen=True)
class Measurement:
    """None stands for what was not measured; `findings` says why."""

    bytes: int
    operators: int
    float_operators: int
    # None where the inputs have open sizes that nothing has settled.
    peak_activation_bytes: int | None
    # The version that a runtime needs of each operator.
    operator_versions: dict[str, int]
    # By node name.
    shortfalls: dict[str, Shortfall]
    deflated_bytes: int | None = None
    samples: int = 0
    # One for each task, the main one first.
    scores: tuple[TaskScore, ...] = ()
    # In percent, for a classifier.
    top1: float | None = None
    agreement: float | None = None
    # The mean over the outputs.
    sqnr_db: float | None = None
    output_sqnr_db: list[float] = field(default_factory=list)
    # On this computer, with one thread.
    latency_ms: float | None = None
    device: DeviceFigures = field(default_factory=DeviceFigures)
    footprint: Footprint | None = None
    # Those that the footprint was set against.
    budgets: Budgets | None = None
    findings: tuple[Finding, ...] = ()
    answers: Answers | None = None
    # Figures from different samples must not be compared.
    samples_id: str = ""

    @property
    def task(self) -> TaskScore | None:
        """The score that the verdict goes by."""
        return worst(self.scores)

    @property
    def worst_sqnr_db(self) -> float | None:
        return min(self.output_sqnr_db, default=None)

    @property
    def has_ram_to_double(self) -> bool:
        """Whether the device would hold activations of twice the width."""
        budget = self.budgets.ram if self.budgets else None
        return budget is None or self.footprint is None or 2 * self.footprint.ram <= budget

    def without_scores(self) -> Self:
        return replace(
            self, samples=0, scores=(), top1=None, agreement=None, sqnr_db=None, output_sqnr_db=[], answers=None
        )

    def with_findings(self, *findings: Finding) -> Self:
        return replace(self, findings=(*self.findings, *findings))


def describe(file: TfliteFile, target: Target) -> Measurement:
    """Size, operator counts and peak memory; runs nothing."""
    model = file.model
    versions: dict[str, int] = {}
    float_operators = 0
    for graph, node in model.nodes():
        versions[node.kind] = max(versions.get(node.kind, 1), node.version)
        if node.outputs and graph.tensors[node.output].is_float and node.op is not Op.DEQUANTIZE:
            float_operators += 1
    return Measurement(
        bytes=file.size,
        operators=sum(len(graph.nodes) for graph in model.graphs),
        float_operators=float_operators,
        peak_activation_bytes=None if open_inputs(model.main) else peak_activation_bytes(model.main),
        operator_versions=dict(sorted(versions.items())),
        shortfalls=shortfalls(model, target),
    )


def with_peak_at(measurement: Measurement, model: Model, shapes: Sequence[tuple[int, ...]]) -> Measurement:
    """With the peak activations for inputs of those shapes."""
    graph = graph_at(model, shapes)
    return replace(measurement, peak_activation_bytes=peak_activation_bytes(graph) if graph else None)


def measure_file(
    file: TfliteFile, original: Original, exam: Exam | None, recipe: Recipe, progress: Progress = SILENT
) -> Measurement:
    """Against the original. Without an exam, the file is only timed and sized, on a random sample."""
    samples = exam.samples if exam else None
    result = _begin(file, samples, recipe.profile)
    try:
        inputs = _trial_inputs(file, original, samples, recipe)
        result = with_peak_at(result, file.model, [values.shape[1:] for values in inputs])
        result = replace(result, latency_ms=litert_runner_for(file).latency_ms(inputs))
        if exam:
            result = with_file_scores(result, file, exam, progress)
    except (RunError, DataError, RecipeError) as error:
        return _with_footprint(result, file, recipe, progress).with_findings(_not_run(error))
    if samples and has_lookup_tables(file.model) and not micro.is_installed():
        text = f"measured on LiteRT with the lookup tables written out; {micro.HOW_TO_INSTALL}"
        result = result.with_findings(Finding(Code.MISSING_RUNTIME, text))
    return _with_footprint(_sized(result, file, inputs, recipe.profile, progress), file, recipe, progress)


def with_file_scores(measurement: Measurement, file: TfliteFile, exam: Exam, progress: Progress) -> Measurement:
    scores = exam.score_file(file, progress)
    return replace(
        measurement,
        samples=len(exam.samples),
        samples_id=exam.samples.source_id,
        scores=scores.tasks,
        top1=scores.answers.top1,
        agreement=scores.answers.agreement,
        sqnr_db=scores.sqnr_db,
        output_sqnr_db=scores.output_sqnr_db,
        answers=scores.answers,
    )


def with_original_scores(measurement: Measurement, exam: Exam, progress: Progress) -> Measurement:
    scores = exam.score_original(progress)
    return replace(
        measurement,
        samples=len(exam.samples),
        samples_id=exam.samples.source_id,
        scores=scores.tasks,
        top1=scores.answers.top1,
        answers=scores.answers,
    )


def measure_original(source: Source, exam: Exam | None, recipe: Recipe, progress: Progress = SILENT) -> Measurement:
    """Its size and time are those of the source as a `.tflite`. Its answers are its own."""
    samples = exam.samples if exam else None
    result = _begin(source.file, samples, recipe.profile)
    try:
        if exam:
            result = with_original_scores(result, exam, progress)
        inputs = _trial_inputs(source.file, source.original, samples, recipe)
        result = with_peak_at(result, source.file.model, [values.shape[1:] for values in inputs])
        result = replace(result, latency_ms=litert_runner_for(source.file).latency_ms(inputs))
    except (RunError, DataError, RecipeError) as error:
        return result.with_findings(_not_run(error))
    # A source that computes in integers could go on the device as it is.
    if any(compute_of(graph, node) in (Compute.INT8, Compute.INT16) for graph, node in source.model.nodes()):
        result = _sized(result, source.file, inputs, recipe.profile, progress)
    # Compiling a float model would take long, and leave all of it to the CPU.
    return result if recipe.profile.accelerator else _with_footprint(result, source.file, recipe, progress)


def _with_footprint(result: Measurement, file: TfliteFile, recipe: Recipe, progress: Progress) -> Measurement:
    """Counted without a run, where no run gave it. LiteRT's only repeats other figures, so it needs a device."""
    backend = backend_for(recipe.profile)
    if result.footprint or result.peak_activation_bytes is None or Shortfall.LACKING in result.shortfalls.values():
        return result
    if not recipe.profile.is_micro:
        footprint = Footprint(file.size, result.peak_activation_bytes)
        return replace(result, footprint=footprint if recipe.device.has_budgets else None)
    # The finding of `_sized` or of the run says why it fails.
    with suppress(RunError):
        if not open_inputs(file.model.main):
            return replace(result, footprint=backend.footprint(file, progress))
    return result


def _begin(file: TfliteFile, samples: Samples | None, target: Target) -> Measurement:
    samples_id = samples.source_id if samples else ""
    return replace(describe(file, target), samples_id=samples_id, deflated_bytes=deflated_size(file.content))


def _not_run(error: Exception) -> Finding:
    return Finding(Code.NOT_RUN, f"not run: {error}")


def _trial_inputs(file: TfliteFile, original: Original, samples: Samples | None, recipe: Recipe) -> list[Array]:
    if samples is None:
        random = random_samples(file.model, recipe.data, 1)
        batch = random.read(random.positions)
        return [batch[name] for name in file.model.main.inputs]
    trial = samples.at_most(_TRIAL_SAMPLES)
    return inputs_for_model(file.model, original.model, trial.read(trial.positions))


def _sized(
    result: Measurement, file: TfliteFile, inputs: Sequence[Array], target: Target, progress: Progress
) -> Measurement:
    """With the figures of the target's own backend."""
    try:
        sizing = backend_for(target).size(file, inputs, progress)
    except RunError as error:
        return result.with_findings(Finding(Code.RUN_FAILED, str(error)))
    device = sizing.figures
    if result.agreement is None:
        # The place of the largest output means something only for a classifier.
        device = replace(device, micro_agreement=None)
    if sizing.on_cpu is not None:
        on_cpu = {name: result.shortfalls.get(name, Shortfall.ON_CPU) for name in sizing.on_cpu}
        result = replace(result, shortfalls=on_cpu)
    return replace(result, device=device, footprint=sizing.footprint).with_findings(*sizing.findings)
