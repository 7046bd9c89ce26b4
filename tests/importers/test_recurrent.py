"""Recurrent layers, called as a device calls them: one sample after another, with no reset between."""

import keras
import numpy as np
import pytest
import tf_keras

import qtquant
from qtquant.backends import micro
from qtquant.backends.executor import to_real, to_stored
from qtquant.backends.interpreter import KERNEL_SETS, Interpreter
from qtquant.formats import limits
from qtquant.formats.tflite import TfliteFile, read_tflite
from qtquant.numerics.arrays import sqnr_between
from tests.nets import Net, ops, random_batch
from tests.operator_cases import add_lstm

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"
both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["Keras 3", "Keras 2"])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def _opened(library, path, shape, *layers, **input_options):
    library.utils.set_random_seed(0)
    model = library.Sequential([library.Input(shape, **input_options), *layers, library.layers.Dense(3)])
    model.save(path / "a.keras")
    return model, qtquant.load(path / "a.keras")


def _samples(*shape):
    return np.random.default_rng(0).uniform(-1, 1, (48, *shape)).astype(np.float32)


def _worst_db(expected, content, x):
    graph, figures = read_tflite(content).main, []
    for kernels in KERNEL_SETS:
        interpreter, outputs = Interpreter(content, kernels), []
        for sample in x:
            interpreter.feed([to_stored(sample[None], graph.tensors[graph.inputs[0]])], keep_state=True)
            interpreter.invoke()
            outputs.append(interpreter.peek(0).copy())
        figures.append(sqnr_between(expected, to_real(np.concatenate(outputs), graph.tensors[graph.outputs[0]])))
    return min(figures)


@both
def test_an_lstm_is_one_operator_that_starts_each_call_afresh(tmp_path, library):
    layers = library.layers
    stack = layers.Bidirectional(layers.LSTM(8, return_sequences=True)), layers.LSTM(6, use_bias=False)
    model, source = _opened(library, tmp_path, (30, 4), *stack)
    x = _samples(30, 4)
    for preset, least_db in {"float": 100, "int8": 28, "dynamic": 32, "weight-only": 34, "float16": 55}.items():
        result = qtquant.convert(source, preset, x)
        assert ops(result.model).count(FUSED) == 3
        assert _worst_db(np.asarray(model(x)), result.content, x) > least_db, preset
    assert qtquant.convert(source, "int8", x).figures.float_operators == 0


@pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
def test_it_fits_a_microcontroller(tmp_path):
    _, source = _opened(keras, tmp_path, (100, 8), keras.layers.LSTM(16))
    figures = qtquant.convert(source, {"target": "micro"}, _samples(100, 8)).figures
    assert (figures.bytes < 8000, figures.micro_arena_bytes < 10_000, figures.shortfalls) == (True, True, {})


def test_what_the_fused_operator_cannot_do_unrolls_it_or_is_said(tmp_path):
    _, source = _opened(keras, tmp_path, (3, 4), keras.layers.LSTM(8, name="memory"))
    x = _samples(3, 4)
    rule_for_a_step = {"layers": [{"match": "memory/tanh", "precision": "float"}]}
    for values in ({"quantize.unroll": True}, {"quantize.activation_bits": 16}, rule_for_a_step):
        assert FUSED not in ops(qtquant.convert(source, values, x).model)
    (warning,) = qtquant.convert(source, "int4", x).warnings
    assert (warning.nodes, warning.remedies) == (("memory",), ({"quantize.unroll": True},))


@pytest.mark.parametrize(("shape", "steps", "is_loop"), [((6,), 2, False), ((2, 3), 6, True)])
def test_a_layers_own_steps_and_not_the_inputs_decide_on_unrolling(tmp_path, monkeypatch, shape, steps, is_loop):
    monkeypatch.setattr(limits, "UNROLLED_STEPS", 4)
    _, source = _opened(keras, tmp_path, shape, keras.layers.Reshape((steps, 6 // steps)), keras.layers.SimpleRNN(2))
    assert ("WHILE" in ops(source.model)) == is_loop


@pytest.mark.parametrize(
    ("library", "kind"), [(keras, "LSTM"), (keras, "GRU"), (tf_keras, "LSTM"), (tf_keras, "SimpleRNN")]
)
def test_a_stateful_layer_follows_keras_call_after_call(tmp_path, library, kind):
    model, source = _opened(library, tmp_path, (2, 4), getattr(library.layers, kind)(8, stateful=True), batch_size=1)
    x = _samples(2, 4)
    expected = np.concatenate([model(sample[None]) for sample in x])
    for preset, least_db in (("float", 100), ("int8", 24)):
        result = qtquant.convert(source, preset, x, evaluation=x)
        assert _worst_db(expected, result.content, x) > least_db
        assert result.figures.sqnr_db > least_db
        assert "keeps_state" in [finding.code for finding in result.findings]


def test_a_sum_of_one_channel_sequences_converts_at_a_batch_of_one(tmp_path):
    x = keras.Input((8, 1))
    model = keras.Model(x, keras.layers.LSTM(4)(keras.layers.Add()([x, keras.layers.Dense(1)(x)])))
    model.save(tmp_path / "a.keras")
    samples = _samples(8, 1)
    assert _worst_db(np.asarray(model(samples)), qtquant.convert(tmp_path / "a.keras", "float").content, samples) > 100


@pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
def test_an_integer_file_is_sized_on_micro_without_converting_it(tmp_path):
    _, source = _opened(keras, tmp_path, (5, 2), keras.layers.LSTM(4))
    result = qtquant.convert(source, {"target": "micro"}, _samples(5, 2))
    result.save(tmp_path / "a.tflite")
    recipe = qtquant.Recipe().with_values({"target": "micro"})
    (alone,) = qtquant.compare([tmp_path / "a.tflite"], data=_samples(5, 2), recipe=recipe)
    assert alone.micro_arena_bytes == result.figures.micro_arena_bytes > 0


def test_a_long_stream_is_calibrated_and_measured_unbroken(tmp_path):
    # It adds up its inputs, so every call depends on all the calls before.
    total = keras.layers.SimpleRNN(1, None, kernel_initializer="ones", recurrent_initializer="ones", stateful=True)
    model, source = _opened(keras, tmp_path, (1, 1), total, batch_size=1)
    x = np.random.default_rng(0).uniform(0, 1, (200, 1, 1)).astype(np.float32)
    expected = np.concatenate([model(sample[None]) for sample in x])
    result = qtquant.convert(source, "int8", x, evaluation=x)
    measured = _worst_db(expected, result.content, x)
    assert measured > 15
    assert result.figures.sqnr_db == pytest.approx(measured, abs=1)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_mask_holds_in_both_directions(tmp_path, kind):
    both_ways = keras.layers.Bidirectional(getattr(keras.layers, kind)(4, return_sequences=True))
    model, source = _opened(
        keras, tmp_path, (5,), keras.layers.Embedding(9, 4, mask_zero=True), both_ways, dtype="int32"
    )
    ids = np.int32([[3, 1, 4, 0, 0], [0, 5, 0, 2, 6], [7, 0, 0, 0, 0]])
    assert _worst_db(np.asarray(model(ids)), qtquant.convert(source, "float").content, ids) > 100


@pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
@pytest.mark.parametrize("rows", [50, 500])
def test_an_embedding_runs_on_micro_and_wraps_negative_ids(tmp_path, rows):
    layers = keras.layers.Embedding(rows, 4), keras.layers.Flatten()
    model, source = _opened(keras, tmp_path, (2,), *layers, dtype="int32")
    ids = np.random.default_rng(0).integers(-rows, rows, (48, 2), np.int32)
    result = qtquant.convert(source, {"target": "micro"}, ids)
    (on_micro,) = micro.MicroRunner(TfliteFile.read(result.content)).run([ids[:, None]])
    assert sqnr_between(np.asarray(model(ids)), on_micro[:, 0]) > 30


@pytest.mark.parametrize("resets", [True, False])
def test_a_files_own_lstm_is_quantized_and_keeps_its_way_with_state(resets):
    net = Net()
    model = net.model(add_lstm(net, net.input(1, 7, 4), resets=resets))
    batch = random_batch(model)
    result = qtquant.convert(qtquant.convert(model, "float").content, "int8", batch, evaluation=batch)
    assert ops(result.model) == (["MAXIMUM", "MAXIMUM", FUSED] if resets else [FUSED])
    assert ("keeps_state" in [finding.code for finding in result.findings]) != resets
    assert result.figures.sqnr_db > 30
