"""Exporting, as the user asks for it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from qtquant.errors import QtquantError
from qtquant.export.destination import Content, Destination
from qtquant.export.snippets import Language
from qtquant.files import write_atomically
from qtquant.findings import Finding
from qtquant.gui.export_dialog import ExportDialog, Format
from qtquant.gui.graph.image import png_of, svg_of
from qtquant.gui.graph.layout import Layout, lay_out
from qtquant.gui.graph.picture import Picture
from qtquant.gui.notices import Notices
from qtquant.gui.runner import Runner
from qtquant.gui.snippets import show_snippets
from qtquant.gui.theme import Tone
from qtquant.gui.window import Window
from qtquant.measure.run import Run
from qtquant.session import Role
from qtquant.wording import listed
from qtquant.workspace import jobs
from qtquant.workspace.command import calibrates_otherwise, command_for
from qtquant.workspace.document import Document
from qtquant.workspace.standing import caveat_of


def _proposed_name(stem: str, run: Run | None) -> str:
    if run is None:
        return stem + Format.RECIPE.suffixes[0]
    word = re.sub(r"\W+", "_", run.given_name or run.title).strip("_")
    for_board = run.recipe is not None and run.recipe.device.board is not None
    return f"{stem}_{word}{(Format.FIRMWARE if for_board else Format.MODEL).suffixes[0]}"


class Exports:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        notices: Notices,
        *,
        shown_picture: Callable[[], Picture | None],
    ) -> None:
        self._window, self._document, self._runner, self._notices = window, document, runner, notices
        self._shown_picture = shown_picture

    def ask(self) -> None:
        document, run = self._document, self._document.current
        dialog = ExportDialog(
            self._window,
            run,
            caveat_of(run, document) if run else "",
            self._window.folder / _proposed_name(document.stem, run),
            document.input_paths(),
        )
        dialog.chosen.connect(partial(self._export, run))
        if run:
            dialog.command_wanted.connect(partial(self._copy_command_of, run, dialog))
            dialog.snippets_wanted.connect(partial(self._show_snippets_of, run))
        dialog.open()

    def _export(self, run: Run | None, path: Path, content: Content | None) -> None:
        self._window.settings.setValue("folder", str(path.parent))
        if content is None:
            self._export_graph(run, path)
        elif run is None:
            self._write(path, self._document.recipe.to_toml().encode())
        else:
            destination = Destination(path, content)
            self._runner.submit(jobs.export, self._document.inputs(), run, destination, done=self._tell, writes=path)

    def _export_graph(self, run: Run | None, path: Path) -> None:
        """As the Graph page shows it, or from another page, the result with nothing folded."""
        assert self._document.opened is not None
        source = self._document.opened.source.model
        model = run.model if run else source
        encode = png_of if path.suffix.lower() == ".png" else svg_of

        def write(layout: Layout) -> None:
            self._write(path, encode(Picture(model.main, layout, folded=(), unfolded=())))

        if picture := self._shown_picture():
            self._write(path, encode(picture))
        else:
            self._runner.submit(lay_out, source, model, (), done=write, writes=path)

    def export_settings(self) -> None:
        """As they are now, where the dialog writes a run's."""

        def write(path: Path) -> None:
            self._write(path, self._document.recipe.to_toml().encode())

        self._window.choose_file("Export the settings", "Recipes (*.toml)", write, f"{self._document.stem}.toml")

    def _write(self, path: Path, content: bytes) -> None:
        try:
            write_atomically(path, content, self._document.input_paths())
        except QtquantError as error:
            self._notices.fail(error)
        else:
            self._tell(([path], ()))

    def _tell(self, outcome: tuple[list[Path], tuple[Finding, ...]]) -> None:
        paths, findings = outcome
        self._notices.show(findings)
        self._notices.remark(f"Wrote {listed(map(str, paths))}")

    def copy_command(self) -> None:
        """For the settings as they are now."""
        QGuiApplication.clipboard().setText(command_for(self._document.inputs()))
        self._notices.remark("The command line for these settings is on the clipboard.")

    def _copy_command_of(self, run: Run, dialog: ExportDialog, output: Path) -> None:
        assert run.recipe is not None
        QGuiApplication.clipboard().setText(command_for(replace(self._document.inputs(), recipe=run.recipe), output))
        if run.is_of_earlier_model or run.is_behind_disk:
            dialog.problem.say(
                "Copied, but it converts the present model. This run is of an earlier one.", Tone.WARNING
            )
        elif calibrates_otherwise(run, self._document.data.get(Role.CALIBRATION)):
            dialog.problem.say("Copied, but it names the present samples. Others calibrated this run.", Tone.WARNING)
        else:
            dialog.problem.say("The command line is on the clipboard.", Tone.GOOD)

    def show_snippets(self) -> None:
        assert self._document.current is not None
        self._show_snippets_of(self._document.current, Path())

    def _show_snippets_of(self, run: Run, exported_as: Path) -> None:
        first = Language.for_target((run.recipe or self._document.recipe).profile)

        def show(snippets: dict[Language, str]) -> None:
            show_snippets(QApplication.activeModalWidget() or self._window, first, snippets)

        self._runner.submit(jobs.snippets, self._document.inputs(), run, exported_as, done=show)
