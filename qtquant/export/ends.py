"""A file's inputs and outputs, as the templates of code need them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.data.samples import Preprocessing
from qtquant.graph import Model, Tensor
from qtquant.graph.lstm import is_lstm
from qtquant.graph.state import is_stateful
from qtquant.measure.sizes import has_open_sizes
from qtquant.recipe.data import DataSettings
from qtquant.tasks.usage import Usage

_RESIZING = {
    "stretch": "Stretch the image to that size.",
    "crop": "Scale the image to cover that size, and cut out the centre.",
    "letterbox": "Scale the image to fit, and pad it with 114 at the right and bottom.",
    "letterbox-centre": "Scale the image to fit, and pad it with 114 on both sides.",
}
_PIXELS = {1: "one byte of grey each", 3: "a byte each of red, green and blue", 4: "four bytes each"}


@dataclass(frozen=True)
class End:
    # "input0" or "output1".
    name: str
    tensor: Tensor
    # For an output, one that changes nothing.
    preprocessing: Preprocessing

    @classmethod
    def inputs(cls, model: Model, usage: Usage) -> list[Self]:
        pairs = enumerate(zip(model.main.inputs, usage.preprocessing, strict=True))
        return [cls(f"input{position}", model.main.tensors[name], steps) for position, (name, steps) in pairs]

    @classmethod
    def outputs(cls, model: Model) -> list[Self]:
        names = enumerate(model.main.outputs)
        return [cls(f"output{position}", model.main.tensors[name], Preprocessing()) for position, name in names]

    @property
    def scale(self) -> float | None:
        parameters = self.tensor.quantization
        return parameters.scale if parameters and not parameters.per_axis else None

    @property
    def zero_point(self) -> int:
        return self.tensor.quantization.zero_point if self.scale and self.tensor.quantization else 0

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest value of its integer type."""
        limits = np.iinfo(self.tensor.dtype.numpy)
        return limits.min, limits.max

    @property
    def is_real(self) -> bool:
        return self.tensor.is_float or self.scale is not None

    @property
    def channels(self) -> int:
        """The number of channels that the preprocessing treats differently; 1 if it treats all values alike."""
        mean, std, bgr = self.preprocessing.convention
        return 3 if bgr else max(np.size(mean), np.size(std))

    @property
    def channel_step(self) -> int:
        """The distance in values from one channel to the next."""
        shape = self.tensor.shape
        return math.prod(shape[len(shape) + self.preprocessing.channel_axis + 1 :])

    @property
    def means(self) -> list[float]:
        return self._by_channel(self.preprocessing.convention.mean)

    @property
    def stds(self) -> list[float]:
        return self._by_channel(self.preprocessing.convention.std)

    @property
    def bgr(self) -> bool:
        return self.preprocessing.convention.bgr

    @property
    def is_normalized(self) -> bool:
        return set(self.means) != {0} or set(self.stds) != {1}

    @property
    def takes_pixels(self) -> bool:
        """Whether it is one image, laid out as a camera gives it."""
        shape = self.tensor.shape
        is_image = len(shape) == 4 and shape[0] == 1 and shape[3] in _PIXELS
        return self.is_real and self.preprocessing.is_of_pixels and is_image and not self.has_open_sizes

    @property
    def has_open_sizes(self) -> bool:
        return has_open_sizes(self.tensor)

    @property
    def python_shape(self) -> str:
        """What a snippet reshapes its argument to."""
        if self.has_open_sizes:
            return f"1, *np.shape({self.name})[{1 - len(self.tensor.shape)}:]"
        return ", ".join(map(str, self.tensor.shape)) or "()"

    def nested(self, by_channel: list[float]) -> object:
        """As lists that NumPy broadcasts along the channels."""
        shape = (-1, *[1] * (-1 - self.preprocessing.channel_axis))
        return np.reshape(by_channel, shape).tolist() if self.channels > 1 else by_channel[0]

    @property
    def pixel_text(self) -> str:
        return _PIXELS[self.tensor.shape[3]]

    def _by_channel(self, values: float | tuple[float, ...]) -> list[float]:
        return [float(value) for value in np.broadcast_to(values, self.channels)]


def resizing_text(settings: DataSettings) -> str:
    if settings.crop_fraction == 1:
        return _RESIZING[settings.resize]
    return f"Keep the middle {settings.crop_fraction:.1%} of each side. {_RESIZING[settings.resize]}"


def needs_reset_between_calls(model: Model) -> bool:
    """Whether a fused LSTM keeps a state that nothing in the model clears, though its calls do not belong together."""
    graph = model.main
    states = [name for node in graph.nodes if is_lstm(node) for name in node.inputs if name]
    return not is_stateful(model) and any(graph.tensors[name].variable and not graph.producer(name) for name in states)
