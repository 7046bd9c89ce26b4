"""Models that are built for their size alone, with random weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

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


def bert_base(folder: Path, count: int, tokens: int) -> tuple[Path, Path]:
    """An ONNX file with BERT-base's layers and open sizes, and samples that are from half full to full."""
    generator, nodes, weights = np.random.default_rng(0), [], []

    def op(kind: str, *operands: object, **attributes: object) -> str:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                weights.append(numpy_helper.from_array(np.asarray(operand), f"constant {len(weights)}"))
            names.append(operand if isinstance(operand, str) else weights[-1].name)
        nodes.append(helper.make_node(kind, names, [f"{kind}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def random(*shape: int) -> np.ndarray:
        return 0.03 * generator.standard_normal(shape, np.float32)

    def dense(x: str, inputs: int, outputs: int) -> str:
        return op("Add", op("MatMul", x, random(inputs, outputs)), random(outputs))

    def norm(x: str) -> str:
        # Unlike scales, so that there are outliers to even out.
        return op("LayerNormalization", x, np.exp(20 * random(768)), random(768))

    def heads(x: str, order: list[int]) -> str:
        return op("Transpose", op("Reshape", dense(x, 768, 768), [0, 0, 12, 64]), perm=order)

    flags = op("Cast", op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.FLOAT)
    mask = op("Mul", op("Sub", np.float32(1), flags), np.float32(-1e9))
    x = norm(op("Gather", random(32_500, 768), "input_ids"))
    for _ in range(12):
        scores = op("Div", op("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), np.float32(8))
        mixed = op("MatMul", op("Softmax", op("Add", scores, mask)), heads(x, [0, 2, 1, 3]))
        joined = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, 768])
        x = norm(op("Add", x, dense(joined, 768, 768)))
        x = norm(op("Add", x, dense(op("Gelu", dense(x, 768, 3072)), 3072, 768)))

    names = "input_ids", "attention_mask"
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"]) for name in names]
    graph = helper.make_graph(
        nodes, "bert", inputs, [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)], weights
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), folder / "bert.onnx")
    is_real = np.arange(tokens) < generator.integers(tokens // 2, tokens + 1, (count, 1))
    ids = generator.integers(32_500, size=is_real.shape)
    np.savez(folder / "bert.npz", input_ids=ids * is_real, attention_mask=is_real.astype(np.int64))
    return folder / "bert.onnx", folder / "bert.npz"
