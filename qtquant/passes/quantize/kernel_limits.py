"""What kernels ask of scales, which can be judged only once the grids are known. `grids` are by group."""

from collections.abc import Iterator, Mapping

import numpy as np

from qtquant.graph import Compute, Graph, Node, Op
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import data_input, sole_reader, weighted_layers
from qtquant.graph.operators import operator_of
from qtquant.numerics.fake_quantize import FakeQuantize

# With room for the solver to change the weights.
_LARGEST_MULTIPLIER = 64
_LEAST_QUOTIENT_MULTIPLIER = 64
# Of an operand's step to the result's. The kernels scale operands up by 2²⁰ or 2¹⁵, and can only scale the sum down.
_LARGEST_SUM_RATIO = {Compute.INT8: 2**19, Compute.INT16: 2**14}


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


def beyond_kernels(graph: Graph, grids: Mapping[str, FakeQuantize]) -> Iterator[tuple[Node, str]]:
    """The integer nodes whose kernels would be wrong at these scales, each with the reason."""

    def operand_step(name: str) -> float:
        if rounder := graph.producer(name):
            return _step(rounder, grids)
        return float(np.abs(graph.tensors[name].array).max(initial=0)) / 127

    for node in (node for node in graph.nodes if node.compute.is_integer):
        if operator_of(node).orders and max(map(operand_step, node.inputs)) > 0.99:
            yield node, "it compares values that are too large for an integer kernel"
        elif node.op in (Op.ADD, Op.SUB) and (result := sole_reader(graph, node.output)):
            steps = [operand_step(name) for name in node.inputs if graph.producer(name)]
            if max(steps, default=0) >= _LARGEST_SUM_RATIO[node.compute] * _step(result, grids):
                yield node, "an operand is so much larger than the result that its integer kernel aborts"
        elif node.op is Op.DIV and (result := sole_reader(graph, node.output)):
            dividend, divisor = map(operand_step, node.inputs)
            # Below this, the kernel shifts a dividend near zero by more bits than it has.
            if dividend < _LEAST_QUOTIENT_MULTIPLIER * divisor * _step(result, grids):
                yield node, "its integer kernel is wrong for small dividends at these scales"


def _step(rounder: Node, grids: Mapping[str, FakeQuantize]) -> float:
    grid = rounding_of(rounder).grid or grids[rounding_of(rounder).group]
    return float(grid.input_high - grid.input_low) / (grid.levels - 1)
