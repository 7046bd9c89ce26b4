"""Opening, saving and exporting, as the user asks for them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtquant.bundled import EXAMPLE
from qtquant.data.shapes import shape_pattern
from qtquant.errors import QtquantError, UntrustedCodeError
from qtquant.files import write_atomically
from qtquant.gui import dialogs
from qtquant.gui.runner import Runner
from qtquant.gui.window import Window
from qtquant.recipe import Recipe
from qtquant.wording import listed
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.project import is_project, open_project, save_project
from qtquant.workspace.state import DataInfo, Project, Role, Source

MODELS = "Models and projects (*.tflite *.keras *.h5 *.hdf5 *.pb *.qtquant);;All files (*)"
_SAMPLES = "Samples (*.npz *.npy *.csv *.tsv);;All files (*)"
_RECIPES = "Recipes (*.toml)"
# For each export: what the job is to write, and the files that it may be.
EXPORTS = {
    "model": ("model", "TFLite model (*.tflite)"),
    "c": ("model", "C++ source and header (*.cc);;C source and header (*.c)"),
    "vela": ("compiled", "Compiled model (*.tflite);;C++ source and header (*.cc)"),
    "report": ("report", "Web page (*.html);;JSON (*.json)"),
    "layers": ("report", "CSV (*.csv)"),
}


class Files:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        fail: Callable[[QtquantError], None],
        run: Callable[[], None],
    ) -> None:
        self._window, self._document, self._runner, self._fail, self._run = window, document, runner, fail, run
        self.data_changed: Callable[[], None] = lambda: None
        self._data_settings = document.recipe.data
        document.listen(self._read_again, Change.RECIPE)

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
                self._fail(error)

        dialogs.choose_file(self._window, title, self.folder / name, filters, remember, saving=bool(name))

    def if_nothing_is_lost(self, go_on: Callable[[], object]) -> None:
        if not self._document.has_unsaved_work:
            go_on()
            return
        text = "The project has runs or settings that are not saved."
        dialogs.confirm(self._window, text, {"Save": lambda: self.save(then=go_on), "Discard": go_on})

    def drop(self, path: Path) -> None:
        samples = (path.is_dir() and not (path / "saved_model.pb").exists()) or path.suffix.lower() in (
            ".npz",
            ".npy",
            ".csv",
            ".tsv",
        )
        if samples and self._document.source:
            self.add_data("evaluation" if "calibration" in self._document.data else "calibration", path)
        elif samples:
            self._fail(QtquantError("open a model first, and then add its samples"))
        elif path.suffix.lower() == ".toml" and self._document.source:
            self.import_recipe(path)
        else:
            self.open(path)

    def open(self, path: Path, data: Path | None = None) -> None:
        self.if_nothing_is_lost(lambda: self._open(path, {"calibration": data} if data else {}))

    def open_example(self) -> None:
        data: dict[Role, Path] = {"calibration": EXAMPLE.calibration, "evaluation": EXAMPLE.evaluation}
        self.if_nothing_is_lost(lambda: self._open(EXAMPLE.model, data, example=True))

    def _open(self, path: Path, data: dict[Role, Path], allow_code: bool = False, example: bool = False) -> None:
        def failed(error: QtquantError) -> None:
            if isinstance(error, UntrustedCodeError):
                remedy = "Trust this file and open it", lambda: self._open(path, data, allow_code=True)
                self._window.banner.tell(str(error).replace(" (--allow-code)", ""), error=True, remedy=remedy)
            else:
                self._fail(error)

        def opened(result: Source | Project) -> None:
            if isinstance(result, Project):
                self._restore(result, path)
            else:
                self._begin(result, data, example)
            if not example:
                self._window.remember(path)

        self._window.banner.hide()
        self._runner.abandon()
        self._runner.submit(
            open_project if is_project(path) else jobs.open_model, path, allow_code, done=opened, failed=failed
        )

    def _begin(self, source: Source, data: dict[Role, Path], example: bool) -> None:
        document = self._document
        document.open(source, Recipe() if example else None)
        if source.model.remarks:
            self._window.banner.tell(
                "\n".join(f"{source.reference.path.name}: {remark}" for remark in source.model.remarks)
            )
        self._add_all(list(data.items()), self._run if example else None)
        patterns = {
            port.aliases[0]: shape_pattern(port, source.model, document.recipe.data) for port in source.model.ports
        }
        if (unknown := {name: pattern for name, pattern in patterns.items() if -1 in pattern}) and not data:
            dialogs.choose_shapes(
                self._window,
                unknown,
                lambda shapes: document.set_recipe(document.recipe.with_values({"data.shapes": shapes})),
            )

    def _restore(self, project: Project, path: Path) -> None:
        self._data_settings = project.recipe.data
        self._document.restore(project, path)
        if project.warnings:
            self._window.banner.tell("\n".join(project.warnings))
        self._add_all(
            [(role, reference.path) for role, reference in project.data.items() if reference.path.exists()], None
        )

    def _add_all(self, data: list[tuple[Role, Path]], then: Callable[[], None] | None) -> None:
        if data:
            self.add_data(*data[0], then=lambda: self._add_all(data[1:], then))
        else:
            (then or self.data_changed)()

    def choose_data(self, role: Role, folder: bool) -> None:
        self.choose(f"Choose the {role} samples", "" if folder else _SAMPLES, partial(self.add_data, role))

    def add_data(self, role: Role, path: Path, then: Callable[[], None] | None = None) -> None:
        def added(info: DataInfo) -> None:
            document = self._document
            document.set_data(role, info)
            if self._window.banner.is_error:
                self._window.banner.hide()
            if texts := [*([info.advice.text] if info.advice else []), *info.warnings]:
                values = info.advice.values if info.advice else {}
                remedy = "Apply", lambda: document.set_recipe(document.recipe.with_values(values))
                self._window.banner.tell("\n".join(texts), remedy=remedy if values else None)
            (then or self.data_changed)()

        inputs = self._document.inputs()
        self._runner.submit(
            jobs.open_data, replace(inputs, data={**inputs.data, role: path}), role, done=added, key=f"data {role}"
        )

    def _read_again(self) -> None:
        if self._data_settings != self._document.recipe.data:
            self._data_settings = self._document.recipe.data
            if self._document.data:
                self._window.banner.hide()
                self._add_all([(role, info.reference.path) for role, info in self._document.data.items()], None)

    def save(self, rename: bool = False, then: Callable[[], object] = lambda: None) -> None:
        def write(path: Path) -> None:
            project = self._document.project()

            def saved(_: None) -> None:
                self._document.mark_saved(project, path)
                self._window.remember(path)
                self._window.statusBar().showMessage(f"Saved {path}", 5000)
                then()

            self._runner.submit(save_project, project, path, done=saved)

        if self._document.path and not rename:
            write(self._document.path)
        else:
            self.choose("Save the project", "qtquant projects (*.qtquant)", write, f"{self._stem()}.qtquant")

    def _stem(self) -> str:
        return self._document.source.reference.path.stem if self._document.source else "model"

    def export(self, kind: str) -> None:
        run, (job, filters) = self._document.current, EXPORTS[kind]
        assert run is not None
        suffix, word = (
            re.findall(r"\*(\.\w+)", filters)[0],
            re.sub(r"\W+", "_", run.name.rpartition(": ")[2]).strip("_"),
        )

        def written(paths: list[Path]) -> None:
            self._window.statusBar().showMessage(f"Wrote {listed(map(str, paths))}", 8000)

        name = f"{self._stem()}_{word}{'_vela' * (kind == 'vela')}{suffix}"
        self.choose(
            "Export",
            filters,
            lambda path: self._runner.submit(jobs.export_files, self._document.inputs(), run, path, job, done=written),
            name,
        )

    def export_bytes(self, title: str, filters: str, suffix: str, content: Callable[[Path], bytes]) -> None:
        inputs = self._document.inputs()
        sources = [inputs.source.reference.path, *inputs.data.values()]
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
            self._fail(error)
