"""The colour and tag of a node's box: by its precision, or by one of its figures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QColor

from qtquant.graph import Graph, Node
from qtquant.graph.layers import precision_of, weights_of
from qtquant.gui import theme
from qtquant.measure.figures import Better, Figure
from qtquant.measure.run import Run

# Points on viridis, from unremarkable to worth a look.
_HEAT = np.array([(68, 57, 131), (49, 104, 142), (33, 145, 140), (53, 183, 121), (144, 215, 67), (253, 231, 37)])


class Style(NamedTuple):
    colour: QColor
    tag: str = ""


Styler = Callable[[Graph, Node], Style]


def _weight_bits(graph: Graph, node: Node) -> int:
    """The width of the node's weights, or 0 if it has none."""
    weights = weights_of(graph, node)
    if weights is None:
        return 0
    if weights.constraints and weights.constraints.grid:
        return weights.constraints.grid.bits
    return weights.dtype.bits


def by_precision(graph: Graph, node: Node) -> Style:
    """The precision's colour and name. The tag adds the weights' width where the precision does not imply it."""
    precision = precision_of(graph, node)
    bits = _weight_bits(graph, node)
    below_a_byte = 0 < bits < 8
    tag = precision.replace("float32", "float")
    if below_a_byte or (precision == "float32" and 0 < bits < 32):
        tag += f" w{bits}"
    colour = theme.PRECISIONS.get("int4" if below_a_byte else precision, theme.GREY)
    return Style(QColor(colour), tag)


def _heat_colour(badness: float) -> QColor:
    """The colour for a value from 0, the best, to 1, the worst."""
    position = badness * (len(_HEAT) - 1)
    red, green, blue = (int(np.interp(position, range(len(_HEAT)), channel)) for channel in _HEAT.T)
    return QColor(red, green, blue)


def by_figure(run: Run, figure: Figure) -> Styler:
    """A styler that shows the figure as a heat map, scaled from the run's best layer to its worst."""
    layers = {layer.name: layer for layer in run.layers if figure.of(layer) is not None}
    values = figure.scale_values(run.layers)
    low = min(values, default=0)
    span = max(values, default=0) - low or 1

    def style(graph: Graph, node: Node) -> Style:
        layer = layers.get(node.name)
        if layer is None:
            return Style(theme.line())
        share = np.clip((figure.of(layer) - low) / span, 0, 1)
        badness = 1 - share if figure.better is Better.HIGHER else share
        return Style(_heat_colour(badness), figure.text(layer))

    return style
