import threading

import pytest
from PySide6.QtCore import QEvent, QMimeData, QPointF, QSettings, Qt, QUrl
from PySide6.QtGui import QContextMenuEvent, QDropEvent, QMouseEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QMenu, QMessageBox

from qtquant.gui.export_dialog import ExportDialog
from qtquant.gui.page import Page
from qtquant.gui.window import Window
from qtquant.gui.workbench import Workbench

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    """Drives the real window by clicks and keys."""

    def __init__(self, qtbot, bench):
        self.qtbot, self.bench, self.document, self.window = qtbot, bench, bench.document, bench.window

    def wait(self, error=""):
        # A second look lets layouts and zero timers have their turn.
        for _ in range(2):
            self.qtbot.wait(1)
            self.qtbot.waitUntil(lambda: not self.bench.busy, timeout=240_000)
        banner = self.window.banner
        shown = banner.message.text() if banner.isVisible() and banner.is_error else ""
        assert error in shown if error else not shown, shown + banner.details.toPlainText()

    def click(self, widget, modifier=PLAIN, **options):
        assert widget.isVisible()
        assert widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT, modifier, **options)

    def buttons(self, within):
        return {
            button.text().replace("&", ""): button
            for button in within.findChildren(QAbstractButton)
            if button.isVisible()
        }

    def press(self, text, within=None):
        """The one button whose text starts so."""
        (button,) = [button for title, button in self.buttons(within or self.window).items() if title.startswith(text)]
        self.click(button, pos=QPointF(8, button.height() / 2).toPoint())

    def shortcut(self, key, modifier=Qt.KeyboardModifier.ControlModifier):
        self.activate()
        self.qtbot.keyClick(QApplication.focusWidget() or self.window, key, modifier)

    def activate(self):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        self.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, LEFT, PLAIN))

    def dialog(self, kind):
        self.qtbot.waitUntil(lambda: isinstance(QApplication.activeModalWidget(), kind))
        return QApplication.activeModalWidget()

    def choose_file(self, path):
        dialog = self.dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def answer(self, text):
        self.press(text, self.dialog(QMessageBox))
        self.qtbot.wait(20)

    def pick(self, box, text):
        """Opens the list, and clicks the first item that starts with the text."""
        self.click(box)
        view = box.view()
        index = box.model().index(box.findText(text, Qt.MatchFlag.MatchStartsWith), 0)
        assert index.flags() & Qt.ItemFlag.ItemIsEnabled
        view.scrollTo(index)
        place = view.visualRect(index).center()
        # A list that has just opened takes no click until the pointer has moved.
        away = view.viewport().mapToGlobal(QPointF(place))
        move = QMouseEvent(
            QEvent.Type.MouseMove, QPointF(place), away, Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, PLAIN
        )
        QApplication.sendEvent(view.viewport(), move)
        self.click(view.viewport(), pos=place)
        assert not view.isVisible()

    def pick_from_menu(self, text):
        self.qtbot.waitUntil(lambda: isinstance(QApplication.activePopupWidget(), QMenu))
        menu = QApplication.activePopupWidget()
        action = next(action for action in menu.actions() if action.text().replace("&", "").startswith(text))
        self.click(menu, pos=menu.actionGeometry(action).center())

    def right_click(self, widget, place):
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, place, widget.mapToGlobal(place))
        QApplication.sendEvent(widget, event)

    def field(self, key):
        """The sidebar's, with its section unfolded."""
        for fold in self.bench.sidebar.folds.values():
            if key in fold.keys and fold.body.isHidden():
                self.click(fold.header)
        return next(field.widget for field in self.bench.editor.fields if field.key == key)

    def type_setting(self, key, text):
        widget = self.field(key)
        widget.selectAll()
        self.qtbot.keyClicks(widget, text)
        self.qtbot.keyClick(widget, Qt.Key.Key_Return)

    def open(self, model, calibration=None, evaluation=None):
        self.shortcut("o")
        self.choose_file(model)
        self.wait()
        for role, path in (("calibration", calibration), ("evaluation", evaluation)):
            if path:
                self.add_samples(role, path)

    def add_samples(self, role, path):
        self.bench.commands[role].trigger()
        self.choose_file(path)
        self.wait()

    def choose_preset(self, preset):
        self.pick(self.bench.sidebar.preset, f"{preset}:")

    def start_run(self):
        self.click(self.bench.sidebar.run_button)

    def run(self, preset=None):
        if preset:
            self.choose_preset(preset)
        self.start_run()
        self.wait()
        return self.document.current

    def export(self, path):
        self.shortcut("e")
        dialog = self.dialog(ExportDialog)
        self.qtbot.keyClicks(dialog.focusWidget(), str(path))
        self.qtbot.keyClick(dialog.focusWidget(), Qt.Key.Key_Return)

    def show(self, title):
        """Returns the page."""
        page, tabs = Page[title.upper()], self.bench.header.tabs
        self.click(tabs, pos=tabs.tabRect(page).center())
        self.wait()
        return self.bench.pages[page]

    def place_of(self, name, side=1):
        """The canvas, and where on it the box of that layer lies, after scrolling to it."""
        canvas = self.show("Graph").graphs.canvases[side]
        box = canvas.picture.box_by_name[name]
        canvas.centre_box(box, canvas.height() / 2)
        return canvas, canvas.point_of(box).toPoint()

    def click_layer(self, name, side=1):
        """Returns the Graph page."""
        canvas, place = self.place_of(name, side)
        self.click(canvas, pos=place)
        self.wait()
        return self.bench.pages[Page.GRAPH]

    def click_cell(self, table, row, column=0, **options):
        index = table.model().index(row, column)
        table.scrollTo(index)
        self.click(table.viewport(), pos=table.visualRect(index).center(), **options)

    def column(self, table, title):
        model = table.model()
        return [model.index(row, table.titles.index(title)).data() for row in range(model.rowCount())]


@pytest.fixture
def new_user(qtbot, tmp_path):
    benches = []

    def make():
        window = Window(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))
        benches.append(Workbench(window, tmp_path / "recovery"))
        window.resize(1280, 720)
        window.show()
        return User(qtbot, benches[-1])

    yield make
    for bench in benches:
        bench.shut_down()
        bench.window.hide()
        bench.window.deleteLater()
    qtbot.wait(10)
    assert not {thread.name for thread in threading.enumerate()} & {"qtquant-job", "worker-reader", "worker-writer"}


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def ready(user, files):
    """The small classifier is open, with its samples."""
    user.open(files.model, files.calibration, files.evaluation)
    return user
