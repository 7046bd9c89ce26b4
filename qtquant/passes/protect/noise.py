"""A forecast of the noise that rounding a gated region to 8 bits sends into the layers that read it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.data import Samples
from qtquant.graph import Model
from qtquant.graph.scaling import over_inputs
from qtquant.numerics.arrays import Array
from qtquant.passes.quantize.regions import Region
from qtquant.progress import Progress

# Of one sample's values in a channel, how many its moments are taken from. The extremes are exact.
_ROWS = 256


class _Channels(NamedTuple):
    low: Array
    high: Array
    variance: Array
    positive_share: Array


class RegionNoise:
    def __init__(
        self, model: Model, index: int, regions: Sequence[Region], samples: Samples, progress: Progress
    ) -> None:
        self._graph = model.graphs[index]
        self._nodes = {node.name: node for node in self._graph.nodes}
        inside = [name for region in regions for name in region.tensors]
        after = [self._nodes[name].output for region in regions for name in region.readers]
        runner = Slice(model, [*inside, *after], graph=index)
        by_sample = []
        for batch in samples.batches():
            progress.check()
            by_sample += runner.scan(batch, _summaries)
        floors = {gate.source: gate.floor for region in regions for gate in region.gates}
        self._channels = {}
        for name in runner.outputs:
            low, high, mean, square, positive = np.nan_to_num([sample[name] for sample in by_sample]).swapaxes(0, 1)
            lowest = np.maximum(low.min(0), floors.get(name, -np.inf))
            variance = np.maximum(square.mean(0) - mean.mean(0) ** 2, 0)
            self._channels[name] = _Channels(lowest, high.max(0), variance, positive.mean(0))
        # By tensor, each channel's largest magnitude that matters.
        self.peaks = {name: np.maximum(-self._channels[name].low, self._channels[name].high) for name in inside}

    def of(self, region: Region, factor: Array) -> float:
        """With the channels multiplied by `factor`: the noise's share of the variance, in the worst of the readers."""
        noise = np.zeros_like(factor)
        for gate in region.gates:
            # A shut gate stops the source's noise.
            noise += self._step(gate.source, factor) ** 2 * self._channels[gate.source].positive_share
            noise += self._step(gate.result, factor) ** 2
        noise /= 12 * factor**2
        return max(self._share_in(name, noise) for name in region.readers)

    def _step(self, tensor: str, factor: Array) -> float:
        channels = self._channels[tensor]
        return float((channels.high * factor).max(initial=0) - (channels.low * factor).min(initial=0)) / 255

    def _share_in(self, reader: str, noise: Array) -> float:
        node = self._nodes[reader]
        weights = self._graph.tensors[node.inputs[1]].array
        passed_on = np.square(weights, dtype=float) * over_inputs(self._graph, node, noise)
        variance = self._channels[node.output].variance.sum()
        return float(passed_on.sum() / variance) if variance else 0.0


def _summaries(_: int, values: Batch) -> dict[str, Array]:
    summaries = {}
    for name, tensor in values.items():
        channels = tensor.shape[-1]
        # Reducing long rows first is many times faster than reducing short ones.
        long_rows = tensor.reshape(-1, channels * (tensor.shape[2] if tensor.ndim == 4 else 1))
        low, high = long_rows.min(0).reshape(-1, channels).min(0), long_rows.max(0).reshape(-1, channels).max(0)
        rows = tensor.reshape(-1, channels)
        rows = rows[:: len(rows) // _ROWS | 1].astype(np.float64)
        summaries[name] = np.array([low, high, rows.mean(0), np.square(rows).mean(0), (rows > 0).mean(0)])
    return summaries
