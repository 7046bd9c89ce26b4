"""The menu bar, and the menus of the toolbar and of a right click."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtGui import QActionGroup, QGuiApplication
from PySide6.QtWidgets import QMenu

from qtquant.gui import theme
from qtquant.gui.commands import Commands
from qtquant.gui.files import Files
from qtquant.gui.views.inspector import PRECISIONS, WIDTHS
from qtquant.gui.window import Window
from qtquant.recipe.layers import LayerRule

_EXPORTS = "export_model export_c export_vela | export_report export_layers export_graph | export_recipe copy_command"
_DATA = "calibration_folder calibration_file | evaluation_folder evaluation_file | forget_evaluation"


class Menus:
    def __init__(
        self, window: Window, commands: Commands, files: Files, set_layers: Callable[[dict[str, Any]], None]
    ) -> None:
        self._window, self._files, self._set_layers = window, files, set_layers
        menu, self._recent = commands.menu, QMenu("Open &recent", window)
        self._recent.aboutToShow.connect(self._list_recent)
        file = menu("&File", f"open example | save save_as | import_recipe | {_EXPORTS} | quit")
        file.insertMenu(commands["example"], self._recent)
        run = menu("&Run", "run stop | presets tune outside rank | rename restore delete")
        view, data = menu("&View", "tab0 tab1 tab2 tab3 | find zoom_in zoom_out fit |"), menu("&Data", _DATA)
        view.addMenu(self._theme_menu())
        for one in (file, menu("&Edit", "undo redo"), data, run, view, menu("&Help", "about")):
            window.menuBar().addMenu(one)
        self.of_toolbar = {"open": menu("Open", "open example"), "data": data, "export": menu("Export", _EXPORTS)}
        self.of_toolbar["open"].addMenu(self._recent)
        self.of_run, self.of_layer = menu("Run", "rename restore export_model | delete"), self._layer_menu()

    def _theme_menu(self) -> QMenu:
        menu, settings = QMenu("T&heme", self._window), self._window.settings
        group = QActionGroup(menu)
        for name in theme.CHOICES:
            action = group.addAction(menu.addAction(name))
            action.setCheckable(True)
            action.setChecked(name == settings.value("theme", "System"))
        group.triggered.connect(lambda action: settings.setValue("theme", action.text()))
        group.triggered.connect(lambda action: theme.follow(action.text()))
        QGuiApplication.styleHints().colorSchemeChanged.connect(
            lambda: theme.follow(str(settings.value("theme", "System")))
        )
        return menu

    def _layer_menu(self) -> QMenu:
        menu = QMenu("Layer", self._window)
        for precision in filter(None, PRECISIONS.values()):
            title = "Keep in float" if precision == "float" else f"Compute in {precision}"
            menu.addAction(title, partial(self._set_layers, {"precision": precision}))
        widths = menu.addMenu("Weight bits")
        for bits in filter(None, WIDTHS.values()):
            widths.addAction(str(bits), partial(self._set_layers, {"weight_bits": bits}))
        menu.addAction("Do not fuse", partial(self._set_layers, {"fusable": False}))
        menu.addSeparator()
        menu.addAction(
            "Follow the recipe", partial(self._set_layers, dict.fromkeys(LayerRule.model_fields.keys() - {"match"}))
        )
        return menu

    def _list_recent(self) -> None:
        self._recent.clear()
        for path in self._window.recent():
            self._recent.addAction(str(path).replace("&", "&&"), partial(self._files.open, path))
