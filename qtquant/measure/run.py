"""A result, with all that was measured and found of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NewType, Self

from qtquant.backends.requirements import Requirement, requirement_of
from qtquant.findings import Code, Finding, Subject, distinct
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.verdict import Verdict, judge
from qtquant.passes.identifiers import PassId
from qtquant.passes.records import Record, Step, findings_of
from qtquant.recipe import Recipe

# A run's number in its project, from 1.
RunId = NewType("RunId", int)


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    # What made it: "int4 for micro".
    title: str
    file: TfliteFile
    # If the file has tiles, the same without them. It gives the same values, and has one node for each layer.
    untiled: TfliteFile | None = None
    # The graph before any tiles, with what a file cannot hold, such as its weights' grids. It is shown, not measured.
    model: Model
    # The fused and equalized model whose tensors and weights the result's stand for.
    float_model: Model
    measurement: Measurement
    # The source, on the same samples.
    original: Measurement
    layers: tuple[LayerFigures, ...] = ()
    # None for a file that another tool made.
    recipe: Recipe | None = None
    records: tuple[Record, ...] = ()
    # Of the source and the calibration samples, as they were when it was made.
    input_findings: tuple[Finding, ...] = ()
    # Of the samples that it was last measured on.
    measuring_findings: tuple[Finding, ...] = ()
    # Those of the samples that calibrated it, so that it is never graded on them, whatever role they get later.
    calibration_checksums: tuple[int, ...] = ()
    # What the measuring samples are, in words. A project does not keep it.
    measured_on: str = ""
    # A project gives it these.
    id: RunId | None = None
    given_name: str = ""
    # It is listed first, and is kept when the other runs are cleared away.
    pinned: bool = False

    @property
    def name(self) -> str:
        if self.given_name or self.id is None:
            return self.given_name or self.title
        return f"Run {self.id}: {self.title}"

    @property
    def short_name(self) -> str:
        return self.name if self.given_name or self.id is None else f"Run {self.id}"

    @property
    def by_layer(self) -> Model:
        """The model that figures by layer are taken from."""
        return (self.untiled or self.file).model

    @property
    def requirement(self) -> Requirement:
        recipe = self.recipe or Recipe()
        requirement = requirement_of(self.file.model, recipe.profile, self.measurement.shortfalls)
        remedy = requirement.remedy
        # Where a layer rule is the cause, the key may have that value already.
        if self.recipe and remedy and all(recipe.get(key) == value for key, value in remedy.values.items()):
            return requirement._replace(remedy=None)
        return requirement

    @property
    def is_of_earlier_model(self) -> bool:
        """Whether the model that is open has taken the place of the one that it was made from."""
        return any(finding.code is Code.OTHER_MODEL for finding in self.input_findings)

    @property
    def is_behind_disk(self) -> bool:
        """Whether the model's file had already changed when it was made."""
        return any(finding.code is Code.FILE_CHANGED for finding in self.input_findings)

    def of_earlier_model(self, name: str) -> Self:
        earlier = Finding(Code.OTHER_MODEL, f"this run is of an earlier {name}", Subject.file(name))
        return replace(self, input_findings=distinct([*self.input_findings, earlier]))

    @property
    def steps(self) -> tuple[Step, ...]:
        """The records with their models. A run from a project has none."""
        return tuple(record for record in self.records if isinstance(record, Step))

    @property
    def pass_findings(self) -> tuple[Finding, ...]:
        return findings_of(self.records)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.measurement, self.original, self._all_found, self.recipe)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return *self.findings_beside_verdict, *filter(None, [self.verdict.own_finding])

    @property
    def findings_beside_verdict(self) -> tuple[Finding, ...]:
        """All but the one that would only repeat its sentence."""
        return tuple(finding for finding in self._all_found if finding is not self.verdict.own_finding)

    @property
    def _all_found(self) -> tuple[Finding, ...]:
        return distinct(
            [*self.input_findings, *self.pass_findings, *self.measuring_findings, *self.measurement.findings]
        )

    def with_figures_of(self, other: Self) -> Self:
        return replace(
            self,
            measurement=other.measurement,
            original=other.original,
            layers=other.layers,
            measuring_findings=other.measuring_findings,
        )

    def unmeasured(self, reason: Finding) -> Self:
        """Without the figures that came from samples."""
        return replace(
            self,
            measurement=self.measurement.without_scores(),
            original=self.original.without_scores(),
            layers=tuple(layer.without_errors() for layer in self.layers),
            measuring_findings=(reason,),
        )

    def record_of(self, pass_id: PassId | None) -> Record | None:
        return next((record for record in self.records if record.pass_id is pass_id), None)
