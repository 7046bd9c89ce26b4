"""How samples of one shape fill an input of another."""

import math
from dataclasses import dataclass

from qtquant.data.shapes import fits, is_channels_first, with_channels_first, with_channels_last
from qtquant.data.source import Noun


@dataclass(frozen=True)
class Layout:
    # The input's shape, with no size left open.
    shape: tuple[int, ...]
    # How many raw samples one invocation takes.
    batch_size: int = 1
    # The axis that the samples have their channels on and the input's, counted from the end, where those differ.
    channels: tuple[int, int] | None = None
    # The shape that a flat row takes before its channels move.
    row_shape: tuple[int, ...] | None = None


def find_layout(
    sample_shape: tuple[int, ...], pattern: tuple[int, ...], noun: Noun, *, channels_moved: bool = False
) -> Layout | None:
    """None if such samples cannot fill the input. `pattern` is its shape, with −1 for open sizes.

    `channels_moved` is the input's `Port`'s.
    """
    if noun is Noun.ROW and channels_moved:
        return _row_of_source(sample_shape[0], pattern)
    as_stored = _match(sample_shape, pattern)
    transposed = None
    if len(sample_shape) >= 3 and channels_moved and noun is Noun.SAMPLE:
        transposed = _match(with_channels_last(sample_shape), pattern, channels=(-3, -1))
    elif len(sample_shape) >= 3 and is_channels_first(pattern) and not channels_moved:
        transposed = _match(with_channels_first(sample_shape), pattern, channels=(-1, -3))
    if noun is Noun.IMAGE:
        return transposed or as_stored
    if noun is Noun.ROW:
        return as_stored or _fold_row(sample_shape[0], pattern)
    return as_stored or transposed


def _row_of_source(length: int, pattern: tuple[int, ...]) -> Layout | None:
    """A row is the source's own input, flattened."""
    if (folded := _fold_row(length, with_channels_first(pattern))) is None:
        return None
    return Layout(with_channels_last(folded.shape), channels=(-3, -1), row_shape=folded.shape)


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
