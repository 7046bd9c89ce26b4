"""QKeras's layers and functions, described as QKeras saves them. Each expected value follows from its formula."""

import json

import h5py
import numpy as np
import pytest

import qtquant
from qtquant.errors import ModelError
from qtquant.findings import Code
from qtquant.importers.keras.qkeras.functions import function_from
from qtquant.numerics.arrays import sqnr_between
from qtquant.numerics.quantizers import parse_quantizer
from tests.nets import convert, finding, ops, outputs_of, weights_named

FIXED = "quantized_bits(4, 0, 1, alpha=1)"


def _own(kind, **config):
    return {"module": "qkeras.qlayers", "class_name": kind, "config": config, "registered_name": kind}


def _write(path, input_shape, layers, weights):
    """`layers` has each layer's class and settings, and `weights` each layer's arrays by its name."""
    entries = [{"class_name": kind, "config": dict(config)} for kind, config in layers]
    entries[0]["config"]["batch_input_shape"] = [None, *input_shape]
    model = {"class_name": "Sequential", "config": {"name": "model", "layers": entries}}
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(model)
        for _, config in layers:
            layer = config["name"]
            stored = {f"{layer}/{name}:0": values for name, values in weights.get(layer, {}).items()}
            group = file.create_group(f"model_weights/{layer}")
            group.attrs["weight_names"] = [name.encode() for name in stored]
            for name, values in stored.items():
                group[name] = np.float32(values)


def _result(path, x, kind, config, **weights):
    _write(path, np.shape(x), [(kind, {"name": "layer", **config})], {"layer": weights})
    model = qtquant.load(path).model
    return outputs_of(model, {model.main.inputs[0]: np.float32(x)[None, None]})[0].ravel()


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("hard_sigmoid", [0, 0.35, 0.7, 1]),
        ("smooth_tanh", [-0.7875, -0.1125, 0.15, 1]),
        ("binary_tanh", [-1, -1, 1, 1]),
        ("quantized_sigmoid(2)", [0, 0.25, 0.75, 0.75]),
        ("quantized_relu_po2(3, 2)", [1 / 16, 1 / 16, 0.5, 2]),
        ("quantized_po2(4, quadratic_approximation=True)", [-4, -0.25, 0.25, 4]),
        ("stochastic_binary", [-1, -1, 1, 1]),
        ("binary(alpha='auto')", [-2.1, -0.3, 0.4, 3]),
    ],
)
def test_functions(stored, expected):
    values = np.float32([-2.1, -0.3, 0.4, 3])
    np.testing.assert_allclose(function_from(stored)(values), expected, atol=1e-5)


def test_what_qkeras_adds_for_training_is_ignored(tmp_path):
    config = {
        "units": 1,
        "use_bias": False,
        "activation": "hard_sigmoid",
        "kernel_quantizer": FIXED,
        "kernel_constraint": _own("Clip", min_value=-1, max_value=1),
        "kernel_initializer": _own("QInitializer", use_scale=True),
    }
    assert _result(tmp_path / "a.h5", [1], "QDense", config, kernel=[[0.3]]) == pytest.approx([0.625])


def test_batch_norm_rounds_its_terms(tmp_path):
    config = {"epsilon": 0.0, **{f"{term}_quantizer": "quantized_po2(5)" for term in ("gamma", "mean", "variance")}}
    terms = {"gamma": [2.2], "moving_mean": [0.9], "moving_variance": [15]}
    assert _result(tmp_path / "a.h5", [4], "QBatchNormalization", config, **terms) == pytest.approx([1.5])


def test_a_separable_convolution_rounds_both_kernels(tmp_path):
    config = {"filters": 1, "kernel_size": 1, "use_bias": False}
    config |= {"depthwise_quantizer": FIXED, "pointwise_quantizer": FIXED}
    kernels = {"depthwise_kernel": [[[[0.3]]]], "pointwise_kernel": [[[[0.55]]]]}
    assert _result(tmp_path / "a.h5", [[[8]]], "QSeparableConv2D", config, **kernels) == pytest.approx([1])


@pytest.mark.parametrize(
    ("kind", "config"), [("QAveragePooling2D", {"pool_size": [3, 3]}), ("QGlobalAveragePooling2D", {})]
)
def test_a_pool_rounds_the_reciprocal_of_its_area(tmp_path, kind, config):
    config = {"average_quantizer": FIXED, **config}
    assert _result(tmp_path / "a.h5", np.ones((3, 3, 1)), kind, config) == pytest.approx([9 / 8])


def test_ternary_activations_stay_arithmetic(tmp_path):
    assert _result(tmp_path / "a.h5", [-1, 0.1, 2], "QActivation", {"activation": "ternary"}).tolist() == [-1, 0, 1]


def test_another_layer_is_refused_by_name(tmp_path):
    with pytest.raises(ModelError, match=r"QKeras layer 'layer'.*QLSTM.*save the model"):
        _result(tmp_path / "a.h5", [[1]], "QLSTM", {"units": 1})


def test_a_whole_model_keeps_its_grids(tmp_path):
    rng = np.random.default_rng(0)
    fixed = {"class_name": "quantized_bits", "config": {"bits": 8, "integer": 2, "alpha": 1}}
    relu = {"class_name": "quantized_relu", "config": {"bits": 4, "integer": 1}}
    ternary = {"class_name": "ternary", "config": {"alpha": "auto"}}
    folded = {"filters": 2, "kernel_size": [1, 1], "epsilon": 0.001, "kernel_quantizer": fixed, "bias_quantizer": fixed}
    depthwise = {"kernel_size": [3, 3], "use_bias": False, "depthwise_quantizer": FIXED}
    layers = [
        ("QConv2DBatchnorm", {"name": "conv", **folded}),
        ("QActivation", {"name": "rounded", "activation": relu}),
        ("QDepthwiseConv2D", {"name": "spatial", "activation": "quantized_bits(6, 2)", **depthwise}),
        ("Flatten", {"name": "flat"}),
        ("QDense", {"name": "dense", "units": 3, "use_bias": False, "kernel_quantizer": ternary}),
    ]
    norm = {
        "bias": [0.1, 0],
        "gamma": [3, 2],
        "beta": [0.25, 1],
        "moving_mean": [0.5, 0],
        "moving_variance": [3.999] * 2,
    }
    dense = rng.standard_normal((8, 3), np.float32)
    weights = {
        "conv": {"kernel": [[[[0.3, -9]]]], **norm},
        "spatial": {"depthwise_kernel": rng.standard_normal((3, 3, 2, 1)) / 3},
        "dense": {"kernel": dense},
    }
    _write(tmp_path / "a.h5", (4, 4, 1), layers, weights)
    model = qtquant.load(tmp_path / "a.h5").model
    assert ops(model) == [
        "CONV_2D",
        "FAKE_QUANTIZE",
        "DEPTHWISE_CONV_2D",
        "FAKE_QUANTIZE",
        "RESHAPE",
        "FULLY_CONNECTED",
    ]
    assert weights_named(model, "conv").array.ravel().tolist() == [0.4375, -4]
    assert model.main.tensors[model.main.nodes[0].inputs[2]].array.tolist() == [-0.34375, 1]
    batch = {model.main.inputs[0]: rng.standard_normal((64, 1, 4, 4, 1), np.float32)}
    conversion = convert(model, "int8", batch)
    assert not any(tensor.is_float for tensor in conversion.model.main.tensors.values())
    assert weights_named(conversion.model, "conv").array.ravel().tolist() == [14, -127]
    assert "1 weight of 'conv' went from −128 to −127" in finding(conversion, Code.GRID_CHANGED).text
    assert conversion.model.main.tensors["rounded"].quantization.scale == 1 / 8
    np.testing.assert_allclose(
        weights_named(conversion.model, "dense").real_values().T,
        parse_quantizer("ternary(alpha='auto')")(dense),
        atol=1e-6,
    )
    assert sqnr_between(outputs_of(model, batch)[0], outputs_of(conversion.model, batch)[0]) > 20


@pytest.mark.parametrize(
    "text", ["ternary('auto', number_of_unrolls=1)", "stochastic_ternary('auto', number_of_unrolls=1)"]
)
def test_a_ternarys_rounds_are_kept(text):
    from qtquant.importers.keras.qkeras.functions import function_from

    values = np.random.default_rng(0).standard_normal((64, 2), np.float32)
    once, usual = (parse_quantizer(f"ternary('auto', number_of_unrolls={rounds})")(values) for rounds in (1, 5))
    assert not np.allclose(once, usual)
    np.testing.assert_allclose(function_from(text)(values), once)
