"""Two graphs side by side, which fold, pan and zoom together."""

from enum import Enum
from functools import partial

from PySide6.QtCore import QPoint, QPointF
from PySide6.QtGui import QLinearGradient, QPainter, QPaintEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from qtquant.graph import Graph, Model, Node
from qtquant.gui import theme
from qtquant.gui.graph.canvas import Canvas
from qtquant.gui.graph.picture import READABLE_ZOOM, Picture
from qtquant.gui.graph.styles import Styler, by_cost, by_operator, by_precision, heat_colour
from qtquant.gui.graph.titles import title_of
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import as_card, column, pane, row
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views.folding import Folding
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import Choice, Label, Mark, button, configured, icon_button
from qtquant.measure.costs import Cost, LayerCosts
from qtquant.measure.matching import aliases
from qtquant.passes.records import NoteKind, Record, Step
from qtquant.wording import counted
from qtquant.workspace.document import Change
from qtquant.workspace.sides import operator_count


class Colouring(Enum):
    """The ways to colour a graph other than by a cost. The values are titles."""

    OPERATOR = "Operator"
    PRECISION = "Precision"


def _matches(text: str, graph: Graph, node: Node) -> bool:
    """Whether the case-folded text occurs in the node's name, operator or title."""
    return text in node.name.casefold() or text in node.kind.casefold() or text in title_of(graph, node).casefold()


def _highest_cost(picture: Picture | None, costs: LayerCosts | None) -> float:
    """That of the costliest box."""
    if picture is None or costs is None:
        return 0
    boxes = map(picture.nodes_in, range(len(picture.boxes)))
    return max((costs.of_block(node.name for node in nodes) or 0 for nodes in boxes), default=0)


class _HeatScale(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(54, 8)

    def paintEvent(self, event: QPaintEvent) -> None:
        gradient = QLinearGradient(0, 0, self.width(), 0)
        for share in (0, 0.5, 1):
            gradient.setColorAt(share, heat_colour(share))
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), gradient)


class Graphs(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.STEP)
        self.folding = Folding(services.viewer, self)
        self.canvases = Canvas("Graph on the left"), Canvas("Graph on the right")
        self.titles = Label(), Label()
        self.counts = Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        self.search = QLineEdit(placeholderText="Find a layer", clearButtonEnabled=True)
        configured(self.search, accessibleName="Find a layer", maximumWidth=theme.lines(13))
        colourings = {each: f"Colour: {each.value}" for each in (*Colouring, *Cost)}
        self.colouring = Choice("Colour by", colourings)
        self.fold_button = button("", self.folding.toggle_all)
        self.hint, self._hottest = Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        self._scale = pane(row(Label("0", Tone.QUIET), _HeatScale(), self._hottest, spacing=4))
        # The selection has changed, and its last layer has yet to be brought into sight.
        self._must_reveal = True
        self._source: Model | None = None
        self._lay_out()
        self._connect()

    def _lay_out(self) -> None:
        fit = icon_button(self.services.commands["fit"])
        controls = row(self.search, (self.hint, 1), self._scale, self.colouring, self.fold_button, fit)
        sides = row(spacing=12)
        for canvas, title, count, colour in zip(
            self.canvases, self.titles, self.counts, (theme.BEFORE, theme.AFTER), strict=True
        ):
            sides.addLayout(
                column(row(Mark(Icon.DOT, colour), title, 4, count, None, spacing=2), (canvas, 1), spacing=3), 1
            )
        as_card(self, controls, (sides, 1))

    def _connect(self) -> None:
        for canvas in self.canvases:
            canvas.moved.connect(partial(self._follow, canvas))
            canvas.resized.connect(self._stay_at_home)
            canvas.picked.connect(self._pick)
            canvas.toggled.connect(self.folding.toggle)
            canvas.menu_requested.connect(self._show_menu)
        self.folding.changed.connect(self.invalidate)
        self.search.textEdited.connect(lambda: self._find(advance=False))
        self.search.returnPressed.connect(lambda: self._find(advance=True))
        self.colouring.currentIndexChanged.connect(self.invalidate)
        self.document.listen(self._follow_selection, Change.SELECTION)

    @property
    def active(self) -> Canvas:
        """The canvas that commands act on: the right one, unless it is empty or the left one has the focus."""
        left, right = self.canvases
        return right if right.picture and not left.hasFocus() else left

    def find_layer(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def zoom(self, factor: float) -> None:
        self.active.zoom_by(factor)

    def fit(self) -> None:
        """Fits the taller graph, so that both are whole."""
        heights = {canvas: canvas.picture.bounds.height() for canvas in self.canvases if canvas.picture}
        if heights:
            max(heights, key=lambda canvas: heights[canvas]).fit()

    def release(self) -> None:
        for canvas in self.canvases:
            canvas.show_picture(None)

    def refresh(self) -> None:
        assert self.document.opened is not None
        source, models = self.document.opened.source.model, self.document.pair()
        self.folding.follow(source)
        self._name_sides(models)
        self.fold_button.setText("Unfold all" if self.folding.is_all_folded else "Fold all")
        self.fold_button.setVisible(self.folding.has_blocks)
        layouts = [self.folding.layout_of(model, side) if model else None for side, model in enumerate(models)]
        is_ready = all(layout for model, layout in zip(models, layouts, strict=True) if model)
        for canvas, model, layout in zip(self.canvases, models, layouts, strict=True):
            canvas.placeholder = (
                (self.folding.problem or "Laying out…") if model else "Press Run, and the result appears here."
            )
            if model is None or source is not self._source or (self.folding.problem and layout is None):
                canvas.show_picture(None)
            if is_ready and model and layout and not (canvas.picture and canvas.picture.layout is layout):
                self._replace_picture(canvas, self.folding.picture(model, layout))
        self._source = source
        # Until both new pictures are there, the old ones stay, so that nothing flickers.
        if is_ready:
            self._stay_at_home()
            self._decorate(models)
            self._show_selection()

    def _replace_picture(self, canvas: Canvas, picture: Picture) -> None:
        """The layers at the top of the view stay there."""
        old, other = canvas.picture, self._other(canvas)
        canvas.show_picture(picture)
        if old and not canvas.at_home:
            x = canvas.anchor.x() - old.bounds.center().x() + picture.bounds.center().x()
            canvas.look(QPointF(x, old.height_in(picture, canvas.anchor.y())), canvas.zoom)
        elif old is None and other.picture and not other.at_home:
            self._follow(other)
        else:
            canvas.at_home = True

    def _stay_at_home(self) -> None:
        """Until the user moves them, both show their top, at one zoom."""
        shown = [canvas for canvas in self.canvases if canvas.picture]
        if any(canvas.at_home for canvas in shown):
            at_home = all(canvas.at_home for canvas in shown)
            zoom = min(canvas.home_zoom for canvas in shown) if at_home else shown[0].zoom
            for canvas in shown:
                if canvas.at_home:
                    canvas.go_home(zoom)

    def _other(self, canvas: Canvas) -> Canvas:
        left, right = self.canvases
        return right if canvas is left else left

    def _chosen_record(self) -> Record | None:
        run = self.document.current
        return run.record_of(self.document.step) if run else None

    def _name_sides(self, models: tuple[Model | None, Model | None]) -> None:
        names = [side.name if side else "Result" for side in self.document.sides()]
        if isinstance(step := self._chosen_record(), Step):
            names = [f"{when} “{step.pass_id.title}”" for when in ("Before", "After")]
        for title, count, name, model in zip(self.titles, self.counts, names, models, strict=True):
            title.say(name)
            count.say(counted(operator_count(model), "operator") if model else "")

    def _decorate(self, models: tuple[Model | None, Model | None]) -> None:
        record = self._chosen_record()
        changed = {name for note in record.notes_of(NoteKind.CHANGED) for name in note.nodes} if record else set()
        # Figures describe a run's final model, and not the graphs between its passes.
        sides = [
            side if side and side.model is model else None
            for side, model in zip(self.document.sides(), models, strict=True)
        ]
        chosen = self.colouring.value
        costs = [side.costs.get(chosen) if side else None for side in sides]
        for canvas, side, styler in zip(self.canvases, sides, self._stylers(chosen, costs), strict=True):
            if picture := canvas.picture:
                picture.restyle(styler)
                picture.marked = changed
                picture.flagged = side.measurement.shortfalls.keys() if side and side.run else frozenset()
                canvas.show_picture(picture)

        if record and not isinstance(record, Step):
            hint = "A project keeps no graphs between passes; run it again to see them"
        elif record:
            hint = "Orange rings: changed by the pass" if changed else "The pass changed nothing"
        elif isinstance(chosen, Cost) and not any(costs):
            hint = "Run with samples to measure it"
        elif any(canvas.picture and canvas.picture.flagged for canvas in self.canvases):
            hint = "! marks what the target lacks, or leaves to its CPU"
        else:
            hint = ""
        if not self.search.text():
            self.hint.say(hint)

    def _stylers(self, chosen: Colouring | Cost, costs: list[LayerCosts | None]) -> list[Styler]:
        """Costs of one basis share a scale, from nothing to the costliest box."""
        hottest = [_highest_cost(canvas.picture, own) for canvas, own in zip(self.canvases, costs, strict=True)]
        known = [own for own in costs if own]
        if len({own.basis for own in known}) == 1:
            hottest = [max(hottest)] * 2
        self._scale.setVisible(bool(known))
        if known:
            self._hottest.say(known[-1].text(hottest[1] or hottest[0]), explanation=known[-1].basis.value)
        if isinstance(chosen, Cost):
            return [by_cost(own, most or 1) for own, most in zip(costs, hottest, strict=True)]
        return [by_operator if chosen is Colouring.OPERATOR else by_precision] * 2

    def _follow_selection(self) -> None:
        self._must_reveal = True
        self.invalidate()

    def _show_selection(self) -> None:
        reveals, self._must_reveal = self._must_reveal, False
        boxes: dict[Canvas, int] = {}
        for canvas, model in zip(self.canvases, self.document.pair(), strict=True):
            if (picture := canvas.picture) is None:
                continue
            nodes = self.document.selected_in(model)
            picture.selected = {node.name for node in nodes}
            canvas.update()
            box = picture.box_by_name.get(nodes[-1].name) if nodes and reveals else None
            if box is not None and picture.block_at(box) and len(self.document.selection) == 1:
                self._must_reveal = True
                self.folding.unfold_around(picture.layout.positions[picture.graph.nodes.index(nodes[-1])])
                return
            if box is not None:
                boxes[canvas] = box
        # A view that shows the layer stays, and the other brings it level with that.
        heights = [canvas.point_of(box).y() for canvas, box in boxes.items() if canvas.shows(box)]
        for canvas, box in boxes.items():
            if not canvas.shows(box):
                canvas.centre_box(box, heights[0] if heights else canvas.height() / 2)

    def _pick(self, nodes: list[Node], joining: bool) -> None:
        """When `joining`, the rest stay selected, and nodes that were selected leave."""
        selection = self.document.selection if joining else ()
        names = {node.name for node in nodes}
        others = [layer for layer in selection if layer[0] not in names]
        were_selected = len(others) < len(selection)
        self.document.select(others if were_selected else [*others, *map(aliases, nodes)])

    def _show_menu(self, place: QPoint) -> None:
        if self.document.selection:
            self.services.menus.of_layer.popup(place)

    def _find(self, *, advance: bool) -> None:
        """Selects the first match, or with `advance` the one after the selected match. Exact matches come first."""
        text = self.search.text().casefold().strip()
        by_name: dict[str, Node] = {}
        for graph in (model.main for model in self.document.pair() if model and text):
            by_name |= {node.name: node for node in graph.nodes if _matches(text, graph, node)}
        names = sorted(by_name, key=lambda name: name.casefold() != text)
        if not names:
            self.hint.say("No layer matches" if text else "")
            return
        selection, index = self.document.selection, 0
        if advance and selection and selection[0][0] in names:
            index = (names.index(selection[0][0]) + 1) % len(names)
        self.hint.say(f"{index + 1} of {len(names)}; Enter goes on")
        for canvas in self.canvases:
            if canvas.zoom < READABLE_ZOOM:
                canvas.go_home(canvas.home_zoom)
        self.document.select([aliases(by_name[names[index]])])
        self._follow_selection()

    def _follow(self, leader: Canvas) -> None:
        """Brings the other view to the same layers, though fusion has made one graph shorter."""
        follower = self._other(leader)
        if leader.picture and follower.picture:
            x = leader.anchor.x() - leader.picture.bounds.center().x() + follower.picture.bounds.center().x()
            follower.look(QPointF(x, leader.picture.height_in(follower.picture, leader.anchor.y())), leader.zoom)
