import numpy as np
import pytest

import qtquant
from qtquant.numerics.arrays import sqnr_between
from tests.onnx_nets import assert_exact, codes, file_outputs, in_float, operators, random, source_outputs, write

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"
# As PyTorch exports a bidirectional layer with batch_first: it spells out its state of zeros.
BIDIRECTIONAL = (
    """(float[N, 5, 3] x) => (float[] y) {
        t = Transpose <perm = [1, 0, 2]> (x)
        batch = Shape <end = 1> (x) shape = Concat <axis = 0> (two, batch, four) zeros = ConstantOfShape (shape)
        steps = LSTM <hidden_size = 4, direction = "bidirectional"> (t, w, r, b, , zeros, zeros)
        p = Transpose <perm = [2, 0, 1, 3]> (steps) y = Reshape (p, merged)
    }""",
    {"w": (2, 16, 3), "r": (2, 16, 4), "b": (2, 32), "two": [2], "four": [4], "merged": [0, 0, -1]},
)


def test_a_plain_lstm_is_fused_and_starts_afresh_at_each_call(tmp_path):
    path = write(tmp_path, *BIDIRECTIONAL)
    result = in_float(path)
    assert (operators(result)[FUSED], operators(result)["TRANSPOSE"], codes(result)) == (2, 0, ["fixed_batch"])
    assert qtquant.compare([path, result], random(6, 5, 3))[1].sqnr_db > 100


def test_it_unrolls_on_request_and_then_keeps_its_batch(tmp_path):
    path = write(tmp_path, *BIDIRECTIONAL)
    result = in_float(path, quantize_unroll=True)
    assert FUSED not in operators(result)
    assert_exact(path, result, x=random(3, 5, 3))


@pytest.mark.parametrize("unroll", [False, True])
def test_it_quantizes_for_micro(tmp_path, unroll):
    samples = random(64, 5, 3)
    recipe = {"target": "micro", "quantize.unroll": unroll}
    result = qtquant.convert(write(tmp_path, *BIDIRECTIONAL), recipe, samples, evaluation=random(16, 5, 3, seed=1))
    assert result.figures.sqnr_db > 25
    assert {"left_in_float", "no_kernel", "run_failed"}.isdisjoint(codes(result))


@pytest.mark.parametrize(
    ("node", "gates", "states"),
    [
        ("LSTM <hidden_size = 4>", 4, ["h", "c"]),
        ("GRU <hidden_size = 4, linear_before_reset = 1>", 3, ["h"]),
        ('GRU <hidden_size = 4, direction = "reverse", clip = 0.7>', 3, ["h"]),
        ('RNN <hidden_size = 4, activations = ["Relu"]>', 1, ["h"]),
    ],
)
def test_a_state_that_is_fed_back_follows_onnxruntime_over_twenty_calls(tmp_path, node, gates, states):
    given, new = ", ".join(states), [f"{name}_out" for name in states]
    inputs = ", ".join(f"float[1, batch, 4] {name}" for name in states)
    outputs = ", ".join(f"float[] {name}" for name in new)
    body = f"y, {', '.join(new)} = {node} (x, w, r, b, , {given})"
    text = f"(float[2, batch, 3] x, {inputs}) => (float[] y, {outputs}) {{ {body} }}"
    path = write(tmp_path, text, {"w": (1, 4 * gates, 3), "r": (1, 4 * gates, 4), "b": (1, 8 * gates)})
    result = in_float(path)
    assert codes(result) == ["unrolled", "fixed_batch"]
    ours = theirs = dict.fromkeys(new, np.zeros((1, 1, 4), np.float32))
    for call in range(20):
        x = random(2, 1, 3, seed=call)
        ours = file_outputs(result, x=x, **{name: ours[f"{name}_out"] for name in states})
        theirs = source_outputs(path, x=x, **{name: theirs[f"{name}_out"] for name in states})
        assert sqnr_between(theirs["y"], ours["y"]) > 100


def test_a_sequence_too_long_to_unroll_is_refused(tmp_path):
    text = "(float[600, 1, 3] x) => (float[] y) { y = GRU <hidden_size = 4> (x, w, r) }"
    with pytest.raises(qtquant.QtquantError, match="has 600 steps, and at most 512 are unrolled"):
        qtquant.load(write(tmp_path, text, {"w": (1, 12, 3), "r": (1, 12, 4)}))


def test_samples_give_the_length_of_a_sequence_that_has_its_time_first(tmp_path):
    text = "(float[steps, batch, 3] x) => (float[] y) { y = GRU <hidden_size = 4> (x, w, r) }"
    path = write(tmp_path, text, {"w": (1, 12, 3), "r": (1, 12, 4)})
    assert_exact(path, in_float(path, random(100, 7, 1, 3)), x=random(7, 1, 3))
