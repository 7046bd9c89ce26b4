"""Parts of qtquant are broken on purpose, and the figures and findings must show it."""

from dataclasses import replace

import numpy as np
import pytest

import qtquant
from qtquant.errors import ConversionError, ModelError
from qtquant.findings import Code
from qtquant.formats.tflite import TfliteFile, write_tflite
from qtquant.formats.tflite import file as file_module
from qtquant.graph import Constant, DType, Op
from qtquant.graph.layers import weights_of
from qtquant.importers import Source
from qtquant.measure.measurement import measure_file
from qtquant.passes import prepare
from qtquant.recipe import Recipe
from qtquant.recipe.recipe import PRESETS
from qtquant.session import Detail, Role, Session
from tests.nets import Net, exam_of, finding, random_batch, samples_of, small_cnn

MODEL = small_cnn()
BATCH = random_batch(MODEL, 64)
# Its bytes are written before anything is broken.
SOURCE = Source.of_bytes(write_tflite(MODEL))


def _run(preset):
    data = {Role.CALIBRATION: BATCH, Role.EVALUATION: random_batch(MODEL, 64, seed=2)}
    return Session(SOURCE, Recipe.preset(preset), data).convert(Detail.LAYERS)


def _with_dense_weights(graph, change):
    weights = weights_of(graph, next(node for node in graph.nodes if node.name == "dense"))
    return replace(graph, tensors={**graph.tensors, weights.name: weights.holding(change(weights.array))})


@pytest.mark.parametrize(("preset", "least_db"), [("float", 90), ("int8", 28)])
def test_nothing_is_found_while_nothing_is_broken(preset, least_db):
    run = _run(preset)
    assert run.findings == ()
    assert run.measurement.sqnr_db > least_db


def _break_writer(monkeypatch, change):
    monkeypatch.setattr(file_module, "write_tflite", lambda model: write_tflite(model.map_graphs(change)))


def _with_sharp_softmax(graph):
    return replace(graph, nodes=(*graph.nodes[:-1], graph.nodes[-1].with_options(beta=30.0)))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_writer_that_stores_other_weights_gives_no_result(monkeypatch, preset):
    _break_writer(monkeypatch, lambda graph: _with_dense_weights(graph, np.negative))
    with pytest.raises(ConversionError, match="does not hold 'dense/weights"):
        _run(preset)


@pytest.mark.parametrize("preset", ["float", "int8"])
def test_a_writer_that_stores_another_option_shows_in_the_figures(monkeypatch, preset):
    _break_writer(monkeypatch, _with_sharp_softmax)
    run = _run(preset)
    assert finding(run, Code.FAR_FROM_SOURCE).layers == ("softmax",)
    assert run.measurement.sqnr_db < 3
    assert min(run.layers, key=lambda layer: layer.own_sqnr_db).name == "softmax"


@pytest.mark.parametrize("preset", ["float", "float16", "dynamic", "weight-only"])
def test_it_is_caught_without_samples_too(monkeypatch, preset):
    _break_writer(monkeypatch, _with_sharp_softmax)
    assert finding(Session(SOURCE, Recipe.preset(preset)).convert(), Code.FAR_FROM_SOURCE)


def test_it_is_caught_in_a_model_that_ends_in_a_class(monkeypatch):
    net = Net()
    classes = net.op("ARG_MAX", net.dense(net.input(1, 6, 8), 9), 2, dtypes=(DType.INT32,), output_type="INT32")
    source = Source.of_bytes(write_tflite(net.model(classes)))
    _break_writer(
        monkeypatch, lambda graph: replace(graph, nodes=(graph.nodes[0], replace(graph.nodes[1], op=Op.ARG_MIN)))
    )
    assert finding(Session(source, Recipe.preset("float")).convert(), Code.FAR_FROM_SOURCE)


def test_a_writer_that_cuts_the_file_short_gives_no_result(monkeypatch):
    monkeypatch.setattr(file_module, "write_tflite", lambda model: write_tflite(model)[:-900])
    with pytest.raises(ConversionError, match="the written model"):
        _run("float")


@pytest.mark.parametrize("preset", ["float", "int8", "int4"])
def test_a_small_fault_in_prepare_is_caught_and_named_even_under_quantizations_noise(monkeypatch, preset):
    widen = prepare.widen
    monkeypatch.setattr(
        prepare, "widen", lambda graph, context: _with_dense_weights(widen(graph, context), lambda w: w * 1.08)
    )
    run = _run(preset)
    assert "after 'Prepare'" in finding(run, Code.FLOAT_MISMATCH).text
    assert run.measurement.sqnr_db < 28


def test_bytes_that_are_no_model_get_no_score_whatever_graph_comes_with_them():
    garbage = TfliteFile(Constant(np.frombuffer(b"garbage", np.uint8)), SOURCE.model)
    measurement = measure_file(
        garbage, SOURCE.original, exam_of(SOURCE, samples_of(random_batch(SOURCE.model))), Recipe()
    )
    assert (measurement.bytes, measurement.agreement, measurement.sqnr_db) == (7, None, None)
    assert "not run" in finding(measurement, Code.NOT_RUN).text


@pytest.fixture(scope="module")
def gru(tmp_path_factory):
    import keras

    keras.utils.set_random_seed(0)
    path = tmp_path_factory.mktemp("gru") / "gru.keras"
    keras.Sequential([keras.Input((5, 3)), keras.layers.GRU(8), keras.layers.Dense(2)]).save(path)
    return path


@pytest.fixture
def unrolling_backwards(monkeypatch):
    from qtquant.importers.keras.recurrent import RecurrentLayers

    unroll = RecurrentLayers._call_unrolled

    def unroll_wrongly(self, layer, *arguments, **given):
        layer.go_backwards = True
        return unroll(self, layer, *arguments, **given)

    monkeypatch.setattr(RecurrentLayers, "_call_unrolled", unroll_wrongly)


@pytest.mark.usefixtures("unrolling_backwards")
def test_a_fault_in_the_unrolling_is_caught_on_opening(gru):
    with pytest.raises(ModelError, match="differs from the source's"):
        qtquant.load(gru)


@pytest.mark.usefixtures("unrolling_backwards")
def test_a_fault_in_the_unrolling_that_the_opening_missed_still_shows_in_the_figures(gru, monkeypatch):
    monkeypatch.setattr("qtquant.importers.opening.check_import", lambda *_: [])
    result = qtquant.convert(gru, "float", evaluation=np.random.default_rng(0).standard_normal((16, 5, 3)))
    assert [warning.code for warning in result.warnings] == ["float_mismatch"]
    assert "after the import" in result.warnings[0].text
    assert result.figures.sqnr_db < 10


def test_an_infinity_in_the_sources_output_does_not_hide_a_fault_beside_it(monkeypatch):
    net = Net()
    mask = np.float32([0, 0, 0, -np.inf])
    source = Source.of_bytes(write_tflite(net.model(net.op("ADD", net.dense(net.input(1, 8), 4, name="dense"), mask))))
    recipe, widen = Recipe.preset("float"), prepare.widen
    assert not Session(source, recipe).convert().pass_findings
    monkeypatch.setattr(
        prepare, "widen", lambda graph, context: _with_dense_weights(widen(graph, context), lambda w: w * 1.08)
    )
    assert "after 'Prepare'" in finding(Session(source, recipe).convert(), Code.FLOAT_MISMATCH).text
