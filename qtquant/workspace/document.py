"""Everything that the window shows, as a plain object that tells its listeners what changed."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from qtquant.errors import RecipeError
from qtquant.graph import Graph, Model, Node
from qtquant.measure.matching import aliases, counterpart
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment
from qtquant.recipe.layers import rule_name
from qtquant.workspace.state import DataInfo, Inputs, Measured, Project, Role, Source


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


class Document:
    def __init__(self) -> None:
        self._listeners: defaultdict[Change, list[Callable[[], None]]] = defaultdict(list)
        self.source: Source | None = None
        self.recipe = Recipe()
        self._clear()

    def _clear(self) -> None:
        self.data: dict[Role, DataInfo] = {}
        self.runs: tuple[Run, ...] = ()
        self.current: Run | None = None
        # What the current run is shown beside; None for the original.
        self.baseline: Run | None = None
        # For each selected layer, the names that it may go by in any model, the surest first.
        self.selection: tuple[tuple[str, ...], ...] = ()
        self.step = ""
        self.path: Path | None = None
        self._earlier: list[Recipe] = []
        self._later: list[Recipe] = []
        self._saved = self._contents()

    def listen(self, listener: Callable[[], None], *changes: Change) -> None:
        for change in changes:
            self._listeners[change].append(listener)

    def _tell(self, *changes: Change) -> None:
        for listener in dict.fromkeys(listener for change in changes for listener in self._listeners[change]):
            listener()

    def open(self, source: Source, recipe: Recipe | None = None) -> None:
        """Layer rules and preprocessing belong to the model before, so they go."""
        self.source, self.recipe = source, recipe or self.recipe.with_values({"layers": [], "data": {}})
        self._clear()
        self._tell(*Change)

    def restore(self, project: Project, path: Path) -> None:
        self.source, self.recipe = project.source, project.recipe
        self._clear()
        self.data = {role: DataInfo(reference, reference.path.name) for role, reference in project.data.items()}
        self.runs, self.current = project.runs, None if project.current is None else project.runs[project.current]
        self.path, self._saved = path, self._contents()
        self._tell(*Change)

    def project(self) -> Project:
        assert self.source is not None
        data = {role: info.reference for role, info in self.data.items()}
        return Project(
            self.source, data, self.recipe, self.runs, self.runs.index(self.current) if self.current else None
        )

    def mark_saved(self, project: Project, path: Path) -> None:
        self.path, self._saved = path, (project.recipe, project.runs, dict(project.data))
        self._tell(Change.SAVED)

    def _contents(self) -> tuple[object, ...]:
        return self.recipe, self.runs, {role: info.reference for role, info in self.data.items()}

    @property
    def has_unsaved_work(self) -> bool:
        return self.source is not None and self._contents() != self._saved

    def inputs(self) -> Inputs:
        assert self.source is not None
        return Inputs(self.source, self.recipe, {role: info.reference.path for role, info in self.data.items()})

    def set_data(self, role: Role, info: DataInfo | None) -> None:
        self.data = {key: value for key, value in (self.data | {role: info}).items() if value}
        self._tell(Change.DATA)

    @property
    def measuring(self) -> DataInfo | None:
        return self.data.get("evaluation") or self.data.get("calibration")

    def set_recipe(self, recipe: Recipe) -> None:
        if recipe != self.recipe:
            self._earlier.append(self.recipe)
            self.recipe, self._later = recipe, []
            self._tell(Change.RECIPE)

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def can_redo(self) -> bool:
        return bool(self._later)

    def undo(self) -> None:
        self._move(self._earlier, self._later)

    def redo(self) -> None:
        self._move(self._later, self._earlier)

    def _move(self, take: list[Recipe], give: list[Recipe]) -> None:
        if take:
            give.append(self.recipe)
            self.recipe = take.pop()
            self._tell(Change.RECIPE)

    def with_preset(self, name: str) -> Recipe:
        """The preset, for the same samples and target."""
        own = self.recipe.to_dict()
        return Recipe.preset(name).with_values({"data": own["data"], "target": own["target"]})

    def set_layers(self, nodes: Sequence[Node], effects: Mapping[str, Any]) -> None:
        """Gives each node one rule of its own with these effects, after all others. None unsets one."""
        assert self.source is not None
        rules: list[dict[str, Any]] = self.recipe.to_dict()["layers"]
        for node in nodes:
            if not (name := rule_name(node, self.source.model)):
                raise RecipeError(f"'{node.name}' was added by a pass; set the layers around it instead")
            own = [rule for rule in rules if rule["match"] == name and "op" not in rule]
            merged = {key: value for rule in (*own, effects) for key, value in rule.items()}
            kept = {key: value for key, value in merged.items() if value is not None and key != "match"}
            rules = [rule for rule in rules if rule not in own] + [{"match": name, **kept}] * bool(kept)
        self.set_recipe(self.recipe.with_values({"layers": rules}))

    def command(self) -> str:
        """The command line that converts as the window would, for a POSIX shell."""
        assert self.source is not None
        model, (preset, differences) = self.source.reference.path, self.recipe.nearest_preset()
        words = [
            "qtquant",
            "convert",
            str(model),
            "-o",
            str(model.with_name(f"{model.stem}_{preset}.tflite")),
            "--preset",
            preset,
        ]
        words += [word for pair in differences.items() for word in ("--set", assignment(*pair))]
        for role, info in self.data.items():
            words += ["--data" if role == "calibration" else "--eval", str(info.reference.path)]
        return shlex.join(words + ["--allow-code"] * self.source.model.allows_code)

    def pair(self) -> tuple[Model | None, Model | None]:
        """The two models to show: around the chosen pass, or else the baseline and the current run."""
        original, run = self.source.model if self.source else None, self.current
        for index, step in enumerate(run.steps if run else ()):
            if run and step.name == self.step and step.key:
                return run.steps[index - 1].model if index else original, step.model
        return self.baseline.model if self.baseline else original, run.model if run else None

    def selected_in(self, model: Model | None) -> list[Node]:
        found = (counterpart(model.main, names) for names in self.selection) if model else ()
        return list({node.name: node for node in found if node}.values())

    def focus(self) -> tuple[Graph, Node] | None:
        """The last selected node: on the right if it has that very name there, else wherever it does."""
        found = [(model.main, nodes[-1]) for model in self.pair()[::-1] if model and (nodes := self.selected_in(model))]
        return min(found, key=lambda pair: pair[1].name != self.selection[-1][0], default=None)

    def selected_nodes(self) -> list[Node]:
        """Each where it has the very name that it was picked by, if it does anywhere."""
        nodes = [node for model in self.pair()[::-1] for node in self.selected_in(model)]
        found = (
            [node for node in nodes if node.name == names[0]]
            or [node for node in nodes if set(aliases(node)) & set(names)]
            for names in self.selection
        )
        return [candidates[0] for candidates in found if candidates]

    def add(self, measured: Measured) -> None:
        (run,) = measured.runs
        numbers = [int(found[1]) for other in self.runs if (found := re.match(r"Run ([0-9]{1,6}):", other.name))]
        run = replace(run, name=f"Run {max([len(self.runs), *numbers]) + 1}: {run.name}")
        self.runs, self.current, self.step = (*self.runs, run), run, ""
        self._set_original(measured)
        self._tell(Change.RUNS, Change.STEP)

    def update(self, old: Sequence[Run], measured: Measured) -> None:
        self._set_original(measured)
        for before, after in zip(old, measured.runs, strict=True):
            self.change_run(before, measurement=after.measurement, layers=after.layers, caveats=after.caveats)

    def _set_original(self, measured: Measured) -> None:
        assert self.source is not None
        self.source = replace(self.source, measurement=measured.original)

    def change_run(self, run: Run, **changes: Any) -> None:
        """A run is known by its model, so it is found even if it was renamed while a job had it."""
        swaps = {
            old: replace(old, **changes)
            for old in self.runs
            if old is run or (run not in self.runs and old.steps is run.steps and old.model is run.model)
        }
        self.runs = tuple(swaps.get(old, old) for old in self.runs)
        self.current, self.baseline = (swaps.get(one, one) if one else None for one in (self.current, self.baseline))
        self._tell(Change.RUNS)

    def delete(self, run: Run) -> None:
        self.runs = tuple(other for other in self.runs if other is not run)
        self.baseline = None if self.baseline is run else self.baseline
        if self.current is run:
            self.current, self.step = self.runs[-1] if self.runs else None, ""
        self._tell(Change.RUNS, Change.STEP)

    def show(self, baseline: Run | None, current: Run | None) -> None:
        if (baseline, current, "") != (self.baseline, self.current, self.step):
            self.baseline, self.current, self.step = baseline, current, ""
            self._tell(Change.RUNS, Change.STEP)

    def show_step(self, name: str) -> None:
        if name != self.step:
            self.step = name
            self._tell(Change.STEP)

    def select(self, layers: Sequence[Sequence[str]]) -> None:
        if (selection := tuple(map(tuple, layers))) != self.selection:
            self.selection = selection
            self._tell(Change.SELECTION)
