"""What a caller must know of a model, beyond its tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qtquant.data import Samples
from qtquant.data.class_names import read_class_names
from qtquant.data.preprocessing import preprocessing_without_samples
from qtquant.data.samples import Preprocessing
from qtquant.errors import RecipeError
from qtquant.findings import Subject
from qtquant.formats.tflite import metadata
from qtquant.graph import Model, Op
from qtquant.recipe.data import DataSettings
from qtquant.recipe.task import TaskSettings
from qtquant.tasks.base import Task
from qtquant.tasks.classification import Classification
from qtquant.tasks.detection import Detection
from qtquant.tasks.detection.reading import Reading
from qtquant.tasks.segmentation import Segmentation

_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Usage:
    # For each input of the main graph, in order.
    preprocessing: tuple[Preprocessing, ...]
    settings: DataSettings
    # The main one, if it is known.
    task: Task[Any] | None = None
    names_by_class: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: Model,
        settings: DataSettings,
        samples: Samples | None = None,
        task: Task[Any] | None = None,
        class_names: Mapping[int, str] | None = None,
    ) -> "Usage":
        """The samples were read for that model. Without them, the settings and its own metadata must do."""
        inputs = model.main.inputs
        if samples and samples.preprocessing:
            steps = tuple(samples.preprocessing[name] for name in inputs)
        else:
            steps = tuple(preprocessing_without_samples(model, settings))
        names = (samples.class_names if samples else None) or class_names or metadata.class_names(model)
        return cls(steps, settings, task, names)

    def of_pixels(self) -> "Usage":
        """For a file that applies its source's convention itself."""
        return replace(self, preprocessing=(Preprocessing(metadata.PIXELS, is_of_pixels=True),))

    @property
    def classifier(self) -> Classification | None:
        """The task, if it gives one class a call."""
        return self.task if isinstance(self.task, Classification) and self.task.steps == 1 else None

    @property
    def segmenter(self) -> Segmentation | None:
        return self.task if isinstance(self.task, Segmentation) else None

    @property
    def reading(self) -> Reading | None:
        """A detector's."""
        return self.task.head.reading if isinstance(self.task, Detection) else None

    @property
    def class_names(self) -> list[str]:
        """In the model's order. A class that the samples lack goes by its number. Empty if none has a name."""
        names = {index: name for index, name in self.names_by_class.items() if 0 <= index < _MOST_CLASSES}
        if not names:
            return []
        return [names.get(index, str(index)) for index in range(self._class_count or max(names) + 1)]

    @property
    def _class_count(self) -> int:
        """0 where the outputs do not tell."""
        if (reading := self.reading) and not reading.classes:
            return reading.scores.stop - reading.scores.start - (reading.background is not None)
        task = self.classifier or self.segmenter
        return task.classes if task else 0


def task_by_form(model: Model, settings: TaskSettings, class_names: Mapping[int, str]) -> Task[Any] | None:
    """Without samples, only a plain classifier can be told: by its softmax, its class names, or the recipe's word."""
    graph = model.main
    shape = graph.tensors[graph.outputs[0]].shape if len(graph.outputs) == 1 else ()
    if not shape or not math.prod(shape) == shape[-1] > 1 or settings.kind not in ("auto", "classification"):
        return None
    ends_in_softmax = any(node.op is Op.SOFTMAX for node in graph.nodes[-2:])
    is_named = len(class_names or metadata.class_names(model)) == shape[-1]
    is_classifier = ends_in_softmax or is_named or settings.kind == "classification"
    return Classification(outputs=(0,), classes=shape[-1]) if is_classifier else None


def read_classes(name: str | None, *, samples: Path | None = None, model: Path | None = None) -> dict[int, str]:
    """Those of the file that `task.classes` names."""
    return read_class_names(_find_classes(name, samples, model)) if name else {}


def _find_classes(name: str, samples: Path | None, model: Path | None) -> Path:
    """A recipe is used from many folders, so a relative path may also start at the samples or at the model."""
    folders = [Path()]
    if samples:
        folders += [samples, *samples.absolute().parents[:2]]
    if model:
        folders.append(model.parent)
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise RecipeError(
        f"task.classes: there is no file '{name}' here, or beside the samples or the model",
        subject=Subject.setting("task.classes"),
    )
