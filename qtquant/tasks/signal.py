"""Any other model. Its outputs are the answer, so signal to noise is its only figure."""

from collections.abc import Sequence
from typing import Self

from qtquant.graph import Model
from qtquant.numerics.arrays import Array
from qtquant.tasks.base import Task, TaskKind


class Signal(Task):
    kind = TaskKind.SIGNAL

    @classmethod
    def recognize(cls, model: Model, *, labelled: bool) -> Self:
        return cls()

    def decode(self, outputs: Sequence[Array]) -> list[int]:
        return []

    def score(self, answers: Sequence[int], truth: Sequence[int]) -> None:
        return None
