"""The window's frame and its empty state. It imports nothing but Qt, so that it appears at once."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSettings, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QLabel, QListWidget, QListWidgetItem, QMainWindow, QStackedWidget, QWidget

from qtquant.bundled import RESOURCES
from qtquant.gui.banner import Banner
from qtquant.gui.widgets import button, column, configured, label, pane, row, tip

_MOST_RECENT_FILES = 6


class Welcome(QWidget):
    open_requested = Signal()
    example_requested = Signal()
    recent_chosen = Signal(Path)

    def __init__(self) -> None:
        super().__init__()
        logo = QLabel(pixmap=QIcon(str(RESOURCES / "icon.svg")).pixmap(72, 72))
        title = label("Open a model to begin", bold=True, larger=1.7)
        hint = label(
            "Drop an .onnx, .keras, .h5 or .tflite file, a SavedModel folder or a project here.\n"
            "Then add samples, press Run, compare, and export.",
            quiet=True,
        )
        self.open_button = button("Open…", self.open_requested.emit)
        self.example_button = button(
            "Try the example", self.example_requested.emit, "A small digit classifier, with samples."
        )
        self._recent_title = label("Recent", quiet=True)
        self.recent = self._recent_list()
        for widget in (logo, title, hint, self._recent_title):
            widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = row(None, self.open_button, self.example_button, None)
        recent = row(None, self.recent, None)
        self.setLayout(column(None, logo, title, hint, buttons, self._recent_title, recent, None, spacing=14))

    def _recent_list(self) -> QListWidget:
        files = configured(QListWidget(), accessibleName="Recent files")
        files.setFixedSize(440, 140)
        files.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        files.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        files.itemActivated.connect(lambda item: self.recent_chosen.emit(item.data(Qt.ItemDataRole.UserRole)))
        return files

    def show_recent(self, paths: list[Path]) -> None:
        self.recent.clear()
        for path in paths:
            item = QListWidgetItem(f"{path.name}    {path.parent}", self.recent)
            item.setData(Qt.ItemDataRole.UserRole, path)
            item.setToolTip(tip(str(path)))
        self.recent.setVisible(bool(paths))
        self._recent_title.setVisible(bool(paths))


class Window(QMainWindow):
    dropped = Signal(Path)
    theme_changed = Signal()

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        configured(self, windowTitle="qtquant[*]", acceptDrops=True)
        self.settings = settings
        self.may_close: Callable[[], bool] = lambda: True
        self.welcome = Welcome()
        self.banner = Banner()
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.setCentralWidget(pane(column(self.banner, (self.pages, 1), spacing=0)))
        self.welcome.show_recent(self.recent())
        self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        if isinstance(geometry := settings.value("geometry"), QByteArray):
            self.restoreGeometry(geometry)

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
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.dropped.emit(Path(url.toLocalFile()))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self.theme_changed.emit()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.may_close())
        if event.isAccepted():
            self.settings.setValue("geometry", self.saveGeometry())
