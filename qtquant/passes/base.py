"""The contract of a pass: it takes a model and returns a new one, with a record of what it did."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from qtquant.data import Samples
from qtquant.graph import Model, Node
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe


class NoteKind(StrEnum):
    CHANGED = auto()
    # Left as it was, for a reason that is there for whoever looks.
    DECLINED = auto()
    # The user is told without asking: the result is not all that the recipe asked for.
    WARNING = auto()


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    # The nodes that it is about, before or after the pass; the first is its subject.
    nodes: tuple[str, ...] = ()


@dataclass
class Context:
    """What a pass may use, and where it keeps its record."""

    recipe: Recipe
    # For calibration. The samples that measure a result never reach a pass.
    samples: Samples | None = None
    progress: Progress = SILENT
    # The steps before this one.
    history: tuple["Step", ...] = ()
    notes: list[Note] = field(default_factory=list)
    # Figures that belong to the pass as a whole, as plain picklable values.
    facts: dict[str, Any] = field(default_factory=dict)

    def changed(self, text: str, *nodes: Node | str) -> None:
        self._note(NoteKind.CHANGED, text, nodes)

    def declined(self, text: str, *nodes: Node | str) -> None:
        self._note(NoteKind.DECLINED, text, nodes)

    def warn(self, text: str, *nodes: Node | str) -> None:
        self._note(NoteKind.WARNING, text, nodes)

    def _note(self, kind: NoteKind, text: str, nodes: Iterable[Node | str]) -> None:
        self.notes.append(Note(kind, text, tuple(node if isinstance(node, str) else node.name for node in nodes)))


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Model, Context], Model]
    # The recipe's keys or tables that it reads, and "samples" if it reads those. "layers.fusable" stands
    # for the rules that set that key. While these and its input stay the same, its last result is reused.
    reads: tuple[str, ...] = ()
    # The boolean recipe key that turns it off, if it is optional.
    switch: str = ""
    # Whether a recipe has any use for it, the switch aside.
    applies: Callable[[Recipe], bool] = lambda recipe: True

    def enabled(self, recipe: Recipe) -> bool:
        return self.applies(recipe) and (not self.switch or bool(recipe.get(self.switch)))


@dataclass(frozen=True, eq=False)
class Step:
    """One run of a pass."""

    name: str
    # What it returned. The step before holds what it was given.
    model: Model
    notes: tuple[Note, ...]
    facts: Mapping[str, Any]
    seconds: float
    # Identifies the pass with all that its result depends on.
    key: str
    reused: bool = False

    def notes_of(self, kind: NoteKind) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.kind == kind)
