"""QKeras models, without QKeras: plain layers take their weights as quantized, and quantizers become FakeQuantize."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from qtquant.errors import ModelError
from qtquant.findings import Code, Finding, Severity
from qtquant.graph import Editor, Model, Node, Op
from qtquant.graph.fake_quantize import fake_quantize_node, learned
from qtquant.graph.layers import weighted_layers
from qtquant.importers.base import ImportOptions
from qtquant.importers.keras.files import KerasFile, as_text
from qtquant.importers.keras.layers import import_layers
from qtquant.importers.keras.loading import legacy_scope
from qtquant.importers.keras.recorder import Builder, Recorder
from qtquant.importers.keras.safety import objects_in
from qtquant.importers.tf.tracing import Traced
from qtquant.numerics.arrays import Array
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.fake_quantize import FakeQuantize
from qtquant.numerics.quantizers import (
    QuantizedBits,
    QuantizedRelu,
    QuantizedTanh,
    Quantizer,
    parse_quantizer,
    quantizer_from_config,
)

_PLAIN = {
    "QDense": "Dense",
    "QConv1D": "Conv1D",
    "QConv2D": "Conv2D",
    "QConv2DBatchnorm": "Conv2D",
    "QDepthwiseConv2D": "DepthwiseConv2D",
    "QDepthwiseConv2DBatchnorm": "DepthwiseConv2D",
    "QActivation": "Activation",
}
_SETTINGS = (
    *("name", "dtype", "batch_input_shape", "units", "filters", "kernel_size", "strides", "padding", "data_format"),
    *("dilation_rate", "groups", "depth_multiplier", "use_bias"),
)


@dataclass(frozen=True)
class _Layer:
    kernel: Quantizer | None
    bias: Quantizer | None
    activation: Quantizer | None
    # Of the batch norm that is folded into it, if there is one.
    epsilon: float | None


@dataclass(frozen=True)
class _Rebuilt:
    keras_model: Any
    # By layer name.
    layers: Mapping[str, _Layer]
    grids: Mapping[str, Grid | None]


def is_qkeras(file: KerasFile) -> bool:
    return file.is_hdf5 and any(map(_is_qkeras_layer, file.objects))


def load_qkeras(file: KerasFile, *, allow_code: bool) -> Any:
    """A plain Keras model that computes what QKeras does."""
    return _rebuild(file, allow_code=allow_code).keras_model


def import_qkeras(file: KerasFile, options: ImportOptions) -> Traced:
    rebuilt, recorder = _rebuild(file, allow_code=options.allow_code), Recorder()
    for name, layer in rebuilt.layers.items():
        if layer.activation:
            recording = _recording(recorder, name, layer.activation, has_weights=name in rebuilt.grids)
            rebuilt.keras_model.get_layer(name).activation = recording
    traced = import_layers(rebuilt.keras_model, options, recorder)
    text = "QKeras itself is not run: the figures are against its layers as qtquant rebuilds them in Keras"
    rebuilt_note = Finding(Code.SOURCE_NOT_RUN, text, severity=Severity.NOTE)
    return Traced(_with_grids(traced.model, rebuilt.grids), (*traced.findings, rebuilt_note))


def _is_qkeras_layer(entry: dict[str, Any]) -> bool:
    return str(entry["class_name"]).removeprefix("qkeras>") in _PLAIN


def _rebuild(file: KerasFile, *, allow_code: bool) -> _Rebuilt:
    import tf_keras

    config = copy.deepcopy(file.config)
    try:
        layers = dict(_make_plain(entry) for entry in objects_in(config, file.path) if _is_qkeras_layer(entry))
    except ValueError as error:
        raise ModelError(f"{file.path}: {error}") from error
    with legacy_scope(allow_code=allow_code):
        kind = tf_keras.Sequential if config["class_name"] == "Sequential" else tf_keras.Model
        keras_model = kind.from_config(config["config"])
    if nested := set(layers) - {layer.name for layer in keras_model.layers}:
        raise ModelError(f"{file.path}: the QKeras layer '{min(nested)}' is in a nested model; flatten the model first")
    grids = {}
    with h5py.File(file.path, "r") as hdf5:
        for layer in keras_model.layers:
            group = hdf5["model_weights"][layer.name]
            stored = {name: np.asarray(group[name]) for name in map(as_text, group.attrs["weight_names"])}
            if layer.name not in layers:
                layer.set_weights(list(stored.values()))
                continue
            if stored:
                grids[layer.name] = _set_weights(layer, layers[layer.name], stored)
            if quantizer := layers[layer.name].activation:
                layer.activation = quantizer
    return _Rebuilt(keras_model, layers, grids)


def _quantizer(config: Any) -> Quantizer | None:
    if isinstance(config, str):
        return parse_quantizer(config)
    return quantizer_from_config(config["class_name"].rpartition(">")[2], config["config"]) if config else None


def _make_plain(entry: dict[str, Any]) -> tuple[str, _Layer]:
    """Rewrites the entry as the Keras layer underneath, and returns what that leaves out."""
    kind, config = entry["class_name"].removeprefix("qkeras>"), entry["config"]
    activation = config.get("activation") or "linear"
    rounds = not isinstance(activation, str) or activation.startswith(("quantized_", "binary", "ternary"))
    entry["class_name"] = _PLAIN[kind]
    entry["config"] = {key: config[key] for key in _SETTINGS if key in config}
    entry["config"]["activation"] = "linear" if rounds else activation
    if folded := kind.endswith("Batchnorm"):
        entry["config"]["use_bias"] = True
    return config["name"], _Layer(
        _quantizer(config.get("kernel_quantizer") or config.get("depthwise_quantizer")),
        _quantizer(config.get("bias_quantizer")),
        _quantizer(activation) if rounds else None,
        config.get("epsilon", 1e-3) if folded else None,
    )


def _set_weights(layer: Any, own: _Layer, stored: Mapping[str, Array]) -> Grid | None:
    """Batch norm is folded first, and the result quantized."""
    weights = {name.rpartition("/")[2].partition(":")[0]: values for name, values in stored.items()}
    depthwise = "depthwise_kernel" in weights
    kernel, bias = weights["depthwise_kernel" if depthwise else "kernel"], weights.get("bias", np.float32(0))
    if own.epsilon is not None:
        factor = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + np.float32(own.epsilon))
        kernel = kernel * factor.reshape(kernel.shape[2:] if depthwise else -1)
        bias = factor * (bias - weights["moving_mean"]) + weights.get("beta", 0)
    values = [own.kernel(kernel) if own.kernel else kernel]
    if layer.use_bias:
        values.append(own.bias(bias) if own.bias else bias)
    layer.set_weights(values)
    if own.kernel is None or own.kernel.qnoise_factor != 1:
        return None
    try:
        grid = own.kernel.grid(kernel, True)
    except ValueError:
        # Too fine for int8, so these are float weights like any others.
        return None
    scales = grid.scales or ()
    per_channel = len(scales) > 1
    if depthwise and per_channel:
        scales *= kernel.shape[2]
    return replace(grid, per_channel=per_channel, scales=scales)


def _recording(recorder: Recorder, name: str, quantizer: Quantizer, *, has_weights: bool) -> Callable[[Any], Any]:
    def activation(values: Any) -> Any:
        if has_weights:
            recorder.record(name, values)
        result = quantizer(values)
        recorder.record(f"{name}/quantizer" if has_weights else name, result, values, _builder(quantizer))
        return result

    return activation


def _builder(quantizer: Quantizer) -> Builder | None:
    """Other quantizers have no even grid that is known ahead, and stay the arithmetic that they are."""
    even = isinstance(quantizer, QuantizedRelu | QuantizedTanh) or (
        isinstance(quantizer, QuantizedBits) and quantizer.alpha in (None, 1) and quantizer.bits > 1
    )
    if not even or quantizer.qnoise_factor != 1:
        return None
    codes, step = quantizer.codes(), quantizer.scale(np, None)
    low, high = codes[0] * step, codes[-1] * step
    slope = getattr(quantizer, "negative_slope", 0)
    op = None
    if slope:
        op = Op.LEAKY_RELU
    elif getattr(quantizer, "use_real_tanh", False):
        op = Op.TANH

    def build(editor: Editor, name: str, source: str, result: str) -> None:
        if op:
            inputs, source = (source,), editor.add_like(result, "unrounded")
            editor.add_node(Node(f"{name}/{op.label}", op, inputs, (source,), {"alpha": slope} if slope else {}))
        editor.add_node(
            fake_quantize_node(name, source, result, learned(FakeQuantize(low, high, low, high, len(codes))))
        )

    return build


def _with_grids(model: Model, grids: Mapping[str, Grid | None]) -> Model:
    editor = Editor(model.main)
    for node, weights in weighted_layers(model.main):
        if grid := grids.get(node.origins[-1]):
            editor.set_input(node, 1, replace(weights, constraints=Constraints(grid, learned=True)))
    return model.with_graph(0, editor.finish())
