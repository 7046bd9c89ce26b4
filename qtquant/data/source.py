"""Samples as a file holds them, before they are fitted to a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias

from qtquant.data.column import Column
from qtquant.data.truth import Frame, Truth
from qtquant.findings import Finding
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import DataSettings

# What messages call samples that came from no file.
IN_MEMORY = "the samples"
# A sentence, or a pair of them.
Text: TypeAlias = tuple[str, ...]


class Noun(StrEnum):
    """What one sample is. The value is the word that messages use for it."""

    # Known to have its channels last.
    IMAGE = "image"
    # Flat, so it may take any shape of the same size.
    ROW = "row"
    SAMPLE = "sample"
    SENTENCE = "sentence"
    PAIR = "sentence pair"


@dataclass(frozen=True)
class Wanted:
    """What a reader may know of the model and the recipe."""

    # The first input's shape, with −1 for open sizes.
    pattern: tuple[int, ...]
    # How many values a sample's first output has, and all its outputs together.
    output_sizes: tuple[int, ...]
    settings: DataSettings
    # From `task.classes`.
    class_names: Mapping[int, str]
    # Of a set that is split, the part that measures is read, and not the one that calibrates.
    measuring: bool
    # The samples are a stateful model's calls, so a limit on their number keeps the first.
    in_a_row: bool


@dataclass(frozen=True)
class RawSamples:
    columns: Mapping[str, Column]
    # A class index for each sample.
    labels: Array | None = None
    truth: Truth = field(default_factory=Truth)
    # For each sample that is a picture.
    frames: Sequence[Frame] = ()
    # A name for each sample, such as its file's.
    names: Sequence[str] = ()
    class_names: Mapping[int, str] = field(default_factory=dict)
    noun: Noun = Noun.SAMPLE
    findings: tuple[Finding, ...] = ()
    # How the labels spell each class index, where `data.class_order` may count them anew.
    class_spellings: Mapping[int, str] = field(default_factory=dict)
    # What to add to the message if they do not fit the model.
    misfit_hint: str = ""
    # What they were read from, where that may lie outside the path that was given.
    files: Sequence[Path] = ()
    # For each sample that is text.
    texts: Sequence[Text] = ()
