"""One cost of each layer, as bars along the network. A click on one selects its layer."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from qtquant.gui import theme
from qtquant.gui.elision import elided_name
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import column, pane, row
from qtquant.gui.plots import Plot, bars, byte_unit, pen
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, Mark, font
from qtquant.measure.costs import Basis, Cost, LayerCosts
from qtquant.measure.matching import aliases
from qtquant.numerics.arrays import Array
from qtquant.wording import size_text
from qtquant.workspace.document import Change, Document
from qtquant.workspace.sides import Side

_IN_BYTES = (Basis.CONSTANTS, Basis.ARENA, Basis.ACTIVATIONS)
# With more, gaps between the bars would be all that is seen.
_MOST_SPACED_BARS = 90
_BAR_WIDTH = 0.82
# A few layers get bars no wider than this many would.
_FEWEST_SLOTS = 5
_MOST_NAMED = 40
# The axis reaches for a budget only up to this many times the tallest bar.
_FAR_ABOVE = 2.5
# In bytes. Constants up to this size are shapes and axes, and no weights.
_FEW_BYTES = 64


def _axis_unit(basis: Basis, largest: float) -> tuple[float, str]:
    if basis in _IN_BYTES:
        return byte_unit(largest)
    if basis in (Basis.OUTPUT_SHARE, Basis.OWN_ERROR):
        return 1, "%"
    if basis is Basis.MILLISECONDS:
        return 1, " ms"
    return (1e6, " M") if largest >= 2e6 else (1e3, " k")


def _charted_layers(costs: LayerCosts) -> list[str]:
    with_weights = [name for name, size in costs.by_layer.items() if size > _FEW_BYTES]
    return with_weights if costs.basis is Basis.CONSTANTS and with_weights else list(costs.by_layer)


class CostChart(QWidget):
    layer_picked = Signal()

    def __init__(self, document: Document, name: str) -> None:
        super().__init__()
        self._document = document
        self.plot = Plot(name)
        self.plot.getAxis("bottom").setStyle(tickLength=0)
        self.names: list[str] = []
        self._front = LayerCosts(Basis.CONSTANTS)
        self._back: LayerCosts | None = None
        # What the readout says while the pointer is on no bar.
        self._summary = ""
        self._marker = pg.LinearRegionItem(movable=False, pen=pg.mkPen(None), brush=theme.faded(theme.GREY, 60))
        self._marker.setZValue(-1)
        # The axis makes room for digits, and would cut off the tails of letters.
        self.plot.getAxis("bottom").setHeight(theme.lines(1.5))

        # What the bars are. It is for the card's heading, and is not laid out here.
        self.note = Label(tone=Tone.QUIET)
        self.readout, self._budget_key = Label(tone=Tone.QUIET), Label(tone=Tone.BAD)
        self._back_label, self._front_label = Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        both = Mark(Icon.DOT, theme.BEFORE), self._back_label, 4, Mark(Icon.DOT, theme.AFTER), self._front_label
        self._keys = pane(row(*both, spacing=0))
        keys = row(self._budget_key, 8, self._keys, spacing=0)
        self.setLayout(column((self.plot, 1), row((self.readout, 1), keys), spacing=4))
        self.plot.on_hover(self._describe)
        self.plot.on_click(self._pick)
        self.plot.pointer_left.connect(lambda: self.readout.say(self._summary))
        document.listen(self._show_selection, Change.SELECTION)

    def show_cost(self, cost: Cost, note: str, budget: int | None = None) -> None:
        """The current run's, in front of those of what it is compared with. `budget` is in bytes."""
        left, right = self._document.sides()
        assert right is not None
        front = self._front = right.costs.get(cost, LayerCosts(Basis.CONSTANTS))
        back = (left.costs if left.run else right.float_costs).get(cost)
        # Work is the same before and after, so only another run's time can differ.
        is_comparable = back is not None and back.basis is front.basis and (left.run or cost is not Cost.TIME)
        self._back = back = back if is_comparable else None
        self.names = _charted_layers(front)
        self._show_keys(left, right, note)

        heights = np.array([front.by_layer[name] for name in self.names], float)
        back_heights = np.array([back.by_layer.get(name, 0) if back else 0 for name in self.names], float)
        tallest = max(heights.max(initial=0), back_heights.max(initial=0))
        reached_budget = budget if budget is not None and budget <= _FAR_ABOVE * tallest else None
        self._name_budget(budget, is_in_sight=reached_budget is not None)
        top = 1.06 * (max(tallest, reached_budget or 0) or 1)
        scale, unit = _axis_unit(front.basis, top)
        colour = theme.ERROR if cost is Cost.ERROR and not back else theme.AFTER
        self._draw(heights / scale, back_heights / scale, colour)
        if budget is not None:
            self.plot.rule(Tone.BAD.colour, y=budget / scale)
        self.plot.set_unit("left", unit)
        self._name_bars()
        self.plot.setRange(xRange=(-0.6, max(len(self.names), _FEWEST_SLOTS) - 0.4), yRange=(0, top / scale), padding=0)
        self._show_selection()

    def _show_keys(self, left: Side, right: Side, note: str) -> None:
        """Nothing is written inside the plot, where it could collide with a bar."""
        values = self._front.by_layer
        if any(values.values()):
            most = max(values, key=values.__getitem__)
            self._summary = f"Most in {right.short_name}: {most}, {self._front.text(values[most])}"
        else:
            self._summary = "None at all" if values else "Not measured"
        self.readout.say(self._summary)
        self.note.say(note)
        self._back_label.say(left.short_name)
        self._front_label.say(right.short_name)
        self._keys.setVisible(self._back is not None)

    def _name_budget(self, budget: int | None, *, is_in_sight: bool) -> None:
        if budget is None:
            self._budget_key.say("")
        elif is_in_sight:
            self._budget_key.say(f"╌ Budget {size_text(budget)}", Tone.BAD)
        else:
            self._budget_key.say(f"Budget {size_text(budget)}, far above", Tone.QUIET)

    def _name_bars(self) -> None:
        """Where there is room for some letters of each name."""
        axis, room = self.plot.getAxis("bottom"), self.plot.width() * 0.86 / max(len(self.names), _FEWEST_SLOTS)
        metrics = QFontMetricsF(font(larger=0.9))
        names = [elided_name(name, metrics, room - 4) for name in self.names[:_MOST_NAMED]]
        is_legible = room >= theme.lines(3.2) and len(self.names) <= _MOST_NAMED
        ends = [
            (len(self.names) * share - 0.5, text)
            for share, text in ((0.08, "input"), (0.5, "layers →"), (0.92, "output"))
        ]
        axis.setTicks([list(enumerate(names)) if is_legible else ends])

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._name_bars()

    def _draw(self, heights: Array, back_heights: Array, colour: str) -> None:
        self.plot.clear()
        pale = theme.mixed(theme.base(), theme.BEFORE, 0.6)
        self._add_bars(back_heights, pale)
        self._add_bars(heights, colour)
        # Where the other model's bar is the shorter, it is a stripe in this one's.
        hidden = np.flatnonzero((back_heights > 0) & (back_heights < heights))
        if hidden.size:
            self.plot.addItem(bars(theme.BEFORE, x=hidden, height=back_heights[hidden], width=_BAR_WIDTH / 3))
        self.plot.addItem(self._marker, ignoreBounds=True)

    def _add_bars(self, heights: Array, colour: QColor | str) -> None:
        if not heights.any():
            return
        if len(heights) <= _MOST_SPACED_BARS:
            self.plot.addItem(bars(colour, x=np.arange(len(heights)), height=heights, width=_BAR_WIDTH))
            return
        # As one outline, which also keeps a bar that is narrower than a pixel in sight.
        edges, options = np.arange(len(heights) + 1) - 0.5, {"stepMode": "center", "fillLevel": 0, "antialias": False}
        self.plot.addItem(pg.PlotCurveItem(edges, heights, brush=colour, pen=pen(colour), **options))

    def _name_at(self, position: QPointF) -> str | None:
        place = round(position.x())
        return self.names[place] if 0 <= place < len(self.names) else None

    def _describe(self, position: QPointF) -> None:
        name = self._name_at(position)
        if name is None:
            self.readout.say(self._summary)
            return
        before = f"{self._back.text(self._back.by_layer.get(name))} → " if self._back else ""
        self.readout.say(f"{name}: {before}{self._front.text(self._front.by_layer[name])}")

    def _pick(self, position: QPointF) -> None:
        run, name = self._document.current, self._name_at(position)
        nodes = [node for node in run.model.main.nodes if node.name == name] if run else []
        self._document.select(list(map(aliases, nodes)))
        if nodes:
            self.layer_picked.emit()

    def _show_selection(self) -> None:
        if not self.isVisible():
            return
        run = self._document.current
        selected = {node.name for node in self._document.selected_in(run.model if run else None)}
        places = [place for place, name in enumerate(self.names) if name in selected]
        self._marker.setVisible(len(places) == 1)
        if len(places) == 1:
            # Among hundreds of bars, a band of one bar's width would not be seen.
            reach = max(0.5, len(self.names) / 200)
            self._marker.setRegion((places[0] - reach, places[0] + reach))

    def showEvent(self, event: QShowEvent) -> None:
        self._show_selection()
