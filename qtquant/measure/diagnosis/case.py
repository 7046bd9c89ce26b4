"""A set of samples that is in doubt, and the other ways in which it could be fed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Remedy, Subject
from qtquant.graph import Activation, Op
from qtquant.graph.layers import sole_reader
from qtquant.graph.operators import Category, operator_of
from qtquant.importers import Original
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.assignments import assignment
from qtquant.recipe.data import CONVENTIONS, Convention, DataSettings
from qtquant.tasks import Classification, Items, Task

# Keys of `[data]`.
Changes: TypeAlias = dict[str, Any]

# Training leaves a first layer's results with a spread of about 1. Pixels on the wrong scale miss that a hundredfold.
_USUAL_SPREAD = (0.04, 6.0)
_SPREAD_SAMPLES = 4
_UNCHANGED: Changes = {"preprocessing": "none", "mean": None, "std": None}


def has_telling_labels(task: Task[Any], samples: Samples) -> bool:
    """Labels that are all one class cannot tell a model that works from one that always gives that class."""
    if isinstance(task, Classification) and samples.labels is not None:
        return task.labelled and len(np.setdiff1d(samples.labels, UNLABELLED)) > 1
    return task.labelled


@dataclass(frozen=True)
class Case:
    original: Original
    samples: Samples
    # The model's main one.
    task: Task[Any]
    settings: DataSettings
    # Gives the same samples under other settings.
    read_again: Callable[[DataSettings], Samples]
    # What messages call the samples.
    name: str
    progress: Progress

    @property
    def has_telling_labels(self) -> bool:
        return has_telling_labels(self.task, self.samples)

    @property
    def takes_one_image(self) -> bool:
        return len(self.samples.shapes) == 1 and Items(self.samples).image_size is not None

    def outputs(self, samples: Samples) -> list[Array]:
        """The original's, by item."""
        by_chunk = [Items(chunk).split(self.original.outputs(chunk)) for chunk in samples.chunks()]
        return list(map(np.concatenate, zip(*by_chunk, strict=True)))

    def is_off_scale(self, samples: Samples) -> bool:
        """Whether the first layer's results are far larger or smaller than a trained network's are. Runs only that."""
        if self._first_layer is None:
            return False
        few = samples.at_most(_SPREAD_SAMPLES)
        (values,) = self._first_layer.run(few.read(few.positions)).values()
        spreads = values.reshape(-1, values.shape[-1]).std(0, dtype=float)
        # Training leaves many channels dead, so the livelier half speak for the layer.
        low, high = _USUAL_SPREAD
        return not low < np.quantile(spreads, 0.6) < high

    @cached_property
    def _first_layer(self) -> Slice | None:
        """With its batch norm, and without its activation, which may cap what is too large."""
        model = self.original.model
        graph = model.main
        first = next((node for node in graph.nodes if operator_of(node).category is Category.LAYER), None)
        if first is None or not self.takes_one_image or first.op not in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D):
            return None
        reader = sole_reader(graph, first.output)
        if reader and reader.op is Op.BATCH_NORM:
            return Slice(model, [reader.output])
        nodes = tuple(node.with_activation(Activation.NONE) if node is first else node for node in graph.nodes)
        return Slice(model.with_graph(0, replace(graph, nodes=nodes)), [first.output])

    def changed(self, changes: Changes, count: int) -> Samples:
        count = min(count, self.settings.max_samples or count)
        return self.read_again(self.settings.model_copy(update={**changes, "max_samples": count}))

    def alternatives(self, count: int, *, swap_colours: bool) -> Iterator[tuple[Changes, Samples]]:
        """That many samples under each usual convention. They may have been stored in another than plain pixels."""
        self.progress.begin("Try other preprocessing")
        stored = self.stored_convention(count) or CONVENTIONS["none"]
        candidates = []
        for name, convention in CONVENTIONS.items():
            # Caffe's convention swaps the colours by itself.
            orders = (
                [False, True] if swap_colours and not convention.bgr else [self.settings.bgr and not convention.bgr]
            )
            candidates += [_to_convention(name, stored, bgr=bgr) for bgr in orders]
        for changes in self.progress.each(candidates):
            try:
                yield changes, self.changed(changes, count)
            except DataError:
                # It is for other channels than the model has.
                continue

    def stored_convention(self, count: int) -> Convention | None:
        """The one that the values have before any preprocessing, judged by their range. None if they are no pixels."""
        if not self.takes_one_image:
            return None
        low, high = self.changed(_UNCHANGED | {"bgr": False}, count).value_range
        for name in ("unit", "symmetric", "imagenet", "none"):
            mean, std, _ = CONVENTIONS[name]
            black, white = np.min(np.divide(np.negative(mean), std)), np.max(np.subtract(255, mean) / std)
            slack = (white - black) / 100
            if black - slack <= low and high <= white + slack and high - low > (white - black) / 8:
                return CONVENTIONS[name]
        return None

    def finding(self, problem: str, changes: Changes | None = None, outcome: str = "") -> Finding:
        """With the changes as its remedy, if there are any. `outcome` says what they achieve."""
        text, subject = f"{self.name}: {problem}", Subject.samples(self.name)
        values = {f"data.{key}": new for key, new in (changes or {}).items() if new != getattr(self.settings, key)}
        if not values:
            return Finding(Code.PREPROCESSING, text, subject)
        words = _words(values)
        return Finding(
            Code.PREPROCESSING, f"{text}; with {words} {outcome}", subject, (Remedy(f"Use {words}", values),)
        )


def _to_convention(name: str, stored: Convention, *, bgr: bool) -> Changes:
    """The settings that bring values of the stored convention to the named one."""
    wanted = CONVENTIONS[name]
    if stored == CONVENTIONS["none"]:
        return _UNCHANGED | {"preprocessing": name, "bgr": bgr}
    if stored == wanted and not bgr:
        return _UNCHANGED | {"bgr": False}
    bgr = bgr or wanted.bgr
    stored_mean, stored_std = (np.flip(part) if bgr else np.array(part) for part in stored[:2])
    mean, std = (wanted.mean - stored_mean) / stored_std, wanted.std / stored_std
    return {"preprocessing": "auto", "mean": _setting(mean) if np.any(mean) else None, "std": _setting(std), "bgr": bgr}


def _setting(values: Array) -> float | tuple[float, ...]:
    rounded = tuple(float(f"{value:.5g}") for value in np.ravel(values))
    return rounded if len(set(rounded)) > 1 else rounded[0]


def _words(values: Mapping[str, Any]) -> str:
    return ", ".join(f"no {key}" if value is None else assignment(key, value) for key, value in values.items())
