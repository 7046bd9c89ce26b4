"""An activation's range on its histogram, with ends that can be dragged."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer

from qtquant.graph import Node
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.layouts import Look
from qtquant.gui.plots import Plot, pen
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, button
from qtquant.measure.figures import db_text
from qtquant.measure.noise import sqnr_of
from qtquant.numerics.arrays import Array
from qtquant.passes.quantize.given_ranges import is_inner_part
from qtquant.recipe.layers import Range, rule_for, rule_name
from qtquant.wording import number_text, percent_text

# The preview is worked out for each move of the pointer, from about this many values.
_PREVIEW_VALUES = 20_000


class RangeHandles:
    def __init__(self, services: Services, plot: Plot, readout: Label) -> None:
        self._document, self._edits, self._plot, self._readout = services.document, services.edits, plot, readout
        self._node: Node | None = None
        self._values: Array = np.zeros(1)
        self._codes = 0, 1
        self.region: pg.LinearRegionItem | None = None
        self.hint = ""
        explanation = "Let calibration choose this range again."
        self.reset_button = button("Reset", lambda: self._set(None), explanation, Look.LINK)
        self.hide()

    def follow(self, node: Node | None) -> None:
        """The node of the current run whose result is drawn. Only one whose range a rule could set gets handles."""
        document, run = self._document, self._document.current
        self._node = None
        self.hide()
        if node and run and document.opened and document.recipe.quantize.mode == "integer":
            is_named = bool(rule_name(node, document.opened.source.model)) and not is_inner_part(run.model.main, node)
            self._node = node if is_named and not operator_of(node).fixed else None

    @property
    def can_drag(self) -> bool:
        return self._node is not None

    def _given(self) -> Range | None:
        return rule_for(self._document.recipe.layers, self._node).range if self._node else None

    def places(self) -> list[Array]:
        """What the axis must reach for the handles' sake."""
        given = self._given()
        return [np.array(given)] if given else []

    def hide(self) -> None:
        if self.region is not None:
            self._plot.removeItem(self.region)
        self.region = None
        self.reset_button.hide()

    def show(self, values: Array, limits: Range, codes: tuple[int, int]) -> bool:
        """`values` are the float model's, and `limits` the run's. Returns whether there are handles."""
        self.hide()
        if self._node is None:
            return False
        self._values, self._codes = values[:: (values.size // _PREVIEW_VALUES) | 1], codes
        given, colour = self._given(), Tone.LINK.colour
        self.region = pg.LinearRegionItem(
            given or limits, pen=pen(colour, 2), hoverPen=pen(colour, 4), swapMode="block"
        )
        self.region.setBrush(theme.faded(colour, 14))
        self.region.setHoverBrush(theme.faded(colour, 14))
        # Only its ends move, since a range always holds zero.
        self.region.movable = False
        for line, bounds in zip(self.region.lines, ((None, 0), (0, None)), strict=True):
            line.setBounds(bounds)
            line.addMarker("<|>", position=0.9, size=9)
            line.setCursor(Qt.CursorShape.SizeHorCursor)
        self._plot.addItem(self.region, ignoreBounds=True)
        self.region.sigRegionChanged.connect(lambda region: self._readout.say(self._preview(region.getRegion())))
        self.region.sigRegionChangeFinished.connect(lambda region: self._set(region.getRegion()))
        self.reset_button.setVisible(given is not None)
        self.hint = f"Your range, {self._preview(given)}" if given else f"{self._preview(limits)}. Drag an end."
        return True

    def _preview(self, limits: Range) -> str:
        """What rounding to that range would do to the values."""
        (low, high), values = limits, self._values
        step = (high - low) / (self._codes[1] - self._codes[0]) or 1
        rounded = np.round(values.clip(low, high) / step) * step
        clipped = 100 * np.mean((values < low - step / 2) | (values > high + step / 2))
        effect = f"{percent_text(clipped)} clipped, {db_text(sqnr_of(values, rounded))}"
        return f"{number_text(low)} to {number_text(high)}: {effect}"

    def _set(self, limits: Range | None) -> None:
        ends = [float(f"{end:.4g}") for end in limits] if limits else None
        assert self._node is not None
        # The plot is drawn anew, which must wait until it has finished with the drag.
        QTimer.singleShot(0, self._plot, partial(self._edits.set_layers, {"range": ends}, [self._node]))
