"""What the layers give in the float model, at the places that the solver is shown."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.graph import Activation, Editor, Model, Node
from qtquant.graph.fake_quantize import without_rounding
from qtquant.graph.transformers import is_transformer
from qtquant.graph.value_ids import digest
from qtquant.numerics.arrays import Array
from qtquant.passes.memo import Memo, sampled_ids
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.passes.weights.places import Places, choose_places
from qtquant.passes.weights.recording import Recording, Track
from qtquant.progress import Progress

# The last layers' outputs, up to this many values, are recorded whole and kept. They then serve any later run, whatever
# places it wants. A change to an earlier layer leaves so much to solve that recording again adds little.
_WHOLE_VALUES = 18 << 20


class Targets:
    def __init__(
        self, unrounded: Model, index: int, matrices: Sequence[LayerMatrix], samples: Samples, memo: Memo
    ) -> None:
        """`unrounded` has its weights still as they were in float."""
        self._index, self._samples, self._memo = index, samples, memo
        # By layer, the tensor of the float model that holds its result ahead of its activation.
        self.float_model, self.tensors = _with_linear_outputs(unrounded, index, [each.node for each in matrices])
        # A transformer's layers are many and wide, so their rows do not fit in memory together, while its tensors do.
        self.fit_in_memory = not is_transformer(self.float_model.graphs[index])
        self.places = choose_places(self.float_model, index, matrices, samples, all_at_once=self.fit_in_memory)
        self._value_ids = sampled_ids(self.float_model, index, self.tensors.values(), samples)
        self._kept_places = self._whole_last_layers()
        self._recorded_places = self.places | self._kept_places
        self._at_hand: dict[str, Array] = {}

    def id_of(self, layer: str) -> str:
        return digest(self._value_ids[self.tensors[layer]], self.places[layer].id)

    def take(self, layer: str, progress: Progress) -> Array:
        """Its rows. Layers are taken in order, so one run of the model serves this one and all that follow."""
        if layer not in self._at_hand:
            layers = list(self.tensors)
            self._gather(layers[layers.index(layer) :], progress)
        values, places = self._at_hand.pop(layer), self.places[layer]
        if layer not in self._kept_places:
            self._memo.forget(np.ndarray, self._recording_key(layer))
            return values
        return np.asarray(values.reshape(len(self._samples), -1, values.shape[-1])[places.samples, places.rows])

    def recording(self, layers: Iterable[str]) -> Recording:
        """For a run of the float model over the samples. Once it is complete, `keep` takes it."""
        tensors = self.float_model.graphs[self._index].tensors
        tracks = {layer: Track(tensors[self.tensors[layer]], self._recorded_places[layer]) for layer in layers}
        return Recording(tracks, self._samples)

    def keep(self, recording: Recording) -> None:
        for layer, values in recording.values.items():
            values.flags.writeable = False
            self._memo.keep(self._recording_key(layer), values)

    def _recording_key(self, layer: str) -> tuple[str, str]:
        return self._value_ids[self.tensors[layer]], self._recorded_places[layer].id

    def _gather(self, layers: Sequence[str], progress: Progress) -> None:
        self._at_hand = self._memo.find_all(np.ndarray, {layer: self._recording_key(layer) for layer in layers})
        if missing := [layer for layer in layers if layer not in self._at_hand]:
            recording = self.recording(missing)
            runner = Slice(self.float_model, recording.tensors, graph=self._index)
            for chunk in self._samples.chunks():
                progress.check()
                runner.scan(chunk.read(chunk.positions), partial(recording.add, chunk))
            self.keep(recording)
            self._at_hand |= recording.values

    def _whole_last_layers(self) -> dict[str, Places]:
        graph, count = self.float_model.graphs[self._index], len(self._samples)
        places, room = {}, _WHOLE_VALUES
        for layer, name in reversed(self.tensors.items()):
            tensor = graph.tensors[name]
            room -= tensor.size * count
            if room < 0:
                break
            places[layer] = Places.everywhere(count, rows=tensor.size // tensor.shape[-1])
        return places


def _with_linear_outputs(model: Model, index: int, layers: Sequence[Node]) -> tuple[Model, dict[str, str]]:
    editor = Editor(without_rounding(model.graphs[index], lambda rounding: not rounding.fixed))
    linear = {}
    for layer in layers:
        node = editor.nodes[layer.name]
        linear[node.name] = node.output
        if activation := node.activation.op:
            linear[node.name] = result = editor.add_like(node.output, "linear")
            editor.update_node(replace(node.with_activation(Activation.NONE), outputs=(result,)))
            editor.add_node(Node("activation", activation, (result,), node.outputs))
    return model.with_graph(index, editor.finish()), linear
