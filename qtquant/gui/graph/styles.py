"""The colour and tag of a box: by its operator, by its precision, or by one of its costs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from PySide6.QtGui import QColor

from qtquant.graph import Graph, Node
from qtquant.graph.layers import precision_of, weights_of
from qtquant.graph.operators import Category, operator_of
from qtquant.gui import theme
from qtquant.measure.costs import LayerCosts

_NEUTRAL = "#687080"
CATEGORY_COLOURS = {
    Category.LAYER: "#33658f",
    Category.NORMALIZATION: "#3d7d57",
    Category.ACTIVATION: "#9c4a3c",
    Category.POOL: "#2b7c80",
    Category.ARITHMETIC: "#6d5a9c",
    Category.SHAPE: "#7d6b4f",
    Category.QUANTIZATION: "#8f6a1a",
    Category.OTHER: _NEUTRAL,
}
PRECISION_COLOURS = {
    "float": _NEUTRAL,
    "int16": "#00805e",
    "int8": theme.BLUE,
    "dynamic": "#a8548a",
    "under 8 bits": "#c05000",
}


class Style(NamedTuple):
    colour: QColor
    tag: str = ""


# For a box, which holds one node or a folded block's.
Styler = Callable[[Graph, Sequence[Node]], Style]


def _weight_bits(graph: Graph, node: Node) -> int:
    """The width of the node's weights, or 0 if it has none."""
    weights = weights_of(graph, node)
    if weights is None:
        return 0
    if weights.constraints and weights.constraints.grid:
        return weights.constraints.grid.bits
    return weights.dtype.bits


def precision_style(graph: Graph, node: Node) -> Style:
    """The tag adds the weights' width where the precision does not imply it."""
    precision, bits = precision_of(graph, node).replace("float32", "float"), _weight_bits(graph, node)
    below_a_byte = 0 < bits < 8
    tag = f"{precision}, {bits}-bit" if below_a_byte or (precision == "float" and 0 < bits < 32) else precision
    colour = PRECISION_COLOURS.get("under 8 bits" if below_a_byte else precision.removeprefix("u"), _NEUTRAL)
    return Style(QColor(colour), tag)


def by_precision(graph: Graph, nodes: Sequence[Node]) -> Style:
    """A block has that of its layers with weights, if they all have one."""
    layers = [node for node in nodes if operator_of(node).weights] or nodes
    first, *others = (precision_style(graph, node) for node in layers)
    return first if all(other.tag == first.tag for other in others) else Style(QColor(_NEUTRAL), "mixed")


def by_operator(graph: Graph, nodes: Sequence[Node]) -> Style:
    colour = CATEGORY_COLOURS[operator_of(nodes[0]).category] if len(nodes) == 1 else _NEUTRAL
    tag = by_precision(graph, nodes).tag
    return Style(QColor(colour), "" if tag == "float" else tag)


def heat_colour(share: float) -> QColor:
    """From 0, which is hardly seen, to 1."""
    return _heat_colour(round(share, 2), theme.colours().surface)


@cache
def _heat_colour(share: float, surface: str) -> QColor:
    cool = theme.mixed(surface, theme.GREY, 0.22)
    if share < 0.5:
        return theme.mixed(cool, "#f2b04b", 2 * share)
    return theme.mixed("#f2b04b", "#b8290f", 2 * share - 1)


def by_cost(costs: LayerCosts | None, most: float) -> Styler:
    """A heat map, on which `most` is the hottest."""

    def style(graph: Graph, nodes: Sequence[Node]) -> Style:
        value = costs.of_block(node.name for node in nodes) if costs else None
        if costs is None or not value:
            return Style(heat_colour(0))
        return Style(heat_colour(min(value / most, 1)), costs.text(value))

    return style
