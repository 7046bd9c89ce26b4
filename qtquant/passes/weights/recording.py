"""Picking some rows of layers' outputs while the float model runs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qtquant.backends.executor import Batch
from qtquant.data import Samples
from qtquant.graph import Tensor
from qtquant.numerics.arrays import Array
from qtquant.passes.weights.places import Places


@dataclass(frozen=True)
class Track:
    tensor: Tensor
    places: Places


class Recording:
    def __init__(self, tracks: Mapping[str, Track], samples: Samples) -> None:
        """The tracks are by layer, and their places count within the samples."""
        self._tracks = tracks
        self._sample_at = {int(position): index for index, position in enumerate(samples.positions)}
        self.tensors = [track.tensor.name for track in tracks.values()]
        self.values: dict[str, Array] = {
            layer: np.empty((len(track.places), track.tensor.shape[-1]), np.float32) for layer, track in tracks.items()
        }

    def add(self, chunk: Samples, place: int, values: Batch) -> None:
        """What the sample at that place in the chunk gave. It need not be one of ours."""
        if (sample := self._sample_at.get(int(chunk.positions[place]))) is None:
            return
        for layer, track in self._tracks.items():
            own, by_row = track.places.of_samples(sample, 1), values[track.tensor.name]
            self.values[layer][own] = by_row.reshape(-1, by_row.shape[-1])[track.places.rows[own]]
