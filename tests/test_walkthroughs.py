"""Each walk-through's commands, on a small model in place of the reader's."""

import shutil
import zipfile

import numpy as np

from qtquant.bundled import DIGITS
from qtquant.formats.tflite import read_tflite
from qtquant.graph.layers import weighted_layers
from tests import trained
from tests.command import DOCS, run_examples
from tests.onnx_nets import write
from tests.text_nets import REVIEWS, WORDS, write_tokenizer

DETECTOR = """(float[1, 3, 32, 32] image) => (float[1, 16, 7] found) {
    a = Conv <strides = [8, 8]> (image, w0, b0) b = Relu (a) c = Conv (b, w1, b1) d = Relu (c) e = Conv (d, w2, b2)
    flat = Reshape (e, by_cell) rows = Transpose <perm = [0, 2, 1]> (flat)
    boxes, logits = Split <axis = 2> (rows, parts) scores = Sigmoid (logits) found = Concat <axis = 2> (boxes, scores)
}"""
ENCODER = """(int64[N, T] input_ids, int64[N, T] attention_mask) => (float[N, T, 64] tokens) {
    words = Gather (table, input_ids) queries = MatMul (words, query) keys = Transpose <perm = [0, 2, 1]> (words)
    flags = Cast <to = 1> (attention_mask) padded = Sub (one, flags) low = Mul (padded, large)
    mask = Unsqueeze (low, middle)
    scores = MatMul (queries, keys) masked = Add (scores, mask) shares = Softmax (masked) mixed = MatMul (shares, words)
    projected = MatMul (mixed, out) stream = Add (words, projected) tokens = LayerNormalization (stream, gamma)
}"""


def test_a_keras_classifier_reaches_an_arduino_library(tmp_path):
    shutil.copy(DIGITS.model, tmp_path / "model.keras")
    for folder in list(trained.save_digits(tmp_path / "photos").iterdir()):
        folder.rename(folder.with_name(f"digit {folder.name}"))
    assert run_examples(DOCS / "walkthroughs" / "arduino.md", tmp_path).startswith("Good")
    with zipfile.ZipFile(tmp_path / "classifier.zip") as library:
        (header,) = [library.read(name).decode() for name in library.namelist() if name.endswith("/classifier.h")]
    for name in ("init", "self_test", "set_input0_pixels", "invoke", "top_class", "class_names"):
        assert f"classifier_{name}" in header


def test_an_onnx_detector_reaches_a_kotlin_snippet(tmp_path):
    case, constants = trained.detector(), {"by_cell": [1, 7, 16], "parts": [4, 3]}
    for number, (node, weights) in enumerate(weighted_layers(case.model.main)):
        constants[f"w{number}"] = weights.array.transpose(0, 3, 1, 2)
        constants[f"b{number}"] = case.model.main.tensors[node.inputs[2]].array
    write(tmp_path, DETECTOR, constants).rename(tmp_path / "detector.onnx")
    trained.save_yolo(tmp_path / "pictures", case.images, case.boxes)
    assert "mAP50" in run_examples(DOCS / "walkthroughs" / "android.md", tmp_path)
    assert "class Box" in (tmp_path / "Detector.kt").read_text("utf-8")


def test_a_sentence_encoder_reaches_4_bit_blocks(tmp_path):
    constants = {"table": (len(WORDS), 64), "query": np.eye(64) / 8, "out": (64, 64), "gamma": np.ones(64)}
    constants |= {"one": np.float32(1), "large": np.float32(-1e9), "middle": [1]}
    write(tmp_path, ENCODER, constants).rename(tmp_path / "encoder.onnx")
    write_tokenizer(tmp_path / "tokenizer.json")
    (tmp_path / "sentences.txt").write_text("\n".join(text for text, _ in REVIEWS))
    assert "tokens are padding" in run_examples(DOCS / "walkthroughs" / "sentences.md", tmp_path)
    graph = read_tflite((tmp_path / "encoder4.tflite").read_bytes()).main
    assert graph.tensors["input_ids"].shape == (1, 32)
    assert any(tensor.quantization and tensor.quantization.block_size for tensor in graph.tensors.values())
