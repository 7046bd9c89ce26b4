"""Every command of the window, with its shortcut, its icon and the condition under which it can be given."""

from functools import partial
from typing import Protocol

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox

from qtquant.gui import exports, theme
from qtquant.gui.commands import Command
from qtquant.gui.files import MODELS, Files
from qtquant.gui.log import LogDialog
from qtquant.gui.page import Page
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.settings.panel import SettingsPanel
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.window import Window
from qtquant.session import Role
from qtquant.version import __version__
from qtquant.workspace.command import command_for
from qtquant.workspace.document import Document

_PURPOSE = "Turn a trained model into the smallest accurate .tflite that its target can run."


class CommandTarget(Protocol):
    """What the commands act on."""

    window: Window
    document: Document
    runner: Runner
    runs: Runs
    files: Files
    settings: SettingsPanel
    # The panes are built from the commands, so this may be read only once a command is given.
    graphs: Graphs

    def run(self) -> None: ...
    def undo(self) -> None: ...
    def find(self) -> None: ...
    def show_page(self, page: Page) -> None: ...
    def show_ranking(self) -> None: ...
    def forget_evaluation(self) -> None: ...
    def export_graph(self) -> None: ...


def command_table(bench: CommandTarget) -> dict[str, Command]:
    """The commands, by the names that menus and the toolbar ask for."""
    return {
        **_file_commands(bench),
        **_data_commands(bench),
        **_export_commands(bench),
        **_edit_commands(bench),
        **_run_commands(bench),
        **_view_commands(bench),
    }


def _has_model(document: Document) -> bool:
    return document.opened is not None


def _has_run(document: Document) -> bool:
    return document.current is not None


def _file_commands(bench: CommandTarget) -> dict[str, Command]:
    files = bench.files
    has_model = partial(_has_model, bench.document)
    return {
        "open": Command(
            "&Open…",
            lambda: files.choose("Open a model or project", MODELS, files.open),
            shortcut="Ctrl+O",
            icon="folder-open-outline",
        ),
        "example": Command("Open the &example", files.open_example),
        "save": Command("&Save project", files.save, has_model, shortcut="Ctrl+S", icon="content-save-outline"),
        "save_as": Command("Save project &as…", partial(files.save, rename=True), has_model, shortcut="Ctrl+Shift+S"),
        "import_recipe": Command("&Import recipe…", files.import_recipe, has_model),
        "quit": Command("&Quit", bench.window.close, shortcut="Ctrl+Q"),
    }


def _data_commands(bench: CommandTarget) -> dict[str, Command]:
    has_model = partial(_has_model, bench.document)
    choose_folder = partial(bench.files.choose_data, folder=True)
    choose_file = partial(bench.files.choose_data, folder=False)
    return {
        "calibration_folder": Command(
            "&Calibrate on a folder…",
            lambda: choose_folder(Role.CALIBRATION),
            has_model,
            shortcut="Ctrl+D",
            icon="image-multiple-outline",
        ),
        "calibration_file": Command("Calibrate on a &file…", lambda: choose_file(Role.CALIBRATION), has_model),
        "evaluation_folder": Command("&Measure on a folder…", lambda: choose_folder(Role.EVALUATION), has_model),
        "evaluation_file": Command("Measure on a f&ile…", lambda: choose_file(Role.EVALUATION), has_model),
        "forget_evaluation": Command(
            "Measure on the calibration samples",
            bench.forget_evaluation,
            lambda: Role.EVALUATION in bench.document.data,
        ),
    }


def _export_commands(bench: CommandTarget) -> dict[str, Command]:
    files = bench.files
    document = bench.document
    has_model = partial(_has_model, document)
    has_run = partial(_has_run, document)

    def can_compile() -> bool:
        run = document.current
        return bool(run and run.recipe and run.recipe.profile.accelerator)

    def copy_command() -> None:
        QGuiApplication.clipboard().setText(command_for(document.inputs()))

    return {
        "export_model": Command(
            "Export .&tflite…", partial(files.export, exports.MODEL), has_run, shortcut="Ctrl+E", icon="export"
        ),
        "export_firmware": Command("Export &firmware library…", partial(files.export, exports.FIRMWARE), has_run),
        "snippets": Command("&How to call it…", files.show_snippets, has_run),
        "export_c": Command("Export &C array…", partial(files.export, exports.C_ARRAY), has_run),
        "export_vela": Command("Export compiled by &Vela…", partial(files.export, exports.COMPILED), can_compile),
        "export_report": Command("Export &report…", partial(files.export, exports.REPORT), has_run),
        "export_layers": Command("Export &layer table…", partial(files.export, exports.LAYERS), has_run),
        "export_graph": Command("Export &graph…", bench.export_graph, has_model),
        "export_recipe": Command("Export reci&pe…", files.export_recipe, has_model),
        "copy_command": Command("Copy as co&mmand", copy_command, has_model, shortcut="Ctrl+Shift+C", icon="console"),
    }


def _edit_commands(bench: CommandTarget) -> dict[str, Command]:
    document = bench.document

    def can_undo() -> bool:
        return document.can_undo or not bench.settings.is_valid

    return {
        "undo": Command("&Undo setting", bench.undo, can_undo, shortcut="Ctrl+Z", icon="undo"),
        "redo": Command(
            "&Redo setting", document.redo, lambda: document.can_redo, shortcut="Ctrl+Shift+Z Ctrl+Y", icon="redo"
        ),
    }


def _run_commands(bench: CommandTarget) -> dict[str, Command]:
    runs = bench.runs
    runner = bench.runner
    document = bench.document
    has_run = partial(_has_run, document)

    def can_run() -> bool:
        convertible = document.opened is not None and not document.opened.source.model.is_compiled
        return convertible and bench.settings.is_valid and not runs.must_wait

    return {
        "run": Command("&Run", bench.run, can_run, shortcut="Ctrl+R", icon="play", icon_colour=theme.GREEN),
        "stop": Command("&Stop", runner.stop, lambda: runner.busy, shortcut="Esc", icon="stop", icon_colour=theme.RED),
        "presets": Command(
            "Try all &presets", runs.try_presets, can_run, explanation="Run every preset that the target allows."
        ),
        "tune": Command(
            "&Tune…",
            runs.ask_limits,
            lambda: can_run() and Role.CALIBRATION in document.data,
            shortcut="Ctrl+T",
            icon="tune",
            explanation="Find the most accurate result that fits, or the smallest that is accurate enough.",
        ),
        "outside": Command(
            "&Add a .tflite…",
            lambda: bench.files.choose("Add a model as a run", MODELS, runs.add_outside),
            can_run,
            explanation="Compare a file that another tool made.",
        ),
        "rank": Command(
            "Rank by &sensitivity",
            partial(runs.rank_layers, bench.show_ranking),
            lambda: can_run() and has_run() and document.data,
            explanation="Measure what each layer alone costs of the task's score.",
        ),
        "rename": Command("Re&name run…", runs.rename, has_run, shortcut="F2"),
        "restore": Command(
            "Restore its s&ettings", runs.restore_settings, lambda: document.current and document.current.recipe
        ),
        "delete": Command("&Delete run…", runs.delete, has_run, icon="delete-outline"),
    }


def _view_commands(bench: CommandTarget) -> dict[str, Command]:
    has_model = partial(_has_model, bench.document)
    about = f"qtquant {__version__}\n\n{_PURPOSE}\n\nApache License 2.0"

    def zoom(factor: float) -> None:
        bench.graphs.active.zoom_by(factor)

    pages = {
        page.command: Command(f"&{page.title}", partial(bench.show_page, page), has_model, shortcut=f"Ctrl+{page + 1}")
        for page in Page
    }
    return pages | {
        "find": Command("&Find a layer", bench.find, has_model, shortcut="Ctrl+F", icon="magnify"),
        "zoom_in": Command("Zoom &in", partial(zoom, 1.25), has_model, shortcut="Ctrl++ Ctrl+="),
        "zoom_out": Command("Zoom &out", partial(zoom, 0.8), has_model, shortcut="Ctrl+-"),
        "fit": Command(
            "Fi&t the graph", lambda: bench.graphs.fit(), has_model, shortcut="Ctrl+0", icon="fit-to-screen-outline"
        ),
        "log": Command("Show the &log", lambda: LogDialog(bench.window).open()),
        "about": Command("&About qtquant", lambda: QMessageBox.about(bench.window, "About qtquant", about)),
    }
