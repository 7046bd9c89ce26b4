"""Operators with a pole at zero. Their integer kernels fail on it, and are coarse anywhere near it."""

from collections.abc import Sequence

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.graph import Model, Node
from qtquant.graph.operators import operator_of
from qtquant.passes.base import Context

_SAMPLES = 32
# How close to zero, in steps, the operand may come.
_MARGIN, _DIVISOR_MARGIN = 2, 16


def outside_domain(model: Model, index: int, nodes: Sequence[Node], context: Context) -> dict[str, str]:
    """The reason why each such node must stay in float, by its name."""
    limited = {node.name: node for node in nodes if node.compute != "float" and operator_of(node).domain}
    if not limited or context.recipe.quantize.calibrate_mode == "global_scale" or not context.samples:
        return dict.fromkeys(limited, "without calibration, its operand may round to a value that its kernel refuses")
    runner = Slice(model, [node.inputs[-1] for node in limited.values()], graph=index)
    extremes = np.array(
        [
            extreme
            for batch in context.samples.at_most(_SAMPLES).batches()
            for extreme in runner.scan(
                batch,
                lambda _, values: [
                    (values[node.inputs[-1]].min(), values[node.inputs[-1]].max()) for node in limited.values()
                ],
            )
        ]
    )
    reasons = {}
    for node, low, high in zip(limited.values(), extremes[..., 0].min(0), extremes[..., 1].max(0), strict=True):
        step = max(-low, high) / (255 if node.compute == "int8" else 32767)
        clearance = max(low, -high) if node.op == "DIV" else low
        margin = _DIVISOR_MARGIN if node.op == "DIV" else _MARGIN
        if not clearance >= (margin * step if operator_of(node).domain == "positive" else 0):
            reasons[node.name] = f"its operand spans {low:.3g} to {high:.3g}, too near zero for an integer kernel"
    return reasons
