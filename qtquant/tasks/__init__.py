"""The jobs that models do. Each is one file, listed here."""

from qtquant.graph import Model
from qtquant.tasks.base import Task, TaskKind
from qtquant.tasks.classification import Classification
from qtquant.tasks.signal import Signal

__all__ = ["Classification", "Task", "TaskKind", "recognize_task"]

# In the order that they are tried. The last takes any model.
_TASKS: tuple[type[Task], ...] = (Classification, Signal)


def recognize_task(model: Model, *, labelled: bool) -> Task:
    return next(filter(None, (task.recognize(model, labelled=labelled) for task in _TASKS)))
