"""Starting runs and working with them, as the user asks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtquant.errors import QtquantError, RecipeError
from qtquant.gui import dialogs
from qtquant.gui.limits import choose_limits
from qtquant.gui.notices import Notices
from qtquant.gui.runner import Runner
from qtquant.gui.window import Window
from qtquant.measure.run import Run
from qtquant.recipe.recipe import PRESETS
from qtquant.search.limits import Limits
from qtquant.search.sensitivity import Sensitivity
from qtquant.wording import counted
from qtquant.workspace import jobs
from qtquant.workspace.document import Document
from qtquant.workspace.naming import name_refusal


class Runs:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        notices: Notices,
        *,
        read_samples_again: Callable[[], None],
    ) -> None:
        self._window, self._document, self._runner = window, document, runner
        self._notices, self._read_samples_again = notices, read_samples_again

    @property
    def must_wait(self) -> bool:
        """Not for what a changed setting starts: the click on Run that leaves a field would be lost."""
        return self._runner.has_jobs_besides(jobs.measure_again, jobs.open_all_data)

    def run(self) -> None:
        self._notices.clear_error()
        self._runner.submit(jobs.convert, self._document.inputs(), None, done=self._add)

    def _add(self, run: Run) -> None:
        self._document.add(run)
        if self._document.is_stale(run):
            # Either the run or the window is behind the samples on disk, and only reading them tells which.
            self._read_samples_again()
        else:
            self.measure_stale()

    def measure_stale(self) -> None:
        """Figures side by side must come from the same samples."""
        document = self._document
        if stale := list(filter(document.is_stale, document.runs)):
            job = jobs.measure_again
            self._runner.submit(job, document.inputs(), stale, done=document.take_figures, key=job)

    def try_presets(self) -> None:
        skipped: list[str] = []

        def skip(name: str, error: QtquantError) -> None:
            skipped.append(f"{name} was skipped: {error}")
            self._window.banner.tell("\n".join(skipped))

        for name in PRESETS:
            try:
                inputs = replace(self._document.inputs(), recipe=self._document.with_preset(name))
            except RecipeError as error:
                skip(name, error)
            else:
                self._runner.submit(jobs.convert, inputs, None, done=self._add, failed=partial(skip, name))

    def add_outside(self, path: Path) -> None:
        self._runner.submit(jobs.add_outside, self._document.inputs(), path, done=self._add)

    def ask_limits(self) -> None:
        document = self._document
        original = document.original
        at_8_bits = replace(original, bytes=original.bytes // 4, footprint=None)
        known = document.current.measurement if document.current else at_8_bits
        try:
            choose_limits(self._window, document.recipe, known, self.tune)
        except RecipeError as error:
            self._notices.fail(error)

    def tune(self, limits: Limits) -> None:
        def tuned(run: Run) -> None:
            self._add(run)
            self.restore_settings()

        self._runner.submit(jobs.convert, self._document.inputs(), limits, done=tuned)

    def rank_layers(self, then: Callable[[], None]) -> None:
        run = self._current()

        def ranked(costs: dict[str, Sensitivity]) -> None:
            self._document.set_ranking(run, costs)
            then()

        self._runner.submit(jobs.rank_layers, self._document.inputs(), run, done=ranked)

    def toggle_pin(self) -> None:
        self._document.pin(self._current(), pinned=not self._current().pinned)

    def delete_unpinned(self) -> None:
        runs = [run for run in self._document.runs if not run.pinned]
        text = f"Delete {counted(len(runs), 'unpinned run')}? This cannot be undone."
        dialogs.confirm(self._window, text, {"Delete": lambda: self._document.delete(*runs)}, careful=True)

    def rename(self) -> None:
        document, run = self._document, self._current()
        dialogs.choose_name(
            self._window,
            "Rename the run",
            run.name,
            refusal=lambda name: name_refusal(run, name, document.runs),
            chosen=partial(document.rename, run),
        )

    def delete(self) -> None:
        run = self._current()
        dialogs.confirm(
            self._window,
            f"Delete '{run.name}'? This cannot be undone.",
            {"Delete": lambda: self._document.delete(run)},
            careful=True,
        )

    def restore_settings(self) -> None:
        if recipe := self._current().recipe:
            self._document.set_recipe(recipe)

    def _current(self) -> Run:
        assert self._document.current is not None
        return self._document.current
