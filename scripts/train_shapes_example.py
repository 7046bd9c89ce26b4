"""Draws pictures of shapes, trains a segmenter on them, and writes it with its samples to resources/example/shapes/.

Takes about three minutes.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from PIL import Image, ImageDraw

FOLDER = Path(__file__).parents[1] / "resources" / "example" / "shapes"
CLASSES = ("background", "circle", "square", "triangle")
SEED = 0
SIDE = 64
TRAINING_PICTURES, BUNDLED_PICTURES = 4000, 240
EPOCHS = 14
BATCH = 32


def draw_shape(canvas: ImageDraw.ImageDraw, shape: str, circle: tuple[int, int, int], turn: int, fill: object) -> None:
    if shape == "circle":
        canvas.circle(circle[:2], 0.85 * circle[2], fill=fill)
    else:
        canvas.regular_polygon(circle, 4 if shape == "square" else 3, rotation=turn, fill=fill)


def scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two or three bright shapes on a dark gradient, and their mask. A shape's colour says nothing of its class."""
    top, bottom = rng.integers(10, 100, (2, 3))
    gradient = np.linspace(top, bottom, SIDE).astype(np.uint8)
    picture, mask = Image.fromarray(gradient[:, None].repeat(SIDE, axis=1)), Image.new("L", (SIDE, SIDE))
    for quarter in rng.permutation(4)[: rng.integers(2, 4)]:
        centre = (np.array(divmod(quarter, 2)) + 0.5) * SIDE / 2 + rng.integers(-4, 5, 2)
        circle = int(centre[0]), int(centre[1]), int(rng.integers(10, 16))
        label, turn = int(rng.integers(1, len(CLASSES))), int(rng.integers(120))
        colour = tuple(rng.permutation([rng.integers(200, 256), *rng.integers(60, 230, 2)]).tolist())
        draw_shape(ImageDraw.Draw(picture), CLASSES[label], circle, turn, colour)
        draw_shape(ImageDraw.Draw(mask), CLASSES[label], circle, turn, label)
    return np.asarray(picture), np.asarray(mask)


def scenes(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    pictures, masks = zip(*(scene(rng) for _ in range(count)), strict=True)
    return np.array(pictures), np.array(masks)


def convolve(x, name: str, channels: int, strides: int = 1):
    x = layers.Conv2D(channels, 3, strides, padding="same", use_bias=False, name=f"{name}_conv")(x)
    x = layers.BatchNormalization(momentum=0.9, name=f"{name}_norm")(x)
    return layers.ReLU(name=f"{name}_relu")(x)


def build() -> keras.Model:
    """A small U-Net, for pixels from 0 to 1."""
    image = keras.Input((SIDE, SIDE, 3), name="image")
    half = convolve(image, "down1", 12, strides=2)
    quarter = convolve(half, "down2", 16, strides=2)
    x = convolve(quarter, "down3", 24, strides=2)
    x = convolve(convolve(x, "middle1", 24), "middle2", 24)
    for name, skipped, channels in (("up1", quarter, 16), ("up2", half, 12)):
        x = layers.UpSampling2D(name=f"{name}_resize")(x)
        x = convolve(layers.Concatenate(name=f"{name}_join")([x, skipped]), name, channels)
    x = layers.Conv2D(len(CLASSES), 1, name="logits")(x)
    return keras.Model(image, layers.UpSampling2D(interpolation="bilinear", name="mask")(x), name="shapes")


def train(model: keras.Model, pictures: np.ndarray, masks: np.ndarray) -> None:
    # The wrapper holds the optimizer, so that it is not saved with the model.
    trainer = keras.Sequential([layers.Rescaling(1 / 255), model])
    rate = keras.optimizers.schedules.CosineDecay(1e-2, EPOCHS * len(pictures) // BATCH)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    trainer.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    trainer.fit(pictures.astype(np.float32), masks, batch_size=BATCH, epochs=EPOCHS, verbose=2)


def main() -> None:
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    rng = np.random.default_rng(SEED)
    pictures, masks = scenes(BUNDLED_PICTURES, rng)
    model = build()
    train(model, *scenes(TRAINING_PICTURES, rng))

    FOLDER.mkdir(exist_ok=True)
    model.save(FOLDER / "shapes.keras")
    np.savez_compressed(FOLDER / "pictures.npz", x=pictures, y=masks)
    (FOLDER / "classes.txt").write_text("".join(f"{name}\n" for name in CLASSES))


if __name__ == "__main__":
    main()
