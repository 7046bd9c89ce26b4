"""Which part of an input some layers need, for a part of their result.

Layers that slide a window commute with a shift by their whole stride. So they run unchanged, padding included, on an
input that has lost a multiple of that stride at either end. Only the values near a cut edge come out wrong.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qtquant.graph import Graph, Node, Op
from qtquant.graph.operators import operator_of
from qtquant.graph.windows import windows_of

# The height and the width.
SIDES = (1, 2)
_CHANNEL_AXES = (3, -1)


class Step(NamedTuple):
    """Along one side, the result at `i` reads `reach` inputs from `i * stride - padding` on."""

    reach: int = 1
    stride: int = 1
    padding: int = 0


class Trim(NamedTuple):
    """How many positions a patch lacks at either end of one side."""

    start: int
    end: int


def is_fixed(graph: Graph, name: str) -> bool:
    """Whether it is the same on every call: a constant, or weights that a node unpacks."""
    if not name or graph.tensors[name].is_constant:
        return True
    producer = graph.producer(name)
    return bool(producer and producer.inputs and all(graph.tensors[one].is_constant for one in producer.inputs if one))


def maps_of(graph: Graph, node: Node) -> list[str]:
    """The inputs that differ from call to call."""
    return [name for name in node.inputs if not is_fixed(graph, name)]


def steps_of(graph: Graph, node: Node) -> tuple[Step, Step] | None:
    """Along the height and the width. None if a patch of its result takes more than a patch of its inputs."""
    maps = maps_of(graph, node)
    tensors = [graph.tensors[name] for name in (*maps, *node.outputs)]
    if not maps or not node.outputs or any(len(tensor.shape) != 4 or tensor.variable for tensor in tensors):
        return None
    if _works_by_pixel(graph, node):
        return (Step(), Step()) if len({tensor.shape[:3] for tensor in tensors}) == 1 else None
    if maps != [node.inputs[0]]:
        return None
    if operator_of(node).has_window and node.op is not Op.TRANSPOSE_CONV:
        sides = zip(windows_of(graph, node), tensors[0].shape[1:3], strict=True)
        down, across = (Step(window.reach, window.stride, window.padding(size) // 2) for window, size in sides)
        return down, across
    if node.op in (Op.PAD, Op.PADV2) and graph.tensors[node.inputs[1]].data:
        _, (top, _), (left, _), _ = graph.tensors[node.inputs[1]].array.tolist()
        return Step(padding=top), Step(padding=left)
    if node.op is Op.SPACE_TO_DEPTH:
        block = node.options["block_size"]
        return Step(block, block), Step(block, block)
    return None


def _works_by_pixel(graph: Graph, node: Node) -> bool:
    operator = operator_of(node)
    fixed = [graph.tensors[name] for name in node.inputs if name and is_fixed(graph, name)]
    if operator.elementwise or operator.converts:
        return all(math.prod(tensor.shape[-3:-1]) == 1 for tensor in fixed)
    if node.op is Op.CONCATENATION:
        return node.options.get("axis", 0) in _CHANNEL_AXES and not fixed
    if node.op is Op.GATHER:
        return node.options.get("axis", 0) in _CHANNEL_AXES and is_fixed(graph, node.inputs[1])
    if node.op in (Op.SPLIT, Op.SPLIT_V):
        axis = graph.tensors[node.inputs[0 if node.op is Op.SPLIT else 2]]
        return bool(axis.data) and axis.array.item() in _CHANNEL_AXES
    return False


class Reach:
    """Of consecutive nodes that read one tensor and end in one, along one side."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], source: str, side: int) -> None:
        self._graph, self._side, self._result = graph, side, nodes[-1].output
        self._steps: list[tuple[Node, list[str], Step]] = []
        # For each tensor, the source's positions from one of its own to the next.
        self.jumps = {source: 1}
        # Whether all branches that meet have the same stride. Tiny maps can agree in size without that.
        self.is_even = True
        for node in nodes:
            steps, maps = steps_of(graph, node), maps_of(graph, node)
            assert steps is not None
            step = steps[SIDES.index(side)]
            self._steps.append((node, maps, step))
            self.is_even &= len({self.jumps[name] for name in maps}) == 1
            self.jumps |= dict.fromkeys(node.outputs, self.jumps[maps[0]] * step.stride)

    def source_trim(self, wanted: Trim) -> Trim:
        """The most that the source may lose, for a result that is right but for what `wanted` leaves out."""
        trims = {self._result: wanted}
        for node, maps, step in reversed(self._steps):
            for output in (name for name in node.outputs if name in trims):
                for name in maps:
                    needed = self._read_by(step, trims[output], self._size(name), self._size(output))
                    trims[name] = Trim(*map(min, needed, trims.get(name, needed)))
        stride = math.lcm(*self.jumps.values())
        start = min(trim.start * self.jumps[name] for name, trim in trims.items())
        end = min(trim.end * self.jumps[name] for name, trim in trims.items())
        return Trim(start // stride * stride, end // stride * stride)

    def _size(self, name: str) -> int:
        return self._graph.tensors[name].shape[self._side]

    @staticmethod
    def _read_by(step: Step, trim: Trim, inputs: int, outputs: int) -> Trim:
        first = trim.start * step.stride - step.padding
        last = (outputs - trim.end - 1) * step.stride - step.padding + step.reach - 1
        # A window that hangs over an edge needs that edge, to be padded as the whole is.
        return Trim(min(max(first, 0), inputs - 1), min(max(inputs - 1 - last, 0), inputs - 1))
