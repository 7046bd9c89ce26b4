"""What the layers give in the float model, at the places that the solver is shown."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.graph import Editor, Model, Node
from qtquant.graph.activations import unfuse_activation
from qtquant.graph.fake_quantize import without_rounding
from qtquant.graph.transformers import is_transformer
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context
from qtquant.passes.memo import sampled_ids
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.places import choose_places
from qtquant.passes.weights.recording import Recording, Track

# The last layers' outputs, up to this many values, are recorded whole and kept. They then serve any later run, whatever
# places it wants. A change to an earlier layer leaves so much to solve that recording again adds little.
_WHOLE_VALUES = 18 << 20


class Targets:
    def __init__(
        self, unrounded: Model, index: int, matrices: Sequence[LayerMatrix], samples: Samples, context: Context[object]
    ) -> None:
        """`unrounded` has its weights still as they were in float."""
        self._index, self._samples, self._context = index, samples, context
        # By layer, the tensor of the float model that holds its result ahead of its activation.
        self.float_model, self.tensors = _with_linear_outputs(unrounded, index, [each.node for each in matrices])
        # A transformer's layers are many and wide, so their rows do not fit in memory together, while its tensors do.
        self.are_streamed = is_transformer(self.float_model.graphs[index])
        self.places = choose_places(self.float_model, index, matrices, samples, all_at_once=not self.are_streamed)
        self._value_ids = sampled_ids(self.float_model, index, self.tensors.values(), samples)
        self._whole = self._last_layers()

    def id_of(self, layer: str) -> str:
        return digest(self._value_ids[self.tensors[layer]], self.places[layer].id)

    def take(self, layer: str) -> Array:
        """Its rows. Layers are taken in order, so one run of the model serves this one and all that follow."""
        if self._recorded(layer) is None:
            layers = list(self.tensors)
            self._record(later for later in layers[layers.index(layer) :] if self._recorded(later) is None)
        values, places = self._recorded(layer), self.places[layer]
        assert values is not None
        self._context.handover.pop(self._key(layer), None)
        return np.asarray(values[places.samples, places.rows]) if layer in self._whole else values

    def recording(self, layers: Iterable[str]) -> Recording:
        """For a run of the float model over the samples. Once it is complete, `keep` takes it."""
        tensors, tracks = self.float_model.graphs[self._index].tensors, {}
        for layer in layers:
            tracks[layer] = Track(tensors[self.tensors[layer]], None if layer in self._whole else self.places[layer])
        return Recording(tracks, self._samples)

    def keep(self, recording: Recording) -> None:
        for layer, values in recording.finish().items():
            self._context.handover[self._key(layer)] = values
            if layer in self._whole:
                self._context.memo.keep(self._key(layer), values)

    def _key(self, layer: str) -> str:
        return self._value_ids[self.tensors[layer]] if layer in self._whole else self.id_of(layer)

    def _recorded(self, layer: str) -> Array | None:
        key, context = self._key(layer), self._context
        return context.handover[key] if key in context.handover else context.memo.find(np.ndarray, key)

    def _record(self, layers: Iterable[str]) -> None:
        recording = self.recording(layers)
        runner = Slice(self.float_model, recording.tensors, graph=self._index)
        for chunk in self._samples.chunks():
            self._context.progress.check()
            runner.scan(chunk.read(chunk.positions), partial(recording.add, chunk))
        self.keep(recording)

    def _last_layers(self) -> set[str]:
        graph, layers, room = self.float_model.graphs[self._index], set(), _WHOLE_VALUES
        for layer, name in reversed(self.tensors.items()):
            room -= graph.tensors[name].size * len(self._samples)
            if room < 0:
                break
            layers.add(layer)
        return layers


def _with_linear_outputs(model: Model, index: int, layers: Sequence[Node]) -> tuple[Model, dict[str, str]]:
    editor = Editor(without_rounding(model.graphs[index], lambda rounding: not rounding.fixed))
    linear = {layer.name: unfuse_activation(editor, editor.nodes[layer.name]).output for layer in layers}
    return model.with_graph(index, editor.finish()), linear
