"""Regenerates the pictures in `docs/images` by driving the real window on the examples.

    python scripts/screenshots.py [FOLDER] [--review [PROJECT]]

`--review` takes every page in both themes, of a project if one is given. Set QT_SCALE_FACTOR=2 for 200%.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, QSettings, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from qtquant.bundled import DIGITS, SHAPES
from qtquant.gui import theme
from qtquant.gui.page import Page
from qtquant.gui.theme import Theme
from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench
from qtquant.measure.task_score import Grade
from qtquant.passes.identifiers import PassId

SIZE = 1280, 720


def settle(bench: Workbench) -> None:
    """Waits until the window has been idle for a moment."""
    idle_turns = 0
    while idle_turns < 4:
        loop = QEventLoop()
        QTimer.singleShot(50, loop.quit)
        loop.exec()
        idle_turns = 0 if bench.busy else idle_turns + 1


def shoot(bench: Workbench, path: Path, page: Page | None = None, widget: QWidget | None = None) -> None:
    if page is not None:
        bench.pages.show_page(page)
    settle(bench)
    (widget or bench.window).grab().save(str(path))


def run_digits(bench: Workbench) -> None:
    document = bench.document
    bench.files.open_example(DIGITS)
    settle(bench)
    bench.edits.set_device(None, "nano-33-ble")
    for preset, values in (("int8", {}), ("int4", {"quantize.weight_bits": 2}), ("int4", {})):
        document.set_recipe(document.with_preset(preset).with_values({"device.flash": "28 KiB", **values}))
        bench.runs.run()
        settle(bench)


def select_worst_layer(bench: Workbench) -> None:
    layers = [layer for layer in bench.document.current.layers if layer.weight_bits]
    worst = min(layers, key=lambda layer: layer.output_sqnr_db or layer.own_sqnr_db or 0)
    bench.document.select([(worst.name,)])


def for_the_manual(bench: Workbench, folder: Path) -> None:
    run_digits(bench)
    shoot(bench, folder / "summary.png", Page.SUMMARY)
    select_worst_layer(bench)
    for page in (Page.GRAPH, Page.LAYERS, Page.RUNS):
        shoot(bench, folder / f"{page.name.lower()}.png", page)
    bench.pages.show_page(Page.GRAPH)
    settle(bench)
    bench.pages[Page.GRAPH].passes.items[PassId.FOLD_BATCH_NORM].setSelected(True)
    shoot(bench, folder / "pass.png")

    bench.document.mark_saved(bench.document.project(), folder / "unused.qtquant")
    bench.files.open_example(SHAPES)
    settle(bench)
    shoot(bench, folder / "start.png", Page.START)
    bench.edits.set_values({"quantize.weight_bits": 2})
    bench.runs.run()
    settle(bench)
    shoot(bench, folder / "samples.png", Page.SAMPLES)


def for_review(bench: Workbench, folder: Path, project: Path | None) -> None:
    shoot(bench, folder / "welcome.png")
    if project:
        bench.files.open(project)
        settle(bench)
    else:
        run_digits(bench)
    for shade in (Theme.LIGHT, Theme.DARK):
        theme.follow(shade)
        for page in Page:
            shoot(bench, folder / f"{page.name.lower()}-{shade.name.lower()}.png", page)
        if shade is Theme.LIGHT:
            select_worst_layer(bench)
    # The worst run shows what the window says is to be changed.
    theme.follow(Theme.LIGHT)
    bench.document.show(None, min(bench.document.runs, key=lambda run: list(Grade).index(run.verdict.grade)))
    for page in (Page.SUMMARY, Page.SAMPLES):
        shoot(bench, folder / f"{page.name.lower()}-worst-run.png", page)
    for title in ("Calibration and rounding", "Layer rules"):
        bench.sidebar.folds[title].set_unfolded(True)
    bench.sidebar.settings_area.ensureWidgetVisible(bench.sidebar.preset, 0, 0)
    graph = bench.pages[Page.GRAPH]
    graph.graphs.colouring.setCurrentText("Colour: Error")
    graph.histograms.subject.setCurrentText("Activations")
    graph.histograms.subject.activated.emit(graph.histograms.subject.currentIndex())
    shoot(bench, folder / "graph-worst-run.png", Page.GRAPH)
    bench.exports.ask()
    shoot(bench, folder / "export.png", widget=QApplication.activeModalWidget())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--review", nargs="?", const="", metavar="PROJECT")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    application = QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        settings = QSettings(f"{scratch}/settings.ini", QSettings.Format.IniFormat)
        settings.setValue("theme", Theme.LIGHT.value)
        bench = Workbench(Window(settings), Path(scratch))
        bench.window.resize(*SIZE)
        bench.window.show()
        try:
            if options.review is None:
                for_the_manual(bench, options.folder)
            else:
                for_review(bench, options.folder, Path(options.review) if options.review else None)
        finally:
            bench.shut_down()
    application.quit()


if __name__ == "__main__":
    main()
