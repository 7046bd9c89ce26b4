"""Image files, decoded to pixels of 0 to 255 in the model's size and channels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from qtquant.data.source import IMAGE_PIXELS
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import DataSettings

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
# Naming them keeps Pillow from handing a file to Ghostscript, whatever the file claims to be.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Ours is the limit, and is checked before anything is decoded.
Image.MAX_IMAGE_PIXELS = None


def _open(path: Path) -> Image.Image:
    Image.init()
    image = Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])
    if image.width * image.height > IMAGE_PIXELS:
        image.close()
        raise ValueError(f"it has over {IMAGE_PIXELS:,} pixels")
    return image


def image_size(path: Path) -> tuple[int, int]:
    """Height and width, once upright."""
    with _open(path) as image:
        return ImageOps.exif_transpose(image).size[::-1]


def decode(path: Path, height: int, width: int, channels: int, settings: DataSettings) -> Array:
    with _open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip 16-bit values to 255, not scale them.
        values: Array = np.asarray(image, np.float32)
        values = values / 257 if image.mode != "F" else values * (255 if values.max() <= 1 else 1)
        image = Image.fromarray(np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8))
    image = (image.convert("RGBA") if image.mode == "P" else image).convert(_MODES[channels])
    margin = (1 - settings.crop_fraction) / 2
    if settings.resize == "crop":
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC, bleed=margin)
    else:
        box = (margin * image.width, margin * image.height, (1 - margin) * image.width, (1 - margin) * image.height)
        image = image.resize((width, height), Image.Resampling.BICUBIC, box)
    return np.asarray(image).reshape(height, width, channels)
