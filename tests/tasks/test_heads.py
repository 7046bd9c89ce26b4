"""Each head is recognized from its outputs alone, and gives back the boxes that were encoded in them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logit

from qtquant.graph import Op
from qtquant.recipe.task import TaskSettings
from qtquant.tasks import Items
from qtquant.tasks.base import Confidence
from qtquant.tasks.detection import Detection
from qtquant.tasks.evidence import Evidence, Output
from tests.nets import samples_of

HEIGHT, WIDTH, CLASSES = 96, 128, 3
SIZE = np.array([WIDTH, HEIGHT])
# Class, centre and size, in pixels.
OBJECTS = [(0, np.array([28.0, 36.0]), np.array([24.0, 40.0])), (2, np.array([92.0, 60.0]), np.array([40.0, 24.0]))]
LOW, HIGH = 0.0005, 0.9
YOLOV5_ANCHORS = np.array([[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]])


def _grid(strides=(8, 16, 32), repeats=1):
    """Each cell with a box at its own centre and low scores, but for the two that hold the objects."""
    rows = [
        (column, row, stride)
        for stride in strides
        for _ in range(repeats)
        for row in range(HEIGHT // stride)
        for column in range(WIDTH // stride)
    ]
    places, stride = np.hsplit(np.array(rows, float), [2])
    jitter = np.random.default_rng(0).uniform(0.8, 1.2, places.shape)
    grid = SimpleNamespace(places=places, stride=stride, centres=(places + 0.5) * stride, sizes=stride * jitter)
    grid.scores = np.full((len(rows), CLASSES), LOW)
    for label, centre, size in OBJECTS:
        at = np.flatnonzero((places == centre // strides[0]).all(1))[0]
        grid.centres[at], grid.sizes[at], grid.scores[at, label] = centre, size, HIGH
    grid.objectness = grid.scores.max(1, keepdims=True)
    grid.corners = np.hstack([grid.centres - grid.sizes / 2, grid.centres + grid.sizes / 2])
    return grid


def _levels(rows):
    return np.split(rows, np.cumsum([HEIGHT * WIDTH // stride**2 for stride in (8, 16)]))


def _side_logits(grid, bins, centre):
    reach = np.abs(grid.corners / grid.stride - np.tile(grid.places + centre, 2))
    return np.log(np.maximum(1 - np.abs(reach[..., None] - np.arange(bins)), 1e-9)).reshape(len(reach), -1)


def yolov5():
    grid = _grid(repeats=3)
    return "yolov5", [np.hstack([grid.centres, grid.sizes, grid.objectness, grid.scores])]


def yolov5_in_fractions():
    return "yolov5", [yolov5()[1][0] / [*SIZE, *SIZE, 1, 1, 1, 1]]


def yolov5_maps():
    grid = _grid(repeats=3)
    counts = [HEIGHT * WIDTH // stride**2 for stride in (8, 16, 32)]
    anchors = YOLOV5_ANCHORS.reshape(9, 2).repeat(np.repeat(counts, 3), 0)
    offsets = (grid.centres / grid.stride - grid.places + 0.5) / 2
    rows = logit(np.hstack([offsets, np.sqrt(grid.sizes / anchors) / 2, grid.objectness, grid.scores]))
    levels = zip(np.split(rows, 3 * np.cumsum(counts[:2])), (8, 16, 32), strict=True)
    return "yolov5", [level.reshape(3, HEIGHT // stride, WIDTH // stride, -1) for level, stride in levels]


def yolov8():
    grid = _grid()
    return "yolov8", [np.hstack([grid.centres, grid.sizes, grid.scores]).T]


def yolov8_by_rows():
    return "yolov8", [yolov8()[1][0].T]


def yolov8_with_keypoints():
    grid = _grid()
    return "yolov8", [np.hstack([grid.centres, grid.sizes, grid.scores, grid.centres, grid.centres]).T]


def yolov8_levels():
    grid = _grid()
    return "yolov8", [*_levels(_side_logits(grid, 16, 0.5)), *_levels(logit(grid.scores))]


def yolox():
    grid = _grid()
    raw = grid.centres / grid.stride - grid.places, np.log(grid.sizes / grid.stride)
    return "yolox", [np.hstack([*raw, grid.objectness, grid.scores])]


def yolox_decoded():
    grid = _grid()
    return "yolov5", [np.hstack([grid.centres, grid.sizes, grid.objectness, grid.scores])]


def nanodet():
    grid = _grid()
    return "nanodet", [*_levels(grid.scores), *_levels(_side_logits(grid, 8, 0.5))]


def nanodet_plus():
    grid = _grid()
    return "nanodet", [np.hstack([grid.scores, _side_logits(grid, 8, 0)])]


def fastestdet():
    grid = _grid(strides=(16,))
    offsets = np.arctanh(grid.centres / grid.stride - grid.places)
    classes = grid.scores / grid.scores.sum(1, keepdims=True)
    rows = np.hstack([grid.objectness, offsets, logit(grid.sizes / SIZE), classes])
    return "fastestdet", [rows.reshape(HEIGHT // 16, WIDTH // 16, -1)]


def ssd_with_a_background():
    grid = _grid()
    scores = np.hstack([1 - grid.scores.sum(1, keepdims=True), grid.scores])
    return "ssd", [scores, grid.corners / np.tile(SIZE, 2)]


def _best_ten():
    grid = _grid()
    best = np.argsort(-grid.objectness.ravel())[:10]
    return grid.corners[best], grid.objectness[best, 0], grid.scores[best].argmax(1)


def ssd_after_suppression():
    corners, scores, classes = _best_ten()
    return "ssd", [(corners / np.tile(SIZE, 2))[:, [1, 0, 3, 2]], classes, scores, np.array(2)]


def finished_rows():
    return "boxes", [np.column_stack(_best_ten())]


HEADS = [
    *(yolov5, yolov5_in_fractions, yolov5_maps, yolov8, yolov8_by_rows, yolov8_with_keypoints, yolov8_levels),
    *(yolox, yolox_decoded, nanodet, nanodet_plus, fastestdet),
    *(ssd_with_a_background, ssd_after_suppression, finished_rows),
]


def guesses_for(outputs, head="auto"):
    items = Items(samples_of({"x": np.zeros((1, 1, HEIGHT, WIDTH, 3), np.float32)}))
    node = SimpleNamespace(op=Op.CONCATENATION)
    found = [Output(index, values, node, is_state=False) for index, values in enumerate(outputs)]
    return list(Detection.recognize(Evidence(None, found, items, items, TaskSettings(head=head)))), items


@pytest.mark.parametrize("head", HEADS)
def test_a_head_is_recognized_and_decoded(head):
    name, outputs = head()
    outputs = [np.asarray(values, np.float32)[None] for values in outputs]
    for chosen in ("auto", name):
        ((task, confidence),), items = guesses_for(outputs, chosen)
        assert (task.head.names[0], confidence >= Confidence.LIKELY) == (name, True)
        (found,) = task.detect(outputs, items)
        found = found.take(np.flatnonzero(found.scores > 0.5))
        found = found.take(found.classes.argsort())
        assert found.classes.tolist() == [label for label, _, _ in OBJECTS]
        expected = [[*(centre - size / 2), *(centre + size / 2)] for _, centre, size in OBJECTS]
        np.testing.assert_allclose(found.corners * np.tile(SIZE, 2), expected, atol=0.01)


def test_offsets_from_unknown_anchors_are_not_taken_for_boxes():
    rng = np.random.default_rng(0)
    guesses, _ = guesses_for([rng.normal(size=(1, 1917, 4)), rng.uniform(size=(1, 1917, CLASSES))])
    assert not [guess for guess in guesses if 0 in guess.task.outputs or guess.confidence > Confidence.POSSIBLE]
