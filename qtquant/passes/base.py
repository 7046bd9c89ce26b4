"""The contract of a pass: from a model of one form and its own settings, to a new model and a record."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from qtquant.data import Samples
from qtquant.findings import WHOLE_MODEL, Code, Finding, Remedy, Subject
from qtquant.graph import Graph, Model, Node
from qtquant.importers import Source
from qtquant.numerics.arrays import Array
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memo import Memo
from qtquant.passes.records import Note, NoteKind, Product, Step, model_before
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_names

S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)


class Context(Generic[S_co]):
    """What a pass may use, and where it keeps its record. It has no recipe: only the settings that it declared."""

    def __init__(
        self,
        settings: S_co,
        source: Source,
        history: Sequence[Step] = (),
        progress: Progress = SILENT,
        memo: Memo | None = None,
        handover: dict[str, Array] | None = None,
    ) -> None:
        self._settings = settings
        self.source, self.history, self.progress = source, tuple(history), progress
        self.memo = memo or Memo()
        # What one pass has worked out on its way for a later one, under an id of its values. It only saves time, and
        # lasts for one conversion.
        self.handover = {} if handover is None else handover
        self.notes: list[Note] = []
        self.findings: list[Finding] = []
        self.product: Product | None = None

    @property
    def settings(self) -> S_co:
        return self._settings

    def model_before(self, stage: Stage) -> Model:
        return model_before(self.history, stage)

    def changed(self, text: str, *nodes: Node | str) -> None:
        self.notes.append(Note(NoteKind.CHANGED, text, _names(nodes)))

    def declined(self, text: str, *nodes: Node | str) -> None:
        self.notes.append(Note(NoteKind.DECLINED, text, _names(nodes)))

    def warn(
        self, code: Code, text: str, *nodes: Node, subject: Subject = WHOLE_MODEL, remedies: Sequence[Remedy] = ()
    ) -> None:
        """The user is told without asking: the result is not all that the recipe asked for."""
        self.findings.append(Finding(code, text, Subject.layers(_names(nodes)) if nodes else subject, tuple(remedies)))

    def layer_remedy(self, title: str, nodes: Iterable[Node], **effects: Any) -> list[Remedy]:
        """A remedy that gives each node a rule; none if a pass made them all up, so that no rule can name them."""
        names = dict.fromkeys(filter(None, rule_names(nodes, self.source.model)))
        return [Remedy(title, rules=tuple({"match": name, **effects} for name in names))] if names else []


def _names(nodes: Iterable[Node | str]) -> tuple[str, ...]:
    return tuple(node if isinstance(node, str) else node.name for node in nodes)


@dataclass(frozen=True, kw_only=True)
class Pass(Generic[S]):
    id: PassId
    stage: Stage
    run: Callable[[Model, Context[S]], Model]
    # Draws all that the pass may know from the recipe and the calibration samples. The samples that measure a
    # result never get here. While these settings and its input stay the same, its last result is reused.
    settings: Callable[[Recipe, Samples | None], S]
    needs: Form
    leaves: Form
    # The boolean recipe key that turns it off, if it is optional.
    switch: str = ""
    # Whether a recipe has any use for it, the switch aside.
    applies: Callable[[Recipe], bool] = lambda recipe: True

    def enabled(self, recipe: Recipe) -> bool:
        return self.applies(recipe) and (not self.switch or bool(recipe.get(self.switch)))


def no_settings(recipe: Recipe, samples: Samples | None) -> None:
    return None


def on_each_entry(change: Callable[[Graph, Context[S]], Graph]) -> Callable[[Model, Context[S]], Model]:
    """A pass's `run`, from a function of one graph."""
    return lambda model, context: model.map_entries(lambda graph: change(graph, context))
