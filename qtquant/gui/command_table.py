"""Every command of the window, with its shortcut, its icon and the condition under which it can be given."""

from functools import partial
from typing import Protocol

from PySide6.QtWidgets import QMessageBox

from qtquant.bundled import EXAMPLES
from qtquant.gui.commands import Command
from qtquant.gui.exports import Exports
from qtquant.gui.files import Files
from qtquant.gui.icons import Icon
from qtquant.gui.log import LogDialog
from qtquant.gui.page import Page
from qtquant.gui.pages import Pages
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.sample_sets import SampleSets
from qtquant.gui.settings.editor import SettingsEditor
from qtquant.gui.window import MODELS, Window
from qtquant.session import Role
from qtquant.version import __version__
from qtquant.workspace.document import Document

_PURPOSE = "Turn a trained model into the smallest accurate .tflite that its target can run."


class CommandTarget(Protocol):
    """What the commands act on."""

    window: Window
    document: Document
    runner: Runner
    runs: Runs
    files: Files
    sample_sets: SampleSets
    exports: Exports
    editor: SettingsEditor
    # The pages are built from the commands, so this may be read only once a command is given.
    pages: Pages


def command_table(bench: CommandTarget) -> dict[str, Command]:
    """The commands, by the names that menus and buttons ask for."""
    return {
        **_file_commands(bench),
        **_sample_commands(bench),
        **_edit_commands(bench),
        **_run_commands(bench),
        **_commands_for_a_run(bench),
        **_view_commands(bench),
    }


def _has_model(document: Document) -> bool:
    return document.opened is not None


def _has_run(document: Document) -> bool:
    return document.current is not None


def _file_commands(bench: CommandTarget) -> dict[str, Command]:
    files, exports = bench.files, bench.exports
    has_model, has_run = partial(_has_model, bench.document), partial(_has_run, bench.document)
    examples = {
        f"example_{index}": Command(f"{example.title}: {example.description}", partial(files.open_example, example))
        for index, example in enumerate(EXAMPLES)
    }
    return examples | {
        "reload": Command(
            "Re&load the model",
            files.reload,
            has_model,
            shortcut="F5",
            explanation="Read the model's file again, and keep the samples, settings and runs",
        ),
        "save": Command("&Save project", files.save, has_model, shortcut="Ctrl+S"),
        "save_as": Command("Save project &as…", partial(files.save, rename=True), has_model, shortcut="Ctrl+Shift+S"),
        "import_recipe": Command("&Import recipe…", files.import_recipe, has_model),
        "export_recipe": Command("Export these settings as a reci&pe…", exports.export_settings, has_model),
        "export": Command(
            "&Export…",
            exports.ask,
            has_model,
            shortcut="Ctrl+E",
            explanation="Write the model, a firmware library, a report or the recipe",
        ),
        "snippets": Command("&How to call it…", exports.show_snippets, has_run),
        "copy_command": Command("Copy as co&mmand line", exports.copy_command, has_model, shortcut="Ctrl+Shift+C"),
        "quit": Command("&Quit", bench.window.close, shortcut="Ctrl+Q"),
    }


def _sample_commands(bench: CommandTarget) -> dict[str, Command]:
    sets, has_model = bench.sample_sets, partial(_has_model, bench.document)
    return {
        "calibration": Command(
            "&Add samples…",
            partial(sets.choose, Role.CALIBRATION),
            has_model,
            shortcut="Ctrl+D",
            explanation="Choose a folder or a file to calibrate on",
        ),
        "evaluation": Command(
            "&Measure on other samples…",
            partial(sets.choose, Role.EVALUATION),
            has_model,
            shortcut="Ctrl+Shift+D",
            explanation="Choose a second set, which only measures the results",
        ),
        "tokenizer": Command(
            "Choose a &tokenizer…",
            sets.choose_tokenizer,
            has_model,
            explanation="Choose the model's tokenizer.json, which samples of text need",
        ),
        "forget_evaluation": Command(
            "&Remove the measuring samples", sets.forget_evaluation, lambda: Role.EVALUATION in bench.document.data
        ),
    }


def _edit_commands(bench: CommandTarget) -> dict[str, Command]:
    document, editor = bench.document, bench.editor
    return {
        "undo": Command(
            "&Undo setting",
            editor.undo,
            lambda: document.can_undo or not editor.is_valid,
            shortcut="Ctrl+Z",
            icon=Icon.UNDO,
        ),
        "redo": Command(
            "&Redo setting", document.redo, lambda: document.can_redo, shortcut="Ctrl+Shift+Z Ctrl+Y", icon=Icon.REDO
        ),
    }


def _can_run(bench: CommandTarget) -> bool:
    opened = bench.document.opened
    return bool(opened and not opened.source.model.is_compiled and bench.editor.is_valid and not bench.runs.must_wait)


def _run_commands(bench: CommandTarget) -> dict[str, Command]:
    runs, runner, document = bench.runs, bench.runner, bench.document
    can_run = partial(_can_run, bench)
    return {
        "run": Command("&Run", runs.run, can_run, shortcut="Ctrl+R", explanation="Convert with these settings"),
        "stop": Command("&Stop", runner.stop, lambda: runner.busy, shortcut="Esc", icon=Icon.STOP),
        "presets": Command(
            "Try all &presets", runs.try_presets, can_run, explanation="Run every preset that the target allows"
        ),
        "tune": Command(
            "Find the best &fit…",
            runs.ask_limits,
            lambda: can_run() and Role.CALIBRATION in document.data,
            shortcut="Ctrl+T",
            explanation="Search for the most accurate result that fits, or the smallest that is accurate enough",
        ),
        "outside": Command(
            "&Add a .tflite…",
            lambda: bench.window.choose_file("Add a model as a run", MODELS, runs.add_outside),
            can_run,
            explanation="Compare a file that another tool made",
        ),
        "rank": Command(
            "Find the &layers at fault",
            partial(runs.rank_layers, then=lambda: bench.pages.show_ranking()),
            lambda: can_run() and _has_run(document) and document.data,
            explanation="Quantize each layer alone, and measure what it costs at the outputs",
        ),
    }


def _commands_for_a_run(bench: CommandTarget) -> dict[str, Command]:
    runs, document = bench.runs, bench.document
    has_run = partial(_has_run, document)
    return {
        "rename": Command("Re&name…", runs.rename, has_run, shortcut="F2"),
        "pin": Command(
            "P&in",
            runs.toggle_pin,
            has_run,
            explanation="List it first, and keep it when the others are deleted",
            checked=lambda: document.current and document.current.pinned,
        ),
        "restore": Command(
            "Use its s&ettings", runs.restore_settings, lambda: document.current and document.current.recipe
        ),
        "delete": Command("&Delete…", runs.delete, has_run),
        "delete_unpinned": Command(
            "Delete all &unpinned runs…", runs.delete_unpinned, lambda: not all(run.pinned for run in document.runs)
        ),
    }


def _view_commands(bench: CommandTarget) -> dict[str, Command]:
    has_model = partial(_has_model, bench.document)
    about = f"qtquant {__version__}\n\n{_PURPOSE}\n\nApache License 2.0"

    def show(page: Page) -> None:
        bench.pages.show_page(page)

    pages = {page.command: Command(page.title, partial(show, page), has_model, shortcut=page.shortcut) for page in Page}
    return pages | {
        "find": Command("&Find a layer", lambda: bench.pages.graphs().find_layer(), has_model, shortcut="Ctrl+F"),
        "zoom_in": Command("Zoom &in", lambda: bench.pages.graphs().zoom(1.25), has_model, shortcut="Ctrl++ Ctrl+="),
        "zoom_out": Command("Zoom &out", lambda: bench.pages.graphs().zoom(0.8), has_model, shortcut="Ctrl+-"),
        "fit": Command("Fi&t the graph", lambda: bench.pages.graphs().fit(), has_model, "Ctrl+0", Icon.FIT),
        "log": Command("Show the &log", lambda: LogDialog(bench.window).open()),
        "about": Command("&About qtquant", lambda: QMessageBox.about(bench.window, "About qtquant", about)),
    }
