"""The rules of the grades, and that each cause's remedy helps."""

from dataclasses import replace

import numpy as np
import pytest

import qtquant
from qtquant.errors import RecipeError
from qtquant.graph import DType
from qtquant.importers import Source
from qtquant.measure.causes import explain_loss
from qtquant.measure.interval import Interval
from qtquant.measure.task_score import Grade, Levels, TaskScore
from qtquant.measure.verdict import score_text
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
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


def test_the_remedy_drops_only_the_rules_that_narrow():
    protective = {"match": "stem", "weight_bits": 8}
    recipe = Recipe(layers=[{"match": "head", "clusters": 8}, protective])
    assert explain_loss(recipe, []).remedies[0].values == {"layers": [protective]}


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


def test_calibration_samples_of_too_narrow_a_range_are_named_as_the_cause():
    case = trained.regression()
    narrow = qtquant.convert(case.model, "int8", 0.15 * case.calibration[0], evaluation=case.evaluation)
    assert narrow.verdict.grade == "bad"
    assert "clips values that the calibration samples never reached" in narrow.verdict.text


def test_a_second_output_of_unknown_meaning_must_keep_its_gain():
    def model(gain):
        net = Net()
        x = net.input(1, 12)
        classes = net.op("SOFTMAX", net.dense(x, 5), beta=1.0)
        features = net.dense(x, 350, weights=gain * net.random(350, 12), bias=np.zeros(350))
        return net.model(classes, net.op("RESHAPE", features, np.int32([1, 5, 7, 10])))

    _, same, louder = qtquant.compare([model(1), model(1), model(10)], random_batch(model(1), 600))
    assert (same.verdict.grade, louder.verdict.grade) == ("good", "bad")


def test_a_metric_that_gives_the_original_infinity_needs_thresholds():
    def psnr(outputs, labels):
        with np.errstate(divide="ignore"):
            return -10 * np.log10(np.mean((outputs - labels) ** 2) / np.ptp(labels) ** 2)

    def verdict(values):
        case = trained.regression()
        return qtquant.convert(
            case.model, values, case.calibration[0], evaluation=case.evaluation[0], metric=psnr
        ).verdict

    assert verdict(RUINOUS).grade == "unmeasured"
    assert "set task.good_above" in verdict(RUINOUS).text
    thresholds = {"task.good_above": 35.0, "task.bad_below": 30.0}
    assert [verdict(values | thresholds).grade for values in ({}, RUINOUS)] == ["good", "bad"]


def test_held_out_samples_have_no_say_in_the_job_that_steers_a_search():
    net = Net()
    source = Source(net.model(net.dense(net.input(1, 4), 1, weights=np.full((1, 4), 0.25), bias=np.zeros(1))))
    recipe = Recipe().with_values({"data.holdout": 0.25, "task.kind": "classification"})
    plain = np.random.default_rng(0).random((400, 4), "f4")
    louder = plain.copy()
    louder[Session(source, recipe, {Role.CALIBRATION: plain}).samples(Role.EVALUATION).positions] *= -40
    first, second = (Session(source, recipe, {Role.CALIBRATION: x}).job(Role.CALIBRATION) for x in (plain, louder))
    assert first.tasks == second.tasks


@pytest.mark.parametrize("seed", range(6))
def test_a_modest_model_that_is_fed_properly_is_good(seed):
    rng, net = np.random.default_rng(seed), Net()
    weights = net.random(2, 12)
    model = net.model(net.op("SOFTMAX", net.dense(net.input(1, 12), 2, weights=weights, bias=np.zeros(2)), beta=1.0))
    x = rng.normal(size=(2000, 12)).astype("f4")
    labels = (x @ weights.T).argmax(1) ^ (rng.random(2000) < 0.27)
    assert qtquant.convert(model, "int8", x[:200], evaluation=(x[200:], labels[200:])).verdict.grade == "good"
