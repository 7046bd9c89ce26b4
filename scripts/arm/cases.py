"""Random single operators, to fit the costs to. No real model is among them."""

import random
from collections.abc import Iterator

import numpy as np

from qtquant.formats.tflite import TfliteFile
from qtquant.graph import DType
from tests.nets import Net, convert, random_batch
from tests.operator_cases import add_lstm

_MOST_MULTIPLICATIONS = 250_000
_LAYER_ROUNDS, _OTHER_ROUNDS = 36, 10
_UNARY = (
    *("RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "ELU", "ABS", "EXP", "LOG", "SQRT", "RSQRT", "SIN", "FLOOR"),
    *("LOG_SOFTMAX", "L2_NORMALIZATION"),
)
_BINARY = ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU")
_RECIPES = (
    ("float", {}),
    ("int8-fast", {}),
    ("int8-fast", {"quantize__io_type": "float32", "quantize__per_channel_dense": False}),
    ("int8-fast", {"quantize__weight_bits": 4, "quantize__per_channel_dense": False}),
    ("int8-fast", {"quantize__activation_bits": 16, "quantize__per_channel_dense": False}),
    ("int8-fast", {"quantize__activation_bits": 16, "quantize__io_type": "int8"}),
)


class _Cases:
    """Each method adds one operator with inputs of its own, and returns its result."""

    def __init__(self, seed: int) -> None:
        self.net, self._random = Net(seed), random.Random(seed)
        self._pick = self._random.choice

    def _size(self, most: int) -> int:
        """Small and large are alike likely, and half are multiples of 8, as in real models."""
        size = round(most ** self._random.random())
        return -(-size // 8) * 8 if most > 32 and self._random.random() < 0.5 else size

    def _map(self, channels: int = 0, work_a_pixel: int = 0) -> str:
        channels = channels or self._size(64)
        pixels = min(_MOST_MULTIPLICATIONS // (work_a_pixel or 40 * channels), 900)
        height = self._random.randint(1, max(int(pixels**0.5), 1))
        return self.net.input(
            1, height, self._random.randint(2, max(pixels // height, 2)) if height < 3 else height, channels
        )

    def convolution(self, size: int = 0) -> str:
        size = size or self._pick([2, 3, 3, 3, 5, 7])
        depth, filters = self._size(256 if size == 1 else 400 // size**2), self._size(192 if size == 1 else 64)
        options = {"stride": self._pick([1, 1, 1, 2]), "dilation": self._pick([1, 1, 1, 1, 2]) if size > 1 else 1}
        return self.net.conv(self._map(depth, depth * filters * size**2), filters, size, **options)

    def pointwise(self) -> str:
        return self.convolution(1)

    def depthwise(self) -> str:
        size, channels = self._pick([3, 3, 2, 5, 7]), self._size(256)
        options = self._pick([{}, {}, {}, {"multiplier": 2}, {"dilation": 2}])
        return self.net.depthwise(
            self._map(channels, 3 * channels * size**2), size, stride=self._pick([1, 2]), **options
        )

    def transposed(self) -> str:
        size, depth, filters = self._pick([2, 3, 4]), self._size(48), self._size(16)
        return self.net.transpose_conv(
            self._map(depth, 4 * depth * filters * size**2), filters, size, stride=self._pick([1, 2, 2])
        )

    def dense(self) -> str:
        depth, units = self._size(600), self._size(120)
        rows = self._pick([(), (), (min(self._size(24), _MOST_MULTIPLICATIONS // (depth * units)),)])
        return self.net.dense(self.net.input(1, *rows, depth), units)

    def matrices(self) -> str:
        batch, rows, depth, columns = self._size(3), self._size(32), self._size(48), self._size(32)
        return self.net.op(
            "BATCH_MATMUL", self.net.input(batch, rows, depth), self.net.input(batch, depth, columns), adj_x=False
        )

    def lstm(self) -> str:
        return add_lstm(self.net, self.net.input(1, 1 + self._size(12), self._size(32)), 1 + self._size(40))

    def layers(self) -> list[str]:
        kinds = self.convolution, self.pointwise, self.depthwise, self.depthwise, self.transposed, self.dense
        return [add() for add in (*kinds, self.matrices, self.lstm)]

    def others(self) -> list[str]:
        net, pick = self.net, self._pick
        results = [net.op(op, self._map()) for op in _UNARY]
        for op in _BINARY:
            for is_broadcast in (False, True):
                shape = net.shape(x := self._map(1 + self._size(48)))
                results.append(net.op(op, x, net.input(*(shape[-1:] if is_broadcast else shape))))
        for op in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
            results.append(net.pool(self._map(), op, pick([2, 3, 5]), stride=pick([1, 2]), padding="SAME"))
        for op in ("MEAN", "MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
            results.append(net.op(op, self._map(), pick([[1, 2], [1, 2], [3], [1]]), keep_dims=pick([True, False])))
        return [*results, net.op("LEAKY_RELU", self._map(), alpha=0.1), *self._softmaxes(), *self._moves()]

    def _softmaxes(self) -> list[str]:
        inputs = self._map(1 + self._size(64)), self.net.input(1, self._pick([10, 100, 600, 1000]))
        return [self.net.op("SOFTMAX", x, beta=1.0) for x in inputs]

    def _moves(self) -> Iterator[str]:
        net, pick = self.net, self._pick

        def new_map() -> tuple[str, int, int, int]:
            x = self._map(2 * self._size(32))
            return x, *net.shape(x)[1:]

        x, height, width, channels = new_map()
        yield net.op("RESHAPE", x, [1, height * width, channels])
        yield net.op("SLICE", x, [0, 0, 1, 0], [1, height, width - 1, pick([channels, channels // 2])])
        yield net.op("STRIDED_SLICE", x, [0, 0, 0, 0], [1, height, width, channels], [1, 1, 2, pick([1, 2])])
        yield net.op("GATHER", x, np.arange(channels)[::-2], axis=3)
        yield net.op("ARG_MAX", x, 3, dtypes=(DType.INT32,), output_type="INT32")
        x, height, width, channels = new_map()
        yield net.op("CONCATENATION", x, net.input(1, height, width, channels), axis=pick([1, 2, 3, 3]))
        yield from net.op("SPLIT", 3, x, num_splits=2, dtypes=(DType.FLOAT32,) * 2)
        yield net.op("TRANSPOSE", x, pick([[0, 3, 1, 2], [0, 2, 1, 3], [0, 1, 3, 2]]))
        yield net.op("PAD", x, [[0, 0], [pick([0, 1]), 1], [pick([0, 1]), 1], [0, pick([0, 0, 4])]])
        yield net.op("MIRROR_PAD", x, [[0, 0], [0, 0], [1, 1], [0, 0]], mode=0)
        for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            x, height, width, _ = new_map()
            yield net.op(op, x, [2 * height, pick([1, 2]) * width], half_pixel_centers=True)
        yield net.op("DEPTH_TO_SPACE", self._map(4 * self._size(12)), block_size=2)


def fitting_files() -> Iterator[tuple[TfliteFile, dict[str, np.ndarray]]]:
    """Each with samples for it."""
    rounds = [(seed, _Cases.layers) for seed in range(_LAYER_ROUNDS)]
    rounds += [(_LAYER_ROUNDS + seed, _Cases.others) for seed in range(_OTHER_ROUNDS)]
    for seed, add_operators in rounds:
        cases = _Cases(seed)
        model = cases.net.model(*add_operators(cases))
        # Positive, so that every operator is defined on them.
        batch = {name: np.abs(values) + np.float32(0.5) for name, values in random_batch(model, 2).items()}
        for preset, values in _RECIPES:
            yield convert(model, preset, batch, target="micro", memory__reorder=False, **values).file, batch
