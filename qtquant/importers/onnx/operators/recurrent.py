"""LSTM, GRU and RNN. A plain LSTM becomes TFLite's fused operator, and anything else is unrolled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qtquant.formats import limits
from qtquant.graph import Activation, DType, Op, lstm
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.layers import Dense, dense
from qtquant.importers.building.moving import Span, picked, sliced, split, stacked, unstacked
from qtquant.importers.building.sizes import Dim, common_size
from qtquant.importers.building.value import Operand, Value, as_value
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.operators.activations import softplus
from qtquant.importers.onnx.operators.arithmetic import clipped
from qtquant.numerics.arrays import Array

_Function = Callable[[Value], Value]
_FUNCTIONS: dict[str, _Function] = {
    "sigmoid": lambda value: value.apply(Op.LOGISTIC),
    "tanh": lambda value: value.apply(Op.TANH),
    "relu": lambda value: value.apply(Op.RELU),
    "softplus": softplus,
}
_USUAL_FUNCTIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
# Positions among the inputs.
_LENGTHS, _FIRST_STATE, _PEEPHOLES = 4, 5, 7
# ONNX's gates are input, output, forget and cell. This is where TFLite's lie among them.
_TFLITE_GATES = (0, 2, 3, 1)
_BATCH_MAJOR = (1, 0, 2)


@dataclass(frozen=True)
class _Direction:
    """One pass over the sequence. Each matrix and bias has its gates one below the other."""

    call: Call
    index: int
    is_backwards: bool
    kernel: Array
    recurrent_kernel: Array
    bias: Array
    recurrent_bias: Array
    function_names: Sequence[str]

    @property
    def units(self) -> int:
        return int(self.recurrent_kernel.shape[1])

    @property
    def row_groups(self) -> list[slice]:
        """The gates that are worked out together. A GRU's candidate waits for its reset gate."""
        return [slice(2 * self.units), slice(2 * self.units, None)] if self.call.op_type == "GRU" else [slice(None)]

    def function(self, position: int, *, clips: bool = True) -> _Function:
        if (name := self.function_names[position]) not in _FUNCTIONS:
            raise Unsupported(f"has the activation '{name}'")
        limit = self.call.get("clip")
        return lambda value: _FUNCTIONS[name](clipped(value, -limit, limit) if limit and clips else value)

    def first_state(self, position: int) -> Operand | None:
        """None where it is zero."""
        given = self.call.optional(_FIRST_STATE + position)
        if given is None or (given.is_zero if isinstance(given, Value) else not given.any()):
            return None
        if given.ndim != 3:
            raise Misfit("needs a state of 3 axes")
        axis = self.call.get("layout", 0)
        return picked(given, axis, self.index) if isinstance(given, Value) else given.take(self.index, axis)


_States = list[Value]
# From one step's shares of the input's products, and the states, to the new states. The hidden one comes first.
_Step = Callable[[Sequence[Value], _States], _States]


def _lstm_step(direction: _Direction) -> _Step:
    call = direction.call
    if call["input_forget"]:
        raise Unsupported("couples its input and forget gates")
    recurrent = Dense(call.builder, direction.recurrent_kernel, direction.recurrent_bias)
    gate, squash, squash_cell = direction.function(0), direction.function(1), direction.function(2, clips=False)
    has_peepholes = call.optional(_PEEPHOLES) is not None
    peepholes = np.split(call.constant(_PEEPHOLES)[direction.index], 3) if has_peepholes else []

    def peeping(value: Value, position: int, cell: Value) -> Value:
        return gate(value + cell * peepholes[position] if has_peepholes else value)

    def step(products: Sequence[Value], states: _States) -> _States:
        (product,), (hidden, cell) = products, states
        entry, output, forget, candidate = split(product + recurrent(hidden), 1, [direction.units] * 4)
        cell = peeping(forget, 2, cell) * cell + peeping(entry, 0, cell) * squash(candidate)
        return [peeping(output, 1, cell) * squash_cell(cell), cell]

    return step


def _gru_step(direction: _Direction) -> _Step:
    builder, units = direction.call.builder, direction.units
    gate, squash = direction.function(0), direction.function(1)
    for_gates, for_candidate = (
        Dense(builder, direction.recurrent_kernel[rows], direction.recurrent_bias[rows])
        for rows in direction.row_groups
    )

    def step(products: Sequence[Value], states: _States) -> _States:
        (gates, candidate), (hidden,) = products, states
        update, reset = split(gate(gates + for_gates(hidden)), 1, [units, units])
        if direction.call.get("linear_before_reset"):
            candidate = squash(candidate + reset * for_candidate(hidden))
        else:
            candidate = squash(candidate + for_candidate(reset * hidden))
        return [candidate + update * (hidden - candidate)]

    return step


def _rnn_step(direction: _Direction) -> _Step:
    recurrent = Dense(direction.call.builder, direction.recurrent_kernel, direction.recurrent_bias)
    return lambda products, states: [direction.function(0)(products[0] + recurrent(states[0]))]


def _recurrent(make_step: Callable[[_Direction], _Step], call: Call) -> tuple[Value, ...]:
    sequence, is_batch_major = call.value(), call.get("layout", 0)
    if sequence.ndim != 3:
        raise Misfit(f"needs a sequence of 3 axes, and gets {sequence.ndim}")
    if is_batch_major:
        sequence = sequence.transpose(_BATCH_MAJOR)
    _check_lengths(call, sequence.shape[0])
    passes = [
        _fused(direction, sequence) if _can_fuse(direction) else _unrolled(direction, sequence, make_step(direction))
        for direction in _directions(call)
    ]
    outputs, *states = zip(*passes, strict=True)
    results = [stacked(outputs, 1), *(stacked(state, 0) for state in states)]
    if is_batch_major:
        return results[0].transpose([2, 0, 1, 3]), *(state.transpose(_BATCH_MAJOR) for state in results[1:])
    return tuple(results)


def _check_lengths(call: Call, steps: Dim) -> None:
    lengths = call.optional(_LENGTHS)
    if lengths is not None and (isinstance(lengths, Value) or any(length != steps for length in lengths.flat)):
        raise Unsupported("takes sequences of unequal lengths; export the model without packing them")


def _directions(call: Call) -> list[_Direction]:
    kernels, recurrent_kernels = call.constant(1), call.constant(2)
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[call["direction"]]
    biases = np.zeros((len(kernels), 2 * kernels.shape[1])) if call.optional(3) is None else call.constant(3)
    usual = _USUAL_FUNCTIONS[call.op_type]
    names = [name.lower() for name in call.get("activations") or usual * 2]
    directions = []
    for index, is_backwards in enumerate(backwards):
        bias, recurrent_bias = np.split(biases[index], 2)
        own = names[index * len(usual) :][: len(usual)]
        matrices = kernels[index], recurrent_kernels[index]
        directions.append(_Direction(call, index, is_backwards, *matrices, bias, recurrent_bias, own))
    return directions


def _can_fuse(direction: _Direction) -> bool:
    """The fused operator neither takes its state nor gives its cell."""
    call = direction.call
    if call.op_type != "LSTM" or call.unroll or call.reads_output(2):
        return False
    extras = direction.first_state(0), direction.first_state(1), call.optional(_PEEPHOLES), call.get("clip")
    is_usual = direction.function_names == _USUAL_FUNCTIONS["LSTM"] and not call["input_forget"]
    return is_usual and all(extra is None for extra in extras)


def _fused(direction: _Direction, sequence: Value) -> list[Value]:
    """The outputs, and the last hidden state."""
    builder, (steps, batch, features) = sequence.builder, sequence.shape
    common_size([features, direction.kernel.shape[1]])

    def in_its_order(values: Value) -> Value:
        return sliced(values, {0: Span(int(steps) - 1, steps, -1)}) if direction.is_backwards else values

    inputs = [in_its_order(sequence).stored(_BATCH_MAJOR), *[""] * (lstm.INPUT_COUNT - 1)]
    for places, values in (
        (lstm.KERNELS, direction.kernel),
        (lstm.RECURRENT_KERNELS, direction.recurrent_kernel),
        (lstm.BIASES, direction.bias + direction.recurrent_bias),
    ):
        for place, gate in zip(places, _TFLITE_GATES, strict=True):
            inputs[place] = builder.constant(np.split(values, 4)[gate], "gate")
    for place, title in ((lstm.HIDDEN_STATE, "hidden"), (lstm.CELL_STATE, "cell")):
        name = f"{builder.layer.name}/{title}"
        inputs[place] = builder.add_tensor(name, (int(batch), direction.units), DType.FLOAT32, variable=True)
    options = {"time_major": False, "fused_activation_function": Activation.TANH.name, lstm.RESETS: True}
    result = builder.add(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, (batch, steps, direction.units), None, **options)
    outputs = Value.of(builder, result, _BATCH_MAJOR)
    return [in_its_order(outputs), picked(outputs, 0, -1)]


def _unrolled(direction: _Direction, sequence: Value, step: _Step) -> list[Value]:
    """The outputs, and the last states."""
    call, steps, batch = direction.call, int(sequence.shape[0]), sequence.shape[1]
    if steps > limits.UNROLLED_STEPS:
        raise Unsupported(f"has {steps:,} steps, and at most {limits.UNROLLED_STEPS} are unrolled")
    if steps > 1 and not (call.unroll and call.op_type == "LSTM"):
        call.unrolled[call.builder.layer.name] = steps
    products = [
        unstacked(dense(sequence, direction.kernel[rows], direction.bias[rows]), 0) for rows in direction.row_groups
    ]
    states = []
    for position in range(2 if call.op_type == "LSTM" else 1):
        given = direction.first_state(position)
        # One row of zeros serves a batch of any size.
        states.append(as_value(call.builder, np.zeros((1, direction.units), np.float32) if given is None else given))
        if given is not None:
            common_size([batch, given.shape[0]])
    outputs = {}
    for index in range(steps)[:: -1 if direction.is_backwards else 1]:
        states = step([group[index] for group in products], states)
        outputs[index] = states[0]
    return [stacked([outputs[index] for index in range(steps)], 0), *states]


TRANSLATORS: dict[str, Translator] = {
    "GRU": partial(_recurrent, _gru_step),
    "LSTM": partial(_recurrent, _lstm_step),
    "RNN": partial(_recurrent, _rnn_step),
}
