"""Starting the application."""

import logging
import platform
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from qtquant.bundled import RESOURCES
from qtquant.gui import theme
from qtquant.gui.log import log_path
from qtquant.gui.window import Window
from qtquant.logs import log_to_file
from qtquant.version import __version__

_log = logging.getLogger(__name__)


def show_window() -> tuple[QApplication, Window]:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("qtquant")
    application.setOrganizationName("qtquant")
    application.setDesktopFileName("qtquant")
    application.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    settings = QSettings()
    theme.follow(str(settings.value("theme", theme.Theme.SYSTEM)))
    window = Window(settings)
    # On a small screen the frame would push the status bar out of sight.
    (window.showMaximized if window.height() >= window.screen().availableSize().height() else window.show)()
    application.processEvents()
    return application, window


def run(path: Path | None, data: Path | None, example: bool) -> int:
    try:
        log_to_file(log_path())
    except OSError as error:
        _log.warning("There will be no log file: %s", error)
    _log.info("qtquant %s, Python %s, %s", __version__, platform.python_version(), platform.platform())
    application, window = show_window()
    # NumPy, pyqtgraph and the rest take longer to import than the window takes to appear.
    from qtquant.gui.workbench import Workbench

    workbench = Workbench(window)
    sys.excepthook = workbench.report_bug
    if example:
        workbench.files.open_example()
    elif path:
        workbench.files.open(path, data)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit(130))
    # Python handles a signal only when it gets to run.
    timer = QTimer(window, interval=250)
    timer.timeout.connect(lambda: None)
    timer.start()
    try:
        return application.exec()
    finally:
        workbench.shut_down()
