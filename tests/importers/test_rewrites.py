"""Keras 3 models that TensorFlow's converter does not take as they are, and what is said of those that stay so."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from keras.src.applications.convnext import LayerScale

import qtquant
from qtquant.errors import ModelError
from qtquant.findings import Code
from qtquant.importers.tf import large_weights
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe.layers import Selector
from tests.nets import outputs_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def _chain(shape, *steps, **options):
    x = source = keras.Input(shape, **options)
    for step in steps:
        x = step(x)
    return keras.Model(source, x)


def _opened(source, path):
    if path.name == "exported":
        source.export(path, verbose=False)
    else:
        source.save(path, **({} if path.suffix else {"zipped": False}))
    return qtquant.load(path)


def _db(source, model, *, compiled=False):
    x = np.random.default_rng(0).standard_normal((3, *source.input_shape[1:]), np.float32)
    (actual,) = outputs_of(model, {model.main.inputs[0]: x[:, None]})
    call = tf.function(source, jit_compile=True) if compiled else source
    return sqnr_between(np.asarray(call(x, training=False), np.float32), actual[:, 0].astype(np.float32))


CASES = {
    "3-D pools": lambda: _chain(
        (7, 8, 9, 2), layers.AveragePooling3D((3, 2, 3), (2, 3, 1), "same"), layers.MaxPooling3D((1, 2, 2))
    ),
    "dilated transposed convolutions": lambda: _chain(
        (5, 5, 2),
        layers.Conv2DTranspose(3, (2, 3), dilation_rate=(3, 2), padding="same"),
        layers.Reshape((25, 3)),
        layers.Conv1DTranspose(2, 3, dilation_rate=2),
    ),
    "resize filters": lambda: _chain(
        (6, 9, 2), layers.Resizing(11, 7, "bicubic"), layers.Resizing(5, 8, "lanczos3", antialias=True)
    ),
    "argmax": lambda: _chain((4, 4, 5), ops.negative, lambda x: ops.argmax(x, axis=-1)),
}


@pytest.mark.parametrize("name", ["a.keras", "exported"])
@pytest.mark.parametrize("case", CASES)
def test_operations_that_tflite_lacks_are_rewritten(tmp_path, case, name):
    source = CASES[case]()
    # TensorFlow's own kernel for these needs oneDNN, which is off on some processors. XLA's does not.
    compiled = case == "dilated transposed convolutions"
    assert _db(source, _opened(source, tmp_path / name).model, compiled=compiled) > 100


@pytest.mark.parametrize(
    ("policy", "name", "least"),
    [("mixed_float16", "exported", 50), ("bfloat16", "a.keras", 35), ("float64", "exported", 100)],
)
def test_other_floats_become_float32(tmp_path, policy, name, least):
    source = _chain((6,), layers.Dense(8, "tanh", dtype=policy), dtype=policy.removeprefix("mixed_"))
    model = _opened(source, tmp_path / name).model
    assert {tensor.dtype for tensor in model.main.tensors.values()} == {"float32"}
    assert _db(source, model) > least


@pytest.mark.parametrize("name", ["a.h5", "unzipped"])
def test_operations_and_layers_that_ship_with_keras_load(tmp_path, name):
    source = _chain(
        (4, 4, 3),
        keras.applications.resnet50.preprocess_input,
        lambda x: layers.Add()([x / 100 + x, x]),
        lambda x: x - ops.mean(x, axis=(1, 2), keepdims=True),
        LayerScale(0.5, 3),
    )
    assert _db(source, _opened(source, tmp_path / name).model) > 80


def test_exported_augmentation_is_left_out_with_a_word(tmp_path):
    source = _chain((6, 6, 3), layers.RandomFlip(name="mirror"), layers.RandomContrast(0.5), layers.Conv2D(2, 3))
    opened = _opened(source, tmp_path / "exported")
    assert _db(source, opened.model) > 100
    assert ["mirror" in finding.text for finding in opened.findings if finding.code is Code.SOURCE_NOT_RUN] == [True]


def test_an_exported_loop_converts_at_a_batch_of_one(tmp_path):
    source = _chain((3, 2), layers.GRU(4))
    assert _db(source, _opened(source, tmp_path / "exported").model) > 100


@pytest.mark.parametrize(
    ("shape", "step", "name", "message"),
    [
        ((4,), lambda x: ops.cumprod(x, 1), "a.keras", "layer 'cumprod.*Cumprod.*replace the layer"),
        (
            (2, 2, 2, 1),
            lambda x: layers.Conv3D(2, 2, groups=2, name="cube")(ops.tile(x, [1, 1, 1, 1, 2])),
            "a.keras",
            "layer 'cube'.*CONV_3D",
        ),
        ((None, None, 1), layers.Resizing(4, 4, "bicubic", name="big"), "a.keras", "layer 'big'.*data.shapes"),
        ((4, 4, 1), lambda x: layers.Dropout(0.5, name="drop")(x, training=True), "exported", "drop.*random"),
    ],
)
def test_a_refusal_names_the_layer_and_prints_nothing(tmp_path, capfd, shape, step, name, message):
    with pytest.raises(ModelError, match=message):
        _opened(_chain(shape, layers.Dense(1 if len(shape) > 1 else 4), step), tmp_path / name)
    assert "error:" not in capfd.readouterr().err


def test_large_weights_give_the_same_layers_without_the_converter(tmp_path, monkeypatch):
    source = _chain(
        (6, 6, 3),
        layers.Conv2D(4, 3, activation="relu"),
        layers.Reshape((16, 4)),
        layers.Conv1D(4, 3),
        layers.Flatten(),
        layers.Dense(8, "relu"),
        layers.Dense(8, "relu6", bias_initializer="ones"),
    )

    def layers_of(model):
        tensors = model.main.tensors
        return [
            (n.name, n.op, n.activation, [tensors[name].data for name in n.inputs if name]) for n in model.main.nodes
        ]

    plain = _opened(source, tmp_path / "a.keras").model
    monkeypatch.setattr(large_weights, "LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(large_weights, "LARGE_TENSOR_BYTES", 0)
    seen, put_back = [], large_weights._put
    monkeypatch.setattr(large_weights, "_put", lambda *arguments: (seen.append(arguments[1]), put_back(*arguments)))
    assert layers_of(qtquant.load(tmp_path / "a.keras").model) == layers_of(plain)
    assert sum(name.startswith("input_") for name in seen) == 4


def test_each_projection_of_attention_can_be_selected_alone(tmp_path):
    source = _chain((4, 8), lambda x: layers.MultiHeadAttention(2, 4, name="attend")(x, x))
    nodes = _opened(source, tmp_path / "a.keras").model.main.nodes
    projections = [node for node in nodes if node.kind == "FULLY_CONNECTED"]
    assert len(projections) == 4
    for projection in projections:
        assert list(filter(Selector(projection.name, None).selects, nodes)) == [projection]
    assert all(map(Selector("attend", None).selects, nodes))
