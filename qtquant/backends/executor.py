"""The one executor: any slice of a graph, run on LiteRT."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TypeAlias, TypeVar

import numpy as np

from qtquant.backends.interpreter import Interpreter, Kernels
from qtquant.errors import RunError
from qtquant.formats.tflite import write_tflite
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import stored_constant
from qtquant.graph.operators import CONTROL_FLOW, OPERATORS, STATEFUL, has_effects
from qtquant.numerics.affine import dequantize, quantize
from qtquant.numerics.arrays import Array

# Values by tensor name. Each array has one more leading axis than its tensor, which counts the samples.
Batch: TypeAlias = Mapping[str, Array]
T = TypeVar("T")

_MOST_LANES = min(os.cpu_count() or 1, 4)
_LANE_BYTES = 512 << 20
_SAMPLES_A_LANE = 4


class Slice:
    """The part of a graph that computes `outputs` from the graph's inputs, or from `known` tensors.

    Values go in and come out as real numbers, whatever type the tensors have.
    """

    def __init__(
        self,
        model: Model,
        outputs: Sequence[str] | None = None,
        *,
        graph: int = 0,
        known: Collection[str] = (),
        kernels: Kernels = "xnnpack",
    ) -> None:
        whole = model.graphs[graph]
        self.outputs = tuple(dict.fromkeys(whole.outputs if outputs is None else outputs))
        self._stateful = not known and keeps_state(whole)
        nodes = _with_effects(whole, self.outputs) if self._stateful else whole.upstream(self.outputs, known)
        made = {name for node in nodes for name in node.outputs}
        self._computed = tuple(name for name in self.outputs if name in made)
        part = whole.part(nodes, self._computed)
        self._tensors, self._fed, self._kernels = whole.tensors, part.inputs, kernels
        passed = (name for name in self.outputs if name not in made and not whole.tensors[name].is_constant)
        self.inputs = tuple(dict.fromkeys([*part.inputs, *passed]))
        # Loops and branches refer to their bodies by position.
        calls = any(node.op in CONTROL_FLOW or node.op not in OPERATORS for node in nodes)
        self._content = write_tflite(Model((part, *model.graphs[1:]) if calls else (part,)), False)
        self._interpreters = {0: Interpreter(self._content, kernels)} if self._computed else {}
        self._constants = {name: whole.tensors[name].array for name in self.outputs if whole.tensors[name].data}
        # Each lane has an interpreter, with its own copy of the weights and activations.
        footprint = sum(tensor.nbytes for tensor in part.tensors.values())
        self._lanes = int(np.clip(_LANE_BYTES // (footprint + 1), 1, _MOST_LANES))

    def run(self, batch: Batch, real: bool = True) -> dict[str, Array]:
        """Samples are independent: state is reset before each. Not `real`, values come out as they are stored."""
        count, stored = _count(batch), dict[str, Array]()
        lock = threading.Lock()

        def keep(index: int, values: Batch) -> None:
            for name, value in values.items():
                with lock:
                    if name not in stored:
                        stored[name] = np.empty((count, *value.shape), value.dtype)
                if stored[name].shape[1:] != value.shape:
                    raise RunError(f"the shape of '{name}' changes from sample to sample")
                stored[name][index] = value

        self.scan(batch, keep)
        return {name: to_real(stored[name], self._tensors[name]) if real else stored[name] for name in self.outputs}

    def scan(self, batch: Batch, visit: Callable[[int, Batch], T]) -> list[T]:
        """What `visit` makes of each sample's index and stored outputs. It runs in threads, and must keep no view."""
        count = _count(batch)
        feeds = {name: to_stored(batch[name], self._tensors[name]) for name in self.inputs}
        # Setting up a lane takes as long as a few samples do.
        lanes = min(self._lanes, max(count // _SAMPLES_A_LANE, len(self._interpreters), 1), count)

        def work(lane: int) -> list[T]:
            share = range(count * lane // lanes, count * (lane + 1) // lanes)
            return [visit(index, self._invoke(lane, feeds, index)) for index in share]

        shares = _threads().map(work, range(lanes)) if lanes > 1 else map(work, range(lanes))
        return [result for share in shares for result in share]

    def _invoke(self, lane: int, feeds: Batch, index: int) -> dict[str, Array]:
        values = {name: feeds[name][index, ...] for name in self.outputs if name in feeds} | self._constants
        if self._computed:
            # Nothing but a new interpreter resets resource variables.
            if self._stateful or lane not in self._interpreters:
                self._interpreters[lane] = Interpreter(self._content, self._kernels)
            interpreter = self._interpreters[lane]
            interpreter.feed([feeds[name][index, ...] for name in self._fed])
            interpreter.invoke()
            values |= {name: interpreter.peek(position) for position, name in enumerate(self._computed)}
        return values


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_LANES, "qtquant-lane")


def _count(batch: Batch) -> int:
    return len(next(iter(batch.values()))) if batch else 1


def keeps_state(graph: Graph) -> bool:
    """Whether the graph uses resource variables or tables, and so cannot be run in pieces."""
    return any(node.op in STATEFUL for node in graph.nodes)


def unrunnable_nodes(model: Model, graph: int = 0) -> tuple[Node, ...]:
    """The custom and unfamiliar operators that this computer's LiteRT has no kernel for."""
    whole = model.graphs[graph]
    verdicts: dict[str, bool] = {}
    for node in whole.nodes:
        if node.op not in OPERATORS and node.op not in STATEFUL and node.kind not in verdicts:
            varying = [name for name in node.inputs if not stored_constant(whole, name)]
            try:
                Slice(model, node.outputs, graph=graph, known=varying)
                verdicts[node.kind] = True
            except RunError:
                verdicts[node.kind] = False
    return tuple(node for node in whole.nodes if not verdicts.get(node.kind, True))


def to_stored(values: Array, tensor: Tensor) -> Array:
    """Real values as the tensor holds them."""
    if not tensor.dtype.is_numeric:
        return values
    if tensor.quantization and tensor.dtype.numpy.kind in "iu" and values.dtype.kind == "f":
        values = quantize(values, tensor.quantization, tensor.dtype.numpy)
    return np.asarray(values, tensor.dtype.numpy, order="C")


def to_real(values: Array, tensor: Tensor) -> Array:
    """A batch of a tensor's stored values as real ones."""
    parameters = tensor.quantization
    if parameters is None or values.dtype.kind not in "iu":
        return values
    if parameters.per_axis:
        parameters = replace(parameters, quantized_dimension=parameters.quantized_dimension + 1)
    return np.asarray(dequantize(values, parameters))


def _with_effects(graph: Graph, outputs: Sequence[str]) -> tuple[Node, ...]:
    effects = [node for node in graph.nodes if has_effects(node)]
    needed = graph.upstream([*outputs, *(name for node in effects for name in node.inputs)])
    names = {node.name for node in (*effects, *needed)}
    return tuple(node for node in graph.nodes if node.name in names)
