"""The parts of the window, put together."""

import tempfile
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QByteArray, QPoint, Qt
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from qtquant.errors import QtquantError
from qtquant.gui.command_table import command_table
from qtquant.gui.commands import Commands
from qtquant.gui.files import Files
from qtquant.gui.menus import Menus
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.settings.panel import SettingsPanel
from qtquant.gui.toolbar import Status, Toolbar
from qtquant.gui.views.compare import Compare
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.views.histograms import Histograms
from qtquant.gui.views.inspector import Inspector
from qtquant.gui.views.layers import Layers
from qtquant.gui.views.passes import Passes
from qtquant.gui.views.samples import SamplesPane
from qtquant.gui.views.training import Training
from qtquant.gui.window import Window
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.store import Store


class Workbench:
    def __init__(self, window: Window) -> None:
        self.window, self.document = window, Document()
        self._scratch = tempfile.TemporaryDirectory(prefix="qtquant-store-", ignore_cleanup_errors=True)
        store = Store(Path(self._scratch.name))
        # Layouts and previews have a worker of their own, so that they need not wait for a conversion.
        self.runner, self.viewer = Runner(store, window), Runner(store, window)
        self.runs = Runs(window, self.document, self.runner, window.banner.tell)
        self.files = Files(window, self.document, self.runner, self.fail, self.run)
        self.files.data_changed = self.runs.measure_stale
        self.settings = SettingsPanel(self.document, window.settings)
        self.commands = Commands(window, command_table(self))
        self._leaving = False
        self._build_panes()
        self.menus = Menus(window, self.commands, self.files, self.set_layers)
        self.toolbar = Toolbar(self.document, self.commands, self.menus.of_toolbar, self.fail)
        window.addToolBar(self.toolbar)
        self.status = Status(window.statusBar(), self.document, self.runner, partial(self.show_tab, 1))
        self._connect()
        self._update()
        self.viewer.submit(jobs.warm_up)

    def _build_panes(self) -> None:
        document, commands = self.document, self.commands
        self.graphs, self.samples = Graphs(document, self.viewer), SamplesPane(document, self.viewer)
        self.compare = Compare(document, [commands[name] for name in ("presets", "tune", "outside")])
        self.layers, self.inspector = Layers(document, commands["rank"]), Inspector(document)
        self.passes, self.histograms, self.training = (
            Passes(document, self.runner),
            Histograms(document, self.viewer),
            Training(),
        )
        self.tabs, self.lower = QTabWidget(documentMode=True), QStackedWidget()
        for name, widget in (
            ("Graph", self.graphs),
            ("Compare", self.compare),
            ("Layers", self.layers),
            ("Samples", self.samples),
        ):
            self.tabs.addTab(widget, name)
        self.lower.addWidget(self.histograms)
        self.lower.addWidget(self.training)
        self._splitters: dict[str, QSplitter] = {}
        top = self._splitter(
            "top", Qt.Orientation.Horizontal, {self.settings: 262, self.tabs: 770, self.inspector: 240}, 1
        )
        bottom = self._splitter("bottom", Qt.Orientation.Horizontal, {self.passes: 340, self.lower: 930}, 1)
        self._page = self._splitter("page", Qt.Orientation.Vertical, {top: 430, bottom: 210}, 0)
        self.window.pages.addWidget(self._page)

    def _splitter(
        self, name: str, orientation: Qt.Orientation, sizes: Mapping[QWidget, int], growing: int
    ) -> QSplitter:
        splitter = self._splitters[name] = QSplitter(orientation, childrenCollapsible=False)
        for widget in sizes:
            splitter.addWidget(widget)
        splitter.setStretchFactor(growing, 1)
        splitter.setSizes(list(sizes.values()))
        if isinstance(state := self.window.settings.value(f"splitters/{name}"), QByteArray):
            splitter.restoreState(state)
        splitter.splitterMoved.connect(lambda: self.window.settings.setValue(f"splitters/{name}", splitter.saveState()))
        return splitter

    def _connect(self) -> None:
        window, document = self.window, self.document
        window.may_close = self._may_close
        window.dropped.connect(self.files.drop)
        window.theme_changed.connect(self.commands.paint_icons)
        window.welcome.open_requested.connect(self.commands["open"].trigger)
        window.welcome.example_requested.connect(self.files.open_example)
        window.welcome.recent_chosen.connect(self.files.open)
        for runner in (self.runner, self.viewer):
            runner.failed.connect(self.fail)
        self.runner.busy_changed.connect(self._update)
        self.runner.plotted.connect(self._show_training)
        self.settings.validity_changed.connect(self._update)
        self.inspector.edited.connect(self.set_layers)
        self.graphs.menu_requested.connect(self._show_layer_menu)
        self.layers.menu_requested.connect(self._show_layer_menu)
        self.compare.menu_requested.connect(self.menus.of_run.popup)
        document.listen(self._update, *Change)
        document.listen(self._show_step, Change.STEP)
        # The other tabs show the finished run, which the graphs around a pass would contradict.
        self.tabs.currentChanged.connect(lambda index: document.show_step(document.step * (index == 0)))
        # Both are about the run that was current.
        document.listen(self.menus.of_run.hide, Change.RUNS)
        document.listen(window.statusBar().clearMessage, Change.RUNS)
        document.listen(lambda: self.lower.setCurrentWidget(self.histograms), Change.SELECTION)

    def _update(self) -> None:
        document = self.document
        self.commands.update()
        self.window.pages.setCurrentWidget(self._page if document.source else self.window.welcome)
        path = document.path or (document.source and document.source.reference.path)
        self.window.setWindowTitle(f"{path.name}[*] – qtquant" if path else "qtquant[*]")
        self.window.setWindowModified(document.has_unsaved_work)

    def run(self) -> None:
        self.settings.commit()
        if self.settings.is_valid:
            if self.window.banner.is_error:
                self.window.banner.hide()
            self.runs.run()

    def undo(self) -> None:
        """An invalid edit never reached the recipe, so it alone is what goes."""
        (self.document.undo if self.settings.is_valid else self.settings.revert)()

    def fail(self, error: QtquantError) -> None:
        self.window.banner.tell(str(error), error=True, details=error.details)

    def report_bug(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self.fail(
            QtquantError(
                f"internal error, which is a bug in qtquant: {kind.__name__}: {error}",
                "".join(traceback.format_exception(error)),
            )
        )

    def set_layers(self, effects: dict[str, Any]) -> None:
        try:
            self.document.set_layers(self.document.selected_nodes(), effects)
            self.window.statusBar().showMessage("The layer rule is set. Press Run to see its effect.", 4000)
        except QtquantError as error:
            self.fail(error)

    def _show_layer_menu(self, place: QPoint) -> None:
        if self.document.selection:
            self.menus.of_layer.popup(place)

    def show_tab(self, index: int) -> None:
        self.tabs.setCurrentIndex(index)

    def find(self) -> None:
        self.show_tab(0)
        self.graphs.search.setFocus()
        self.graphs.search.selectAll()

    def show_ranking(self) -> None:
        self.show_tab(2)
        self.layers.chart_figure("output_sqnr_db")
        self.layers.table.sort_by("At output")

    def _show_training(self, point: dict[str, float]) -> None:
        if point["step"] == 0:
            self.training.show_points([])
            self.lower.setCurrentWidget(self.training)
        self.training.add(point)

    def _show_step(self) -> None:
        run = self.document.current
        step = next((step for step in (run.steps if run else ()) if step.name == self.document.step), None)
        curve = step.facts.get("curve") if step else None
        self.lower.setCurrentWidget(self.training if curve else self.histograms)
        if curve:
            self.training.show_points(curve)
        if step and not step.key:
            self.window.statusBar().showMessage(
                "A project does not keep the graphs between passes. Restore the run's settings and run it to see them.",
                8000,
            )
        elif step:
            self.show_tab(0)

    def forget_evaluation(self) -> None:
        self.document.set_data("evaluation", None)
        self.runs.measure_stale()

    def export_graph(self) -> None:
        self.show_tab(0)
        if (canvas := self.graphs.active).picture:
            self.files.export_bytes(
                "Export the graph",
                "SVG (*.svg);;PNG (*.png)",
                ".svg",
                lambda path: canvas.image(path.suffix.lower() != ".png"),
            )

    def _may_close(self) -> bool:
        def leave() -> None:
            self._leaving = True
            self.window.close()

        if self._leaving or not self.document.has_unsaved_work:
            self.shut_down()
            return True
        self.files.if_nothing_is_lost(leave)
        return False

    def shut_down(self) -> None:
        self.runner.close()
        self.viewer.close()
        self._scratch.cleanup()
