"""For each task: it is recognized, a sound file is good, a ruined one is bad, and the remedy helps."""

import numpy as np
import pytest
from PIL import Image

import qtquant
from tests import trained
from tests.trained import RUINOUS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CASES = {
    "classifier": ("classification", "top1", True),
    "binary": ("classification", "top1", True),
    "multi_label": ("classification", "f1", True),
    "segmenter": ("segmentation", "miou", True),
    "regression": ("regression", "r2", True),
    "autoencoder": ("anomaly", "auc", True),
    "embedding": ("embedding", "neighbours", False),
    "sharpener": ("signal", "psnr", False),
    "sound_denoiser": ("signal", "si_snr", False),
}


def _check(model, calibration, evaluation, expected, settings=(), ruin=RUINOUS):
    def judged(values):
        return qtquant.convert(model, dict(settings) | values, calibration, evaluation=evaluation)

    sound, ruined = judged({}), judged(ruin)
    task = sound.figures.task
    assert (task.kind, task.metric, task.labelled) == expected
    assert sound.verdict.grade == "good", sound.verdict.text
    assert ruined.verdict.grade == "bad", ruined.verdict.text
    assert "because the weights have 2 bits" in ruined.verdict.text
    mended = judged(ruin | ruined.verdict.remedies[0]).figures.task
    assert mended.result > ruined.figures.task.result + ruined.figures.task.margin
    return sound


@pytest.mark.parametrize("name", CASES)
def test_a_trained_model_is_judged_at_its_own_task(name):
    case = getattr(trained, name)()
    _check(case.model, case.calibration, case.evaluation, CASES[name])


@pytest.mark.parametrize("name", [name for name, (_, _, labelled) in CASES.items() if labelled])
def test_without_labels_the_originals_answers_stand_for_them(name):
    case, (kind, metric, _) = getattr(trained, name)(), CASES[name]
    # Two values from a layer could as well be two classes' logits.
    settings = {"task.kind": kind} if name == "regression" else {}
    # Many changed answers are only doubtful without labels, so the ruin must be harsher.
    ruin = RUINOUS | {
        "compress.sparsity": 0.95 if name == "segmenter" else 0.85,
        "compress.spare_sensitive_layers": False,
    }
    sound = _check(case.model, case.calibration[0], case.evaluation[0], (kind, metric, False), settings, ruin)
    assert sound.figures.task.original == 100


@pytest.mark.parametrize("labelled", [True, False])
def test_a_trained_detector_is_judged_by_its_boxes(tmp_path, labelled):
    case = trained.detector()
    folder = trained.save_yolo(tmp_path, case.images, case.boxes)
    trained.save_pictures(tmp_path / "bare", case.images)
    evaluation = folder / ("images" if labelled else "bare")
    settings = {"data.preprocessing": "unit"}
    sound = _check(case.model, 255 * case.calibration, evaluation, ("detection", "map50", labelled), settings)
    assert sound.figures.task.original > 90
    assert [entry.name for entry in sound.figures.task.by_class] == ["0", "1"]
    assert (sound.figures.top1, sound.figures.agreement) == (None, None)


def test_a_folder_of_masks_scores_as_the_same_masks_in_an_array_do(tmp_path):
    case = trained.segmenter()
    images, masks = np.rint(255 * case.evaluation[0]) / 255, case.evaluation[1]
    trained.save_pictures(tmp_path / "images", images)
    (tmp_path / "masks").mkdir()
    for number, mask in enumerate(masks):
        Image.fromarray(mask).save(tmp_path / "masks" / f"{number}.png")
    (from_folder,) = qtquant.compare([case.model], tmp_path, qtquant.Recipe(data={"preprocessing": "unit"}))
    for labels in (masks, masks[..., None], np.eye(3)[masks]):
        (from_arrays,) = qtquant.compare([case.model], (images, labels))
        assert from_arrays.task.result == pytest.approx(from_folder.task.result, abs=0.02)
    assert from_folder.task.result > 80


@pytest.mark.parametrize("names", [("normal", "anomalous"), ("Good", "scratch")])
def test_folders_of_normal_and_anomalous_samples_score_an_autoencoder(tmp_path, names):
    case = trained.autoencoder()
    for number, (sample, label) in enumerate(zip(*case.evaluation, strict=True)):
        (tmp_path / names[label]).mkdir(exist_ok=True)
        np.save(tmp_path / names[label] / f"{number}.npy", sample)
    (from_folders,), (from_arrays,) = (qtquant.compare([case.model], data) for data in (tmp_path, case.evaluation))
    assert from_folders.task.result == pytest.approx(from_arrays.task.result)
    assert (from_folders.task.kind, from_folders.task.result > 95) == ("anomaly", True)


def test_flips_are_counted_at_the_given_threshold():
    case = trained.autoencoder()
    ruined = qtquant.convert(case.model, RUINOUS, case.calibration)

    def flips(**settings):
        return qtquant.compare([case.model, ruined], case.evaluation, qtquant.Recipe(task=settings))[1].task.figures[
            "flips"
        ]

    # Its errors have all grown, so the normal half raises the alarm too.
    assert flips() > 40
    assert flips(threshold=1e6) == 0


def test_clean_targets_score_a_signal():
    case = trained.sharpener()
    result = qtquant.convert(
        case.model, "int8", case.calibration, evaluation=(case.evaluation, np.sqrt(case.evaluation))
    )
    task = result.figures.task
    assert (task.metric, task.labelled) == ("psnr", True)
    assert 25 < task.result < task.original + 0.1 < 60


def test_a_metric_of_ones_own_gives_the_verdict():
    case = trained.regression()

    def closeness(outputs, labels):
        return 100 * np.mean(np.abs(outputs - labels) < 0.5)

    sound, ruined = (
        qtquant.convert(case.model, values, case.calibration, evaluation=case.evaluation, metric=closeness)
        for values in ({}, RUINOUS)
    )
    assert (sound.verdict.grade, ruined.verdict.grade, sound.figures.task.kind) == ("good", "bad", "custom")
    outputs = trained.outputs(case.model, case.evaluation[0])
    assert sound.figures.task.original == pytest.approx(closeness(outputs, case.evaluation[1]))
    _, unlabelled = qtquant.compare([case.model, ruined], case.evaluation[0], metric=closeness)
    assert (unlabelled.task.original, unlabelled.verdict.grade) == (100, "bad")
    with pytest.raises(qtquant.QtquantError, match="must return one number"):
        qtquant.compare([case.model], case.evaluation, metric=lambda outputs, labels: outputs)
