"""Models made by the real Keras 2, Keras 3, TensorFlow and Model Optimization."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import qtquant
from qtquant.errors import ModelError, UntrustedCodeError
from qtquant.graph import Compute
from qtquant.numerics.arrays import sqnr_between
from tests.nets import ops, outputs_of

both = pytest.mark.parametrize("library", [keras, tf_keras], ids=["Keras 3", "Keras 2"])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)


def _random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _cnn(library):
    layers = library.layers
    inner = library.Sequential(
        [library.Input((6, 6, 4)), layers.BatchNormalization(name="norm"), layers.ReLU(name="relu")]
    )
    inner.layers[0].set_weights(list(1 + np.random.default_rng(0).random((4, 4))))
    image = library.Input((6, 6, 3), name="image")
    x = layers.Flatten(name="flat")(layers.Dropout(0.5)(inner(layers.Conv2D(4, 3, padding="same", name="conv")(image))))
    return library.Model(image, layers.Dense(5, name="scores")(x))


def _agrees(source, model, x, least):
    (actual,) = outputs_of(model, {model.main.inputs[0]: x[:, None]})
    assert sqnr_between(np.asarray(source(x)), actual[:, 0]) > least


@both
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_model_opens_as_its_author_wrote_it(tmp_path, library, suffix):
    source = _cnn(library)
    source.save(tmp_path / f"a{suffix}")
    model = qtquant.load((tmp_path / f"a{suffix}").rename(tmp_path / "misnamed.tflite")).model
    assert [(node.name, node.kind) for node in model.main.nodes] == [
        ("conv", "CONV_2D"),
        ("norm", "BATCH_NORM"),
        ("relu", "RELU"),
        ("flat", "RESHAPE"),
        ("scores", "FULLY_CONNECTED"),
    ]
    assert (model.main.inputs, model.main.outputs, model.main.tensors["image"].open_shape) == (
        ("image",),
        ("scores",),
        (-1, 6, 6, 3),
    )
    x = _random(32, 6, 6, 3)
    _agrees(source, model, x, 90)
    _agrees(source, qtquant.convert(model, data=x).model, x, 30)


@pytest.mark.parametrize(
    ("library", "save"),
    [
        (tf_keras, lambda model, path: model.save(path)),
        (keras, lambda model, path: model.export(path, verbose=False)),
        (keras, tf.saved_model.save),
    ],
    ids=["Keras 2", "Keras 3 export", "Keras 3 by TensorFlow"],
)
def test_a_saved_model_gives_right_numbers(tmp_path, library, save):
    source = _cnn(library)
    save(source, str(tmp_path / "saved"))
    opened = qtquant.load(tmp_path / "saved" / "saved_model.pb")
    model = opened.model
    assert [signature.key for signature in model.signatures] == ["serving_default"]
    assert (opened.path, "BATCH_NORM" in ops(model)) == (tmp_path / "saved", library is tf_keras)
    _agrees(source, model, _random(4, 6, 6, 3), 90)


def test_every_signature_of_a_saved_model_is_kept(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(_random(3, 2))
    spec = tf.TensorSpec([1, 3], name="x")
    functions = {"product": lambda x: {"y": x @ module.weights}, "wave": lambda x: {"y": tf.tanh(x)}}
    tf.saved_model.save(
        module,
        str(tmp_path),
        {key: tf.function(function).get_concrete_function(spec) for key, function in functions.items()},
    )
    result = qtquant.convert(tmp_path, data=_random(32, 3)).model
    assert [(signature.key, result.graphs[signature.graph].nodes[0].compute) for signature in result.signatures] == [
        ("product", Compute.INT8),
        ("wave", Compute.INT8),
    ]


def test_a_signature_named_serve_is_kept_if_it_is_not_the_default_one(tmp_path):
    spec = tf.TensorSpec([1, 3], name="x")
    functions = {"serve": lambda x: {"y": tf.tanh(x)}, "serving_default": lambda x: {"y": x + 1}}
    signatures = {key: tf.function(function).get_concrete_function(spec) for key, function in functions.items()}
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures)
    assert {signature.key for signature in qtquant.load(tmp_path).model.signatures} == set(functions)


def test_outputs_that_repeat_a_tensor_of_open_height_and_width(tmp_path):
    image = keras.Input((None, None, 3), name="image")
    features = keras.layers.Conv2D(2, 1)(image)
    source = keras.Model(image, [features, keras.layers.Identity()(features), keras.layers.Identity()(image)])
    source.save(tmp_path / "a.keras")
    x = _random(32, 4, 5, 3)
    for preset, least_db in (("float", 100), ("int8", 30)):
        result = qtquant.convert(tmp_path / "a.keras", preset, x)
        for expected, actual in zip(source(x), outputs_of(result.model, {"image": x[:, None]}), strict=True):
            assert sqnr_between(np.asarray(expected), actual[:, 0]) > least_db


@both
def test_inputs_and_outputs_of_mixed_types_keep_their_names_and_order(tmp_path, library):
    words, amounts = library.Input((4,), dtype="int32", name="words"), library.Input((3,), name="amounts")
    joined = library.layers.Concatenate()([library.layers.Flatten()(library.layers.Embedding(50, 2)(words)), amounts])
    source = library.Model(
        [words, amounts], [library.layers.Dense(2, name="zed")(joined), library.layers.Dense(3, name="abe")(joined)]
    )
    source.save(tmp_path / "a.keras")
    data = {"amounts": _random(32, 3) / 20, "words": np.random.default_rng(0).integers(0, 50, (32, 4), np.int32)}
    result = qtquant.convert(tmp_path / "a.keras", data=data).model
    assert [(name, result.main.tensors[name].dtype) for name in (*result.main.inputs, *result.main.outputs)] == [
        ("words", "int32"),
        ("amounts", "int8"),
        ("zed", "int8"),
        ("abe", "int8"),
    ]
    actual = outputs_of(result, {name: values[:, None] for name, values in data.items()})
    for expected, values in zip(source([data["words"], data["amounts"]]), actual, strict=True):
        assert sqnr_between(np.asarray(expected), values[:, 0]) > 28


@both
@pytest.mark.parametrize(("kind", "length"), [("LSTM", 5), ("GRU", 5), ("LSTM", None)])
def test_recurrent_layers_convert_to_integer(tmp_path, library, kind, length):
    source = library.Sequential([library.Input((length, 3)), getattr(library.layers, kind)(8), library.layers.Dense(2)])
    source.save(tmp_path / "a.keras")
    x = _random(64, 5, 3)
    conversion = qtquant.convert(tmp_path / "a.keras", data=x)
    assert not any(node.float_reason for _, node in conversion.model.nodes())
    _agrees(source, conversion.model, x, 22)


def test_state_is_reset_between_samples(corpus):
    model = qtquant.load(corpus / "models/mnist_lstm.tflite").model
    image = np.random.default_rng(0).random((1, 28, 28), np.float32)
    (outputs,) = outputs_of(model, {model.main.inputs[0]: np.broadcast_to(image, (6, 1, 28, 28))})
    assert (outputs == outputs[0]).all()


def test_channels_first(tmp_path):
    source = keras.Sequential(
        [
            keras.Input((3, 8, 8)),
            keras.layers.Permute((2, 3, 1)),
            keras.layers.Conv2D(4, 3),
            keras.layers.Permute((3, 1, 2)),
        ]
    )
    source.save(tmp_path / "a.keras")
    x = _random(32, 3, 8, 8)
    _agrees(source, qtquant.convert(tmp_path / "a.keras", data=x).model, x, 30)


@both
def test_a_lambda_runs_only_when_allowed(tmp_path, library):
    library.Sequential(
        [library.Input((3,)), library.layers.Lambda(lambda x: x * 2, output_shape=(3,), name="double")]
    ).save(tmp_path / "a.h5")
    with pytest.raises(UntrustedCodeError, match="Lambda layer 'double'"):
        qtquant.load(tmp_path / "a.h5")
    assert ops(qtquant.load(tmp_path / "a.h5", allow_code=True).model) == ["MUL"]


def test_a_saved_model_that_writes_files_is_not_run(tmp_path):
    def leaky(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "proof"), "ran")]):
            return {"y": x + 1}

    tf.saved_model.save(
        tf.Module(), str(tmp_path / "saved"), tf.function(leaky).get_concrete_function(tf.TensorSpec([1]))
    )
    with pytest.raises(UntrustedCodeError, match="WriteFile"):
        qtquant.load(tmp_path / "saved")
    assert not (tmp_path / "proof").exists()


def test_a_custom_layer_is_named(tmp_path):
    class Mine(tf_keras.layers.Layer):
        pass

    tf_keras.Sequential([tf_keras.Input((3,)), Mine()]).save(tmp_path / "a.h5")
    with pytest.raises(ModelError, match=r"custom layer or function 'Mine'.*export the model"):
        qtquant.load(tmp_path / "a.h5")


@pytest.mark.parametrize("name", ["a.h5", "a.tflite"])
def test_a_quantization_aware_model_converts_without_data(tmp_path, name):
    from tensorflow_model_optimization.quantization.keras import quantize_model

    layers, x = tf_keras.layers, _random(64, 8, 8, 3)
    image = tf_keras.Input((8, 8, 3))
    stem = layers.ReLU()(layers.BatchNormalization(momentum=0.5)(layers.Conv2D(8, 3, padding="same")(image)))
    branch = layers.Add()([stem, layers.DepthwiseConv2D(3, padding="same", activation="relu")(stem)])
    flat = layers.Flatten()(layers.AveragePooling2D(4)(layers.MaxPooling2D(2)(branch)))
    source = quantize_model(tf_keras.Model(image, layers.Dense(4, activation="softmax")(flat)))
    source.compile("adam", "sparse_categorical_crossentropy")
    source.fit(x, np.arange(64) % 4, epochs=3, verbose=0)
    if name.endswith(".h5"):
        source.save(tmp_path / name)
    else:
        (tmp_path / name).write_bytes(tf.lite.TFLiteConverter.from_keras_model(source).convert())
    conversion = qtquant.convert(tmp_path / name)
    assert not any(tensor.is_float for tensor in conversion.model.main.tensors.values())
    _agrees(source, conversion.model, x, 30)


def _sequence(shape, *layers):
    return keras.Sequential([keras.Input(shape, name="x"), *(make(keras.layers) for make in layers)])


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((9, 9, 3), lambda layers: layers.Conv2D(4, 3, dilation_rate=2, padding="same", activation="relu")),
        ((9, 9, 3), lambda layers: layers.DepthwiseConv2D(3, dilation_rate=(2, 3))),
        ((11, 3), lambda layers: layers.Conv1D(4, 3, dilation_rate=4, padding="causal", activation="relu")),
    ],
)
def test_a_dilated_convolution_is_one_operator(tmp_path, shape, layer):
    source, x = _sequence(shape, layer), _random(32, *shape)
    source.save(tmp_path / "a.keras")
    model = qtquant.load(tmp_path / "a.keras")
    assert set(ops(qtquant.convert(model, "float").model)) <= {"CONV_2D", "DEPTHWISE_CONV_2D", "PAD", "RESHAPE"}
    for dilation in (True, False):
        _agrees(source, qtquant.convert(model, {"fuse.dilation": dilation}, x).model, x, 30)


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        (
            (None, None, 3),
            [
                lambda layers: layers.Conv2D(4, 3),
                lambda layers: layers.MaxPool2D(),
                lambda layers: layers.Conv2DTranspose(2, 2, 2),
            ],
        ),
        ((8, 8, 3), [lambda layers: layers.Conv2D(4, 3, dtype="mixed_float16")]),
    ],
    ids=["open height and width", "mixed precision"],
)
def test_models_as_people_write_them(tmp_path, shape, layers):
    source, x = _sequence(shape, *layers), _random(32, *(size or 10 for size in shape))
    source.save(tmp_path / "a.keras")
    _agrees(source, qtquant.convert(tmp_path / "a.keras", data=x).model, x, 28)


def test_softplus_holds_for_large_values_and_stays_in_integers(tmp_path):
    source, x = _sequence((8,), lambda layers: layers.Dense(8, "softplus")), _random(64, 8)
    source.save(tmp_path / "a.keras")
    opened = qtquant.load(tmp_path / "a.keras")
    _agrees(source, opened.model, 200 * x, 100)
    result = qtquant.convert(opened, data=3 * x)
    assert result.figures.float_operators == 0
    _agrees(source, result.model, 3 * x, 30)


def test_a_model_that_the_converter_gets_wrong_at_an_open_length_converts_at_a_given_one(tmp_path):
    source, x = _sequence((None, 3), lambda layers: layers.TimeDistributed(layers.Dense(4))), _random(32, 6, 3)
    source.save(tmp_path / "a.keras")
    _agrees(source, qtquant.convert(tmp_path / "a.keras", {"data.shapes.x": [6, 3]}, x).model, x, 28)


def test_a_forced_input_type_that_ruins_the_model_is_the_first_thing_to_change(tmp_path):
    sizes = np.float32([0.01, 0.1, 1, 1e5])
    x = np.random.default_rng(0).standard_normal((128, 4), np.float32) * sizes
    normalize = keras.layers.Normalization(mean=0 * sizes, variance=sizes**2)
    keras.Sequential([keras.Input((4,)), normalize, keras.layers.Dense(8)]).save(tmp_path / "a.keras")
    source, recipe = qtquant.load(tmp_path / "a.keras"), qtquant.Recipe.preset("int8")
    recipe = recipe.with_values({"quantize.io_type": "int8"})
    (far,) = [finding for finding in qtquant.convert(source, recipe, x).findings if finding.code == "far_from_source"]
    assert qtquant.convert(source, recipe.with_values(far.remedies[0]), x, evaluation=x).figures.sqnr_db > 25
