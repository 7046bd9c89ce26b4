"""Opening, saving and exporting, as the user asks for them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtquant.bundled import EXAMPLE
from qtquant.data.shapes import shape_pattern
from qtquant.errors import QtquantError
from qtquant.export.destination import Destination
from qtquant.export.snippets import Language
from qtquant.files import INDEX_SUFFIXES, write_atomically
from qtquant.findings import Code, Finding, Severity
from qtquant.gui import dialogs
from qtquant.gui.banner import Offer
from qtquant.gui.exports import Export
from qtquant.gui.notices import Notices
from qtquant.gui.runner import Runner
from qtquant.gui.snippets import show_snippets
from qtquant.gui.window import Window
from qtquant.importers import Source
from qtquant.measure.sizes import open_inputs
from qtquant.recipe import Recipe
from qtquant.session import Role
from qtquant.wording import listed
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.project.archive import SUFFIX, is_project
from qtquant.workspace.project.opening import open_project
from qtquant.workspace.project.saving import save_project
from qtquant.workspace.state import DataInfo, OpenedModel, Project

MODELS = "Models and projects (*.onnx *.tflite *.keras *.h5 *.hdf5 *.pb *.qtquant);;All files (*)"
_SAMPLES = "Samples (*.npz *.npy *.csv *.tsv *.yaml *.yml *.json);;All files (*)"
_RECIPES = "Recipes (*.toml)"


def _holds_samples(path: Path) -> bool:
    if path.is_dir():
        return not (path / "saved_model.pb").exists()
    return path.suffix.lower() in (".npz", ".npy", ".csv", ".tsv", *INDEX_SUFFIXES)


class Files:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        notices: Notices,
        *,
        run: Callable[[], None],
        data_changed: Callable[[], None],
    ) -> None:
        self._window = window
        self._document = document
        self._runner = runner
        self._notices = notices
        self._run = run
        self._data_changed = data_changed
        document.listen(self._follow_data_settings, Change.RECIPE)

    @property
    def folder(self) -> Path:
        return Path(str(self._window.settings.value("folder", str(Path.home()))))

    def choose(self, title: str, filters: str, chosen: Callable[[Path], None], name: str = "") -> None:
        """With a `name` to propose, it is for saving."""

        def remember(path: Path) -> None:
            self._window.settings.setValue("folder", str(path.parent))
            try:
                chosen(path)
            except QtquantError as error:
                self._notices.fail(error)

        dialogs.choose_file(self._window, title, self.folder / name, filters, remember, saving=bool(name))

    def if_nothing_is_lost(self, go_on: Callable[[], object]) -> None:
        if not self._document.has_unsaved_work:
            go_on()
            return
        text = "The project has runs or settings that are not saved."
        dialogs.confirm(self._window, text, {"Save": lambda: self.save(then_leave=go_on), "Discard": go_on})

    def drop(self, path: Path) -> None:
        document = self._document
        if _holds_samples(path) and document.opened:
            self.add_data(Role.EVALUATION if Role.CALIBRATION in document.data else Role.CALIBRATION, path)
        elif _holds_samples(path):
            self._notices.fail(QtquantError("open a model first, and then add its samples"))
        elif path.suffix.lower() == ".toml" and document.opened:
            self.import_recipe(path)
        else:
            self.open(path)

    def open(self, path: Path, data: Path | None = None) -> None:
        self.if_nothing_is_lost(lambda: self._open(path, {Role.CALIBRATION: data} if data else {}))

    def open_example(self) -> None:
        def opened(model: OpenedModel) -> None:
            self._make_way()
            self._document.open(model, Recipe())
            self._add_all({Role.CALIBRATION: EXAMPLE.calibration, Role.EVALUATION: EXAMPLE.evaluation}, self._run)

        def start() -> None:
            self._make_way()
            self._runner.submit(jobs.open_model, EXAMPLE.model, False, done=opened)

        self.if_nothing_is_lost(start)

    def _make_way(self) -> None:
        """Before opening, and again after it, since what was asked for meanwhile is of the old model too."""
        self._window.banner.hide()
        self._runner.abandon()

    def _open(self, path: Path, data: dict[Role, Path], *, allow_code: bool = False) -> None:
        def failed(error: QtquantError) -> None:
            trust = Offer("Trust this file and open it", lambda: self._open(path, data, allow_code=True))
            self._notices.fail(error, trust if error.finding.code is Code.UNTRUSTED_CODE else None)

        def opened(result: OpenedModel | Project) -> None:
            self._make_way()
            if isinstance(result, Project):
                self._restore(result, path)
            else:
                self._begin(result, data)
            self._window.remember(path)

        self._make_way()
        job = open_project if is_project(path) else jobs.open_model
        self._runner.submit(job, path, allow_code, done=opened, failed=failed)

    def _begin(self, model: OpenedModel, data: dict[Role, Path]) -> None:
        self._document.open(model)
        # The inspector lists the notes.
        self._notices.show([finding for finding in model.source.findings if finding.severity is not Severity.NOTE])
        if data:
            self._add_all(data, self._data_changed)
        else:
            self._ask_for_open_sizes(model.source)

    def _ask_for_open_sizes(self, source: Source) -> None:
        document, model = self._document, source.interface
        patterns = {port.aliases[0]: shape_pattern(port, model, document.recipe.data) for port in model.ports}
        if unknown := {name: pattern for name, pattern in patterns.items() if -1 in pattern}:
            dialogs.choose_shapes(
                self._window,
                unknown,
                {port.aliases[0]: port.tensor.shape for port in model.ports if not open_inputs(source.model.main)},
                lambda shapes: document.set_recipe(document.recipe.with_values({"data.shapes": shapes})),
            )

    def _restore(self, project: Project, path: Path) -> None:
        self._document.restore(project, path)
        self._notices.show(project.findings)
        present = {role: version.path for role, version in project.data.items() if version.path.exists()}
        self._add_all(present, self._data_changed)

    def _add_all(self, data: dict[Role, Path], then: Callable[[], None]) -> None:
        """One set after another, so that a failure ends it."""
        if not data:
            then()
            return
        (role, path), *others = data.items()
        self.add_data(role, path, then=lambda: self._add_all(dict(others), then))

    def choose_data(self, role: Role, *, folder: bool) -> None:
        self.choose(f"Choose the {role.value} samples", "" if folder else _SAMPLES, partial(self.add_data, role))

    def add_data(self, role: Role, path: Path, then: Callable[[], None] | None = None) -> None:
        def added(info: DataInfo) -> None:
            self._take_data(role, info)
            (then or self._data_changed)()
            self._follow_data_settings()
            calibration = self._document.data.get(Role.CALIBRATION)
            if role is Role.EVALUATION and calibration and calibration.held_out:
                # None need be kept back now.
                self.read_samples_again()

        inputs = self._document.inputs()
        inputs = replace(inputs, data={**inputs.data, role: path})
        self._runner.submit(jobs.open_data, inputs, role, done=added, key=role)

    def _take_data(self, role: Role, info: DataInfo) -> None:
        self._document.set_data(role, info)
        self._notices.clear_error()
        self._notices.show(info.findings)

    def _follow_data_settings(self) -> None:
        if not all(info.is_read_with(self._document.recipe) for info in self._document.data.values()):
            self._window.banner.hide()
            self.read_samples_again()

    def read_samples_again(self) -> None:
        inputs = self._document.inputs()

        def read(infos: dict[Role, DataInfo]) -> None:
            # Other samples may have been added while this waited its turn.
            if self._document.inputs().data != inputs.data:
                self.read_samples_again()
                return
            for role, info in infos.items():
                self._take_data(role, info)
            self._data_changed()

        self._runner.submit(jobs.open_all_data, inputs, done=read, key=jobs.open_all_data)

    def save(self, *, rename: bool = False, then_leave: Callable[[], object] | None = None) -> None:
        def write(path: Path) -> None:
            if then_leave:
                # A run that ended meanwhile would be in no file.
                self._runner.abandon()
            project = self._document.project()

            def saved(_: None) -> None:
                self._document.mark_saved(project, path)
                self._window.remember(path)
                self._window.statusBar().showMessage(f"Saved {path}", 5000)
                if then_leave:
                    then_leave()

            self._runner.submit(save_project, project, path, done=saved, writes=path)

        if self._document.path and not rename:
            write(self._document.path)
        else:
            self.choose("Save the project", f"qtquant projects (*{SUFFIX})", write, self._stem() + SUFFIX)

    def _stem(self) -> str:
        return self._document.opened.path.stem if self._document.opened else "model"

    def export(self, export: Export) -> None:
        run = self._document.current
        assert run is not None

        def written(outcome: tuple[list[Path], tuple[Finding, ...]]) -> None:
            paths, findings = outcome
            self._notices.show(findings)
            self._window.statusBar().showMessage(f"Wrote {listed(map(str, paths))}", 8000)

        def write(path: Path) -> None:
            destination = Destination(path, export.content)
            self._runner.submit(jobs.export, self._document.inputs(), run, destination, done=written, writes=path)

        word = re.sub(r"\W+", "_", run.given_name or run.title).strip("_")
        self.choose("Export", export.filters, write, f"{self._stem()}_{word}{export.ending}")

    def show_snippets(self) -> None:
        run = self._document.current
        assert run is not None
        first = Language.for_target((run.recipe or self._document.recipe).profile)
        self._runner.submit(
            jobs.snippets, self._document.inputs(), run, done=partial(show_snippets, self._window, first)
        )

    def export_bytes(self, title: str, filters: str, suffix: str, content: Callable[[Path], bytes]) -> None:
        sources = self._document.input_paths()
        self.choose(title, filters, lambda path: write_atomically(path, content(path), sources), self._stem() + suffix)

    def export_recipe(self) -> None:
        self.export_bytes("Export the recipe", _RECIPES, ".toml", lambda _: self._document.recipe.to_toml().encode())

    def import_recipe(self, path: Path | None = None) -> None:
        if path is None:
            self.choose("Import a recipe", _RECIPES, self.import_recipe)
            return
        try:
            self._document.set_recipe(Recipe.load(path))
        except QtquantError as error:
            self._notices.fail(error)
