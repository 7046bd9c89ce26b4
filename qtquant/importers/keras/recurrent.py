"""Keras's recurrent layers, in forms that can be quantized. The converter would write them as loops."""

from collections.abc import Mapping
from typing import Any

from qtquant.formats import limits
from qtquant.importers.base import ImportOptions
from qtquant.importers.keras.recorder import Recorder
from qtquant.importers.tf.tracing import Traced


class RecurrentLayers:
    """Changes the model's recurrent layers for the import. `specs` are then the inputs to trace it with."""

    def __init__(self, source: Any, specs: Mapping[str, Any], recorder: Recorder, options: ImportOptions) -> None:
        self.specs = specs
        _refuse_stateful(source)
        if 0 < _known_length(specs) <= limits.UNROLLED_STEPS:
            _unroll(source)

    def finished(self, traced: Traced) -> Traced:
        return traced


def reset_state(model: Any) -> None:
    for layer in _recurrent_layers(model):
        if getattr(layer, "stateful", False):
            layer.reset_states()


def _known_length(specs: Mapping[str, Any]) -> int:
    """The most time steps that an input has; 0 if any size beyond the batch is open."""
    if any(None in spec.shape[1:] for spec in specs.values()):
        return 0
    return max((spec.shape[1] for spec in specs.values() if len(spec.shape) > 1), default=0)


def _recurrent_layers(model: Any) -> list[Any]:
    return [layer for layer in model._flatten_layers() if hasattr(layer, "unroll")]


def _refuse_stateful(model: Any) -> None:
    for layer in _recurrent_layers(model):
        if getattr(layer, "stateful", False):
            raise ValueError(f"the layer '{layer.name}' is stateful; pass its state in and out as tensors")


def _unroll(model: Any) -> None:
    """A loop cannot be quantized, and its steps written out can."""
    for layer in _recurrent_layers(model):
        layer.unroll = True
        # tf_keras would otherwise trace a function that the converter turns into one stateful operator.
        layer._could_use_gpu_kernel = False
