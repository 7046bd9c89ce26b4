"""Finding what in a model's description would run code, before anything acts on it."""

import builtins
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qtquant.errors import ModelError, UntrustedCodeError
from qtquant.formats import limits

_OWN_MODULES = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|initializers|regularizers|constraints|activations|ops|models|engine|legacy\.layers"
    r"|dtype_policies|mixed_precision|quantizers)(\.\w+)*)?|tensorflow_model_optimization\.python\.core\.quantization[\w.]*"
)
# The layers that `keras.applications` defines, with their modules there.
APPLICATION_LAYERS = {
    "LayerScale": "convnext",
    "StochasticDepth": "convnext",
    "CustomScaleLayer": "inception_resnet_v2",
}
_QKERAS_LAYERS = (
    *("QDense", "QConv1D", "QConv2D", "QConv2DBatchnorm", "QConv2DTranspose", "QSeparableConv1D", "QSeparableConv2D"),
    *("QDepthwiseConv2D", "QDepthwiseConv2DBatchnorm", "QBatchNormalization", "QActivation", "QAdaptiveActivation"),
    *("QAveragePooling2D", "QGlobalAveragePooling2D", "QScaleShift", "QSimpleRNN", "QLSTM", "QGRU", "QBidirectional"),
)
# Classes whose whole purpose is to run something else.
_RUNNERS = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "TensorFlowOpLayer")
_ARITHMETIC = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal|image|__operators__|quantization)\.\w+|abs|cast|clip_by_value|concat|convert_to_tensor|einsum"
    r"|expand_dims|fill|gather(_nd)?|identity|norm|ones(_like)?|pad|range|repeat|reshape|reverse|roll|shape|slice|split|squeeze|stack"
    r"|stop_gradient|strided_slice|tensordot|tile|transpose|unstack|where|zeros(_like)?|broadcast_to|one_hot)"
)
_PLAIN_GRAPH_OPS = re.compile(
    r"Add(V2)?|Sub|Mul|RealDiv|Relu6?|Sigmoid|Tanh|Softmax|Mean|Sum|Max|Reshape|Transpose|ConcatV2|Pad|Squeeze|ExpandDims|StridedSlice|Cast"
)


def parse_config(text: str | bytes, path: Path) -> dict[str, Any]:
    if len(text) > limits.CONFIG_BYTES:
        raise ModelError(f"{path}: the model's description is over the limit of {limits.CONFIG_BYTES >> 20} MiB")
    try:
        config = json.loads(text)
    except RecursionError as error:
        raise ModelError(f"{path}: the model nests deeper than the limit of {limits.CONFIG_DEPTH} levels") from error
    except ValueError as error:
        raise ModelError(f"{path}: the model's description is damaged") from error
    if not isinstance(config, dict) or "class_name" not in config:
        raise ModelError(f"{path}: the model's description is damaged")
    # Nothing is compiled, so what it names is never looked up.
    config.pop("compile_config", None)
    return config


def objects_in(config: Any, path: Path) -> list[dict[str, Any]]:
    """Every serialized object, however deep."""

    def walk(value: Any, depth: int) -> Iterator[dict[str, Any]]:
        if depth > limits.CONFIG_DEPTH:
            raise ModelError(f"{path}: the model nests deeper than the limit of {limits.CONFIG_DEPTH} levels")
        if isinstance(value, dict) and "class_name" in value:
            yield value
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from walk(part, depth + 1)

    objects = list(walk(config, 0))
    if sum("inbound_nodes" in entry or "build_config" in entry for entry in objects) > limits.NODES:
        raise ModelError(f"{path}: has more than the limit of {limits.NODES:,} layers")
    return objects


def refuse_code(objects: list[dict[str, Any]], path: Path) -> None:
    for entry in objects:
        if what := _code_in(entry):
            raise untrusted(path, what)


def outside_qkeras(objects: list[dict[str, Any]], path: Path) -> list[dict[str, Any]]:
    """Without QKeras's layers and their quantizers, initializers and constraints, which are never given to Keras."""
    layers = [entry for entry in objects if is_qkeras_layer(entry)]
    held = {id(inner) for layer in layers for inner in objects_in(_own_settings(layer), path)}
    return [entry for entry in objects if id(entry) not in held and not is_qkeras_layer(entry)]


def _own_settings(layer: dict[str, Any]) -> list[Any]:
    config = layer.get("config")
    suffixes = ("_quantizer", "_initializer", "_constraint", "_regularizer", "activation", "layer")
    return [value for key, value in config.items() if key.endswith(suffixes)] if isinstance(config, dict) else []


def is_qkeras_layer(entry: dict[str, Any]) -> bool:
    """One of QKeras's, or a plain Activation that holds one of its quantizers."""
    kind, config = str(entry["class_name"]).removeprefix("qkeras>"), entry.get("config")
    if kind == "Activation" and isinstance(config, dict) and isinstance(activation := config.get("activation"), dict):
        return str(activation.get("module")).startswith("qkeras.") or "quantized_" in str(activation.get("class_name"))
    return kind in _QKERAS_LAYERS


def untrusted(path: Path, what: str) -> UntrustedCodeError:
    return UntrustedCodeError(
        f"{path}: {what}, and opening it would run code; "
        "export the model as a SavedModel or .tflite or, if you trust the file, allow its code"
    )


def _is_own(module: str, kind: str) -> bool:
    if kind in APPLICATION_LAYERS:
        return bool(re.fullmatch(rf"(tf_)?keras(\.src)?\.applications\.{APPLICATION_LAYERS[kind]}", module))
    return bool(_OWN_MODULES.fullmatch(module))


def _code_in(entry: dict[str, Any]) -> str:
    """What in one serialized object would run code; "" if nothing would."""
    kind, config = str(entry["class_name"]), entry.get("config")
    settings = config if isinstance(config, dict) else {}
    if kind == "TensorFlowOpLayer" and isinstance(definition := settings.get("node_def"), dict):
        operation = str(definition.get("op"))
        return "" if _PLAIN_GRAPH_OPS.fullmatch(operation) else f"it uses the operation {operation}"
    if kind in _RUNNERS:
        return f"it has the {'Lambda' if kind == '__lambda__' else kind} layer '{settings.get('name', '')}'"
    if kind in ("TFOpLambda", "SlicingOpLambda") and not _ARITHMETIC.fullmatch(str(settings.get("function"))):
        return f"it calls tf.{settings.get('function')}"
    if kind == "InstanceMethod":
        return f"it calls the method {settings.get('method_name')}"
    module = entry.get("module")
    if module is None or _is_own(str(module), kind):
        return ""
    # Keras 3 files name its registered functions under "builtins", beside Python's real ones.
    if module == "builtins" and kind == "function" and str(config).isidentifier() and config not in dir(builtins):
        return ""
    return f"it has the custom {config if kind == 'function' else kind} from the module {module}"
