"""The jobs that models do. Each is one file, listed in `recognition`."""

from qtquant.tasks.base import Task
from qtquant.tasks.classification import Classification
from qtquant.tasks.custom import OwnMetric
from qtquant.tasks.items import Items
from qtquant.tasks.metrics import Metric, TaskKind
from qtquant.tasks.recognition import Job, recognize_job

__all__ = ["Classification", "Items", "Job", "Metric", "OwnMetric", "Task", "TaskKind", "recognize_job"]
