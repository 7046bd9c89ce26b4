import numpy as np
import pytest

import qtquant
from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from tests import trained
from tests.nets import Net


def test_wrong_preprocessing_and_a_background_class_are_found():
    # Each class answers to its own level of brightness, between −1 and 1.
    levels, net = np.linspace(-0.8, 0.8, 8), Net()
    mean = net.op("MEAN", net.input(1, 8, 8, 3), [1, 2, 3], keep_dims=False)
    model = net.model(net.dense(net.op("RESHAPE", mean, [1, 1]), 8, weights=2 * levels[:, None], bias=-(levels**2)))
    classes = np.arange(35) % 7 + 1
    pixels = (levels[classes, None, None, None] * 127.5 + 127.5).astype(np.uint8)
    data = {Role.CALIBRATION: {"x": np.broadcast_to(pixels, (35, 8, 8, 3)), "y": classes - 1}}

    def doubts(recipe):
        findings = Session(Source(model), recipe, data).sample_findings(Role.CALIBRATION)
        return [finding for finding in findings if finding.code is Code.PREPROCESSING]

    (finding,) = doubts(Recipe())
    (remedy,) = finding.remedies
    assert remedy.values == {"data.preprocessing": "symmetric", "data.label_offset": 1}
    assert doubts(Recipe().with_remedy(remedy)) == []


@pytest.mark.parametrize(
    ("trained_on", "order"),
    [
        (sorted(map(str, range(12))), "alphabetical"),
        (["3", "5", "8"], "alphabetical"),
        ([f"c{number}" for number in range(1, 13)], "natural"),
        # Half of them are right in either order.
        (["A", "B", "c", "D"], "natural"),
    ],
)
def test_another_order_of_the_classes_is_found(trained_on, order):
    net, identity = Net(), np.eye(len(trained_on))
    model = net.model(net.dense(net.input(1, len(identity)), len(identity), weights=identity, bias=0 * identity[0]))
    data = {Role.EVALUATION: {"x": identity, "y": np.array(trained_on)}}
    (finding,) = Session(Source(model), data=data).sample_findings(Role.EVALUATION)
    assert [remedy.values for remedy in finding.remedies] == [{"data.class_order": order}]
    assert (
        Session(Source(model), Recipe().with_remedy(finding.remedies[0]), data).sample_findings(Role.EVALUATION) == ()
    )


def _doubts(result):
    return [finding for finding in result.findings if finding.code == "preprocessing"]


@pytest.mark.filterwarnings("ignore:.*makes little sense")
@pytest.mark.parametrize("preset", ["int8", "float16"])
def test_pixels_on_the_wrong_scale_are_noticed_without_labels(preset):
    case, recipe = trained.detector(), Recipe.preset(preset)
    pixels = np.rint(255 * case.calibration)
    wrong = qtquant.convert(case.model, recipe, pixels)
    (finding,) = _doubts(wrong)
    assert finding.remedies == ({"data.preprocessing": "unit"},)
    assert wrong.verdict.grade != "good"
    assert wrong.verdict.cause == "preprocessing"
    assert not _doubts(qtquant.convert(case.model, recipe.with_values(finding.remedies[0]), pixels))


def test_sets_that_differ_grossly_in_range_are_noticed():
    case = trained.regression()
    calibration, evaluation = case.calibration[0], case.evaluation[0]
    (finding,) = _doubts(qtquant.convert(case.model, "int8", calibration, evaluation=100 * evaluation))
    assert "prepare both sets in the same way" in finding.text
    assert not _doubts(qtquant.convert(case.model, "int8", calibration, evaluation=2 * evaluation))


@pytest.fixture(scope="module")
def detector():
    return trained.detector()


def _doubts_of(detector, folder, values):
    recipe = Recipe().with_values({"data.preprocessing": "unit"} | values)
    findings = Session(Source(detector.model), recipe, {Role.EVALUATION: folder}).sample_findings(Role.EVALUATION)
    return [finding for finding in findings if finding.code is Code.PREPROCESSING]


def test_a_detector_that_half_works_on_the_wrong_scale_is_noticed(detector, tmp_path):
    folder = trained.save_yolo(tmp_path, detector.images, detector.boxes)
    assert _doubts_of(detector, folder, {}) == []
    (finding,) = _doubts_of(detector, folder, {"data.preprocessing": "auto", "data.std": 200})
    assert finding.remedies[0].values == {"data.preprocessing": "unit", "data.std": None}


def test_a_detector_that_finds_the_objects_under_other_classes_is_noticed(detector, tmp_path):
    swapped = [np.hstack([1 - rows[:, :1], rows[:, 1:]]) if at % 4 else rows for at, rows in enumerate(detector.boxes)]
    (finding,) = _doubts_of(detector, trained.save_yolo(tmp_path, detector.images, swapped), {})
    assert "gives many another class" in finding.text


def test_a_detector_that_needs_its_images_letterboxed_is_noticed(detector, tmp_path):
    # Half as wide as the input, so that stretching doubles the width of each object.
    tall = [image[:, : trained.SIDE // 2] for image in detector.images]
    boxes = [rows[rows[:, 3] <= trained.SIDE // 2] for rows in detector.boxes]
    (finding,) = _doubts_of(detector, trained.save_yolo(tmp_path, tall, boxes), {})
    assert finding.remedies[0].values["data.resize"].startswith("letterbox")
