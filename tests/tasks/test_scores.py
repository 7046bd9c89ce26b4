"""Our scores beside the reference implementations'."""

import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors

from qtquant.data import load_samples
from qtquant.data.truth import Boxes, Frame, Standing
from qtquant.recipe import Recipe
from qtquant.tasks import Classification, Items, Metric
from qtquant.tasks.anomaly import Anomaly
from qtquant.tasks.detection.boxes import Found, suppressed
from qtquant.tasks.detection.precision import OVERLAPS, Matches, Ranking, match
from qtquant.tasks.embedding import Embedding
from qtquant.tasks.multilabel import MultiLabel
from qtquant.tasks.regression import Regression
from qtquant.tasks.segmentation import Segmentation
from qtquant.tasks.signal import Picture, Waveform
from tests.data.loading import model_taking

COUNT = 60


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def _marks(task, actual, labels=None, expected=None, **settings):
    x = np.zeros((len(actual), 8, 8, 3))
    given = x if labels is None else (x, labels)
    items = Items(load_samples(given, model_taking(1, 8, 8, 3), Recipe(data=settings).data))
    return task.mark([actual], [actual if expected is None else expected], items)


def _check_weights(task, marks, rng):
    """Counting an item twice is the same as having it twice."""
    counts = rng.integers(0, 3, len(marks))
    repeated = [mark for mark, count in zip(marks, counts, strict=True) for _ in range(count)]
    assert task.scorer(marks)(counts[None].astype(float))[0] == pytest.approx(task.score(repeated))


def test_classification(rng):
    labels = rng.integers(9, size=COUNT)
    scores = rng.normal(size=(COUNT, 9)) + 2 * np.eye(9)[labels]
    task = Classification(outputs=(0,), labelled=True, classes=9)
    marks = _marks(task, scores, labels)
    assert task.score(marks) == pytest.approx(100 * metrics.accuracy_score(labels, scores.argmax(1)))
    assert task.other_figures(marks) == pytest.approx(
        {
            Metric.TOP5: 100 * metrics.top_k_accuracy_score(labels, scores, k=5),
            Metric.F1: 100 * metrics.f1_score(labels, scores.argmax(1), average="macro"),
        }
    )
    by_class = 100 * metrics.f1_score(labels, scores.argmax(1), average=None)
    assert task.by_class(marks) == pytest.approx(dict(enumerate(by_class)))
    _check_weights(task, marks, rng)


def test_steps_with_a_negative_label_are_not_scored():
    scores = np.eye(3)[[[0, 1, 2, 0], [1, 1, 0, 0]]]
    task = Classification(outputs=(0,), labelled=True, classes=3, steps=4)
    assert task.score(_marks(task, scores, np.array([[-100, 1, 2, -100], [-100, 1, 2, -100]]))) == 75


def test_a_label_offset_shifts_arrays_of_steps_and_of_masks(rng):
    steps = np.array([[0, 1, -100, 0], [1, 1, 0, -100]])
    task = Classification(outputs=(0,), labelled=True, classes=3, steps=4)
    assert task.score(_marks(task, np.eye(3)[steps.clip(0) + 1], steps, label_offset=1)) == 100
    padded = np.array([[1, 3, 0, 0], [2, 2, 1, 0]])
    assert task.score(_marks(task, np.eye(3)[(padded - 1).clip(0)], padded, label_offset=-1)) == 100
    masks = rng.choice([0, 1, 255], (4, 8, 8))
    task = Segmentation(outputs=(0,), labelled=True, classes=3)
    assert task.score(_marks(task, np.eye(257, 3)[masks + 1], masks, label_offset=1)) == 100


def test_several_labels(rng):
    labels = rng.integers(2, size=(COUNT, 4))
    scores = (labels + rng.normal(0, 0.4, labels.shape)).clip(0, 1)
    task = MultiLabel(outputs=(0,), labelled=True, cut=0.5)
    marks = _marks(task, scores, labels)
    assert task.score(marks) == pytest.approx(100 * metrics.f1_score(labels, scores > 0.5, average="macro"))
    _check_weights(task, marks, rng)


def test_segmentation_leaves_out_void_pixels(rng):
    masks = rng.choice([0, 1, 2, 255], (COUNT, 8, 8))
    scores = rng.normal(size=(COUNT, 8, 8, 3)) + np.eye(256, 3)[masks]
    task = Segmentation(outputs=(0,), labelled=True, classes=3)
    marks, known = _marks(task, scores, masks), masks != 255
    by_class = 100 * metrics.jaccard_score(masks[known], scores.argmax(3)[known], average=None)
    assert task.score(marks) == pytest.approx(by_class.mean())
    assert task.by_class(marks) == pytest.approx(dict(enumerate(by_class)))
    _check_weights(task, marks, rng)


def test_a_coarse_map_is_stretched_over_its_mask():
    scores = np.array([[[1.0], [0.0]], [[0.0], [0.0]]])[None]
    masks = np.kron(scores[..., 0], np.ones((4, 4))) * 255
    task = Segmentation(outputs=(0,), labelled=True, classes=2, cut=0.5)
    assert task.score(_marks(task, scores, masks)) == 100


def test_regression(rng):
    truth = rng.normal(size=(COUNT, 3)) * (1, 100, 0.01) + (0, 1e4, 0)
    estimates = truth + rng.normal(size=truth.shape) * (0.5, 20, 0.01)
    task = Regression(outputs=(0,), labelled=True)
    marks = _marks(task, estimates, truth)
    assert task.score(marks) == pytest.approx(100 * metrics.r2_score(truth, estimates))
    assert task.other_figures(marks)[Metric.MAE] == pytest.approx(metrics.mean_absolute_error(truth, estimates))
    _check_weights(task, marks, rng)


def test_auc_with_ties(rng):
    labels = rng.integers(2, size=COUNT)
    scores = np.rint(2 * (labels + rng.normal(size=COUNT)))[:, None]
    task = Anomaly(outputs=(0,), labelled=True, reconstructs=None, normal_classes=(0,), threshold=1.5)
    marks = _marks(task, scores, labels, expected=scores - 1)
    assert task.score(marks) == pytest.approx(100 * metrics.roc_auc_score(labels, scores))
    assert task.other_figures(marks)[Metric.FLIPS] == pytest.approx(100 * np.mean(scores == 2))
    _check_weights(task, marks, rng)


def test_neighbours_and_cosine(rng):
    expected = rng.normal(size=(COUNT, 16))
    actual = 3 * (expected + 0.4 * rng.normal(size=expected.shape))
    task = Embedding(outputs=(0,), width=16)
    marks = _marks(task, actual, expected=expected)
    ours, theirs = (NearestNeighbors(metric="cosine").fit(side).kneighbors()[1] for side in (actual, expected))
    kept = [len(set(these) & set(those)) / 5 for these, those in zip(ours, theirs, strict=True)]
    assert task.score(marks) == pytest.approx(100 * np.mean(kept))
    cosines = 1 - metrics.pairwise.paired_cosine_distances(actual, expected)
    assert task.other_figures(marks)[Metric.COSINE] == pytest.approx(cosines.mean())


def test_psnr_and_ssim(rng):
    expected = rng.uniform(0, 255, (5, 16, 16, 3))
    actual = expected + rng.normal(0, 20, expected.shape)
    task = Picture(outputs=(0,), peak=255)
    marks = _marks(task, actual, expected=expected)
    assert task.score(marks) == pytest.approx(peak_signal_noise_ratio(expected, actual, data_range=255))
    ssim = [structural_similarity(*pair, data_range=255, channel_axis=2) for pair in zip(expected, actual, strict=True)]
    assert task.other_figures(marks)[Metric.SSIM] == pytest.approx(np.mean(ssim))


def test_si_snr_ignores_gain_and_silence():
    steps = np.arange(400) * np.pi / 50
    expected = np.array([np.sin(steps), 0 * steps])
    # The cosine is orthogonal to the sine, and a tenth of its size.
    actual = np.array([5 * (np.sin(steps) + 0.1 * np.cos(steps)) + 2, np.cos(steps)])
    task = Waveform(outputs=(0,))
    assert task.score(_marks(task, actual, expected=expected)) == pytest.approx(20)
    assert task.score(_marks(task, 0 * actual, expected=expected)) < 0


def _random_picture(rng):
    start = rng.uniform(0, 0.6, (rng.integers(6), 2))
    corners = np.hstack([start, start + rng.uniform(0.1, 0.4, start.shape)])
    standings = rng.choice([Standing.REQUIRED, Standing.CROWD], len(start), p=(0.85, 0.15))
    truth = Boxes(rng.integers(3, size=len(start)), corners, standings)
    near = np.tile(corners, (3, 1)) + rng.normal(0, 0.025, (3 * len(start), 4))
    classes = np.where(rng.random(len(near)) < 0.8, np.tile(truth.classes, 3), rng.integers(4, size=len(near)))
    return Found(near, classes, np.sort(rng.random(len(near)))[::-1]), truth


def _by_pycocotools(pictures):
    def entries(side):
        for image, picture in enumerate(pictures):
            for place, (label, corners) in enumerate(zip(picture[side].classes, picture[side].corners, strict=True)):
                size = 100 * (corners[2:] - corners[:2])
                yield (
                    picture[side],
                    place,
                    {"image_id": image, "category_id": int(label), "bbox": [*100 * corners[:2], *size]},
                )

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": [
            entry | {"id": number, "area": 1, "iscrowd": int(boxes.standings[place] == Standing.CROWD)}
            for number, (boxes, place, entry) in enumerate(entries(1), 1)
        ],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        found = truth.loadRes([entry | {"score": boxes.scores[place]} for boxes, place, entry in entries(0)])
        evaluation = COCOeval(truth, found, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[:2]


@pytest.mark.parametrize("seed", range(3))
def test_average_precision(seed):
    rng = np.random.default_rng(seed)
    pictures = [_random_picture(rng) for _ in range(30)]
    matches = [match(*picture) for picture in pictures]
    table = np.array([Ranking(matches).precisions(np.ones((1, 30)), at)[0] for at in range(len(OVERLAPS))])
    assert (table.mean(), table[0].mean()) == pytest.approx(tuple(_by_pycocotools(pictures)))
    counts = rng.integers(0, 3, 30)
    repeated = [one for one, count in zip(matches, counts, strict=True) for _ in range(count)]
    weighted = Ranking(matches).precisions(counts[None].astype(float))
    assert weighted == pytest.approx(Ranking(repeated).precisions(np.ones((1, len(repeated)))))


def test_suppression_keeps_the_best_of_each_class_within_the_picture():
    corners = np.array([[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.42], [0, 0, 0.4, 0.4], [0.5, 0.3, 0.9, 0.9], [0, 0, 1, 1]])
    found = Found(corners, np.array([0, 0, 1, 0, 0]), np.array([0.8, 0.9, 0.5, 0.4, 0.0005]))
    kept = suppressed(found, Frame(bottom=0.5))
    assert kept.scores.tolist() == [0.9, 0.5, 0.4]
    assert kept.corners[2].tolist() == [0.5, 0.3, 0.9, 0.5]


def test_boxes_with_equal_scores_give_the_same_map_in_any_order():
    right, wrong = (
        Matches(np.zeros(1, int), np.ones(1), np.full((1, len(OVERLAPS)), is_right), np.zeros(is_right, int))
        for is_right in (1, 0)
    )
    for pictures in ([right, wrong, wrong, wrong], [wrong, wrong, wrong, right]):
        assert Ranking(pictures).precisions(np.ones((1, 4))).item() == pytest.approx(25)
