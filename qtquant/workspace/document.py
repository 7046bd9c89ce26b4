"""Everything that the window shows, as a plain object that tells its listeners what changed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from qtquant.files import FileVersion
from qtquant.graph import Graph, Model, Node
from qtquant.measure.matching import counterparts
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run, RunId
from qtquant.passes.identifiers import PassId
from qtquant.recipe import Recipe
from qtquant.recipe.device import Budgets
from qtquant.search.sensitivity import Sensitivity
from qtquant.session import Role
from qtquant.session.shapes import with_shapes_of
from qtquant.workspace.editing import for_another_model, with_situation_of
from qtquant.workspace.history import History
from qtquant.workspace.naming import renamed
from qtquant.workspace.sides import Side
from qtquant.workspace.state import DataInfo, Inputs, OpenedModel, Project


class Change(Enum):
    SOURCE = auto()
    DATA = auto()
    RECIPE = auto()
    # The list of runs, their figures, or which two are shown.
    RUNS = auto()
    SELECTION = auto()
    # The pass whose before and after are shown.
    STEP = auto()
    SAVED = auto()
    # Runs are gone for good. Whatever still holds one keeps its weights in memory and in the store.
    DISCARDED = auto()


class _Contents(NamedTuple):
    """What saving keeps."""

    recipe: Recipe
    runs: tuple[Run, ...]
    data: Mapping[Role, FileVersion]


class Document:
    def __init__(self) -> None:
        self._listeners: defaultdict[Change, list[Callable[[], object]]] = defaultdict(list)
        self.opened: OpenedModel | None = None
        # The settings that were last saved or opened with a project. The next model starts from these.
        self._kept_recipe = Recipe()
        self._start(self._kept_recipe)

    def _start(self, recipe: Recipe) -> None:
        self._history = History(recipe)
        self.data: dict[Role, DataInfo] = {}
        self.runs: tuple[Run, ...] = ()
        self.current: Run | None = None
        # What the current run is shown beside; None for the original.
        self.baseline: Run | None = None
        # For each selected layer, the names that it may go by in any model, the surest first.
        self.selection: tuple[tuple[str, ...], ...] = ()
        self.step: PassId | None = None
        self._sides: dict[Run | None, Side] = {}
        self._last_id = 0
        self.path: Path | None = None
        # None for recovered work, which is in no file of the user's.
        self._saved: _Contents | None = self._contents()

    def listen(self, listener: Callable[[], object], *changes: Change) -> None:
        for change in changes:
            self._listeners[change].append(listener)

    def _tell(self, *changes: Change) -> None:
        if Change.RUNS in changes:
            self._sides = {}
        for listener in dict.fromkeys(listener for change in changes for listener in self._listeners[change]):
            listener()

    def open(self, model: OpenedModel, recipe: Recipe | None = None) -> None:
        self._start(recipe or for_another_model(self._kept_recipe))
        self.opened = model
        self._tell(*Change)

    def restore(self, project: Project, path: Path | None) -> None:
        """Without a `path`, it is work that was never saved."""
        self._start(project.recipe)
        self.opened = project.model
        for role, version in project.data.items():
            self.data[role] = DataInfo(version, project.recipe.data, project.recipe.task, description=version.path.name)
        self.runs = project.runs
        self.current = self._run_with(project.current)
        self._last_id = max((run.id or 0 for run in project.runs), default=0)
        self.path, self._saved = path, self._contents() if path else None
        if path:
            self._kept_recipe = project.recipe
        self._tell(*Change)

    def reload(self, model: OpenedModel) -> None:
        """The same file, opened anew. The settings and the runs stay, and the samples have yet to be read again."""
        project = self.project()
        kept = self._history, self._last_id, self.path, self._saved
        runs = tuple(model.take_over(run, project.model.version) for run in project.runs)
        self.restore(replace(project, model=model, runs=runs), None)
        self._history, self._last_id, self.path, self._saved = kept
        self._tell(Change.RECIPE, Change.SAVED)

    @property
    def _model(self) -> OpenedModel:
        assert self.opened is not None
        return self.opened

    @property
    def stem(self) -> str:
        """What proposed file names start with."""
        return self._model.path.stem

    def project(self) -> Project:
        current = self.current.id if self.current else None
        return Project(self._model, self._contents().data, self.recipe, self.runs, current)

    def mark_saved(self, project: Project, path: Path) -> None:
        # Another model may have been opened while the save waited its turn.
        if project.model is self.opened:
            self.path, self._saved = path, _Contents(project.recipe, project.runs, project.data)
            self._kept_recipe = project.recipe
            self._tell(Change.SAVED)

    def _contents(self) -> _Contents:
        return _Contents(self.recipe, self.runs, {role: info.version for role, info in self.data.items()})

    @property
    def has_unsaved_work(self) -> bool:
        return self.opened is not None and self._contents() != self._saved

    def inputs(self) -> Inputs:
        paths = {role: info.version.path for role, info in self.data.items()}
        steps_in_use = frozenset(step.key for run in self.runs for step in run.steps)
        return Inputs(self._model.source, self.recipe, paths, steps_in_use)

    def inputs_for(self, run: Run | None) -> Inputs:
        """With the samples at the run's own input shapes."""
        if run is None:
            return self.inputs()
        return replace(self.inputs(), recipe=with_shapes_of(run, self.recipe, self._model.source.interface))

    def input_paths(self) -> list[Path]:
        """What no export may overwrite."""
        paths = [*self._model.version.files, *self.inputs().data.values(), self.recipe.data.tokenizer_file]
        return [path for path in paths if path]

    @property
    def original(self) -> Measurement:
        """The source's figures, on the samples that the current run was measured on."""
        return self.current.original if self.current else self._model.description

    def side(self, run: Run | None) -> Side:
        """None stands for the original."""
        if run not in self._sides:
            self._sides[run] = Side.of(run) if run else Side(self._model.source.model, self.original)
        return self._sides[run]

    def sides(self) -> tuple[Side, Side | None]:
        """The two models that every page shows."""
        return self.side(self.baseline), self.side(self.current) if self.current else None

    @property
    def listed_runs(self) -> list[Run]:
        """The pinned ones first."""
        return sorted(self.runs, key=lambda run: not run.pinned)

    def set_data(self, role: Role, info: DataInfo) -> None:
        self.data[role] = info
        self._tell(Change.DATA)

    def remove_data(self, role: Role) -> None:
        del self.data[role]
        self._tell(Change.DATA)

    @property
    def measuring(self) -> DataInfo | None:
        calibration = self.data.get(Role.CALIBRATION)
        return self.data.get(Role.EVALUATION) or (calibration and calibration.held_out) or calibration

    def is_stale(self, run: Run) -> bool:
        """Whether its figures are from other samples than those that are open."""
        return self.measuring is not None and self.measuring.samples_id not in ("", run.measurement.samples_id)

    @property
    def budgets(self) -> Budgets | None:
        """None without any, and while the board's file cannot be read."""
        device = self.recipe.device
        return device.budgets() if device.found_board() or not device.board else None

    @property
    def recipe(self) -> Recipe:
        return self._history.present

    def set_recipe(self, recipe: Recipe) -> None:
        if recipe != self.recipe:
            self._history.add(recipe)
            self._tell(Change.RECIPE)

    @property
    def can_undo(self) -> bool:
        return bool(self._history.earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._history.later)

    def undo(self) -> None:
        self._history.undo()
        self._tell(Change.RECIPE)

    def redo(self) -> None:
        self._history.redo()
        self._tell(Change.RECIPE)

    def with_preset(self, name: str) -> Recipe:
        """The preset, for the same samples, task and device."""
        return with_situation_of(Recipe.preset(name), self.recipe)

    def pair(self) -> tuple[Model | None, Model | None]:
        """The two models to show: around the chosen pass, or else the baseline and the current run."""
        original = self.opened.source.model if self.opened else None
        if self.current is None:
            return original, None
        before = original
        for step in self.current.steps:
            if step.pass_id is self.step:
                return before, step.model
            before = step.model
        return self.baseline.model if self.baseline else original, self.current.model

    def selected_in(self, model: Model | None) -> list[Node]:
        found = counterparts(model.main, self.selection) if model else ()
        return list({node.name: node for node in found if node}.values())

    def focus(self) -> tuple[Graph, Node] | None:
        """The last selected node: on the right if it has that very name there, else wherever it does."""
        found = []
        for model in filter(None, reversed(self.pair())):
            if nodes := self.selected_in(model):
                found.append((model.main, nodes[-1]))
        exact = [(graph, node) for graph, node in found if node.name == self.selection[-1][0]]
        return next(iter(exact or found), None)

    def selected_nodes(self) -> list[Node]:
        """Each where it has the very name that it was picked by, if it does anywhere."""
        by_model = [counterparts(model.main, self.selection) for model in reversed(self.pair()) if model]
        nodes = []
        for names, *twins in zip(self.selection, *by_model, strict=True):
            found: list[Node] = [twin for twin in twins if twin]
            if found:
                nodes.append(next((twin for twin in found if twin.name == names[0]), found[0]))
        return nodes

    def _run_with(self, run_id: RunId | None) -> Run | None:
        return next((run for run in self.runs if run.id == run_id), None)

    def add(self, run: Run) -> None:
        # No id is given twice, or a job's late result for a deleted run would go to a new one.
        self._last_id += 1
        run = replace(run, id=RunId(self._last_id))
        self.runs, self.current, self.step = (*self.runs, run), run, None
        self._tell(Change.RUNS, Change.STEP)

    def take_figures(self, measured: Sequence[Run]) -> None:
        """From runs that were measured again."""
        for run in measured:
            if old := self._run_with(run.id):
                self._put(old.with_figures_of(run))

    def rename(self, run: Run, name: str) -> None:
        if old := self._run_with(run.id):
            self._put(renamed(old, name))

    def pin(self, run: Run, *, pinned: bool) -> None:
        if old := self._run_with(run.id):
            self._put(replace(old, pinned=pinned))

    def set_ranking(self, run: Run, by_layer: Mapping[str, Sensitivity]) -> None:
        if old := self._run_with(run.id):
            layers = []
            for layer in old.layers:
                score, sqnr_db = by_layer.get(layer.name, (None, None))
                layers.append(replace(layer, output_score=score, output_sqnr_db=sqnr_db))
            ranked = replace(old, layers=tuple(layers))
            # A ranking can be made again, and may not have been asked for, so it is no work that could be lost.
            if self._saved:
                self._saved = self._saved._replace(
                    runs=tuple(ranked if own is old else own for own in self._saved.runs)
                )
            self._put(ranked)

    def _put(self, run: Run) -> None:
        """In place of the run with its id."""
        self.runs = tuple(run if old.id == run.id else old for old in self.runs)
        self.current = self.current and self._run_with(self.current.id)
        self.baseline = self.baseline and self._run_with(self.baseline.id)
        self._tell(Change.RUNS)

    def delete(self, *runs: Run) -> None:
        deleted = {run.id for run in runs}
        self.runs = tuple(other for other in self.runs if other.id not in deleted)
        self.baseline = self.baseline and self._run_with(self.baseline.id)
        if self.current and self.current.id in deleted:
            self.current = self.runs[-1] if self.runs else None
            self.step = None
        if self.baseline is self.current:
            self.baseline = None
        self._tell(Change.DISCARDED, Change.RUNS, Change.STEP)

    def show(self, baseline: Run | None, current: Run | None) -> None:
        if baseline is current:
            baseline = None
        if (baseline, current, None) != (self.baseline, self.current, self.step):
            self.baseline, self.current, self.step = baseline, current, None
            self._tell(Change.RUNS, Change.STEP)

    def show_step(self, pass_id: PassId | None) -> None:
        if pass_id is not self.step:
            self.step = pass_id
            self._tell(Change.STEP)

    def select(self, layers: Sequence[Sequence[str]]) -> None:
        if (selection := tuple(map(tuple, layers))) != self.selection:
            self.selection = selection
            self._tell(Change.SELECTION)
