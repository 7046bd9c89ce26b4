"""Running a file on the original's samples, with its inputs and outputs lined up with the original's."""

from collections.abc import Mapping, Sequence

import numpy as np

from qtquant.backends.choice import runner_for
from qtquant.backends.executor import Batch
from qtquant.data import Samples
from qtquant.data.shapes import fits, is_channels_first
from qtquant.errors import ModelError
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.metadata import as_its_pixels, takes_other_pixels
from qtquant.graph import Graph, Model
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.wording import shape_text


class AlignedFile:
    def __init__(self, file: TfliteFile, original: Model, progress: Progress = SILENT) -> None:
        self._model, self._original = file.model, original
        count = _same_count("outputs", original.main.outputs, file.model.main.outputs)
        self._order = _matched(count, _output_namings(original), _output_namings(file.model))
        self._runner = runner_for(file, progress)

    def outputs(self, samples: Samples) -> list[Array]:
        """The real-valued outputs in the original's order, for as many samples as fit in memory."""
        outputs = self._runner.run(inputs_for_model(self._model, self._original, samples.read(samples.positions)))
        outputs = [outputs[position] for position in self._order]
        moved = [name in self._original.channels_moved for name in self._original.main.outputs]
        return [
            np.moveaxis(values, -3, -1) if is_moved and self._has_channels_first(index) else values
            for index, (values, is_moved) in enumerate(zip(outputs, moved, strict=True))
        ]

    def _has_channels_first(self, index: int) -> bool:
        """Whether the file gives that output of the original as its source does, and not as it was imported."""
        ours, theirs = self._original.main, self._model.main
        channels = ours.tensors[ours.outputs[index]].shape[-1]
        shape = theirs.tensors[theirs.outputs[self._order[index]]].shape
        if len(shape) != 4 or shape[1] != channels:
            return False
        # Where it would fit either way, it is as the file's images are.
        inputs = [theirs.tensors[name] for name in theirs.inputs]
        return shape[3] != channels or any(is_channels_first(tensor.open_shape or tensor.shape) for tensor in inputs)


def inputs_for_model(model: Model, original: Model, batch: Batch) -> list[Array]:
    """A batch of the original's inputs, in the order of the model's."""
    graph, inputs = model.main, {}
    count = _same_count("inputs", original.main.inputs, graph.inputs)
    positions = _matched(count, _input_namings(original), _input_namings(model))
    for name, position in zip(original.main.inputs, positions, strict=True):
        tensor, values = graph.tensors[graph.inputs[position]], batch[name]
        pattern, shape = tensor.open_shape or tensor.shape, values.shape[1:]
        if name in original.channels_moved and not fits(shape, pattern):
            values = np.moveaxis(values, -1, -3)
        if not fits(values.shape[1:], pattern):
            raise ModelError(f"the model takes {shape_text(pattern)}, and the original takes {shape_text(shape)}")
        inputs[position] = as_its_pixels(model, values) if takes_other_pixels(model, original) else values
    return [inputs[position] for position in sorted(inputs)]


def batch_for_model(model: Model, original: Model, batch: Batch) -> dict[str, Array]:
    """As `inputs_for_model`, under the model's names."""
    return dict(zip(model.main.inputs, inputs_for_model(model, original, batch), strict=True))


def _input_namings(model: Model) -> list[Mapping[str, int]]:
    in_signatures = [signature.inputs for signature in model.signatures if signature.graph == 0]
    return [_by_file_name(model.main, model.main.inputs), *in_signatures[:1]]


def _output_namings(model: Model) -> list[Mapping[str, int]]:
    in_signatures = [signature.outputs for signature in model.signatures if signature.graph == 0]
    return [_by_file_name(model.main, model.main.outputs), *in_signatures[:1]]


def _by_file_name(graph: Graph, ends: Sequence[str]) -> dict[str, int]:
    return {graph.tensors[name].file_name: position for position, name in enumerate(ends)}


def _matched(count: int, ours: Sequence[Mapping[str, int]], theirs: Sequence[Mapping[str, int]]) -> list[int]:
    """Their position for each of ours: by the first naming in which all names agree, and else in order."""
    for our_names, their_names in zip(ours, theirs, strict=False):
        if len(our_names) == count and our_names.keys() == their_names.keys():
            return [their_names[name] for name in sorted(our_names, key=our_names.__getitem__)]
    return list(range(count))


def _same_count(noun: str, ours: Sequence[str], theirs: Sequence[str]) -> int:
    if len(ours) != len(theirs):
        raise ModelError(f"the model has {len(theirs)} {noun}, and the original has {len(ours)}")
    return len(ours)
