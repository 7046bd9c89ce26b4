"""Samples that have been read, kept for as long as their files and settings stay the same."""

from collections import OrderedDict
from dataclasses import dataclass
from enum import Enum
from functools import partial
from os import PathLike
from pathlib import Path

from qtquant.data import DataSource, Samples, load_samples
from qtquant.data.source import stamp
from qtquant.findings import Finding
from qtquant.importers import Source
from qtquant.measure.diagnosis import diagnose
from qtquant.progress import Progress
from qtquant.recipe.data import DataSettings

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
    source: Source
    data: DataSource
    role: Role
    settings: DataSettings
    samples: Samples
    _findings: tuple[Finding, ...] | None = None

    def findings(self, progress: Progress) -> tuple[Finding, ...]:
        """Doubts about the samples. Finding some of them runs the original, so that waits until they are wanted."""
        if self._findings is None:
            read_again = partial(load_samples, self.data, self.source.interface, measuring=self.role is Role.EVALUATION)
            label = str(path_of(self.data) or "the samples")
            advice = diagnose(self.source.original, self.samples, self.settings, read_again, label, progress)
            self._findings = (advice, *self.samples.findings) if advice else self.samples.findings
        return self._findings


class SampleCache:
    def __init__(self) -> None:
        self._sets: OrderedDict[object, SampleSet] = OrderedDict()

    def read(
        self, source: Source, data: DataSource, role: Role, settings: DataSettings, progress: Progress
    ) -> SampleSet:
        path = path_of(data)
        # The set holds on to arrays that it was given, so their identity stays theirs.
        key = source.id, role, settings.model_dump_json(), _stamps(path) if path else id(data)
        if key not in self._sets:
            progress.begin(f"Read {path.name if path else 'the samples'}")
            samples = load_samples(
                data, source.interface, settings, measuring=role is Role.EVALUATION, progress=progress
            )
            self._sets[key] = SampleSet(source, data, role, settings, samples)
        self._sets.move_to_end(key)
        if len(self._sets) > _KEPT_SETS:
            self._sets.popitem(last=False)
        return self._sets[key]


def path_of(data: DataSource) -> Path | None:
    return Path(data) if isinstance(data, str | PathLike) else None


def _stamps(path: Path) -> tuple[object, ...]:
    files = [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]
    return tuple((file, stamp(file)) for file in files)
