"""The main menu, and the menus of a right click."""

from functools import partial

from PySide6.QtGui import QActionGroup, QGuiApplication
from PySide6.QtWidgets import QMenu

from qtquant.bundled import EXAMPLES
from qtquant.gui import theme
from qtquant.gui.commands import Commands
from qtquant.gui.edits import Edits
from qtquant.gui.page import Page
from qtquant.gui.precision import layer_menu
from qtquant.gui.theme import Theme
from qtquant.gui.widgets import without_mnemonic
from qtquant.gui.window import Window


class Menus:
    def __init__(self, window: Window, commands: Commands, edits: Edits) -> None:
        self._window, self._commands = window, commands
        self.of_samples = commands.menu("&Samples", "calibration evaluation tokenizer | forget_evaluation")
        self.of_run = commands.menu("Run", "rename pin restore export | delete delete_unpinned")
        self.of_layer = layer_menu(edits, window)
        self.main = QMenu(window)
        # The header has a button for the menus. Only where the system has a bar of its own are they there too.
        bar = window.menuBar()
        bar.setVisible(bar.isNativeMenuBar())
        for menu in self._menus():
            self.main.addMenu(menu)
            bar.addMenu(menu)

    def _menus(self) -> list[QMenu]:
        commands = self._commands
        recent = QMenu("Open &recent", self._window)
        recent.aboutToShow.connect(partial(self._list_recent, recent))
        examples = commands.menu("Open an e&xample", " ".join(f"example_{index}" for index in range(len(EXAMPLES))))
        file_menu = commands.menu(
            "&File", "reload | save save_as | import_recipe export_recipe | export snippets copy_command | quit"
        )
        opening = [self._window.open_action, recent.menuAction(), examples.menuAction()]
        file_menu.insertActions(file_menu.actions()[0], opening)

        pages = " ".join(page.command for page in Page)
        view_menu = commands.menu("&View", f"{pages} | find zoom_in zoom_out fit |")
        view_menu.addMenu(self._theme_menu())
        run_menu = commands.menu("&Run", "run stop | tune presets outside rank | rename pin restore delete")
        edit_menu = commands.menu("&Edit", "undo redo")
        return [file_menu, edit_menu, self.of_samples, run_menu, view_menu, commands.menu("&Help", "log | about")]

    def _theme_menu(self) -> QMenu:
        settings = self._window.settings

        def stored_theme() -> Theme:
            return Theme(str(settings.value("theme", Theme.SYSTEM.value)))

        def choose(chosen: Theme) -> None:
            settings.setValue("theme", chosen.value)
            theme.follow(chosen)

        menu = QMenu("T&heme", self._window)
        group = QActionGroup(menu)
        for option in Theme:
            action = group.addAction(menu.addAction(option.name.capitalize()))
            action.setData(option.value)
            action.setCheckable(True)
            action.setChecked(option is stored_theme())
        group.triggered.connect(lambda action: choose(Theme(action.data())))
        QGuiApplication.styleHints().colorSchemeChanged.connect(lambda: theme.follow(stored_theme()))
        return menu

    def _list_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in self._window.recent():
            menu.addAction(without_mnemonic(str(path)), partial(self._window.request, [path]))
