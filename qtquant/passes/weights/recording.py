"""Keeping rows of layers' outputs while the float model runs."""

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
    # None for all of them. The recording is then (samples, rows, channels), and otherwise (places, channels).
    places: Places | None

    def blank(self, samples: int) -> Array:
        channels = self.tensor.shape[-1]
        rows = (samples, self.tensor.size // channels) if self.places is None else (len(self.places),)
        return np.empty((*rows, channels), np.float32)


class Recording:
    def __init__(self, tracks: Mapping[str, Track], samples: Samples) -> None:
        """The tracks are by layer, and their places count within the samples."""
        self._tracks = tracks
        self._awaited = {int(position): index for index, position in enumerate(samples.positions)}
        self._values = {layer: track.blank(len(samples)) for layer, track in tracks.items()}
        self.tensors = [track.tensor.name for track in tracks.values()]

    def add(self, chunk: Samples, place: int, values: Batch) -> None:
        """What the sample at that place in the chunk gave. It need not be one of ours."""
        if (sample := self._awaited.pop(int(chunk.positions[place]), None)) is None:
            return
        for layer, track in self._tracks.items():
            rows = values[track.tensor.name].reshape(-1, track.tensor.shape[-1])
            if track.places is None:
                self._values[layer][sample] = rows
            else:
                own = track.places.of_samples(sample, 1)
                self._values[layer][own] = rows[track.places.rows[own]]

    def finish(self) -> dict[str, Array]:
        """By layer."""
        assert not self._awaited
        for values in self._values.values():
            values.flags.writeable = False
        return self._values
