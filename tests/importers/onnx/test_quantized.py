"""Files from onnxruntime's own quantizer."""

import re

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_dynamic, quantize_static

import qtquant
from qtquant.graph.layers import weights_of
from tests.command import qtquant as command
from tests.onnx_nets import codes, operators, random, write

MODEL = """(float[1, 3, 8, 8] x) => (float[1, 4] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, "stem.weight", "stem.bias") b = Relu (a)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
    c = Conv (p, "side.weight") s = Sigmoid (c) m = Mul (c, s) r = Add (m, p)
    j = Concat <axis = 1> (r, p) g = GlobalAveragePool (j) f = Flatten (g)
    h = MatMul (f, "hidden.weight")
    y = Gemm <transB = 1> (h, "head.weight", "head.bias")
}"""
WEIGHTS = {
    "stem.weight": (6, 3, 3, 3), "stem.bias": (6,), "side.weight": (6, 6, 1, 1), "hidden.weight": (12, 7),
    "head.weight": (4, 7), "head.bias": (4,),
}  # fmt: skip
SAMPLES = random(32, 3, 8, 8)


class Reader(CalibrationDataReader):
    def __init__(self):
        self._samples = ({"x": sample[None]} for sample in SAMPLES)

    def get_next(self):
        return next(self._samples, None)


def _quantized(folder, **options):
    model = onnx.load(write(folder, MODEL, WEIGHTS))
    del model.opset_import[1:]
    quantize_static(model, folder / "quantized.onnx", Reader(), **options)
    return folder / "quantized.onnx"


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_the_scales_of_weights_and_activations_are_kept(tmp_path, form, activations, per_channel):
    path = _quantized(tmp_path, quant_format=form, activation_type=activations, per_channel=per_channel)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    result = qtquant.convert(path, "int8", SAMPLES, evaluation=random(16, 3, 8, 8, seed=1))
    graph = result.model.main
    layers = {node.name: node for node in graph.nodes}
    for name in ("stem", "side", "hidden", "head"):
        scales = weights_of(graph, layers[name]).quantization.scales
        np.testing.assert_allclose(scales, np.broadcast_to(stored[f"{name}.weight_scale"], scales.shape), rtol=1e-6)
    for tensor, theirs in (("x", "x"), (layers["side"].output, "c"), ("y", "y")):
        assert graph.tensors[tensor].quantization.scale == pytest.approx(stored[f"{theirs}_scale"].item(), rel=1e-6)
    assert result.figures.sqnr_db > 30
    assert {"grid_changed", "left_in_float"}.isdisjoint(codes(result))


def test_a_rescale_onto_a_kept_grid_gives_the_sources_codes(tmp_path):
    text = """(float[1, 256] x, float[1, 4] other) => (float[] y) {
        a = QuantizeLinear (x, fine) b = DequantizeLinear (a, fine)
        c = QuantizeLinear (other, coarse) d = DequantizeLinear (c, coarse)
        j = Concat <axis = 1> (b, d) q = QuantizeLinear (j, coarse) y = DequantizeLinear (q, coarse)
    }"""
    samples = {"x": np.arange(256, dtype=np.float32)[None] * 0.0107, "other": np.ones((1, 4), np.float32)}
    path = write(tmp_path, text, {"fine": 0.0107, "coarse": 0.1})
    result = qtquant.convert(path, "int8", samples, evaluation=samples)
    assert "QUANTIZE" not in operators(result)
    assert result.figures.sqnr_db > 100


def test_weights_with_a_zero_point_get_new_scales_and_a_finding_says_so(tmp_path):
    text = "(float[1, 4] x) => (float[] y) { w = DequantizeLinear (codes, scale, zero) y = MatMul (x, w) }"
    constants = {"codes": np.arange(0, 240, 20, np.uint8).reshape(4, 3), "scale": 0.01, "zero": np.uint8(20)}
    (finding,) = qtquant.load(write(tmp_path, text, constants)).findings
    assert (finding.code.value, finding.text.endswith("'codes'")) == ("grid_changed", True)


def test_a_dynamically_quantized_file_points_to_its_source(tmp_path):
    model = onnx.load(write(tmp_path, MODEL, WEIGHTS))
    del model.opset_import[1:]
    quantize_dynamic(model, tmp_path / "dynamic.onnx")
    with pytest.raises(qtquant.QtquantError, match="convert its float source with the preset 'dynamic'"):
        qtquant.load(tmp_path / "dynamic.onnx")


@pytest.mark.parametrize("between", ["Clip (Q, low, high)", "Cast <to = 2> (Q)"])
def test_pytorchs_ways_to_spell_a_grid_need_no_samples(tmp_path, between):
    def rounded(source, result):
        codes = f"{result}_codes"
        spelled = f"{result}_kept = {between.replace('Q', codes)}"
        return f"{codes} = QuantizeLinear ({source}, s, z) {spelled} {result} = DequantizeLinear ({result}_kept, s, z)"

    text = f"(float[1, 6] x) => (float[] y) {{ {rounded('x', 'a')} b = MatMul (a, w) {rounded('b', 'y')} }}"
    constants = {"s": 0.04, "z": np.uint8(60), "low": np.uint8(0), "high": np.uint8(127), "w": (6, 5)}
    result = qtquant.convert(write(tmp_path, text, constants), "int8", evaluation=random(50, 6) * 2)
    assert operators(result).keys() <= {"FULLY_CONNECTED", "MINIMUM", "MAXIMUM"}
    assert "left_in_float" not in codes(result)
    assert result.figures.sqnr_db > 35


def test_sixteen_bits_with_a_zero_point_are_refused_with_the_way_forward(tmp_path):
    with pytest.raises(qtquant.QtquantError, match="convert the float source with the preset 'int16x8'"):
        qtquant.load(_quantized(tmp_path, activation_type=QuantType.QUInt16))


@pytest.mark.parametrize("preset", ["int8", "int16x8"])
@pytest.mark.parametrize("mask", ["Where (is_seen, zero, lowest)", "Where (is_seen, x, lowest)"])
def test_a_mask_of_the_lowest_float_survives_quantization(tmp_path, preset, mask):
    text = f"""(float[1, 8] x, bool[1, 8] is_seen) => (float[] y) {{
        scores = MatMul (x, w) mask = {mask} masked = Add (scores, mask) y = Softmax (masked)
    }}"""
    path = write(tmp_path, text, {"w": (8, 8), "zero": 0.0, "lowest": np.finfo(np.float32).min})
    np.savez(tmp_path / "samples.npz", x=random(100, 8), is_seen=random(100, 8, seed=1) > -1)
    data = "--data", tmp_path / "samples.npz", "--eval", tmp_path / "samples.npz"
    done = command("convert", path, "-o", tmp_path / "out.tflite", "--preset", preset, *data)
    assert float(re.search(r"SQNR .* ([\d.]+) dB", done.stdout)[1]) > 25
