"""What `project.json` holds. A change here needs a new version, and a step in `migration` to reach it."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from qtquant.backends.base import DeviceFigures, Footprint
from qtquant.findings import Code, Finding, Remedy, Severity, Subject, SubjectKind
from qtquant.measure.interval import Interval
from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.scores import Answers
from qtquant.measure.task_score import ClassScore, Levels, TaskScore
from qtquant.passes.identifiers import PassId
from qtquant.passes.records import Note, NoteKind, Record, Training
from qtquant.recipe.device import Budgets
from qtquant.recipe.support import Shortfall
from qtquant.session import Role
from qtquant.tasks import Metric, TaskKind

FORMAT_VERSION = 5


class _Stored(BaseModel):
    """No field has a default, so one that our own types stop offering fails loudly and is never left out."""

    # JSON has no numbers for NaN and infinity, and null would not read back as one.
    model_config = ConfigDict(from_attributes=True, ser_json_inf_nan="strings")


class StoredPath(_Stored):
    # Relative to the project's folder, with forward slashes.
    path: str
    sha256: str


class StoredNode(_Stored):
    name: str
    origins: tuple[str, ...]
    float_reason: str


class StoredModel(_Stored):
    """A `.tflite` has no names for nodes and may have shortened those of tensors, so both are kept here, in order."""

    member: str
    nodes: list[StoredNode]
    tensors: list[str]


class StoredRemedy(_Stored):
    title: str
    values: dict[str, Any]
    rules: tuple[dict[str, Any], ...]


class StoredFinding(_Stored):
    code: Code
    severity: Severity
    text: str
    subject: SubjectKind
    names: tuple[str, ...]
    remedies: tuple[StoredRemedy, ...]

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(
            code=finding.code,
            severity=finding.severity,
            text=finding.text,
            subject=finding.subject.kind,
            names=finding.subject.names,
            remedies=tuple(map(StoredRemedy.model_validate, finding.remedies)),
        )

    def restored(self) -> Finding:
        remedies = tuple(Remedy(remedy.title, remedy.values, remedy.rules) for remedy in self.remedies)
        return Finding(self.code, self.text, Subject(self.subject, self.names), remedies, self.severity)


def stored_findings(findings: tuple[Finding, ...]) -> list[StoredFinding]:
    return [StoredFinding.of(finding) for finding in findings]


def restored_findings(findings: list[StoredFinding]) -> tuple[Finding, ...]:
    return tuple(finding.restored() for finding in findings)


class StoredAnswers(_Stored):
    sqnr_db: list[float]
    classes: list[int] | None
    original_classes: list[int] | None
    labels: list[int] | None
    scores: list[float | None] | None


class StoredInterval(_Stored):
    samples: int
    spread: float
    grain: float


class StoredLevels(_Stored):
    good: float
    surely_good: float
    bad: float


class StoredClassScore(_Stored):
    name: str
    original: float | None
    result: float | None


class StoredScore(_Stored):
    kind: TaskKind
    metric: Metric
    outputs: tuple[str, ...]
    labelled: bool
    original: float | None
    result: float | None
    interval: StoredInterval
    levels: StoredLevels
    figures: dict[Metric, float]
    by_class: list[StoredClassScore]

    def restored(self) -> TaskScore:
        return TaskScore(
            **self.model_dump(exclude={"interval", "levels", "by_class"}),
            interval=Interval(**self.interval.model_dump()),
            levels=Levels(**self.levels.model_dump()),
            by_class=tuple(ClassScore(**entry.model_dump()) for entry in self.by_class),
        )


class StoredDeviceFigures(_Stored):
    micro_arena_bytes: int | None
    micro_agreement: float | None
    vela_flash_bytes: int | None
    vela_sram_bytes: int | None
    vela_weight_bytes: int | None
    vela_ms: float | None
    instructions: int | None
    device_ms: float | None


class StoredFootprint(_Stored):
    flash: int
    ram: int
    in_use: dict[str, int]


class StoredBudgets(_Stored):
    board: str
    flash: int | None
    ram: int | None
    flash_reserved: int
    ram_reserved: int


class StoredMeasurement(_Stored):
    bytes: int
    deflated_bytes: int | None
    operators: int
    float_operators: int
    peak_activation_bytes: int | None
    operator_versions: dict[str, int]
    shortfalls: dict[str, Shortfall]
    samples: int
    samples_id: str
    scores: list[StoredScore]
    top1: float | None
    agreement: float | None
    sqnr_db: float | None
    output_sqnr_db: list[float]
    latency_ms: float | None
    device: StoredDeviceFigures
    footprint: StoredFootprint | None
    budgets: StoredBudgets | None
    answers: StoredAnswers | None
    findings: list[StoredFinding]

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        return cls.model_validate(vars(measurement) | {"findings": stored_findings(measurement.findings)})

    def restored(self) -> Measurement:
        return Measurement(
            **self.model_dump(exclude={"scores", "device", "footprint", "budgets", "answers", "findings"}),
            scores=tuple(score.restored() for score in self.scores),
            device=DeviceFigures(**self.device.model_dump()),
            footprint=Footprint(**self.footprint.model_dump()) if self.footprint else None,
            budgets=Budgets(**self.budgets.model_dump()) if self.budgets else None,
            answers=Answers(**self.answers.model_dump()) if self.answers else None,
            findings=restored_findings(self.findings),
        )


class StoredLayer(_Stored):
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
    output_score: float | None
    float_reason: str
    instructions: int | None

    def restored(self) -> LayerFigures:
        return LayerFigures(**self.model_dump())


class StoredNote(_Stored):
    kind: NoteKind
    text: str
    nodes: tuple[str, ...]


class StoredPass(_Stored):
    """The graphs between passes are not kept."""

    name: PassId
    seconds: float
    notes: list[StoredNote]
    findings: list[StoredFinding]
    curve: list[dict[str, float]]

    @classmethod
    def of(cls, record: Record) -> Self:
        curve = record.product.curve if isinstance(record.product, Training) else ()
        return cls(
            name=record.pass_id,
            seconds=record.seconds,
            notes=[StoredNote.model_validate(note) for note in record.notes],
            findings=stored_findings(record.findings),
            curve=[dict(point) for point in curve],
        )

    def restored(self) -> Record:
        return Record(
            pass_id=self.name,
            seconds=self.seconds,
            notes=tuple(Note(note.kind, note.text, note.nodes) for note in self.notes),
            findings=restored_findings(self.findings),
            product=Training(tuple(self.curve)) if self.curve else None,
        )


class StoredRun(_Stored):
    id: int
    title: str
    given_name: str
    pinned: bool
    recipe: dict[str, Any] | None
    result: StoredModel
    untiled: StoredModel | None
    float_model: StoredModel
    measurement: StoredMeasurement
    original: StoredMeasurement
    layers: list[StoredLayer]
    passes: list[StoredPass]
    input_findings: list[StoredFinding]
    measuring_findings: list[StoredFinding]
    calibration_checksums: tuple[int, ...]


class Index(_Stored):
    version: int
    model: StoredPath
    data: dict[Role, StoredPath]
    recipe: dict[str, Any]
    runs: list[StoredRun]
    # The id of the run that was shown.
    current: int | None
