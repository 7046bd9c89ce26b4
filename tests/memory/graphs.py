"""Random convolutional networks, with branches, for the properties of the memory passes."""

import random

from tests.nets import Net

_ACTIVATIONS = ("NONE", "RELU", "RELU6")


def random_network(seed):
    """It widens early and then shrinks, as real ones do, so that tiles have something to gain."""
    net, pick = Net(seed), random.Random(seed)
    x = net.input(1, pick.randint(19, 40), pick.choice([1, pick.randint(19, 40), 32]), pick.choice([1, 3]))
    x = net.conv(x, pick.choice([16, 24]), pick.choice([1, 3, 5]), stride=pick.choice([1, 2]), activation="RELU")
    for _ in range(pick.randint(2, 4)):
        x = pick.choice([_layer, _residual, _branches, _gated, _padded])(net, x, pick)
        if pick.random() < 0.6:
            x = _shrunk(net, x, pick)
    outputs = [x] if pick.random() < 0.3 else []
    if pick.random() < 0.5:
        x = net.op("MEAN", x, [1, 2], keep_dims=True)
    flat = net.op("RESHAPE", x, [1, net.editor.tensors[x].size])
    return net.model(net.op("SOFTMAX", net.dense(flat, 6), beta=1.0), *outputs)


def _window(net, x, pick):
    size = pick.choice([1, 2, 3, 3, 4])
    dilation = pick.choice([1, 1, 2])
    fits = min(net.shape(x)[1:3]) > size * dilation
    padding = pick.choice(["SAME", "VALID"]) if fits else "SAME"
    return {"size": size, "dilation": dilation, "padding": padding, "activation": pick.choice(_ACTIVATIONS)}


def _layer(net, x, pick):
    if pick.random() < 0.5:
        return net.depthwise(x, **_window(net, x, pick))
    return net.conv(x, pick.choice([8, 12, 20]), **_window(net, x, pick))


def _residual(net, x, pick):
    wide = net.depthwise(net.conv(x, 2 * net.shape(x)[-1], 1, activation="RELU6"), pick.choice([3, 5]))
    pair = [x, net.conv(wide, net.shape(x)[-1], 1)]
    pick.shuffle(pair)
    return net.op(pick.choice(["ADD", "SUB", "MAXIMUM"]), *pair)


def _branches(net, x, pick):
    # Breadth first, which is the worst order.
    starts = [net.conv(x, pick.choice([8, 32]), 1, activation="RELU") for _ in range(pick.randint(2, 3))]
    ends = [net.conv(start, 4, pick.choice([1, 3])) for start in starts]
    return net.op("CONCATENATION", *ends, axis=pick.choice([3, 3, 1]))


def _gated(net, x, pick):
    x = net.conv(x, 8, 3)
    if pick.random() < 0.5:
        return net.op(pick.choice(["HARD_SWISH", "TANH"]), x)
    return net.op("MUL", x, net.op("LOGISTIC", x))


def _padded(net, x, pick):
    sides = [[pick.randint(1, 2), pick.randint(1, 3)] for _ in range(2)]
    return net.conv(net.op("PAD", x, [[0, 0], *sides, [0, 0]]), 8, 3, stride=pick.choice([1, 2]), padding="VALID")


def _shrunk(net, x, pick):
    if pick.random() < 0.5:
        return net.depthwise(x, stride=pick.choice([2, 3]))
    return net.pool(x, pick.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), pick.choice([2, 3]), padding="SAME")


def wide_then_narrow():
    """At 8 bits, it has 80 KiB alive in its first layers and next to nothing later."""
    net = Net()
    x = net.conv(net.input(1, 64, 64, 1), 16, activation="RELU", name="stem")
    x = net.conv(net.depthwise(x, stride=2, activation="RELU"), 24, 1, activation="RELU", name="pointwise")
    x = net.conv(x, 16, stride=2, activation="RELU", name="middle")
    x = net.conv(net.pool(x, size=4, stride=4), 64, activation="RELU", name="late")
    return net.model(net.dense(net.op("RESHAPE", x, [1, 1024]), 8))
