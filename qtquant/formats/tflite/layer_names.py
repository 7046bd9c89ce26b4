"""Names for operators, which a `.tflite` does not have, from the names of their tensors."""

import re
from collections.abc import Sequence

# TensorFlow names a tensor after every operation fused into it: "net/relu/Relu;net/conv1/Conv2D".
_OPERATIONS = {
    "CONV_2D": "Conv2D|convolution",
    "DEPTHWISE_CONV_2D": "depthwise",
    "FULLY_CONNECTED": "MatMul|Tensordot",
    "TRANSPOSE_CONV": "conv2d_transpose|conv_transpose",
    "ADD": "add|Add|AddV2",
}
_MEANINGLESS = re.compile(r"(Stateful)?PartitionedCall.*|Identity.*|arith\.constant.*|tfl\..*|Const.*|\d*")


def layer_name(op: str, output: str, weights: str, scope: str) -> str:
    """The name of the layer that the author wrote, where the tensors reveal it; else the operator's."""
    if op in ("QUANTIZE", "DEQUANTIZE"):
        return op.lower()
    paths = [path for name in (output, weights) for path in name.split(";") if not _MEANINGLESS.fullmatch(path)]
    own = re.compile(rf".*/({_OPERATIONS.get(op, '$^')})[_\d]*")
    # Other layers' names trail a fused tensor's own, so the bias is the surest sign of a layer.
    biased = [path for path in paths if path.endswith("/BiasAdd") and op in _OPERATIONS and op != "ADD"]
    path = next(iter([*biased, *filter(own.fullmatch, paths), *paths]), op.lower())
    for part in scope.split("/"):
        path = path.removeprefix(f"{part}/")
    return path.rpartition("/")[0] or path or op.lower()


def common_scope(names: Sequence[str]) -> str:
    """The names of the model and of those that wrap it, as they lead most of the tensors' names."""
    scopes = [name.partition("/")[0] for name in names if name.partition(";")[0].count("/") > 1]
    scope = max(dict.fromkeys(scopes), key=scopes.count, default="")
    if 2 * scopes.count(scope) <= len(names):
        return ""
    return f"{scope}/" + common_scope([name.removeprefix(f"{scope}/") for name in names])
