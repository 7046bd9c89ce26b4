"""Regenerates the pictures in `docs/images` by driving the real window on the example.

    python scripts/screenshots.py [FOLDER] [--all]

`--all` takes every tab in both themes, for review.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QSettings
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from qtquant.gui import theme
from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench

SIZE = 1280, 720
TABS = "graph", "compare", "layers", "samples"


def settle(bench: Workbench) -> None:
    QTest.qWait(100)
    while bench.runner.busy or bench.viewer.busy:
        QApplication.processEvents()
        bench.window.thread().msleep(20)
    QTest.qWait(200)


def shoot(bench: Workbench, path: Path) -> None:
    settle(bench)
    bench.window.grab().save(str(path))


def take(bench: Workbench, folder: Path, everything: bool) -> None:
    document = bench.document
    if everything:
        shoot(bench, folder / "empty.png")
    bench.files.open_example()
    settle(bench)
    for preset in ("int8-fast", "float16", "int4"):
        document.set_recipe(document.with_preset(preset))
        bench.run()
        settle(bench)
    bench.runs.rank_layers(lambda: None)
    document.select([("pointwise",)])
    for name in ("Light", "Dark") if everything else ("Light",):
        theme.follow(name)
        for index, tab in enumerate(TABS):
            bench.tabs.setCurrentIndex(index)
            shoot(bench, folder / f"{tab}{'-dark' * (name == 'Dark')}.png")
    bench.passes.items["Fold batch norm"].setSelected(True)
    bench.passes.items["Fold batch norm"].setExpanded(True)
    shoot(bench, folder / "pass.png")


def main() -> None:
    folder = Path(
        next((word for word in sys.argv[1:] if word != "--all"), Path(__file__).parents[1] / "docs" / "images")
    )
    folder.mkdir(parents=True, exist_ok=True)
    application = QApplication([])
    theme.follow("Light")
    with tempfile.TemporaryDirectory() as settings:
        bench = Workbench(Window(QSettings(f"{settings}/settings.ini", QSettings.Format.IniFormat)))
        bench.window.resize(*SIZE)
        bench.window.show()
        try:
            take(bench, folder, "--all" in sys.argv)
        finally:
            bench.shut_down()
    application.quit()


if __name__ == "__main__":
    main()
