"""Tiny models that are trained at each task, in a second or two, with samples of their data."""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
from PIL import Image
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from qtquant.bundled import DIGITS
from tests.nets import Net, outputs_of

# Two bits a weight, each to its nearest value, in every layer.
RUINOUS = {
    "quantize.weight_bits": 2,
    "quantize.spare_sensitive_layers": False,
    "quantize.compensate_rounding": False,
    "quantize.bias_correction": False,
    "quantize.weight_scale": "max",
}
SIDE, CELL = 32, 8
CLASS_NAMES = ["red", "blue"]


def _fit(learner, x, y, hidden=(32,), epochs=60):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return learner(hidden_layer_sizes=hidden, max_iter=epochs, learning_rate_init=0.01, random_state=0).fit(x, y)


def _layers(x, fitted, layer, last=True):
    """`layer(x, weights, bias, activation)` makes each."""
    pairs = list(zip(fitted.coefs_, fitted.intercepts_, strict=True))
    for place, (weights, bias) in enumerate(pairs if last else pairs[:-1]):
        x = layer(x, weights.T, bias, "RELU" if place < len(pairs) - 1 else "NONE")
    return x


def _dense_model(fitted, finish=lambda net, x: x, last=True):
    net = Net()

    def dense(x, weights, bias, activation):
        return net.dense(x, len(bias), weights=weights, bias=bias, activation=activation)

    return net.model(finish(net, _layers(net.input(1, fitted.n_features_in_), fitted, dense, last)))


def _convolutions(net, fitted, channels, window=1, stride=1):
    """The first layer sees a window of the image, and the others one place."""

    def conv(x, weights, bias, activation):
        size, step = (window, stride) if x == "x" else (1, 1)
        weights = weights.reshape(len(bias), size, size, -1)
        return net.conv(x, len(bias), weights=weights, bias=bias, activation=activation, stride=step)

    return _layers(net.input(1, SIDE, SIDE, channels), fitted, conv)


def _case(model, x, y=None, calibrating=200):
    """Of samples that training did not see."""
    pair = (lambda part: x[part]) if y is None else (lambda part: (x[part], y[part]))
    return SimpleNamespace(model=model, calibration=pair(slice(calibrating)), evaluation=pair(slice(calibrating, None)))


def _clusters(count, classes=8, noise=0.8):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    return (rng.normal(size=(classes, 12))[labels] + noise * rng.normal(size=(count, 12))).astype("f4"), labels


@cache
def classifier():
    x, y = _clusters(3000)
    model = _dense_model(_fit(MLPClassifier, x[:2000], y[:2000]), lambda net, x: net.op("SOFTMAX", x, beta=1.0))
    return _case(model, x[2000:], y[2000:])


@cache
def binary():
    x, y = _clusters(3000)
    model = _dense_model(_fit(MLPClassifier, x[:2000], y[:2000] % 2), lambda net, x: net.op("LOGISTIC", x))
    return _case(model, x[2000:], y[2000:] % 2)


@cache
def multi_label():
    x = np.random.default_rng(0).normal(size=(3000, 12)).astype("f4")
    y = (x @ np.random.default_rng(1).normal(size=(12, 5)) > 1).astype(int)
    model = _dense_model(_fit(MLPClassifier, x[:2000], y[:2000]), lambda net, x: net.op("LOGISTIC", x))
    return _case(model, x[2000:], y[2000:])


@cache
def regression():
    x = np.random.default_rng(0).normal(size=(2600, 6)).astype("f4")
    y = np.column_stack([x[:, 0] * x[:, 1] + x[:, 2], np.abs(x[:, 3]) - x[:, 4]])
    return _case(_dense_model(_fit(MLPRegressor, x[:2000], y[:2000])), x[2000:], y[2000:])


@cache
def autoencoder():
    """Normal samples lie in a subspace of three dimensions, and anomalous ones a little off it."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2600, 3)) @ rng.normal(size=(3, 24)) / 2 + 0.05 * rng.normal(size=(2600, 24))
    anomalous = (np.arange(2600) >= 2200) & (np.arange(2600) % 2 == 0)
    x = (x + 0.12 * anomalous[:, None] * rng.normal(size=x.shape)).astype("f4")
    return _case(_dense_model(_fit(MLPRegressor, x[:2000], x[:2000], hidden=(8,))), x[2000:], anomalous[2000:] * 1)


@cache
def embedding():
    x, y = _clusters(2600)
    fitted = _fit(MLPClassifier, x[:2000], y[:2000], hidden=(32, 24))
    return _case(_dense_model(fitted, lambda net, x: net.op("L2_NORMALIZATION", x), last=False), x[2000:])


@cache
def sound_denoiser():
    rng = np.random.default_rng(0)
    phases = np.arange(64) * rng.uniform(0.1, 0.3, (2400, 1)) + rng.uniform(0, 6, (2400, 1))
    noisy = (np.sin(phases) + 0.3 * rng.normal(size=phases.shape)).astype("f4")
    fitted = _fit(MLPRegressor, noisy[:2000], np.sin(phases[:2000]), hidden=(80,))
    return _case(_dense_model(fitted), noisy[2000:])


def _scenes(count, seed):
    """Pixels of 0 to 1 with a few red and blue squares, each within one cell, and rows of class and corners."""
    rng, cells = np.random.default_rng(seed), SIDE // CELL
    images, boxes = rng.uniform(0.2, 0.6, (count, SIDE, SIDE, 3)).astype("f4"), []
    for image in images:
        rows = []
        for cell in rng.permutation(cells**2)[: rng.integers(2, 6)]:
            label, side = rng.integers(2), rng.integers(4, CELL + 1)
            left, top = CELL * np.array([cell % cells, cell // cells]) + rng.integers(0, CELL - side + 1, 2)
            image[top : top + side, left : left + side, 2 * label] += 0.35
            rows.append([label, left, top, left + side, top + side])
        boxes.append(np.array(rows))
    return images, boxes


def _masks(boxes):
    masks = np.zeros((len(boxes), SIDE, SIDE), np.uint8)
    for mask, rows in zip(masks, boxes, strict=True):
        for label, left, top, right, bottom in rows:
            mask[top:bottom, left:right] = label + 1
    return masks


def _windows(images):
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    return np.moveaxis(windows, 3, -1).reshape(-1, 9 * images.shape[3])


@cache
def segmenter():
    images, boxes = _scenes(12, seed=0)
    net = Net()
    model = net.model(_convolutions(net, _fit(MLPClassifier, _windows(images), _masks(boxes).ravel(), epochs=20), 3, 3))
    images, boxes = _scenes(100, seed=1)
    return _case(model, images, _masks(boxes), calibrating=40)


@cache
def sharpener():
    """It learns to raise an image's contrast."""
    images, _ = _scenes(12, seed=0)
    fitted = _fit(MLPRegressor, _windows(images), np.sqrt(images).reshape(-1, 3), epochs=10)
    net = Net()
    return _case(net.model(_convolutions(net, fitted, 3, 3)), _scenes(80, seed=1)[0], calibrating=40)


@cache
def detector():
    """With YOLOX's head: in each cell a raw box, an objectness, and a score for each class."""
    (images, boxes), cells = _scenes(600, seed=0), SIDE // CELL
    patches = images.reshape(-1, cells, CELL, cells, CELL, 3).swapaxes(2, 3).reshape(len(images), cells**2, -1)
    targets = np.zeros((len(images), cells**2, 7))
    targets[..., 4:] = -4
    for own, rows in zip(targets, boxes, strict=True):
        for label, *corners in rows:
            (column, row), (start, end) = np.array(corners[:2]) // CELL, np.reshape(corners, (2, 2)) / CELL
            box = *(4 * ((start + end) / 2 - (column, row))), *(4 * np.log(end - start))
            own[row * cells + column] = *box, 4, 4 - 8 * label, 8 * label - 4
    fitted = _fit(MLPRegressor, patches.reshape(-1, 3 * CELL**2) - 0.4, targets.reshape(-1, 7), (64, 32), epochs=25)
    fitted.intercepts_[0] -= 0.4 * fitted.coefs_[0].sum(0)
    fitted.coefs_[-1][:, :4] /= 4
    fitted.intercepts_[-1][:4] /= 4
    net = Net()
    rows = net.op("RESHAPE", _convolutions(net, fitted, 3, CELL, CELL), [1, cells**2, 7])
    scores = net.op("LOGISTIC", net.op("SLICE", rows, [0, 0, 4], [1, cells**2, 3]))
    model = net.model(net.op("CONCATENATION", net.op("SLICE", rows, [0, 0, 0], [1, cells**2, 4]), scores, axis=2))
    images, boxes = _scenes(260, seed=1)
    return SimpleNamespace(model=model, calibration=images[:60], images=images[60:], boxes=boxes[60:])


def save_pictures(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(folder / f"{number}.png")


def save_digits(folder):
    digits = np.load(DIGITS.evaluation)
    for index, (pixels, label) in enumerate(zip(digits["x"], digits["y"], strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0]).save(folder / str(label) / f"{index}.png")
    return folder


def save_yolo(folder, images, boxes):
    save_pictures(folder / "images", images)
    (folder / "labels").mkdir()
    height, width = images[0].shape[:2]
    for number, rows in enumerate(boxes):
        start, end = rows[:, 1:3] / (width, height), rows[:, 3:] / (width, height)
        table = np.hstack([rows[:, :1], (start + end) / 2, end - start])
        np.savetxt(folder / "labels" / f"{number}.txt", table, fmt=["%d", *4 * ["%.8f"]])
    return folder


def outputs(model, x):
    return outputs_of(model, {"x": x[:, None]})[0][:, 0]
