"""Figures for each layer of a result, against the float model that it stands for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from qtquant.backends.executor import Batch
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.errors import RunError
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import multiply_accumulates, precision_of, stored_constant, weights_of
from qtquant.graph.value_ids import value_ids
from qtquant.measure.noise import decibels, energies, sqnr_of
from qtquant.measure.probe import Probe, comparable_results, layer_nodes
from qtquant.numerics.arrays import Array
from qtquant.passes.memo import Memo, sampled_ids
from qtquant.passes.memory.tiles.cutting import layer_of
from qtquant.passes.records import WeightSizes
from qtquant.process.threads import in_threads
from qtquant.progress import Progress

_SAMPLES = 16
_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class LayerFigures:
    """Errors are SQNR in decibels, so higher is better. None stands for what does not apply or was not measured."""

    name: str
    op: str
    precision: str
    macs: int
    # Of its constants: in the file, and in the float model.
    bytes: int
    original_bytes: int | None = None
    # Of its weights alone: deflated, and as the target's accelerator stores them.
    deflated_bytes: int | None = None
    encoded_bytes: int | None = None
    weight_bits: int | None = None
    zero_percent: float | None = None
    weight_sqnr_db: float | None = None
    # With all that went wrong before it, and when it is given the float model's inputs.
    accumulated_sqnr_db: float | None = None
    own_sqnr_db: float | None = None
    clipped_percent: float | None = None
    # At the model's outputs, when this layer alone is quantized.
    output_sqnr_db: float | None = None
    # The main task's score then, against the float model's answers.
    output_score: float | None = None
    float_reason: str = ""
    # An estimate for a Cortex-M, with those of its tiles.
    instructions: int | None = None

    def without_errors(self) -> Self:
        """Without the figures that depend on samples."""
        return replace(
            self,
            accumulated_sqnr_db=None,
            own_sqnr_db=None,
            clipped_percent=None,
            output_sqnr_db=None,
            output_score=None,
        )


def constant_bytes(graph: Graph, node: Node) -> int:
    total = 0
    for name in dict.fromkeys(filter(None, node.inputs)):
        producer = graph.producer(name)
        if producer and producer.custom_code == DECODE:
            total += constant_bytes(graph, producer)
        elif (tensor := stored_constant(graph, name) or graph.tensors[name]).is_constant:
            total += tensor.nbytes
    return total


def stored_bits(weights: Tensor) -> int:
    """The width that the values need, which their type may exceed."""
    if weights.array.dtype.kind != "i" or not weights.size:
        return weights.dtype.bits
    return min(max(int(weights.array.max()), -int(weights.array.min()), 1).bit_length() + 1, weights.dtype.bits)


def static_figures(float_model: Model, model: Model, sizes: WeightSizes | None) -> list[LayerFigures]:
    """The figures that need no samples."""
    graph, plain = model.main, decoded(model.main)
    originals = {node.name: node for node in float_model.main.nodes}
    deflated = sizes.deflated.layers if sizes else {}
    encoded = sizes.encoded.layers if sizes and sizes.encoded else {}
    figures = []
    for node in layer_nodes(plain):
        original, weights = originals.get(node.name), weights_of(plain, node)
        float_weights = weights_of(float_model.main, original) if original else None
        figures.append(
            LayerFigures(
                name=node.name,
                op=node.kind,
                precision=precision_of(plain, node),
                macs=multiply_accumulates(plain, node),
                bytes=constant_bytes(graph, node),
                original_bytes=constant_bytes(float_model.main, original) if original else None,
                deflated_bytes=deflated.get(node.name),
                encoded_bytes=encoded.get(node.name),
                weight_bits=stored_bits(weights) if weights else None,
                zero_percent=float(100 * np.mean(weights.real_values() == 0)) if weights and weights.size else None,
                weight_sqnr_db=_weight_sqnr(float_weights, weights),
                float_reason=node.float_reason,
            )
        )
    return figures


def with_instructions(layers: list[LayerFigures], by_node: Mapping[str, int] | None) -> list[LayerFigures]:
    if by_node is None:
        return layers
    totals: Counter[str] = Counter()
    for name, count in by_node.items():
        totals[layer_of(name)] += count
    return [replace(layer, instructions=totals[layer.name]) for layer in layers]


def _weight_sqnr(before: Tensor | None, after: Tensor | None) -> float | None:
    if before is None or after is None or before.shape != after.shape:
        return None
    return sqnr_of(before.real_values(), after.real_values())


@dataclass
class _Totals:
    """One layer's sums over the samples. The energies are the signal's and the error's."""

    accumulated: Array = field(default_factory=lambda: np.zeros(2))
    own: Array | None = None
    clipped: int | None = None
    values: int = 0
    # Roughly, with its key.
    nbytes: ClassVar[int] = 600

    def add(self, expected: Array, in_place: Array, alone: Array | None, clipped: int | None) -> None:
        self.accumulated += energies(expected, in_place).sum(1)
        if alone is not None:
            self.own = energies(expected, alone).sum(1) + (0 if self.own is None else self.own)
        if clipped is not None:
            self.clipped = clipped + (self.clipped or 0)
        self.values += expected.size

    def applied_to(self, layer: LayerFigures) -> LayerFigures:
        return replace(
            layer,
            accumulated_sqnr_db=decibels(*self.accumulated),
            own_sqnr_db=None if self.own is None else decibels(*self.own),
            clipped_percent=None if self.clipped is None else 100 * self.clipped / max(self.values, 1),
        )


def with_activation_errors(
    figures: list[LayerFigures],
    float_model: Model,
    model: Model,
    samples: Samples,
    progress: Progress,
    memo: Memo,
) -> list[LayerFigures]:
    """Only the layers that the `memo` lacks are measured, which are those that a change has reached."""
    samples, model = samples.at_most(_SAMPLES), model.map_graphs(decoded)
    keys = _keys_of_layers(float_model, model, samples)
    totals = memo.find_all(_Totals, keys)
    try:
        if missing := keys.keys() - totals.keys():
            totals |= _sum_errors(Probe(float_model, model, only=missing), samples, progress)
    except RunError:
        # The model's own measurement says why it does not run.
        return figures
    for name, layer_totals in totals.items():
        memo.keep(keys[name], layer_totals)
    return [totals[layer.name].applied_to(layer) if layer.name in totals else layer for layer in figures]


def _keys_of_layers(float_model: Model, model: Model, samples: Samples) -> dict[str, str]:
    graph, results = model.main, comparable_results(float_model, model)
    ids, float_ids = value_ids(model), sampled_ids(float_model, 0, results.values(), samples)
    keys = {}
    for node in graph.nodes:
        if node.name in results:
            # They decide which values count.
            readers = [reader.op for reader in graph.consumers(node.output)], node.output in graph.outputs
            keys[node.name] = digest(ids[node.output], float_ids[results[node.name]], readers)
    return keys


def _sum_errors(probe: Probe, samples: Samples, progress: Progress) -> dict[str, _Totals]:
    totals = {node.name: _Totals() for node in probe.nodes}
    size = int(np.clip(_BATCH_BYTES // max(probe.sample_bytes, 1), 2, _SAMPLES))
    for start in progress.each(range(0, len(samples), size)):
        _add_errors(totals, probe, samples.read(samples.positions[start : start + size]))
    return totals


def _add_errors(totals: Mapping[str, _Totals], probe: Probe, batch: Batch) -> None:
    floats = probe.floats(batch)
    in_place, alone = probe.in_place(batch), probe.alone(floats)
    real = probe.padding.real_tokens(batch)

    def add(node: Node) -> None:
        expected = probe.relevant(node, floats[probe.results[node.name]], real)
        actual = probe.relevant(node, in_place[node.output], real)
        own = probe.relevant(node, alone[node.output], real) if node.output in alone else None
        totals[node.name].add(expected, actual, own, probe.clipped(node, expected))

    in_threads(add, probe.nodes)
