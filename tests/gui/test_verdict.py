"""The verdict above the pages, and its buttons."""

import numpy as np

from qtquant.measure.task_score import Grade
from qtquant.session import Role
from qtquant.tasks import TaskKind
from tests import trained
from tests.export.cases import colour_classifier, save_class_folders
from tests.nets import save


def test_one_folder_gets_a_verdict_on_held_out_samples_and_each_remedy_is_a_click(user, tmp_path):
    case, bar = trained.detector(), user.bench.verdict
    user.open(save(case.model, tmp_path / "model.tflite"), trained.save_yolo(tmp_path / "set", case.images, case.boxes))
    user.type_setting("quantize.weight_bits", "2")
    assert user.run().verdict.grade is not Grade.GOOD
    assert "the samples do not seem to suit the model" in bar.sentence.text()

    user.press("Use the suggested preprocessing", bar)
    user.wait()
    assert user.document.recipe.data.preprocessing == "unit"
    user.type_setting("quantize.weight_bits", "8")
    # One of 50 pictures is worth more than the usual point.
    user.type_setting("task.tolerance", "4")
    run = user.run()
    assert (run.verdict.grade, run.measurement.samples) == (Grade.GOOD, 50), run.verdict.text
    assert (bar.headline.text(), bar.sentence.text()[:6]) == ("It still does its job", "mAP50 ")
    assert not user.buttons(bar)


def test_the_window_asks_what_an_unclear_model_is_and_judges_it_again(user, tmp_path):
    case, bar = trained.regression(), user.bench.verdict
    np.save(tmp_path / "x.npy", case.evaluation[0])
    user.open(save(case.model, tmp_path / "model.tflite"), tmp_path / "x.npy")
    first = user.run()
    question = user.buttons(bar)["What is this model?"]
    next(action for action in question.menu().actions() if action.text() == "It is a regression").trigger()
    user.wait()
    (run,) = user.document.runs
    assert (run.measurement.task.kind, run.file.content) == (TaskKind.REGRESSION, first.file.content)
    assert "What is this model?" not in user.buttons(bar)


def test_a_split_set_is_measured_on_its_own_part(user, tmp_path):
    for part in ("train", "val"):
        save_class_folders(tmp_path / "set" / part)
    user.open(save(colour_classifier(), tmp_path / "model.tflite"), tmp_path / "set")
    assert [info.version.path.name for info in user.document.data.values()] == ["set", "set"]
    assert Role.EVALUATION in user.document.data
    assert user.document.data[Role.CALIBRATION].held_out is None
