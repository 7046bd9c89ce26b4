"""Random Keras models, as people might write them, with samples. A seed always gives the same one."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import layers, ops

ACTIVATIONS = (
    *(None, None, "relu", "relu", "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "hard_silu"),
    *("mish", "tanh", "sigmoid", "hard_sigmoid", "softplus", "softsign"),
)
SAMPLES = 96


@dataclass
class Case:
    model: keras.Model
    # One array for each input.
    calibration: list
    unseen: list
    description: str


def _prelu(x):
    layer = layers.PReLU(keras.initializers.Constant(0.2), shared_axes=list(range(1, len(x.shape) - 1)))
    return layer(x)


class _Builder:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.words = []
        self.inputs, self.values = [], []
        self.has_mask = False

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, share):
        return bool(self.rng.random() < share)

    def width(self):
        return self.pick(2, 3, 4, 6, 8, 8, 12, 16)

    def activation(self):
        name = self.pick(*ACTIVATIONS)
        self.words.append(f"({name})")
        return name

    def real_input(self, *sizes, open_axes=()):
        """Half of the inputs have an odd range, which the model then takes out as a trained one would."""
        shape = [None if axis in open_axes else size for axis, size in enumerate(sizes)]
        x = keras.Input(shape, name=f"input_{len(self.inputs)}")
        self.inputs.append(x)
        kind = self.pick("normal", "normal", "unit", "pixels", "tiny", "huge", "columns", "heavy tails")
        self.words.append(f"{kind} {shape}")
        size = (2 * SAMPLES, *sizes)
        values, mean, deviation = self.rng.standard_normal(size), np.zeros(sizes[-1]), np.ones(sizes[-1])
        if kind == "unit":
            values = self.rng.random(size)
        elif kind == "heavy tails":
            values = self.rng.standard_t(4, size)
        elif kind == "pixels":
            self.values.append(self.rng.integers(0, 256, size).astype(np.float32))
            return layers.Rescaling(1 / 127.5, -1)(x)
        elif kind == "columns":
            deviation = 10 ** self.rng.uniform(-1, 3, sizes[-1])
            mean = deviation * self.rng.uniform(-5, 5, sizes[-1])
        elif kind != "normal":
            deviation *= 1e-3 if kind == "tiny" else 1e4
        self.values.append((values * deviation + mean).astype(np.float32))
        return x if np.all(deviation == 1) else layers.Normalization(mean=mean, variance=deviation**2)(x)

    def tokens(self):
        length, vocabulary, dtype = self.pick(4, 6), self.pick(20, 400), self.pick("int32", "int32", "float32", "int64")
        self.has_mask = self.chance(0.6)
        self.words.append(f"{dtype} tokens, mask {self.has_mask}")
        self.inputs.append(keras.Input((length,), dtype=dtype, name=f"input_{len(self.inputs)}"))
        kept = np.arange(length) < self.rng.integers(2, length + 1, (2 * SAMPLES, 1))
        self.values.append((self.rng.integers(1, vocabulary, kept.shape) * kept).astype(dtype))
        embedding = layers.Embedding(vocabulary, self.width(), "he_normal", mask_zero=self.has_mask)
        return embedding(self.inputs[-1])

    def first(self):
        kind, channels = self.pick(*"vvsssiiiit3"), self.pick(1, 3, 4, 6)
        if kind == "t":
            return self.tokens()
        if kind == "v":
            return self.real_input(self.pick(3, 8, 16))
        if kind == "s":
            return self.real_input(self.pick(5, 8, 9), channels, open_axes=(0,) if self.chance(0.2) else ())
        if kind == "i":
            sides = self.pick(6, 8, 9), self.pick(8, 10, 11)
            return self.real_input(*sides, channels, open_axes=(0, 1) if self.chance(0.2) else ())
        return self.real_input(4, 6, 6, 2)

    def normalized(self, x):
        layer = layers.BatchNormalization()
        result = layer(x)
        size = x.shape[-1]
        spread = [self.rng.uniform(0.5, 1.5, size), *self.rng.normal(0, 0.3, (2, size)), self.rng.uniform(0.5, 2, size)]
        layer.set_weights(spread)
        return result

    def dense(self, x, units=None):
        bias = keras.initializers.RandomNormal(stddev=0.2)
        return layers.Dense(units or self.width(), self.activation(), self.chance(0.8), bias_initializer=bias)(x)

    def window(self, x):
        """A size, a stride and a padding that leave something of the shortest side."""
        shortest = min(size or 5 for size in x.shape[1:-1])
        is_open = None in x.shape[1:]
        size = min(self.pick(1, 2, 3, 3), shortest)
        return {
            "size": size,
            "strides": self.pick(1, 1, 2),
            "padding": "same" if is_open else self.pick("same", "valid"),
        }

    def convolution(self, x):
        window, rank = self.window(x), len(x.shape) - 2
        size = window.pop("size")
        kind = self.pick("Conv", "Conv", "DepthwiseConv", "SeparableConv", "ConvTranspose") if rank < 3 else "Conv"
        if window["strides"] == 1 and window["padding"] == "same" and self.chance(0.25) and rank < 3:
            window["dilation_rate"] = 2
        self.words.append(f"{kind} {size} {window}")
        window |= {"activation": self.activation(), "use_bias": self.chance(0.7)}
        if kind == "DepthwiseConv":
            return getattr(layers, f"{kind}{rank}D")(size, depth_multiplier=self.pick(1, 1, 2), **window)(x)
        name = f"Conv{rank}DTranspose" if kind == "ConvTranspose" else f"{kind}{rank}D"
        return getattr(layers, name)(self.width(), size, **window)(x)

    def pool(self, x):
        window, kind = self.window(x), self.pick("Max", "Average")
        self.words.append(f"{kind} {window}")
        return getattr(layers, f"{kind}Pooling{len(x.shape) - 2}D")(window.pop("size"), **window)(x)

    def recurrent(self, x):
        kind, backwards = (
            self.pick("LSTM", "LSTM", "GRU", "SimpleRNN"),
            self.pick("forwards", "forwards", "backwards", "both"),
        )
        self.words.append(f"{kind} {backwards}")
        layer = getattr(layers, kind)(
            self.width(), return_sequences=self.chance(0.5), go_backwards=backwards == "backwards"
        )
        return (layers.Bidirectional(layer) if backwards == "both" else layer)(x)

    def branches(self, x):
        merge = self.pick("Add", "Multiply", "Concatenate", "Maximum", "Subtract", "Average")
        self.words.append(merge)
        return getattr(layers, merge)()([x, self.dense(x, x.shape[-1])])

    def arithmetic(self, x):
        name, change = self.pick(
            ("clip", lambda x: ops.clip(x, -0.7, 1.3)),
            ("bound", lambda x: ops.maximum(x, -0.2)),
            ("abs", ops.abs),
            ("square", ops.square),
            ("log", lambda x: ops.log(ops.abs(x) + 0.05)),
            ("root", lambda x: ops.sqrt(ops.square(x) + 0.01)),
            ("where", lambda x: ops.where(x > 0, x, 0.3 * x)),
            ("affine", lambda x: 0.5 - 2 * x),
            ("centre", lambda x: x - 0.5 * ops.mean(x, -1, keepdims=True)),
            ("flip", lambda x: ops.flip(x, -1)),
            ("prelu", _prelu),
        )
        self.words.append(name)
        return change(x)

    def normalization(self, x):
        kind = self.pick("batch", "batch", "layer", "unit") if x.shape[-1] > 3 else "batch"
        self.words.append(f"{kind} norm")
        if kind == "batch":
            return self.normalized(x)
        return (layers.LayerNormalization() if kind == "layer" else layers.UnitNormalization())(x + 0.1)

    def move(self, x):
        rank = len(x.shape) - 2
        kind = self.pick("ZeroPadding", "UpSampling", "Cropping", "Permute")
        self.words.append(kind)
        if None in x.shape[1:] or (kind == "Cropping" and min(x.shape[1:-1]) < 3):
            kind = "ZeroPadding"
        if kind == "Permute":
            return layers.Permute(tuple(int(axis) + 1 for axis in self.rng.permutation(rank + 1)))(x)
        if kind == "UpSampling" and rank == 2:
            return layers.UpSampling2D(interpolation=self.pick("nearest", "bilinear"))(x)
        return getattr(layers, f"{kind}{rank}D")(2 if kind == "UpSampling" else 1)(x)

    def attention(self, x):
        self.words.append("attention")
        return x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=self.chance(0.3))

    def reduction(self, x):
        kind = self.pick("Average", "Max", "Flatten")
        if self.has_mask or (kind == "Flatten" and None in x.shape[1:]):
            kind = "Average"
        self.words.append(f"global {kind}")
        if kind == "Flatten":
            return layers.Flatten()(x)
        return getattr(layers, f"Global{kind}Pooling{len(x.shape) - 2}D")()(x)

    def step(self, x):
        steps = [self.dense, self.branches, self.normalization, self.arithmetic]
        if self.has_mask and len(x.shape) == 3:
            steps = [self.dense, self.recurrent, self.recurrent, self.reduction]
        elif len(x.shape) > 2:
            steps += [self.convolution] * 4 + [self.pool, self.move, self.reduction]
            if len(x.shape) == 3 and (x.shape[1] or 0) <= 9:
                steps += [self.recurrent, self.recurrent, self.attention]
        return self.pick(*steps)(x)

    def outputs(self):
        x = self.first()
        for _ in range(self.pick(1, 2, 3, 4, 5)):
            x = self.step(x)
        if len(x.shape) > 2 and (self.has_mask or self.chance(0.6)):
            x = self.reduction(x)
        if len(x.shape) == 2 and self.chance(0.15):
            x = layers.Concatenate()([x, self.real_input(4)])
        self.words.append("head")
        heads = [layers.Dense(self.width(), self.pick(None, None, "softmax", "sigmoid"))(x)]
        return [*heads, layers.Dense(3)(x)] if self.chance(0.15) else heads


def random_case(seed):
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    builder = _Builder(seed)
    outputs = builder.outputs()
    model = keras.Model(builder.inputs if len(builder.inputs) > 1 else builder.inputs[0], outputs)
    calibration = [values[:SAMPLES] for values in builder.values]
    unseen = [values[SAMPLES:][:32] for values in builder.values]
    return Case(model, calibration, unseen, " ".join(builder.words))
