"""The simulated model's activations for a set of samples, carried forward layer by layer."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.graph import Model, Node, Op, Tensor
from qtquant.graph.expand import expand
from qtquant.graph.scaling import bias_position
from qtquant.numerics.arrays import Array
from qtquant.passes.weights.kernels import on_integer_kernels

# What lies beyond this goes to disk.
MEMORY_BYTES = 600 << 20
_CHUNK_BYTES = 48 << 20


class Stream:
    """Each node runs once for each sample. A rounded tensor is kept as its codes, at a quarter of the size."""

    def __init__(
        self, model: Model, index: int, samples: Samples, tick: Callable[[], None], *, streams: int = 1
    ) -> None:
        """That many `streams` share the memory."""
        self._most_bytes = MEMORY_BYTES // streams
        graph = expand(model.graphs[index])
        self._tensors, self._nodes = dict(graph.tensors), {node.name: node for node in graph.nodes}
        self._graph = replace(graph, tensors=self._tensors)
        self._model, self._samples, self._tick = model, samples, tick
        largest = max(tensor.nbytes for tensor in graph.tensors.values() if not tensor.is_constant)
        size = max(_CHUNK_BYTES * 2 // max(largest, 1), 2)
        self._starts = range(0, len(samples), size)
        self._kept: dict[str, list[Array | Path]] = {}
        self._done: set[str] = set()
        self._cleanup = ExitStack()
        self._folder: Path | None = None
        self._in_memory = self._files = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def settle(self, layer: Node, weights: Tensor, bias: Array) -> None:
        """New constants for a layer that has not run yet."""
        constants = {
            1: replace(weights, name=f"{layer.name}/fitted weights"),
            bias_position(layer): Tensor.constant(f"{layer.name}/fitted bias", bias),
        }
        for position, tensor in constants.items():
            self._tensors[tensor.name] = tensor
            self._nodes[layer.name] = self._nodes[layer.name].with_input(position, tensor.name)

    def read(self, name: str) -> tuple[Tensor, Iterator[tuple[int, Array]]]:
        """The tensor as it is kept, and its values in chunks, each with the index of its first sample."""
        stored = self._stored(name)
        if stored not in self._kept and stored not in self._graph.inputs:
            self._compute(stored)
        return self._tensors[stored], ((start, self._chunk(stored, at)) for at, start in enumerate(self._starts))

    def _stored(self, name: str) -> str:
        producer = self._graph.producer(name)
        return producer.inputs[0] if producer and producer.op is Op.DEQUANTIZE else name

    def _chunk(self, name: str, at: int) -> Array:
        if name not in self._kept:
            start = self._starts[at]
            return self._samples.read(self._samples.positions[start : start + self._starts.step])[name]
        chunk = self._kept[name][at]
        return np.asarray(np.load(chunk)) if isinstance(chunk, Path) else chunk

    def _readers(self, name: str) -> Iterator[Node]:
        for reader in self._graph.consumers(name):
            yield from self._graph.consumers(reader.output) if reader.op is Op.DEQUANTIZE else (reader,)

    def _is_needed(self, name: str) -> bool:
        return any(reader.name not in self._done for reader in self._readers(name))

    def _compute(self, wanted: str) -> None:
        nodes = [self._nodes[node.name] for node in self._graph.upstream([wanted], self._kept)]
        self._done.update(node.name for node in nodes)
        made = [name for node in nodes if node.op is not Op.DEQUANTIZE for name in node.outputs]
        outputs = [name for name in made if name == wanted or self._is_needed(name)]
        runner = Slice(self._model.with_graph(0, on_integer_kernels(self._graph.part(nodes, outputs))))
        results: dict[str, list[Array | Path]] = {name: [] for name in outputs}
        for at, start in enumerate(self._starts):
            self._tick()
            # The placeholder gives the count to a part that reads only constants.
            batch = {"": self._samples.positions[start : start + self._starts.step]}
            batch |= {name: self._chunk(name, at) for name in runner.inputs}
            for name, values in runner.run_stored(batch).items():
                results[name].append(self._keep(values))
        for name in runner.inputs:
            if name in self._kept and not self._is_needed(name):
                self._release(name)
        self._kept |= results

    def _keep(self, values: Array) -> Array | Path:
        if self._in_memory + values.nbytes <= self._most_bytes:
            self._in_memory += values.nbytes
            return values
        self._folder = self._folder or Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="qtquant-")))
        self._files += 1
        np.save(path := self._folder / f"{self._files}.npy", values)
        return path

    def _release(self, name: str) -> None:
        for chunk in self._kept.pop(name):
            if isinstance(chunk, Path):
                chunk.unlink()
            else:
                self._in_memory -= chunk.nbytes
