"""A QKeras layer's description, as the Keras layer underneath and what that leaves out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qtquant.importers.keras.files import KerasFile
from qtquant.importers.keras.qkeras.functions import Function, function_from, is_own_activation
from qtquant.importers.keras.safety import is_qkeras_layer
from qtquant.importers.tf.errors import Unsupported

_PLAIN = {
    "QDense": "Dense",
    "QConv1D": "Conv1D",
    "QConv2D": "Conv2D",
    "QConv2DBatchnorm": "Conv2D",
    "QConv2DTranspose": "Conv2DTranspose",
    "QDepthwiseConv2D": "DepthwiseConv2D",
    "QDepthwiseConv2DBatchnorm": "DepthwiseConv2D",
    "QSeparableConv1D": "SeparableConv1D",
    "QSeparableConv2D": "SeparableConv2D",
    "QBatchNormalization": "BatchNormalization",
    "QAveragePooling2D": "AveragePooling2D",
    "QGlobalAveragePooling2D": "GlobalAveragePooling2D",
    "QActivation": "Activation",
    "Activation": "Activation",
}
_SETTINGS = (
    *("name", "dtype", "batch_input_shape", "units", "filters", "kernel_size", "strides", "padding", "data_format"),
    *("dilation_rate", "groups", "depth_multiplier", "use_bias", "output_padding", "pool_size", "keepdims"),
)
_NORM_SETTINGS = ("name", "dtype", "batch_input_shape", "axis", "epsilon")
_INSTEAD = "where QKeras is installed, save the model with tf.saved_model.save(), and open that folder"


@dataclass(frozen=True)
class OwnParts:
    # By what they quantize: "kernel", "bias", "gamma", "average" and so on.
    quantizers: Mapping[str, Function]
    activation: Function | None
    # Of the batch norm that is folded into it, if there is one.
    epsilon: float | None


def is_qkeras(file: KerasFile) -> bool:
    return any(map(is_qkeras_layer, file.objects))


def unsupported(name: str, what: str) -> Unsupported:
    return Unsupported(f"the QKeras layer '{name}' cannot be rebuilt: {what}; {_INSTEAD}")


def make_plain(entry: dict[str, Any]) -> OwnParts:
    """Rewrites the entry as the Keras layer underneath."""
    kind, config = entry["class_name"].removeprefix("qkeras>"), entry["config"]
    if kind not in _PLAIN:
        raise unsupported(config["name"], f"{kind} is not supported")
    if config.get("mask") is not None:
        raise unsupported(config["name"], "a kernel mask is not supported")
    activation = config.get("activation") or "linear"
    is_own = is_own_activation(activation)
    stored = {key.removesuffix("_quantizer"): value for key, value in config.items() if key.endswith("_quantizer")}
    try:
        quantizers = {role: function for role, value in stored.items() if (function := function_from(value))}
        own_activation = function_from(activation) if is_own else None
    except ValueError as error:
        raise unsupported(config["name"], str(error).partition(";")[0]) from error
    is_norm = kind == "QBatchNormalization"
    entry["class_name"] = _PLAIN[kind]
    entry["config"] = {key: config[key] for key in (_NORM_SETTINGS if is_norm else _SETTINGS) if key in config}
    entry.pop("module", None)
    entry.pop("registered_name", None)
    if "Pooling" in kind:
        if not is_own and activation != "linear":
            from tf_keras import activations

            own_activation = activations.get(activation)
    elif not is_norm:
        entry["config"]["activation"] = "linear" if is_own else activation
    if folded := kind.endswith("Batchnorm"):
        entry["config"]["use_bias"] = True
    return OwnParts(quantizers, own_activation, config.get("epsilon", 1e-3) if folded else None)
