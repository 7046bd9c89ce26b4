"""Two graphs side by side, which pan and zoom together."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLineEdit

from qtquant.graph import Graph, Model, Node
from qtquant.gui import theme
from qtquant.gui.graph.canvas import Canvas
from qtquant.gui.graph.layout import Layout, lay_out
from qtquant.gui.graph.picture import READABLE_ZOOM, Picture, by_precision, title_of
from qtquant.gui.runner import Runner
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, button, choice, column, configured, row, silenced
from qtquant.measure.figures import LAYER_FIGURES, Figure
from qtquant.measure.matching import aliases
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.passes.base import NoteKind
from qtquant.workspace.document import Change, Document

# Points on viridis, from unremarkable to worth a look.
_HEAT = np.array([(68, 57, 131), (49, 104, 142), (33, 145, 140), (53, 183, 121), (144, 215, 67), (253, 231, 37)])


def _heat_style(run: Run, figure: Figure) -> Callable[[Graph, Node], tuple[QColor, str]]:
    layers = {layer.name: layer for layer in run.layers if figure.of(layer) is not None}
    values = [value for value in map(figure.of, layers.values()) if not figure.key.endswith("_db") or value < 150]
    low, high = min(values, default=0), max(values, default=0)

    def style(graph: Graph, node: Node) -> tuple[QColor, str]:
        if node.name not in layers:
            return theme.line(), ""
        share = np.clip((figure.of(layers[node.name]) - low) / (high - low or 1), 0, 1)
        place = (1 - share if figure.sign > 0 else share) * (len(_HEAT) - 1)
        return QColor(*(int(np.interp(place, range(len(_HEAT)), part)) for part in _HEAT.T)), figure.text(
            layers[node.name]
        )

    return style


class Graphs(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.STEP)
        self._runner = runner
        self._layouts: WeakKeyDictionary[Model, Layout] = WeakKeyDictionary()
        self._heights: tuple[Array, Array] | None = None
        self.canvases = Canvas("Graph on the left"), Canvas("Graph on the right")
        self.choices = choice("Model on the left", characters=8), choice("Model on the right", characters=8)
        self.search = configured(
            QLineEdit(placeholderText="Find a layer", clearButtonEnabled=True), accessibleName="Find a layer"
        )
        self.colouring = choice(
            "Colour by", ["Colour: Precision", *(f"Colour: {figure.title}" for figure in LAYER_FIGURES)], 13
        )
        self._hint = ElidedLabel(quiet=True)
        self.fit_button = button("Fit", self.fit, "Show the whole graph. Ctrl and the wheel zoom.")
        self.fit_button.setFixedWidth(44)
        sides = [
            (column(box, (canvas, 1), spacing=3), 1) for box, canvas in zip(self.choices, self.canvases, strict=True)
        ]
        self.setLayout(
            column(
                row((self.search, 2), (self._hint, 3), self.colouring, self.fit_button),
                (row(*sides, spacing=4), 1),
                margin=4,
                spacing=4,
            )
        )
        for side, canvas in enumerate(self.canvases):
            canvas.moved.connect(partial(self._follow, side))
            canvas.picked.connect(self._pick)
            canvas.menu_requested.connect(self.menu_requested)
            self.choices[side].activated.connect(self._choose)
        self.search.textEdited.connect(lambda: self._find(0))
        self.search.returnPressed.connect(lambda: self._find(1))
        self.colouring.currentIndexChanged.connect(self._decorate)
        document.listen(self._show_selection, Change.SELECTION)

    @property
    def active(self) -> Canvas:
        """The one that commands act on."""
        return self.canvases[bool(self.canvases[1].picture) and not self.canvases[0].hasFocus()]

    def fit(self) -> None:
        """The taller graph decides, so that both are whole."""
        if shown := [canvas for canvas in self.canvases if canvas.picture]:
            max(shown, key=lambda canvas: canvas.picture.bounds.height() if canvas.picture else 0).fit()

    def refresh(self) -> None:
        self._fill_choices()
        for side, (canvas, model) in enumerate(zip(self.canvases, self.document.pair(), strict=True)):
            canvas.placeholder = "Laying out…" if model else "A run's result appears here."
            if model is not None and model not in self._layouts:
                self._runner.submit(lay_out, model, done=partial(self._laid_out, model), key=f"layout {side}")
            if model is None or model not in self._layouts:
                canvas.show_picture(None)
            elif canvas.picture is None or canvas.picture.graph is not model.main:
                self._show(side, Picture(model.main, self._layouts[model]))
        self._decorate()

    def _laid_out(self, model: Model, layout: Layout) -> None:
        self._layouts[model] = layout
        self.invalidate()

    def _show(self, side: int, picture: Picture) -> None:
        canvas, other = self.canvases[side], self.canvases[1 - side]
        canvas.show_picture(picture)
        self._heights = None
        canvas.go_home()
        if other.picture and (other.anchor.y() > other.picture.bounds.top() or other.zoom != canvas.zoom):
            self._follow(1 - side)

    def _fill_choices(self) -> None:
        document = self.document
        stepping = any(
            step.name == document.step and step.key for step in (document.current.steps if document.current else ())
        )
        for box, word, chosen in zip(
            self.choices, ("Before", "After"), (document.baseline, document.current), strict=True
        ):
            with silenced(box):
                box.clear()
                for run in (None, *document.runs)[box is self.choices[1] :]:
                    box.addItem(run.name if run else "Original", run)
                    if run is chosen:
                        box.setCurrentIndex(box.count() - 1)
                if stepping:
                    box.addItem(f"{word} '{document.step}'", chosen)
                    box.setCurrentIndex(box.count() - 1)
                box.setEnabled(box.count() > 0)

    def _choose(self) -> None:
        self.document.show(self.choices[0].currentData(), self.choices[1].currentData())

    def _decorate(self) -> None:
        document, at = self.document, self.colouring.currentIndex()
        steps = [step for step in (document.current.steps if document.current else ()) if step.name == document.step]
        marked = {name for step in steps for note in step.notes_of(NoteKind.CHANGED) for name in note.nodes}
        for canvas, model, run in zip(
            self.canvases, document.pair(), (document.baseline, document.current), strict=True
        ):
            if canvas.picture and model:
                own = run if run and run.model is model else None
                canvas.picture.restyle(_heat_style(own, LAYER_FIGURES[at - 1]) if own and at else by_precision)
                canvas.picture.marked = marked
                canvas.picture.flagged = own.measurement.shortfalls if own else ()
        flagged = any(canvas.picture and canvas.picture.flagged for canvas in self.canvases)
        hints = (
            ["Orange rings: changed by the pass"] * bool(marked)
            + ["From purple, the best, to yellow, the worst"] * bool(at)
            + ["!: lacking, or on the CPU"] * flagged
        )
        self._hint.setText("  ·  ".join(hints))
        self._show_selection()

    def _show_selection(self) -> None:
        for canvas, model in zip(self.canvases, self.document.pair(), strict=True):
            if canvas.picture and model and canvas.picture.graph is model.main:
                canvas.picture.selected = names = [node.name for node in self.document.selected_in(model)]
                if names:
                    canvas.reveal(names[-1])
                canvas.update()

    def _pick(self, node: Node | None, joining: bool) -> None:
        kept = [names for names in self.document.selection if joining and not (node and names[0] == node.name)]
        toggled_off = joining and len(kept) < len(self.document.selection)
        self.document.select(kept + ([aliases(node)] if node and not toggled_off else []))

    def _find(self, step: int) -> None:
        text, picture = self.search.text().casefold().strip(), self.canvases[0].picture
        pictures = [one for one in (picture, self.canvases[1].picture) if one and text]
        found = {
            node.name: node
            for one in pictures
            for node in one.nodes
            if text in node.name.casefold()
            or text in node.kind.casefold()
            or text in title_of(one.graph, node).casefold()
        }
        names, current = sorted(found, key=lambda name: name.casefold() != text), self.document.selection[:1]
        at = (names.index(current[0][0]) + 1) % len(names) if step and current and current[0][0] in found else 0
        self._hint.setText(f"{at + 1} of {len(names)}; Enter goes on" if names else "No layer matches" * bool(text))
        if names:
            for canvas in self.canvases:
                if canvas.zoom < READABLE_ZOOM:
                    canvas.go_home()
            self.document.select([aliases(found[names[at]])])
            self._show_selection()

    def _follow(self, side: int) -> None:
        """Brings the other view to the same layers, though fusion has made one graph shorter."""
        leader, follower = self.canvases[side], self.canvases[1 - side]
        if not (leader.picture and follower.picture):
            return
        heights = self._matched_heights()
        ours, theirs = heights[side], heights[1 - side]
        y = leader.anchor.y()
        y = float(np.interp(y, ours, theirs)) + min(y - ours[0], 0) + max(y - ours[-1], 0)
        x = leader.anchor.x() - leader.picture.bounds.center().x() + follower.picture.bounds.center().x()
        follower.look(QPointF(x, y), leader.zoom)

    def _matched_heights(self) -> tuple[Array, Array]:
        left, right = (canvas.picture for canvas in self.canvases)
        assert left is not None
        assert right is not None
        if self._heights is None:
            places = {node.name: y for node, y in zip(right.nodes, right.layout.centres[:, 1], strict=False)}
            pairs = [
                (y, places[node.name])
                for node, y in zip(left.nodes, left.layout.centres[:, 1], strict=False)
                if node.name in places
            ]
            ends = [(left.bounds.top(), right.bounds.top()), (left.bounds.bottom(), right.bounds.bottom())]
            ours, theirs = np.sort([*pairs, *ends], axis=0).T
            self._heights = ours, theirs
        return self._heights
