"""A source that runs in TensorFlow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.backends.lanes import Stacks
from qtquant.graph import Model
from qtquant.importers.tf.errors import running
from qtquant.importers.tf.precision import as_float32
from qtquant.importers.tf.replay import captures, data_inputs, inlined, needed_nodes, replayed
from qtquant.numerics.arrays import Array

# Takes a tensor for each input of one graph of the import, and returns one for each output.
Call = Callable[..., Sequence[Any]]


class TensorFlowFramework:
    def __init__(
        self,
        model: Model,
        calls: Mapping[int, Call],
        *,
        is_narrow: bool = False,
        reset: Callable[[], None] = lambda: None,
    ) -> None:
        """`model` is the import, and `calls` has a function for each of its entry graphs. `reset` clears any state."""
        self.is_narrow = is_narrow
        self._model = model
        self._reset = reset
        self._calls = calls
        # Traced at each sample's own shape, a function does what the eager model does, many times faster.
        self._functions = {graph: tf.function(call, autograph=False) for graph, call in calls.items()}

    def run(self, inputs: Sequence[Array], graph: int) -> list[Array]:
        count = len(inputs[0])
        stacks = Stacks(self._model.graphs[graph].outputs, count)
        self._reset()
        # One sample a call, as on a device: a model need not treat the rows of a batch apart.
        for index in range(count):
            with running():
                sample = self._as_tensors([values[index] for values in inputs], graph)
                results = [np.asarray(as_float32(result)) for result in self._functions[graph](*sample)]
            stacks.put(index, results)
        return stacks.arrays

    def logits(self, inputs: Sequence[Array], graph: int, output: int) -> Array | None:
        """For one sample, what goes into the softmax or sigmoid that makes that output; None if neither does."""
        self._reset()
        with running():
            sample = self._as_tensors(inputs, graph)
            specs = [tf.TensorSpec(value.shape, value.dtype, f"input_{index}") for index, value in enumerate(sample)]
            function = tf.function(lambda *values: self._calls[graph](*values), autograph=False)
            concrete = function.get_concrete_function(*specs)
            definition, name = inlined(concrete), concrete.outputs[output].op.name
            nodes = needed_nodes(definition, [name])
            while nodes[name].op in ("Identity", "Cast", "Reshape", "Squeeze"):
                name = data_inputs(nodes[name])[0][0]
            if nodes[name].op not in ("Softmax", "Sigmoid"):
                return None
            source, index = data_inputs(nodes[name])[0]
            if index:
                return None
            return np.asarray(as_float32(replayed(definition, specs, captures(concrete), [source])(*sample)[0]))

    def _as_tensors(self, sample: Sequence[Array], graph: int) -> list[Any]:
        imported = self._model.graphs[graph]
        dtypes = [imported.tensors[name].dtype.numpy for name in imported.inputs]
        return [tf.constant(values, dtype) for values, dtype in zip(sample, dtypes, strict=True)]
