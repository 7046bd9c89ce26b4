"""Keras's recurrent layers, in forms that can be quantized. The converter would write them as loops.

A plain LSTM becomes TFLite's fused operator, and any other layer is unrolled. Where the converter has no way to write
what we want, it is given a cheap stand-in of the right shape, whose place our own nodes then take.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

from qtquant.findings import Code, Finding, Remedy, Severity
from qtquant.formats import limits
from qtquant.graph import Activation, DType, Editor, Node, Op, Tensor, lstm
from qtquant.graph.names import Names
from qtquant.graph.state import made_stateful, variable_handle
from qtquant.importers.base import ImportOptions
from qtquant.importers.keras.recorder import Recorder
from qtquant.importers.tf.tracing import Traced, has_open_batch, with_fixed_batch

_BATCH_OF_ONE = Finding(
    Code.FIXED_BATCH,
    "the batch size is fixed at 1, which is the size of the fused LSTM's state",
    remedies=(Remedy("Unroll it instead", {"quantize.unroll": True}),),
    severity=Severity.NOTE,
)


class RecurrentLayers:
    """Changes the model's recurrent layers for the import. `specs` are then the inputs to trace it with."""

    def __init__(self, source: Any, specs: Mapping[str, Any], recorder: Recorder, options: ImportOptions) -> None:
        self._recorder = recorder
        self._stand_ins = count(1)
        self._variable_names = Names()
        self._variable_shapes: dict[str, tuple[int, ...]] = {}
        layers = _recurrent_layers(source)
        self._is_stateful = any(layer.stateful for layer in layers)
        # The fused operator takes no mask.
        may_fuse = not options.unroll and not _makes_masks(source)
        fused = [layer for layer in layers if may_fuse and _is_plain_lstm(layer)]
        self._fixes_batch = bool(fused) and any(map(has_open_batch, specs.values()))
        self.specs = {name: with_fixed_batch(spec) for name, spec in specs.items()} if fused else specs
        self._has_fixed_sizes = not any(None in spec.shape[1:] for spec in specs.values())
        for layer in layers:
            call = partial(self._call_unrolled, layer, partial(_call_forwards, layer, layer.call))
            if layer.stateful:
                call = partial(self._call_with_variables, layer, call, _title(layer, source))
            if layer in fused:
                call = partial(self._call_fused, layer, call, _title(layer, source))
            _replace_call(layer, call)

    def finished(self, traced: Traced) -> Traced:
        # A trace that was given up has claimed names too.
        used = {node.options["shared_name"].decode() for node in traced.model.main.nodes if node.op is Op.VAR_HANDLE}
        shapes = {name: shape for name, shape in self._variable_shapes.items() if name in used}
        model = made_stateful(traced.model, shapes) if self._is_stateful else traced.model
        return Traced(model, (*traced.findings, _BATCH_OF_ONE) if self._fixes_batch else traced.findings)

    def _stand_in(self, values: Any, width: int) -> Any:
        """A tensor like `values` whose last axis is `width` long. Each differs, or the converter would merge them."""
        return tf.sin(values[..., :1] * np.linspace(2, 2 + next(self._stand_ins), width + 1, dtype=np.float32)[1:])

    def _call_unrolled(self, layer: Any, call: Callable[..., Any], sequences: Any, **given: Any) -> Any:
        """A loop cannot be quantized, and its steps written out can. A layer with too many stays a loop."""
        time_axis = 0 if getattr(layer, "time_major", False) else 1
        steps = tf.nest.flatten(sequences)[0].shape[time_axis]
        # An open batch can hide the number of steps. Keras then refuses to unroll, and the next trace fixes the batch.
        can_unroll = self._has_fixed_sizes if steps is None else steps <= limits.UNROLLED_STEPS
        if not can_unroll:
            return call(sequences, **given)
        # tf_keras would otherwise trace a function that the converter turns into one stateful operator.
        layer._could_use_gpu_kernel = False
        was_unrolled, layer.unroll = layer.unroll, True
        try:
            return call(sequences, **given)
        finally:
            layer.unroll = was_unrolled

    def _call_fused(self, layer: Any, otherwise: Callable[..., Any], title: str, sequences: Any, **given: Any) -> Any:
        is_plain = tf.is_tensor(sequences) and given.get("initial_state") is None and given.get("mask") is None
        if not is_plain or sequences.shape[0] is None or sequences.dtype != tf.float32:
            return otherwise(sequences, **given)
        if layer.go_backwards:
            sequences = tf.reverse(sequences, [1])
        outputs = self._stand_in(sequences, layer.units)
        self._recorder.record(title, outputs, sequences, partial(_add_lstm, layer))
        return outputs if layer.return_sequences else outputs[:, -1]

    def _call_with_variables(
        self, layer: Any, call: Callable[..., Any], title: str, sequences: Any, **given: Any
    ) -> Any:
        """Its state is read from resource variables before the steps, and assigned to them after."""
        variables, states = [], []
        first_value = tf.reshape(sequences, (sequences.shape[0], -1))[:, :1]
        for state in tf.nest.flatten(layer.states):
            variables.append(self._variable_names.claim(f"{layer.name}/state"))
            self._variable_shapes[variables[-1]] = tuple(state.shape)
            states.append(tf.reshape(self._stand_in(first_value, int(np.prod(state.shape[1:]))), state.shape))
            self._recorder.record(variables[-1], states[-1], sequences, partial(_add_read, variables[-1]))
        returns_state, layer.stateful, layer.return_state = layer.return_state, False, True
        try:
            outputs, *new_states = call(sequences, **given | {"initial_state": states})
        finally:
            layer.stateful, layer.return_state = True, returns_state
        for variable, state in zip(variables, tf.nest.flatten(new_states), strict=True):
            self._recorder.record(title, self._stand_in(state, 1), state, partial(_add_assignment, variable))
        return [outputs, *new_states] if returns_state else outputs


def reset_state(model: Any) -> None:
    for layer in _recurrent_layers(model):
        if layer.stateful:
            layer.reset_states()


def _recurrent_layers(model: Any) -> list[Any]:
    return [layer for layer in model._flatten_layers() if hasattr(layer, "unroll")]


def _title(layer: Any, model: Any) -> str:
    """The name that the author gave it, which for one half of a Bidirectional is the whole's."""
    for other in model._flatten_layers():
        if any(getattr(other, half, None) is layer for half in ("forward_layer", "backward_layer")):
            return str(other.name)
    return str(layer.name)


def _replace_call(layer: Any, call: Callable[..., Any]) -> None:
    def by_keywords(sequences: Any, **given: Any) -> Any:
        return call(sequences, **given)

    object.__setattr__(layer, "call", by_keywords)


def _makes_masks(model: Any) -> bool:
    return any(getattr(layer, "mask_zero", False) or hasattr(layer, "mask_value") for layer in model._flatten_layers())


def _is_plain_lstm(layer: Any) -> bool:
    if type(layer).__name__ != "LSTM" or layer.return_state or getattr(layer, "time_major", False):
        return False
    return (layer.activation.__name__, layer.recurrent_activation.__name__) == ("tanh", "sigmoid")


def _call_forwards(layer: Any, call: Callable[..., Any], sequences: Any, **given: Any) -> Any:
    """Unrolled and going backwards, Keras zeroes the outputs by a mask that it has not reversed."""
    masks = [mask for mask in tf.nest.flatten(given.get("mask")) if mask is not None]
    if not (layer.go_backwards and layer.unroll and masks and tf.is_tensor(sequences)):
        return call(sequences, **given)
    layer.go_backwards = False
    try:
        backwards = tf.reverse(tf.cast(masks[0], tf.int32), [1]) > 0
        return call(tf.reverse(sequences, [1]), **given | {"mask": backwards})
    finally:
        layer.go_backwards = True


def _add_lstm(layer: Any, editor: Editor, name: str, source: str, result: str) -> None:
    cell, units = layer.cell, layer.units
    inputs = [source, *[""] * (lstm.INPUT_COUNT - 1)]
    bias = np.array(cell.bias, np.float32) if layer.use_bias else np.zeros(4 * units, np.float32)
    # Keras has the gates side by side, in TFLite's order.
    for places, values in (
        (lstm.KERNELS, np.array(cell.kernel, np.float32).T),
        (lstm.RECURRENT_KERNELS, np.array(cell.recurrent_kernel, np.float32).T),
        (lstm.BIASES, bias),
    ):
        for index, gate in zip(places, np.split(values, 4), strict=True):
            inputs[index] = editor.add_constant(f"{name}/gate", gate)
    state = Tensor(name, DType.FLOAT32, (editor.tensors[source].shape[0], units), variable=True)
    inputs[lstm.HIDDEN_STATE] = editor.add_tensor(replace(state, name=f"{name}/hidden"))
    inputs[lstm.CELL_STATE] = editor.add_tensor(replace(state, name=f"{name}/cell"))
    node = Node(name, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, tuple(inputs), (result,), {"time_major": False})
    node = node.with_activation(Activation.TANH)
    editor.add_node(node if layer.stateful else node.with_options(**{lstm.RESETS: True}))


def _add_read(variable: str, editor: Editor, name: str, source: str, result: str) -> None:
    editor.add_node(Node(name, Op.READ_VARIABLE, (variable_handle(editor, variable),), (result,)))


def _add_assignment(variable: str, editor: Editor, name: str, source: str, result: str) -> None:
    editor.add_node(Node(f"{variable}/assign", Op.ASSIGN_VARIABLE, (variable_handle(editor, variable), source), ()))
    # Nothing reads the stand-in's result, but it needs a writer until the taps are gone.
    editor.add_node(Node(f"{variable}/unused", Op.SIN, (source,), (result,)))
