"""The rules of the grades, and that each cause's remedy helps."""

from dataclasses import replace

import numpy as np
import pytest

import qtquant
from qtquant.errors import RecipeError
from qtquant.graph import DType
from qtquant.measure.interval import Interval
from qtquant.measure.task_score import Grade, Levels, TaskScore
from qtquant.measure.verdict import score_text
from qtquant.tasks import Metric, TaskKind
from tests import trained
from tests.nets import Net, random_batch, small_cnn
from tests.trained import RUINOUS


def _score(original, result, spread, samples=1000):
    interval, levels = Interval(samples, spread, 0), Levels.within(1, original)
    return TaskScore(TaskKind.DETECTION, Metric.MAP50, (), True, original, result, interval, levels, {}, ())


@pytest.mark.parametrize(
    ("loss", "margin", "grade"),
    [
        (1.0, 1.9, Grade.GOOD),
        (-2.0, 4.9, Grade.GOOD),
        (1.0, 2.1, Grade.DOUBTFUL),
        (1.1, 0.2, Grade.DOUBTFUL),
        (6.0, 5.1, Grade.DOUBTFUL),
        (1.3, 0.2, Grade.BAD),
    ],
)
def test_the_grade_follows_from_the_loss_and_its_margin(loss, margin, grade):
    assert _score(50, 50 - loss, margin / 1.962).grade is grade


def test_the_score_reads_as_one_clause():
    assert score_text(_score(49.9, 49.1, 0.815)) == "mAP50 49.1, against 49.9 (−0.8 ± 1.6)"


@pytest.mark.parametrize(("result", "settled"), [(49.5, Grade.GOOD), (47.0, Grade.BAD)])
def test_the_samples_that_are_asked_for_would_settle_it(result, settled):
    score = _score(50, result, spread=3, samples=100)
    assert score.grade is Grade.DOUBTFUL

    def with_more(more):
        return replace(score, interval=Interval(100 + more, 3 * np.sqrt(100 / (100 + more)), 0)).grade

    assert with_more(score.samples_to_settle) is settled
    assert with_more(int(0.9 * score.samples_to_settle)) is Grade.DOUBTFUL


def test_a_few_samples_that_all_agree_settle_nothing():
    case = trained.classifier()
    result = qtquant.convert(case.model, "float16", evaluation=tuple(part[:20] for part in case.evaluation))
    assert (result.figures.agreement, result.verdict.grade, result.verdict.cause) == (100, "doubtful", "unsettled")
    assert "20 samples cannot rule out a larger loss; about " in result.verdict.text


def test_without_samples_it_is_unmeasured():
    result = qtquant.convert(small_cnn(), "dynamic")
    assert (result.verdict.grade, result.figures.task) == ("unmeasured", None)


def test_samples_that_calibrated_a_file_never_make_it_good_and_a_holdout_does():
    case = trained.classifier()
    samples = case.evaluation
    for evaluation in (None, samples, tuple(part[::-1] for part in samples)):
        verdict = qtquant.convert(case.model, "int8", samples, evaluation=evaluation).verdict
        assert verdict.grade == "doubtful"
        assert verdict.cause == "measured_on_calibration"
    (remedy,) = qtquant.convert(case.model, "int8", samples).verdict.remedies
    held_out = qtquant.convert(case.model, remedy, samples)
    assert (held_out.verdict.grade, held_out.figures.samples) == ("good", 200)


def test_held_out_samples_do_not_steer_the_conversion():
    case, recipe = trained.regression(), {"data.holdout": 0.25}
    first = qtquant.convert(case.model, recipe, case.calibration[0])
    steering = 0
    for place in range(16):
        changed = case.calibration[0].copy()
        changed[place] = 9
        steering += qtquant.convert(case.model, recipe, changed).content != first.content
    assert 6 < steering < 16


def test_a_ruined_file_is_caught_on_a_few_calibration_samples():
    case = trained.regression()
    sound, ruined = (qtquant.convert(case.model, values, case.calibration) for values in ({}, RUINOUS))
    assert (sound.verdict.grade, sound.figures.samples) == ("doubtful", 16)
    # The first few left it open.
    assert (ruined.verdict.grade, ruined.figures.samples) == ("bad", 128)


def test_several_outputs_count_by_their_worst():
    net = Net()
    x = net.input(1, 16)
    model = net.model(
        net.op("SOFTMAX", net.dense(x, 4, name="sound"), beta=1.0),
        net.op("SOFTMAX", net.dense(x, 10, name="harmed"), beta=1.0, name="second"),
    )
    recipe = {"layers": [{"match": "harmed", "weight_bits": 2}]}
    result = qtquant.convert(model, recipe, random_batch(model, 64), evaluation=random_batch(model, 400, seed=2))
    first, second = result.figures.tasks
    assert first.result > 95 > second.result == result.figures.task.result
    assert result.figures.worst_sqnr_db == min(result.figures.output_sqnr_db) < result.figures.sqnr_db
    assert result.verdict.grade == "bad"
    assert "at 'second'" in result.verdict.text


def test_a_file_that_the_target_cannot_run_is_bad_without_any_samples():
    net = Net()
    model = net.model(net.op("TOPK_V2", net.input(1, 8), 2, dtypes=(DType.FLOAT32, DType.INT32), name="best")[0])
    verdict = qtquant.convert(model, qtquant.Recipe.preset("float").with_values({"target": "micro"})).verdict
    assert (verdict.grade, verdict.cause, verdict.remedies) == ("bad", "cannot_run", ({"target": "litert"},))
    assert "'best'" in verdict.text


def test_signal_to_noise_is_not_good_enough_for_outputs_of_unknown_meaning():
    net = Net()
    model = net.model(net.op("RESHAPE", net.dense(net.input(1, 16), 2 * 3 * 5 * 7), [1, 2, 3, 5, 7]))
    samples = {"evaluation": random_batch(model, 200)}
    verdict = qtquant.convert(model, "float16", **samples).verdict
    assert (verdict.grade, verdict.cause) == ("doubtful", "unknown_task")
    recipe = qtquant.Recipe.preset("float16").with_values(verdict.remedies[0])
    assert qtquant.convert(model, recipe, **samples).verdict.grade == "good"


def test_a_guess_at_the_task_is_said_and_can_be_corrected():
    case = trained.regression()
    guessed = qtquant.convert(case.model, "float16", evaluation=case.evaluation[0])
    (question,) = [finding for finding in guessed.findings if finding.code == "unsure_task"]
    assert guessed.verdict.text.startswith("Good, if it is ")
    assert {"task.kind": "regression"} in question.remedies
    told = qtquant.convert(case.model, {"task.kind": "regression"}, case.calibration[0], evaluation=case.evaluation[0])
    assert told.verdict.text.startswith("Good: R² ")
    with pytest.raises(RecipeError, match=r"task\.kind: no output has the form .* a detector"):
        qtquant.convert(case.model, {"task.kind": "detection"}, case.calibration)


def test_the_tolerance_moves_the_grade():
    case = trained.regression()
    grades = [
        qtquant.convert(
            case.model,
            {"quantize.weight_bits": 3, "task.tolerance": tolerance},
            case.calibration,
            evaluation=case.evaluation,
        )
        for tolerance in (0.01, 30)
    ]
    assert [result.verdict.grade for result in grades] == ["bad", "good"]


UNSPARING = {"compress.spare_sensitive_layers": False}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (RUINOUS, "the weights have 2 bits and rounding is not compensated"),
        (RUINOUS | {"quantize.weight_bits": 4, "quantize.per_channel": False}, "each layer's weights share one scale"),
        (UNSPARING | {"compress.sparsity": 0.9}, "90% of the weights are pruned"),
        (UNSPARING | {"compress.clusters": 2}, "the weights are in 2 clusters"),
        ({"layers": [{"match": "dense*", "weight_bits": 2}]}, "layer rules narrow some weights"),
        ({"quantize.calibrate_mode": "global_scale", "quantize.global_scale": 0.5}, "one fixed range"),
        (
            {"quantize.calibrate_mode": "percentile", "quantize.percentile": 70, "quantize.mend": False},
            "choose the ranges by least error",
        ),
    ],
)
def test_each_cause_is_named_and_its_remedy_wins_back_most_of_the_loss(values, cause):
    case = trained.regression()
    harmed = qtquant.convert(case.model, values, case.calibration, evaluation=case.evaluation)
    assert harmed.verdict.grade == "bad"
    assert cause in harmed.verdict.text
    mended = qtquant.convert(
        case.model, values | harmed.verdict.remedies[0], case.calibration, evaluation=case.evaluation
    )
    before, after = (result.figures.task.original - result.figures.task.result for result in (harmed, mended))
    assert after < before / 2


def test_a_model_that_8_bits_harm_is_sent_to_wider_activations():
    net = Net()
    # The answer is a small difference between large inputs.
    model = net.model(net.dense(net.input(1, 2), 1, weights=np.float32([[1, -1]])))
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(400, 1)) + 0.01 * rng.normal(size=(400, 2))).astype("f4")
    values = {"quantize.mend_slowdown": 1}
    harmed = qtquant.convert(model, values, x[:200], evaluation=x[200:])
    assert harmed.verdict.grade == "bad"
    mended = qtquant.convert(model, values | harmed.verdict.remedies[0], x[:200], evaluation=x[200:])
    assert mended.verdict.grade == "good"
