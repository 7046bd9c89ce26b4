"""From a column of raw samples to the values of one input: layout, preprocessing and type."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.data.column import Column
from qtquant.data.layout import Layout, find_layout
from qtquant.data.preprocessing import (
    RealInput,
    channel_axis,
    check_input_names,
    holds_pixels,
    inputs_to_preprocess,
    leaves_preprocessing_open,
    recipe_convention,
    takes_real_values,
)
from qtquant.data.samples import Preprocessing
from qtquant.data.shapes import fits, shape_pattern
from qtquant.data.source import Noun, RawSamples
from qtquant.errors import DataError
from qtquant.formats.tflite.metadata import normalization
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array, along
from qtquant.recipe.data import CONVENTIONS, Convention, DataSettings
from qtquant.wording import listed, shape_text


class ShapeMismatch(DataError):
    """The samples are of another shape than the input."""


@dataclass(frozen=True)
class Feed:
    column: Column
    port: Port
    layout: Layout
    convention: Convention = CONVENTIONS["none"]
    # Counted from the end.
    channel_axis: int = -1
    # Whether the recipe's preprocessing is for other inputs.
    spared: bool = False

    @property
    def raw_count(self) -> int:
        return self.column.shape[0]

    @property
    def invocations(self) -> int:
        """How many whole batches the raw samples fill."""
        return self.raw_count // self.layout.batch_size

    def read(self, positions: Array) -> Array:
        """The input's values for each of these invocations, stacked."""
        batch_size = self.layout.batch_size
        raw_positions = positions[:, None] * batch_size + np.arange(batch_size)
        values = self.column.read(raw_positions.ravel())
        if self.layout.row_shape:
            values = values.reshape(-1, *self.layout.row_shape)
        if self.layout.channels:
            values = np.moveaxis(values, *self.layout.channels)
        values = values.reshape(len(positions), *self.layout.shape)
        return self._preprocess(values) if takes_real_values(self.port) else self._cast_exactly(values)

    def preprocessing(self, noun: Noun) -> Preprocessing:
        is_of_pixels = noun is Noun.IMAGE or holds_pixels(self.layout.shape, self.column)
        return Preprocessing(self.convention, self.channel_axis, is_of_pixels)

    def _preprocess(self, values: Array) -> Array:
        mean, std, bgr = self.convention
        if bgr:
            values = np.flip(values, self.channel_axis)
        with np.errstate(over="ignore"):
            values = np.asarray(values, np.float32, order="C")
        if np.any(np.not_equal(mean, 0)) or np.any(np.not_equal(std, 1)):
            means = along(np.array(mean, np.float32), self.channel_axis, values.ndim)
            stds = along(np.array(std, np.float32), self.channel_axis, values.ndim)
            values = (values - means) / stds
        return values

    def _cast_exactly(self, values: Array) -> Array:
        dtype = self.port.tensor.dtype
        with np.errstate(invalid="ignore"):
            cast = values.astype(dtype.numpy)
        if not np.array_equal(cast, values):
            wrong = values[cast != values].flat[0]
            raise DataError(f"the input '{self.port.aliases[0]}' is {dtype}, which cannot hold {wrong}")
        return cast


def find_feeds(raw: RawSamples, model: Model, settings: DataSettings, origin: str) -> list[Feed]:
    """A feed for each input of the main graph, and of every other signature that the samples suit."""
    check_input_names(model, settings)
    feeds = []
    for graph_index in model.entries:
        ports = [port for port in model.ports if port.graph == graph_index]
        try:
            feeds += _graph_feeds(ports, raw, model, settings, origin)
        except DataError:
            # Another signature may go without; the passes say what that leaves in float.
            if graph_index == 0:
                raise
    return feeds


def _graph_feeds(ports: list[Port], raw: RawSamples, model: Model, settings: DataSettings, origin: str) -> list[Feed]:
    feeds = []
    for port in ports:
        column = _find_column(port, ports, raw, origin)
        layout = _required_layout(port, shape_pattern(port, model, settings), column, raw, origin)
        feeds.append(Feed(column, port, layout))
    real = [RealInput(feed.port, feed.layout.shape, feed.column) for feed in feeds if takes_real_values(feed.port)]
    chosen = {one.port.tensor.name for one in inputs_to_preprocess(real, settings)}
    if raw.texts and not settings.preprocessed_inputs and recipe_convention(settings) != CONVENTIONS["none"]:
        # Ids and masks are no measurements, even in a float input.
        chosen = set()
    for index, feed in enumerate(feeds):
        if takes_real_values(feed.port):
            spared = feed.port.tensor.name not in chosen
            convention = _choose_convention(feed, model, settings, raw.noun, spared=spared)
            axis = channel_axis(convention, feed.port, feed.layout.shape)
            feeds[index] = replace(feed, convention=convention, channel_axis=axis, spared=spared)
    return feeds


def _find_column(port: Port, graph_ports: list[Port], raw: RawSamples, origin: str) -> Column:
    candidates = list(port.aliases)
    if len(graph_ports) == 1:
        candidates.append("x")
        if len(raw.columns) == 1:
            candidates.extend(raw.columns)
    name = next((candidate for candidate in candidates if candidate in raw.columns), None)
    if name is None:
        needed = listed(f"'{other.aliases[0]}'" for other in graph_ports)
        found = listed(f"'{key}'" for key in raw.columns) or "none"
        raise DataError(f"{origin}: needs an array for each of the model's inputs ({needed}), and has {found}")
    column = raw.columns[name]
    if column.dtype.kind not in "fiub" or not port.tensor.dtype.is_numeric:
        raise DataError(
            f"{origin}: '{name}' holds {column.dtype} for a {port.tensor.dtype} input; only numbers can be fed"
        )
    if not column.shape or 0 in column.shape:
        raise DataError(f"{origin}: '{name}' holds no samples")
    return column


def _required_layout(port: Port, pattern: tuple[int, ...], column: Column, raw: RawSamples, origin: str) -> Layout:
    sample_shape, noun = column.shape[1:], raw.noun
    if layout := find_layout(sample_shape, pattern, noun, channels_moved=port.channels_moved):
        return layout
    has_open_first = (port.tensor.open_shape or ())[:1] == (-1,)
    if has_open_first and pattern[0] == 1 and noun is not Noun.IMAGE and fits(sample_shape, (-1, *pattern[1:])):
        # The first axis is a length, as a vector's is or a sequence's that has its time first, and not a batch.
        return Layout(sample_shape)
    message = (
        f"{origin}: each {noun} is {shape_text(sample_shape)}, "
        f"but the input '{port.aliases[0]}' takes {shape_text(pattern)}"
    )
    if raw.misfit_hint:
        message += f"; {raw.misfit_hint}"
    elif find_layout(column.shape, pattern, noun, channels_moved=port.channels_moved):
        message += "; the first axis must count the samples"
    raise ShapeMismatch(message)


def _choose_convention(feed: Feed, model: Model, settings: DataSettings, noun: Noun, *, spared: bool) -> Convention:
    convention = CONVENTIONS["none"] if spared else recipe_convention(settings)
    # The metadata speaks of pixels. Samples of another type may have been normalized already.
    are_pixels = noun is Noun.IMAGE or feed.column.dtype == np.uint8
    if leaves_preprocessing_open(settings) and are_pixels and feed.port.graph == 0:
        mean_and_std = normalization(model, model.main.inputs.index(feed.port.tensor.name))
        if mean_and_std:
            return Convention(*mean_and_std, bgr=convention.bgr)
    return convention
