from dataclasses import replace

import pytest

from qtquant.errors import RecipeError
from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Measure
from qtquant.search.tune import tune
from qtquant.session import Role, Session
from qtquant.tasks import Metric
from tests import trained
from tests.nets import convert, exam_of, outputs_of, random_batch, samples_of, small_cnn

SOURCE = Source(small_cnn())
BATCH = random_batch(SOURCE.model, 96)
SAMPLES = samples_of(BATCH, outputs_of(SOURCE.model, BATCH)[0].argmax(-1).ravel())


def _scores(conversion):
    return exam_of(SOURCE, SAMPLES).score_file(conversion.file)


def _tuned(measure, value, recipe=None, samples=SAMPLES):
    return tune(SOURCE, recipe or Recipe(), exam_of(SOURCE, samples), (Limit(measure, value),)).conversion


def test_tuning_to_a_floor_narrows_some_layers_and_keeps_the_floor():
    ends = [convert(SOURCE.model, preset, BATCH) for preset in ("int8", "int4")]
    (widest, narrowest), sizes = (_scores(end).sqnr_db for end in ends), [end.file.size for end in ends]
    result = _tuned(Measure.SQNR, (widest + narrowest) / 2)
    assert sizes[0] > result.file.size > sizes[1]
    assert _scores(result).sqnr_db >= (widest + narrowest) / 2
    assert _tuned(Measure.SQNR, widest + 2).recipe.quantize.activation_bits == 16


def test_a_budget_that_cannot_be_met_names_the_nearest_figure():
    with pytest.raises(RecipeError, match=r"90.0 dB cannot be met; the nearest is \d\d\.\d dB") as caught:
        _tuned(Measure.SQNR, 90)
    assert caught.value.finding.code is Code.BUDGET_NOT_MET


def test_a_budget_in_points_goes_by_the_labels_or_else_by_the_originals_answers():
    assert _scores(_tuned(Measure.DROP, 3)).answers.top1 >= 97
    assert _scores(_tuned(Measure.DROP, 3, samples=replace(SAMPLES, source_labels=None))).answers.agreement >= 97


def test_a_second_tune_widens_what_the_first_narrowed_and_keeps_the_users_own_rules():
    own = Recipe(layers=[{"match": "stem", "weight_bits": 6}])
    widest = _tuned(Measure.FLASH, 10**6, own)
    narrow = _tuned(Measure.FLASH, widest.file.size - 1100, own)
    assert len(narrow.recipe.layers) > 1
    # As the window and --save-recipe hand it on.
    again = _tuned(Measure.FLASH, 10**6, Recipe.from_toml(narrow.recipe.to_toml()))
    assert again.recipe == own
    assert again.file.content == widest.file.content


def test_what_the_user_sets_after_a_tune_is_theirs():
    rule = {"match": "conv", "weight_bits": 4, "tuned": True}
    tuned = Recipe(quantize={"activation_bits": 16}, before_tuning={"quantize.activation_bits": 8}, layers=[rule])
    assert tuned.untuned() == Recipe()
    assert tuned.with_values({"quantize.activation_bits": 16}).untuned().quantize.activation_bits == 16
    for effects in ({"precision": "float"}, {"weight_bits": 6}):
        assert tuned.with_layer_effects("conv", effects).untuned() == Recipe(layers=[{"match": "conv", **effects}])


@pytest.mark.parametrize("choice", [{"quantize.mode": "dynamic"}, {"target": "edgetpu"}])
def test_an_earlier_value_that_a_later_choice_rules_out_is_not_brought_back(choice):
    before = {"quantize.activation_bits": 16, "compress.strip_names": False}
    tuned = Recipe(compress={"strip_names": True}, before_tuning=before)
    assert tuned.with_values(choice).untuned() == Recipe().with_values(choice)


def test_a_second_tune_takes_back_the_wider_activations_of_the_first():
    floor = _scores(convert(SOURCE.model, "int8", BATCH)).sqnr_db
    wide = _tuned(Measure.SQNR, floor + 2)
    assert wide.recipe.quantize.activation_bits == 16
    assert _tuned(Measure.SQNR, floor - 3, wide.recipe).recipe == _tuned(Measure.SQNR, floor - 3).recipe


def test_a_budget_in_points_is_of_the_tasks_own_score():
    case = trained.regression()
    data = {Role.CALIBRATION: case.evaluation, Role.EVALUATION: case.calibration}
    tight, loose = (Session(Source(case.model), data=data).tune((Limit(Measure.DROP, drop),)) for drop in (0.05, 5))
    assert loose.measurement.task.metric is Metric.R2
    assert tight.file.size > loose.file.size
    assert loose.measurement.task.levels.good == pytest.approx(loose.measurement.task.original - 5)
    assert loose.recipe.untuned().task.tolerance == 1
    assert tight.measurement.task.loss < loose.measurement.task.loss < 5


def test_a_detectors_layers_are_ranked_by_its_boxes():
    case = trained.detector()
    recipe = Recipe().with_values(
        trained.RUINOUS | {"quantize.weight_bits": 8, "layers": [{"match": "conv", "weight_bits": 2}]}
    )
    session = Session(Source(case.model), recipe, {Role.CALIBRATION: case.calibration})
    scores = {name: found.score for name, found in session.rank_layers(session.convert()).items()}
    assert scores.pop("conv") < 80 < min(scores.values())
