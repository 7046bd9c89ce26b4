"""Running a file on many samples, with one interpreter a thread."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from qtquant.backends.interpreter import Interpreter, Kernels
from qtquant.errors import RunError
from qtquant.graph import Graph
from qtquant.graph.operators import STATEFUL
from qtquant.numerics.arrays import Array

T = TypeVar("T")

_MOST_LANES = min(os.cpu_count() or 1, 4)
_LANE_BYTES = 512 << 20
# Setting up a lane takes as long as a few samples do.
_SAMPLES_A_LANE = 4


class Lanes:
    """State is reset before each sample; or, with `carries_state`, only before the first of each scan."""

    def __init__(self, content: bytes, graph: Graph, kernels: Kernels, *, carries_state: bool = False) -> None:
        """`graph` is the file's first."""
        self._content, self._kernels, self._carries_state = content, kernels, carries_state
        self._interpreters = {0: Interpreter(content, kernels)}
        # Each lane has its own copy of the weights and activations.
        footprint = sum(tensor.nbytes for tensor in graph.tensors.values())
        self._most = int(np.clip(_LANE_BYTES // (footprint + 1), 1, _MOST_LANES))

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

        def work(lane: int) -> list[T]:
            share = range(count * lane // lanes, count * (lane + 1) // lanes)
            return [visit(index, self._invoke(lane, [values[index, ...] for values in inputs])) for index in share]

        shares = _threads().map(work, range(lanes)) if lanes > 1 else map(work, range(lanes))
        return [result for share in shares for result in share]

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


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_LANES, "qtquant-lane")
