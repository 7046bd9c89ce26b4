"""Quantizes a transformer with another tool: `PEER MODEL FLOAT.tflite SAMPLES.npz OUT.tflite`.

TFLiteConverter gets the Keras file beside the model, if there is one. Otherwise the tools start from qtquant's float
file, and the time that it took to make is not counted.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# Names of AI Edge Quantizer's own recipes.
AEQ_RECIPES = {
    "aeq-dynamic": "dynamic_wi8c_afp32",
    "aeq-rotated": "dynamic_wi8c_hr_afp32",
    "aeq-int4": "dynamic_wi4b32_afp32",
}
PEERS = ("tflite-dynamic", "tflite-int8", *AEQ_RECIPES)


def _in_tensorflow(float_file: Path) -> Any:
    """A concrete function that computes what the file does. It knows only the operators of a BERT."""
    import tensorflow as tf

    from qtquant.formats.tflite import read_tflite

    graph = read_tflite(float_file.read_bytes()).main
    plain = {"ADD": tf.add, "SUB": tf.subtract, "MUL": tf.multiply, "DIV": tf.divide, "LESS": tf.less}
    plain |= {"RSQRT": tf.math.rsqrt, "GATHER": tf.gather, "TRANSPOSE": tf.transpose, "RESHAPE": tf.reshape}
    plain |= {"SOFTMAX": tf.nn.softmax, "GELU": tf.nn.gelu}

    def kernel(node: Any) -> Callable[..., Any]:
        return {
            **plain,
            "CAST": lambda x: tf.cast(x, graph.tensors[node.output].dtype.numpy),
            "MEAN": lambda x, axes: tf.reduce_mean(x, axes, keepdims=True),
            "BATCH_MATMUL": lambda x, y: tf.matmul(x, y, adjoint_b=bool(node.options.get("adj_y"))),
            "FULLY_CONNECTED": lambda x, weights, bias: tf.matmul(x, weights.T) + bias,
        }[node.kind]

    def compute(*inputs: Any) -> list[Any]:
        values = {name: tensor.array for name, tensor in graph.tensors.items() if tensor.data}
        values |= dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            values[node.output] = kernel(node)(*(values[name] for name in node.inputs))
        return [values[name] for name in graph.outputs]

    inputs = [graph.tensors[name] for name in graph.inputs]
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype.numpy, tensor.file_name) for tensor in inputs]
    return tf.function(compute).get_concrete_function(*specs)


def with_converter(model: Path, float_file: Path, samples: Path | None) -> bytes:
    """Dynamic range without samples, and int8 with them."""
    import keras
    import tensorflow as tf

    if (source := model.with_suffix(".keras")).is_file():
        converter = tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(source))
    else:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([_in_tensorflow(float_file)])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if samples:
        arrays = [values for name, values in np.load(samples).items() if name != "y"]
        converter.representative_dataset = lambda: ([row[None] for row in rows] for rows in zip(*arrays, strict=True))
    return bytes(converter.convert())


def with_quantizer(float_file: Path, recipe_name: str) -> bytes:
    from ai_edge_quantizer import quantizer, recipe

    return bytes(quantizer.Quantizer(str(float_file), getattr(recipe, recipe_name)()).quantize().quantized_model)


if __name__ == "__main__":
    peer, (model, float_file, samples, out) = sys.argv[1], map(Path, sys.argv[2:])
    if peer in AEQ_RECIPES:
        out.write_bytes(with_quantizer(float_file, AEQ_RECIPES[peer]))
    else:
        out.write_bytes(with_converter(model, float_file, samples if peer == "tflite-int8" else None))
