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
from qtquant.gui.page import Page
from qtquant.gui.theme import Theme
from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench
from qtquant.passes.identifiers import PassId

SIZE = 1280, 720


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
    for shade in (Theme.LIGHT, Theme.DARK) if everything else (Theme.LIGHT,):
        theme.follow(shade)
        suffix = "-dark" if shade is Theme.DARK else ""
        for page in Page:
            bench.show_page(page)
            shoot(bench, folder / f"{page.name.lower()}{suffix}.png")
    bench.passes.items[PassId.FOLD_BATCH_NORM].setSelected(True)
    bench.passes.items[PassId.FOLD_BATCH_NORM].setExpanded(True)
    shoot(bench, folder / "pass.png")


def main() -> None:
    folder = Path(
        next((word for word in sys.argv[1:] if word != "--all"), Path(__file__).parents[1] / "docs" / "images")
    )
    folder.mkdir(parents=True, exist_ok=True)
    application = QApplication([])
    theme.follow(Theme.LIGHT)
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
