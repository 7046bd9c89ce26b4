"""What the user is told, as values. Code acts on a finding's code and remedies; its text is only shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from qtquant.codes import Code as Code


class Severity(Enum):
    # To bear in mind when reading the figures.
    NOTE = "note"
    # The result is not all that was asked for, or an input is doubtful.
    WARNING = "warning"
    # The work ended without a result.
    ERROR = "error"


# The samples do not suit the model as they are fed.
MISFED = (Code.PREPROCESSING, Code.INPUT_RANGE)


class SubjectKind(Enum):
    MODEL = "model"
    LAYERS = "layers"
    # Inputs or outputs of the model.
    TENSORS = "tensors"
    SAMPLES = "samples"
    # Dotted keys of the recipe.
    SETTINGS = "settings"
    FILES = "files"


@dataclass(frozen=True)
class Subject:
    """What a finding is about. Without names, it is about all of its kind."""

    kind: SubjectKind
    names: tuple[str, ...] = ()

    @classmethod
    def layers(cls, names: Iterable[str]) -> Subject:
        return cls(SubjectKind.LAYERS, tuple(names))

    @classmethod
    def tensor(cls, name: str) -> Subject:
        return cls(SubjectKind.TENSORS, (name,))

    @classmethod
    def samples(cls, label: str) -> Subject:
        return cls(SubjectKind.SAMPLES, (label,))

    @classmethod
    def setting(cls, key: str) -> Subject:
        return cls(SubjectKind.SETTINGS, (key,))

    @classmethod
    def file(cls, name: str) -> Subject:
        return cls(SubjectKind.FILES, (name,))


WHOLE_MODEL = Subject(SubjectKind.MODEL)


@dataclass(frozen=True)
class Remedy:
    """A change to the recipe; `Recipe.with_remedy` makes it."""

    # Short enough for a button: "Keep it in float".
    title: str
    # New values by dotted key. None unsets a key.
    values: Mapping[str, Any] = field(default_factory=dict)
    # Layer rules that go after the recipe's own.
    rules: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True)
class Finding:
    code: Code
    text: str
    subject: Subject = WHOLE_MODEL
    # Alternatives, the likeliest to help first.
    remedies: tuple[Remedy, ...] = ()
    severity: Severity = Severity.WARNING

    @property
    def layers(self) -> tuple[str, ...]:
        return self.subject.names if self.subject.kind is SubjectKind.LAYERS else ()


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In order, without those that repeat an earlier one's code and text."""
    first: dict[tuple[Code, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.code, finding.text), finding)
    return tuple(first.values())
