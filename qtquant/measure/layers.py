"""Figures for each layer of a result, against the float model that it stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from qtquant.data import Samples
from qtquant.errors import RunError
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Graph, Model, Node, Tensor
from qtquant.graph.layers import multiply_accumulates, precision_of, stored_constant, weights_of
from qtquant.measure.outputs import decibels, energies
from qtquant.measure.probe import Probe, layer_nodes
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress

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
    float_reason: str = ""


def _constant_bytes(graph: Graph, node: Node) -> int:
    total = 0
    for name in dict.fromkeys(filter(None, node.inputs)):
        producer = graph.producer(name)
        if producer and producer.custom_code == DECODE:
            total += _constant_bytes(graph, producer)
        elif (tensor := stored_constant(graph, name) or graph.tensors[name]).is_constant:
            total += tensor.nbytes
    return total


def stored_bits(weights: Tensor) -> int:
    """The width that the values need, which their type may exceed."""
    if weights.array.dtype.kind != "i" or not weights.size:
        return weights.dtype.bits
    return min(max(int(weights.array.max()), -int(weights.array.min()), 1).bit_length() + 1, weights.dtype.bits)


def static_figures(reference: Model, model: Model, facts: Mapping[str, Mapping[str, int]]) -> list[LayerFigures]:
    """`facts` has the "deflated" and "encoded" bytes of each layer, where they are known."""
    graph, plain = model.main, decoded(model.main)
    originals, figures = {node.name: node for node in reference.main.nodes}, []
    for node in layer_nodes(plain):
        original, weights = originals.get(node.name), weights_of(plain, node)
        before = weights_of(reference.main, original) if original else None
        comparable = weights and before and before.shape == weights.shape
        figures.append(
            LayerFigures(
                name=node.name,
                op=node.kind,
                precision=precision_of(plain, node),
                macs=multiply_accumulates(plain, node),
                bytes=_constant_bytes(graph, node),
                original_bytes=_constant_bytes(reference.main, original) if original else None,
                deflated_bytes=facts.get("deflated", {}).get(node.name),
                encoded_bytes=facts.get("encoded", {}).get(node.name),
                weight_bits=stored_bits(weights) if weights else None,
                zero_percent=float(100 * np.mean(weights.real_values() == 0)) if weights and weights.size else None,
                weight_sqnr_db=_weight_sqnr(before, weights) if comparable and before and weights else None,
                float_reason=node.float_reason,
            )
        )
    return figures


def _weight_sqnr(before: Tensor, after: Tensor) -> float:
    return decibels(*energies(before.real_values()[None], after.real_values()[None])[:, 0])


def with_activation_errors(
    figures: list[LayerFigures], reference: Model, model: Model, samples: Samples, progress: Progress = SILENT
) -> list[LayerFigures]:
    samples = samples.at_most(_SAMPLES)
    # For each node: accumulated signal and error, own signal and error, values clipped, and all values.
    sums: dict[str, Array] = {}
    try:
        probe = Probe(reference, model)
        size = int(np.clip(_BATCH_BYTES // max(probe.sample_bytes, 1), 2, _SAMPLES))
        for start in progress.each(range(0, len(samples), size)):
            batch = samples.read(samples.positions[start : start + size])
            floats = probe.floats(batch)
            in_place, alone = probe.in_place(batch), probe.alone(floats)
            for node in probe.nodes:
                expected = probe.relevant(node, floats[probe.results[node.name]])
                own = (
                    energies(expected, probe.relevant(node, alone[node.output])).sum(1)
                    if node.output in alone
                    else (np.nan, np.nan)
                )
                clipped = probe.clipped(node, expected)
                row = [
                    *energies(expected, probe.relevant(node, in_place[node.output])).sum(1),
                    *own,
                    np.nan if clipped is None else clipped,
                    expected.size,
                ]
                sums[node.name] = sums.get(node.name, 0) + np.array(row)
    except RunError:
        # The model's own measurement says why it does not run.
        return figures
    return [_with_sums(layer, sums[layer.name]) if layer.name in sums else layer for layer in figures]


def _with_sums(layer: LayerFigures, sums: Array) -> LayerFigures:
    return replace(
        layer,
        accumulated_sqnr_db=decibels(*sums[:2]),
        own_sqnr_db=None if np.isnan(sums[2]) else decibels(*sums[2:4]),
        clipped_percent=None if np.isnan(sums[4]) else float(100 * sums[4] / max(sums[5], 1)),
    )
