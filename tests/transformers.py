"""Small transformers, spelt as the exporters spell them, and sentences for them."""

import numpy as np

from qtquant.formats.tflite import read_tflite
from qtquant.graph import DType
from qtquant.numerics.arrays import sqnr_between
from tests.nets import Net, outputs_of

TOKENS, WIDTH, WORDS = 12, 64, 50
HEADS = 2


def _mean(net, x):
    return net.op("MEAN", x, [-1], keep_dims=True)


def as_onnx_spells_it(net, x, gamma):
    centred = net.op("SUB", x, _mean(net, x))
    deviation = net.op("SQRT", net.op("ADD", _mean(net, net.op("POW", centred, 2.0)), 1e-5))
    return net.op("ADD", net.op("MUL", net.op("DIV", centred, deviation), gamma), net.random(WIDTH, scale=0.1))


def as_keras_spells_it(net, x, gamma):
    mean = _mean(net, x)
    variance = _mean(net, net.op("SQUARED_DIFFERENCE", x, mean))
    factor = net.op("MUL", net.op("RSQRT", net.op("ADD", variance, 1e-5)), gamma)
    shift = net.op("SUB", net.random(WIDTH, scale=0.1), net.op("MUL", mean, factor))
    return net.op("ADD", net.op("MUL", x, factor), shift)


def rms_norm(net, x, gamma):
    inverse = net.op("RSQRT", net.op("ADD", _mean(net, net.op("MUL", x, x)), 1e-5))
    return net.op("MUL", net.op("MUL", x, inverse), gamma)


NORMS = [as_onnx_spells_it, as_keras_spells_it, rms_norm]


def added_mask(net, scores, flags):
    mask = net.op("MUL", net.op("SUB", 1.0, net.op("CAST", flags), name="inverted"), -3e38, name="mask")
    return net.op("ADD", scores, net.op("RESHAPE", mask, [-1, 1, 1, TOKENS], name="by_key"), name="masked")


def selecting_mask(net, scores, flags):
    is_real = net.op("NOT_EQUAL", flags, 0, dtypes=(DType.BOOL,))
    by_key = net.op("RESHAPE", is_real, [-1, 1, 1, TOKENS], dtypes=(DType.BOOL,), name="by_key")
    return net.op("SELECT_V2", by_key, scores, -1e9, name="masked")


def transformer(
    norm=rms_norm, outlier=60, *, mask=added_mask, head=None, blocks=1, batch=1, after_sum=False, interleaved=False
):
    """Each norm makes two channels that many times larger, and the weights that read them are as much smaller.

    `head` gives the output from the net, the tokens and the flags. With `after_sum`, a norm feeds the stream.
    """
    net = Net()
    gamma = np.ones(WIDTH, np.float32)
    gamma[[3, 40]] = outlier

    def dense(x, units, name):
        return net.dense(x, units, weights=net.random(units, WIDTH, scale=WIDTH**-0.5) / gamma, name=name)

    def in_heads(x):
        if interleaved:
            return net.op("TRANSPOSE", net.op("RESHAPE", x, [batch, TOKENS, -1, HEADS]), [0, 3, 1, 2])
        return net.op("TRANSPOSE", net.op("RESHAPE", x, [batch, TOKENS, HEADS, -1]), [0, 2, 1, 3])

    ids, flags = (net.input(batch, TOKENS, name=name, dtype=DType.INT32) for name in ("ids", "flags"))
    stream = net.op("GATHER", net.random(WORDS, WIDTH), ids, axis=0, name="table")
    for _ in range(blocks):
        normed = norm(net, stream, gamma)
        query, key, value = (in_heads(dense(normed, WIDTH, name)) for name in ("query", "key", "value"))
        scores = net.op("MUL", net.op("BATCH_MATMUL", query, key, adj_y=True), WIDTH**-0.5, name="scaled")
        shares = net.op("SOFTMAX", mask(net, scores, flags), beta=1.0)
        mixed = net.op(
            "TRANSPOSE", net.op("BATCH_MATMUL", shares, value), [0, 2, 3, 1] if interleaved else [0, 2, 1, 3]
        )
        mixed = net.dense(net.op("RESHAPE", mixed, [batch, TOKENS, WIDTH], name="joined"), WIDTH, name="mixed")
        stream = net.op("ADD", normed if after_sum else stream, mixed, name="sum")
        hidden = net.op("GELU", dense(norm(net, stream, gamma), 2 * WIDTH, "up"))
        stream = net.op("ADD", stream, net.dense(hidden, WIDTH, name="down"))
    return net.model(head(net, stream, flags) if head else stream)


def sentences(seed, count=48, *, batch=1, padded_with=None):
    generator = np.random.default_rng(seed)
    flags = np.arange(TOKENS) < generator.integers(4, TOKENS + 1, (count, batch, 1))
    ids = generator.integers(WORDS, size=flags.shape, dtype=np.int32)
    return {"ids": ids if padded_with is None else np.where(flags, ids, padded_with), "flags": flags.astype(np.int32)}


def real_sqnr(source, conversion, batch):
    """Of the tokens that are no padding, from the written bytes."""
    expected, actual = (outputs_of(model, batch)[0] for model in (source, read_tflite(conversion.file.content)))
    return sqnr_between(expected[batch["flags"] > 0], actual[batch["flags"] > 0])
