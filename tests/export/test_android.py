"""Files for Android. Under `make test-android`, MediaPipe itself runs them."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from qtquant.errors import RecipeError
from qtquant.findings import Code, Severity
from qtquant.formats.tflite import metadata
from qtquant.graph import DType
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from qtquant.session.packaging import package
from tests.export.cases import CLASSES, SIDE, colour_classifier, exported, save_class_folders
from tests.nets import Net, random_batch, save

# A Python of its own, since it brings OpenCV and with that another Qt.
MEDIAPIPE_PYTHON = os.environ.get("MEDIAPIPE_PYTHON")
needs_mediapipe = pytest.mark.skipif(not MEDIAPIPE_PYTHON, reason="make test-android installs mediapipe")
_CALL = """
import json, sys
import mediapipe as mp
from mediapipe.tasks.python import vision
kind, model, *images = sys.argv[1:]
task = getattr(vision, kind).create_from_model_path(model)
answers = []
for image in map(mp.Image.create_from_file, images):
    if kind == "ImageClassifier":
        best = task.classify(image).classifications[0].categories[0]
        answers.append([best.category_name, best.score])
    elif kind == "ImageSegmenter":
        shares = [float(mask.numpy_view().mean()) for mask in task.segment(image).confidence_masks]
        answers.append([task.labels[shares.index(max(shares))], max(shares)])
    else:
        best = max(task.detect(image).detections, key=lambda one: one.categories[0].score)
        box = best.bounding_box
        answers.append([best.categories[0].category_name, [box.origin_x, box.origin_y, box.width, box.height]])
task.close()
print(json.dumps(answers))
"""


def _on_mediapipe(kind, model, images):
    done = subprocess.run(
        [MEDIAPIPE_PYTHON, "-c", _CALL, kind, model, *images], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _for_android(model, tmp_path, values):
    images = save_class_folders(tmp_path / "images")
    paths = [tmp_path / "model.tflite", tmp_path / "call.kt"]
    _, run, _ = exported(model, tmp_path / "images", paths, {"target": "android"} | values)
    return run, images


def _finding(run, code):
    return next((finding for finding in run.findings if finding.code is code), None)


def _segmenter():
    net = Net()
    weights = np.eye(3)[::-1].reshape(3, 1, 1, 3) * 8
    return net.model(net.op("SOFTMAX", net.conv(net.input(1, SIDE, SIDE, 3), 3, weights=weights), beta=1.0))


def _post_processed():
    """A box for each colour, as top, left, bottom and right, with the outputs in TensorFlow 2's order."""
    net = Net()
    means = net.op("MEAN", net.input(1, SIDE, SIDE, 3), [1, 2], keep_dims=False)
    scores = net.op("SOFTMAX", net.dense(means, 3, weights=np.eye(3)[::-1] * 8), beta=1.0)
    zero = net.op("FLOOR", net.op("MUL", net.op("SLICE", scores, [0, 0], [1, 1]), 0.5))
    boxes = net.op("ADD", zero, np.array([[[0.25, 0.5, 0.5, 1.0], [0, 0, 0.5, 0.25], [0.5, 0.25, 1, 0.5]]]))
    count, classes = net.op("ADD", net.op("RESHAPE", zero, [1]), 3.0), net.op("ADD", zero, [[0.0, 1, 2]])
    return net.model(scores, boxes, count, classes)


def test_a_classifier_has_float_ends_its_normalization_and_its_labels(tmp_path):
    run, _ = _for_android(colour_classifier(2), tmp_path, {"data.preprocessing": "symmetric"})
    model = run.file.model
    assert {model.main.tensors[name].dtype for name in (*model.main.inputs, *model.main.outputs)} == {DType.FLOAT32}
    assert metadata.normalization(model, 0) == ((127.5,), (127.5,))
    assert tuple(metadata.class_names(model).values()) == CLASSES
    assert "ImageClassifier" in (tmp_path / "call.kt").read_text("utf-8")
    with pytest.raises(RecipeError, match="android takes only float32 or uint8"):
        Recipe(target="android", quantize={"io_type": "int8"})


def test_packaging_a_file_that_normalizes_itself_does_not_normalize_twice(tmp_path):
    values = {"data.preprocessing": "imagenet"}
    _for_android(colour_classifier(4), tmp_path, values)
    recipe, call = Recipe().with_values(values), tmp_path / "call.py"
    package(tmp_path / "model.tflite", tmp_path / "copy.tflite", recipe, snippet_path=call).files.write()
    assert "127.5" in call.read_text("utf-8")
    assert "123.6" not in call.read_text("utf-8")


def test_the_snippet_for_a_described_file_of_open_sizes_says_what_it_takes_them_for(tmp_path):
    values = {"data.preprocessing": "unit"}
    model = _for_android(colour_classifier(), tmp_path, values)[0].file.model
    graph, (name,) = model.main, model.main.inputs
    tensors = {**graph.tensors, name: replace(graph.tensors[name], shape=(1, 1, 1, 3), open_shape=(1, -1, -1, 3))}
    path = save(model.with_graph(0, replace(graph, tensors=tensors)), tmp_path / "open.tflite")
    recipe, call = Recipe().with_values(values), tmp_path / "call.kt"
    package(path, tmp_path / "copy.tflite", recipe, snippet_path=call).files.write()
    assert "has open sizes" in call.read_text("utf-8")


@needs_mediapipe
@pytest.mark.parametrize(
    "values",
    [
        {"data.preprocessing": "imagenet"},
        {"data.std": 255, "data.bgr": True},
        {"data.preprocessing": "unit", "quantize.io_type": "uint8"},
    ],
)
def test_mediapipe_classifies(tmp_path, values):
    run, images = _for_android(colour_classifier(bgr="data.bgr" in values), tmp_path, values)
    assert not _finding(run, Code.NOT_FOR_MEDIAPIPE)
    names, scores = zip(*_on_mediapipe("ImageClassifier", tmp_path / "model.tflite", images), strict=True)
    assert names == CLASSES
    assert min(scores) > 0.8


@needs_mediapipe
def test_mediapipe_segments(tmp_path):
    _, images = _for_android(_segmenter(), tmp_path, {"data.preprocessing": "unit", "task.kind": "segmentation"})
    assert tuple(name for name, _ in _on_mediapipe("ImageSegmenter", tmp_path / "model.tflite", images)) == CLASSES


@needs_mediapipe
def test_mediapipe_detects(tmp_path):
    values = {"data.preprocessing": "unit", "task.head": "ssd", "quantize.mode": "float16"}
    _, images = _for_android(_post_processed(), tmp_path, values)
    names, boxes = zip(*_on_mediapipe("ObjectDetector", tmp_path / "model.tflite", images), strict=True)
    assert (names, boxes) == (CLASSES, ([8, 4, 8, 4], [0, 0, 4, 8], [4, 8, 4, 8]))


@pytest.mark.parametrize(
    ("values", "reason", "severity"),
    [
        ({"data.preprocessing": "unit", "task.kind": "regression"}, "not known to be a classifier", Severity.NOTE),
        ({"data.preprocessing": "imagenet", "quantize.io_type": "uint8"}, "straight into", Severity.WARNING),
    ],
)
def test_what_mediapipe_would_feed_wrongly_is_said_and_the_snippet_calls_litert(tmp_path, values, reason, severity):
    run, _ = _for_android(colour_classifier(), tmp_path, values)
    finding = _finding(run, Code.NOT_FOR_MEDIAPIPE)
    assert (reason in finding.text, finding.severity) == (True, severity)
    assert 'listOf("blau \\$x"' in (tmp_path / "call.kt").read_text("utf-8")


@pytest.mark.parametrize("preprocessing", ["imagenet", "caffe"])
def test_a_file_that_normalizes_its_channels_itself_is_measured_against_its_source(tmp_path, preprocessing):
    save_class_folders(tmp_path / "images")
    model = colour_classifier(255 if preprocessing == "caffe" else 4, bgr=preprocessing == "caffe")
    recipe = Recipe(target="android", data={"preprocessing": preprocessing})
    run = Session(Source(model), recipe, {Role.CALIBRATION: tmp_path / "images"}).convert(Detail.LAYERS)
    assert metadata.normalization(run.file.model, 0) == ((127.5,), (127.5,))
    assert _finding(run, Code.PIXEL_INPUT)
    assert min(run.measurement.sqnr_db, *(layer.accumulated_sqnr_db or 99 for layer in run.layers)) > 30


def test_arrays_that_are_normalized_already_get_no_made_up_normalization(tmp_path):
    model = colour_classifier()
    _, run, _ = exported(model, random_batch(model), [], {"target": "android"})
    assert metadata.normalization(run.file.model, 0) is None
    assert "mean and std of its pixels are not known" in _finding(run, Code.NOT_FOR_MEDIAPIPE).text
