"""pyqtgraph plots in the window's colours."""

import html
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QEvent, QPointF  # isort: skip  (pyqtgraph takes whichever Qt binding is already loaded)

import pyqtgraph as pg

from qtquant.gui import theme

pg.setConfigOptions(antialias=True, imageAxisOrder="row-major")


class Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, name: str, *, left: str = "", bottom: str = "") -> None:
        super().__init__(enableMenu=False)
        self.setAccessibleName(name)
        self.setMinimumSize(90, 60)
        self.plotItem.setContentsMargins(2, 4, 10, 2)
        self._labels = {"left": left, "bottom": bottom}
        self._title = ""
        for side in self._labels:
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=1, maxTextLevel=0)
        self._recolour()

    def caption(self, title: str) -> None:
        self._title = title
        self.setTitle(html.escape(title) or None, color=theme.quiet(), size=f"{self.font().pointSize()}pt")
        # A long title would otherwise widen the plot past its widget.
        self.plotItem.titleLabel.setMinimumWidth(0)

    def name_axes(self, **labels: str) -> None:
        self._labels |= labels
        self._recolour()

    def legend(self, offset: tuple[int, int] = (-4, 2), columns: int = 1) -> Any:
        legend = self.addLegend(offset=offset, colCount=columns, verSpacing=-6)
        legend.setBrush(theme.faded(theme.base(), 190))
        legend.setLabelTextColor(theme.text())
        return legend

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

    def _recolour(self) -> None:
        self.setBackground(theme.base())
        for side, text in self._labels.items():
            axis = self.getAxis(side)
            axis.setPen(theme.line())
            axis.setTextPen(theme.quiet())
            axis.setLabel(html.escape(text) or None, color=theme.quiet().name())
            axis.showLabel(bool(text))
        self.caption(self._title)

    def changeEvent(self, event: QEvent) -> None:
        # The base class's constructor can send this event before there is anything to recolour.
        if event.type() == QEvent.Type.PaletteChange and "_title" in vars(self):
            self._recolour()
        super().changeEvent(event)


def pen(colour: Any, width: float = 1, *, dashed: bool = False) -> Any:
    return pg.mkPen(colour, width=width, dash=[4, 4] if dashed else None)


def bars(colour: str, **options: Any) -> Any:
    """Bars without an outline. The options are those of `pg.BarGraphItem`."""
    return pg.BarGraphItem(brush=colour, pen=pg.mkPen(None), **options)
