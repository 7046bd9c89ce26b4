"""The pages. Each is built when it is first wanted, or once the window has nothing else to do."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from qtquant.gui.graph.picture import Picture
from qtquant.gui.page import Page
from qtquant.gui.plots import Plot
from qtquant.gui.services import Services
from qtquant.gui.views.graph_page import GraphPage
from qtquant.gui.views.graphs import Graphs
from qtquant.gui.views.layers import LayersPage
from qtquant.gui.views.runs_page import RunsPage
from qtquant.gui.views.samples import SamplesPage
from qtquant.gui.views.start import StartPage
from qtquant.gui.views.summary import SummaryPage
from qtquant.workspace.document import Change

_KINDS = {
    Page.START: StartPage,
    Page.GRAPH: GraphPage,
    Page.SUMMARY: SummaryPage,
    Page.LAYERS: LayersPage,
    Page.SAMPLES: SamplesPage,
    Page.RUNS: RunsPage,
}


class Pages(QStackedWidget):
    page_changed = Signal()

    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services, self._document = services, services.document
        self._built: dict[Page, QWidget] = {}
        self.page = Page.START
        self._had_runs = False
        # The first plot takes far longer to make than any later one, so it has a turn of its own.
        services.turns.add(lambda: Plot("").deleteLater(), *(partial(self.__getitem__, page) for page in Page))
        self._document.listen(self._show_opened, Change.SOURCE)
        self._document.listen(self._show_first_run, Change.RUNS)
        services.runner.plotted.connect(self._show_training)

    def __getitem__(self, page: Page) -> QWidget:
        if page not in self._built:
            self._built[page] = _KINDS[page](self._services)
            self.addWidget(self._built[page])
            self._built[page].ensurePolished()
        return self._built[page]

    def show_page(self, page: Page) -> None:
        if page is not Page.GRAPH:
            # The other pages show the finished run, which the graphs around a pass would contradict.
            self._document.show_step(None)
        self.page = page
        self.setCurrentWidget(self[page])
        self.page_changed.emit()

    def _show_opened(self) -> None:
        self._had_runs = bool(self._document.runs)
        self.show_page(Page.SUMMARY if self._had_runs else Page.START)
        # Qt would otherwise put the focus, and its ring, on the first button that it finds.
        self.setFocus()

    def _show_first_run(self) -> None:
        if self._document.runs and not self._had_runs and self.page is Page.START:
            self._services.turns.add(partial(self.show_page, Page.SUMMARY))
        self._had_runs = bool(self._document.runs)

    def _graph_page(self) -> GraphPage:
        self.show_page(Page.GRAPH)
        page = self[Page.GRAPH]
        assert isinstance(page, GraphPage)
        return page

    def graphs(self) -> Graphs:
        """Shows them first."""
        return self._graph_page().graphs

    def shown_picture(self) -> Picture | None:
        """The graph that the user is looking at, if any."""
        return self.graphs().active.picture if self.page is Page.GRAPH else None

    def _show_training(self, point: dict[str, float]) -> None:
        page = self._graph_page() if point["step"] == 0 else self[Page.GRAPH]
        assert isinstance(page, GraphPage)
        page.add_training_point(point)

    def show_ranking(self) -> None:
        """The Graph page shows it too, and so stays."""
        if self.page is Page.GRAPH:
            return
        self.show_page(Page.LAYERS)
        page = self[Page.LAYERS]
        assert isinstance(page, LayersPage)
        page.show_worst_first()
