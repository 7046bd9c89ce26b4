"""The menu bar, and the menus of the toolbar and of a right click."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtGui import QActionGroup, QGuiApplication
from PySide6.QtWidgets import QMenu

from qtquant.gui import theme
from qtquant.gui.commands import Commands
from qtquant.gui.files import Files
from qtquant.gui.page import Page
from qtquant.gui.theme import Theme
from qtquant.gui.views.inspector import PRECISIONS, WIDTHS
from qtquant.gui.window import Window
from qtquant.recipe.layers import LayerRule

_EXPORTS = (
    "export_model export_firmware export_c export_vela snippets | export_report export_layers export_graph "
    "| export_recipe copy_command"
)
_DATA = "calibration_folder calibration_file | evaluation_folder evaluation_file | forget_evaluation"


class Menus:
    def __init__(
        self, window: Window, commands: Commands, files: Files, set_layers: Callable[[dict[str, Any]], None]
    ) -> None:
        self._window = window
        self._commands = commands
        self._files = files
        self._set_layers = set_layers
        self._recent = QMenu("Open &recent", window)
        self._recent.aboutToShow.connect(self._list_recent)

        data_menu = commands.menu("&Data", _DATA)
        self._fill_menu_bar(data_menu)
        open_menu = commands.menu("Open", "open example")
        open_menu.addMenu(self._recent)
        self.of_toolbar = {"open": open_menu, "data": data_menu, "export": commands.menu("Export", _EXPORTS)}
        self.of_run = commands.menu("Run", "rename restore export_model | delete")
        self.of_layer = self._layer_menu()

    def _fill_menu_bar(self, data_menu: QMenu) -> None:
        commands = self._commands
        file_menu = commands.menu("&File", f"open example | save save_as | import_recipe | {_EXPORTS} | quit")
        file_menu.insertMenu(commands["example"], self._recent)
        pages = " ".join(page.command for page in Page)
        view_menu = commands.menu("&View", f"{pages} | find zoom_in zoom_out fit |")
        view_menu.addMenu(self._theme_menu())

        bar = self._window.menuBar()
        bar.addMenu(file_menu)
        bar.addMenu(commands.menu("&Edit", "undo redo"))
        bar.addMenu(data_menu)
        bar.addMenu(commands.menu("&Run", "run stop | presets tune outside rank | rename restore delete"))
        bar.addMenu(view_menu)
        bar.addMenu(commands.menu("&Help", "log | about"))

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

    def _layer_menu(self) -> QMenu:
        menu = QMenu("Layer", self._window)
        for precision in PRECISIONS:
            title = "Keep in float" if precision == "float" else f"Compute in {precision}"
            menu.addAction(title, partial(self._set_layers, {"precision": precision}))
        widths = menu.addMenu("Weight bits")
        for bits in WIDTHS:
            widths.addAction(str(bits), partial(self._set_layers, {"weight_bits": bits}))
        menu.addAction("Do not fuse", partial(self._set_layers, {"fusable": False}))
        menu.addSeparator()
        all_unset = dict.fromkeys(LayerRule.model_fields.keys() - {"match"})
        menu.addAction("Follow the recipe", partial(self._set_layers, all_unset))
        return menu

    def _list_recent(self) -> None:
        self._recent.clear()
        for path in self._window.recent():
            # A single ampersand would mark a shortcut key.
            self._recent.addAction(str(path).replace("&", "&&"), partial(self._files.open, path))
