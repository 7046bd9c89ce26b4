"""Operators with a pole at zero. Their integer kernels fail on it, and are coarse anywhere near it."""

from collections.abc import Iterator, Sequence

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.data import Samples
from qtquant.graph import Model, Node, Op
from qtquant.graph.operators import Domain, operator_of

_SAMPLES = 32
# How close to zero, in steps, the operand may come.
_MARGIN, _DIVISOR_MARGIN = 2, 16


def outside_domain(
    model: Model, index: int, nodes: Sequence[Node], samples: Samples | None
) -> Iterator[tuple[Node, str]]:
    """Those of the planned nodes that must stay in float, each with the reason."""
    limited = [node for node in nodes if node.compute.is_integer and operator_of(node).domain is not Domain.ANY]
    if not limited or not samples:
        for node in limited:
            yield node, "without calibration, its operand may round to a value that its kernel refuses"
        return
    operands = [node.inputs[-1] for node in limited]
    runner = Slice(model, operands, graph=index)

    def ranges(_: int, values: Batch) -> list[tuple[float, float]]:
        return [(values[name].min(), values[name].max()) for name in operands]

    by_sample = np.concatenate([runner.scan(batch, ranges) for batch in samples.at_most(_SAMPLES).batches()])
    for node, low, high in zip(limited, by_sample[..., 0].min(0), by_sample[..., 1].max(0), strict=True):
        if not _is_clear(node, low, high):
            yield node, f"its operand spans {low:.3g} to {high:.3g}, too near zero for an integer kernel"


def _is_clear(node: Node, low: float, high: float) -> bool:
    if operator_of(node).domain is Domain.NOT_NEGATIVE:
        return low >= 0
    # The 16-bit kernels interpolate in a table, whose entries lie about as far apart as 8-bit codes.
    step = max(-low, high) / 255
    if node.op is Op.DIV:
        # A divisor may lie on either side of zero.
        return max(low, -high) >= _DIVISOR_MARGIN * step
    return low >= _MARGIN * step
