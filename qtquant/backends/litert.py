"""A file's own bytes on stock LiteRT, as an application would run them."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qtquant.backends.interpreter import Kernels
from qtquant.backends.lanes import Lanes, Stacks
from qtquant.errors import RunError
from qtquant.formats.tflite import TfliteFile
from qtquant.graph.state import is_stateful
from qtquant.numerics.affine import QuantizationParameters, dequantize, quantize
from qtquant.numerics.arrays import Array

_TIMED_SECONDS = 0.15
_FEWEST_TIMED, _MOST_TIMED = 3, 200


class LiteRTRunner:
    """Types and scales come from the interpreter, so no figure rests on our reading of the file."""

    def __init__(self, file: TfliteFile, *, graph: int = 0, kernels: Kernels = "xnnpack") -> None:
        """A `graph` other than the first is called through its signature."""
        self._model, self._graph = file.model, graph
        self._lanes = Lanes(file.content, file.model.main, kernels, carries_state=is_stateful(file.model))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        count = len(inputs[0]) if inputs else 1
        stacks = Stacks(self._model.graphs[self._graph].outputs, count)
        if self._graph:
            details = self._call_signature(inputs, count, stacks)
        else:
            details = self._lanes.interpreter.outputs
            self._lanes.scan(self._stored(inputs), count, stacks.put)
        return list(map(_real, stacks.arrays, details))

    def run_stored(self, inputs: Sequence[Array]) -> list[Array]:
        """The first sample's inputs and then outputs, as the file stores them."""
        sample = self._first_sample(inputs)
        return [*sample, *self._lanes.interpreter.run(sample)]

    def _first_sample(self, inputs: Sequence[Array]) -> list[Array]:
        return [values[0, ...] for values in self._stored(inputs)]

    def _stored(self, inputs: Sequence[Array]) -> list[Array]:
        """Real values in the types and scales of the first graph's inputs."""
        return list(map(_stored, inputs, self._lanes.interpreter.inputs))

    def latency_ms(self, inputs: Sequence[Array]) -> float:
        """The best of many runs on the first sample, with one thread."""
        interpreter = self._lanes.interpreter
        sample = self._first_sample(inputs)
        interpreter.run(sample)
        seconds: list[float] = []
        while len(seconds) < _FEWEST_TIMED or (sum(seconds) < _TIMED_SECONDS and len(seconds) < _MOST_TIMED):
            interpreter.feed(sample)
            start = time.perf_counter()
            interpreter.invoke()
            seconds.append(time.perf_counter() - start)
        # Whatever else the computer does only ever adds time.
        return 1000 * min(seconds)

    def _call_signature(self, inputs: Sequence[Array], count: int, stacks: Stacks) -> list[dict[str, Any]]:
        """Fills the stacks, and returns the outputs' details."""
        graph = self._model.graphs[self._graph]
        signature = next(signature for signature in self._model.signatures if signature.graph == self._graph)
        names = sorted(signature.outputs, key=signature.outputs.__getitem__)
        if (len(signature.inputs), len(names)) != (len(graph.inputs), len(graph.outputs)):
            raise RunError(f"the signature '{signature.key}' does not name all its inputs and outputs")
        call = self._lanes.interpreter.signature(signature.key)
        feeds = {name: _stored(inputs[place], call.inputs[name]) for name, place in signature.inputs.items()}
        for index in range(count):
            results = call.run({name: values[index, ...] for name, values in feeds.items()})
            stacks.put(index, [results[name] for name in names])
        return [call.outputs[name] for name in names]


def _parameters(details: Mapping[str, Any]) -> QuantizationParameters | None:
    """For a batch of the tensor's values, which has one more leading axis."""
    found = details["quantization_parameters"]
    if np.dtype(details["dtype"]).kind not in "iu" or not found["scales"].any():
        return None
    return QuantizationParameters(found["scales"], found["zero_points"], found["quantized_dimension"] + 1)


def _stored(values: Array, details: Mapping[str, Any]) -> Array:
    if values.dtype.kind == "f" and (parameters := _parameters(details)):
        values = quantize(values, parameters, details["dtype"])
    return np.asarray(values, details["dtype"], order="C")


def _real(values: Array, details: Mapping[str, Any]) -> Array:
    parameters = _parameters(details)
    return np.asarray(dequantize(values, parameters)) if parameters else values
