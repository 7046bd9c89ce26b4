"""How samples of one shape fill an input of another."""

import math
from dataclasses import dataclass

from qtquant.data.shapes import fits, is_channels_first, takes_images
from qtquant.data.source import Noun


@dataclass(frozen=True)
class Layout:
    # The input's shape, with no size left open.
    shape: tuple[int, ...]
    # How many raw samples one invocation takes.
    batch_size: int = 1
    # The axis that the samples have their channels on and the input's, counted from the end, where those differ.
    channels: tuple[int, int] | None = None


def find_layout(sample_shape: tuple[int, ...], pattern: tuple[int, ...], noun: Noun) -> Layout | None:
    """None if such samples cannot fill the input. `pattern` is its shape, with −1 for open sizes."""
    as_stored = _match(sample_shape, pattern)
    transposed = None
    if len(sample_shape) >= 3 and is_channels_first(pattern):
        *leading, height, width, channels = sample_shape
        transposed = _match((*leading, channels, height, width), pattern, channels=(-1, -3))
    elif len(sample_shape) >= 3 and takes_images(pattern) and noun is Noun.SAMPLE:
        *leading, channels, height, width = sample_shape
        transposed = _match((*leading, height, width, channels), pattern, channels=(-3, -1))
    if noun is Noun.IMAGE:
        return transposed or as_stored
    if noun is Noun.ROW:
        return as_stored or _fold_row(sample_shape[0], pattern)
    return as_stored or transposed


def _match(shape: tuple[int, ...], pattern: tuple[int, ...], channels: tuple[int, int] | None = None) -> Layout | None:
    """A layout that only adds or drops axes of size 1, or stacks samples into a fixed batch."""
    for expanded in (shape, (1, *shape), (1, *shape, 1)):
        if fits(expanded, pattern):
            return Layout(expanded, channels=channels)
    if -1 in pattern:
        return None
    if _squeezed(shape) == _squeezed(pattern):
        return Layout(pattern, channels=channels)
    if pattern and _squeezed(shape) == _squeezed(pattern[1:]):
        return Layout(pattern, batch_size=pattern[0], channels=channels)
    return None


def _fold_row(length: int, pattern: tuple[int, ...]) -> Layout | None:
    """A layout that reshapes a flat row, whose length may settle one open size."""
    if pattern.count(-1) > 1:
        return None
    known = math.prod(size for size in pattern if size > 0)
    if length == known or (-1 in pattern and length % known == 0):
        return Layout(tuple(length // known if size < 0 else size for size in pattern))
    return None


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
