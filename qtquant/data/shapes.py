"""The shape that each input is to have."""

from qtquant.data.samples import Samples
from qtquant.errors import RecipeError
from qtquant.findings import Code, Subject
from qtquant.graph import Model, Port
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed, shape_text

IMAGE_CHANNELS = (1, 3, 4)


def fits(shape: tuple[int, ...], pattern: tuple[int, ...]) -> bool:
    """Whether the shape has the pattern's rank and sizes. −1 in the pattern matches any size."""
    return len(shape) == len(pattern) and all(wanted in (size, -1) for size, wanted in zip(shape, pattern, strict=True))


def shape_pattern(port: Port, model: Model, settings: DataSettings) -> tuple[int, ...]:
    """The input's shape with −1 for what neither the model nor the recipe settles. An open batch counts as 1."""
    _check_shape_names(model, settings)
    pattern = port.tensor.open_shape or port.tensor.shape
    name = next((alias for alias in port.aliases if alias in settings.shapes), None)
    if name is None:
        has_open_batch = pattern[:1] == (-1,)
        return (1, *pattern[1:]) if has_open_batch else pattern
    given = settings.shapes[name]
    # The recipe may leave out the batch dimension.
    for candidate in (given, (1, *given)):
        if (shape := fitted(candidate, port)) is not None:
            return shape
    raise RecipeError(
        f"data.shapes: {shape_text(given)} does not fit the input '{name}', which is {shape_text(pattern)}"
    )


def fitted(shape: tuple[int, ...], port: Port) -> tuple[int, ...] | None:
    """The shape as the input takes it, if it does. That of an image may be in the other layout."""
    pattern, candidates = port.tensor.open_shape or port.tensor.shape, [shape]
    if len(shape) == 4 and port.channels_moved:
        candidates.append(with_channels_last(shape))
    elif len(shape) == 4 and is_channels_first(pattern):
        candidates.append(with_channels_first(shape))
    return next((candidate for candidate in candidates if fits(candidate, pattern)), None)


def _check_shape_names(model: Model, settings: DataSettings) -> None:
    for name in settings.shapes:
        if not any(name in port.aliases for port in model.ports):
            inputs = listed(f"'{port.aliases[0]}'" for port in model.ports)
            raise RecipeError(f"data.shapes: the model has no input '{name}'; it has {inputs}")


def input_shape(port: Port, model: Model, settings: DataSettings, samples: Samples | None = None) -> tuple[int, ...]:
    """The shape that the samples, the recipe or the model give the input. Raises if they leave a size open."""
    pattern = shape_pattern(port, model, settings)
    if samples and port.tensor.name in samples.shapes:
        return samples.shapes[port.tensor.name]
    if -1 in pattern:
        raise RecipeError(
            open_shape_message(port, pattern), code=Code.OPEN_SIZES, subject=Subject.tensor(port.aliases[0])
        )
    return pattern


def open_shape_message(port: Port, pattern: tuple[int, ...]) -> str:
    example = [224 if size < 0 else size for size in pattern]
    if len(pattern) > 1 and pattern[0] < 0:
        example[0] = 1
    return (
        f"the input '{port.aliases[0]}' has open sizes ({shape_text(pattern)}); "
        f"set data.shapes.{port.aliases[0]} to its shape, such as {example}"
    )


def with_channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    *leading, channels, height, width = shape
    return (*leading, height, width, channels)


def with_channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    *leading, height, width, channels = shape
    return (*leading, channels, height, width)


def is_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether it can only be NCHW images. A shape that could be either counts as NHWC."""
    return len(shape) == 4 and shape[1] in IMAGE_CHANNELS and shape[3] not in IMAGE_CHANNELS
