"""The verdict above the pages, and its buttons."""

import numpy as np

from qtquant.measure.task_score import Grade
from qtquant.tasks import TaskKind
from tests import trained
from tests.nets import save


def test_one_folder_gets_a_verdict_on_held_out_samples_and_each_remedy_is_a_click(user, tmp_path):
    case, bar = trained.detector(), user.bench.verdict
    user.open(save(case.model, tmp_path / "model.tflite"), trained.save_yolo(tmp_path / "set", case.images, case.boxes))
    assert not bar.isVisible()
    user.type_setting("quantize.weight_bits", "2")
    user.run()
    assert bar.badge.grade is not Grade.GOOD
    assert "the samples do not seem to suit the model" in bar.sentence.text()
    user.click(bar.remedy_button)
    user.wait()
    assert user.document.recipe.data.preprocessing == "unit"
    user.type_setting("quantize.weight_bits", "8")
    # One of 50 pictures is worth more than the usual point.
    user.type_setting("task.tolerance", "4")
    run = user.run()
    assert (bar.badge.grade, run.measurement.samples) == (Grade.GOOD, 50), run.verdict.text
    assert bar.sentence.text().startswith("mAP50 ")
    assert not bar.remedy_button.isVisible()


def test_the_window_asks_what_an_unclear_model_is_and_judges_it_again(user, tmp_path):
    case, bar = trained.regression(), user.bench.verdict
    np.save(tmp_path / "x.npy", case.evaluation[0])
    user.open(save(case.model, tmp_path / "model.tflite"), tmp_path / "x.npy")
    first = user.run()
    assert bar.task_button.isVisible()
    next(action for action in bar.task_menu.actions() if action.text() == "It is a regression").trigger()
    user.wait()
    (run,) = user.document.runs
    assert (run.measurement.task.kind, run.file.content) == (TaskKind.REGRESSION, first.file.content)
    assert not bar.task_button.isVisible()
