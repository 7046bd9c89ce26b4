"""Running a model's written bytes on samples, and scoring its outputs against the original's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.backends import micro
from qtquant.backends.executor import Batch, Slice, to_real, to_stored
from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError, ModelError
from qtquant.formats.tflite import write_tflite
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Model
from qtquant.numerics.arrays import Array, sqnr_db
from qtquant.progress import SILENT, Progress
from qtquant.wording import shape_text

# Stands for "no error at all", which JSON has no number for.
EXACT_DB = 200.0


def decibels(signal: float, noise: float) -> float:
    return float(np.clip(np.nan_to_num(sqnr_db(signal, noise), nan=-EXACT_DB), -EXACT_DB, EXACT_DB))


def energies(expected: Array, actual: Array) -> Array:
    """The signal's and the error's energy in each sample, as two rows."""
    expected = expected.reshape(len(expected), -1).astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.where(np.isfinite(expected), expected - actual.reshape(expected.shape), 0)
        return np.array(
            [np.square(side).sum(1, dtype=float) for side in (np.nan_to_num(expected, posinf=0, neginf=0), error)]
        )


def counterparts(original: Model, other: Model, side: str) -> list[str]:
    """The other model's inputs or outputs in the original's order: by name where all names agree, else by position."""
    ours, theirs = getattr(original.main, side), getattr(other.main, side)
    if len(ours) != len(theirs):
        raise ModelError(f"{other.path or 'a model'}: has {len(theirs)} {side}, and the first model has {len(ours)}")
    names: list[dict[str, int]] = [
        next((getattr(signature, side) for signature in model.signatures if signature.graph == 0), {})
        for model in (original, other)
    ]
    if set(ours) == set(theirs):
        return list(ours)
    if len(names[0]) == len(ours) and set(names[0]) == set(names[1]):
        return [theirs[names[1][name]] for name in sorted(names[0], key=names[0].__getitem__)]
    return list(theirs)


def feed_for(original: Model, other: Model, batch: Batch) -> dict[str, Array]:
    feed = {}
    for ours, theirs in zip(original.main.inputs, counterparts(original, other, "inputs"), strict=True):
        tensor, shape = other.main.tensors[theirs], batch[ours].shape[1:]
        pattern = tensor.open_shape or tensor.shape
        if len(pattern) != len(shape) or any(size not in (-1, own) for size, own in zip(pattern, shape, strict=True)):
            raise ModelError(
                f"{other.path or 'a model'}: takes {shape_text(pattern)}, and the first model takes {shape_text(shape)}"
            )
        feed[theirs] = batch[ours]
    return feed


def needs_micro(model: Model) -> bool:
    return any(node.custom_code == DECODE for _, node in model.nodes())


def outputs_by_batch(
    original: Model, model: Model, samples: Samples, progress: Progress = SILENT
) -> Iterator[list[Array]]:
    """The real-valued outputs, in the original's order. The samples are the original's."""
    graph, names = model.main, counterparts(original, model, "outputs")
    on_micro = needs_micro(model) and micro.is_installed()
    runner = None if on_micro else Slice(model.map_graphs(decoded))
    done = 0
    # Each run on Micro starts a process, so its batches are large.
    for batch in samples.batches(large=on_micro):
        progress.advance(done, len(samples))
        feed = feed_for(original, model, batch)
        if runner:
            values = runner.run(feed)
        else:
            stored = [to_stored(feed[name], graph.tensors[name]) for name in graph.inputs]
            results = micro.run_on_micro(write_tflite(model), stored, len(graph.outputs), progress).outputs
            values = {
                name: to_real(result, graph.tensors[name]) for name, result in zip(graph.outputs, results, strict=True)
            }
        done += len(values[names[0]])
        yield [values[name] for name in names]


@dataclass(frozen=True)
class Answers:
    """How a model did on each sample."""

    sqnr_db: list[float]
    # For a classifier, a class for each sample; several where one run takes several.
    classes: list[int] | None
    original_classes: list[int] | None
    labels: list[int] | None

    def share(self, first: Sequence[int] | None, second: Sequence[int] | None) -> float | None:
        if first is None or second is None:
            return None
        known = np.not_equal(second, UNLABELLED)
        return float(100 * np.equal(first, second)[known].mean()) if known.any() else None

    @property
    def top1(self) -> float | None:
        return self.share(self.classes, self.labels)

    @property
    def agreement(self) -> float | None:
        return self.share(self.classes, self.original_classes)


def class_count(model: Model, labelled: bool) -> int:
    """0 for a model that is no classifier. A single sigmoid output has two classes."""
    graph = model.main
    if len(graph.outputs) != 1 or not graph.inputs:
        return 0
    output, node = graph.tensors[graph.outputs[0]], graph.producer(graph.outputs[0])
    while node and ("QUANT" in node.op or node.op == "RESHAPE"):
        node = graph.producer(node.inputs[0])
    op = node.op if node else ""
    if (
        len(output.shape) < 2
        or output.size != output.shape[0] * output.shape[-1]
        or not (output.is_float or output.quantization)
    ):
        return 0
    if output.shape[-1] == 1:
        return 2 if op == "LOGISTIC" else 0
    reconstructs = output.shape == graph.tensors[graph.inputs[0]].shape
    return output.shape[-1] if labelled or "SOFTMAX" in op or not reconstructs else 0


def classes_of(outputs: Array) -> list[int]:
    rows = outputs.reshape(-1, outputs.shape[-1])
    return list(map(int, rows.argmax(1) if rows.shape[1] > 1 else rows[:, 0] > 0.5))


def score(original: Model, model: Model, samples: Samples, progress: Progress = SILENT) -> tuple[Answers, list[float]]:
    """The answers, and the SQNR of each output over all samples."""
    classifies = class_count(original, samples.labels is not None)
    reference, done = Slice(original.map_graphs(decoded)), 0
    parts, picks = list[Array](), (list[int](), list[int]())
    for actual in outputs_by_batch(original, model, samples, progress):
        expected = actual
        if model is not original:
            values = reference.run(samples.read(samples.positions[done : done + len(actual[0])]))
            expected = [values[name] for name in original.main.outputs]
        done += len(actual[0])
        if wrong := next(
            ((ours, theirs) for ours, theirs in zip(expected, actual, strict=True) if ours.size != theirs.size), None
        ):
            shapes = " and ".join(shape_text(side.shape[1:]) for side in wrong)
            raise ModelError(f"{model.path or 'a model'}: its outputs differ in shape from the first model's: {shapes}")
        parts.append(np.array(list(map(energies, expected, actual))))
        for found, side in zip(picks, (actual, expected), strict=True):
            found += classes_of(side[0]) if classifies else []
    if not parts:
        raise DataError("there are no samples to measure on")
    by_output = np.concatenate(parts, axis=2)
    labels = samples.labels.ravel().tolist() if classifies and samples.labels is not None else None
    answers = Answers(
        [decibels(*pair) for pair in by_output.sum(0).T],
        picks[0] or None,
        picks[1] or None,
        labels if labels and len(labels) == len(picks[0]) else None,
    )
    return answers, [decibels(*pair) for pair in by_output.sum(2)]
