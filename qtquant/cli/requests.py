"""What the command asks of its worker, and what comes back. Both are plain, so the command imports little."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from qtquant.bundled import DIGITS
from qtquant.files import FileSet
from qtquant.search.limits import Limits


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
    snippet: Path | None = None
    compiled: bool = False
    allow_code: bool = False
    # Whether anything but a good verdict fails the command.
    check: bool = False
    # With limits, it tunes. If they are empty, it goes by the device's.
    limits: Limits | None = None

    @classmethod
    def for_example(cls) -> ConvertRequest:
        return cls(DIGITS.model, data=DIGITS.calibration, evaluation=DIGITS.evaluation)


@dataclass(frozen=True)
class CompareRequest:
    models: Sequence[Path]
    data: Path
    settings: Sequence[str]
    as_json: bool
    allow_code: bool


@dataclass(frozen=True)
class ExportRequest:
    model: Path
    output: Path
    settings: Sequence[str]
    snippet: Path | None


@dataclass(frozen=True)
class InspectRequest:
    # A model or a project.
    path: Path
    settings: Sequence[str]
    as_json: bool
    allow_code: bool


Request: TypeAlias = ConvertRequest | CompareRequest | ExportRequest | InspectRequest


@dataclass(frozen=True)
class Table:
    # The first row holds the headings.
    rows: Sequence[Sequence[str]]
    # The columns from this one on hold figures.
    numeric_from: int = 1


@dataclass(frozen=True)
class Message:
    text: str
    # Each with the options that make it.
    remedies: Sequence[str] = ()


@dataclass(frozen=True)
class Headline:
    """A verdict."""

    # The value of its grade.
    grade: str
    message: Message


@dataclass(frozen=True)
class Outcome:
    # For standard output.
    parts: Sequence[str | Table]
    # For standard error.
    warnings: Sequence[Message] = ()
    # The command writes them itself, so that a worker that is killed leaves none half done.
    files: FileSet | None = None
    # They come first.
    headlines: Sequence[Headline] = ()
    failed_check: bool = False
