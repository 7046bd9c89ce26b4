"""Opening and saving, as the user asks for them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from qtquant.bundled import Example
from qtquant.data.sentences.inputs import takes_tokens
from qtquant.data.shapes import shape_pattern
from qtquant.errors import QtquantError
from qtquant.findings import Code
from qtquant.gui import dialogs
from qtquant.gui.banner import Offer
from qtquant.gui.edits import Edits
from qtquant.gui.notices import Notices
from qtquant.gui.runner import Runner
from qtquant.gui.sample_sets import SampleSets, holds_samples, is_tokenizer
from qtquant.gui.window import Request, Window
from qtquant.importers import Source
from qtquant.measure.sizes import open_inputs
from qtquant.recipe import Recipe
from qtquant.recipe.data import USUAL_HOLDOUT
from qtquant.session import Role
from qtquant.wording import listed
from qtquant.workspace import jobs
from qtquant.workspace.document import Document
from qtquant.workspace.project.archive import SUFFIX, is_project
from qtquant.workspace.project.opening import missing_file, open_project
from qtquant.workspace.project.saving import save_project
from qtquant.workspace.state import OpenedModel, Project

T = TypeVar("T")


class Files:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        notices: Notices,
        sample_sets: SampleSets,
        edits: Edits,
        *,
        run: Callable[[], None],
    ) -> None:
        self._window, self._document, self._runner, self._notices = window, document, runner, notices
        self._sample_sets, self._edits, self._run = sample_sets, edits, run
        # Samples that came before their model was open.
        self._waiting_samples: list[Path] = []

    def if_nothing_is_lost(self, go_on: Callable[[], object]) -> None:
        if not self._document.has_unsaved_work:
            go_on()
            return
        text = "The project has runs or settings that are not saved."
        dialogs.confirm(self._window, text, {"Save": lambda: self.save(then_leave=go_on), "Discard": go_on})

    def serve(self, request: Request) -> None:
        if isinstance(request, Example):
            self.open_example(request)
            return
        samples = list(filter(holds_samples, request))
        recipes = [path for path in request if path.suffix.lower() == ".toml"]
        tokenizers = list(filter(is_tokenizer, request))
        models = [path for path in request if path not in (*samples, *recipes, *tokenizers)]
        if max(map(len, (models, recipes, tokenizers))) > 1 or len(samples) > len(Role):
            names = listed(path.name for path in request)
            hint = "drop one model, a folder of samples, or both; images go in their folder"
            self._notices.fail(QtquantError(f"{names} cannot be opened together: {hint}"))
        elif models:
            self.open(models[0], samples, recipe=next(iter(recipes), None), tokenizer=next(iter(tokenizers), None))
        elif self._document.opened and not self._runner.has_job(jobs.open_model):
            for recipe in recipes:
                self.import_recipe(recipe)
            for tokenizer in tokenizers:
                self._sample_sets.use_tokenizer(tokenizer)
            self._sample_sets.add_dropped(samples)
        elif recipes:
            self._notices.fail(QtquantError("open a model first, and then import its recipe"))
        elif tokenizers:
            self._notices.fail(QtquantError("open a model first, and then add its tokenizer"))
        elif samples:
            self._waiting_samples = [*self._waiting_samples, *samples][-len(Role) :]
            self._notices.remark(f"{listed(path.name for path in samples)} will be read once a model is open.")

    def open(
        self, path: Path, samples: Sequence[Path] = (), *, recipe: Path | None = None, tokenizer: Path | None = None
    ) -> None:
        def opened(result: OpenedModel | Project) -> None:
            self._window.remember(path)
            if isinstance(result, Project):
                self._restore(result, path)
            else:
                self._document.open(result)
            if recipe:
                self.import_recipe(recipe)
            if tokenizer:
                self._sample_sets.use_tokenizer(tokenizer)
            if isinstance(result, OpenedModel) and not (samples or self._waiting_samples):
                self._ask_for_open_sizes(result.source)
            self._read_samples(samples)

        job: Callable[..., OpenedModel | Project] = open_project if is_project(path) else jobs.open_model
        self.if_nothing_is_lost(lambda: self._read(job, path, opened))

    def reload(self) -> None:
        """For a model that was trained again."""
        document = self._document
        assert document.opened is not None

        def opened(model: OpenedModel) -> None:
            document.reload(model)
            self._notices.show([missing_file(path) for path in document.inputs().data.values() if not path.exists()])
            self._read_samples()

        self._read(jobs.open_model, document.opened.path, opened)

    def open_example(self, example: Example) -> None:
        def opened(model: OpenedModel) -> None:
            holdout = 0.0 if example.evaluation else USUAL_HOLDOUT
            self._document.open(model, Recipe().with_values({"data.holdout": holdout, **example.settings}))
            sets = zip(Role, filter(None, (example.calibration, example.evaluation)), strict=False)
            self._sample_sets.add_all(dict(sets), then=self._run)

        self.if_nothing_is_lost(lambda: self._read(jobs.open_model, example.model, opened))

    def recover(self, path: Path, then: Callable[[], None]) -> None:
        """Opens a project as work that has yet to be saved."""

        def opened(project: Project) -> None:
            self._restore(project, None)
            self._read_samples()
            then()

        self.if_nothing_is_lost(lambda: self._read(open_project, path, opened))

    def _make_way(self) -> None:
        """Before opening, and again after it, since what was asked for meanwhile is of the old model too."""
        self._window.banner.hide()
        self._runner.abandon()

    def _read(
        self, job: Callable[..., T], path: Path, opened: Callable[[T], None], *, allow_code: bool = False
    ) -> None:
        def failed(error: QtquantError) -> None:
            if error.finding.code is Code.UNTRUSTED_CODE:
                trust = partial(self._read, job, path, opened, allow_code=True)
                self._notices.fail(error, Offer("Trust this file and open it", trust))
            else:
                self._notices.fail(error)

        def done(result: T) -> None:
            self._make_way()
            opened(result)

        self._make_way()
        self._runner.submit(job, path, allow_code, done=done, failed=failed, key=jobs.open_model)

    def _read_samples(self, dropped: Sequence[Path] = ()) -> None:
        """Those that the document names, with those that came with its model, or else before it."""
        self._sample_sets.read_named(dropped or self._waiting_samples)
        self._waiting_samples = []

    def _ask_for_open_sizes(self, source: Source) -> None:
        model, settings = source.interface, self._document.recipe.data
        patterns = {port.aliases[0]: shape_pattern(port, model, settings) for port in model.ports}
        unknown = {name: pattern for name, pattern in patterns.items() if -1 in pattern}
        # Sentences settle their own length, for all inputs at once.
        if not unknown or takes_tokens(model):
            return
        examples = {}
        if not open_inputs(source.model.main):
            examples = {port.aliases[0]: port.tensor.shape for port in model.ports}
        dialogs.choose_shapes(
            self._window, unknown, examples, lambda shapes: self._edits.set_values({"data.shapes": shapes})
        )

    def _restore(self, project: Project, path: Path | None) -> None:
        self._document.restore(project, path)
        self._notices.show(project.findings)

    def save(self, *, rename: bool = False, then_leave: Callable[[], object] | None = None) -> None:
        document = self._document

        def write(path: Path) -> None:
            if then_leave:
                # A run that ended meanwhile would be in no file.
                self._runner.abandon()
            project = document.project()

            def saved(_: None) -> None:
                document.mark_saved(project, path)
                self._window.remember(path)
                self._notices.remark(f"Saved {path}")
                if then_leave:
                    then_leave()

            self._runner.submit(save_project, project, path, done=saved, writes=path)

        if document.path and not rename:
            write(document.path)
        else:
            self._window.choose_file("Save the project", f"qtquant projects (*{SUFFIX})", write, document.stem + SUFFIX)

    def import_recipe(self, path: Path | None = None) -> None:
        if path is None:
            self._window.choose_file("Import a recipe", "Recipes (*.toml)", self.import_recipe)
        else:
            self._edits.change(lambda: Recipe.load(path))
