"""Which task an output gets beside others, and what is said of its labels."""

import shutil

import pytest

from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from qtquant.tasks import TaskKind
from tests.export.cases import classes_and_place, colour_classifier, save_class_folders
from tests.nets import finding


def _job(model, folder):
    recipe = Recipe(data={"preprocessing": "unit"})
    return Session(Source(model), recipe, {Role.EVALUATION: folder}).job(Role.EVALUATION)


@pytest.mark.parametrize(("with_logits", "kind"), [(False, TaskKind.REGRESSION), (True, TaskKind.CLASSIFICATION)])
def test_plain_values_beside_a_softmax_are_no_classes_unless_they_are_its_logits(tmp_path, with_logits, kind):
    save_class_folders(tmp_path)
    job = _job(classes_and_place(with_logits=with_logits), tmp_path)
    assert [task.kind for task in job.tasks] == [TaskKind.CLASSIFICATION, kind]


def test_a_class_without_a_folder_is_said(tmp_path):
    save_class_folders(tmp_path)
    assert not _job(colour_classifier(), tmp_path).findings
    shutil.rmtree(min(tmp_path.iterdir()))
    assert "name 2 of the model's 3 classes" in finding(_job(colour_classifier(), tmp_path), Code.CLASS_ORDER).text
