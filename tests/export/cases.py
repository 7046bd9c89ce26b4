"""A classifier of colour images with class folders, as its user has it."""

import sys

import numpy as np
from PIL import Image

from qtquant.export.destination import Content, Destination
from qtquant.graph import DType
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from qtquant.session.exporting import export
from tests.nets import Net

SIDE = 16
# They end a C string, start a trigraph and a Kotlin template, and are not ASCII.
# They name folders too, and Windows allows no question mark there.
CLASSES = ("blau $x", "grün=" if sys.platform == "win32" else "grün??=", "red's")


def colour_classifier(spread=1.0, bgr=False):
    """It names the strongest colour, for values that span about `spread`."""
    net = Net()
    weights = np.eye(3)[:: 1 if bgr else -1].reshape(3, 1, 1, 3) * 8 / spread
    x = net.conv(net.input(1, SIDE, SIDE, 3), 3, weights=weights, bias=np.zeros(3))
    logits = net.dense(net.op("MEAN", x, [1, 2], keep_dims=False), 3, weights=np.eye(3) + 0.1, bias=np.zeros(3))
    return net.model(net.op("SOFTMAX", logits, beta=1.0))


def two_headed():
    """Its output `colour` names the strongest colour, and `shade` is one of five classes of its own."""
    net = Net()
    x = net.conv(net.input(1, SIDE, SIDE, 3), 3, weights=np.eye(3)[::-1].reshape(3, 1, 1, 3) * 8, bias=np.zeros(3))
    means = net.op("MEAN", x, [1, 2], keep_dims=False)
    return net.model(
        net.op("SOFTMAX", means, beta=1.0, name="colour"),
        net.op("SOFTMAX", net.dense(means, 5), beta=1.0, name="shade"),
    )


def classes_and_place(*, with_logits=False):
    """Beside the colour it gives three plain values, which may be that head's own logits."""
    net = Net()
    x = net.conv(net.input(1, SIDE, SIDE, 3), 3, weights=np.eye(3)[::-1].reshape(3, 1, 1, 3) * 8, bias=np.zeros(3))
    means = net.op("MEAN", x, [1, 2], keep_dims=False)
    place = means if with_logits else net.dense(means, 3, weights=np.eye(3)[[1, 2, 0]])
    return net.model(net.op("SOFTMAX", means, beta=1.0), place)


def one_more_class_than_folders():
    """Its output is the class itself, and always 3."""
    net = Net()
    means = net.op("MEAN", net.input(1, SIDE, SIDE, 3), [1, 2], keep_dims=False)
    scores = net.dense(means, 4, bias=np.eye(4)[3] * 50)
    return net.model(net.op("ARG_MAX", scores, 1, dtypes=(DType.INT32,), output_type="INT32"))


def save_class_folders(folder, size=(SIDE, SIDE)):
    """Returns one image of each class."""
    rng = np.random.default_rng(0)
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(12):
            pixels = rng.integers(0, 160, (*size, 3), np.uint8)
            pixels[..., 2 - label] += 96
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return [folder / name / "0.png" for name in CLASSES]


def exported(model, data, paths, values):
    """Converts and writes. Returns the session, the run, and what the export found."""
    session = Session(Source(model), Recipe.preset("int8-fast").with_values(values), {Role.CALIBRATION: data})
    run = session.convert()

    destinations = [Destination(path, Content.SNIPPET if path.stem == "call" else Content.MODEL) for path in paths]
    outcome = export(session, run, destinations)
    outcome.files.write()
    return session, run, outcome.findings
