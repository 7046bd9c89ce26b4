"""Op.FAKE_QUANTIZE nodes: the one form that an activation's quantization has until it is lowered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.numerics.fake_quantize import FakeQuantize


@dataclass(frozen=True)
class Rounding:
    """What an Op.FAKE_QUANTIZE node does."""

    # None until it is calibrated.
    grid: FakeQuantize | None
    bits: int = 8
    # Nodes of one group get one grid, because an operator between them cannot rescale.
    group: str = ""
    # The grid came with the model, or a kernel dictates it: calibration leaves it alone.
    fixed: bool = False
    # The node gives x + noise × (rounded − x).
    noise: float = 1.0


def learned(grid: FakeQuantize) -> Rounding:
    """A grid that the model was trained with."""
    return Rounding(grid, grid.bits, fixed=True)


def fake_quantize_node(name: str, source: str, result: str, rounding: Rounding, **fields: Any) -> Node:
    return Node(name, Op.FAKE_QUANTIZE, (source,), (result,), {"rounding": rounding}, **fields)


def rounding_of(node: Node) -> Rounding:
    rounding: Rounding = node.options["rounding"]
    return rounding


def with_rounding(node: Node, **changes: Any) -> Node:
    return node.with_options(rounding=replace(rounding_of(node), **changes))


def without_rounding(graph: Graph, dropped: Callable[[Rounding], bool]) -> Graph:
    """The graph with those FakeQuantize nodes bypassed. Their readers get the unrounded values."""
    editor = Editor(graph)
    for node in graph.nodes:
        if node.op is Op.FAKE_QUANTIZE and dropped(rounding_of(node)):
            source = editor.nodes[node.name].inputs[0]
            editor.redirect(node.output, source)
            editor.outputs = [source if name == node.output else name for name in editor.outputs]
    return editor.finish()
