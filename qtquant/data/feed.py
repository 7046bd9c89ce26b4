"""From a column of raw samples to the values of one input: layout, preprocessing and type."""

from dataclasses import dataclass

import numpy as np

from qtquant.data.layout import Layout, find_layout
from qtquant.data.shapes import is_channels_first, shape_pattern
from qtquant.data.source import Column, Noun, RawSamples
from qtquant.errors import DataError
from qtquant.formats.tflite.metadata import normalization
from qtquant.graph import Model, Port
from qtquant.numerics.arrays import Array, along
from qtquant.recipe.data import CONVENTIONS, Convention, DataSettings
from qtquant.wording import listed, shape_text


@dataclass(frozen=True)
class Feed:
    column: Column
    port: Port
    layout: Layout
    convention: Convention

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
        if self.layout.moves_channels:
            values = np.moveaxis(values, -1, -3)
        values = values.reshape(len(positions), *self.layout.shape)
        return self._preprocess(values) if _takes_real_values(self.port) else self._cast_exactly(values)

    def _preprocess(self, values: Array) -> Array:
        mean, std, bgr = self.convention
        # The stack's own axis comes before the input's.
        channel_axis = 2 if is_channels_first(self.layout.shape) else -1
        if bgr:
            values = np.flip(values, channel_axis)
        with np.errstate(over="ignore"):
            values = np.asarray(values, np.float32, order="C")
        if np.any(np.not_equal(mean, 0)) or np.any(np.not_equal(std, 1)):
            means = along(np.array(mean, np.float32), channel_axis, values.ndim)
            stds = along(np.array(std, np.float32), channel_axis, values.ndim)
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


def leaves_preprocessing_open(settings: DataSettings) -> bool:
    """Whether the recipe gives no mean or std, by name or by value, so that the model's metadata may."""
    return settings.preprocessing == "auto" and settings.mean is None and settings.std is None


def _graph_feeds(ports: list[Port], raw: RawSamples, model: Model, settings: DataSettings, origin: str) -> list[Feed]:
    feeds = []
    for port in ports:
        column = _find_column(port, ports, raw, origin)
        layout = _required_layout(port, shape_pattern(port, model, settings), column, raw.noun, origin)
        convention = _choose_convention(port, model, settings, column)
        if _takes_real_values(port):
            _check_channels(convention, port, layout.shape)
        feeds.append(Feed(column, port, layout, convention))
    return feeds


def _takes_real_values(port: Port) -> bool:
    """False for token ids and masks, which are fed as they are."""
    return port.tensor.dtype.startswith("float") or port.tensor.quantization is not None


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


def _required_layout(port: Port, pattern: tuple[int, ...], column: Column, noun: Noun, origin: str) -> Layout:
    sample_shape = column.shape[1:]
    if layout := find_layout(sample_shape, pattern, noun):
        return layout
    if port.tensor.open_shape == (-1,) and len(sample_shape) == 1:
        # The one open size of a vector is its length, not a batch.
        return Layout(sample_shape)
    message = (
        f"{origin}: each {noun} is {shape_text(sample_shape)}, "
        f"but the input '{port.aliases[0]}' takes {shape_text(pattern)}"
    )
    if noun is Noun.ROW:
        message += "; if one column holds labels, head it 'label'"
    elif find_layout(column.shape, pattern, noun):
        message += "; the first axis must count the samples"
    raise DataError(message)


def _choose_convention(port: Port, model: Model, settings: DataSettings, column: Column) -> Convention:
    convention = CONVENTIONS["none"]
    if settings.preprocessing != "auto":
        convention = CONVENTIONS[settings.preprocessing]
    elif not leaves_preprocessing_open(settings):
        convention = Convention(settings.mean or 0.0, settings.std or 1.0)
    elif column.dtype == np.uint8 and port.graph == 0:
        # The metadata speaks of pixels. Samples of another type may have been normalized already.
        mean_and_std = normalization(model, model.main.inputs.index(port.tensor.name))
        if mean_and_std:
            convention = Convention(*mean_and_std)
    return convention._replace(bgr=convention.bgr or settings.bgr)


def _check_channels(convention: Convention, port: Port, shape: tuple[int, ...]) -> None:
    channel_axis = 1 if is_channels_first(shape) else -1
    channels = shape[channel_axis] if shape else 1
    counts = {"mean": np.size(convention.mean), "std": np.size(convention.std)}
    if convention.bgr:
        counts["bgr"] = 3
    for key, count in counts.items():
        if count not in (1, channels):
            raise DataError(
                f"data.{key}: is for {count} channels, but the input '{port.aliases[0]}' is {shape_text(shape)}"
            )
