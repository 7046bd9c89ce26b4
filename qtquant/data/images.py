"""Image files, decoded to pixels of 0 to 255 in the model's size and channels."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qtquant.data.resizing import resize
from qtquant.data.shapes import is_channels_first
from qtquant.data.truth import Frame
from qtquant.errors import DataError
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import DataSettings
from qtquant.wording import shape_text

# Naming them keeps Pillow from handing a file to Ghostscript, whatever the file claims to be.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_MODES_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
# What YOLO pads with.
_LETTERBOX_GREY = 114
_MOST_PIXELS = 180_000_000
# Ours is the limit, and is checked before anything is decoded.
Image.MAX_IMAGE_PIXELS = None

# Pillow has no one type for a damaged file.
_DAMAGE = (
    OSError,
    ValueError,
    # From PNG, WebP and AVIF containers.
    SyntaxError,
    # From the AVIF decoder, and from an AVIF sequence whose timescale is zero.
    RuntimeError,
    ZeroDivisionError,
    # From TIFF and EXIF tags that are missing, or of the wrong type or size.
    struct.error,
    KeyError,
    TypeError,
    AttributeError,
    OverflowError,
)


def decoder(
    folder: Path, paths: Sequence[Path], pattern: tuple[int, ...], settings: DataSettings
) -> Callable[[Path], tuple[Array, Frame]]:
    """A function from one of these files to pixels for an input of that shape. It raises DataError on a bad file."""
    height, width, channels = _input_size(folder, pattern)
    if -1 in (height, width):
        stored_height, stored_width = _common_size(folder, paths)
        height = height if height > 0 else stored_height
        width = width if width > 0 else stored_width
    return partial(_decode, height=height, width=width, channels=channels, settings=settings)


def _input_size(folder: Path, pattern: tuple[int, ...]) -> tuple[int, ...]:
    """The height, width and channels of the images that the input takes."""
    shape = pattern
    if is_channels_first(pattern):
        batch, channels, height, width = pattern
        shape = (batch, height, width, channels)
    elif len(pattern) == 3 and pattern[0] == 1:
        # A batch of one grey image, without an axis for its channel.
        shape = (*pattern, 1)
    if len(shape) not in (3, 4) or shape[-1] not in _MODES_BY_CHANNELS:
        raise DataError(f"{folder}: holds images, but the model takes {shape_text(pattern)}, which is no image")
    return shape[-3:]


def _common_size(folder: Path, paths: Sequence[Path]) -> tuple[int, int]:
    """The height and width that all the readable images have, once upright."""
    sizes = set()
    for path in paths:
        try:
            width, height = upright_size(path)
        except DataError:
            # Decoding will name the file.
            continue
        sizes.add((height, width))
        if len(sizes) > 1:
            raise DataError(f"{folder}: the images differ in size and the model's is open; choose one with data.shapes")
    return sizes.pop() if sizes else (1, 1)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise DataError(f"{path}: not an image") from error
    except _DAMAGE as error:
        raise DataError(f"{path}: {error}") from error


def read_upright(path: Path) -> Image.Image:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    with Image.open(path, formats=formats) as image:
        if image.width * image.height > _MOST_PIXELS:
            raise DataError(f"{path}: it has over {_MOST_PIXELS:,} pixels")
        return ImageOps.exif_transpose(image)


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height."""
    with reporting_damage(path):
        return read_upright(path).size


def _decode(path: Path, height: int, width: int, channels: int, settings: DataSettings) -> tuple[Array, Frame]:
    with reporting_damage(path):
        image = read_upright(path)
        if image.mode.startswith("I") or image.mode == "F":
            image = _scaled_to_8_bits(image)
        elif image.mode == "P":
            # Pillow warns if a palette with transparency goes straight to a mode without it.
            image = image.convert("RGBA")
        image = image.convert(_MODES_BY_CHANNELS[channels])
        if settings.letterboxes:
            return _letterboxed(image, height, width, settings)
        pixels = _resized(image, height, width, settings).reshape(height, width, channels)
    across, down = np.divide(image.size, _kept_size(image, width / height, settings)) / 2
    return pixels, Frame(0.5 - across, 0.5 - down, 0.5 + across, 0.5 + down)


def _letterboxed(image: Image.Image, height: int, width: int, settings: DataSettings) -> tuple[Array, Frame]:
    ratio = min(width / image.width, height / image.height)
    across, down = (max(round(side * ratio), 1) for side in image.size)
    left, top = ((width - across) // 2, (height - down) // 2) if settings.resize == "letterbox-centre" else (0, 0)
    picture = np.atleast_3d(_resized(image, down, across, settings))
    pixels = np.full((height, width, picture.shape[2]), _LETTERBOX_GREY, picture.dtype)
    pixels[top : top + down, left : left + across] = picture
    return pixels, Frame(left / width, top / height, (left + across) / width, (top + down) / height)


def _scaled_to_8_bits(image: Image.Image) -> Image.Image:
    """From 16-bit or float pixels, which Pillow's own conversion would clip to 255."""
    values: Array = np.asarray(image, np.float32)
    if image.mode != "F":
        values = values / 257
    elif values.max() <= 1:
        values = values * 255
    return Image.fromarray(np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8))


def _resized(image: Image.Image, height: int, width: int, settings: DataSettings) -> Array:
    pillow_filter = Image.Resampling.__members__.get(settings.resize_filter.upper())
    if pillow_filter is None:
        pixels = np.atleast_3d(np.asarray(_cropped(image, width / height, settings)))
        return resize(pixels, height, width, settings.resize_filter)
    margin = (1 - settings.crop_fraction) / 2
    if settings.resize == "crop":
        return np.asarray(ImageOps.fit(image, (width, height), pillow_filter, bleed=margin))
    box = (margin * image.width, margin * image.height, (1 - margin) * image.width, (1 - margin) * image.height)
    return np.asarray(image.resize((width, height), pillow_filter, box))


def _kept_size(image: Image.Image, aspect_ratio: float, settings: DataSettings) -> tuple[float, float]:
    """The width and height of the centre that fills the input."""
    width, height = image.width * settings.crop_fraction, image.height * settings.crop_fraction
    if settings.resize == "crop":
        return min(width, height * aspect_ratio), min(height, width / aspect_ratio)
    return width, height


def _cropped(image: Image.Image, aspect_ratio: float, settings: DataSettings) -> Image.Image:
    """The centre, in whole pixels, as Keras crops before it resizes."""
    # A product that should be whole may fall just short.
    width, height = (max(int(side + 1e-6), 1) for side in _kept_size(image, aspect_ratio, settings))
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
