"""Starting the application."""

import signal
import sys
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from qtquant.bundled import RESOURCES
from qtquant.gui import theme
from qtquant.gui.window import Window


def show_window() -> tuple[QApplication, Window]:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("qtquant")
    application.setOrganizationName("qtquant")
    application.setDesktopFileName("qtquant")
    application.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    settings = QSettings()
    theme.follow(str(settings.value("theme", "System")))
    window = Window(settings)
    # On a small screen the frame would push the status bar out of sight.
    (window.showMaximized if window.height() >= window.screen().availableSize().height() else window.show)()
    application.processEvents()
    return application, window


def run(path: Path | None, data: Path | None, example: bool) -> int:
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
