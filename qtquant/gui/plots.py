"""pyqtgraph plots in the window's colours."""

import html
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, QPointF, Signal  # isort: skip  (pyqtgraph takes whichever Qt binding is loaded)
import pyqtgraph as pg

from qtquant.gui import theme
from qtquant.gui.widgets import font

pg.setConfigOptions(antialias=True)


class _Axis(pg.AxisItem):  # type: ignore[misc]
    unit = ""

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [self._tick_text(value, spacing) for value in values]

    def _tick_text(self, value: float, spacing: float) -> str:
        # Sums of a step come near zero without meeting it.
        if abs(value) <= spacing / 1000:
            return "0"
        sign = "−" if value < 0 else ""
        return f"{sign}{abs(value):,.6g}{self.unit}"


class Plot(pg.PlotWidget):  # type: ignore[misc]
    pointer_left = Signal()

    def __init__(self, name: str, *, left: str = "", bottom: str = "") -> None:
        super().__init__(enableMenu=False, axisItems={side: _Axis(side) for side in ("left", "bottom")})
        self.setAccessibleName(name)
        self.setMinimumSize(90, 60)
        self.setMouseEnabled(x=False, y=False)
        self.hideButtons()
        self.plotItem.setContentsMargins(0, 6, 4, 0)
        self._labels = {"left": left, "bottom": bottom}
        for side in self._labels:
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=0, maxTextLevel=0, tickLength=3, tickFont=font(larger=0.9))
        self.getAxis("left").setTickDensity(1.3)
        self._recolour()
        theme.look().changed.connect(self._recolour)

    def set_unit(self, side: str, unit: str) -> None:
        """It follows each number along that axis."""
        axis = self.getAxis(side)
        axis.unit, axis.picture = unit, None
        axis.update()

    def legend(self) -> Any:
        legend = self.addLegend(offset=(-4, 2), verSpacing=-6)
        legend.setLabelTextColor(theme.GREY)
        return legend

    def write(self, text: str, x: float, y: float, colour: Any, anchor: tuple[float, float]) -> Any:
        """`anchor` is the point of the text that lies there, from (0, 0) at its top left to (1, 1)."""
        item = pg.TextItem(text, colour, anchor=anchor)
        item.setFont(font(larger=0.9))
        item.setPos(x, y)
        item.setZValue(20)
        self.addItem(item, ignoreBounds=True)
        return item

    def rule(self, colour: Any, *, x: float | None = None, y: float | None = None) -> None:
        """A dashed line right across, at that x or that y."""
        line = pg.InfiniteLine(y if x is None else x, angle=0 if x is None else 90, pen=pen(colour, dashed=True))
        line.setZValue(10)
        self.addItem(line, ignoreBounds=True)

    def on_hover(self, action: Callable[[QPointF], None]) -> None:
        """Calls `action` with the pointer's position, in the plot's own units, whenever it moves over the data."""
        self.scene().sigMouseMoved.connect(lambda position: self._relay(position, action))

    def on_click(self, action: Callable[[QPointF], None]) -> None:
        """Calls `action` with the position of each click on the data, in the plot's own units."""
        self.scene().sigMouseClicked.connect(lambda event: self._relay(event.scenePos(), action))

    def _relay(self, scene_position: QPointF, action: Callable[[QPointF], None]) -> None:
        view = self.getViewBox()
        if view.sceneBoundingRect().contains(scene_position):
            action(view.mapSceneToView(scene_position))

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.pointer_left.emit()

    def _recolour(self) -> None:
        self.setBackground(theme.base())
        for side, text in self._labels.items():
            axis = self.getAxis(side)
            axis.setPen(theme.colours().outline)
            axis.setTextPen(theme.quiet())
            axis.setLabel(html.escape(text) or None, color=theme.quiet().name())
            axis.showLabel(bool(text))


def pen(colour: Any, width: float = 1, *, dashed: bool = False) -> Any:
    return pg.mkPen(colour, width=width, dash=[4, 4] if dashed else None)


def bars(colour: Any, **options: Any) -> Any:
    """Bars without an outline. The options are those of `pg.BarGraphItem`."""
    return pg.BarGraphItem(brush=colour, pen=pg.mkPen(None), **options)


def byte_unit(largest: float) -> tuple[int, str]:
    """The bytes in the unit that suits an axis up to that size, and its name after a number."""
    if largest >= 2 << 20:
        return 1 << 20, " MiB"
    return (1 << 10, " KiB") if largest >= 2 << 10 else (1, " B")
