"""What kernels ask of scales, which can be judged only once the grids are known. `grids` are by group."""

from collections.abc import Mapping

import numpy as np

from qtquant.graph import Compute, Graph, Node
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import data_input, sole_reader, weighted_layers
from qtquant.graph.operators import operator_of
from qtquant.numerics.fake_quantize import FakeQuantize

# With room for the solver to change the weights.
_LARGEST_MULTIPLIER = 64


def keep_multipliers_loadable(graph: Graph, grids: dict[str, FakeQuantize]) -> None:
    """XNNPACK refuses a layer where one step of its input times one of its weights makes 256 steps of its result."""
    for node, weights in weighted_layers(graph):
        source, result = graph.producer(data_input(node)), sole_reader(graph, node.output)
        grid = weights.constraints.grid if weights.constraints else None
        if node.compute is not Compute.INT8 or not (grid and source and result) or rounding_of(result).grid:
            continue
        weight_step = float(np.abs(weights.array).max()) / grid.largest_code
        growth = _step(source, grids) * weight_step / _LARGEST_MULTIPLIER / _step(result, grids)
        if growth > 1:
            group = rounding_of(result).group
            low, high = float(grids[group].input_low), float(grids[group].input_high)
            grids[group] = FakeQuantize.covering(low * growth, high * growth, 8)


def coarse_comparisons(graph: Graph, grids: Mapping[str, FakeQuantize]) -> list[Node]:
    """The integer comparisons with an operand whose scale is 1 or more."""

    def is_coarse(name: str) -> bool:
        if rounder := graph.producer(name):
            return _step(rounder, grids) > 0.99
        return bool(np.abs(graph.tensors[name].array).max(initial=0) > 126)

    comparisons = [node for node in graph.nodes if node.compute.is_integer and operator_of(node).orders]
    return [node for node in comparisons if any(map(is_coarse, node.inputs))]


def _step(rounder: Node, grids: Mapping[str, FakeQuantize]) -> float:
    grid = rounding_of(rounder).grid or grids[rounding_of(rounder).group]
    return float(grid.input_high - grid.input_low) / (grid.levels - 1)
