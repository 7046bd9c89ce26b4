"""Two graphs side by side, which pan and zoom together."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit

from qtquant.graph import Graph, Model, Node
from qtquant.gui.graph.canvas import Canvas
from qtquant.gui.graph.layout import Layout, lay_out
from qtquant.gui.graph.picture import READABLE_ZOOM, Picture
from qtquant.gui.graph.styles import by_figure, by_precision
from qtquant.gui.graph.titles import title_of
from qtquant.gui.runner import Runner
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, button, choice, column, configured, row, silenced, titled_choice
from qtquant.measure.figures import LAYER_FIGURES, Figure
from qtquant.measure.matching import aliases
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.passes.records import NoteKind, Record, Step
from qtquant.workspace.document import Change, Document


def _matches(text: str, graph: Graph, node: Node) -> bool:
    """Whether the case-folded text occurs in the node's name, operator or title."""
    return text in node.name.casefold() or text in node.kind.casefold() or text in title_of(graph, node).casefold()


def _matched_heights(first: Picture, second: Picture) -> tuple[Array, Array]:
    """For each picture, the rising heights of its top, of the layers that both have, and of its bottom."""
    second_heights = second.node_heights()
    pairs = [(y, second_heights[name]) for name, y in first.node_heights().items() if name in second_heights]
    pairs.append((first.bounds.top(), second.bounds.top()))
    pairs.append((first.bounds.bottom(), second.bounds.bottom()))
    heights = np.sort(pairs, axis=0)
    return heights[:, 0], heights[:, 1]


class Graphs(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.STEP)
        self._runner = runner
        self._layouts: WeakKeyDictionary[Model, Layout] = WeakKeyDictionary()
        # The matched heights of the two pictures, kept until either is replaced.
        self._heights: dict[Canvas, Array] = {}
        self.canvases = Canvas("Graph on the left"), Canvas("Graph on the right")
        self.choices = choice("Model on the left", characters=8), choice("Model on the right", characters=8)
        self._build_controls()
        self._lay_out()
        self._connect()

    def _build_controls(self) -> None:
        self.search = configured(
            QLineEdit(placeholderText="Find a layer", clearButtonEnabled=True), accessibleName="Find a layer"
        )
        colourings: dict[Figure | None, str] = {None: "Colour: Precision"}
        for figure in LAYER_FIGURES:
            colourings[figure] = f"Colour: {figure.title}"
        self.colouring = titled_choice("Colour by", colourings, characters=13)
        self._hint = ElidedLabel(quiet=True)
        self.fit_button = button("Fit", self.fit, "Show the whole graph. Ctrl and the wheel zoom.")
        self.fit_button.setFixedWidth(44)

    def _lay_out(self) -> None:
        controls = row((self.search, 2), (self._hint, 3), self.colouring, self.fit_button)
        left, right = (
            column(box, (canvas, 1), spacing=3) for box, canvas in zip(self.choices, self.canvases, strict=True)
        )
        sides = row((left, 1), (right, 1), spacing=4)
        self.setLayout(column(controls, (sides, 1), margin=4, spacing=4))

    def _connect(self) -> None:
        for canvas in self.canvases:
            canvas.moved.connect(partial(self._follow, canvas))
            canvas.picked.connect(self._pick)
            canvas.menu_requested.connect(self.menu_requested)
        for box in self.choices:
            box.activated.connect(self._show_chosen_runs)
        self.search.textEdited.connect(lambda: self._find(advance=False))
        self.search.returnPressed.connect(lambda: self._find(advance=True))
        self.colouring.currentIndexChanged.connect(self._decorate)
        self.document.listen(self._show_selection, Change.SELECTION)

    @property
    def active(self) -> Canvas:
        """The canvas that commands act on: the right one, unless it is empty or the left one has the focus."""
        left, right = self.canvases
        return right if right.picture and not left.hasFocus() else left

    def _other(self, canvas: Canvas) -> Canvas:
        left, right = self.canvases
        return right if canvas is left else left

    def fit(self) -> None:
        """Fits the taller graph, so that both are whole."""
        heights = {canvas: canvas.picture.bounds.height() for canvas in self.canvases if canvas.picture}
        if heights:
            max(heights, key=lambda canvas: heights[canvas]).fit()

    def refresh(self) -> None:
        self._fill_choices()
        for side, (canvas, model) in enumerate(zip(self.canvases, self.document.pair(), strict=True)):
            canvas.placeholder = "Laying out…" if model else "A run's result appears here."
            if model is None:
                canvas.show_picture(None)
            elif model not in self._layouts:
                self._runner.submit(lay_out, model, done=partial(self._keep_layout, model), key=f"layout {side}")
                canvas.show_picture(None)
            elif canvas.picture is None or canvas.picture.graph is not model.main:
                self._show_picture(canvas, Picture(model.main, self._layouts[model]))
        self._decorate()

    def _keep_layout(self, model: Model, layout: Layout) -> None:
        self._layouts[model] = layout
        self.invalidate()

    def _show_picture(self, canvas: Canvas, picture: Picture) -> None:
        canvas.show_picture(picture)
        self._heights = {}
        canvas.go_home()
        # Where the user has moved the other view, the new picture joins it.
        other = self._other(canvas)
        if other.picture and (other.anchor.y() > other.picture.bounds.top() or other.zoom != canvas.zoom):
            self._follow(other)

    def _chosen_record(self) -> Record | None:
        run = self.document.current
        return run.record_of(self.document.step) if run else None

    def _fill_choices(self) -> None:
        document = self.document
        left, right = self.choices
        self._fill_choice(left, (None, *document.runs), document.baseline, step_prefix="Before")
        self._fill_choice(right, document.runs, document.current, step_prefix="After")

    def _fill_choice(
        self, box: QComboBox, runs: tuple[Run | None, ...], chosen: Run | None, *, step_prefix: str
    ) -> None:
        """Lists the runs, among which None is the original, and then the chosen pass if its graphs were kept."""
        with silenced(box):
            box.clear()
            for run in runs:
                box.addItem(run.name if run else "Original", run)
                if run is chosen:
                    box.setCurrentIndex(box.count() - 1)
            if isinstance(step := self._chosen_record(), Step):
                box.addItem(f"{step_prefix} '{step.pass_id.title}'", chosen)
                box.setCurrentIndex(box.count() - 1)
            box.setEnabled(box.count() > 0)

    def _show_chosen_runs(self) -> None:
        left, right = self.choices
        self.document.show(left.currentData(), right.currentData())

    def _changed_by_step(self) -> set[str]:
        """The names of the nodes that the chosen pass changed."""
        record = self._chosen_record()
        changes = record.notes_of(NoteKind.CHANGED) if record else ()
        return {name for note in changes for name in note.nodes}

    def _decorate(self) -> None:
        document = self.document
        figure: Figure | None = self.colouring.currentData()
        changed = self._changed_by_step()
        runs = document.baseline, document.current
        for canvas, model, run in zip(self.canvases, document.pair(), runs, strict=True):
            if canvas.picture is None or model is None:
                continue
            canvas.picture.marked = changed
            # A run's figures describe its final model, and not the graphs between its passes.
            if run and run.model is model:
                canvas.picture.restyle(by_figure(run, figure) if figure else by_precision)
                canvas.picture.flagged = run.measurement.shortfalls
            else:
                canvas.picture.restyle(by_precision)
                canvas.picture.flagged = ()

        hints = []
        if changed:
            hints.append("Orange rings: changed by the pass")
        if figure:
            hints.append("From purple, the best, to yellow, the worst")
        if any(picture.flagged for picture in self._pictures()):
            hints.append("!: lacking, or on the CPU")
        self._hint.setText("  ·  ".join(hints))
        self._show_selection()

    def _pictures(self) -> list[Picture]:
        return [canvas.picture for canvas in self.canvases if canvas.picture]

    def _show_selection(self) -> None:
        for canvas, model in zip(self.canvases, self.document.pair(), strict=True):
            if canvas.picture and model and canvas.picture.graph is model.main:
                names = [node.name for node in self.document.selected_in(model)]
                canvas.picture.selected = names
                if names:
                    canvas.reveal(names[-1])
                canvas.update()

    def _pick(self, node: Node | None, joining: bool) -> None:
        """Selects the node. When `joining`, the rest stay selected, and a node that was selected leaves."""
        selection = self.document.selection if joining else ()
        if node is None:
            self.document.select(selection)
            return
        others = [names for names in selection if names[0] != node.name]
        was_selected = len(others) < len(selection)
        self.document.select(others if was_selected else [*others, aliases(node)])

    def _search(self, text: str) -> list[Node]:
        """The matching nodes of both graphs, one for each name, with exact matches first."""
        found: dict[str, Node] = {}
        for picture in self._pictures():
            found |= {node.name: node for node in picture.nodes if _matches(text, picture.graph, node)}
        return sorted(found.values(), key=lambda node: node.name.casefold() != text)

    def _find(self, *, advance: bool) -> None:
        """Selects the first match, or with `advance` the one after the selected match."""
        text = self.search.text().casefold().strip()
        found = self._search(text) if text else []
        if not found:
            self._hint.setText("No layer matches" if text else "")
            return
        names = [node.name for node in found]
        selection = self.document.selection
        index = 0
        if advance and selection and selection[0][0] in names:
            index = (names.index(selection[0][0]) + 1) % len(names)
        self._hint.setText(f"{index + 1} of {len(names)}; Enter goes on")
        for canvas in self.canvases:
            if canvas.zoom < READABLE_ZOOM:
                canvas.go_home()
        self.document.select([aliases(found[index])])
        self._show_selection()

    def _follow(self, leader: Canvas) -> None:
        """Brings the other view to the same layers, though fusion has made one graph shorter."""
        follower = self._other(leader)
        if not (leader.picture and follower.picture):
            return
        if not self._heights:
            self._heights[leader], self._heights[follower] = _matched_heights(leader.picture, follower.picture)
        heights = self._heights[leader]
        leader_y = leader.anchor.y()
        # Above and below the graph, where interpolation stops, the two move alike.
        overshoot = min(leader_y - heights[0], 0) + max(leader_y - heights[-1], 0)
        y = float(np.interp(leader_y, heights, self._heights[follower])) + overshoot
        x = leader.anchor.x() - leader.picture.bounds.center().x() + follower.picture.bounds.center().x()
        follower.look(QPointF(x, y), leader.zoom)
