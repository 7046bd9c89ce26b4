"""The values that pass between the window and its worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from qtquant.graph import Model
from qtquant.measure.diagnosis import Advice
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.recipe import Recipe
from qtquant.workspace.references import Reference

Role: TypeAlias = Literal["calibration", "evaluation"]


@dataclass(frozen=True)
class Source:
    model: Model
    reference: Reference
    measurement: Measurement


@dataclass(frozen=True)
class Inputs:
    """What a job works from, as it was when the job was asked for."""

    source: Source
    recipe: Recipe
    data: Mapping[Role, Path]

    @property
    def measuring_role(self) -> Role:
        return "evaluation" if "evaluation" in self.data else "calibration"


@dataclass(frozen=True)
class DataInfo:
    reference: Reference
    description: str = ""
    count: int = 0
    value_range: tuple[float, float] = (0.0, 0.0)
    names: Sequence[str] = ()
    class_names: Mapping[int, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    advice: Advice | None = None
    samples_id: str = ""


@dataclass(frozen=True)
class Measured:
    """Runs, with the original measured on the same samples."""

    original: Measurement
    runs: tuple[Run, ...]


@dataclass(frozen=True)
class SampleView:
    index: int
    inputs: Mapping[str, Array]
    # By the original's output names.
    expected: Mapping[str, Array]
    actual: Mapping[str, Array]


@dataclass(frozen=True)
class Project:
    source: Source
    data: Mapping[Role, Reference]
    recipe: Recipe
    runs: tuple[Run, ...]
    current: int | None
    warnings: tuple[str, ...] = ()
