from dataclasses import replace

import numpy as np
import pytest

import qtquant
from qtquant.errors import DataError, ModelError, RecipeError
from qtquant.formats.tflite import read_tflite
from qtquant.measure.figures import pareto_front
from qtquant.measure.outputs import score
from qtquant.measure.run import outside_run, run_of
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe import Recipe
from qtquant.search.sensitivity import sensitivities
from qtquant.search.tune import Budget, tune
from tests.nets import Net, convert, outputs_of, random_batch, samples_of, small_cnn

MODEL = small_cnn()
BATCH = random_batch(MODEL, 96)
LABELS = outputs_of(MODEL, BATCH)[0].argmax(-1).ravel()
SAMPLES = samples_of(BATCH, LABELS)


def test_the_public_names_are_the_promised_ones():
    names = "QtquantError QuantizationParameters Recipe compare convert dequantize is_quantized load quantize"
    assert set(names.split()) <= {name for name in qtquant.__all__ if callable(getattr(qtquant, name))}


def test_compare_gives_the_figures_of_the_written_bytes():
    data = {"x": BATCH["x"], "y": np.where(np.arange(96) < 24, LABELS + 1, LABELS) % 10}
    conversion = qtquant.convert(MODEL, "int4", data)
    original, result = qtquant.compare([MODEL, conversion], data)
    expected, actual = outputs_of(MODEL, BATCH)[0], outputs_of(read_tflite(conversion.content), BATCH)[0]
    assert (original.top1, original.sqnr_db, result.bytes) == (75, None, len(conversion.content))
    assert result.sqnr_db == pytest.approx(sqnr_between(expected, actual), abs=1e-3)
    assert result.agreement == pytest.approx(100 * np.mean(actual.argmax(-1).ravel() == LABELS))


def test_models_that_do_not_correspond_are_refused():
    net = Net()
    with pytest.raises(ModelError, match="takes 1×5"):
        qtquant.compare([MODEL, net.model(net.dense(net.input(1, 5), 10))], BATCH)


def test_the_layer_at_fault_is_found():
    conversion = convert(MODEL, "int8-fast", BATCH, layers=[{"match": "pointwise", "weight_bits": 2}])
    layers = {layer.name: layer for layer in run_of("a", conversion, SAMPLES, SAMPLES).layers}
    costs = sensitivities(conversion.reference, conversion.model, SAMPLES)
    assert min(layers, key=lambda name: layers[name].own_sqnr_db) == min(costs, key=costs.get) == "pointwise"
    assert layers["conv"].accumulated_sqnr_db < 27 < 33 < layers["conv"].own_sqnr_db
    assert (layers["pointwise"].weight_bits, layers["pointwise"].macs, layers["pointwise"].bytes) == (
        2,
        12 * 12 * 8 * 8,
        32 + 32,
    )


def test_clipping_is_counted():
    conversion = convert(MODEL, "tvm", quantize__global_scale=0.5)
    assert {layer.name: layer for layer in run_of("a", conversion, None, SAMPLES).layers}[
        "pointwise"
    ].clipped_percent > 2


def test_a_file_without_our_names_is_matched_to_our_layers():
    outside = read_tflite(convert(MODEL, "int8-fast", BATCH, compress__strip_names=True).content)
    run = outside_run("theirs", MODEL, outside, SAMPLES, Recipe())
    assert [layer.name for layer in run.layers] == [
        "stem",
        "depthwise",
        "pointwise",
        "add",
        "max_pool_2d",
        "conv",
        "reshape",
        "dense",
        "softmax",
    ]
    assert min(layer.own_sqnr_db for layer in run.layers) > 25


def test_tuning_to_a_floor_narrows_some_layers_and_keeps_the_floor():
    widest, narrowest = (
        score(MODEL, convert(MODEL, preset, BATCH).model, SAMPLES)[1][0] for preset in ("int8", "int4")
    )
    result = tune(MODEL, Recipe(), SAMPLES, Budget("min_sqnr", (widest + narrowest) / 2))
    assert 0 < len(result.recipe.layers) < 4
    assert score(MODEL, result.model, SAMPLES)[1][0] >= (widest + narrowest) / 2
    assert tune(MODEL, Recipe(), SAMPLES, Budget("min_sqnr", widest + 2)).recipe.quantize.activation_bits == 16
    with pytest.raises(RecipeError, match=r"90.0 dB cannot be met; the nearest is \d\d\.\d dB"):
        tune(MODEL, Recipe(), SAMPLES, Budget("min_sqnr", 90))


def test_a_budget_in_accuracy_needs_labels():
    assert score(MODEL, tune(MODEL, Recipe(), SAMPLES, Budget("max_drop", 3)).model, SAMPLES)[0].top1 >= 97
    with pytest.raises(DataError, match="labelled"):
        tune(MODEL, Recipe(), replace(SAMPLES, source_labels=None), Budget("max_drop", 3))


def test_the_pareto_front():
    assert pareto_front([(3, 9), (1, 5), (2, 4), (2, 7), (4, 9)]) == [1, 3, 0]


def test_what_a_program_may_try_first_works_or_says_what_to_do():
    content = qtquant.convert(MODEL, "float").content
    assert qtquant.convert(content, {"quantize.weight_bits": 4}, (BATCH["x"], LABELS)).recipe == Recipe.preset("int4")
    with pytest.raises(ModelError, match="save it, and pass the file's path"):
        qtquant.convert(object())
    with pytest.raises(DataError, match="gather its samples"):
        qtquant.convert(MODEL, data=iter([]))
