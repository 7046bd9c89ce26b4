"""The Graph page: two graphs, the inspector, the passes, and the weights before and after."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QWidget

from qtquant.gui.layouts import column, split
from qtquant.gui.services import Services
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.views.histograms import Histograms
from qtquant.gui.views.inspector import Inspector
from qtquant.gui.views.passes import Passes
from qtquant.gui.views.training import Training
from qtquant.passes import records
from qtquant.workspace.document import Change


class GraphPage(QWidget):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self._document, self._runner, settings = services.document, services.runner, services.settings
        self.graphs, self.inspector = Graphs(services), Inspector(services)
        self.passes, self.histograms = Passes(services), Histograms(services)
        # Few runs are fine-tuned, so its plots are made when one is.
        self.training: Training | None = None
        self._lower = QStackedWidget()
        self._lower.addWidget(self.histograms)

        across = Qt.Orientation.Horizontal
        top = split(across, {self.graphs: 760, self.inspector: 225}, (settings, "graphs"))
        bottom = split(across, {self.passes: 300, self._lower: 685}, (settings, "passes"))
        self.setLayout(column(split(Qt.Orientation.Vertical, {top: 410, bottom: 190}, (settings, "graph page"))))
        self._document.listen(self._show_histograms, Change.SELECTION)
        self._document.listen(self._follow_step, Change.STEP)
        self._runner.busy_changed.connect(self._follow_runner)

    def _follow_runner(self) -> None:
        if self.training and not self._runner.busy:
            self.training.time_left.clear()

    def _show_histograms(self) -> None:
        self._lower.setCurrentWidget(self.histograms)

    def _show_training(self) -> Training:
        if self.training is None:
            self.training = Training()
            self._lower.addWidget(self.training)
        self._lower.setCurrentWidget(self.training)
        return self.training

    def add_training_point(self, point: dict[str, float]) -> None:
        if point["step"] == 0:
            self._show_training().show_points([])
        if self.training:
            self.training.add(point)

    def _follow_step(self) -> None:
        run = self._document.current
        record = run.record_of(self._document.step) if run else None
        if record and isinstance(record.product, records.Training):
            self._show_training().show_points(record.product.curve)
        else:
            self._show_histograms()
