"""Names for operators, which a `.tflite` does not have, from the names of their tensors."""

import re
from collections import Counter
from collections.abc import Sequence

from qtquant.graph import Op

# TensorFlow names a tensor after every operation fused into it: "net/relu/Relu;net/conv1/Conv2D".
_OPERATIONS = {
    Op.CONV_2D: "Conv2D|convolution",
    Op.DEPTHWISE_CONV_2D: "depthwise",
    Op.FULLY_CONNECTED: "MatMul|Tensordot",
    Op.TRANSPOSE_CONV: "conv2d_transpose|conv_transpose",
    Op.ADD: "add|Add|AddV2",
}
_MEANINGLESS = re.compile(r"(Stateful)?PartitionedCall.*|Identity.*|arith\.constant.*|tfl\..*|Const.*|\d*")


def layer_name(op: Op, kind: str, output: str, weights: str, scope: str) -> str:
    """The name of the layer that the author wrote, where the tensors reveal it; else the operator's `kind`."""
    if op in (Op.QUANTIZE, Op.DEQUANTIZE):
        return op.label
    paths = [path for path in f"{output};{weights}".split(";") if not _MEANINGLESS.fullmatch(path)]
    candidates = []
    if op in _OPERATIONS and op is not Op.ADD:
        # Other layers' names trail a fused tensor's own, so the bias is the surest sign of a layer.
        candidates += [path for path in paths if path.endswith("/BiasAdd")]
    if op in _OPERATIONS:
        candidates += [path for path in paths if re.fullmatch(rf".*/({_OPERATIONS[op]})[_\d]*", path)]
    path = [*candidates, *paths, kind.lower()][0]
    for part in scope.split("/"):
        path = path.removeprefix(f"{part}/")
    return path.rpartition("/")[0] or path or kind.lower()


def common_scope(names: Sequence[str]) -> str:
    """The names of the model and of those that wrap it, as they lead most of the tensors' names."""
    counts = Counter(name.partition("/")[0] for name in names if name.partition(";")[0].count("/") > 1)
    scope = max(counts, key=counts.__getitem__, default="")
    if 2 * counts[scope] <= len(names):
        return ""
    return f"{scope}/" + common_scope([name.removeprefix(f"{scope}/") for name in names])
