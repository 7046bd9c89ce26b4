"""The result of running a recipe on a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

from qtquant.files import write_atomically
from qtquant.formats.tflite import write_tflite
from qtquant.graph import Model
from qtquant.passes.base import Note, NoteKind, Step
from qtquant.recipe import Recipe

# The first pass that can change what the model computes.
FIRST_LOSSY_PASS = "Annotate"


def reference_model(steps: Iterable[Step]) -> Model:
    """The float model, fused and equalized: its tensors and weights are what the result's stand for."""
    *_, last = (steps := list(steps))
    lossy = next((index for index, step in enumerate(steps) if step.name == FIRST_LOSSY_PASS), None)
    return (last if lossy is None else steps[lossy - 1]).model


@dataclass(frozen=True, eq=False)
class Conversion:
    source: Model
    recipe: Recipe
    steps: tuple[Step, ...]
    # It was calibrated on random numbers, so it is fit for trying and not for shipping.
    random_data: bool = False

    @property
    def model(self) -> Model:
        return self.steps[-1].model

    @property
    def reference(self) -> Model:
        return reference_model(self.steps)

    @cached_property
    def content(self) -> bytes:
        """The bytes of the `.tflite`."""
        return write_tflite(self.model)

    @property
    def warnings(self) -> tuple[Note, ...]:
        return tuple(note for step in self.steps for note in step.notes_of(NoteKind.WARNING))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the `.tflite` atomically, and never over the source model."""
        write_atomically(Path(path), self.content, [self.source.path] if self.source.path else [])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "content"}
