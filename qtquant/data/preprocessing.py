"""Which inputs the recipe's mean, std and colour order are for, and along which of their axes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qtquant.data.column import Column
from qtquant.data.samples import Preprocessing, choice
from qtquant.data.shapes import is_channels_first
from qtquant.errors import DataError, RecipeError
from qtquant.formats.tflite.metadata import normalization
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import CONVENTIONS, Convention, DataSettings
from qtquant.wording import listed, shape_text

# An input is judged by about this many of its values, from at least this many samples.
_JUDGED_VALUES, _FEWEST_JUDGED = 1 << 22, 8
# The brightest pixel of several images is above this. Masks, class maps and depths in metres stay below it.
_DARKEST_WHITE = 64


@dataclass(frozen=True)
class RealInput:
    """An input that takes real values, with its samples."""

    port: Port
    shape: tuple[int, ...]
    column: Column


def preprocessing_without_samples(model: Model, settings: DataSettings) -> Iterator[Preprocessing]:
    """For each input of the main graph. Of several, only those named or shaped like images get the recipe's."""
    ports = [port for port in model.ports if port.graph == 0]
    for position, port in enumerate(ports):
        shape, convention = port.tensor.shape, recipe_convention(settings)
        is_image = len(shape) == 4 and shape[_usual_axis(shape)] in (1, 3, 4)
        is_chosen = len(ports) == 1 or is_image
        if settings.preprocessed_inputs:
            is_chosen = bool(set(port.aliases) & set(settings.preprocessed_inputs))
        if leaves_preprocessing_open(settings) and (mean_and_std := normalization(model, position)):
            convention, is_chosen = Convention(*mean_and_std, bgr=convention.bgr), True
        if is_chosen and takes_real_values(port):
            is_given = convention != CONVENTIONS["none"] or settings.preprocessing == "none"
            yield Preprocessing(convention, channel_axis(convention, port, shape), is_image and is_given)
        else:
            yield Preprocessing()


def holds_pixels(shape: tuple[int, ...], column: Column) -> bool:
    return _are_pixels(shape, column.read(choice(column.shape[0], _FEWEST_JUDGED)))


def leaves_preprocessing_open(settings: DataSettings) -> bool:
    """Whether the recipe gives no mean or std, by name or by value, so that the model's metadata may."""
    return settings.preprocessing == "auto" and settings.mean is None and settings.std is None


def recipe_convention(settings: DataSettings) -> Convention:
    if settings.preprocessing == "auto":
        return Convention(settings.mean or 0.0, settings.std or 1.0, settings.bgr)
    convention = CONVENTIONS[settings.preprocessing]
    return convention._replace(bgr=convention.bgr or settings.bgr)


def takes_real_values(port: Port) -> bool:
    """False for token ids and integer masks, which are fed as they are."""
    return port.tensor.dtype.startswith("float") or port.tensor.quantization is not None


def check_input_names(model: Model, settings: DataSettings) -> None:
    ports = list(filter(takes_real_values, model.ports))
    for name in settings.preprocessed_inputs:
        if not any(name in port.aliases for port in ports):
            inputs = listed(f"'{port.aliases[0]}'" for port in ports) or "none"
            raise RecipeError(f"data.preprocessed_inputs: '{name}' is no input of real values; the model has {inputs}")


def inputs_to_preprocess(inputs: Sequence[RealInput], settings: DataSettings) -> Sequence[RealInput]:
    """Those that the recipe names; else the images; else all that are no masks and have the mean's channels."""
    if settings.preprocessed_inputs:
        return [one for one in inputs if set(one.port.aliases) & set(settings.preprocessed_inputs)]
    convention = recipe_convention(settings)
    if len(inputs) < 2 or convention == CONVENTIONS["none"]:
        return inputs
    images, signals = [], []
    for one in inputs:
        values = _some_values(one.column)
        if _are_pixels(one.shape, values):
            images.append(one)
        elif not np.isin(values, (0, 1)).all():
            signals.append(one)
    candidates = images or signals or inputs
    return [one for one in candidates if _find_axis(convention, one.shape) is not None] or candidates


def channel_axis(convention: Convention, port: Port, shape: tuple[int, ...]) -> int:
    """The axis that has one mean and std for each of its places, counted from the end. Raises if there is none."""
    axis = _find_axis(convention, shape)
    if axis is not None:
        return axis
    channels = shape[_usual_axis(shape)] if shape else 1
    key, count = next((key, count) for key, count in _counts(convention).items() if count not in (1, channels))
    raise DataError(f"data.{key}: is for {count} channels, but the input '{port.aliases[0]}' is {shape_text(shape)}")


def _some_values(column: Column) -> Array:
    count = max(_JUDGED_VALUES // math.prod(column.shape[1:]), _FEWEST_JUDGED)
    return column.read(choice(column.shape[0], count))


def _are_pixels(shape: tuple[int, ...], values: Array) -> bool:
    has_colours = len(shape) >= 4 and shape[_usual_axis(shape)] in (1, 3, 4)
    is_grey = len(shape) == 3 and values.dtype == np.uint8
    return (has_colours or is_grey) and bool(values.min() >= 0 and _DARKEST_WHITE <= values.max() <= 255)


def _counts(convention: Convention) -> dict[str, int]:
    return {"mean": np.size(convention.mean), "std": np.size(convention.std), "bgr": 3 if convention.bgr else 1}


def _usual_axis(shape: tuple[int, ...]) -> int:
    return -3 if is_channels_first(shape) else -1


def _find_axis(convention: Convention, shape: tuple[int, ...]) -> int | None:
    counts = set(_counts(convention).values()) - {1}
    if not counts:
        return _usual_axis(shape)
    if len(counts) > 1 or not shape:
        return None
    (count,) = counts
    if shape[_usual_axis(shape)] == count:
        return _usual_axis(shape)
    if convention.bgr or convention in CONVENTIONS.values():
        # It is for colours, and three rows of a grey image are none.
        return None
    # A shape cannot tell 1×1×128×6 sensor readings from an image with its channel first. The number of means can.
    return next((axis for axis in (-1, 1 - len(shape)) if axis and shape[axis] == count), None)
