"""The one dialog for everything that can be exported."""

import os
from enum import Enum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QDialog, QGridLayout, QLineEdit, QRadioButton, QWidget

from qtquant.errors import FileError
from qtquant.export.destination import Content, Destination
from qtquant.files import check_destination
from qtquant.gui import dialogs, theme
from qtquant.gui.grades import GRADE_TONES
from qtquant.gui.layouts import Look, column, divider, pane, row
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, button, caption, configured, sentence
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade
from qtquant.recipe.section import with_home
from qtquant.session.exporting import arduino_findings
from qtquant.wording import capitalized, listed
from qtquant.workspace.standing import headline


class _Description(NamedTuple):
    title: str
    purpose: str
    # The first is the usual one.
    suffixes: tuple[str, ...]
    # None for the graph, which the window draws itself.
    content: Content | None


class Format(_Description, Enum):
    MODEL = "Model", "For LiteRT, Android or TensorFlow Lite Micro", (".tflite",), Content.MODEL
    FIRMWARE = "Firmware library", "For CMake and Arduino, with a self-test", (".zip",), Content.MODEL
    C_ARRAY = "C array", "A source file with its header", (".cc", ".c", ".cpp", ".h"), Content.MODEL
    SNIPPET = "Code that calls it", "In Python or Kotlin", (".py", ".kt"), Content.SNIPPET
    REPORT = "Report", "The verdict and all figures", (".html", ".json", ".htm"), Content.REPORT
    LAYERS = "Layer table", "Each layer's figures", (".csv",), Content.REPORT
    RECIPE = "Recipe", "The settings, to use again", (".toml",), Content.RECIPE
    GRAPH = "Graph", "Whole, or from the Graph page as it is shown", (".svg", ".png"), None

    @classmethod
    def of(cls, path: Path) -> "Format | None":
        return next((each for each in cls if path.suffix.lower() in each.suffixes), None)

    def can_export(self, run: Run | None) -> bool:
        if run is None:
            return self in (Format.RECIPE, Format.GRAPH)
        return self is not Format.RECIPE or run.recipe is not None


class ExportDialog(QDialog):
    # The path, and what to write there; None for the graph.
    chosen = Signal(Path, object)
    command_wanted = Signal(Path)
    snippets_wanted = Signal(Path)

    def __init__(self, parent: QWidget, run: Run | None, caveat: str, proposed: Path, sources: list[Path]) -> None:
        """`caveat` says why the run's verdict no longer applies, if it does not. `sources` must not be overwritten."""
        super().__init__(parent)
        configured(self, windowTitle="Export", minimumWidth=theme.lines(44))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._run, self._folder, self._sources = run, proposed.parent, sources
        self.path = configured(QLineEdit(str(proposed)), accessibleName="Path to write")
        self.problem = Label(tone=Tone.QUIET, wrap=True)
        self.formats = {each: configured(QRadioButton(each.title), enabled=each.can_export(run)) for each in Format}
        self.compiled = QCheckBox("Compile the .tflite for the NPU, with Vela")
        title = "Export anyway" if run and run.verdict.grade is Grade.BAD else "Export"
        self.export_button = configured(button(title, self._export, look=Look.PRIMARY), default=True)
        self.copy_button = button("Copy as command line", self._copy_command, "The command that makes this file")
        snippets = configured(button("How to call it…", self._show_snippets), enabled=run is not None)

        path_row = row((self.path, 1), button("Browse…", self._browse))
        buttons = row(self.copy_button, snippets, None, button("Cancel", self.reject), self.export_button)
        parts = (
            self._subject(caveat),
            divider(),
            caption("Path"),
            path_row,
            self.problem,
            caption("Format"),
            self._format_grid(),
        )
        self.setLayout(column(*parts, self.compiled, 6, buttons, margin=18, spacing=8))
        self.compiled.setVisible(bool(run and run.recipe and run.recipe.profile.accelerator))

        self.path.textChanged.connect(self._follow_path)
        self.compiled.toggled.connect(self._follow_path)
        self._follow_path()
        self.path.setFocus()
        self.path.selectAll()

    def _subject(self, caveat: str) -> QWidget:
        run = self._run
        if run is None:
            return Label("There is no run yet, so only the settings and the graph can be exported.", wrap=True)
        name, standing = Label(run.name, bold=True, larger=1.2), Label(bold=True)
        standing.say(headline(run, caveat), Tone.QUIET if caveat else GRADE_TONES[run.verdict.grade])
        cautions = arduino_findings(run.model, run.recipe) if run.recipe else []
        lines = [Label(capitalized(run.verdict.body), Tone.QUIET, wrap=True)]
        lines += [Label(f"{each.text}. The Summary has a fix.", Tone.WARNING, wrap=True) for each in cautions]
        return pane(column(name, standing, *lines, spacing=3))

    def _format_grid(self) -> QGridLayout:
        grid, group = QGridLayout(), QButtonGroup(self)
        grid.setHorizontalSpacing(18)
        grid.setVerticalSpacing(7)
        grid.setColumnStretch(2, 1)
        for index, (each, option) in enumerate(self.formats.items()):
            group.addButton(option)
            option.clicked.connect(partial(self._choose_format, each))
            grid.addWidget(option, index, 0)
            grid.addWidget(Label(" ".join(each.suffixes[:2]), Tone.QUIET), index, 1)
            grid.addWidget(Label(each.purpose, Tone.QUIET), index, 2)
        return grid

    @property
    def _format(self) -> Format:
        return next((each for each, option in self.formats.items() if option.isChecked()), Format.MODEL)

    def _typed_path(self) -> Path | None:
        """A bare name lies in the proposed folder. File managers copy a path with quotes around it."""
        text = self.path.text().strip().strip('"')
        path = self._folder / with_home(text)
        # Path's own method raises for a name that is too long.
        if not text or os.path.isdir(path):  # noqa: PTH112
            return None
        return path if path.suffix else path.with_name(path.name + self._format.suffixes[0])

    def _choose_format(self, chosen: Format, *_: object) -> None:
        path = self._typed_path() or self._folder / "model"
        if Format.of(path) is not chosen:
            stem = path.stem if Format.of(path) else path.name
            self.path.setText(str(path.with_name(stem + chosen.suffixes[0])))

    def _follow_path(self) -> None:
        path = self._typed_path()
        named = Format.of(path) if path else None
        if named and named.can_export(self._run):
            self.formats[named].setChecked(True)
        self.compiled.setEnabled(named is Format.MODEL)
        is_converted = named is not None and named.content is Content.MODEL and not self._compiles(named)
        self.copy_button.setEnabled(bool(self._run and self._run.recipe and is_converted))
        try:
            paths = self._files(path, named)
        except FileError as error:
            self.problem.say(sentence(str(error)), Tone.BAD)
            self.export_button.setEnabled(False)
            return
        if existing := [each.name for each in paths if each.exists()]:
            self.problem.say(f"This replaces {listed(existing)}.", Tone.WARNING)
        else:
            self.problem.say(f"This writes {listed(each.name for each in paths)}.", Tone.QUIET)
        self.export_button.setEnabled(True)

    def _compiles(self, named: Format) -> bool:
        return named is Format.MODEL and self.compiled.isChecked()

    def _files(self, path: Path | None, named: Format | None) -> list[Path]:
        """Those that would be written. Raises with the reason why none can be."""
        if path is None:
            raise FileError("give the file a name")
        if named is None:
            raise FileError(f"no format ends in {path.suffix}; choose one below")
        if not named.can_export(self._run):
            raise FileError("another tool's file has no recipe" if self._run else f"{path.suffix} needs a run")
        paths = Destination(path, named.content).paths() if named.content else [path]
        for each in paths:
            check_destination(each, self._sources)
        return paths

    def _browse(self) -> None:
        own = self._format
        filters = f"{own.title} ({' '.join(f'*{suffix}' for suffix in own.suffixes)})"
        start = self._typed_path() or self._folder / f"model{own.suffixes[0]}"
        dialogs.choose_file(self, "Export", start, filters, lambda path: self.path.setText(str(path)), saving=True)

    def _copy_command(self) -> None:
        self.command_wanted.emit(self._typed_path())

    def _show_snippets(self) -> None:
        self.snippets_wanted.emit(self._typed_path() or Path())

    def _export(self) -> None:
        path, chosen = self._typed_path(), self._format
        assert path is not None

        def write() -> None:
            self.accept()
            self.chosen.emit(path, Content.COMPILED_MODEL if self._compiles(chosen) else chosen.content)

        if existing := [each.name for each in self._files(path, chosen) if each.exists()]:
            dialogs.confirm(self, f"Replace {listed(existing)}?", {"Replace": write})
        else:
            write()
