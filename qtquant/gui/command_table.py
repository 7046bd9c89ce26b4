"""Every command of the window, with its shortcut, its icon and the condition under which it can be given."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox

import qtquant
from qtquant import __version__
from qtquant.gui.commands import Command
from qtquant.gui.files import MODELS

if TYPE_CHECKING:
    from qtquant.gui.workbench import Workbench


def command_table(bench: "Workbench") -> dict[str, Command]:
    return _file_commands(bench) | _run_commands(bench) | _view_commands(bench)


def _file_commands(bench: "Workbench") -> dict[str, Command]:
    files, document = bench.files, bench.document

    def opened() -> object:
        return document.source

    def has_run() -> object:
        return document.current

    def compilable() -> object:
        return document.current and document.current.recipe and document.current.recipe.profile.accelerator

    return {
        "open": Command(
            "&Open…",
            lambda: files.choose("Open a model or project", MODELS, files.open),
            shortcut="Ctrl+O",
            icon="folder-open-outline",
        ),
        "example": Command("Open the &example", files.open_example),
        "save": Command("&Save project", files.save, opened, "Ctrl+S", "content-save-outline"),
        "save_as": Command("Save project &as…", partial(files.save, rename=True), opened, "Ctrl+Shift+S"),
        "calibration_folder": Command(
            "&Calibrate on a folder…",
            partial(files.choose_data, "calibration", True),
            opened,
            "Ctrl+D",
            "image-multiple-outline",
        ),
        "calibration_file": Command("Calibrate on a &file…", partial(files.choose_data, "calibration", False), opened),
        "evaluation_folder": Command("&Measure on a folder…", partial(files.choose_data, "evaluation", True), opened),
        "evaluation_file": Command("Measure on a f&ile…", partial(files.choose_data, "evaluation", False), opened),
        "forget_evaluation": Command(
            "Measure on the calibration samples", bench.forget_evaluation, lambda: "evaluation" in document.data
        ),
        "export_model": Command("Export .&tflite…", partial(files.export, "model"), has_run, "Ctrl+E", "export"),
        "export_c": Command("Export &C array…", partial(files.export, "c"), has_run),
        "export_vela": Command("Export compiled by &Vela…", partial(files.export, "vela"), compilable),
        "export_report": Command("Export &report…", partial(files.export, "report"), has_run),
        "export_layers": Command("Export &layer table…", partial(files.export, "layers"), has_run),
        "export_graph": Command("Export &graph…", bench.export_graph, opened),
        "export_recipe": Command("Export reci&pe…", files.export_recipe, opened),
        "import_recipe": Command("&Import recipe…", files.import_recipe, opened),
        "copy_command": Command(
            "Copy as co&mmand",
            lambda: QGuiApplication.clipboard().setText(document.command()),
            opened,
            "Ctrl+Shift+C",
            "console",
        ),
        "quit": Command("&Quit", bench.window.close, shortcut="Ctrl+Q"),
    }


def _run_commands(bench: "Workbench") -> dict[str, Command]:
    runs, document = bench.runs, bench.document

    def ready() -> object:
        convertible = document.source and not document.source.model.is_compiled
        return convertible and bench.settings.is_valid and not bench.runner.busy

    return {
        "undo": Command(
            "&Undo setting", bench.undo, lambda: document.can_undo or not bench.settings.is_valid, "Ctrl+Z", "undo"
        ),
        "redo": Command("&Redo setting", document.redo, lambda: document.can_redo, "Ctrl+Shift+Z Ctrl+Y", "redo"),
        "run": Command("&Run", bench.run, ready, "Ctrl+R", "play"),
        "stop": Command("&Stop", bench.runner.stop, lambda: bench.runner.busy, "Esc", "stop"),
        "presets": Command(
            "Try all &presets", runs.try_presets, ready, explanation="Run every preset that the target allows."
        ),
        "tune": Command(
            "&Tune…",
            runs.ask_budget,
            lambda: ready() and "calibration" in document.data,
            "Ctrl+T",
            "tune",
            "Search the layers' widths under a budget.",
        ),
        "outside": Command(
            "&Add a .tflite…",
            lambda: bench.files.choose("Add a model as a run", MODELS, runs.add_outside),
            ready,
            explanation="Compare a file that another tool made.",
        ),
        "rank": Command(
            "Rank by &sensitivity",
            partial(runs.rank_layers, bench.show_ranking),
            lambda: ready() and document.current and document.data,
            explanation="Measure what each layer costs at the outputs.",
        ),
        "rename": Command("Re&name run…", runs.rename, lambda: document.current, "F2"),
        "restore": Command(
            "Restore its s&ettings", runs.restore_settings, lambda: document.current and document.current.recipe
        ),
        "delete": Command("&Delete run…", runs.delete, lambda: document.current, icon="delete-outline"),
    }


def _view_commands(bench: "Workbench") -> dict[str, Command]:
    def opened() -> object:
        return bench.document.source

    tabs = {
        f"tab{at}": Command(name, partial(bench.show_tab, at), opened, f"Ctrl+{at + 1}")
        for at, name in enumerate(("&Graph", "&Compare", "&Layers", "&Samples"))
    }
    about = f"qtquant {__version__}\n\n{qtquant.__doc__}\n\nApache License 2.0".replace("`", "")
    return tabs | {
        "find": Command("&Find a layer", bench.find, opened, "Ctrl+F", "magnify"),
        "zoom_in": Command("Zoom &in", lambda: bench.graphs.active.zoom_by(1.25), opened, "Ctrl++ Ctrl+="),
        "zoom_out": Command("Zoom &out", lambda: bench.graphs.active.zoom_by(0.8), opened, "Ctrl+-"),
        "fit": Command("Fi&t the graph", lambda: bench.graphs.fit(), opened, "Ctrl+0", "fit-to-screen-outline"),
        "about": Command("&About qtquant", lambda: QMessageBox.about(bench.window, "About qtquant", about)),
    }
