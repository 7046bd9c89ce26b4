"""The shape that each input is to have."""

from qtquant.data.samples import Samples
from qtquant.errors import RecipeError
from qtquant.graph import Model, Port
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed, shape_text


def fits(shape: tuple[int, ...], pattern: tuple[int, ...]) -> bool:
    return len(shape) == len(pattern) and all(wanted in (size, -1) for size, wanted in zip(shape, pattern, strict=True))


def shape_pattern(port: Port, model: Model, settings: DataSettings) -> tuple[int, ...]:
    """The input's shape with −1 for what neither the model nor the recipe settles. An open batch counts as 1."""
    known = [alias for other in model.ports for alias in other.aliases]
    if unknown := [name for name in settings.shapes if name not in known]:
        inputs = listed(f"'{other.aliases[0]}'" for other in model.ports)
        raise RecipeError(f"data.shapes: the model has no input '{unknown[0]}'; it has {inputs}")
    pattern = port.tensor.open_shape or port.tensor.shape
    for name in (name for name in port.aliases if name in settings.shapes):
        given = settings.shapes[name]
        for shape in (given, (1, *given)):
            if fits(shape, pattern):
                return shape
        raise RecipeError(
            f"data.shapes: {shape_text(given)} does not fit the input '{name}', which is {shape_text(pattern)}"
        )
    return (1, *pattern[1:]) if pattern[:1] == (-1,) else pattern


def input_shape(port: Port, model: Model, settings: DataSettings, samples: Samples | None = None) -> tuple[int, ...]:
    pattern = shape_pattern(port, model, settings)
    if samples and port.tensor.name in samples.shapes:
        return samples.shapes[port.tensor.name]
    if -1 in pattern:
        raise RecipeError(open_shape_message(port, pattern))
    return pattern


def open_shape_message(port: Port, pattern: tuple[int, ...]) -> str:
    example = [224 if size < 0 else size for size in pattern]
    return (
        f"the input '{port.aliases[0]}' has open sizes ({shape_text(pattern)}); "
        f"set data.shapes.{port.aliases[0]} to its shape, such as {example}"
    )


def is_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[1] in (1, 3, 4) and shape[3] not in (1, 3, 4)
