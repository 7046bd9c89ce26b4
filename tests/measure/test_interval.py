"""The interval covers the truth about 95 times in 100."""

import numpy as np
import pytest

from qtquant.measure.interval import Interval, paired_spread
from qtquant.tasks import Classification
from qtquant.tasks.anomaly import Anomaly
from qtquant.tasks.anomaly import _Mark as AnomalyMark
from qtquant.tasks.classification import _Mark as ClassMark
from qtquant.tasks.detection import Detection
from qtquant.tasks.detection.precision import Matches
from qtquant.tasks.regression import Regression
from qtquant.tasks.segmentation import Segmentation

ROUNDS = 200


def _classified(rng, count):
    right = rng.random(count) < 0.8
    changed = rng.random(count) < np.where(right, 0.07, 0.15)
    return [[ClassMark(np.array([int(one)]), np.array([1]), True) for one in side] for side in (right, right ^ changed)]


def _estimated(rng, count):
    truth = rng.normal(size=(count, 1))
    estimates = truth + 0.3 * rng.normal(size=truth.shape)
    return [list(np.stack([side, truth], 1)) for side in (estimates, estimates + 0.15 * rng.normal(size=truth.shape))]


def _alarms(rng, count):
    anomalous = rng.random(count) < 0.4
    scores = rng.normal(size=count) + 1.5 * anomalous
    sides = scores, scores + 0.5 * rng.normal(size=count)
    return [[AnomalyMark(*values) for values in zip(side, scores, anomalous, strict=True)] for side in sides]


def _segmented(rng, count):
    true = rng.integers(100, 900, (count, 2))
    shares = rng.uniform(0.6, 1, (count, 2))
    sides = []
    for share in (shares, shares * rng.uniform(0.8, 1, (count, 1))):
        right = (share * true).astype(int)
        sides.append(list(np.stack([right, right + (true - right)[:, ::-1], true], 1)))
    return sides


def _detected(rng, count):
    sides = [], []
    for _ in range(count):
        objects = rng.integers(3, size=rng.integers(1, 5))
        classes, is_right = np.tile(objects, 2), np.repeat([True, False], len(objects))
        scores = rng.normal(size=len(classes)) + 1.5 * is_right
        for side, noise in zip(sides, (0, 0.6), strict=True):
            side.append(Matches(classes, scores + noise * rng.normal(size=len(scores)), is_right[:, None] * 1, objects))
    return sides


CASES = {
    "top1": (Classification(outputs=(0,), classes=2), _classified, 200),
    "r2": (Regression(outputs=(0,)), _estimated, 100),
    "auc": (Anomaly(outputs=(0,), labelled=True, reconstructs=None, normal_classes=(), threshold=0), _alarms, 150),
    "miou": (Segmentation(outputs=(0,), classes=2), _segmented, 32),
    "map50": (Detection(outputs=(0,), head=None), _detected, 60),
}


def _loss_and_interval(task, original, result):
    spread = paired_spread(task.scorer(result), task.scorer(original), len(result))
    return task.score(original) - task.score(result), Interval(len(result), spread, task.grain(result))


@pytest.mark.parametrize("name", CASES)
def test_the_interval_covers_the_true_loss(name):
    (task, simulate, count), rng = CASES[name], np.random.default_rng(0)
    original, result = simulate(rng, 30_000)
    true_loss, covered = task.score(original) - task.score(result), 0
    for _ in range(ROUNDS):
        loss, interval = _loss_and_interval(task, *simulate(rng, count))
        covered += abs(loss - true_loss) <= interval.margin
    # Three standard errors of a share of 0.95 in this many rounds are 0.046.
    assert 0.905 <= covered / ROUNDS <= 0.995


def test_a_few_samples_that_all_agree_leave_a_wide_margin():
    task, marks = CASES["top1"][0], _classified(np.random.default_rng(0), 20)[0]
    loss, interval = _loss_and_interval(task, marks, marks)
    # The rule of three: what did not happen in n tries may still happen 3 times in n.
    assert (loss, interval.margin) == (0, pytest.approx(300 / 20, rel=0.05))


def test_the_samples_that_are_asked_for_give_the_margin():
    task, rng = CASES["top1"][0], np.random.default_rng(0)
    _, interval = _loss_and_interval(task, *_classified(rng, 500))
    _, larger = _loss_and_interval(task, *_classified(rng, interval.samples_for(1.0)))
    assert larger.margin == pytest.approx(1.0, rel=0.2)
    assert interval.samples_for(1e-9) is None
