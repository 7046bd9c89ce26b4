"""The window's frame. It imports nothing but Qt, so that it answers at once, while the rest still loads."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from PySide6.QtCore import QByteArray, QSettings, QSize, Signal
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDragLeaveEvent, QDropEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from qtquant.bundled import Example
from qtquant.gui import dialogs, theme
from qtquant.gui.banner import Banner
from qtquant.gui.layouts import column, pane, restyle
from qtquant.gui.welcome import Welcome
from qtquant.gui.widgets import configured, tip

MODELS = "Models and projects (*.onnx *.tflite *.keras *.h5 *.hdf5 *.pb *.qtquant);;All files (*)"
_MOST_RECENT_FILES = 8
# What the user wants opened: an example, or a model, samples or both.
Request: TypeAlias = Example | list[Path]


class Window(QMainWindow):
    resized = Signal()

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        theme.follow(str(settings.value("theme", theme.Theme.SYSTEM)))
        configured(self, windowTitle="qtquant[*]", acceptDrops=True)
        self.settings = settings
        self.may_close: Callable[[], bool] = lambda: True
        self._early_requests: list[Request] = []
        self._open: Callable[[Request], None] = self._early_requests.append

        self.open_action = QAction("&Open…", self, shortcut=QKeySequence("Ctrl+O"))
        self.open_action.setToolTip(tip("Open a model or a project (Ctrl+O)"))
        self.open_action.triggered.connect(self._choose_model)
        self.addAction(self.open_action)
        self.welcome = Welcome(self.open_action)
        self.welcome.requested.connect(self.request)
        self.welcome.show_recent(self.recent())
        self.banner = Banner()
        self.stack = QStackedWidget()
        self.stack.addWidget(self.welcome)
        self.body = column(self.banner, (self.stack, 1), spacing=0)
        self.setCentralWidget(pane(self.body))
        self.welcome.setFocus()

        self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        if isinstance(geometry := settings.value("geometry"), QByteArray):
            self.restoreGeometry(geometry)

    def request(self, request: Request) -> None:
        self._open(request)

    def serve_requests(self, open_them: Callable[[Request], None]) -> None:
        """Those from now on, and those that have come so far."""
        self._open = open_them
        for request in self._early_requests:
            open_them(request)

    @property
    def folder(self) -> Path:
        """Where the user last chose a file."""
        return Path(str(self.settings.value("folder", str(Path.home()))))

    def remembering_folder(self, chosen: Callable[[Path], None]) -> Callable[[Path], None]:
        def remember(path: Path) -> None:
            self.settings.setValue("folder", str(path.parent))
            chosen(path)

        return remember

    def choose_file(self, title: str, filters: str, chosen: Callable[[Path], None], name: str = "") -> None:
        """With a `name` to propose, it is for saving."""
        start = self.folder / name
        dialogs.choose_file(self, title, start, filters, self.remembering_folder(chosen), saving=bool(name))

    def _choose_model(self) -> None:
        self.choose_file("Open a model or project", MODELS, lambda path: self.request([path]))

    def recent(self) -> list[Path]:
        """The recent files that still exist, the latest first."""
        paths = map(Path, str(self.settings.value("recent", "")).splitlines())
        return [path for path in paths if path.exists()]

    def remember(self, path: Path) -> None:
        paths = list(dict.fromkeys([path.absolute(), *self.recent()]))[:_MOST_RECENT_FILES]
        self.settings.setValue("recent", "\n".join(map(str, paths)))
        self.welcome.show_recent(paths)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            restyle(self.welcome.drop_zone, hovered=True)
            event.acceptProposedAction()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        restyle(self.welcome.drop_zone, hovered=False)

    def dropEvent(self, event: QDropEvent) -> None:
        restyle(self.welcome.drop_zone, hovered=False)
        self.request([Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()])

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.may_close())
        if event.isAccepted():
            self.settings.setValue("geometry", self.saveGeometry())
