"""SavedModel folders. One that Keras 2 wrote opens by its layers, and any other by its signatures."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import saved_model_pb2

from qtquant.errors import ModelError, RunError
from qtquant.findings import Code, Finding
from qtquant.formats import limits
from qtquant.graph import Model
from qtquant.importers.base import Framework, Imported, Importer, ImportOptions
from qtquant.importers.check import check_import
from qtquant.importers.keras.calling import keras_framework
from qtquant.importers.keras.layers import import_layers
from qtquant.importers.keras.loading import legacy_scope, quantization_scope
from qtquant.importers.keras.safety import objects_in, refuse_code, untrusted
from qtquant.importers.tf.augmentation import without_augmentation
from qtquant.importers.tf.converter import run_converter
from qtquant.importers.tf.errors import explaining
from qtquant.importers.tf.framework import Call, TensorFlowFramework
from qtquant.importers.tf.precision import NARROW, computes_in
from qtquant.importers.tf.replay import all_nodes, writes
from qtquant.importers.tf.tracing import Traced, finished, trace, with_shapes
from qtquant.wording import listed, size_text

_log = logging.getLogger(__name__)

_FORMAT = "SavedModel"
_DEFAULT_KEY = "serving_default"
# Operations that reach files, the network or Python. Saving and restoring variables is in every SavedModel.
_REACHING = ("PyFunc", "File", "Print", "Reader", "Dataset", "Rpc", "Debug", "Summary", "Send", "SaveSlices")


def _load(path: Path, options: ImportOptions) -> Imported:
    stored = _read(path, options)
    try:
        with explaining(path):
            if imported := _by_layers(path, stored, options):
                return imported
    except (ModelError, RunError) as error:
        # Its signatures serve when its layers do not load, would run code, or do less than the signature does.
        _log.info("Opening by signatures: %s", error)
    with explaining(path):
        loaded = tf.saved_model.load(str(path))
        traced = _by_signatures(path, loaded, options)
    framework = _signatures(loaded, stored, traced.model)
    return Imported(traced.model, _FORMAT, framework=framework, findings=traced.findings)


def _open_framework(path: Path, options: ImportOptions, model: Model) -> Framework:
    stored = _read(path, options)
    with explaining(path):
        if _signature_keys(stored):
            return _signatures(tf.saved_model.load(str(path)), stored, model)
        return keras_framework(_load_layers(path, stored, options), model)


def _read(path: Path, options: ImportOptions) -> Any:
    """Its first meta graph."""
    if sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) > limits.UNPACKED_BYTES:
        raise ModelError(f"{path}: is larger than the limit of {size_text(limits.UNPACKED_BYTES)}")
    try:
        stored = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    except (DecodeError, IndexError) as error:
        raise ModelError(f"{path}: its saved_model.pb is truncated or damaged") from error
    if not options.allow_code:
        _refuse_effects(stored, path)
    return stored


def _refuse_effects(stored: Any, path: Path) -> None:
    for op in sorted({node.op for node in all_nodes(stored.graph_def)} - {"ShardedFilename"}):
        if not op.startswith("__") and any(part in op for part in _REACHING):
            raise untrusted(path, f"it uses the operation {op}")


def _keras_metadata(path: Path, stored: Any) -> list[str]:
    if (file := path / "keras_metadata.pb").is_file():
        from tf_keras.protobuf import saved_metadata_pb2

        return [node.metadata for node in saved_metadata_pb2.SavedMetadata.FromString(file.read_bytes()).nodes]
    return [node.user_object.metadata for node in stored.object_graph_def.nodes if node.user_object.metadata]


def _signature_keys(stored: Any) -> list[str]:
    return [key for key in stored.signature_def if not key.startswith("__")]


def _load_layers(path: Path, stored: Any, options: ImportOptions) -> Any:
    objects = objects_in(list(map(json.loads, _keras_metadata(path, stored))), path)
    if not options.allow_code:
        refuse_code(objects, path)
    import tf_keras

    with legacy_scope(allow_code=options.allow_code), quantization_scope(objects):
        return tf_keras.models.load_model(path, compile=False)


def _by_layers(path: Path, stored: Any, options: ImportOptions) -> Imported | None:
    keys = _signature_keys(stored)
    if not _keras_metadata(path, stored) or keys not in ([], [_DEFAULT_KEY]):
        return None
    traced = import_layers(_load_layers(path, stored, options), options)
    if keys:
        served, ours = stored.signature_def[_DEFAULT_KEY], traced.model.signatures[0]
        if (set(served.inputs), set(served.outputs)) != (set(ours.inputs), set(ours.outputs)):
            return None
    framework = _open_framework(path, options, traced.model)
    # A signature of the author's own may do more than call the model.
    check_import(traced.model, framework, path)
    return Imported(traced.model, _FORMAT, framework=framework, findings=traced.findings)


def _by_signatures(path: Path, loaded: Any, options: ImportOptions) -> Traced:
    keys = sorted(loaded.signatures)
    # Keras 3 exports one function under two keys.
    if {_DEFAULT_KEY, "serve"} <= set(keys) and _wrap_one_function(loaded, _DEFAULT_KEY, "serve"):
        keys.remove("serve")
    if not keys:
        raise ModelError(f"{path}: has no signature to call; save it with one, or with model.export()")
    if len(keys) > 1:
        return Traced(run_converter(lambda: tf.lite.TFLiteConverter.from_saved_model(str(path), signature_keys=keys)))
    function = loaded.signatures[keys[0]]
    specs = with_shapes(dict(sorted(function.structured_input_signature[1].items())), options.shapes)
    outputs = sorted(function.structured_outputs)
    # Tracing it afresh freezes the variables, which the converter leaves unset in a Keras 3 model and reads as NaN.
    call, left_out = _signature_call(loaded, keys[0], list(specs), outputs)
    traced = trace(call, specs)
    if left_out:
        text = (
            f"{listed(left_out, 4)}: exported to change images at random, as in training; "
            "left out, as in Keras's inference, and the figures are against the model without that"
        )
        traced = replace(traced, findings=(*traced.findings, Finding(Code.SOURCE_NOT_RUN, text)))
    model = finished(traced.model, list(specs), dict(zip(outputs, traced.model.main.outputs, strict=True)))
    return replace(traced, model=replace(model, signatures=(replace(model.signatures[0], key=keys[0]),)))


def _wrap_one_function(loaded: Any, key: str, other_key: str) -> bool:
    def called_by(signature: Any) -> set[str]:
        return {node.attr["f"].func.name for node in signature.graph.as_graph_def().node if "f" in node.attr}

    called = called_by(loaded.signatures[key])
    return bool(called) and called == called_by(loaded.signatures[other_key])


def _signatures(loaded: Any, stored: Any, model: Model) -> Framework:
    calls = {}
    for signature in model.signatures:
        inputs = sorted(signature.inputs, key=signature.inputs.__getitem__)
        outputs = sorted(signature.outputs, key=signature.outputs.__getitem__)
        calls[signature.graph], _ = _signature_call(loaded, signature.key, inputs, outputs)
    return TensorFlowFramework(model, calls, is_narrow=computes_in(stored.graph_def, NARROW))


def _signature_call(loaded: Any, key: str, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Call, list[str]]:
    """The signature as a function of flat tensors, and the names of the augmentation layers that it leaves out.

    The function holds on to `loaded`, whose variables would otherwise be freed.
    """
    stored = loaded.signatures[key].structured_input_signature[1]
    specs = [tf.TensorSpec(stored[name].shape, stored[name].dtype, f"input_{at}") for at, name in enumerate(inputs)]

    def whole(*values: Any) -> list[Any]:
        results = loaded.signatures[key](**dict(zip(inputs, values, strict=True)))
        return [results[name] for name in outputs]

    reduced, left_out = None, list[str]()
    if any(map(writes, all_nodes(loaded.signatures[key].graph.as_graph_def()))):
        reduced, left_out = without_augmentation(
            tf.function(whole, autograph=False).get_concrete_function(*specs), specs
        )

    def call(*values: Any) -> Sequence[Any]:
        # The import takes float32 for any floats.
        typed = [tf.cast(value, spec.dtype) for value, spec in zip(values, specs, strict=True)]
        results: Sequence[Any] = reduced(*typed) if reduced else whole(*typed)
        return results

    return call, left_out


IMPORTER = Importer(_load, _open_framework)
