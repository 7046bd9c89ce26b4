"""What gets its channels last, and that nothing is transposed without need."""

import json

import numpy as np
import pytest

import qtquant
from tests.command import qtquant as command
from tests.nets import save_images
from tests.onnx_nets import (
    CLASSIFIER,
    CLASSIFIER_WEIGHTS,
    assert_exact,
    codes,
    in_float,
    operators,
    random,
    shapes,
    write,
)

FEATURES = "(float[1, 3, 6, 10] x) => (float[] y) { y = Conv (x, w) }", {"w": (5, 3, 1, 1)}
# Each stands between two convolutions, from `a` of 1×8×4×6 to `b`, with the number of channels that `b` has.
BLOCKS = {
    "channel shuffle": (
        "r = Reshape (a, s) t = Transpose <perm = [0, 2, 1, 3, 4]> (r) b = Reshape (t, z)",
        {"s": [1, 2, 4, 4, 6], "z": [1, 8, 4, 6]},
        8,
        {},
    ),
    "pixel shuffle": (
        "r = Reshape (a, s) t = Transpose <perm = [0, 1, 4, 2, 5, 3]> (r) b = Reshape (t, z)",
        {"s": [1, 2, 2, 2, 4, 6], "z": [1, 2, 8, 12]},
        2,
        {"DEPTH_TO_SPACE": 1},
    ),
    "hard-swish": (
        "p = Add (a, three) c = Clip (p, zero, six) m = Mul (a, c) b = Div (m, six)",
        {"three": 3.0, "zero": 0.0, "six": 6.0},
        8,
        {"HARD_SWISH": 1},
    ),
    "hard-swish by HardSigmoid": ("h = HardSigmoid <alpha = 0.16666667> (a) b = Mul (a, h)", {}, 8, {"HARD_SWISH": 1}),
    "GELU": (
        "d = Div (a, root) e = Erf (d) p = Add (e, one) m = Mul (a, p) b = Mul (m, half)",
        {"root": 2**0.5, "one": 1.0, "half": 0.5},
        8,
        {"GELU": 1},
    ),
    "GELU, halved first": (
        "h = Mul (half, a) d = Mul (a, root) e = Erf (d) p = Add (one, e) b = Mul (p, h)",
        {"root": 0.5**0.5, "one": 1.0, "half": 0.5},
        8,
        {"GELU": 1},
    ),
    "layer norm between permutes": (
        """t = Transpose <perm = [0, 2, 3, 1]> (a) m = ReduceMean <axes = [-1]> (t) c = Sub (t, m) q = Pow (c, two)
        s = ReduceMean <axes = [-1]> (q) e = Add (s, epsilon) r = Sqrt (e) n = Div (c, r)
        b = Transpose <perm = [0, 3, 1, 2]> (n)""",
        {"two": 2.0, "epsilon": 1e-5},
        8,
        {"MEAN": 2, "SUB": 1, "MUL": 2, "ADD": 1, "RSQRT": 1},
    ),
    "group norm as PyTorch writes it": (
        "r = Reshape (a, s) n = InstanceNormalization (r, ones, zeros) z = Shape (a) b = Reshape (n, z)",
        {"s": [0, 2, -1], "ones": np.ones(2), "zeros": np.zeros(2)},
        8,
        {"MEAN": 2, "SUB": 1, "MUL": 2, "ADD": 1, "RSQRT": 1, "RESHAPE": 2},
    ),
    "a gate that is expanded": (
        "p = GlobalAveragePool (a) z = Shape (a) e = Expand (p, z) b = Mul (a, e)",
        {},
        8,
        {"MEAN": 1, "MUL": 1},
    ),
    "an assignment to a slice": (
        "p = Slice (a, start, end, axis) e = Tanh (p) b = ScatterND (a, places, e)",
        {"start": [0], "end": [2], "axis": [1], "places": [[[0, 0], [0, 1]]]},
        8,
        {"STRIDED_SLICE": 2, "TANH": 1, "CONCATENATION": 1},
    ),
}


@pytest.mark.parametrize(("lines", "constants", "channels", "expected"), BLOCKS.values(), ids=BLOCKS)
def test_a_block_becomes_what_tflite_has_for_it(tmp_path, lines, constants, channels, expected):
    text = f"(float[1, 3, 4, 6] x) => (float[] y) {{ a = Conv (x, w) {lines} y = Conv (b, v) }}"
    path = write(tmp_path, text, constants | {"w": (8, 3, 1, 1), "v": (5, channels, 1, 1)})
    result = in_float(path)
    assert operators(result) == {"CONV_2D": 2} | expected
    assert_exact(path, result, x=random(1, 3, 4, 6))


def test_what_only_looks_like_gelu_is_not_taken_for_it(tmp_path):
    text = "(float[1, 50] x) => (float[] y) { d = Div (x, two) e = Erf (d) p = Add (e, one) y = Mul (x, p) }"
    path = write(tmp_path, text, {"two": 2.0, "one": 1.0})
    result = in_float(path)
    assert "GELU" not in operators(result)
    assert_exact(path, result, tolerance=1e-5, x=random(1, 50) * 4)


def test_a_detector_head_needs_no_transpose(tmp_path):
    text = """(float[1, 3, 4, 6] x) => (float[] y) {
        a = Conv (x, w) r = Reshape (a, s) t = Transpose <perm = [0, 2, 1]> (r) y = Softmax (t)
    }"""
    path = write(tmp_path, text, {"w": (5, 3, 1, 1), "s": [1, 5, -1]})
    result = in_float(path)
    assert (operators(result), shapes(result)["y"]) == ({"CONV_2D": 1, "RESHAPE": 1, "SOFTMAX": 1}, (1, 24, 5))
    assert_exact(path, result, x=random(1, 3, 4, 6))


@pytest.mark.parametrize("layout", ["auto", "nhwc"])
def test_images_and_feature_maps_get_their_channels_last_and_a_finding_says_so(tmp_path, layout):
    result = in_float(write(tmp_path, *FEATURES), data_layout=layout)
    assert shapes(result) == {"x": (1, 6, 10, 3), "y": (1, 6, 10, 5)}
    (finding,) = result.findings
    assert (finding.code, list(finding.subject.names)) == ("channels_last", ["x", "y"])


def test_the_sources_layout_can_be_kept_even_once_the_model_is_open(tmp_path):
    path = write(tmp_path, *FEATURES)
    result = in_float(qtquant.load(path), random(100, 6, 10, 3), data_layout="source")
    assert shapes(result) == {"x": (1, 3, 6, 10), "y": (1, 5, 6, 10)}
    assert "channels_last" not in codes(result)
    assert_exact(path, result, x=random(1, 3, 6, 10))


@pytest.mark.parametrize(
    ("text", "constants", "expected"),
    [
        ("(float[1, 3, 6, 10] x) => (float[] y) { y = Tanh (x) }", {}, {"x": (1, 3, 6, 10), "y": (1, 3, 6, 10)}),
        (
            """(float[1, 4, 6, 3] x) => (float[] y) {
                t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv (t, w) y = Transpose <perm = [0, 2, 3, 1]> (c)
            }""",
            {"w": (5, 3, 1, 1)},
            {"x": (1, 4, 6, 3), "y": (1, 4, 6, 5)},
        ),
        (
            """(float[1, 8, H, W] state, float[1, 3, H, W] frame) => (float[] y, float[] next) {
                a = Conv (frame, w) b = Conv (state, v) next = Add (a, b) y = Conv (next, u)
            }""",
            {"w": (8, 3, 1, 1), "v": (8, 8, 1, 1), "u": (2, 8, 1, 1)},
            {"state": (1, 8, -1, -1), "frame": (1, -1, -1, 3), "y": (1, -1, -1, 2), "next": (1, 8, -1, -1)},
        ),
        (
            "(float[1, 3, 10] x) => (float[] y) { y = Conv (x, w) }",
            {"w": (5, 3, 1)},
            {"x": (1, 3, 10), "y": (1, 5, 10)},
        ),
    ],
    ids=["no convolution", "from TensorFlow", "a state", "a signal"],
)
def test_all_else_keeps_its_shape_its_name_and_its_place(tmp_path, text, constants, expected):
    assert list(shapes(in_float(write(tmp_path, text, constants))).items()) == list(expected.items())


@pytest.mark.parametrize("layout", ["auto", "source"])
def test_arrays_in_either_layout_give_the_same_file(tmp_path, layout):
    path, images = write(tmp_path, *FEATURES), np.abs(random(40, 3, 6, 10))
    recipe = {"data.layout": layout, "data.mean": [0.0, 1.0, 2.0]}
    first, last = (qtquant.convert(path, recipe, given) for given in (images, np.moveaxis(images, 1, -1)))
    assert first.content == last.content


@pytest.mark.parametrize("layout", ["auto", "source"])
def test_a_row_of_a_table_is_the_sources_input_flattened(tmp_path, layout):
    path, images = write(tmp_path, *FEATURES), random(100, 3, 6, 10) * np.float32([[[1]], [[5]], [[9]]])
    np.savetxt(tmp_path / "rows.csv", images.reshape(100, -1), delimiter=",")
    from_rows, from_array = (
        qtquant.convert(path, {"data.layout": layout}, given) for given in (tmp_path / "rows.csv", images)
    )
    assert from_rows.content == from_array.content


@pytest.mark.parametrize("channels", [5, 10])
def test_files_in_either_layout_compare_with_their_source(tmp_path, channels):
    path = write(tmp_path, FEATURES[0].replace("6", "10"), {"w": (channels, 3, 1, 1)})
    _, *figures = qtquant.compare([path, in_float(path), in_float(path, data_layout="source")], random(4, 3, 10, 10))
    assert min(one.sqnr_db for one in figures) > 100


def test_the_command_converts_from_a_folder_of_images_and_reports_the_layout(tmp_path):
    path, report = write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS), tmp_path / "report.json"
    save_images(tmp_path / "images", 12)
    data = "--data", tmp_path / "images", "--eval", tmp_path / "images", "--set", "data.preprocessing=imagenet"
    done = command("convert", path, "-o", tmp_path / "out.tflite", *data, "--report", report)
    assert "'image' has its channels last" in done.stdout
    assert "channels_last" in json.dumps(json.loads(report.read_text("utf-8")))


def test_an_onnx_model_stands_beside_a_channels_first_file(tmp_path):
    path = write(tmp_path, *FEATURES)
    assert qtquant.compare([in_float(path, data_layout="source"), path], random(4, 3, 6, 10))[1].sqnr_db > 100
