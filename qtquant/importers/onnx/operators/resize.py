"""Resizing. The weights that ONNX defines are worked out, and compared with those of TFLite's kernels."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.builder import check_size
from qtquant.importers.building.errors import Misfit, SizeNeeded, Unsupported
from qtquant.importers.building.layers import require_float
from qtquant.importers.building.moving import taken
from qtquant.importers.building.sizes import Dim, is_fixed
from qtquant.importers.building.value import Value
from qtquant.importers.building.view import CHANNELS_LAST
from qtquant.importers.onnx.call import Call, Translator
from qtquant.numerics.arrays import Array, along

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
# Where a side is open, a kernel must agree at each of these lengths.
_PROBE_LENGTHS = (5, 8, 13)


class _Axis(NamedTuple):
    length: Dim
    resized: Dim
    # None where only the new length is given.
    scale: float | None = None

    def cases(self) -> Iterator[tuple[int, int, float]]:
        """The length, the new length and the scale; for an open side, several that it may have."""
        lengths = [self.length] if isinstance(self.length, int) else _PROBE_LENGTHS
        for length in lengths:
            if self.scale is not None:
                yield length, self.resized if isinstance(self.resized, int) else int(length * self.scale), self.scale
                continue
            for resized in [self.resized] if isinstance(self.resized, int) else _PROBE_LENGTHS:
                yield length, resized, resized / length


class _Taps(NamedTuple):
    """For each new index a row of old ones, and their weights."""

    indices: Array
    weights: Array

    def matches(self, other: "_Taps") -> bool:
        values = np.random.default_rng(0).random(max(self.indices.max(), other.indices.max()) + 1)
        ours, theirs = ((values[taps.indices] * taps.weights).sum(axis=1) for taps in (self, other))
        return np.allclose(ours, theirs, rtol=0, atol=1e-4)


@dataclass(frozen=True)
class _Sampling:
    mode: str
    coordinates: str
    rounding: str
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def _places(self, length: int, resized: int, scale: float) -> Array:
        """Where each new index lies among the old. In float32 as the runtimes do it, since rounding hangs on that."""
        index, factor, half = np.arange(resized, dtype=np.float32), np.float32(scale), np.float32(0.5)
        match self.coordinates:
            case "asymmetric":
                return index / factor
            case "align_corners":
                return index * np.float32(length - 1) / np.float32(max(resized - 1, 1))
            case "pytorch_half_pixel" if resized == 1:
                return index
            case "half_pixel" | "pytorch_half_pixel":
                return (index + half) / factor - half
            case "half_pixel_symmetric":
                return (index + half) / factor - half + np.float32(length / 2 - resized / scale / 2)
            case "tf_half_pixel_for_nn":
                return (index + half) / factor
        raise Unsupported(f"maps its coordinates by '{self.coordinates}'")

    def taps(self, length: int, resized: int, scale: float) -> _Taps:
        places = self._places(length, resized, scale)[:, None].astype(np.float64)
        if self.mode == "nearest":
            return _Taps(np.clip(_ROUNDINGS[self.rounding](places), 0, length - 1).astype(int), np.ones_like(places))
        # To smooth as it shrinks, the filter is widened.
        shrink = min(scale, 1) if self.antialias else 1
        reach = math.ceil((2 if self.mode == "cubic" else 1) / shrink)
        indices = np.floor(places).astype(int) + np.arange(1 - reach, reach + 1)
        weights = self._filter(np.abs(indices - places) * shrink)
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < length)
        return _Taps(np.clip(indices, 0, length - 1), weights / weights.sum(axis=1, keepdims=True))

    def _filter(self, distance: Array) -> Array:
        if self.mode != "cubic":
            return np.asarray(np.maximum(1 - distance, 0))
        a = self.cubic_a
        near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
        return np.where(distance <= 1, near, far * (distance < 2))


@dataclass(frozen=True)
class _Kernel:
    op: Op
    align_corners: bool
    half_pixel_centers: bool

    def taps(self, length: int, resized: int) -> _Taps:
        if self.op is Op.RESIZE_BILINEAR:
            coordinates = "half_pixel" if self.half_pixel_centers else "asymmetric"
            sampling = _Sampling("linear", "align_corners" if self.align_corners else coordinates, "")
            return sampling.taps(length, resized, resized / length)
        ends = int(self.align_corners and resized > 1)
        step = np.float32(length - ends) / np.float32(resized - ends)
        places = (np.arange(resized, dtype=np.float32) + np.float32(0.5 * self.half_pixel_centers)) * step
        indices = np.minimum(np.floor(places.astype(np.float64) + 0.5 * self.align_corners), length - 1).astype(int)
        return _Taps(indices[:, None], np.ones((resized, 1)))


_KERNELS = [
    _Kernel(op, *flags)
    for op in (Op.RESIZE_NEAREST_NEIGHBOR, Op.RESIZE_BILINEAR)
    for flags in ((False, False), (False, True), (True, False))
]


def _resize(call: Call) -> Value:
    value, axes = call.value(), _axes(call)
    sampling = _Sampling(
        call["mode"],
        call.get("coordinate_transformation_mode", "asymmetric"),
        call.get("nearest_mode", "floor"),
        call.get("cubic_coeff_a", 0.0),
        bool(call.get("antialias")),
        bool(call.get("exclude_outside")),
    )
    if call.version < 11 and sampling.mode == "nearest" and any(0 < (axis.scale or 1) < 1 for axis in axes):
        # Before opset 11, shrinking rounds the other way.
        sampling = _Sampling("nearest", "asymmetric", "ceil")
    changed = [index for index, axis in enumerate(axes) if axis.length != axis.resized or axis.scale not in (1, None)]
    if not changed:
        return value
    check_size(4 * math.prod(axis.resized for axis in axes if isinstance(axis.resized, int)))
    if value.ndim in (3, 4) and min(changed) >= 2 and value.dtype.kind == "f":
        sides = axes[2:]
        for kernel in _KERNELS:
            cases = (case for side in sides for case in side.cases())
            if all(kernel.taps(*case[:2]).matches(sampling.taps(*case)) for case in cases):
                return _by_kernel(value, kernel, [side.resized for side in sides])
    for index in changed:
        if not is_fixed(axes[index][:2]):
            raise SizeNeeded
        value = _by_taps(value, index, sampling.taps(*next(axes[index].cases())))
    return value


def _axes(call: Call) -> list[_Axis]:
    shape = call.operand().shape
    axes = [_Axis(length, length) for length in shape]
    chosen = call.axes(len(shape)) or range(len(shape))
    if sizes := call.sizes("sizes"):
        common = _common_scale(call, [shape[axis] for axis in chosen], sizes)
        for axis, size in zip(chosen, sizes, strict=True):
            axes[axis] = _Axis(shape[axis], size if common is None else int(common * int(shape[axis]) + 0.5), common)
    else:
        for axis, scale in zip(chosen, np.asarray(call["scales"], np.float32), strict=True):
            length = shape[axis]
            resized = length * int(scale) if scale.is_integer() else int(np.float32(int(length)) * scale)
            axes[axis] = _Axis(length, resized, float(scale))
    if any(isinstance(axis.resized, int) and axis.resized < 1 for axis in axes):
        raise Misfit("resizes a side to nothing")
    return axes


def _common_scale(call: Call, lengths: Sequence[Dim], sizes: Sequence[Dim]) -> float | None:
    """The one scale of all resized axes, if the node keeps the aspect ratio."""
    policy = call.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return None
    ratios = [int(size) / int(length) for length, size in zip(lengths, sizes, strict=True)]
    return min(ratios) if policy == "not_larger" else max(ratios)


def _by_kernel(value: Value, kernel: _Kernel, sides: list[Dim]) -> Value:
    builder, (batch, channels, *old) = value.builder, value.shape
    height = [1] * (2 - len(sides))
    inputs = value.reshape((batch, channels, *height, *old)).stored(CHANNELS_LAST), builder.sizes([*height, *sides])
    options = {"align_corners": kernel.align_corners, "half_pixel_centers": kernel.half_pixel_centers}
    result = builder.add(kernel.op, inputs, (batch, *height, *sides, channels), None, **options)
    return Value.of(builder, result, CHANNELS_LAST).reshape((batch, channels, *sides))


def _by_taps(value: Value, axis: int, taps: _Taps) -> Value:
    if taps.indices.shape[1] == 1:
        return taken(value.builder, value, taps.indices[:, 0], axis)
    require_float(value)
    columns = [
        (indices, weights) for indices, weights in zip(taps.indices.T, taps.weights.T, strict=True) if weights.any()
    ]
    terms: list[Value] = [
        taken(value.builder, value, indices, axis) * along(weights, axis, value.ndim) for indices, weights in columns
    ]
    return reduce(operator.add, terms)


TRANSLATORS: dict[str, Translator] = {"Resize": _resize, "Upsample": _resize}
