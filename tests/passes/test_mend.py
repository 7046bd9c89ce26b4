"""Values that rounding would ruin, ids, bounds and tables."""

import numpy as np
import pytest

from qtquant.backends.interpreter import KERNEL_SETS, Interpreter
from qtquant.findings import Code
from qtquant.graph import Compute, DType
from qtquant.graph.layers import precision_of
from qtquant.importers import Source
from qtquant.passes.pipeline import run_pipeline
from tests.nets import (
    Net,
    convert,
    finding,
    node_named,
    ops,
    outputs_of,
    random_batch,
    samples_of,
    small_cnn,
    sqnr,
    weights_named,
)


def _selu():
    net = Net()
    x = net.dense(net.input(1, 16), 32, weights=net.random(32, 16))
    negative = net.op("MUL", net.op("SUB", net.op("EXP", x), 1.0), 1.67)
    activated = net.op("SELECT_V2", net.op("GREATER", x, 0.0, dtypes=(DType.BOOL,)), x, negative)
    model = net.model(net.dense(activated, 4, name="head"))
    return model, random_batch(model, 96)


def _raw_columns(sizes):
    net, sizes = Net(), np.float32(sizes)
    hidden = net.dense(net.input(1, 3), 16, weights=net.random(16, 3) / sizes, activation="RELU")
    model = net.model(net.dense(hidden, 2, name="head"))
    return model, {"x": random_batch(model, 96)["x"] * sizes}


def _quiet_beside_loud():
    net = Net()
    x = net.input(1, 24)
    energies = net.dense(net.op("MUL", x, x), 8, weights=np.abs(net.random(8, 24)), bias=[1e-6] * 8, name="bands")
    model = net.model(net.dense(net.op("LOG", energies), 4, name="head"))
    loudness = np.geomspace(1e-2, 1, 96, dtype=np.float32)[:, None, None]
    return model, {"x": random_batch(model, 96)["x"] * loudness}


CASES = {"selu": _selu(), "raw columns": _raw_columns([1e4, 10, 0.1]), "quiet beside loud": _quiet_beside_loud()}


@pytest.mark.parametrize("name", CASES)
def test_what_8_bits_ruin_is_widened_and_the_rest_is_not(name):
    model, batch = CASES[name]
    mended, plain = (convert(model, "int8", batch, quantize__mend=flag) for flag in (True, False))
    assert sqnr(model, plain, batch) < 15
    assert min(sqnr(model, mended, batch, kernels) for kernels in KERNEL_SETS) > 30
    assert "head" not in finding(mended, Code.MENDED).layers
    assert node_named(mended.model, "head").compute is Compute.INT8
    assert [remedy.values for remedy in finding(plain, Code.RUINED).remedies] == [{"quantize.mend": True}]


def test_16_bits_are_chosen_where_they_are_enough():
    net = Net()
    x = net.input(1, 8)
    offset = net.dense(x, 8, bias=[40.0] * 8, name="offset")
    model = net.model(net.dense(net.op("SUB", net.op("ABS", offset), 40.0), 4, name="head"))
    batch = random_batch(model, 96)
    conversion = convert(
        model,
        "int8",
        batch,
        fuse__arithmetic=False,
        quantize__calibrate_mode="minmax",
        quantize__symmetric_activations=True,
    )
    assert finding(conversion, Code.MENDED)
    assert {precision_of(conversion.model.main, node) for node in conversion.model.main.nodes} == {"int8", "int16"}
    assert sqnr(model, conversion, batch) > 30


def test_a_layers_own_rule_is_not_overruled_and_the_loss_is_named():
    model, batch = CASES["raw columns"]
    conversion = convert(model, "int8", batch, layers=[{"match": "dense", "precision": "int8"}])
    assert node_named(conversion.model, "dense").compute is Compute.INT8
    assert finding(conversion, Code.FAR_FROM_SOURCE).layers == ("dense",)


def _with_two_heads():
    net, sizes = Net(), np.float32([1e4, 10, 0.1])
    x = net.input(1, 3)
    first = net.dense(net.dense(x, 16, weights=net.random(16, 3) / sizes), 6, name="scores")
    second = net.dense(net.dense(x, 16, weights=net.random(16, 3) / sizes, name="pinned"), 6, name="other")
    classes = net.op(
        "RESHAPE",
        net.op("ARG_MAX", first, 1, dtypes=(DType.INT32,), output_type="INT32"),
        [1, 1],
        dtypes=(DType.INT32,),
    )
    model = net.model(classes, second)
    return model, {"x": random_batch(model, 96)["x"] * sizes}


def test_a_class_is_mended_though_another_output_cannot_be():
    model, batch = _with_two_heads()
    conversion = convert(model, "int8", batch, layers=[{"match": "pinned", "precision": "int8"}])
    assert np.mean(outputs_of(conversion.file.model, batch)[0] == outputs_of(model, batch)[0]) > 0.95
    assert finding(conversion, Code.FAR_FROM_SOURCE).layers == ("pinned",)


def test_a_class_that_often_differs_is_named():
    model, batch = _with_two_heads()
    far = [one for one in convert(model, "int8-fast", batch).findings if one.code is Code.FAR_FROM_SOURCE]
    assert [one.layers for one in far] == [("dense",), ("pinned",)]
    assert "% differ" in far[0].text


@pytest.mark.parametrize("preset", ["dynamic", "weight-only", "float16", "int4"])
@pytest.mark.parametrize("shape", [(3000,), (1500, 2)])
def test_a_table_of_ids_is_never_rounded(preset, shape):
    net = Net()
    table = net.rng.permutation(3000).astype(np.float32).reshape(shape)
    model = net.model(
        net.op("CAST", net.op("GATHER", table, net.input(1, 6, dtype=DType.INT32), axis=0), dtypes=(DType.INT32,))
    )
    batch = {"x": net.rng.integers(0, 1500, (32, 1, 6), np.int32)}
    np.testing.assert_array_equal(outputs_of(convert(model, preset, batch).file.model, batch), outputs_of(model, batch))


def test_a_sound_model_is_left_as_it_is():
    model = small_cnn()
    batch = random_batch(model, 64)
    on, off = (convert(model, "int8", batch, quantize__mend=flag).file.content for flag in (True, False))
    assert on == off


@pytest.mark.parametrize("io_type", ["auto", "int8"])
def test_ids_that_come_as_floats_are_never_rounded(io_type):
    net = Net()
    ids = net.op("RESHAPE", net.input(1, 6), [1, 6, 1])
    rows = net.op("GATHER", net.random(3000, 4), net.op("CAST", "x", dtypes=(DType.INT32,)), axis=0)
    mask = net.op("CAST", net.op("GREATER", net.op("RESHAPE", "x", [1, 6], name="flat"), 0.0, dtypes=(DType.BOOL,)))
    same = net.op("CAST", net.op("NOT_EQUAL", ids, 0.0, dtypes=(DType.BOOL,)), name="same")
    model = net.model(net.dense(net.op("MUL", rows, same), 4), mask)
    batch = {"x": np.random.default_rng(0).choice(np.float32([0, 1, 2, 1500, 2999]), (64, 1, 6))}
    conversion = convert(model, "int8-fast", batch, quantize__io_type=io_type, fuse__operators=False)
    assert Interpreter(conversion.file.content).inputs[0]["dtype"] == np.float32
    assert sqnr(model, conversion, batch) > 30


@pytest.mark.parametrize("preset", ["int8", "int16x8"])
@pytest.mark.parametrize("size", [1, 400])
def test_comparisons_hold_between_unlike_scales(preset, size):
    net = Net()
    x, y = net.input(1, 8), net.input(1, 8, name="y")
    model = net.model(net.op("LESS", net.op("ABS", x), net.op("ABS", y, name="other"), dtypes=(DType.BOOL,)))
    batch = random_batch(model, 64)
    batch = {"x": batch["x"] * size, "y": batch["y"] * size * 4}
    result = convert(model, preset, batch).file.model
    for kernels in KERNEL_SETS:
        assert np.mean(outputs_of(result, batch, kernels)[0] == outputs_of(model, batch)[0]) > 0.97


@pytest.mark.parametrize("preset", ["int8-fast", "int16x8"])
@pytest.mark.parametrize(
    ("op", "bound"), [("MINIMUM", np.inf), ("MINIMUM", 3e38), ("MAXIMUM", -np.inf), ("MINIMUM", 1e4)]
)
def test_a_bound_that_nothing_reaches_does_not_set_the_range(preset, op, bound):
    net = Net()
    model = net.model(net.dense(net.op(op, net.dense(net.input(1, 8), 8), bound), 4, name="head"))
    batch = random_batch(model)
    assert sqnr(model, convert(model, preset, batch, quantize__mend=False), batch) > 33


@pytest.mark.parametrize("preset", ["int8", "int16x8"])
@pytest.mark.parametrize("beside", [0.2, 4.0])
def test_a_quotient_is_right_for_dividends_near_zero(preset, beside):
    net = Net()
    x = net.input(1, 16)
    softsign = net.op("DIV", x, net.op("ADD", net.op("ABS", x), 1.0))
    model = net.model(net.op("CONCATENATION", softsign, net.op("MUL", x, beside), axis=1))
    batch = random_batch(model, 96)
    result = convert(model, preset, batch).file.model
    for kernels in KERNEL_SETS:
        np.testing.assert_allclose(
            outputs_of(result, batch, kernels)[0][..., :16], outputs_of(model, batch)[0][..., :16], atol=0.12
        )


def test_a_part_of_a_split_that_nothing_reads():
    net = Net()
    first, _, last = net.op("SPLIT", 1, net.dense(net.input(1, 8), 12), num_splits=3, dtypes=(DType.FLOAT32,) * 3)
    model = net.model(net.op("ADD", first, last))
    batch = random_batch(model)
    assert sqnr(model, convert(model, "int8", batch), batch) > 33


def _embedding(width, dtype=DType.INT32):
    net = Net()
    table = net.random(500, width) * np.geomspace(0.3, 1, 500, dtype=np.float32)[:, None]
    model = net.model(net.dense(net.op("GATHER", table, net.input(1, 6, dtype=dtype), axis=0, name="words"), 4))
    return model, {"x": np.random.default_rng(0).integers(0, 500, (64, 1, 6)).astype(dtype.numpy)}


@pytest.mark.parametrize(("width", "dtype"), [(8, DType.INT64), (128, DType.INT32)])
@pytest.mark.parametrize(
    ("preset", "bits", "least_db"),
    [("dynamic", 8, 32), ("weight-only", 8, 32), ("float16", 8, 60), ("dynamic", 4, 12), ("int8", 4, 12)],
)
def test_an_embedding_is_narrow_and_only_its_rows_are_widened(width, dtype, preset, bits, least_db):
    model, batch = _embedding(width, dtype)
    conversion = convert(model, preset, batch, quantize__weight_bits=bits)
    tensors = conversion.file.model.main.tensors.values()
    (table,) = [tensor for tensor in tensors if tensor.size == 500 * width]
    assert table.dtype.bits == (16 if preset == "float16" else bits)
    assert min(sqnr(model, conversion, batch, kernels) for kernels in KERNEL_SETS) > least_db


def test_an_embedding_that_must_keep_8_bits_is_named():
    model, batch = _embedding(8)
    conversion = convert(model, "int4", batch, target="micro")
    assert finding(conversion, Code.SETTING_NOT_HONOURED).layers == ("words",)
    assert "GATHER" in ops(conversion.model)


def test_dynamic_without_samples_leaves_the_smallest_layers_in_float():
    result = convert(small_cnn(), "dynamic").model
    assert [str(weights_named(result, name).dtype) for name in ("stem", "conv")] == ["float32", "int8"]


def _offset_image():
    """16 bits would mend it as float does, but its convolution is most of the work."""
    net = Net()
    offset = net.conv(net.input(1, 16, 16, 8), 16, bias=[40.0] * 16, name="offset")
    model = net.model(net.conv(net.op("SUB", net.op("ABS", offset), 40.0), 16, name="head"))
    values = {"fuse__arithmetic": False, "quantize__calibrate_mode": "minmax", "quantize__symmetric_activations": True}
    return model, random_batch(model), values


@pytest.mark.parametrize(("most_slowdown", "width"), [(1.5, "float32"), (100, "int16")])
def test_16_bits_are_not_chosen_where_they_are_too_slow(most_slowdown, width):
    model, batch, values = _offset_image()
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=most_slowdown, **values)
    assert precision_of(conversion.model.main, node_named(conversion.model, "offset")) == width
    assert sqnr(model, conversion, batch) > 30


def test_a_widening_that_costs_too_much_is_named_and_not_made():
    model, batch, values = _offset_image()
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=1.05, **values)
    assert node_named(conversion.model, "offset").compute is Compute.INT8
    (remedy,) = finding(conversion, Code.RUINED).remedies
    mended = run_pipeline(Source(model), conversion.recipe.with_remedy(remedy), samples_of(batch))
    assert sqnr(model, mended, batch) > 30


@pytest.mark.parametrize(("highest_logit", "is_mended"), [(0.0, False), (-5.0, True)])
def test_a_sigmoid_is_ruined_only_if_even_its_peaks_have_few_levels(highest_logit, is_mended):
    net = Net()
    model = net.model(net.op("LOGISTIC", net.op("ADD", net.input(1, 20_000), -6.5)))
    batch = {"x": 0.3 * random_batch(model)["x"]}
    batch["x"][..., 0] = 6.5 + highest_logit
    assert sqnr(model, convert(model, "int8", batch, quantize__mend=False), batch) < 10
    assert (Code.MENDED in [found.code for found in convert(model, "int8", batch).findings]) == is_mended
