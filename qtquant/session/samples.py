"""Samples that have been read, kept for as long as their files and settings stay the same."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from os import PathLike
from pathlib import Path

from qtquant.data import DataSource, Samples, load_samples
from qtquant.data.column import stamp
from qtquant.errors import RunError
from qtquant.findings import Finding
from qtquant.importers import Original, Source
from qtquant.measure.diagnosis import Case, diagnose
from qtquant.progress import Progress
from qtquant.recipe.data import DataSettings
from qtquant.recipe.task import TaskSettings
from qtquant.tasks import Job, OwnMetric, recognize_job
from qtquant.tasks.usage import read_classes

# One for each role, and one for an earlier run's own shapes.
_KEPT_SETS = 3


class Role(Enum):
    """What samples are for. The values appear in projects."""

    # They steer the conversion.
    CALIBRATION = "calibration"
    # They only measure its result.
    EVALUATION = "evaluation"


@dataclass
class SampleSet:
    """What is learnt of the samples by running the original waits until it is wanted, and is then kept."""

    samples: Samples
    settings: DataSettings
    # Gives the same samples under other settings.
    read_again: Callable[[DataSettings], Samples]
    name: str
    # Of the files that the samples name, when they were read.
    stamps: tuple[object, ...]
    _jobs: dict[tuple[TaskSettings, OwnMetric | None, object], Job] = field(default_factory=dict)
    _findings: dict[TaskSettings, tuple[Finding, ...]] = field(default_factory=dict)

    def job(
        self, original: Original, settings: TaskSettings, metric: OwnMetric | None = None, part: Samples | None = None
    ) -> Job:
        """As all the samples show it, or only a `part` of them."""
        samples = part or self.samples
        key = settings, metric, samples.fingerprint
        if key not in self._jobs:
            try:
                self._jobs[key] = recognize_job(original, samples, settings, metric)
            except RunError:
                # Measuring says why the model does not run.
                return Job(())
        return self._jobs[key]

    def findings(self, original: Original, settings: TaskSettings, progress: Progress) -> tuple[Finding, ...]:
        """Doubts about the samples."""
        if settings not in self._findings:
            advice = None
            if tasks := self.job(original, settings).tasks:
                advice = diagnose(
                    Case(original, self.samples, tasks[0], self.settings, self.read_again, self.name, progress)
                )
            self._findings[settings] = (advice, *self.samples.findings) if advice else self.samples.findings
        return self._findings[settings]


class SampleCache:
    def __init__(self) -> None:
        self._sets: OrderedDict[object, SampleSet] = OrderedDict()

    def read(
        self,
        source: Source,
        data: DataSource,
        role: Role,
        settings: DataSettings,
        classes_file: str | None,
        progress: Progress,
    ) -> SampleSet:
        path = path_of(data)
        classes = read_classes(classes_file, samples=path, model=source.path)
        # The set holds on to arrays that it was given, so their identity stays theirs.
        identity = _stamps(_files_in(path)) if path else id(data)
        key = source.id, role, settings.model_dump_json(exclude={"holdout"}), tuple(classes.items()), identity
        known = self._sets.get(key)
        if known is None or known.stamps != _stamps(known.samples.files):
            progress.begin(f"Read {path.name if path else 'the samples'}")
            read = partial(load_samples, data, source.interface, measuring=role is Role.EVALUATION, classes=classes)
            samples = read(settings, progress=progress)
            self._sets[key] = SampleSet(samples, settings, read, str(path or "the samples"), _stamps(samples.files))
        self._sets.move_to_end(key)
        if len(self._sets) > _KEPT_SETS:
            self._sets.popitem(last=False)
        return self._sets[key]


def path_of(data: DataSource) -> Path | None:
    return Path(data) if isinstance(data, str | PathLike) else None


def _files_in(path: Path) -> list[Path]:
    return [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]


def _stamps(files: Iterable[Path]) -> tuple[object, ...]:
    return tuple((file, stamp(file)) for file in files)
