"""Quantizes a float `.tflite` to 8 bits with another tool: `PEER MODEL SAMPLES.npz OUT.tflite`."""

import sys
from pathlib import Path

import numpy as np


def tflite_int8(model: Path, samples: np.ndarray) -> bytes:
    """The two steps that TFLiteConverter takes after it has converted a model, so that its tracing is not counted."""
    import tensorflow as tf
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize import calibrator

    def batches():
        for sample in samples:
            yield [sample[np.newaxis]]

    with_ranges = calibrator.Calibrator(model.read_bytes()).calibrate(batches)
    return convert.mlir_quantize(with_ranges, input_data_type=tf.int8, output_data_type=tf.int8)


def aeq_w8a8(model: Path, samples: np.ndarray) -> bytes:
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer import Quantizer, recipe

    ((signature, ends),) = Interpreter(str(model)).get_signature_list().items()
    feeds = [{ends["inputs"][0]: sample[np.newaxis]} for sample in samples]
    quantizer = Quantizer(str(model), recipe.static_wi8_ai8())
    return bytes(quantizer.quantize(quantizer.calibrate({signature: feeds})).quantized_model)


PEERS = {"aeq-w8a8": aeq_w8a8, "tflite-int8": tflite_int8}

if __name__ == "__main__":
    peer, model, samples, result = sys.argv[1:]
    Path(result).write_bytes(PEERS[peer](Path(model), np.load(samples)["x"]))
