"""What each layer's error costs at the model's outputs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.backends.padding import without_padding
from qtquant.data import Samples
from qtquant.graph import Model
from qtquant.measure.noise import decibels, energies
from qtquant.measure.probe import Probe
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.tasks import Items, Job

_MOST_SAMPLES, _FEWEST_SAMPLES = 64, 8
_HELD_BYTES = 600 << 20


class Sensitivity(NamedTuple):
    """With one layer alone quantized."""

    # The main task's score, against the float model's answers. None if the samples hold nothing to score.
    score: float | None
    # Of what the tasks take their answers from, such as a detector's scores. It tells apart layers that score alike.
    sqnr_db: float


def ranking_seconds(layers: int, latency_ms: float) -> float:
    """A rough guess. For each layer, the half of the float model that follows it runs on every sample."""
    return layers * _MOST_SAMPLES * latency_ms / 2 / 1000


def sensitivities(
    float_model: Model, model: Model, samples: Samples, job: Job, progress: Progress = SILENT, *, centred: bool = False
) -> dict[str, Sensitivity]:
    """For each of the result's layers, when it alone is as in the result.

    `centred` leaves each channel's mean error out, as bias correction will.
    """
    probe = Probe(float_model, model)
    count = int(np.clip(_HELD_BYTES // max(probe.sample_bytes, 1), _FEWEST_SAMPLES, _MOST_SAMPLES))
    samples = samples.at_most(count)
    items, batch = Items(samples, probe.padding.at_outputs(samples)), samples.read(samples.positions)
    floats = probe.floats(batch) | batch
    outputs = _Outputs(float_model, floats, items, job)
    found: dict[str, Sensitivity] = {}
    for node, alone in probe.each_alone(floats):
        progress.advance(len(found), len(probe.nodes))
        name = probe.results[node.name]
        error = alone.reshape(floats[name].shape) - floats[name]
        if centred and error.size >= 8 * error.shape[-1]:
            error -= error.mean(tuple(range(error.ndim - 1)))
        found[node.name] = outputs.with_error(name, error)
    return found


class _Outputs:
    """The float model's, to set beside those that it gives with an error in one tensor."""

    def __init__(self, float_model: Model, floats: Mapping[str, Array], items: Items, job: Job) -> None:
        self._model, self._floats, self._items = float_model, floats, items
        # On so few samples, the labels would only add their own noise.
        self._tasks = [task.unlabelled() for task in job.tasks]
        self._expected = self._run(floats, changed=None)
        self._telling = self._telling_values(self._expected)

    def with_error(self, name: str, error: Array) -> Sensitivity:
        actual = self._expected
        if error.any():
            actual = self._run({**self._floats, name: self._floats[name] + error}, changed=name)
        # As shares of each part's own energy, so that a large one does not drown a small one.
        shares = []
        for expected, values in zip(self._telling, self._telling_values(actual), strict=True):
            signal, noise = energies(expected, values).sum(1)
            shares.append(noise / max(signal, 1e-30))
        main = self._tasks[0]
        score = main.score(main.mark(actual, self._expected, self._items))
        return Sensitivity(score if math.isfinite(score) else None, decibels(1, float(np.mean(shares))))

    def _run(self, values: Mapping[str, Array], changed: str | None) -> list[Array]:
        graph = self._model.main
        affected = {tensor for node in graph.downstream([changed] if changed else []) for tensor in node.outputs}
        outputs = Slice(self._model, graph.outputs, known=values.keys() - affected).run(values)
        return self._items.split(without_padding([outputs[name] for name in graph.outputs], self._items.counted))

    def _telling_values(self, outputs: list[Array]) -> list[Array]:
        return [values for task in self._tasks for values in task.telling_values(outputs, self._items)]
