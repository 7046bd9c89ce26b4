"""Values to draw. They are pictures and not figures, so the source runs as a `.tflite`, which needs no framework."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.measure.outputs import AlignedFile, batch_for_model
from qtquant.measure.probe import origin_of
from qtquant.numerics.arrays import Array
from qtquant.session.session import Session
from qtquant.tasks import TaskKind

_ACTIVATION_SAMPLES = 16
_ACTIVATION_VALUES = 200_000


@dataclass(frozen=True)
class SampleView:
    index: int
    inputs: Mapping[str, Array]
    # By the original's output names. `actual` is empty when there is no result.
    expected: Mapping[str, Array]
    actual: Mapping[str, Array]
    # The outputs that hold a score for each class.
    class_scores: frozenset[str]


class Activations(NamedTuple):
    """Some of a tensor's values, one row a channel. A side is None where its model lacks the tensor."""

    before: Array | None
    after: Array | None


def view_sample(session: Session, result: TfliteFile | None, index: int) -> SampleView:
    sample, source = session.required_samples(session.measuring_role).take([index]), session.runnable

    def outputs(file: TfliteFile) -> dict[str, Array]:
        values = AlignedFile(file, source.model).outputs(sample)
        return {name: batch[0] for name, batch in zip(source.model.main.outputs, values, strict=True)}

    inputs = {name: batch[0] for name, batch in sample.read(sample.positions).items()}
    expected, names = outputs(source.file), source.model.main.outputs
    tasks = session.job(session.measuring_role, by_import=True).tasks
    classifying = (names[task.outputs[0]] for task in tasks if task.kind is TaskKind.CLASSIFICATION)
    class_scores = frozenset(name for name in classifying if np.squeeze(expected[name]).ndim == 1)
    return SampleView(index, inputs, expected, outputs(result) if result else {}, class_scores)


def view_activations(session: Session, before: Model, after: Model | None, tensor: str) -> Activations:
    """`tensor` is `after`'s, or `before`'s when there is no `after`."""
    samples = session.required_samples(session.measuring_role).at_most(_ACTIVATION_SAMPLES)
    batch = samples.read(samples.positions)

    def by_channel(model: Model, name: str) -> Array:
        runner = Slice(model.map_graphs(decoded), [name])
        values = runner.run(batch_for_model(model, session.laid_out.model, batch))[name]
        rows = values.reshape(-1, values.shape[-1])
        # An odd stride does not keep to the same columns of an image whose width is even.
        stride = rows.size // _ACTIVATION_VALUES // 2 * 2 + 1
        return np.ascontiguousarray(rows[::stride].T, np.float32)

    if after is None:
        return Activations(by_channel(before, tensor), None)
    origin = origin_of(before.main, after.main, tensor)
    return Activations(by_channel(before, origin) if origin else None, by_channel(after, tensor))
