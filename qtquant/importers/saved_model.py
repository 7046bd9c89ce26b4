"""SavedModel folders. One that Keras 2 wrote opens by its layers, and any other by its signatures."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import saved_model_pb2

from qtquant.errors import ModelError
from qtquant.formats import limits
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Model
from qtquant.importers.keras_files import explaining, legacy_scope, quantization_scope
from qtquant.importers.keras_model import import_keras_model
from qtquant.importers.safety import objects_in, refuse_code, untrusted
from qtquant.importers.tracing import check_against, finished, trace, with_shapes
from qtquant.wording import size_text

# Operations that reach files, the network or Python. Saving and restoring variables is in every SavedModel.
_REACHING = ("PyFunc", "File", "Print", "Reader", "Dataset", "Rpc", "Debug", "Summary", "Send", "SaveSlices")


def import_saved_model(path: Path, allow_code: bool, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    stored = _read(path)
    if not allow_code:
        _refuse_effects(stored, path)
    with explaining(path):
        # Its signatures serve when its layers do not load, or would run code.
        with contextlib.suppress(Exception):
            if model := _by_layers(path, stored, allow_code, shapes):
                return replace(model, format="SavedModel")
        return replace(_by_signatures(path, shapes), format="SavedModel")


def _read(path: Path) -> Any:
    if sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) > limits.UNPACKED_BYTES:
        raise ModelError(f"{path}: is larger than the limit of {size_text(limits.UNPACKED_BYTES)}")
    try:
        return saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    except (DecodeError, IndexError) as error:
        raise ModelError(f"{path}: its saved_model.pb is truncated or damaged") from error


def _refuse_effects(stored: Any, path: Path) -> None:
    nodes = [
        *stored.graph_def.node,
        *(node for function in stored.graph_def.library.function for node in function.node_def),
    ]
    for op in {node.op for node in nodes} - {"ShardedFilename"}:
        if not op.startswith("__") and any(part in op for part in _REACHING):
            raise untrusted(path, f"it uses the operation {op}")


def _keras_metadata(path: Path, stored: Any) -> list[str]:
    if (file := path / "keras_metadata.pb").is_file():
        from tf_keras.protobuf import saved_metadata_pb2

        return [node.metadata for node in saved_metadata_pb2.SavedMetadata.FromString(file.read_bytes()).nodes]
    return [node.user_object.metadata for node in stored.object_graph_def.nodes if node.user_object.metadata]


def _by_layers(path: Path, stored: Any, allow_code: bool, shapes: Mapping[str, tuple[int, ...]]) -> Model | None:
    signatures = [key for key in stored.signature_def if not key.startswith("__")]
    metadata = _keras_metadata(path, stored)
    if not metadata or signatures not in ([], ["serving_default"]):
        return None
    objects = objects_in(list(map(json.loads, metadata)), path)
    if not allow_code:
        refuse_code(objects, path)
    import tf_keras

    with legacy_scope(allow_code), quantization_scope(objects):
        source = tf_keras.models.load_model(path, compile=False)
    model = import_keras_model(source, path, shapes)
    # A signature of the author's own may do more than call the model.
    if signatures:
        served = stored.signature_def["serving_default"]
        if (set(served.inputs), set(served.outputs)) != (
            set(model.signatures[0].inputs),
            set(model.signatures[0].outputs),
        ):
            return None
        function, names = tf.saved_model.load(str(path)).signatures["serving_default"], model.signatures[0]
        check_against(model, lambda *inputs: _call(function, list(names.inputs), inputs, list(names.outputs)), path)
    return model


def _call(function: Any, names: list[str], inputs: tuple[Any, ...], outputs: list[str]) -> list[Any]:
    results = function(**dict(zip(names, inputs, strict=True)))
    return [results[name] for name in outputs]


def _by_signatures(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    loaded = tf.saved_model.load(str(path))
    # Keras 3 exports one function under two keys.
    keys = sorted(set(loaded.signatures) - ({"serve"} if "serving_default" in loaded.signatures else set()))
    if not keys:
        raise ModelError(f"{path}: has no signature to call; save it with one, or with model.export()")
    if len(keys) > 1:
        return _with_several(path, loaded, keys)
    function = loaded.signatures[keys[0]]
    specs = with_shapes(dict(sorted(function.structured_input_signature[1].items())), shapes)
    outputs = sorted(function.structured_outputs)

    def call(*inputs: Any) -> list[Any]:
        return _call(function, list(specs), inputs, outputs)

    # Tracing it afresh freezes the variables, which the converter leaves unset in a Keras 3 model and reads as NaN.
    traced = trace(call, specs)
    model = finished(traced.model, traced.model.main, list(specs), dict(zip(outputs, traced.results, strict=True)))
    return check_against(replace(model, signatures=(replace(model.signatures[0], key=keys[0]),)), call, path)


def _with_several(path: Path, loaded: Any, keys: list[str]) -> Model:
    model = read_tflite(tf.lite.TFLiteConverter.from_saved_model(str(path), signature_keys=keys).convert())
    for signature in model.signatures:
        inputs, outputs = (sorted(side, key=side.__getitem__) for side in (signature.inputs, signature.outputs))
        alone = replace(model.with_graph(0, model.graphs[signature.graph]), signatures=(replace(signature, graph=0),))
        function = loaded.signatures[signature.key]
        check_against(
            alone, lambda *values, bound=(function, inputs, outputs): _call(bound[0], bound[1], values, bound[2]), path
        )
    return model
