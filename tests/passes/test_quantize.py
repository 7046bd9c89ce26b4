"""Recipes on small models, judged by the written bytes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtquant.backends.executor import Slice
from qtquant.backends.interpreter import KERNEL_SETS, Interpreter
from qtquant.errors import DataError, RecipeError
from qtquant.findings import Code
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Compute, DType, Model, Node, Op, Signature, Tensor
from qtquant.graph.layers import precision_of
from qtquant.importers import Source
from qtquant.passes.weights import stream
from qtquant.recipe import Recipe
from qtquant.recipe.recipe import PRESETS
from qtquant.session import Session
from tests.nets import (
    Net,
    convert,
    finding,
    open_sized,
    ops,
    outputs_of,
    random_batch,
    small_cnn,
    sqnr,
    weights_named,
)

MODEL = small_cnn()
SOURCE = Source(MODEL)
BATCH, UNSEEN = random_batch(MODEL, 96), random_batch(MODEL, 64, seed=2)
FLOORS = {
    "int8": 28,
    "int8-fast": 26,
    "int4": 15,
    "int16x8": 35,
    "dynamic": 30,
    "weight-only": 32,
    "float16": 55,
    "float": 90,
    "tvm": 18,
}


def _precisions(conversion):
    graph = conversion.model.main
    return {node.name: precision_of(graph, node) for node in graph.nodes if node.op not in (Op.QUANTIZE, Op.DEQUANTIZE)}


# This model has no layer that could take blocks.
@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "dynamic-int4"])
def test_each_preset_is_accurate_on_each_kernel_set_and_gives_the_same_bytes_again(preset):
    conversion = convert(MODEL, preset, BATCH)
    assert min(sqnr(MODEL, conversion, UNSEEN, kernels) for kernels in KERNEL_SETS) > FLOORS[preset]
    assert conversion.file.content == convert(MODEL, preset, BATCH).file.content
    assert not conversion.findings


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16", "float32"])
@pytest.mark.parametrize("preset", ["int8-fast", "int16x8", "tvm"])
def test_inputs_and_outputs_have_the_type_asked_for(preset, io_type):
    conversion = convert(MODEL, preset, BATCH, quantize__io_type=io_type)
    interpreter = Interpreter(conversion.file.content)
    assert [(end["name"], end["dtype"]) for end in (*interpreter.inputs, *interpreter.outputs)] == [
        ("x", np.dtype(io_type)),
        ("softmax", np.dtype(io_type)),
    ]
    assert sqnr(MODEL, conversion, UNSEEN) > 17


@pytest.mark.parametrize("mode", ["minmax", "percentile", "kl_divergence", "mse"])
def test_each_estimator_works(mode):
    assert sqnr(MODEL, convert(MODEL, "int8-fast", BATCH, quantize__calibrate_mode=mode), UNSEEN) > 22


@pytest.mark.parametrize("bits", range(2, 9))
def test_weights_have_their_width_and_sensitive_layers_are_spared(bits):
    conversion = convert(MODEL, "int8", BATCH, quantize__weight_bits=bits)
    largest = {
        name: np.abs(weights_named(conversion.model, name).array).max() for name in ("stem", "depthwise", "conv")
    }
    assert largest["conv"] == 2 ** (bits - 1) - 1
    assert largest["depthwise"] > 100
    assert (largest["stem"] > 100) == (bits in (2, 3, 8))
    assert weights_named(conversion.model, "conv").dtype == ("int4" if bits <= 4 else "int8")


def _correlated(count, seed):
    rng = np.random.default_rng(seed)
    return {
        "x": (rng.standard_normal((count, 1, 1, 1, 3)) + 0.3 * rng.standard_normal((count, 1, 6, 6, 3)) + 1).astype(
            np.float32
        )
    }


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: net.conv(x, 8, stride=2),
        lambda net, x: net.conv(x, 8, dilation=2),
        lambda net, x: net.conv(net.op("TILE", x, [1, 1, 1, 2]), 8, groups=2, padding="VALID"),
        lambda net, x: net.depthwise(x, multiplier=2),
        lambda net, x: net.transpose_conv(x, 4),
        lambda net, x: net.transpose_conv(x, 4, 4, padding="VALID"),
        lambda net, x: net.dense(net.op("RESHAPE", x, [1, 4, 27]), 8),
    ],
)
def test_compensation_and_bias_correction_each_help_every_kind_of_layer(layer):
    net = Net()
    model = net.model(layer(net, net.input(1, 6, 6, 3)))
    plain = {"layers": [{"weight_bits": 3}], "quantize__compensate_rounding": False, "quantize__bias_correction": False}
    nearest, corrected, fitted = (
        sqnr(model, convert(model, "int8", _correlated(128, 0), **plain | more), _correlated(64, 1))
        for more in (
            {},
            {"quantize__bias_correction": True},
            {"quantize__bias_correction": True, "quantize__compensate_rounding": True},
        )
    )
    assert nearest + 0.3 < corrected < fitted - 1


def test_spilling_to_disk_changes_nothing(monkeypatch):
    expected = convert(MODEL, "int4", BATCH).file.content
    monkeypatch.setattr(stream, "MEMORY_BYTES", 0)
    assert convert(MODEL, "int4", BATCH).file.content == expected


@pytest.mark.parametrize("per_channel", [True, False])
def test_equalization_keeps_the_function_and_rescues_unlike_channels(per_channel):
    net, sizes = Net(), np.geomspace(0.02, 1, 8, dtype=np.float32)
    x = net.conv(
        net.input(1, 6, 6, 3),
        8,
        weights=net.random(8, 3, 3, 3) * sizes[:, None, None, None],
        bias=0 * sizes,
        activation="RELU",
    )
    model = net.model(net.depthwise(x, weights=net.random(1, 3, 3, 8) / sizes))
    batch = random_batch(model, 64)
    on, off = (
        convert(model, "int8-fast", batch, quantize__equalize=flag, quantize__per_channel=per_channel)
        for flag in (True, False)
    )
    np.testing.assert_allclose(outputs_of(on.float_model, batch)[0], outputs_of(model, batch)[0], atol=1e-3)
    assert sqnr(model, on, batch) > sqnr(model, off, batch) + 8


def test_rules_put_conversions_at_the_borders_and_nowhere_else():
    rules = [
        {"match": "*wise", "precision": "float"},
        {"op": "conv_2d", "match": "conv", "precision": "int16"},
        {"match": "dense", "weight_bits": 4},
    ]
    conversion = convert(MODEL, "int8", BATCH, layers=rules)
    assert ops(conversion.model) == [
        *("CONV_2D", "DEQUANTIZE", "DEPTHWISE_CONV_2D", "CONV_2D", "QUANTIZE", "ADD", "MAX_POOL_2D"),
        *("QUANTIZE", "CONV_2D", "RESHAPE", "QUANTIZE", "FULLY_CONNECTED", "SOFTMAX"),
    ]
    assert [_precisions(conversion)[name] for name in ("stem", "pointwise", "conv")] == ["int8", "float32", "int16"]
    assert weights_named(conversion.model, "dense").dtype == "int4"


@pytest.mark.parametrize(
    ("rule", "message"), [({"match": "dnse"}, "did you mean 'dense'"), ({"op": "GELU"}, "matches no layer")]
)
def test_a_rule_that_matches_nothing_is_an_error(rule, message):
    with pytest.raises(RecipeError, match=message):
        convert(MODEL, "int8", BATCH, layers=[rule | {"precision": "float"}])


@pytest.mark.parametrize(
    ("quantizer", "codes"),
    [
        ("ternary(alpha='auto')", {-1, 0, 1}),
        ("binary(alpha='auto')", {-1, 1}),
        ("quantized_po2(3)", {-8, -4, -2, -1, 1, 2, 4, 8}),
        ("quantized_bits(3, -1)", set(range(-4, 4))),
    ],
)
def test_a_rule_can_choose_a_quantizer(quantizer, codes):
    stored = set(
        weights_named(
            convert(MODEL, "int8", BATCH, layers=[{"match": "conv", "quantizer": quantizer}]).model, "conv"
        ).array.flat
    )
    assert {-1, 1} <= stored <= codes


def test_tvms_defaults_need_no_data_and_skip_the_first_convolution_and_dense_layers():
    conversion = convert(MODEL, "tvm")
    assert [name for name, precision in _precisions(conversion).items() if precision == "float32"] == ["stem", "dense"]
    assert conversion.model.main.tensors["pointwise"].quantization.scale == 1 / 16
    assert np.log2(weights_named(conversion.model, "conv").quantization.scale) % 1 == 0
    assert _precisions(convert(MODEL, "tvm", quantize__skip_conv_layers=[1]))["depthwise"] == "float32"
    with pytest.raises(RecipeError, match="4 is too high"):
        convert(MODEL, "tvm", quantize__skip_conv_layers=[4])


def test_without_data_it_says_so_and_random_data_is_marked():
    with pytest.raises(DataError, match="needs calibration samples"):
        convert(MODEL)
    conversion = Session(SOURCE, Recipe(data={"random": 8})).convert()
    assert "random" in finding(conversion, Code.RANDOM_SAMPLES).text
    assert "random" in read_tflite(conversion.file.content).description


def test_noise_blends_a_simulation_from_float_to_quantized():
    scores = [
        sqnr(MODEL, convert(MODEL, "int4", BATCH, quantize__do_simulation=True, quantize__qnoise_factor=noise), UNSEEN)
        for noise in (0, 0.5, 1)
    ]
    assert scores[0] > 90
    assert scores[1] == pytest.approx(scores[2] + 6, abs=1.5)


_STEPS = [
    lambda net, x: net.conv(x, 4, activation="RELU"),
    lambda net, x: net.depthwise(x),
    lambda net, x: net.op("ADD", x, net.op("TANH", x)),
    lambda net, x: net.op("MUL", x, net.op("LOGISTIC", x)),
    lambda net, x: net.op("CONCATENATION", net.op("LOGISTIC", x), x, axis=3),
    lambda net, x: net.pool(x, stride=1, padding="SAME"),
    lambda net, x: net.op("PAD", x, [[0, 0], [0, 1], [0, 0], [0, 0]]),
    lambda net, x: net.op("SIN", x),
    lambda net, x: net.batch_norm(x),
    lambda net, x: net.op("HARD_SWISH", x),
]


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from(_STEPS), min_size=1, max_size=4),
    st.integers(0, 2**16),
    st.sampled_from(["int8", "int4", "int16x8"]),
)
def test_the_simulated_model_and_the_lowered_one_agree(steps, seed, preset):
    net = Net(seed)
    x = net.input(1, 5, 5, 3)
    for step in steps:
        x = step(net, x)
    model = net.model(x)
    batch = random_batch(model, 24, seed)
    simulated = read_tflite(convert(model, preset, batch, quantize__do_simulation=True).file.content)
    assert sqnr(simulated, convert(model, preset, batch), batch, "reference") > 33


def test_a_large_bias_beside_tiny_weights_and_dead_channels_survive():
    net = Net()
    weights = net.random(4, 8) * np.float32([[1], [1e-12], [0], [1]])
    model = net.model(net.dense(net.input(1, 8), 4, weights=weights, bias=[0, 5.0, -3.0, 0]))
    batch = random_batch(model)
    for preset in ("int8", "int8-fast", "int16x8"):
        conversion = convert(model, preset, batch)
        for kernels in KERNEL_SETS:
            np.testing.assert_allclose(
                outputs_of(conversion.model, batch, kernels)[0][:, 0, 1:3], [[5, -3]] * 32, atol=0.06
            )


def test_a_tensor_that_never_varies():
    net = Net()
    dead = net.dense(net.input(1, 8), 4, bias=[-99.0] * 4, activation="RELU")
    model = net.model(net.dense(dead, 3, name="last"))
    batch = random_batch(model)
    assert sqnr(model, convert(model, "int8", batch), batch) > 35


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
def test_an_endless_padding_or_mask_does_not_set_the_range(fill):
    net = Net()
    padded = net.op("PADV2", net.input(1, 6, 6, 3), [[0, 0], [1, 1], [1, 1], [0, 0]], fill)
    masked = net.op("ADD", net.input(1, 8, name="logits"), [0, 0, 0, 0, 0, 0, fill, fill])
    model = net.model(net.pool(padded, size=3), net.op("SOFTMAX", masked, beta=1.0))
    batch = random_batch(model)
    for preset in ("int8", "int8-fast"):
        assert sqnr(model, convert(model, preset, batch), batch) > 25


def test_token_ids_are_never_quantized_and_names_and_order_stay():
    net = Net()
    ids, x = net.input(1, 5, name="ids", dtype=DType.INT32), net.input(1, 5, 8, name="a")
    y = net.dense(net.op("ADD", net.op("GATHER", net.random(300, 8), ids, axis=0), x), 4, name="z")
    model = net.model(y, net.op("ARG_MAX", y, 2, dtypes=(DType.INT32,), output_type="INT32", name="best"))
    batch = random_batch(model) | {"ids": np.random.default_rng(0).integers(0, 300, (32, 1, 5), np.int32)}
    conversion = convert(model, "int8", batch)
    interpreter = Interpreter(conversion.file.content)
    assert [(end["name"], end["dtype"].__name__) for end in (*interpreter.inputs, *interpreter.outputs)] == [
        ("ids", "int32"),
        ("a", "int8"),
        ("z", "int8"),
        ("best", "int32"),
    ]
    assert len(convert(model, "weight-only").file.content) < 0.5 * len(convert(model, "float").file.content)


def test_shared_weights_stay_shared():
    net = Net()
    weights = net.constant(net.random(64, 64, scale=0.1))
    model = net.model(
        net.dense(
            net.dense(net.input(1, 64), 64, weights=weights, activation="RELU"), 64, weights=weights, name="again"
        )
    )
    assert len(convert(model, "int8", random_batch(model)).file.content) < 2 * 64 * 64


def test_a_custom_operator_and_what_follows_it_stay_in_float():
    net = Net()
    x, result = net.dense(net.input(1, 8), 8), net.editor.add_tensor(Tensor("y", DType.FLOAT32, (1, 8)))
    net.editor.add_node(Node("mine", Op.CUSTOM, (x,), (result,), custom_code="Mine"))
    model = net.model(net.op("TANH", result, shape=(1, 8)))
    conversion = convert(model, "int8", random_batch(model))
    assert _precisions(conversion) == {"dense": "int8", "mine": "float32", "tanh": "float32"}
    assert "LiteRT has no Mine" in finding(conversion, Code.NOT_RUN).text


def test_each_signature_is_quantized_if_it_has_samples():
    graphs = []
    for name in "ab":
        net = Net()
        graphs.append(net.model(net.dense(net.input(1, 8, name=name), 4, name=f"dense {name}")).main)
    model = Model(tuple(graphs), tuple(Signature(name, at, {"in": 0}, {"out": 0}) for at, name in enumerate("ab")))
    batch = random_batch(model)
    assert [node.compute for _, node in convert(model, "int8", batch).model.nodes()] == [Compute.INT8] * 2
    assert "no values for this signature" in finding(convert(model, "int8", {"a": batch["a"]}), Code.LEFT_IN_FLOAT).text


@pytest.mark.parametrize("preset", ["int8", "dynamic", "float16"])
def test_a_result_can_be_converted_again(preset):
    first = read_tflite(convert(MODEL, preset, BATCH).file.content)
    assert sqnr(first, convert(first, "int8", None if preset == "int8" else BATCH), UNSEEN) > (
        60 if preset == "int8" else 25
    )


@pytest.mark.parametrize("preset", ["int8", "dynamic"])
def test_a_result_can_be_taken_back_to_float(preset):
    first = convert(MODEL, preset, BATCH).file.model
    conversion = convert(first, "float")
    assert weights_named(conversion.model, "conv").is_float
    assert sqnr(first, conversion, UNSEEN) > 30


def test_an_open_batch_stays_open_where_the_target_allows_and_other_sizes_come_from_the_data():
    model = open_sized()
    batch = _correlated(16, 0)
    result = read_tflite(convert(model, "int8", batch).file.content)
    assert result.main.tensors["conv"].open_shape == (-1, 6, 6, 4)
    assert Slice(result).run({"x": batch["x"].reshape(2, 8, 6, 6, 3)})["conv"].shape == (2, 8, 6, 6, 4)
    assert convert(model, "int8", batch, target="micro").model.main.tensors["x"].open_shape is None
    assert "has open sizes" in finding(convert(model, "float16"), Code.OPEN_SIZES).text
    with pytest.raises(RecipeError, match=r"set data.shapes.x"):
        convert(model, "float", target="micro")
    assert convert(model, "float", target="micro", data__shapes={"x": [9, 7, 3]}).model.main.tensors["conv"].shape == (
        1,
        9,
        7,
        4,
    )


def test_operator_versions_rise_with_what_is_used():
    versions = {node.kind: node.version for node in read_tflite(convert(MODEL, "int4", BATCH).file.content).main.nodes}
    assert [versions[op] for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")] == [7, 3, 10]


@pytest.mark.parametrize("preset", ["int8", "int8-fast", "int16x8"])
@pytest.mark.parametrize("fill", [-1e9, -1e4])
@pytest.mark.parametrize("computed", [False, True])
def test_masked_logits_get_no_probability(preset, fill, computed):
    net = Net()
    logits, batch = net.op("MUL", net.input(1, 8), 0.05), {}
    if computed:
        masked = net.op("ADD", logits, net.op("MUL", net.input(1, 8, name="mask"), fill, name="scaled"))
        batch["mask"] = np.broadcast_to(np.float32(np.arange(8) >= 4), (32, 1, 8))
    else:
        masked = net.op("SELECT_V2", np.arange(8) < 4, logits, fill)
    model = net.model(net.op("SOFTMAX", masked, beta=1.0))
    batch = random_batch(model) | batch
    (actual,) = outputs_of(convert(model, preset, batch).model, batch)
    assert actual[..., 4:].max() < 1e-4
    np.testing.assert_allclose(actual, outputs_of(model, batch)[0], atol=0.02)


@pytest.mark.parametrize("preset", ["int8", "weight-only", "dynamic"])
def test_features_of_unlike_ranges_are_normalized_before_they_are_rounded(preset):
    net, sizes = Net(), np.float32([1e4, 0.1, 10, 1])
    model = net.model(net.dense(net.op("MUL", net.op("SUB", net.input(1, 4), 5 * sizes), 1 / sizes), 8))
    batch = {"x": (random_batch(model)["x"] + 5) * sizes}
    assert sqnr(model, convert(model, preset, batch), batch) > 32


def test_what_feeds_a_logarithm_near_zero_stays_in_float_with_it():
    net = Net()
    model = net.model(
        net.op("LOG", net.op("ADD", net.op("EXP", net.dense(net.input(1, 8), 8, weights=net.random(8, 8))), 1.0))
    )
    batch = random_batch(model)
    assert sqnr(model, convert(model, "int8", batch), batch) > 30


def test_a_handful_of_weights_keeps_8_bits_and_a_rule_that_selects_no_weights_says_so():
    net = Net()
    shares = net.op("SOFTMAX", net.dense(net.input(1, 16), 16), beta=1.0, name="mean")
    model = net.model(net.dense(shares, 1, weights=np.arange(16.0)[None], name="mean_of"))
    result = convert(model, "int4", random_batch(model), layers=[{"match": "mean", "weight_bits": 6}])
    assert [weights_named(result.model, name).dtype for name in ("dense", "mean_of")] == [DType.INT4, DType.INT8]
    assert any("selects none; did you mean 'mean_of'" in finding.text for finding in result.findings)
