"""What a task is: the job that a model does, and how to tell whether it still does it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import ClassVar, Self

from qtquant.graph import Model
from qtquant.numerics.arrays import Array


class TaskKind(Enum):
    CLASSIFICATION = "classification"
    SIGNAL = "signal"


class Task(ABC):
    kind: ClassVar[TaskKind]

    @classmethod
    @abstractmethod
    def recognize(cls, model: Model, *, labelled: bool) -> Self | None:
        """The task, if the model's outputs look like its. `labelled` says whether the samples have labels."""

    @abstractmethod
    def decode(self, outputs: Sequence[Array]) -> list[int]:
        """The answers in a batch of real-valued outputs; none for a task that is judged by the values themselves."""

    @abstractmethod
    def score(self, answers: Sequence[int], truth: Sequence[int]) -> float | None:
        """From 0 to 100; None where there is nothing to score."""
