"""From a column of a source to the values of one input: layout, preprocessing and type."""

import math
from dataclasses import dataclass

import numpy as np

from qtquant.data.shapes import fits, is_channels_first
from qtquant.data.source import Column
from qtquant.errors import DataError
from qtquant.formats.tflite.metadata import normalization
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array, along
from qtquant.recipe.data import CONVENTIONS, Convention, DataSettings
from qtquant.wording import shape_text


@dataclass(frozen=True)
class Feed:
    column: Column
    port: Port
    shape: tuple[int, ...]
    # How many of the source's samples one invocation takes.
    group: int
    transposed: bool
    convention: Convention

    @property
    def is_real(self) -> bool:
        return is_real(self.port)

    def read(self, positions: Array) -> Array:
        values = self.column.read((positions[:, None] * self.group + np.arange(self.group)).ravel())
        values = (np.moveaxis(values, -1, -3) if self.transposed else values).reshape(len(positions), *self.shape)
        if not self.is_real:
            with np.errstate(invalid="ignore"):
                exact = values.astype(self.port.tensor.dtype.numpy)
            if not np.array_equal(exact, values):
                wrong = values[exact != values].flat[0]
                raise DataError(
                    f"the input '{self.port.aliases[0]}' is {self.port.tensor.dtype}, which cannot hold {wrong}"
                )
            return exact
        axis, (mean, std, bgr) = 2 if is_channels_first(self.shape) else -1, self.convention
        with np.errstate(over="ignore"):
            values = np.asarray(np.flip(values, axis) if bgr else values, np.float32, order="C")
        if np.any(np.not_equal(mean, 0)) or np.any(np.not_equal(std, 1)):
            mean_along, std_along = (along(np.array(term, np.float32), axis, values.ndim) for term in (mean, std))
            values = (values - mean_along) / std_along
        return values


def is_real(port: Port) -> bool:
    """Token ids and masks are not: they are fed as they are."""
    return port.tensor.dtype.startswith("float") or port.tensor.quantization is not None


def layout(sample: tuple[int, ...], pattern: tuple[int, ...], noun: str) -> tuple[tuple[int, ...], int, bool] | None:
    """The input's shape, how many samples fill it, and whether their channels must move to the front."""
    moved = (*sample[:-3], sample[-1], *sample[-3:-1]) if len(sample) >= 3 and is_channels_first(pattern) else None
    for shape, transposed in [(sample, False), (moved, True)][:: -1 if noun == "image" else 1]:
        if shape is None:
            continue
        for whole in (shape, (1, *shape), (1, *shape, 1)):
            if fits(whole, pattern):
                return whole, 1, transposed
        if -1 not in pattern and _squeezed(shape) == _squeezed(pattern):
            return pattern, 1, transposed
        if pattern and -1 not in pattern and _squeezed(shape) == _squeezed(pattern[1:]):
            return pattern, pattern[0], transposed
    if noun == "row" and pattern.count(-1) <= 1:
        rest = math.prod(size for size in pattern if size > 0)
        if sample[0] == rest or (-1 in pattern and sample[0] % rest == 0):
            return tuple(sample[0] // rest if size < 0 else size for size in pattern), 1, False
    return None


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def convention_for(
    port: Port, model: Model, settings: DataSettings, column: Column, shape: tuple[int, ...]
) -> Convention:
    if settings.preprocessing != "auto":
        convention = CONVENTIONS[settings.preprocessing]
    elif (settings.mean, settings.std) != (None, None):
        convention = Convention(settings.mean or 0.0, settings.std or 1.0)
    elif column.dtype == np.uint8 and port.graph == 0:
        convention = Convention(*normalization(model, model.main.inputs.index(port.tensor.name)) or (0.0, 1.0))
    else:
        convention = CONVENTIONS["none"]
    convention = convention._replace(bgr=convention.bgr or settings.bgr)
    channels = shape[1] if is_channels_first(shape) else shape[-1] if shape else 1
    for key, count in (
        ("mean", np.size(convention.mean)),
        ("std", np.size(convention.std)),
        ("bgr", 3 if convention.bgr else 1),
    ):
        if count not in (1, channels) and is_real(port):
            raise DataError(
                f"data.{key}: is for {count} channels, but the input '{port.aliases[0]}' is {shape_text(shape)}"
            )
    return convention
