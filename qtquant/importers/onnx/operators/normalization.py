"""Batch, layer, group and other norms."""

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.layers import along_last, batch_normalized, reduced, standardized
from qtquant.importers.building.value import Operand, Value
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.arithmetic import maximum

# It keeps a vector of zeros from giving 0 / 0.
_SMALLEST_NORM = float(np.finfo(np.float32).tiny)


def _by_channel(terms: Operand, rank: int) -> Operand:
    return terms.reshape((terms.shape[0], *[1] * (rank - 2)))


def _batch_norm(call: Call) -> Value:
    if call.get("training_mode") or any(call.is_read[1:]):
        raise Unsupported("takes its statistics from the batch; export the model in evaluation mode")
    if not call.get("spatial", 1):
        raise Unsupported("has statistics for each position")
    gamma, beta, mean, variance = (call.constant(index) for index in range(1, 5))
    value = call.value()
    channels = value.reshape((value.shape[0], 1)) if value.ndim == 1 else value
    return batch_normalized(channels, gamma, beta, mean, variance, call["epsilon"]).reshape(value.shape)


def _layer_norm(call: Call) -> tuple[Value, Value, Value]:
    value, bias = call.value(), call.optional(2)
    result, mean, reciprocal = standardized(value, range(call.axis(value.ndim), value.ndim), call["epsilon"])
    result = result * call.operand(1)
    return result if bias is None else result + bias, mean, reciprocal


def _instance_norm(call: Call) -> Value:
    # PyTorch writes a group norm as this, with each group flattened.
    value = call.value().unmerged(2)
    result, *_ = standardized(value, range(2, value.ndim), call["epsilon"])
    result = result * _by_channel(call.operand(1), value.ndim) + _by_channel(call.operand(2), value.ndim)
    return result.reshape(call.operand().shape)


def _group_norm(call: Call) -> Value:
    value, groups = call.value(), call["num_groups"]
    batch, channels, *sides = value.shape
    if int(channels) % groups:
        raise Misfit(f"cannot divide {channels} channels into {groups} groups")
    grouped = value.reshape((batch, groups, channels // groups, *sides))
    result, *_ = standardized(grouped, range(2, grouped.ndim), call["epsilon"])
    # Before opset 21 the scale and the bias are each group's, and not each channel's.
    if call.version >= 21:
        result = result.reshape(value.shape)
    result = result * _by_channel(call.operand(1), result.ndim) + _by_channel(call.operand(2), result.ndim)
    return result.reshape(value.shape)


def _lp_norm(call: Call) -> Value:
    value = call.value()
    axes = [call.axis(value.ndim)]
    if call["p"] == 1:
        return value / maximum(reduced(Op.SUM, value.apply(Op.ABS), axes), _SMALLEST_NORM)
    return value * maximum(reduced(Op.SUM, value * value, axes), _SMALLEST_NORM).apply(Op.RSQRT)


def _local_response(call: Call) -> Value:
    value, size = call.value(), call["size"]
    if value.ndim != 4 or size % 2 == 0:
        raise Unsupported("needs images and an odd size in TFLite")
    options = {"radius": size // 2, "bias": call["bias"], "alpha": call["alpha"] / size, "beta": call["beta"]}
    return along_last(Op.LOCAL_RESPONSE_NORMALIZATION, value, 1, **options)


TRANSLATORS: dict[str, Translator] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
}
