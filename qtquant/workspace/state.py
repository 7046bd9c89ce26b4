"""The values that pass between the window and its worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qtquant.data.labels import UNLABELLED
from qtquant.data.samples import Preprocessing
from qtquant.files import FileVersion
from qtquant.findings import Code, Finding
from qtquant.importers import Source
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run, RunId
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.recipe.task import TaskSettings
from qtquant.session import Role
from qtquant.session.previews import InputView
from qtquant.tasks import TaskKind


@dataclass(frozen=True)
class OpenedModel:
    source: Source
    version: FileVersion
    # Its size and operators, to show until a run has measured it.
    description: Measurement

    @property
    def path(self) -> Path:
        return self.version.path

    def take_over(self, run: Run, made_from: FileVersion) -> Run:
        """A run of that version of the file, as it stands now that the file has been opened anew."""
        if run.is_behind_disk:
            findings = tuple(finding for finding in run.input_findings if finding.code is not Code.FILE_CHANGED)
            run = replace(run, input_findings=findings)
        return run if made_from == self.version else run.of_earlier_model(self.path.name)


@dataclass(frozen=True)
class Inputs:
    """What a job works from, as it was when the job was asked for."""

    source: Source
    recipe: Recipe
    data: Mapping[Role, Path]
    # The keys of the runs' steps. The worker forgets any others that it has cached.
    steps_in_use: frozenset[str] = frozenset()


@dataclass(frozen=True)
class DataInfo:
    version: FileVersion
    # What the samples were read with.
    settings: DataSettings
    task: TaskSettings
    description: str = ""
    count: int = 0
    value_range: tuple[float, float] = (0.0, 0.0)
    names: Sequence[str] = ()
    # The start of each sample that is text, and how many tokens each is cut or padded to.
    texts: Sequence[str] = ()
    tokens: int = 0
    class_names: Mapping[int, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    samples_id: str = ""
    checksums: tuple[int, ...] = ()
    # A few of the samples, as the model gets them.
    thumbnails: Sequence[InputView] = ()
    # What was done to the first input.
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    has_colours: bool = True
    # The model's main task, as these samples show it.
    kind: TaskKind | None = None
    labelled: bool = False
    # Whether a wrong preprocessing would have shown in the original's score.
    labels_check_feeding: bool = False
    # Of samples by label, or of a detector's objects.
    class_counts: Mapping[int, int] = field(default_factory=dict)
    # The part of the calibration samples that is kept back, if one is. The fields above are then of the rest.
    held_out: "DataInfo | None" = None

    def class_name(self, index: int) -> str:
        return "–" if index == UNLABELLED else self.class_names.get(index, str(index))

    def is_read_with(self, recipe: Recipe) -> bool:
        return (self.settings, self.task) == (recipe.data, recipe.task)


@dataclass(frozen=True)
class Project:
    model: OpenedModel
    data: Mapping[Role, FileVersion]
    recipe: Recipe
    runs: tuple[Run, ...]
    current: RunId | None
    # What was found on opening it.
    findings: tuple[Finding, ...] = ()
