"""The training loop."""

import math
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.findings import Code, Remedy, Subject
from qtquant.graph import Editor, Graph, Model
from qtquant.numerics.arrays import Array
from qtquant.numerics.quantizers import noise_at
from qtquant.passes.base import Context
from qtquant.passes.finetune.settings import TrainingSettings
from qtquant.passes.finetune.student import Student
from qtquant.passes.identifiers import Stage
from qtquant.passes.records import Training
from qtquant.progress import Stopped

_HELD_BACK_SHARE, _MOST_HELD_BACK = 0.1, 256
# Checks on the held-back samples: about this many, and one after each epoch at least.
_CHECKS = 16
_WARM_UP_SHARE = 0.05


def train(model: Model, samples: Samples, context: Context[TrainingSettings]) -> Graph:
    student = Student(model, context)
    if not student.layers:
        context.warn(Code.TRAINING_INCOMPLETE, "nothing was fine-tuned: no layer has a gradient from the outputs")
        return model.main
    trainer = _Trainer(model, student, samples, context)
    stopped_early = False
    try:
        trainer.run()
    except Stopped:
        context.progress.carry_on()
        stopped_early = True
        context.warn(Code.TRAINING_INCOMPLETE, "fine-tuning was stopped; the result has the best state so far")
    context.product = Training(tuple(trainer.curve), stopped_early)
    if trainer.best_state is None:
        slower = context.settings.finetune.learning_rate / 4
        context.warn(
            Code.TRAINING_NO_GAIN,
            "fine-tuning did not beat the solver's weights on held-back samples, so those are kept",
            subject=Subject.setting("finetune.learning_rate"),
            remedies=[
                Remedy("Train more slowly", {"finetune.learning_rate": slower}),
                Remedy("Do without training", {"finetune.epochs": 0}),
            ],
        )
        return model.main
    for variable, values in zip(student.variables, trainer.best_state, strict=True):
        variable.assign(values)
    student.set_noise(1)
    editor = Editor(model.main)
    for layer in student.layers.values():
        layer.store(editor)
        context.changed(f"Train: held-back loss from {trainer.first_loss:.3g} to {trainer.best_loss:.3g}", layer.node)
    return editor.finish()


class _Trainer:
    def __init__(self, model: Model, student: Student, samples: Samples, context: Context[TrainingSettings]) -> None:
        self._student, self._samples = student, samples
        self._progress, self._settings = context.progress, context.settings.finetune
        self._teacher = Slice(context.model_before(Stage.QUANTIZE), student.part.outputs)
        self._frozen = Slice(model, student.part.inputs)
        self._labels = _usable_labels(samples, student.classes, context)
        self._generator = np.random.default_rng(0)
        order = self._generator.permutation(len(samples))
        count = int(np.clip(_HELD_BACK_SHARE * len(order), 2, _MOST_HELD_BACK))
        self._held_back, self._training = order[:count], order[count:]
        self._optimizer = keras.optimizers.Adam()
        self._loss, self._step = tf.function(student.loss, autograph=False), tf.function(self._descend, autograph=False)
        self.first_loss = self.best_loss = math.inf
        self.best_state: list[Array] | None = None
        self.curve: list[dict[str, float]] = []

    def run(self) -> None:
        settings = self._settings
        size = min(settings.batch_size, len(self._training))
        per_epoch = len(self._training) // size
        steps, start = settings.epochs * per_epoch, time.monotonic()
        steps_per_check = max(min(steps // _CHECKS, per_epoch), 1)
        self.first_loss = self.best_loss = self._held_back_loss()
        self._plot(step=0, held_back_loss=self.first_loss)
        for step in range(steps):
            if step % per_epoch == 0:
                order = self._generator.permutation(self._training)
            done = (step + 1) / steps
            noise = noise_at(step / steps, settings.noise_start, settings.noise_finish, settings.noise_exponent)
            rate = settings.learning_rate * min(done / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * step / steps)) / 2
            self._student.set_noise(noise)
            self._optimizer.learning_rate = rate
            first = step % per_epoch * size
            loss = float(self._step(*self._batch(order[first : first + size])))
            self._plot(
                step=step + 1, loss=loss, noise=noise, seconds_left=(time.monotonic() - start) * (1 - done) / done
            )
            if (step + 1) % steps_per_check == 0 or done == 1:
                self._check(step + 1)
            self._progress.advance(step + 1, steps)

    def _plot(self, **values: float) -> None:
        self.curve.append(values)
        self._progress.plot(**values)

    def _batch(self, indices: Array) -> tuple[Any, Any, Any]:
        batch = self._samples.read(self._samples.positions[indices])
        labels = None if self._labels is None else self._labels[indices]
        return self._frozen.run(batch), self._teacher.run(batch), labels

    def _descend(self, inputs: Any, targets: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = self._student.loss(inputs, targets, labels)
        gradients = tape.gradient(loss, self._student.variables, unconnected_gradients="zero")
        finite = [tf.where(tf.math.is_finite(gradient), gradient, 0.0) for gradient in gradients]
        self._optimizer.apply_gradients(zip(finite, self._student.variables, strict=True))
        for layer in self._student.layers.values():
            layer.keep_in_range()
        return loss

    def _held_back_loss(self) -> float:
        self._student.set_noise(1)
        parts = np.array_split(self._held_back, math.ceil(len(self._held_back) / self._settings.batch_size))
        return float(np.mean([self._loss(*self._batch(part)) for part in parts]))

    def _check(self, step: int) -> None:
        loss = self._held_back_loss()
        self._plot(step=step, held_back_loss=loss)
        if loss < self.best_loss:
            self.best_loss, self.best_state = loss, [variable.numpy() for variable in self._student.variables]


def _usable_labels(samples: Samples, classes: int, context: Context[TrainingSettings]) -> Array | None:
    labels = samples.labels
    if labels is None or not context.settings.finetune.label_weight:
        return None
    if not classes or labels.ndim > 1 or labels.max() >= classes:
        context.warn(Code.UNUSABLE_LABELS, "the labels are not used in training: they do not fit the model's output")
        return None
    return np.maximum(labels, -1)
