import threading

import pytest
from PySide6.QtCore import QPointF, QSettings, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench


class User:
    """Drives the real window by clicks and keys."""

    def __init__(self, qtbot, bench):
        self.qtbot, self.bench, self.document = qtbot, bench, bench.document

    def wait(self, error=""):
        self.qtbot.waitUntil(lambda: not (self.bench.runner.busy or self.bench.viewer.busy), timeout=240_000)
        banner = self.bench.window.banner
        shown = banner.message.text() if banner.isVisible() and banner.is_error else ""
        assert error in shown if error else not shown, shown + banner.details.toPlainText()

    def click(self, widget, modifier=Qt.KeyboardModifier.NoModifier, **options):
        assert widget.isVisible()
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, modifier, **options)

    def press(self, command):
        self.click(self.bench.toolbar.widgetForAction(self.bench.commands[command]))

    def shortcut(self, key, modifier=Qt.KeyboardModifier.ControlModifier):
        self.bench.window.activateWindow()
        self.qtbot.waitUntil(self.bench.window.isActiveWindow)
        self.qtbot.keyClick(self.bench.window, key, modifier)

    def dialog(self, kind):
        self.qtbot.waitUntil(lambda: isinstance(QApplication.activeModalWidget(), kind))
        return QApplication.activeModalWidget()

    def choose_file(self, path):
        dialog = self.dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def answer(self, text):
        self.click(next(button for button in self.dialog(QMessageBox).buttons() if text in button.text()))
        self.qtbot.wait(20)

    def pick(self, box, text):
        box.setCurrentIndex(at := box.findText(text))
        assert at >= 0
        box.activated.emit(at)
        box.textActivated.emit(text)

    def type_setting(self, key, text):
        widget = self.bench.settings.fields[key].widget
        widget.selectAll()
        self.qtbot.keyClicks(widget, text)
        self.qtbot.keyClick(widget, Qt.Key.Key_Return)

    def open(self, model, calibration=None, evaluation=None):
        self.shortcut("o")
        self.choose_file(model)
        self.wait()
        for role, path in (("calibration", calibration), ("evaluation", evaluation)):
            if path:
                self.bench.commands[f"{role}_{'folder' if path.is_dir() else 'file'}"].trigger()
                self.choose_file(path)
                self.wait()

    def run(self, preset=None):
        if preset:
            self.pick(self.bench.toolbar.preset, preset)
        self.press("run")
        self.wait()
        return self.document.current

    def show(self, tab):
        bar = self.bench.tabs.tabBar()
        self.click(bar, pos=bar.tabRect([bar.tabText(at) for at in range(bar.count())].index(tab)).center())
        self.wait()

    def click_layer(self, name, side=1):
        canvas = self.bench.graphs.canvases[side]
        canvas.reveal(name)
        place = (canvas.picture.box_of(name).center() - canvas.to_graph(QPointF())) * canvas.zoom
        self.click(canvas, pos=place.toPoint())

    def click_row(self, table, at, **options):
        self.click(table.viewport(), pos=table.visualRect(table.model().index(at, 0)).center(), **options)


@pytest.fixture
def new_user(qtbot, tmp_path):
    benches = []

    def make():
        benches.append(Workbench(Window(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))))
        benches[-1].window.resize(1280, 720)
        benches[-1].window.show()
        return User(qtbot, benches[-1])

    yield make
    for bench in benches:
        bench.shut_down()
        bench.window.hide()
        bench.window.deleteLater()
    qtbot.wait(10)
    assert not [thread for thread in threading.enumerate() if thread.name in ("qtquant-job", "worker-reader")]


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def ready(user, files):
    """The small classifier is open, with its samples."""
    user.open(files.model, files.calibration, files.evaluation)
    return user
