"""Open sizes, and the arithmetic on shapes that exporters spell out."""

import numpy as np
import pytest
from onnx import TensorProto

import qtquant
from qtquant.graph.layers import weighted_layers
from qtquant.session import Role, Session
from tests.onnx_nets import assert_exact, codes, in_float, operators, random, shapes, write

UPSAMPLER = (
    """(float[N, C, H, W] x) => (float[] y) {
        a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)
        wanted = Shape (x) sides = Slice (wanted, two, four) own = Shape (a) leading = Slice (own, zero, two)
        sizes = Concat <axis = 0> (leading, sides)
        y = Resize <mode = "linear"> (a, , , sizes)
    }""",
    {"w": (5, 3, 3, 3), "zero": [0], "two": [2], "four": [4]},
)
# How SAME pads at a stride of 2 depends on the size.
NEEDS_SIZES = (
    """(float[N, 3, H, W] x) => (float[] y) { y = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w) }""",
    {"w": (5, 3, 3, 3)},
)


def test_sizes_stay_open_where_nothing_gives_them(tmp_path):
    path = write(tmp_path, *UPSAMPLER)
    result = in_float(path)
    assert shapes(result) == {"x": (-1, -1, -1, 3), "y": (-1, -1, -1, 5)}
    assert_exact(path, result, x=random(2, 3, 7, 10))
    assert_exact(path, result, x=random(1, 3, 12, 5))


@pytest.mark.parametrize("model", [UPSAMPLER, NEEDS_SIZES])
@pytest.mark.parametrize(
    ("data", "given"),
    [
        (random(100, 3, 6, 10), {}),
        (None, {"x": [1, 3, 6, 10]}),
        (None, {"x": [6, 10, 3]}),
        (random(100, 6, 10, 3), {"x": [3, 6, 10]}),
    ],
)
def test_samples_or_the_recipe_fix_all_but_the_batch_and_shape_arithmetic_goes(tmp_path, model, data, given):
    path = write(tmp_path, *model)
    result = in_float(qtquant.load(path), data, data_shapes=given)
    assert shapes(result)["x"] == (-1, 6, 10, 3)
    assert operators(result).keys() <= {"PAD", "CONV_2D", "RESIZE_BILINEAR"}
    assert "open_sizes" not in codes(result)
    assert_exact(path, result, x=random(3, 3, 6, 10))


def test_a_model_that_needs_its_sizes_opens_and_asks_for_them_when_it_is_converted(tmp_path):
    source = qtquant.load(write(tmp_path, *NEEDS_SIZES))
    assert "shown with 'x' at 1×224×224×3" in source.findings[-1].text
    with pytest.raises(qtquant.QtquantError, match=r"only at fixed sizes.*data.shapes.x=\[1, 224, 224, 3\]"):
        in_float(source)


def test_a_shape_that_does_not_fit_is_named(tmp_path):
    with pytest.raises(qtquant.QtquantError, match=r"1×5×6×10 does not fit the input 'x', which is \?×\?×\?×3"):
        in_float(write(tmp_path, *UPSAMPLER), data_shapes={"x": [1, 5, 6, 10]})


def test_a_batch_that_is_only_marked_open_is_fixed_and_a_finding_says_so(tmp_path):
    path = write(tmp_path, "(float[N, 2, 3] x) => (float[] y) { y = Reshape (x, s) }", {"s": [1, 6]})
    result = in_float(path)
    assert (shapes(result)["x"], codes(result)) == ((1, 2, 3), ["fixed_batch"])


def test_an_embedding_with_positions_and_a_mask_runs_at_any_length(tmp_path):
    text = """(int64[N, T] ids, bool[N, T] mask) => (float[] y, int64[] best) {
        words = Gather (table, ids)
        shape = Shape (ids) length = Gather (shape, one) steps = Range (zero, length, one)
        places = Gather (positions, steps)
        a = Add (words, places)
        t = Transpose <perm = [0, 2, 1]> (a) scores = MatMul (a, t)
        is_padding = Equal (ids, zero) is_word = Not (is_padding) both = And (mask, is_word)
        either = Or (both, is_padding) seen = Xor (either, is_padding)
        rows = Unsqueeze (seen, axes) masked = Where (rows, scores, low)
        ones = ConstantOfShape <value = float[1] {1}> (shape) column = Unsqueeze (ones, axes)
        counted = CastLike (rows, column) weights = Mul (column, counted)
        y = Mul (masked, weights)
        best = ArgMax <axis = 2> (a)
    }"""
    path = write(
        tmp_path, text, {"table": (9, 4), "positions": (300, 4), "zero": 0, "one": 1, "axes": [1], "low": -9.0}
    )
    result = in_float(path)
    assert shapes(result)["ids"] == (-1, -1)
    for shape in ((1, 5), (3, 8)):
        ids = np.random.default_rng(0).integers(-9, 9, shape)
        assert_exact(path, result, ids=ids, mask=random(*shape) > -1)


def test_an_if_on_a_shape_leaves_one_branch(tmp_path):
    text = """(float[1, 4] x) => (float[] y) {
        size = Size (x) is_four = Equal (size, four)
        y = If (is_four) <
            then_branch = a () => (float[] t) { t = Tanh (x) }, else_branch = b () => (float[] e) { e = Det (x) }
        >
    }"""
    assert operators(in_float(write(tmp_path, text, {"four": 4}))) == {"TANH": 1}


@pytest.mark.parametrize(("columns", "rates"), [(4, [8, 16]), (5, [16])])
def test_an_if_on_an_input_keeps_the_branches_that_can_run(tmp_path, columns, rates):
    text = """(float[1, 4] x, int64 rate) => (float[] y) {
        is_fast = Equal (rate, sixteen)
        y = If (is_fast) <
            then_branch = a () => (float[] t) { t = Tanh (x) },
            else_branch = b () => (float[] e) { z = Shape (w) r = Reshape (x, z) e = Mul (r, w) }
        >
    }"""
    path = write(tmp_path, text.replace("float[1, 4]", "float[1, L]"), {"sixteen": 16, "w": (1, columns)})
    result = in_float(path, data_shapes={"x": [1, 4]})
    assert codes(result) == ([] if len(rates) == 2 else ["branch_fixed"])
    for rate in rates:
        assert_exact(path, result, x=random(1, 4), rate=np.array(rate))


def test_sequences_and_casts(tmp_path):
    text = """(float[2, 6] x) => (float[] y, uint8[] z) {
        pieces = SplitToSequence <axis = 1> (x, two) last = SequenceAt (pieces, two) first = SequenceAt (pieces, zero)
        swapped = SequenceConstruct (last, first) y = ConcatFromSequence <axis = 0, new_axis = 1> (swapped)
        factor = Constant <value_float = 200.0> () large = Mul (x, factor)
        whole = Cast <to = 7> (large) z = Cast <to = 2> (whole)
    }"""
    path = write(tmp_path, text, {"two": 2, "zero": 0})
    assert_exact(path, in_float(path), x=random(2, 6))


@pytest.mark.parametrize(
    "body",
    [
        "shape = Shape (b) y = Expand (a, shape)",
        "both = Add (a, b) count = Size (both) scale = Cast <to = 1> (count) y = Div (both, scale)",
        "rows = Shape <end = 1> (b) part = Slice (a, zero, rows) count = Size (part) y = Cast <to = 1> (count)",
    ],
)
@pytest.mark.parametrize("names", [("A", "B"), ('"?"', '"?"')])
def test_two_inputs_open_sizes_are_not_taken_to_be_equal(tmp_path, body, names):
    text = f"(float[{names[0]}, 4] a, float[{names[1]}, 4] b) => (float[] y) {{ {body} }}"
    path = write(tmp_path, text, {"zero": [0]})
    assert_exact(path, in_float(path), a=random(1, 4), b=random(5, 4))


def test_a_model_at_assumed_sizes_compares_exactly_with_itself(tmp_path):
    path = write(tmp_path, *NEEDS_SIZES)
    assert qtquant.compare([path, path], random(3, 3, 7, 9))[1].sqnr_db > 100


def test_a_branch_that_the_source_can_run_is_never_left_out(tmp_path):
    text = """(float[2, 3] x, bool flag) => (float[] y) {
        y = If (flag) <
            then_branch = a () => (float[] t) { t = ReduceMax <axes = [1]> (x) },
            else_branch = b () => (float[] e) { e = Einsum <equation = "ij,jk->ik"> (x, w) }
        >
    }"""
    with pytest.raises(qtquant.QtquantError, match="a branch of the If 'if' cannot be converted: Einsum"):
        qtquant.load(write(tmp_path, text, {"w": (1, 1)}))


def test_arithmetic_on_wide_integers_gets_a_finding_and_a_constant_beyond_int32_is_refused(tmp_path):
    text = "(int64[1, 4] ids) => (int64[] y) { flat = Flatten (ids) y = Mul (flat, factor) }"
    assert codes(in_float(write(tmp_path, text, {"factor": 1000003}))) == ["integer_width"]
    with pytest.raises(qtquant.QtquantError, match="beyond int32"):
        qtquant.load(write(tmp_path, text, {"factor": 2**40}))


@pytest.mark.parametrize(("to", "expected"), [(TensorProto.INT64, ["integer_width"]), (TensorProto.FLOAT, [])])
def test_arithmetic_after_a_cast_to_a_wide_integer_gets_a_finding(tmp_path, to, expected):
    text = f"(int32[1, 4] ids) => (float[] y) {{ a = Cast <to = {to}> (ids) b = Mul (a, a) y = Cast <to = 1> (b) }}"
    assert [code for code in codes(in_float(write(tmp_path, text))) if code != "import_unchecked"] == expected


def test_the_largest_int64_as_a_limit_is_no_limit(tmp_path):
    text = "(int64[1, 4] ids) => (int64[] y) { y = Clip (ids, low, high) }"
    path = write(tmp_path, text, {"low": 0, "high": np.iinfo(np.int64).max})
    assert_exact(path, in_float(path), ids=np.array([[-3, 0, 2, 7]], np.int64))


def test_a_second_import_shares_the_weights_of_the_first(tmp_path):
    session = Session.open(write(tmp_path, *UPSAMPLER), data={Role.CALIBRATION: random(4, 3, 6, 10)})
    first, second = session.source.model, session.convert().steps[0].model
    assert first.main.tensors["x"].open_shape != second.main.tensors["x"].open_shape
    (before,), (after,) = ([weights.data for _, weights in weighted_layers(each.main)] for each in (first, second))
    assert before is after
