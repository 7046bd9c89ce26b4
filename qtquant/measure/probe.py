"""Running a result's layers beside the float model's."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from qtquant.backends.executor import Slice, blocked_nodes, to_real
from qtquant.backends.padding import Padding
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.layers import stored_constant
from qtquant.graph.operators import OPERATORS, Category, operator_of
from qtquant.measure.outputs import batch_for_model
from qtquant.numerics.arrays import Array


def layer_nodes(graph: Graph) -> list[Node]:
    """The nodes that compute something, as opposed to converting it."""
    return [
        node
        for node in graph.nodes
        if node.outputs and operator_of(node).category is not Category.QUANTIZATION and node.custom_code != DECODE
    ]


def origin_of(float_model: Graph, graph: Graph, name: str) -> str | None:
    """The float model's tensor that one of the result's stands for, looking through conversions."""
    seen = [name]
    while (producer := graph.producer(seen[-1])) and operator_of(producer).converts:
        seen.append(producer.inputs[0])
    converted = [reader.output for reader in graph.consumers(name) if operator_of(reader).converts]
    for candidate in (*seen, *converted, name.rpartition("/")[0]):
        tensor = float_model.tensors.get(candidate)
        if tensor and not (tensor.is_constant or tensor.variable) and tensor.size == graph.tensors[name].size:
            return candidate
    return None


def comparable_results(float_model: Model, model: Model) -> dict[str, str]:
    """For each of the result's layers that can be compared, the float model's tensor for what it gives."""
    graph, blocked, results = model.main, blocked_nodes(model), {}
    for node in layer_nodes(graph):
        result = graph.tensors[node.output]
        is_comparable = node.name not in blocked and (result.is_float or result.quantization)
        if is_comparable and (origin := origin_of(float_model.main, graph, node.output)):
            results[node.name] = origin
    return results


class Probe:
    """Runs a result's layers in place and each on its own, beside the float model."""

    def __init__(self, float_model: Model, model: Model, only: Collection[str] | None = None) -> None:
        """`only` names the layers that are wanted, if not all are."""
        self.float_model, self._model = float_model, model.map_graphs(decoded)
        graph, floats = self._model.main, float_model.main
        results = comparable_results(float_model, self._model)
        self.results = {name: origin for name, origin in results.items() if only is None or name in only}
        self.nodes = [node for node in graph.nodes if node.name in self.results]
        # For each input of the layers on their own, the float model's tensor that feeds it.
        self._feeds: dict[str, str] = {}
        self._alone = self._cut(graph)
        wanted = [*self.results.values(), *self._feeds.values()]
        if not blocked_nodes(self._model):
            wanted += floats.outputs
        self.padding = Padding(float_model)
        self._floats = Slice(float_model, wanted)
        self._in_place = Slice(self._model, [node.output for node in self.nodes])
        # Whichever layers are wanted, since a stateful model's figures depend on how the samples are batched.
        self.sample_bytes = 3 * sum(tensor.nbytes for tensor in floats.tensors.values() if not tensor.is_constant)

    def _cut(self, graph: Graph) -> Slice:
        """A graph in which no layer reads another's result."""
        editor, outputs = Editor(graph), []
        for node in self.nodes:
            varying = [
                name
                for name in dict.fromkeys(node.inputs)
                if name
                and not (
                    graph.tensors[name].is_constant or graph.tensors[name].variable or stored_constant(graph, name)
                )
            ]
            origins = {name: origin_of(self.float_model.main, graph, name) for name in varying}
            if node.op in OPERATORS and all(origins.values()):
                for name, origin in origins.items():
                    fed = editor.add_like(name, "fed")
                    self._feeds[fed] = origin or ""
                    editor.redirect(name, fed, [node])
                outputs.append(node.output)
        editor.inputs, editor.outputs = list(self._feeds), outputs
        return Slice(Model((editor.finish(),)))

    def floats(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        """The float model's values, by its own tensors' names."""
        return self._floats.run(batch)

    def in_place(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        return self._in_place.run(batch_for_model(self._model, self.float_model, batch))

    def alone(self, floats: Mapping[str, Array]) -> dict[str, Array]:
        """Each layer's result when it reads the float model's values."""
        return self._alone.run(self._fed(floats))

    def each_alone(self, floats: Mapping[str, Array]) -> Iterator[tuple[Node, Array]]:
        """The same, one layer at a time. Those that wait are kept in their own types, at a quarter of the size."""
        stored = self._alone.run_stored(self._fed(floats))
        for node in self.nodes:
            if node.output in stored:
                yield node, to_real(stored.pop(node.output), self._model.main.tensors[node.output])

    def _fed(self, floats: Mapping[str, Array]) -> dict[str, Array]:
        return {fed: floats[origin] for fed, origin in self._feeds.items()}

    def relevant(self, node: Node, values: Array, real_tokens: Array) -> Array:
        """The values without their padding, and cut where calibration clips on purpose."""
        return self.padding.blanked(self.results[node.name], self._unsaturated(node, values), real_tokens)

    def _unsaturated(self, node: Node, values: Array) -> Array:
        """Cut where all their readers saturate, which costs nothing."""
        graph = self._model.main
        tensor, readers = graph.tensors[node.output], graph.consumers(node.output)
        if tensor.quantization is None or not readers or node.output in graph.outputs:
            return values
        if all(reader.op is Op.SOFTMAX for reader in readers):
            return np.maximum(values, np.float32(_limits(tensor)[0]))
        lows, highs = zip(*(operator_of(reader).saturates for reader in readers), strict=True)
        return values if min(lows) == -np.inf and max(highs) == np.inf else values.clip(min(lows), max(highs))

    def clipped(self, node: Node, expected: Array) -> int | None:
        tensor = self._model.main.tensors[node.output]
        if tensor.quantization is None or tensor.quantization.per_axis:
            return None
        (low, high), step = _limits(tensor), tensor.quantization.scale
        return int(np.count_nonzero(expected < low - step) + np.count_nonzero(expected > high + step))


def _limits(tensor: Tensor) -> tuple[float, float]:
    assert tensor.quantization is not None
    return tensor.quantization.limits(tensor.dtype.numpy)
