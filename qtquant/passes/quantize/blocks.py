"""Which layers can have a scale for each block of their inputs, and what the user is told of the others."""

from collections import defaultdict

import numpy as np

from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.graph import Graph, Node, Op, Tensor
from qtquant.graph.layers import weighted_layers
from qtquant.numerics.block_scales import LARGEST_BLOCK_SCALE, SMALLEST_BLOCK_SCALE
from qtquant.passes.base import Context
from qtquant.passes.quantize.settings import AnnotateSettings
from qtquant.wording import listed, percent_text

# Where XNNPACK is off, LiteRT's own kernel fails with fewer.
_FEWEST_OUTPUTS = 4
# A layer's largest weight, under which float16 would leave its scales too few bits.
_LEAST_PEAK = 256 * SMALLEST_BLOCK_SCALE
# Of all weights. Fewer than this hardly change the size of the file.
_NOTABLE_SHARE = 0.1


def asks_for_blocks(node: Node, settings: AnnotateSettings) -> bool:
    """One scale for a whole layer is the opposite wish, and wins."""
    if not settings.block_size or node.op is Op.EMBEDDING_LOOKUP or settings.layer_quantizer.of(node):
        return False
    bits = settings.layer_weight_bits.of(node) or settings.weight_bits
    return bits <= 4 and settings.wants_per_channel(node)


def obstacle_to_blocks(node: Node, weights: Tensor, block_size: int) -> str:
    """Empty if there is none."""
    if node.op is not Op.FULLY_CONNECTED:
        return "only dense layers have a kernel for blocks"
    outputs, inputs = weights.shape
    if inputs % block_size:
        return f"the number of inputs is no multiple of {block_size}"
    if outputs < _FEWEST_OUTPUTS:
        return f"there are fewer than {_FEWEST_OUTPUTS} outputs"
    if not _LEAST_PEAK <= np.abs(weights.array).max() <= LARGEST_BLOCK_SCALE:
        return "the scales would not fit float16"
    return ""


def report_blocks(graph: Graph, context: Context[AnnotateSettings]) -> None:
    """Of a graph whose weights have their grids."""
    settings, layers = context.settings, weighted_layers(graph)
    sizes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for node, weights in layers:
        if weights.constraints and asks_for_blocks(node, settings):
            sizes[obstacle_to_blocks(node, weights, settings.block_size)][node.name] = weights.size
    if not sizes:
        text = "quantize.block_size has no effect: no dense layer has 4 bits or fewer and a scale a channel"
        subject = Subject.setting("quantize.block_size")
        context.findings.append(Finding(Code.SETTING_NOT_HONOURED, text, subject, severity=Severity.NOTE))
    sizes.pop("", None)
    grids = [weights.constraints.grid for _, weights in layers if weights.constraints]
    if any(grid and grid.block_size for grid in grids):
        text = (
            "weights in blocks need XNNPACK, which is on by default in LiteRT and much faster with them than its own "
            "kernels. They make the file smaller, and on some processors slower than float"
        )
        context.findings.append(Finding(Code.NEEDS_XNNPACK, text, severity=Severity.NOTE))
    total = sum(weights.size for _, weights in layers)
    for obstacle, by_layer in sizes.items():
        share = sum(by_layer.values()) / total
        are_spared, is_notable = settings.spare_sensitive_layers, share >= _NOTABLE_SHARE
        remedy = Remedy("Narrow them without blocks", {"quantize.spare_sensitive_layers": False})
        context.findings.append(
            Finding(
                Code.SETTING_NOT_HONOURED,
                f"{percent_text(100 * share)} of the weights, in {listed(map(repr, by_layer))}, cannot take blocks"
                f"{' and keep 8 bits' if are_spared else ''}: {obstacle}",
                Subject.layers(list(by_layer)),
                (remedy,) if are_spared and is_notable else (),
                Severity.WARNING if is_notable else Severity.NOTE,
            )
        )
