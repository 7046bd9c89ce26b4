"""The parts of the window, put together."""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QByteArray, QPoint, Qt, QTimer
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from qtquant.errors import QtquantError, internal_error
from qtquant.findings import Remedy
from qtquant.gui.command_table import command_table
from qtquant.gui.commands import Commands
from qtquant.gui.files import Files
from qtquant.gui.menus import Menus
from qtquant.gui.notices import Notices
from qtquant.gui.page import Page
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.settings.panel import SettingsPanel
from qtquant.gui.status import Status
from qtquant.gui.toolbar import Toolbar
from qtquant.gui.verdict import VerdictBar
from qtquant.gui.views.compare import Compare
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.views.histograms import Histograms
from qtquant.gui.views.inspector import Inspector
from qtquant.gui.views.layers import Layers
from qtquant.gui.views.passes import Passes
from qtquant.gui.views.samples import SamplesPane
from qtquant.gui.views.training import Training
from qtquant.gui.widgets import column, pane
from qtquant.gui.window import Window
from qtquant.measure.figures import AT_OUTPUT, SCORE_ALONE
from qtquant.passes import records
from qtquant.session import Role
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.store import Store

# How long the workers must have been idle before the store is tidied.
_TIDY_AFTER_MS = 300


class Workbench:
    def __init__(self, window: Window) -> None:
        self.window, self.document = window, Document()
        self._scratch = tempfile.TemporaryDirectory(prefix="qtquant-store-", ignore_cleanup_errors=True)
        self.store = Store(Path(self._scratch.name))
        self._tidy_timer = QTimer(window, singleShot=True, interval=_TIDY_AFTER_MS)
        # Layouts and previews have a worker of their own, so that they need not wait for a conversion.
        self.runner, self.viewer = Runner(self.store, window), Runner(self.store, window)
        self.notices = Notices(window.banner, self.document)
        self.runs = Runs(
            window,
            self.document,
            self.runner,
            tell=window.banner.tell,
            read_samples_again=lambda: self.files.read_samples_again(),
        )
        self.files: Files = Files(
            window, self.document, self.runner, self.notices, run=self.run, data_changed=self.runs.measure_stale
        )
        self.settings = SettingsPanel(self.document, window.settings)
        self.commands = Commands(window, command_table(self))
        # The user has agreed to close the window.
        self._leaving = False
        self._build_panes()
        self.menus = Menus(window, self.commands, self.files, self.set_layers)
        self.toolbar = Toolbar(self.document, self.commands, self.menus.of_toolbar, self.fail)
        window.addToolBar(self.toolbar)
        self.status = Status(window.statusBar(), self.document, self.runner, partial(self.show_page, Page.COMPARE))
        self._connect()
        self._update()
        self.viewer.submit(jobs.warm_up)

    def _build_panes(self) -> None:
        document, commands = self.document, self.commands
        self.graphs = Graphs(document, self.viewer)
        self.samples = SamplesPane(document, self.viewer)
        self.compare = Compare(document, [commands[name] for name in ("presets", "tune", "outside")])
        self.layers, self.inspector = Layers(document, commands["rank"]), Inspector(document)
        self.passes, self.histograms, self.training = (
            Passes(document, self.runner),
            Histograms(document, self.viewer),
            Training(),
        )
        self.tabs, self.lower = QTabWidget(documentMode=True), QStackedWidget()
        for page, widget in (
            (Page.GRAPH, self.graphs),
            (Page.COMPARE, self.compare),
            (Page.LAYERS, self.layers),
            (Page.SAMPLES, self.samples),
        ):
            self.tabs.insertTab(page, widget, page.title)
        self.lower.addWidget(self.histograms)
        self.lower.addWidget(self.training)
        self._splitters: dict[str, QSplitter] = {}
        top = self._splitter(
            "top", Qt.Orientation.Horizontal, {self.settings: 262, self.tabs: 770, self.inspector: 240}, 1
        )
        bottom = self._splitter("bottom", Qt.Orientation.Horizontal, {self.passes: 340, self.lower: 930}, 1)
        self._page = self._splitter("page", Qt.Orientation.Vertical, {top: 430, bottom: 210}, 0)
        self.verdict = VerdictBar(document, mend=self._mend, answer=self.notices.apply)
        self._workspace = pane(column(self.verdict, (self._page, 1), spacing=0))
        self.window.pages.addWidget(self._workspace)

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
            runner.busy_changed.connect(self._tidy_timer.start)
        self._tidy_timer.timeout.connect(self._free_unused)
        document.listen(self._tidy_timer.start, Change.RUNS, Change.SAVED)
        self.runner.write_stopped.connect(
            lambda path: self.fail(QtquantError(f"writing {path.name} was stopped before it had finished"))
        )
        self.runner.busy_changed.connect(self._leave_once_written)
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
        self.tabs.currentChanged.connect(
            lambda index: document.show_step(document.step if index == Page.GRAPH else None)
        )
        # Both are about the run that was current.
        document.listen(self.menus.of_run.hide, Change.RUNS)
        document.listen(window.statusBar().clearMessage, Change.RUNS)
        document.listen(lambda: self.lower.setCurrentWidget(self.histograms), Change.SELECTION)

    def _update(self) -> None:
        document = self.document
        self.commands.update()
        self.window.pages.setCurrentWidget(self._workspace if document.opened else self.window.welcome)
        path = document.path or (document.opened and document.opened.path)
        self.window.setWindowTitle(f"{path.name}[*] – qtquant" if path else "qtquant[*]")
        self.window.setWindowModified(document.has_unsaved_work)

    def _free_unused(self) -> None:
        if not (self.runner.busy or self.viewer.busy):
            self.store.free_unused()

    def run(self) -> None:
        self.settings.commit()
        if self.settings.is_valid:
            self.notices.clear_error()
            self.runs.run()

    def _mend(self, remedy: Remedy) -> None:
        """A remedy is for the recipe of the run that it was found in, which the settings may have left."""
        run = self.document.current
        if run and run.recipe:
            own = self.document.recipe.to_dict()
            # The samples and the task are the window's, and the same for all runs.
            recipe = run.recipe.with_values({key: own[key] for key in ("data", "task")})
            if self.notices.apply(remedy, recipe):
                self.run()

    def undo(self) -> None:
        """An invalid edit never reached the recipe, so it alone is what goes."""
        (self.document.undo if self.settings.is_valid else self.settings.revert)()

    def fail(self, error: QtquantError) -> None:
        # A window that was waiting to close stays, so that the error is seen.
        self._leaving = False
        self.notices.fail(error)

    def report_bug(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self.fail(error if isinstance(error, QtquantError) else internal_error(error))

    def set_layers(self, effects: dict[str, Any]) -> None:
        try:
            self.document.set_layers(self.document.selected_nodes(), effects)
            self.window.statusBar().showMessage("The layer rule is set. Press Run to see its effect.", 4000)
        except QtquantError as error:
            self.fail(error)

    def _show_layer_menu(self, place: QPoint) -> None:
        if self.document.selection:
            self.menus.of_layer.popup(place)

    def show_page(self, page: Page) -> None:
        self.tabs.setCurrentIndex(page)

    def find(self) -> None:
        self.show_page(Page.GRAPH)
        self.graphs.search.setFocus()
        self.graphs.search.selectAll()

    def show_ranking(self) -> None:
        self.show_page(Page.LAYERS)
        self.layers.chart_figure(AT_OUTPUT)
        self.layers.table.sort_by(SCORE_ALONE)

    def _show_training(self, point: dict[str, float]) -> None:
        if point["step"] == 0:
            self.training.show_points([])
            self.lower.setCurrentWidget(self.training)
        self.training.add(point)

    def _show_step(self) -> None:
        run = self.document.current
        record = run.record_of(self.document.step) if run else None
        if record and isinstance(record.product, records.Training):
            self.training.show_points(record.product.curve)
            self.lower.setCurrentWidget(self.training)
        else:
            self.lower.setCurrentWidget(self.histograms)
        if isinstance(record, records.Step):
            self.show_page(Page.GRAPH)
        elif record:
            self.window.statusBar().showMessage(
                "A project does not keep the graphs between passes. Restore the run's settings and run it to see them.",
                8000,
            )

    def forget_evaluation(self) -> None:
        self.document.remove_data(Role.EVALUATION)
        # Some of the calibration samples may be kept back in their place.
        self.files.read_samples_again()

    def export_graph(self) -> None:
        self.show_page(Page.GRAPH)
        if (canvas := self.graphs.active).picture:
            self.files.export_bytes(
                "Export the graph",
                "SVG (*.svg);;PNG (*.png)",
                ".svg",
                lambda path: canvas.image(svg=path.suffix.lower() != ".png"),
            )

    def _may_close(self) -> bool:
        def leave() -> None:
            self._leaving = True
            self.window.close()

        if self.document.has_unsaved_work and not self._leaving:
            self.files.if_nothing_is_lost(leave)
            return False
        if self.runner.has_files_to_write:
            self._leaving = True
            self.runner.abandon()
            self.window.statusBar().showMessage("Closing once the files are written…")
            return False
        self.shut_down()
        return True

    def _leave_once_written(self) -> None:
        if self._leaving and not self.runner.busy:
            self.window.close()

    def shut_down(self) -> None:
        self._tidy_timer.stop()
        self.runner.close()
        self.viewer.close()
        self._scratch.cleanup()
