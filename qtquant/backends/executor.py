"""The one executor for parts of a graph: it writes a slice as a small file, and runs that on LiteRT."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from qtquant.backends.interpreter import Kernels
from qtquant.backends.lanes import Lanes, Stacks, keeps_state
from qtquant.errors import RunError
from qtquant.formats.tflite import write_tflite
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import stored_constant
from qtquant.graph.operators import CONTROL_FLOW, OPERATORS, STATEFUL, has_effects
from qtquant.graph.state import is_stateful
from qtquant.numerics.affine import dequantize, quantize
from qtquant.numerics.arrays import Array
from qtquant.process.threads import in_threads

# Values by tensor name. Each array has one more leading axis than its tensor, which counts the samples.
Batch: TypeAlias = Mapping[str, Array]
T = TypeVar("T")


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
        if keeps_state(whole) and not known:
            nodes = _with_effects(whole, self.outputs)
        else:
            nodes = whole.upstream(self.outputs, known)
        made = {name for node in nodes for name in node.outputs}
        self._computed = tuple(name for name in self.outputs if name in made)
        part = whole.part(nodes, self._computed)
        self._tensors, self._fed = whole.tensors, part.inputs
        passed = (name for name in self.outputs if name not in made and not whole.tensors[name].is_constant)
        self.inputs = tuple(dict.fromkeys([*part.inputs, *passed]))
        self._constants = {name: whole.tensors[name].array for name in self.outputs if whole.tensors[name].data}
        # Loops and branches refer to their bodies by position.
        calls = any(node.op in CONTROL_FLOW or node.op not in OPERATORS for node in nodes)
        graphs = (part, *model.graphs[1:]) if calls else (part,)
        self._lanes = None
        if self._computed:
            self._lanes = Lanes(
                write_tflite(Model(graphs), share_constants=False), part, kernels, carries_state=is_stateful(model)
            )

    def run(self, batch: Batch) -> dict[str, Array]:
        """The samples are independent, or for a stateful model calls in a row from a fresh start."""
        stored = self.run_stored(batch)
        real = in_threads(lambda name: to_real(stored[name], self._tensors[name]), self.outputs)
        return dict(zip(self.outputs, real, strict=True))

    def run_stored(self, batch: Batch) -> dict[str, Array]:
        """As `run`, with the outputs in the types that their tensors have."""
        stacks = Stacks(self.outputs, sample_count(batch))
        self.scan(batch, lambda index, values: stacks.put(index, [values[name] for name in self.outputs]))
        return dict(zip(self.outputs, stacks.arrays, strict=True))

    def scan(self, batch: Batch, visit: Callable[[int, Batch], T]) -> list[T]:
        """What `visit` makes of each sample's index and stored outputs. It runs in threads, and must keep no view."""
        stored = in_threads(lambda name: to_stored(batch[name], self._tensors[name]), self.inputs)
        feeds = dict(zip(self.inputs, stored, strict=True))

        def visit_by_name(index: int, computed: list[Array]) -> T:
            passed = {name: feeds[name][index, ...] for name in self.outputs if name in feeds}
            return visit(index, passed | self._constants | dict(zip(self._computed, computed, strict=True)))

        if self._lanes is None:
            return [visit_by_name(index, []) for index in range(sample_count(batch))]
        return self._lanes.scan([feeds[name] for name in self._fed], sample_count(batch), visit_by_name)


def sample_count(batch: Batch) -> int:
    return len(next(iter(batch.values()))) if batch else 1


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


def blocked_nodes(model: Model, graph: int = 0) -> set[str]:
    """The names of the unrunnable nodes, and of all that depend on them."""
    unrunnable = unrunnable_nodes(model, graph)
    after = model.graphs[graph].downstream(name for node in unrunnable for name in node.outputs)
    return {node.name for node in (*unrunnable, *after)}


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
