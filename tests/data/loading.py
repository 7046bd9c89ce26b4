"""Samples for a model that only has an input."""

from qtquant.data import load_samples
from qtquant.graph import DType
from qtquant.recipe import Recipe
from tests.nets import Net


def model_taking(*shape, **fields):
    net = Net()
    return net.model(net.op("RESHAPE", net.input(*shape, **fields), [-1], dtypes=(fields.get("dtype", DType.FLOAT32),)))


IMAGES = model_taking(1, 8, 8, 3)


def load(path, model=IMAGES, measuring=False, **settings):
    return load_samples(path, model, Recipe(data=settings).data, measuring=measuring)


def values_of(samples, name="x"):
    return samples.read(samples.positions)[name][:, 0]


def codes(samples):
    return [finding.code for finding in samples.findings]
