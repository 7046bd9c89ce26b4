"""Resizing as TensorFlow and OpenCV do it. Unlike Pillow's, their kernels do not widen when an image shrinks."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from qtquant.numerics.arrays import Array

# TensorFlow looks its cubic weights up in a table of this many steps a pixel.
_CUBIC_STEPS = 1024


class _Taps(NamedTuple):
    """One row for each new pixel along an axis: the old pixels that it is made of, and their shares."""

    positions: Array
    weights: Array


def resize(pixels: Array, height: int, width: int, name: str) -> Array:
    """`pixels` are height × width × channels. TensorFlow's filters give float32, and OpenCV's uint8, as theirs do."""
    taps_for = _FILTERS[name]
    if name == "opencv-area" and (height > pixels.shape[0] or width > pixels.shape[1]):
        taps_for = _two_pixel_area
    for axis, size in enumerate((height, width)):
        pixels = _resample(pixels, axis, taps_for(pixels.shape[axis], size))
    return np.rint(pixels).clip(0, 255).astype(np.uint8) if name.startswith("opencv") else pixels


def _resample(pixels: Array, axis: int, taps: _Taps) -> Array:
    """Positions beyond the edge repeat the edge's pixel."""
    pixels = np.moveaxis(pixels, axis, 0)
    shares = (taps.weights / taps.weights.sum(axis=1, keepdims=True)).astype(np.float32)
    total = np.zeros((len(shares), *pixels.shape[1:]), np.float32)
    for positions, share in zip(taps.positions.T, shares.T, strict=True):
        total += pixels[positions.astype(int).clip(0, len(pixels) - 1)] * share[:, None, None]
    return np.moveaxis(total, 0, axis)


def _centres(old: int, new: int) -> Array:
    """In float32 like TensorFlow's, since the rounding decides which pixel is nearest."""
    return (np.arange(new, dtype=np.float32) + np.float32(0.5)) * (np.float32(old) / np.float32(new))


def _nearest_to_centre(old: int, new: int) -> _Taps:
    return _Taps(np.floor(_centres(old, new))[:, None], np.ones((new, 1)))


def _nearest_to_corner(old: int, new: int) -> _Taps:
    return _Taps(np.floor(np.arange(new) * (1 / (new / old)))[:, None], np.ones((new, 1)))


def _area(old: int, new: int) -> _Taps:
    edges = np.arange(new + 1)[:, None] * old / new
    positions = np.floor(edges[:-1]) + np.arange(math.ceil(old / new) + 1)
    overlaps = np.minimum(positions + 1, edges[1:]) - np.maximum(positions, edges[:-1])
    return _Taps(positions, overlaps.clip(0))


def _two_pixel_area(old: int, new: int) -> _Taps:
    """What OpenCV's area filter becomes, along both axes, when either grows."""
    first = np.floor(np.arange(new) * (1 / (new / old)))
    second_share = (np.arange(1, new + 1) - (first + 1) * (new / old)).astype(np.float32).clip(0) % 1
    return _Taps(first[:, None] + (0, 1), np.stack([1 - second_share, second_share], axis=1))


def _interpolation(
    kernel: Callable[[Array], Array], radius: int, old: int, new: int, *, repeats_edge: bool, steps: int = 0
) -> _Taps:
    centres = _centres(old, new)[:, None].astype(float) - 0.5
    positions = np.floor(centres) + np.arange(1 - radius, radius + 1)
    if steps:
        centres = np.rint(centres * steps) / steps
    weights = kernel(np.abs(positions - centres))
    if not repeats_edge:
        weights *= (positions >= 0) & (positions < old)
    return _Taps(positions, weights)


def _triangle(distances: Array) -> Array:
    return 1 - distances


def _cubic(slope: float, distances: Array) -> Array:
    """Keys's kernel, with that slope at a distance of 1."""
    near = np.polyval([slope + 2, -slope - 3, 0, 1], distances)
    return np.where(distances < 1, near, slope * np.polyval([1, -5, 8, -4], distances))


def _lanczos(radius: int, distances: Array) -> Array:
    return np.asarray(np.sinc(distances) * np.sinc(distances / radius))


_FILTERS: Mapping[str, Callable[[int, int], _Taps]] = {
    "tf-nearest": _nearest_to_centre,
    "tf-bilinear": partial(_interpolation, _triangle, 1, repeats_edge=True),
    "tf-bicubic": partial(_interpolation, partial(_cubic, -0.5), 2, repeats_edge=False, steps=_CUBIC_STEPS),
    "tf-area": _area,
    "tf-lanczos3": partial(_interpolation, partial(_lanczos, 3), 3, repeats_edge=False),
    "tf-lanczos5": partial(_interpolation, partial(_lanczos, 5), 5, repeats_edge=False),
    "opencv-nearest": _nearest_to_corner,
    "opencv-bilinear": partial(_interpolation, _triangle, 1, repeats_edge=True),
    "opencv-bicubic": partial(_interpolation, partial(_cubic, -0.75), 2, repeats_edge=True),
    "opencv-area": _area,
    "opencv-lanczos": partial(_interpolation, partial(_lanczos, 4), 4, repeats_edge=True),
}
