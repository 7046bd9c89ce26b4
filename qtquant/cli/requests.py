"""What the command asks of its worker, and what comes back. Both are plain, so the command imports little."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from qtquant.bundled import EXAMPLE
from qtquant.progress import Progress


@dataclass(frozen=True)
class ConvertRequest:
    model: Path
    output: Path | None = None
    preset: str | None = None
    recipe: Path | None = None
    settings: Sequence[str] = ()
    data: Path | None = None
    evaluation: Path | None = None
    report: Path | None = None
    save_recipe: Path | None = None
    compiled: bool = False
    allow_code: bool = False
    # The kind of budget and its value, to tune under.
    budget: tuple[Any, float] | None = None

    @classmethod
    def for_example(cls) -> ConvertRequest:
        return cls(EXAMPLE.model, data=EXAMPLE.calibration, evaluation=EXAMPLE.evaluation)


@dataclass(frozen=True)
class CompareRequest:
    models: Sequence[Path]
    data: Path
    settings: Sequence[str]
    as_json: bool
    allow_code: bool


@dataclass(frozen=True)
class InspectRequest:
    model: Path
    as_json: bool
    allow_code: bool


Request: TypeAlias = ConvertRequest | CompareRequest | InspectRequest


@dataclass(frozen=True)
class Table:
    # The first row holds the headings.
    rows: Sequence[Sequence[str]]
    # The columns from this one on hold figures.
    numeric_from: int = 1


@dataclass(frozen=True)
class Outcome:
    # For standard output.
    parts: Sequence[str | Table]
    warnings: Sequence[str] = ()
    files: Mapping[Path, bytes] = field(default_factory=dict)
    # What the files must not overwrite.
    sources: Sequence[Path] = ()


def perform(request: Request, *, progress: Progress) -> Outcome:
    from qtquant.cli import jobs

    if isinstance(request, ConvertRequest):
        return jobs.convert(request, progress)
    return jobs.compare(request, progress) if isinstance(request, CompareRequest) else jobs.inspect(request, progress)
