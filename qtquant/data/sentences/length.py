"""How many tokens each sentence is cut or padded to."""

from collections.abc import Iterable

from qtquant.data.shapes import shape_pattern
from qtquant.errors import DataError
from qtquant.graph import Model, Port
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed

# Attention costs the square of the length, so one long sentence must not settle it.
_LONGEST_UNASKED = 128
_STEP = 8


def settled_length(ports: Iterable[Port], model: Model, settings: DataSettings, origin: str) -> int | None:
    """The one that the model or `data.shapes` gives any of these inputs."""
    lengths = {port.aliases[0]: _length_of(port, model, settings) for port in ports}
    settled = {name: length for name, length in lengths.items() if length > 0}
    if len(set(settled.values())) > 1:
        each = listed(f"'{name}' takes {length:,}" for name, length in settled.items())
        raise DataError(
            f"{origin}: text needs inputs of one length, and {each}; "
            "make them alike in data.shapes, or give an .npz with an array for each"
        )
    return next(iter(settled.values()), None)


def fitting_length(longest_sentence: int, limits: Iterable[int | None]) -> int:
    rounded_up = max(-(-longest_sentence // _STEP), 1) * _STEP
    return min(rounded_up, _LONGEST_UNASKED, *filter(None, limits))


def _length_of(port: Port, model: Model, settings: DataSettings) -> int:
    """−1 if it is open."""
    sizes = [size for size in shape_pattern(port, model, settings) if size != 1]
    if sizes:
        return sizes[-1]
    # The pattern takes an open first axis for a batch, though it is the length where there is no other.
    is_open = port.tensor.open_shape == (-1,) and settings.shapes.keys().isdisjoint(port.aliases)
    return -1 if is_open else 1
