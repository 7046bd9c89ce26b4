"""The tensors that layers produce while a model is traced."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from qtquant.graph import Editor

# Takes an editor, a layer's name, and the tensors that go in and come out, and adds the nodes between them.
Builder = Callable[[Editor, str, str, str], None]


@dataclass(frozen=True)
class Tap:
    """One result of a layer. `result` and `source` are positions in `Recorder.values`."""

    name: str
    result: int
    # With a builder, the converter's operators between `source` and `result` give way to its own.
    source: int = -1
    builder: Builder | None = None


class Recorder:
    def __init__(self) -> None:
        self.values: list[Any] = []
        self.taps: list[Tap] = []

    def record(self, name: str, result: Any, source: Any = None, builder: Builder | None = None) -> None:
        for value in filter(tf.is_tensor, tf.nest.flatten(result)):
            self.taps.append(Tap(name, self._add_value(value), self._add_value(source) if builder else -1, builder))

    def _add_value(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1
