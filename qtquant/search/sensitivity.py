"""What each layer's error costs at the model's outputs."""

from collections.abc import Mapping

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.graph import Model
from qtquant.measure.noise import EXACT_DB, decibels, energies
from qtquant.measure.probe import Probe
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress

_MOST_SAMPLES, _FEWEST_SAMPLES = 64, 8
_HELD_BYTES = 900 << 20


def sensitivities(
    float_model: Model, model: Model, samples: Samples, progress: Progress = SILENT, *, centred: bool = False
) -> dict[str, float]:
    """For each of the result's layers, the SQNR at the outputs when it alone is as in the result.

    `centred` leaves each channel's mean error out, as bias correction will.
    """
    probe = Probe(float_model, model)
    count = int(np.clip(_HELD_BYTES // max(probe.sample_bytes, 1), _FEWEST_SAMPLES, _MOST_SAMPLES))
    batch = samples.read(samples.at_most(count).positions)
    floats = probe.floats(batch) | batch
    alone, found = probe.alone(floats), {}
    for node in progress.each([node for node in probe.nodes if node.output in alone]):
        name = probe.results[node.name]
        error = alone.pop(node.output).reshape(floats[name].shape) - floats[name]
        if centred and error.size >= 8 * error.shape[-1]:
            error -= error.mean(tuple(range(error.ndim - 1)))
        found[node.name] = _at_outputs(float_model, floats, name, error) if error.any() else EXACT_DB
    return found


def _at_outputs(float_model: Model, floats: Mapping[str, Array], name: str, error: Array) -> float:
    graph = float_model.main
    affected = {tensor for node in graph.downstream([name]) for tensor in node.outputs}
    outputs = [output for output in graph.outputs if output in floats]
    actual = Slice(float_model, outputs, known=floats.keys() - affected).run({**floats, name: floats[name] + error})
    # As shares of each output's own energy, so that a large output does not drown a small one.
    shares = []
    for output in outputs:
        signal, noise = energies(floats[output], actual[output]).sum(1)
        shares.append(noise / max(signal, 1e-30))
    return decibels(1, float(np.mean(shares or [0])))
