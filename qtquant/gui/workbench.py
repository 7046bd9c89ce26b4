"""The parts of the window, put together."""

import tempfile
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any

from PySide6.QtCore import QByteArray, QPoint, Qt
from PySide6.QtGui import QActionGroup, QGuiApplication
from PySide6.QtWidgets import QMenu, QMessageBox, QSplitter, QStackedWidget, QTabWidget, QWidget

import qtquant
from qtquant import __version__
from qtquant.errors import QtquantError
from qtquant.gui import theme
from qtquant.gui.commands import Command, Commands
from qtquant.gui.files import MODELS, Files
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.settings.panel import SettingsPanel
from qtquant.gui.toolbar import Status, Toolbar
from qtquant.gui.views.compare import Compare
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.views.histograms import Histograms
from qtquant.gui.views.inspector import PRECISIONS, WIDTHS, Inspector
from qtquant.gui.views.layers import Layers
from qtquant.gui.views.passes import Passes
from qtquant.gui.views.samples import SamplesPane
from qtquant.gui.views.training import Training
from qtquant.gui.window import Window
from qtquant.recipe.layers import LayerRule
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.store import Store

_EXPORTS = "export_model export_c export_vela | export_report export_layers export_graph | export_recipe copy_command"
_DATA = "calibration_folder calibration_file | evaluation_folder evaluation_file | forget_evaluation"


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
        self.commands = Commands(window, self._file_commands() | self._run_commands() | self._view_commands())
        self._leaving = False
        self._build_panes()
        self._build_menus()
        self._connect()
        self._update()
        self.viewer.submit(jobs.warm_up)

    def _file_commands(self) -> dict[str, Command]:
        files, document = self.files, self.document

        def opened() -> object:
            return document.source

        def has_run() -> object:
            return document.current

        def compilable() -> object:
            return document.current and document.current.recipe and document.current.recipe.profile.accelerator

        return {
            "open": Command(
                "&Open…",
                lambda: files.choose("Open a model or project", MODELS, files.open),
                shortcut="Ctrl+O",
                icon="folder-open-outline",
            ),
            "example": Command("Open the &example", files.open_example),
            "save": Command("&Save project", files.save, opened, "Ctrl+S", "content-save-outline"),
            "save_as": Command("Save project &as…", partial(files.save, rename=True), opened, "Ctrl+Shift+S"),
            "calibration_folder": Command(
                "&Calibrate on a folder…",
                partial(files.choose_data, "calibration", True),
                opened,
                "Ctrl+D",
                "image-multiple-outline",
            ),
            "calibration_file": Command(
                "Calibrate on a &file…", partial(files.choose_data, "calibration", False), opened
            ),
            "evaluation_folder": Command(
                "&Measure on a folder…", partial(files.choose_data, "evaluation", True), opened
            ),
            "evaluation_file": Command("Measure on a f&ile…", partial(files.choose_data, "evaluation", False), opened),
            "forget_evaluation": Command(
                "Measure on the calibration samples", self._forget_evaluation, lambda: "evaluation" in document.data
            ),
            "export_model": Command("Export .&tflite…", partial(files.export, "model"), has_run, "Ctrl+E", "export"),
            "export_c": Command("Export &C array…", partial(files.export, "c"), has_run),
            "export_vela": Command("Export compiled by &Vela…", partial(files.export, "vela"), compilable),
            "export_report": Command("Export &report…", partial(files.export, "report"), has_run),
            "export_layers": Command("Export &layer table…", partial(files.export, "layers"), has_run),
            "export_graph": Command("Export &graph…", self._export_graph, opened),
            "export_recipe": Command("Export reci&pe…", files.export_recipe, opened),
            "import_recipe": Command("&Import recipe…", files.import_recipe, opened),
            "copy_command": Command(
                "Copy as co&mmand",
                lambda: QGuiApplication.clipboard().setText(document.command()),
                opened,
                "Ctrl+Shift+C",
                "console",
            ),
            "quit": Command("&Quit", self.window.close, shortcut="Ctrl+Q"),
        }

    def _run_commands(self) -> dict[str, Command]:
        runs, document = self.runs, self.document

        def ready() -> object:
            return document.source and self.settings.is_valid and not self.runner.busy

        return {
            "undo": Command("&Undo setting", document.undo, lambda: document.can_undo, "Ctrl+Z", "undo"),
            "redo": Command("&Redo setting", document.redo, lambda: document.can_redo, "Ctrl+Shift+Z Ctrl+Y", "redo"),
            "run": Command("&Run", self.run, ready, "Ctrl+R", "play"),
            "stop": Command("&Stop", self.runner.stop, lambda: self.runner.busy, "Esc", "stop"),
            "presets": Command(
                "Try all &presets", runs.try_presets, ready, explanation="Run every preset that the target allows."
            ),
            "tune": Command(
                "&Tune…",
                runs.ask_budget,
                lambda: ready() and "calibration" in document.data,
                "Ctrl+T",
                "tune",
                "Search the layers' widths under a budget.",
            ),
            "outside": Command(
                "&Add a .tflite…",
                lambda: self.files.choose("Add a model as a run", MODELS, runs.add_outside),
                ready,
                explanation="Compare a file that another tool made.",
            ),
            "rank": Command(
                "Rank by &sensitivity",
                partial(runs.rank_layers, self._show_ranking),
                lambda: ready() and document.current and document.data,
                explanation="Measure what each layer costs at the outputs.",
            ),
            "rename": Command("Re&name run…", runs.rename, lambda: document.current, "F2"),
            "restore": Command(
                "Restore its s&ettings", runs.restore_settings, lambda: document.current and document.current.recipe
            ),
            "delete": Command("&Delete run…", runs.delete, lambda: document.current, icon="delete-outline"),
        }

    def _view_commands(self) -> dict[str, Command]:
        def opened() -> object:
            return self.document.source

        tabs = {
            f"tab{at}": Command(name, partial(self._show_tab, at), opened, f"Ctrl+{at + 1}")
            for at, name in enumerate(("&Graph", "&Compare", "&Layers", "&Samples"))
        }
        about = f"qtquant {__version__}\n\n{qtquant.__doc__}\n\nApache License 2.0".replace("`", "")
        return tabs | {
            "find": Command("&Find a layer", self._find, opened, "Ctrl+F", "magnify"),
            "zoom_in": Command("Zoom &in", lambda: self.graphs.active.zoom_by(1.25), opened, "Ctrl++ Ctrl+="),
            "zoom_out": Command("Zoom &out", lambda: self.graphs.active.zoom_by(0.8), opened, "Ctrl+-"),
            "fit": Command("Fi&t the graph", lambda: self.graphs.fit(), opened, "Ctrl+0", "fit-to-screen-outline"),
            "about": Command("&About qtquant", lambda: QMessageBox.about(self.window, "About qtquant", about)),
        }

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

    def _build_menus(self) -> None:
        window, menu = self.window, self.commands.menu
        self._recent, file = (
            QMenu("Open &recent", window),
            menu("&File", f"open example | save save_as | import_recipe | {_EXPORTS} | quit"),
        )
        self._recent.aboutToShow.connect(self._list_recent)
        file.insertMenu(self.commands["example"], self._recent)
        view, data = menu("&View", "tab0 tab1 tab2 tab3 | find zoom_in zoom_out fit |"), menu("&Data", _DATA)
        view.addMenu(self._theme_menu())
        for one in (
            file,
            menu("&Edit", "undo redo"),
            data,
            menu("&Run", "run stop | presets tune outside rank | rename restore delete"),
            view,
            menu("&Help", "about"),
        ):
            window.menuBar().addMenu(one)
        opening = menu("Open", "open example")
        opening.addMenu(self._recent)
        self.toolbar = Toolbar(
            self.document, self.commands, {"open": opening, "data": data, "export": menu("Export", _EXPORTS)}, self.fail
        )
        window.addToolBar(self.toolbar)
        self.status = Status(window.statusBar(), self.document, self.runner, partial(self._show_tab, 1))
        self.run_menu, self.layer_menu = menu("Run", "rename restore export_model | delete"), self._layer_menu()

    def _theme_menu(self) -> QMenu:
        menu, settings = QMenu("T&heme", self.window), self.window.settings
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
        menu = QMenu("Layer", self.window)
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
        self.inspector.edited.connect(self._set_layers)
        self.graphs.menu_requested.connect(self._show_layer_menu)
        self.layers.menu_requested.connect(self._show_layer_menu)
        self.compare.menu_requested.connect(self.run_menu.popup)
        document.listen(self._update, *Change)
        document.listen(self._show_step, Change.STEP)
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

    def fail(self, error: QtquantError) -> None:
        self.window.banner.tell(str(error), error=True, details=error.details)

    def report_bug(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self.fail(
            QtquantError(
                f"internal error, which is a bug in qtquant: {kind.__name__}: {error}",
                "".join(traceback.format_exception(error)),
            )
        )

    def _set_layers(self, effects: dict[str, Any]) -> None:
        try:
            self.document.set_layers(self.document.selected_nodes(), effects)
            self.window.statusBar().showMessage("The layer rule is set. Press Run to see its effect.", 4000)
        except QtquantError as error:
            self.fail(error)

    def _show_layer_menu(self, place: QPoint) -> None:
        if self.document.selection:
            self.layer_menu.popup(place)

    def _show_tab(self, index: int) -> None:
        self.tabs.setCurrentIndex(index)

    def _find(self) -> None:
        self._show_tab(0)
        self.graphs.search.setFocus()
        self.graphs.search.selectAll()

    def _show_ranking(self) -> None:
        self._show_tab(2)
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
            self._show_tab(0)

    def _list_recent(self) -> None:
        self._recent.clear()
        for path in self.window.recent():
            self._recent.addAction(str(path).replace("&", "&&"), partial(self.files.open, path))

    def _forget_evaluation(self) -> None:
        self.document.set_data("evaluation", None)
        self.runs.measure_stale()

    def _export_graph(self) -> None:
        self._show_tab(0)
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
