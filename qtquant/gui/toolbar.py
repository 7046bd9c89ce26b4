"""The toolbar and the status bar."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QMenu, QProgressBar, QStatusBar, QToolBar, QToolButton

from qtquant.errors import QtquantError, RecipeError
from qtquant.gui.commands import Commands
from qtquant.gui.runner import Runner
from qtquant.gui.settings.fields import offer
from qtquant.gui.widgets import ElidedLabel, choice, configured, label, silenced
from qtquant.measure.figures import HEADLINE_FIGURES
from qtquant.recipe.recipe import PRESETS, Recipe
from qtquant.recipe.targets import targets
from qtquant.wording import counted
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
        self.preset, self.target = (
            choice("Preset", PRESETS, 13),
            choice("Target", [target.title for target in targets().values()]),
        )
        self._add_with_menu(commands, "open", menus["open"], "Open")
        self._add_with_menu(commands, "calibration_folder", menus["data"], "Data")
        self.addSeparator()
        for widget in (label(" Preset "), self.preset, label("  Target "), self.target):
            self.addWidget(widget)
        self.addSeparator()
        self.addActions([commands["run"], commands["stop"]])
        self.addSeparator()
        self._add_with_menu(commands, "export_model", menus["export"], "Export")
        self.preset.textActivated.connect(lambda name: self._set(lambda: document.with_preset(name)))
        self.target.activated.connect(
            lambda at: self._set(lambda: document.recipe.with_values({"target": list(targets())[at]}))
        )
        document.listen(self._refresh, Change.RECIPE)
        self._refresh()

    def _add_with_menu(self, commands: Commands, name: str, menu: QMenu, text: str) -> None:
        commands[name].setIconText(text)
        self.addAction(commands[name])
        widget = self.widgetForAction(commands[name])
        assert isinstance(widget, QToolButton)
        widget.setMenu(menu)
        widget.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)

    def _set(self, make: Callable[[], Recipe]) -> None:
        try:
            self._document.set_recipe(make())
        except RecipeError as error:
            self._fail(error)
        self._refresh()

    def _refresh(self) -> None:
        recipe = self._document.recipe
        with silenced(self.preset, self.target):
            self.preset.setPlaceholderText(title := recipe.title.partition(" for ")[0])
            self.preset.setCurrentIndex(self.preset.findText(title))
            self.target.setCurrentText(recipe.profile.title)
        modes = {name: Recipe.preset(name).quantize.mode for name in PRESETS}
        offer(
            self.preset,
            {name: reason for name, mode in modes.items() if (reason := recipe.profile.refused_modes.get(mode))},
        )


class Status:
    def __init__(self, bar: QStatusBar, document: Document, runner: Runner, show_warnings: Callable[[], None]) -> None:
        self._document, self._runner = document, runner
        self.summary, self.task = ElidedLabel(), ElidedLabel(quiet=True)
        self.progress = configured(QProgressBar(textVisible=False), accessibleName="Progress")
        self.progress.setFixedSize(140, 10)
        self.warnings = configured(QToolButton(autoRaise=True), visible=False)
        self.warnings.clicked.connect(show_warnings)
        bar.setSizeGripEnabled(False)
        bar.setContentsMargins(6, 0, 6, 0)
        bar.addWidget(self.summary, 1)
        for widget in (self.task, self.progress, self.warnings):
            bar.addPermanentWidget(widget)
        runner.began.connect(self._begin)
        runner.advanced.connect(self._advance)
        runner.busy_changed.connect(self._show_activity)
        runner.stopped.connect(lambda: bar.showMessage("Stopped", 3000))
        document.listen(self._refresh, Change.RUNS)
        self._show_activity()

    def _begin(self, task: str) -> None:
        self.task.setText(task)
        self.progress.setRange(0, 0)

    def _advance(self, done: int, total: int) -> None:
        self.progress.setRange(0, total)
        self.progress.setValue(done)

    def _show_activity(self) -> None:
        for widget in (self.task, self.progress):
            widget.setVisible(self._runner.busy)
        if not self._runner.busy:
            self._begin("")

    def _refresh(self) -> None:
        source, run, baseline = self._document.source, self._document.current, self._document.baseline
        parts = []
        measurements = ((baseline or source).measurement, run.measurement) if source and run else ()
        for figure in HEADLINE_FIGURES:
            sides = [side for side in measurements if figure.of(side) is not None]
            parts += [f"{figure.title} {' → '.join(map(figure.text, sides))}"] if sides else []
        self.summary.setText("   ·   ".join(parts))
        count = len(run.warnings) + len(run.caveats) + len(run.measurement.remarks) if run else 0
        optimistic = run and any("calibration samples" in text for text in run.caveats)
        self.warnings.setText(
            "⚠ Measured on calibration samples" if optimistic and count == 1 else f"⚠ {counted(count, 'warning')}"
        )
        self.warnings.setVisible(bool(count))
