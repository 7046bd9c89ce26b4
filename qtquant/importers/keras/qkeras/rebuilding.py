"""A plain Keras model that computes what a QKeras one does."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from qtquant.importers.keras.files import KerasFile, as_text
from qtquant.importers.keras.loading import legacy_scope
from qtquant.importers.keras.qkeras.functions import Function
from qtquant.importers.keras.qkeras.plain import OwnParts, make_plain, unsupported
from qtquant.importers.keras.safety import is_qkeras_layer, objects_in
from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Grid
from qtquant.numerics.quantizers import Quantizer

_KERNELS = {"kernel": "kernel", "depthwise_kernel": "depthwise", "pointwise_kernel": "pointwise"}


@dataclass(frozen=True)
class Rebuilt:
    keras_model: Any
    # By layer name. A separable convolution has two grids.
    layers: Mapping[str, OwnParts]
    grids: Mapping[str, list[Grid | None]]


def load_qkeras(file: KerasFile, *, allow_code: bool) -> Any:
    return rebuild(file, allow_code=allow_code).keras_model


def rebuild(file: KerasFile, *, allow_code: bool) -> Rebuilt:
    import tf_keras

    config = copy.deepcopy(file.config)
    entries = list(filter(is_qkeras_layer, objects_in(config, file.path)))
    if not file.is_hdf5:
        raise unsupported(entries[0]["config"]["name"], "only an .h5 of QKeras opens")
    layers = {entry["config"]["name"]: make_plain(entry) for entry in entries}
    with legacy_scope(allow_code=allow_code):
        kind = tf_keras.Sequential if config["class_name"] == "Sequential" else tf_keras.Model
        keras_model = kind.from_config(config["config"])
    if nested := set(layers) - {layer.name for layer in keras_model.layers}:
        raise unsupported(min(nested), "it is inside another model or layer")
    grids = {}
    with h5py.File(file.path, "r") as hdf5:
        for layer in keras_model.layers:
            group = hdf5["model_weights"][layer.name]
            stored = {name: np.asarray(group[name]) for name in map(as_text, group.attrs["weight_names"])}
            if (own := layers.get(layer.name)) is None:
                _set_plain_weights(layer, list(stored.values()))
                continue
            weights = {name.rpartition("/")[2].partition(":")[0]: values for name, values in stored.items()}
            if isinstance(layer, tf_keras.layers.BatchNormalization):
                _set_norm(layer, own, weights)
            elif weights:
                grids[layer.name] = _set_kernels(layer, own, weights)
            if "Pooling" in type(layer).__name__:
                _finish_pool(layer, own)
            elif own.activation:
                layer.activation = own.activation
    return Rebuilt(keras_model, layers, grids)


def _set_plain_weights(layer: Any, stored: list[Array]) -> None:
    """The file has the trainable ones first."""
    for variable, values in zip([*layer.trainable_weights, *layer.non_trainable_weights], stored, strict=True):
        variable.assign(values)


def _quantized(own: OwnParts, role: str, values: Array) -> Array:
    return np.asarray(own.quantizers[role](values), np.float32) if role in own.quantizers else values


def _set_norm(layer: Any, own: OwnParts, weights: Mapping[str, Array]) -> None:
    mean = _quantized(own, "mean", weights["moving_mean"])
    variance = _quantized(own, "variance", weights["moving_variance"])
    gamma = _quantized(own, "gamma", weights["gamma"]) if "gamma" in weights else np.ones_like(mean)
    beta = _quantized(own, "beta", weights["beta"]) if "beta" in weights else np.zeros_like(mean)
    if "inverse" in own.quantizers:
        # It rounds the whole factor.
        deviation = np.sqrt(variance + np.float32(layer.epsilon))
        gamma = _quantized(own, "inverse", gamma / deviation) * deviation
    layer.set_weights([gamma, beta, mean, variance])


def _set_kernels(layer: Any, own: OwnParts, weights: Mapping[str, Array]) -> list[Grid | None]:
    """Batch norm is folded first, and the result quantized."""
    kernels = {role: weights[name] for name, role in _KERNELS.items() if name in weights}
    bias = weights.get("bias", np.zeros((), np.float32))
    if own.epsilon is not None:
        factor = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + np.float32(own.epsilon))
        for role, kernel in kernels.items():
            kernels[role] = kernel * factor.reshape(kernel.shape[2:] if role == "depthwise" else -1)
        bias = factor * (bias - weights["moving_mean"]) + weights.get("beta", 0)
    values = [_quantized(own, role, kernel) for role, kernel in kernels.items()]
    if layer.use_bias:
        values.append(_quantized(own, "bias", bias))
    layer.set_weights(values)
    grids = [_grid(own.quantizers.get(role), kernel, depthwise=role == "depthwise") for role, kernel in kernels.items()]
    if type(layer).__name__ == "Conv2DTranspose":
        # Its fitted scales go by input channel, which TFLite cannot store.
        return [None if grid and grid.per_channel else grid for grid in grids]
    return grids


def _grid(quantizer: Function | None, kernel: Array, *, depthwise: bool) -> Grid | None:
    if not isinstance(quantizer, Quantizer) or quantizer.qnoise_factor != 1:
        return None
    try:
        grid = quantizer.grid(kernel, per_channel=True)
    except ValueError:
        # Too fine for int8, so these are float weights like any others.
        return None
    scales = grid.scales or ()
    per_channel = len(scales) > 1
    if depthwise and per_channel:
        scales *= kernel.shape[-2]
    return replace(grid, per_channel=per_channel, scales=scales)


def _finish_pool(layer: Any, own: OwnParts) -> None:
    """QKeras multiplies the window's sum by the quantized reciprocal of its area."""
    average, layer.activation = layer.call, own.activation
    sides = getattr(layer, "pool_size", None)
    if sides is None:
        sides = layer.input_shape[1:3] if layer.data_format == "channels_last" else layer.input_shape[2:]
    factor = 1.0
    if "average" in own.quantizers:
        if None in sides:
            raise unsupported(layer.name, "it averages over open sizes")
        area = math.prod(sides)
        factor = area * float(_quantized(own, "average", np.array([1 / area], np.float32))[0])

    def call(inputs: Any) -> Any:
        result = average(inputs) if factor == 1 else average(inputs) * factor
        return layer.activation(result) if layer.activation else result

    object.__setattr__(layer, "call", call)
