"""Running a file on many samples, with one interpreter a thread."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from qtquant.backends.interpreter import Interpreter, Kernels
from qtquant.errors import RunError
from qtquant.graph import Graph
from qtquant.graph.operators import STATEFUL
from qtquant.numerics.arrays import Array
from qtquant.process.threads import THREADS, in_threads

T = TypeVar("T")

_LANE_BYTES = 512 << 20
# Setting up a lane takes as long as a sample or two do.
_SAMPLES_A_LANE = 2


class Lanes:
    """State is reset before each sample; or, with `carries_state`, only before the first of each scan."""

    def __init__(self, content: bytes, graph: Graph, kernels: Kernels, *, carries_state: bool = False) -> None:
        """`graph` is the file's first."""
        self._content, self._kernels, self._carries_state = content, kernels, carries_state
        self._interpreters = {0: Interpreter(content, kernels)}
        # Each lane has its own copy of the weights and activations.
        footprint = sum(tensor.nbytes for tensor in graph.tensors.values())
        self._most = int(np.clip(_LANE_BYTES // (footprint + 1), 1, THREADS))

    @property
    def interpreter(self) -> Interpreter:
        return self._interpreters[0]

    def scan(self, inputs: Sequence[Array], count: int, visit: Callable[[int, list[Array]], T]) -> list[T]:
        """What `visit` makes of each sample's index and stored outputs. It runs in threads, and must keep no view."""
        if self._carries_state:
            # Nothing but a new interpreter resets resource variables.
            self._interpreters[0] = Interpreter(self._content, self._kernels)
        lanes = (
            1 if self._carries_state else min(self._most, max(count // _SAMPLES_A_LANE, len(self._interpreters)), count)
        )

        # A lane takes the next sample when it is free, since one may start late, or share its core.
        waiting = iter(range(count))
        results: dict[int, T] = {}

        def work(lane: int) -> None:
            for index in waiting:
                results[index] = visit(index, self._invoke(lane, [values[index, ...] for values in inputs]))

        in_threads(work, range(lanes))
        return [results[index] for index in range(count)]

    def _invoke(self, lane: int, sample: Sequence[Array]) -> list[Array]:
        if lane not in self._interpreters:
            self._interpreters[lane] = Interpreter(self._content, self._kernels)
        interpreter = self._interpreters[lane]
        interpreter.feed(sample, keep_state=self._carries_state)
        interpreter.invoke()
        return [interpreter.peek(position) for position in range(len(interpreter.outputs))]


class Stacks:
    """Gathers each sample's values, from any thread, into arrays whose leading axis counts the samples."""

    def __init__(self, names: Sequence[str], count: int) -> None:
        self._names, self._count = names, count
        self._lock = threading.Lock()
        self.arrays: list[Array] = []

    def put(self, index: int, sample: Sequence[Array]) -> None:
        with self._lock:
            if not self.arrays:
                self.arrays = [np.empty((self._count, *values.shape), values.dtype) for values in sample]
        for name, stack, values in zip(self._names, self.arrays, sample, strict=True):
            if stack.shape[1:] != values.shape:
                raise RunError(f"the shape of '{name}' changes from sample to sample")
            stack[index] = values


def keeps_state(graph: Graph) -> bool:
    """Whether the graph uses resource variables or tables, and so cannot be run in pieces."""
    return any(node.op in STATEFUL for node in graph.nodes)
