"""The JSON that the command prints and reports hold, and the figures that the API returns.

Programs rely on these fields. Each is filled by name from our own types, so renaming one of those changes nothing here.
"""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from qtquant.backends.requirements import Requirement
from qtquant.findings import Code, Finding, SubjectKind
from qtquant.measure.confusion import Confusion
from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.measure.task_score import TaskScore
from qtquant.measure.verdict import Verdict, judge_original
from qtquant.passes.records import Record
from qtquant.recipe import Recipe
from qtquant.version import __version__

FORMAT_VERSION = 1
_MOST_CONFUSED_CLASSES = 100


@dataclass(frozen=True)
class VerdictEntry:
    grade: str
    text: str
    # The code of the finding that keeps it from being good, and that finding's remedies.
    cause: str | None
    remedies: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, verdict: Verdict, recipe: Recipe) -> Self:
        cause = verdict.cause
        remedies = tuple(map(recipe.remedy_values, cause.remedies)) if cause else ()
        return cls(verdict.grade.value, verdict.text, cause.code.value if cause else None, remedies)


@dataclass(frozen=True)
class ClassEntry:
    name: str
    original: float | None
    result: float | None


@dataclass(frozen=True)
class TaskEntry:
    kind: str
    metric: str
    original: float | None
    result: float | None
    margin: float
    labelled: bool
    samples: int
    outputs: tuple[str, ...]
    figures: dict[str, float]
    by_class: tuple[ClassEntry, ...]

    @classmethod
    def of(cls, score: TaskScore) -> Self:
        return cls(
            kind=score.kind.value,
            metric=score.metric.value,
            original=score.original,
            result=score.result,
            margin=score.margin,
            labelled=score.labelled,
            samples=score.interval.samples,
            outputs=score.outputs,
            figures={metric.value: value for metric, value in score.figures.items()},
            by_class=tuple(ClassEntry(entry.name, entry.original, entry.result) for entry in score.by_class),
        )


@dataclass(frozen=True)
class ConfusionEntry:
    classes: list[int]
    counts: list[list[int]]

    @classmethod
    def of(cls, measurement: Measurement) -> Self | None:
        if not (measurement.answers and measurement.answers.classes):
            return None
        confusion = Confusion.of(measurement.answers, _MOST_CONFUSED_CLASSES)
        return cls(confusion.classes, confusion.counts.tolist())


@dataclass(frozen=True)
class FitEntry:
    # A board's title, or empty for bare budgets.
    board: str
    fits: bool
    flash_budget: int | None
    ram_budget: int | None
    flash_reserved: int
    ram_reserved: int

    @classmethod
    def of(cls, measurement: Measurement) -> Self | None:
        budgets = measurement.budgets
        if budgets is None:
            return None
        fits = any(finding.code is Code.FITS for finding in measurement.findings)
        return cls(budgets.board, fits, budgets.flash, budgets.ram, budgets.flash_reserved, budgets.ram_reserved)


@dataclass(frozen=True)
class Figures:
    verdict: VerdictEntry
    task: TaskEntry | None
    bytes: int
    operators: int
    float_operators: int
    peak_activation_bytes: int | None
    operator_versions: dict[str, int]
    deflated_bytes: int | None
    samples: int
    top1: float | None
    agreement: float | None
    sqnr_db: float | None
    worst_sqnr_db: float | None
    output_sqnr_db: list[float]
    latency_ms: float | None
    micro_arena_bytes: int | None
    micro_agreement: float | None
    vela_flash_bytes: int | None
    vela_sram_bytes: int | None
    vela_weight_bytes: int | None
    vela_ms: float | None
    shortfalls: dict[str, str]
    remarks: tuple[str, ...]
    tasks: tuple[TaskEntry, ...]
    confusion: ConfusionEntry | None
    flash_bytes: int | None
    ram_bytes: int | None
    ram_by_operator: dict[str, int]
    fit: FitEntry | None
    instructions: int | None
    device_ms: float | None

    @classmethod
    def of(cls, measurement: Measurement, verdict: Verdict, recipe: Recipe) -> Self:
        """`recipe` is the one that the verdict's remedies change."""
        device, task, footprint = measurement.device, measurement.task, measurement.footprint
        return cls(
            verdict=VerdictEntry.of(verdict, recipe),
            task=TaskEntry.of(task) if task else None,
            bytes=measurement.bytes,
            operators=measurement.operators,
            float_operators=measurement.float_operators,
            peak_activation_bytes=measurement.peak_activation_bytes,
            operator_versions=measurement.operator_versions,
            deflated_bytes=measurement.deflated_bytes,
            samples=measurement.samples,
            top1=measurement.top1,
            agreement=measurement.agreement,
            sqnr_db=measurement.sqnr_db,
            worst_sqnr_db=measurement.worst_sqnr_db,
            output_sqnr_db=measurement.output_sqnr_db,
            latency_ms=measurement.latency_ms,
            micro_arena_bytes=device.micro_arena_bytes,
            micro_agreement=device.micro_agreement,
            vela_flash_bytes=device.vela_flash_bytes,
            vela_sram_bytes=device.vela_sram_bytes,
            vela_weight_bytes=device.vela_weight_bytes,
            vela_ms=device.vela_ms,
            shortfalls={name: shortfall.value for name, shortfall in measurement.shortfalls.items()},
            remarks=tuple(finding.text for finding in measurement.findings),
            tasks=tuple(map(TaskEntry.of, measurement.scores)),
            confusion=ConfusionEntry.of(measurement),
            flash_bytes=footprint.flash if footprint else None,
            ram_bytes=footprint.ram if footprint else None,
            ram_by_operator=dict(footprint.in_use) if footprint else {},
            fit=FitEntry.of(measurement),
            instructions=device.instructions,
            device_ms=device.device_ms,
        )


@dataclass(frozen=True)
class LayerEntry:
    """Also a row of the CSV report, in this order."""

    name: str
    op: str
    precision: str
    macs: int
    bytes: int
    original_bytes: int | None
    deflated_bytes: int | None
    encoded_bytes: int | None
    weight_bits: int | None
    zero_percent: float | None
    weight_sqnr_db: float | None
    accumulated_sqnr_db: float | None
    own_sqnr_db: float | None
    clipped_percent: float | None
    output_sqnr_db: float | None
    float_reason: str
    output_score: float | None
    instructions: int | None

    @classmethod
    def of(cls, layer: LayerFigures) -> Self:
        return cls(
            name=layer.name,
            op=layer.op,
            precision=layer.precision,
            macs=layer.macs,
            bytes=layer.bytes,
            original_bytes=layer.original_bytes,
            deflated_bytes=layer.deflated_bytes,
            encoded_bytes=layer.encoded_bytes,
            weight_bits=layer.weight_bits,
            zero_percent=layer.zero_percent,
            weight_sqnr_db=layer.weight_sqnr_db,
            accumulated_sqnr_db=layer.accumulated_sqnr_db,
            own_sqnr_db=layer.own_sqnr_db,
            clipped_percent=layer.clipped_percent,
            output_sqnr_db=layer.output_sqnr_db,
            float_reason=layer.float_reason,
            output_score=layer.output_score,
            instructions=layer.instructions,
        )


@dataclass(frozen=True)
class SubjectEntry:
    kind: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class FindingEntry:
    code: str
    severity: str
    subject: SubjectEntry
    text: str
    # Each is a set of dotted keys for `Recipe.with_values`.
    remedies: tuple[dict[str, Any], ...]

    @property
    def nodes(self) -> tuple[str, ...]:
        """The layers that it is about."""
        return self.subject.names if self.subject.kind == SubjectKind.LAYERS.value else ()

    @classmethod
    def of(cls, finding: Finding, recipe: Recipe) -> Self:
        """`recipe` is the one that the remedies change."""
        return cls(
            code=finding.code.value,
            severity=finding.severity.value,
            subject=SubjectEntry(finding.subject.kind.value, finding.subject.names),
            text=finding.text,
            remedies=tuple(map(recipe.remedy_values, finding.remedies)),
        )


@dataclass(frozen=True)
class RuntimeEntry:
    since: str
    text: str
    remedies: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, requirement: Requirement, recipe: Recipe) -> Self:
        remedies = (recipe.remedy_values(requirement.remedy),) if requirement.remedy else ()
        return cls(requirement.since, requirement.sentence, remedies)


@dataclass(frozen=True)
class NoteEntry:
    kind: str
    text: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class PassEntry:
    name: str
    seconds: float
    notes: tuple[NoteEntry, ...]

    @classmethod
    def of(cls, record: Record) -> Self:
        notes = [NoteEntry(note.kind.value, note.text, note.nodes) for note in record.notes]
        notes += [NoteEntry("warning", finding.text, finding.layers) for finding in record.findings]
        return cls(record.pass_id.value, record.seconds, tuple(notes))


@dataclass(frozen=True)
class RunEntry:
    """A project's run."""

    name: str
    bytes: int
    # None for a file that another tool made.
    recipe: dict[str, Any] | None
    verdict: VerdictEntry

    @classmethod
    def of(cls, run: Run) -> Self:
        verdict = VerdictEntry.of(run.verdict, run.recipe or Recipe())
        return cls(run.name, run.file.size, run.recipe.to_dict() if run.recipe else None, verdict)


def report_json(source_name: str, run: Run) -> str:
    recipe = run.recipe or Recipe()
    return document(
        verdict=asdict(VerdictEntry.of(run.verdict, recipe)),
        qtquant=__version__,
        model=source_name,
        recipe=run.recipe.to_dict() if run.recipe else None,
        original=asdict(Figures.of(run.original, judge_original(run.original, run.findings), recipe)),
        result=asdict(Figures.of(run.measurement, run.verdict, recipe)),
        runtime=asdict(RuntimeEntry.of(run.requirement, recipe)),
        warnings=[finding.text for finding in run.findings],
        findings=[asdict(FindingEntry.of(finding, recipe)) for finding in run.findings],
        passes=[asdict(PassEntry.of(record)) for record in run.records],
        layers=[asdict(LayerEntry.of(layer)) for layer in run.layers],
    )


def document(**fields: Any) -> str:
    """A JSON document of this version."""
    return json.dumps(_finite({"version": FORMAT_VERSION, **fields}), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    """With null for NaN and infinity, which JSON has no numbers for."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
