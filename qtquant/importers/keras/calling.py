"""Calling a Keras model with flat lists of tensors, whatever structure its inputs and outputs have."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from qtquant.graph import Model
from qtquant.graph.names import Names
from qtquant.importers.keras.recurrent import reset_state
from qtquant.importers.tf.errors import Unsupported
from qtquant.importers.tf.framework import TensorFlowFramework


def keras_framework(untouched: Any, model: Model) -> TensorFlowFramework:
    """`untouched` is a Keras model that no import has changed, and `model` the import of another copy of it."""
    narrow = any("float16" in (layer.dtype_policy.compute_dtype or "") for layer in untouched._flatten_layers())
    return TensorFlowFramework(
        model, {0: partial(call_flat, untouched)}, is_narrow=narrow, reset=partial(reset_state, untouched)
    )


def call_flat(source: Any, *inputs: Any) -> list[Any]:
    results, structure = source(_structured(source, inputs), training=False), _structure(source, "outputs")
    if isinstance(structure, Mapping):
        results = [results[key] for key in structure]
    return list(tf.nest.flatten(results))


def input_specs(source: Any) -> dict[str, Any]:
    if not getattr(source, "inputs", None):
        raise Unsupported("has no Input, so the shapes of its inputs are unknown; give it one, or use model.export()")
    names = Names()
    return {
        names.claim(_layer_of(tensor).name): tf.TensorSpec(list(tensor.shape), tensor.dtype) for tensor in source.inputs
    }


def output_names(source: Any, count: int) -> list[str]:
    structure = _structure(source, "outputs")
    wanted = list(structure) if isinstance(structure, Mapping) else [_layer_of(end).name for end in source.outputs]
    if len(wanted) != count:
        wanted = ["output"] * count
    names = Names()
    return [names.claim(str(name)) for name in wanted]


def _layer_of(tensor: Any) -> Any:
    return tensor._keras_history[0]


def _structure(source: Any, side: str) -> Any:
    """How the author nested the "inputs" or "outputs". Keras 3 and Keras 2 keep that under different names."""
    functional = getattr(source, "_functional", None) or source
    return getattr(functional, f"_{side}_struct", getattr(functional, f"_nested_{side}", None))


def _structured(source: Any, inputs: Sequence[Any]) -> Any:
    structure = _structure(source, "inputs")
    if not tf.nest.is_nested(structure) or (len(inputs) == 1 and not isinstance(structure, Mapping)):
        return inputs[0] if len(inputs) == 1 else list(inputs)
    by_identity = {id(symbol): value for symbol, value in zip(source.inputs, inputs, strict=True)}
    return tf.nest.map_structure(lambda symbol: by_identity[id(symbol)], structure)
