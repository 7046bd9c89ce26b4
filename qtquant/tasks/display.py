"""What a model makes of one sample, in a form to draw."""

from typing import NamedTuple, TypeAlias

import numpy as np

from qtquant.numerics.arrays import Array


class ClassScores(NamedTuple):
    """A score from 0 to 1 for each class."""

    scores: Array


class Objects(NamedTuple):
    # Rows of left, top, right and bottom, in fractions of the input.
    corners: Array
    classes: Array
    # None for labels.
    scores: Array | None = None


class Mask(NamedTuple):
    """A class for each pixel; negative where there is none."""

    classes: Array


class Values(NamedTuple):
    """An output as it is, with channels last. It is drawn as a picture or a curve."""

    values: Array


Display: TypeAlias = ClassScores | Objects | Mask | Values

_SHORTEST_SIDE = 8
_LONGEST_ASPECT_RATIO = 16


def as_image(values: Array) -> Array | None:
    """Height × width, with or without three colours. None for what is better drawn as a curve."""
    values = np.squeeze(values).astype(np.float32)
    if values.ndim not in (2, 3) or min(values.shape[:2]) < _SHORTEST_SIDE:
        return None
    if values.ndim == 2:
        is_strip = max(values.shape) > _LONGEST_ASPECT_RATIO * min(values.shape)
        return None if is_strip else values
    has_colours = values.shape[2] in (3, 4)
    return np.asarray(values[..., :3] if has_colours else values.max(axis=2))
