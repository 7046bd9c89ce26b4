"""QKeras's layers and functions, described as QKeras saves them. Each expected value follows from its formula."""

import json

import h5py
import numpy as np
import pytest

import qtquant
from qtquant.errors import ModelError
from qtquant.importers.keras.qkeras.functions import function_from
from tests.nets import outputs_of

FIXED = "quantized_bits(4, 0, 1, alpha=1)"


def _own(kind, **config):
    return {"module": "qkeras.qlayers", "class_name": kind, "config": config, "registered_name": kind}


def _result(path, x, kind, config, **weights):
    config = {"name": "layer", "batch_input_shape": [None, *np.shape(x)], **config}
    with h5py.File(path, "w") as file:
        layers = [{"class_name": kind, "config": config}]
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": {"name": "m", "layers": layers}})
        group = file.create_group("model_weights/layer")
        group.attrs["weight_names"] = [f"layer/{name}:0".encode() for name in weights]
        for name, values in weights.items():
            group[f"layer/{name}:0"] = np.float32(values)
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
