"""Each filter gives what its library does."""

import numpy as np
import pytest
from PIL import Image

from tests.data.loading import load, model_taking, values_of

PIXELS = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
SIZES = [(8, 12), (64, 75), (20, 61), (37, 50)]


def _read(folder, size, pixels=PIXELS, **settings):
    Image.fromarray(pixels).save(folder / "a.png")
    return values_of(load(folder, model_taking(1, *size, 3 if pixels.ndim == 3 else 1), **settings))[0]


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "box", "lanczos", None])
def test_pillows_filters_and_the_default(tmp_path, name):
    expected = Image.fromarray(PIXELS).resize((12, 8), Image.Resampling[(name or "bicubic").upper()])
    np.testing.assert_array_equal(_read(tmp_path, (8, 12), **({"resize_filter": name} if name else {})), expected)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5"])
def test_tensorflows_filters(tmp_path, name, size):
    import tensorflow as tf

    actual = _read(tmp_path, size, resize_filter=f"tf-{name}")
    np.testing.assert_allclose(actual, tf.image.resize(PIXELS, size, name), atol=0.01)


@pytest.mark.parametrize("size", SIZES)
def test_a_crop_is_that_of_keras(tmp_path, size):
    import tensorflow as tf

    expected = tf.keras.preprocessing.image.smart_resize(PIXELS.astype(np.float32), size)
    np.testing.assert_allclose(_read(tmp_path, size, resize_filter="tf-bilinear", resize="crop"), expected, atol=0.01)


# What cv2.resize makes of PIXELS[:5, :7, 0] at 2×3, and of PIXELS[:2, :5, 0] at 3×2.
OPENCV = {
    "nearest": [95, 15, 248, 134, 172, 156, 95, 15, 95, 15, 185, 207],
    "bilinear": [197, 135, 177, 78, 175, 89, 186, 223, 197, 159, 207, 95],
    "bicubic": [205, 131, 201, 56, 192, 72, 211, 255, 209, 165, 208, 73],
    "area": [170, 145, 153, 106, 142, 113, 168, 175, 185, 151, 202, 128],
    "lanczos": [201, 138, 201, 55, 192, 76, 222, 255, 213, 171, 204, 72],
}


@pytest.mark.parametrize("name", OPENCV)
def test_opencvs_filters(tmp_path, name):
    shrunk = _read(tmp_path, (2, 3), PIXELS[:5, :7, 0], resize_filter=f"opencv-{name}")
    mixed = _read(tmp_path, (3, 2), PIXELS[:2, :5, 0], resize_filter=f"opencv-{name}")
    # OpenCV computes in fixed point.
    np.testing.assert_allclose(np.concatenate([shrunk.ravel(), mixed.ravel()]), OPENCV[name], atol=1)
