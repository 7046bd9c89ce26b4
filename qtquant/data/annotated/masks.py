"""Masks: images in which each pixel is a class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from qtquant.data.column import Column, Spool
from qtquant.data.images import read_upright, reporting_damage
from qtquant.data.truth import VOID, Frame
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress

_WHITE = 255
# JPEG leaves black and white within this of what they were.
_NOISE = 32


def read_masks(
    files: Sequence[Path | None], frames: Sequence[Frame], size: tuple[int, int], label_offset: int, progress: Progress
) -> Column:
    """Each laid over the model's input as its picture is. `size` is the input's height and width."""
    spool, counts = Spool(), np.zeros(_WHITE + 1, np.int64)
    for file, frame in progress.each(list(zip(files, frames, strict=True))):
        mask = np.full(size, VOID, np.int16)
        if file:
            _lay_over(mask, _read_levels(file), frame)
        counts += np.bincount(mask[mask != VOID].clip(max=_WHITE), minlength=len(counts))
        spool.write(mask.tobytes())
    levels = spool.column(size, np.dtype(np.int16))
    # An indexed mask uses white only for outlines that have no class.
    is_black_and_white = counts[_WHITE] > 2 * counts[1:_WHITE].sum()

    def read(positions: Array) -> Array:
        values = levels.read(positions)
        if is_black_and_white:
            return np.where(values == VOID, VOID, (values > _WHITE // 2) + np.int16(label_offset))
        return np.where(np.isin(values, (VOID, _WHITE)), VOID, (values + label_offset).clip(VOID))

    return Column(levels.shape, levels.dtype, read)


def _read_levels(file: Path) -> Image.Image:
    """One whole number a pixel: a palette's index, or a level of grey."""
    with reporting_damage(file):
        image = read_upright(file)
        if image.mode.startswith("I"):
            levels = np.asarray(image).astype(np.int32)
            # White at 16 bits.
            return Image.fromarray(np.where(levels > np.iinfo(np.int16).max, np.int32(_WHITE), levels))
        colours = np.asarray(image.convert("RGBA"))[..., :3].astype(np.int32)
        # A palette of just black and white may list them in either order.
        if image.mode == "P" and (np.asarray(image).max() > 1 or not np.isin(colours.sum(2), (0, 3 * _WHITE)).all()):
            return Image.fromarray(np.asarray(image).astype(np.int32))
    is_lossy = file.suffix.lower() in (".jpg", ".jpeg", ".jfif")
    if np.ptp(colours, axis=2).max() > (_NOISE if is_lossy else 0):
        raise DataError(f"{file}: a mask in colours does not say which class each is; save it indexed, or in grey")
    levels = colours[..., 0]
    return Image.fromarray(np.where(levels > _WHITE // 2, _WHITE, 0).astype(np.int32) if is_lossy else levels)


def _lay_over(mask: Array, levels: Image.Image, frame: Frame) -> None:
    height, width = mask.shape
    visible = frame.visible
    left, top, right, bottom = np.rint(np.multiply(visible, (width, height, width, height))).astype(int).tolist()
    start, extent = np.tile(frame[:2], 2), np.tile(np.subtract(frame[2:], frame[:2]), 2)
    x0, y0, x1, y1 = ((visible - start) / extent).clip(0, 1) * np.tile(levels.size, 2)
    mask[top:bottom, left:right] = levels.resize(
        (right - left, bottom - top), Image.Resampling.NEAREST, (x0, y0, x1, y1)
    )
