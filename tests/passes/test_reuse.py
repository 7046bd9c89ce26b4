"""A run after a small change works out only what the change reaches, and gives what a fresh run would."""

from dataclasses import replace

import numpy as np
import pytest

from qtquant.backends.interpreter import Interpreter
from qtquant.graph import Op
from qtquant.graph.value_ids import value_ids
from qtquant.importers import Source
from qtquant.passes import verify
from qtquant.passes.cache import StepCache
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.quantize import damage, observe
from qtquant.passes.weights import fit, stream, targets
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.nets import Net, convert, random_batch, samples_of, small_cnn, sqnr

SOURCE = Source(small_cnn())
BATCH = random_batch(SOURCE.model, 64)
SAMPLES = samples_of(BATCH)
LAYERS = ["stem", "depthwise", "pointwise", "conv", "dense"]
EFFECTS = [{"precision": "float"}, {"precision": "int16"}, {"weight_bits": 4}, {"range": [-1.0, 1.0]}]


def _spy(monkeypatch, owner, name):
    """The arguments of each call, which goes through as before."""
    calls, function = [], getattr(owner, name)

    def noting(*arguments, **options):
        calls.append(arguments)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, noting)
    return calls


@pytest.fixture(scope="module")
def warm_session():
    session = Session(SOURCE, data={Role.CALIBRATION: BATCH["x"][:, 0]})
    session.convert(Detail.LAYERS)
    return session


@pytest.mark.parametrize("effects", EFFECTS, ids=str)
@pytest.mark.parametrize("layer", ["stem", "pointwise", "dense"])
def test_the_file_and_the_layers_figures_are_a_fresh_runs(warm_session, layer, effects):
    recipe = Recipe(layers=[{"match": layer, **effects}])
    again = replace(warm_session, recipe=recipe).convert(Detail.LAYERS)
    fresh = Session(SOURCE, recipe, warm_session.data).convert(Detail.LAYERS)
    assert again.file.content == fresh.file.content
    assert [step.notes for step in again.steps if step.pass_id.name == "COMPENSATE_ROUNDING"] == [
        step.notes for step in fresh.steps if step.pass_id.name == "COMPENSATE_ROUNDING"
    ]
    assert again.layers == fresh.layers


def test_only_the_changed_layer_and_those_after_it_are_solved_again(monkeypatch):
    cache, solved = StepCache(), _spy(monkeypatch, fit, "_solve")
    run_pipeline(SOURCE, Recipe(), SAMPLES, cache=cache)
    assert [layer.node.name for layer, *_ in solved] == LAYERS
    solved.clear()
    run_pipeline(SOURCE, Recipe(layers=[{"match": "conv", "weight_bits": 4}]), SAMPLES, cache=cache)
    assert [layer.node.name for layer, *_ in solved] == ["conv", "dense"]


@pytest.mark.parametrize(("effects", "gauged"), [({"weight_bits": 4}, 0), ({"precision": "float"}, 2)], ids=str)
def test_the_checks_run_a_model_again_only_if_it_computes_something_else(monkeypatch, effects, gauged):
    cache = StepCache()
    run_pipeline(SOURCE, Recipe(), SAMPLES, cache=cache)
    gauge_runs, float_runs = _spy(monkeypatch, damage, "Slice"), _spy(monkeypatch, verify, "Slice")
    run_pipeline(SOURCE, Recipe(layers=[{"match": "dense", **effects}]), SAMPLES, cache=cache)
    assert (len(gauge_runs), len(float_runs)) == (gauged, 0)


def test_the_original_runs_each_sample_once_however_the_subsets_overlap(monkeypatch):
    expected = Source(SOURCE.model).original.outputs(SAMPLES)
    original, invocations = Source(SOURCE.model).original, _spy(monkeypatch, Interpreter, "invoke")
    original.outputs(SAMPLES.at_most(16))
    np.testing.assert_array_equal(original.outputs(SAMPLES), expected)
    assert len(invocations) == len(SAMPLES)


@pytest.mark.parametrize("whole_values", [0, targets._WHOLE_VALUES])
def test_calibration_records_the_targets_that_the_solver_would(monkeypatch, whole_values):
    monkeypatch.setattr(targets, "_WHOLE_VALUES", whole_values)
    recipe, own_runs = Recipe(quantize={"solver_samples": 40}), _spy(monkeypatch, targets, "Slice")
    recorded = run_pipeline(SOURCE, recipe, SAMPLES)
    assert not own_runs

    monkeypatch.setattr(observe, "_targets_to_record", lambda *_: None)
    assert run_pipeline(SOURCE, recipe, SAMPLES).file.content == recorded.file.content
    assert len(own_runs) == 1


def test_another_way_to_choose_ranges_does_not_run_the_samples_again(monkeypatch):
    plain = Recipe.preset("int8-fast").with_values({"quantize.calibrate_mode": "mse"})
    cache, invocations = StepCache(), _spy(monkeypatch, Interpreter, "invoke")
    run_pipeline(SOURCE, plain, SAMPLES, cache=cache)
    first = len(invocations)
    invocations.clear()
    run_pipeline(SOURCE, plain.with_values({"quantize.calibrate_mode": "percentile"}), SAMPLES, cache=cache)
    assert len(invocations) <= first - len(SAMPLES)


def test_the_solver_sees_fitted_layers_run_on_integer_kernels(monkeypatch):
    slices = _spy(monkeypatch, stream, "Slice")
    run_pipeline(SOURCE, Recipe(), SAMPLES)
    graphs = [model.main for model, *_ in slices]
    types = {
        node.name: str(graph.tensors[node.inputs[1]].dtype)
        for graph in graphs
        for node in graph.nodes
        if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
    }
    assert types == dict.fromkeys(LAYERS[:-1], "int8")


def test_a_layer_that_no_integer_kernel_would_load_stays_simulated_for_the_solver():
    net = Net()
    narrow = net.fake_quantize(net.dense(net.input(1, 16), 16, name="first"), -1e-5, 1e-5)
    model = net.model(net.dense(narrow, 4, bias=np.zeros(4, np.float32)))
    batch = random_batch(model)
    assert sqnr(model, convert(model, batch=batch, **{"quantize.do_simulation": True}), batch) > 25


def test_layers_after_an_unfamiliar_operator_are_reused_too(monkeypatch):
    net = Net()
    model = net.model(net.dense(net.op("FLOOR_MOD", net.input(1, 16), np.float32([0.7])), 8))
    source, samples, cache = Source(model), samples_of(random_batch(model)), StepCache()
    run_pipeline(source, Recipe(), samples, cache=cache)
    solved = _spy(monkeypatch, fit, "_solve")
    cache.keep_only(())
    run_pipeline(source, Recipe(), samples, cache=cache)
    assert not solved


def _ids(*, factor=1.0, stride=1, name="first", last="RELU"):
    net = Net()
    weights = factor * np.ones((2, 3, 3, 1), np.float32)
    middle = net.conv(net.input(1, 1, 1, 1), 2, weights=weights, stride=stride, name=name)
    end = net.op(last, middle)
    ids = value_ids(net.model(end))
    return ids[middle], ids[end]


def test_a_value_id_follows_all_that_computes_the_value_and_nothing_else():
    middle, end = _ids()
    assert _ids(name="other") == (middle, end)
    assert _ids(last="TANH")[0] == middle
    assert _ids(last="TANH")[1] != end
    assert not {middle, end} & {*_ids(factor=1.0000002), *_ids(stride=2)}
