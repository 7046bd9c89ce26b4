"""Random chains of moves and layers, in which the order in memory drifts far from the source's."""

import math
import random as randomness

import pytest

from tests.onnx_nets import assert_exact, in_float, random, shapes, write


class Chain:
    """Axis 0 is the batch, which no step touches, so that it can be open."""

    def __init__(self, seed):
        self.rng, self.lines, self.constants = randomness.Random(seed), [], {}
        self.first = [self.rng.choice([1, 3, 4]), self.rng.choice([4, 6]), self.rng.choice([4, 6, 8])]
        self.name, self.shape, self.earlier = "x", self.first, []

    def constant(self, values):
        self.constants[name := f"c{len(self.constants)}"] = values
        return name

    def add(self, op, shape, *inputs, **attributes):
        listed = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items())
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {op} {f'<{listed}>' if listed else ''} ({', '.join([self.name, *inputs])})")
        self.earlier.append((self.name, self.shape))
        self.name, self.shape = name, list(shape)

    def axis(self):
        return self.rng.randrange(len(self.shape))

    def changed(self, axis, size):
        return [*self.shape[:axis], size, *self.shape[axis + 1 :]]

    def conv(self):
        if len(self.shape) in (2, 3):
            channels, *sides = self.shape
            stride, size = self.rng.choice([1, 2]), self.rng.choice([1, 3])
            groups = self.rng.choice([1, 1, channels])
            outputs = groups * self.rng.choice([1, 2]) if groups > 1 else self.rng.choice([1, 4, 8])
            weights = self.constant((outputs, channels // groups, *[size] * len(sides)))
            window = {"pads": [size // 2] * 2 * len(sides), "strides": [stride] * len(sides), "group": groups}
            self.add("Conv", [outputs, *(-(-side // stride) for side in sides)], weights, **window)
            self.add("Tanh", self.shape)

    def pool(self):
        if len(self.shape) in (2, 3):
            count = len(self.shape) - 1
            window = {"kernel_shape": [3] * count, "pads": [1] * 2 * count, "strides": [2] * count}
            shape = [self.shape[0], *(-(-side // 2) for side in self.shape[1:])]
            self.add(self.rng.choice(["MaxPool", "AveragePool"]), shape, **window)

    def transpose(self):
        order = self.rng.sample(range(len(self.shape)), len(self.shape))
        self.add("Transpose", [self.shape[axis] for axis in order], perm=[0, *(axis + 1 for axis in order)])

    def reshape(self):
        start = self.axis()
        stop = self.rng.randint(start + 1, len(self.shape))
        count = math.prod(self.shape[start:stop])
        factor = self.rng.choice([size for size in range(1, count + 1) if count % size == 0])
        shape = [*self.shape[:start], *self.rng.choice([[count], [factor, count // factor]]), *self.shape[stop:]]
        if len(shape) <= 5:
            self.add("Reshape", shape, self.constant([self.rng.choice([0, -1]), *shape]))

    def slice(self):
        axis, step = self.axis(), self.rng.choice([1, 2, -1])
        start = self.rng.randrange(self.shape[axis])
        end = 99999 * step
        bounds = (self.constant([bound]) for bound in (start, end, axis + 1, step))
        self.add("Slice", self.changed(axis, len(range(self.shape[axis])[start:end:step])), *bounds)

    def gather(self):
        axis = self.axis()
        indices = [self.rng.randrange(-self.shape[axis], self.shape[axis]) for _ in range(3)]
        self.add("Gather", self.changed(axis, 3), self.constant(indices), axis=axis + 1)

    def pad(self):
        axis, pads = self.axis(), [0] * 2 * (len(self.shape) + 1)
        pads[axis + 1] = self.rng.choice([1, 2])
        mode = self.rng.choice(["constant", "edge"])
        self.add("Pad", self.changed(axis, self.shape[axis] + pads[axis + 1]), self.constant(pads), mode=mode)

    def join(self):
        other = self.rng.choice([name for name, shape in self.earlier if shape == self.shape] or [self.name])
        axis = self.axis()
        if self.rng.random() < 0.5:
            self.add("Concat", self.changed(axis, 2 * self.shape[axis]), other, axis=axis + 1)
        else:
            self.add(self.rng.choice(["Add", "Max"]), self.shape, other)

    def scale(self):
        sizes = tuple(self.rng.choice([1, size]) for size in self.shape[self.axis() :])
        self.add(self.rng.choice(["Add", "Mul", "PRelu"]), self.shape, self.constant(sizes))

    def reduce(self):
        axis, whole = self.axis(), (self.name, self.shape)
        self.add(self.rng.choice(["ReduceMean", "ReduceMax"]), self.changed(axis, 1), axes=[axis + 1])
        if self.rng.random() < 0.7:
            self.add("Sub", whole[1], whole[0])

    def expand(self):
        """As attention repeats its keys for a group of heads."""
        axis, shape = self.axis(), self.shape
        if len(shape) <= 3:
            self.add("Unsqueeze", [*shape[:axis], 1, *shape[axis:]], self.constant([axis + 1]))
            self.add("Expand", self.changed(axis, 2), self.constant([1, *self.changed(axis, 2)]))
            self.rng.choice([self.reshape, self.transpose])()
            self.scale()

    def softmax(self):
        self.add("Softmax", self.shape, axis=self.axis() + 1)

    def matmul(self):
        self.add("MatMul", self.changed(len(self.shape) - 1, 4), self.constant((self.shape[-1], 4)))
        self.add("Tanh", self.shape)

    def shuffle_pixels(self):
        if len(self.shape) != 3:
            return
        channels, height, width = self.shape
        if channels % 4 == 0:
            shape = [channels // 4, 2 * height, 2 * width]
            self.add("DepthToSpace", shape, blocksize=2, mode=self.rng.choice(["CRD", "DCR"]))
        elif height % 2 == width % 2 == 0:
            self.add("SpaceToDepth", [4 * channels, height // 2, width // 2], blocksize=2)

    def grow(self, count):
        moves = [self.transpose, self.reshape, self.reshape, self.shuffle_pixels, self.slice, self.gather, self.pad]
        layers = [self.conv, self.conv, self.pool, self.join, self.scale, self.reduce, self.softmax, self.matmul]
        while len(self.lines) < count:
            self.rng.choice([*moves, self.expand, *layers])()


@pytest.mark.parametrize("seed", range(80))
def test_a_random_graph_converts_exactly_and_keeps_its_batch(tmp_path, seed):
    chain, batch = Chain(seed), ["N", 1, 2][seed % 3]
    chain.grow(12)
    sizes = ", ".join(map(str, [batch, *chain.first]))
    text = f"(float[{sizes}] x) => (float[] {chain.name}) {{ {' '.join(chain.lines)} }}"
    path = write(tmp_path, text, chain.constants)
    result = in_float(path, data_layout=["auto", "source"][seed % 2])
    assert shapes(result)["x"][0] == (-1 if batch == "N" else batch)
    assert_exact(path, result, x=random(3 if batch == "N" else batch, *chain.first))
