"""The forms that an ONNX file takes, and those that are refused."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import qtquant
from qtquant.errors import FileError, ModelError
from tests.onnx_nets import (
    CLASSIFIER,
    CLASSIFIER_WEIGHTS,
    assert_exact,
    codes,
    in_float,
    parse,
    random,
    source_outputs,
    write,
)

IMAGE = random(2, 3, 8, 8)


@pytest.fixture
def split(tmp_path):
    """A model with its weights beside it."""
    (folder := tmp_path / "model").mkdir()
    model = parse(CLASSIFIER, CLASSIFIER_WEIGHTS)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return folder / "model.onnx"


def _relocated(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = str(location)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("opset", [9, 11, 13, onnx.defs.onnx_opset_version()])
def test_every_opset_converts_and_is_checked(tmp_path, opset):
    result = in_float(write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS, opset=opset))
    assert codes(result) == ["channels_last"]
    assert_exact(write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS), result, image=IMAGE)


def test_opset_9_has_attributes_where_later_ones_have_inputs(tmp_path):
    text = """(float[1, 3, 4, 4] x) => (float[] y) {
        p = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 0.5> (x) u = Upsample <mode = "linear"> (p, scales)
        s = Slice <starts = [1], ends = [-1], axes = [2]> (u) c = Clip <min = -0.5> (s) y = Softmax <axis = 2> (c)
    }"""
    path = write(tmp_path, text, {"scales": np.array([1.0, 1, 2, 2])}, opset=9)
    assert_exact(path, in_float(path), x=random(1, 3, 4, 4))


def test_a_float16_model_becomes_float32_and_is_measured_against_itself(tmp_path):
    weights = {name: random(*shape).astype(np.float16) for name, shape in CLASSIFIER_WEIGHTS.items()}
    result = qtquant.convert(
        write(tmp_path, CLASSIFIER.replace("float", "float16"), weights), "float", evaluation=IMAGE
    )
    assert {tensor.dtype for tensor in result.model.main.tensors.values()} <= {"float32", "int32"}
    assert 50 < result.figures.sqnr_db < 100
    assert codes(result) == ["channels_last", "unsure_task", "unsettled"]


def test_functions_are_written_out_with_their_callers_attributes_and_names(tmp_path):
    functions = """<domain: "custom", opset_import: ["": 17]>
        Block <slope: float = 0.5> (input, weights) => (output) {
            c = Conv (input, weights) output = LeakyRelu <alpha: float = @slope> (c)
        }"""
    text = """(float[1, 3, 4, 6] x) => (float[] y) {
        a = custom.Block <slope = 0.1> (x, "first.weight") y = custom.Block (a, "second.weight")
    }"""
    path = write(tmp_path, text, {"first.weight": (5, 3, 1, 1), "second.weight": (2, 5, 1, 1)}, functions=functions)
    result = in_float(path)
    assert [node.name for node in result.model.main.nodes][::2] == ["first", "second"]
    assert_exact(path, result, x=random(1, 3, 4, 6))


def test_nodes_may_be_out_of_order_and_outputs_may_be_anything(tmp_path):
    text = """(float[2] x, float[2] unused) => (float[] y, float[] same, float[] x_again, float[] known) {
        y = Tanh (a) a = Neg (x) dead = Det (x) same = Identity (y) x_again = Identity (x) known = Sqrt (four)
    }"""
    result = in_float(write(tmp_path, text, {"four": 4.0}))
    path = write(tmp_path, text.replace("dead = Det (x)", ""), {"four": 4.0})
    assert_exact(path, result, x=random(2), unused=random(2))


def test_it_never_loads_tensorflow(tmp_path):
    path = write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS)
    script = "import sys, numpy, qtquant; x = numpy.random.rand(40, 3, 8, 8)\n"
    script += "qtquant.convert(sys.argv[1], 'int8', x, evaluation=x); sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0


def test_an_import_that_differs_from_onnxruntime_is_refused(tmp_path, monkeypatch):
    from qtquant.importers.onnx.operators import TRANSLATORS

    monkeypatch.setitem(TRANSLATORS[""], "Relu", TRANSLATORS[""]["Tanh"])
    with pytest.raises(ModelError, match="'scores' differs from the source's"):
        qtquant.load(write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS))


def test_a_sigmoid_that_is_all_but_zero_is_checked_by_its_logits(tmp_path):
    path = write(tmp_path, "(float[1, 9] x) => (float[] y) { a = Sub (x, far) y = Sigmoid (a) }", {"far": 40.0})
    assert source_outputs(path, x=random(1, 9))["y"].max() < 1e-10
    assert qtquant.load(path).findings == ()


def test_weights_beside_the_model_are_read_and_count_as_part_of_it(split):
    source, weights = qtquant.load(split), split.with_name("weights.bin")
    result = in_float(source)
    assert_exact(split, result, image=IMAGE)
    with pytest.raises(FileError, match="would overwrite"):
        result.save(weights)
    weights.write_bytes(bytes(weights.stat().st_size))
    assert "file_changed" in codes(in_float(source))


def test_missing_or_short_weights_get_one_line(split):
    weights = split.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(ModelError, match=r"its weights are in 'weights.bin', which is truncated"):
        qtquant.load(split)
    weights.unlink()
    with pytest.raises(ModelError, match=r"its weights are in 'weights.bin', which is missing"):
        qtquant.load(split)


def _link(path, target):
    try:
        path.symlink_to(target)
    except OSError:
        if sys.platform != "win32":
            raise
    if not path.is_symlink():
        pytest.skip("symbolic links take a privilege on Windows, and Wine makes none")


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_outside_the_models_folder_are_not_read(split, way):
    outside = split.with_name("weights.bin").rename(split.parents[1] / "weights.bin")
    if way == "link":
        _link(split.with_name("weights.bin"), outside)
    else:
        _relocated(split, outside if way == "absolute" else "../weights.bin")
    with pytest.raises(ModelError, match="outside the model's folder"):
        qtquant.load(split)


def test_a_model_cache_that_links_both_files_to_one_folder_opens(split, tmp_path):
    for name in ("model.onnx", "weights.bin"):
        _link(tmp_path / name, split.with_name(name))
    assert_exact(split, in_float(tmp_path / "model.onnx"), image=IMAGE)


def test_all_unsupported_operators_are_named_at_once_with_their_nodes(tmp_path):
    text = """(float[3, 3] x) => (float[] y) {
        [first] a = custom.Mystery (x) b = Relu (a) [second] c = custom.Mystery (b)
        [determinant] d = Det (c) [noise] e = RandomNormalLike (x) y = Add (d, e)
    }"""
    with pytest.raises(ModelError) as raised:
        qtquant.load(write(tmp_path, text))
    message = str(raised.value)
    assert "\n" not in message
    for part in ("4 nodes", "Mystery ('first' and 'second')", "Det ('determinant')", "RandomNormalLike ('noise')"):
        assert part in message


@pytest.mark.parametrize(
    ("body", "functions", "message"),
    [
        ("y = Relu (nowhere)", "", "reads 'nowhere', which nothing writes"),
        ("a = Relu (y) y = Relu (a)", "", "depends on its own result"),
        ("a = Relu (x)", "", "nothing writes the output 'y'"),
        ("y = Reshape (x, huge)", "", "cannot reshape 1×4 to"),
        ("y = Relu (x, x)", "", "Relu 'relu' is not valid"),
        ("z = ConstantOfShape (huge) a = Sqrt (z) y = Add (a, x)", "", "the limit is 2.0 GiB"),
        (
            "y = custom.F (x)",
            '<domain: "custom", opset_import: ["custom": 1]> F (a) => (b) { b = custom.F (a) }',
            "calls itself",
        ),
    ],
)
def test_a_graph_that_cannot_be_computed_says_why(tmp_path, body, functions, message):
    path = write(tmp_path, f"(float[1, 4] x) => (float[] y) {{ {body} }}", {"huge": [10**10, 4]}, functions=functions)
    with pytest.raises(ModelError, match=message):
        qtquant.load(path)


def test_a_damaged_file_opens_or_gets_one_line(tmp_path):
    whole, rng = write(tmp_path, CLASSIFIER, CLASSIFIER_WEIGHTS).read_bytes(), np.random.default_rng(0)
    cut = [whole[:length] for length in range(3, len(whole) - 60, 97)]
    messages = []
    for content in (*cut, *(_flipped(whole, rng) for _ in range(300))):
        (tmp_path / "damaged.onnx").write_bytes(content)
        try:
            qtquant.load(tmp_path / "damaged.onnx")
        except qtquant.QtquantError as error:
            messages.append(str(error))
    assert all("truncated or damaged" in message for message in messages[: len(cut)])
    assert len(messages) > 200


def _flipped(content, rng):
    """The nodes come first in the file, and the inputs and outputs last."""
    changed = bytearray(content)
    changed[rng.integers(-120, 330)] = rng.integers(256)
    return changed


def test_a_file_that_is_smaller_than_its_import_says_so(tmp_path):
    text = "(float16[1, 30] x) => (float16[] y) { y = MatMul (x, w) }"
    assert codes(in_float(write(tmp_path, text, {"w": random(30, 30).astype(np.float16)}))) == ["widened_weights"]
