"""The scales that a quantized file has for its weights."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.findings import Code, Finding
from qtquant.graph import Graph, Node, Tensor
from qtquant.graph.layers import channel_axis, weighted_layers
from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.wording import counted, listed

# One more than TFLite's kernels take. The lowest code alone then moves, by a step.
_LARGEST_CODE = 128


@dataclass(frozen=True, eq=False)
class _Scales:
    name: str
    scales: Array
    weight_count: int


class LearnedScales:
    """Weights are reordered on their way into a layer, so each layer's scales are found again by its values."""

    def __init__(self) -> None:
        self._seen: dict[str, _Scales] = {}

    def add(self, name: str, scales: Array, weight_count: int) -> None:
        self._seen[name] = _Scales(name, scales.ravel(), weight_count)

    def attached(self, graph: Graph) -> tuple[Graph, list[Finding]]:
        """The graph with its weights held to their scales, and a finding on those that TFLite cannot keep."""
        if not self._seen:
            return graph, []
        tensors, kept = dict(graph.tensors), set()
        for node, weights in weighted_layers(graph):
            for found in self._seen.values():
                if _fits(node, weights, found):
                    grid = Grid(8, found.scales.size > 1, scales=tuple(found.scales.tolist()))
                    tensors[weights.name] = replace(weights, constraints=Constraints(grid, learned=True))
                    kept.add(found.name)
        lost = [f"'{name}'" for name in self._seen if name not in kept]
        text = (
            f"{counted(len(lost), 'quantized constant')} will get new scales, since TFLite's layers take only signed "
            f"8-bit weights with no zero point and a scale for each output at most: {listed(lost)}"
        )
        return replace(graph, tensors=tensors), [Finding(Code.GRID_CHANGED, text)] if lost else []


def _fits(node: Node, weights: Tensor, found: _Scales) -> bool:
    axis = channel_axis(node, len(weights.shape))
    if weights.size != found.weight_count or found.scales.size not in (1, weights.shape[axis]):
        return False
    rows = np.moveaxis(weights.array, axis, 0)
    # A glance at one row rules out nearly all the others.
    return _are_codes(rows[0] / found.scales[0]) and _are_codes(rows.reshape(len(rows), -1) / found.scales[:, None])


def _are_codes(values: Array) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < 1e-3 and np.abs(values).max() < _LARGEST_CODE + 0.5)
