"""Starting the application."""

import gc
import logging
import platform
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
from PySide6.QtCore import QEventLoop, QSettings, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from qtquant.bundled import DIGITS, RESOURCES
from qtquant.gui.log import log_path
from qtquant.gui.window import Window
from qtquant.logs import log_to_file
from qtquant.version import __version__

if TYPE_CHECKING:
    from qtquant.gui.workbench import Workbench

_log = logging.getLogger(__name__)


def show_window() -> tuple[QApplication, Window]:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("qtquant")
    application.setOrganizationName("qtquant")
    application.setDesktopFileName("qtquant")
    application.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    window = Window(QSettings())
    # On a small screen the frame would push the bottom out of sight.
    if window.height() >= window.screen().availableSize().height():
        window.showMaximized()
    else:
        window.show()
    application.processEvents()
    return application, window


def _load() -> None:
    """What takes longer than the window takes to appear, and makes no Qt objects."""
    import_module("qtquant.gui.workbench")
    from qtquant.recipe import Recipe
    from qtquant.recipe.boards import boards

    boards()
    Recipe().nearest_preset()


def load_workbench(window: Window, recovery_folder: Path) -> "Workbench":
    """Meanwhile the window answers: a model can be chosen or dropped, and is opened once this is done."""
    loader = threading.Thread(target=_load, daemon=True)
    loader.start()
    loop, timer = QEventLoop(), QTimer(interval=10)
    timer.timeout.connect(lambda: None if loader.is_alive() else loop.quit())
    timer.start()
    loop.exec()
    timer.stop()
    loader.join()

    from qtquant.gui.workbench import Workbench

    # A full collection of garbage would otherwise walk through all those modules, and take a tenth of a second.
    gc.freeze()
    return Workbench(window, recovery_folder)


def run(path: Path | None, data: Path | None, example: bool) -> int:
    try:
        log_to_file(log_path())
    except OSError as error:
        _log.warning("There will be no log file: %s", error)
    _log.info("qtquant %s, Python %s, %s", __version__, platform.python_version(), platform.platform())
    application, window = show_window()
    workbench = load_workbench(window, platformdirs.user_data_path("qtquant", appauthor=False) / "recovery")
    sys.excepthook = workbench.report_bug
    if example:
        workbench.files.open_example(DIGITS)
    elif path:
        workbench.files.open(path, [data] if data else [])

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit(130))
    # Python handles a signal only when it gets to run.
    timer = QTimer(window, interval=250)
    timer.timeout.connect(lambda: None)
    timer.start()
    try:
        # It may have been closed while the rest loaded.
        return application.exec() if window.isVisible() else 0
    finally:
        workbench.shut_down()
