"""Builds a well-known classifier with random weights, and pictures for it: `NAME FOLDER`.

Time depends on the layers and hardly on the weights, so these stand in where the trained models are not at hand.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_MEASURING_SAMPLES = 100


def _resnet(side: int, widths: tuple[int, ...], blocks: int, classes: int) -> keras.Model:
    def convolved(x: keras.KerasTensor, width: int, size: int, stride: int = 1) -> keras.KerasTensor:
        return layers.BatchNormalization()(layers.Conv2D(width, size, stride, "same", use_bias=False)(x))

    image = keras.Input((side, side, 3))
    if side > 64:
        x = layers.MaxPool2D(3, 2, "same")(layers.ReLU()(convolved(image, widths[0], 7, stride=2)))
    else:
        x = layers.ReLU()(convolved(image, widths[0], 3))
    for width in np.repeat(widths, blocks).tolist():
        stride = 1 if width == x.shape[-1] else 2
        branch = convolved(layers.ReLU()(convolved(x, width, 3, stride)), width, 3)
        shortcut = x if stride == 1 else convolved(x, width, 1, stride)
        x = layers.ReLU()(branch + shortcut)
    return keras.Model(image, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


# Each with its number of calibration samples. All give logits: random weights make a softmax too flat for 8 bits.
BUILDERS = {
    "resnet8": (lambda: _resnet(32, (16, 32, 64), blocks=1, classes=10), 256),
    "mobilenet_v2": (lambda: keras.applications.MobileNetV2(weights=None, classifier_activation=None), 128),
    "resnet18": (lambda: _resnet(224, (64, 128, 256, 512), blocks=2, classes=1000), 128),
}


def _pictures(count: int, side: int, seed: int) -> np.ndarray:
    """Noise at several scales, so that neighbouring pixels are alike, as in a photograph."""
    generator = np.random.default_rng(seed)
    total = np.zeros((count, side, side, 3), np.float32)
    for cells in (1, 2, 4, 8, 16, 32):
        noise = generator.standard_normal((count, cells, cells, 3), np.float32) / np.sqrt(cells, dtype=np.float32)
        total += noise.repeat(side // cells, axis=1).repeat(side // cells, axis=2)
    return np.tanh(total / 2)


def _settle_batch_norms(model: keras.Model, pictures: np.ndarray) -> None:
    """Without the statistics of real activations, a deep random network's values die out."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(pictures, training=True)


def main() -> None:
    name, folder = sys.argv[1], Path(sys.argv[2])
    keras.utils.set_random_seed(0)
    build, count = BUILDERS[name]
    model = build()
    side = model.input_shape[1]
    calibration = _pictures(count, side, seed=0)
    _settle_batch_norms(model, calibration[:16])
    np.savez(folder / f"{name}.calibration.npz", x=calibration)
    np.savez(folder / f"{name}.evaluation.npz", x=_pictures(_MEASURING_SAMPLES, side, seed=1))
    model.save(folder / f"{name}.keras")
    # Last, since it tells that all are there.
    (folder / f"{name}.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())


if __name__ == "__main__":
    main()
