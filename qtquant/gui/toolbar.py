"""The toolbar."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QMenu, QToolBar, QToolButton

from qtquant.errors import QtquantError, RecipeError
from qtquant.gui.commands import Commands
from qtquant.gui.settings.fields import offer
from qtquant.gui.widgets import choice, label, silenced, titled_choice
from qtquant.recipe.recipe import PRESETS, Recipe
from qtquant.recipe.targets import targets
from qtquant.workspace.document import Change, Document


class Toolbar(QToolBar):
    def __init__(
        self, document: Document, commands: Commands, menus: dict[str, QMenu], fail: Callable[[QtquantError], None]
    ) -> None:
        super().__init__(
            "Toolbar",
            movable=False,
            iconSize=QSize(18, 18),
            toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon,
        )
        self.toggleViewAction().setVisible(False)
        self._document, self._fail = document, fail
        self.preset = choice("Preset", PRESETS, characters=13)
        self.target = titled_choice("Target", {name: target.title for name, target in targets().items()})
        self._add_with_menu(commands, "open", menus["open"], "Open")
        self._add_with_menu(commands, "calibration_folder", menus["data"], "Data")
        self.addSeparator()
        for widget in (label(" Preset "), self.preset, label("  Target "), self.target):
            self.addWidget(widget)
        self.addSeparator()
        self.addActions([commands["run"], commands["stop"]])
        self.addSeparator()
        self._add_with_menu(commands, "export_model", menus["export"], "Export")
        self.preset.activated.connect(lambda: self._set(lambda: document.with_preset(self.preset.currentData())))
        self.target.activated.connect(lambda: self._set(self._with_chosen_target))
        document.listen(self._refresh, Change.RECIPE)
        self._refresh()

    def _add_with_menu(self, commands: Commands, name: str, menu: QMenu, text: str) -> None:
        commands[name].setIconText(text)
        self.addAction(commands[name])
        widget = self.widgetForAction(commands[name])
        assert isinstance(widget, QToolButton)
        widget.setMenu(menu)
        widget.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)

    def _with_chosen_target(self) -> Recipe:
        """A device that does not run it is dropped."""
        recipe, target = self._document.recipe, self.target.currentData()
        suited = recipe.device.targets
        dropped: dict[str, object] = {"device": {}} if suited and target not in suited else {}
        return recipe.with_values({"target": target, **dropped})

    def _set(self, make: Callable[[], Recipe]) -> None:
        try:
            self._document.set_recipe(make())
        except RecipeError as error:
            self._fail(error)
        self._refresh()

    def _refresh(self) -> None:
        recipe = self._document.recipe
        with silenced(self.preset, self.target):
            # An edited preset is no item, so the placeholder shows.
            self.preset.setPlaceholderText(recipe.preset_title)
            self.preset.setCurrentIndex(self.preset.findData(recipe.preset_title))
            self.target.setCurrentIndex(self.target.findData(recipe.target))
        modes = {name: Recipe.preset(name).quantize.mode for name in PRESETS}
        offer(
            self.preset,
            {name: reason for name, mode in modes.items() if (reason := recipe.profile.refused_modes.get(mode))},
        )
