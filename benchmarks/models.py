"""A model of any number of nodes."""

from pathlib import Path

import numpy as np

from tests.nets import Net, save

SHAPE = 1, 8, 8, 8


def long_model(nodes: int, folder: Path) -> tuple[Path, Path]:
    """Residual blocks of five nodes each, and samples for them."""
    net = Net()
    x = net.input(*SHAPE)
    for _ in range(nodes // 5):
        window = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
        y = net.op("CONV_2D", x, net.random(8, 3, 3, 8, scale=0.1), net.random(8), shape=SHAPE, **window)
        y = net.op("RELU", net.op("MUL", y, net.random(8), shape=SHAPE), shape=SHAPE)
        x = net.op("TANH", net.op("ADD", x, y, shape=SHAPE), shape=SHAPE)
    np.save(folder / "long.npy", net.random(32, *SHAPE[1:]))
    return save(net.model(x), folder / f"long{nodes}.tflite"), folder / "long.npy"
