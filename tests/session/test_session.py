from dataclasses import replace

import numpy as np
import pytest

from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.nets import Net, finding, open_sized, random_batch, save_images, small_cnn

SOURCE = Source(small_cnn())
BATCH = random_batch(SOURCE.model, 64)


def test_neither_the_measuring_samples_nor_the_detail_steer_the_result():
    calibrated = Session(SOURCE, Recipe.preset("int4"), {Role.CALIBRATION: BATCH})
    other = {"x": 5 * random_batch(SOURCE.model, seed=9)["x"]}
    measured = Session(SOURCE, calibrated.recipe, {Role.CALIBRATION: BATCH, Role.EVALUATION: other})
    assert len({session.convert(detail).file.content for session in (calibrated, measured) for detail in Detail}) == 1


@pytest.mark.parametrize("first_shapes", [{"x": [1, 8, 8, 3]}, {}], ids=["named", "from the samples"])
def test_an_old_run_is_measured_again_at_its_own_shapes(tmp_path, first_shapes):
    recipe = Recipe(data={"shapes": first_shapes, "std": 255})
    session = Session(Source(open_sized()), recipe, {Role.CALIBRATION: save_images(tmp_path / "images", side=8)})
    run = session.convert(Detail.LAYERS)
    again = replace(session, recipe=recipe.with_values({"data.shapes.x": [1, 12, 12, 3]})).measure_again(run)
    assert again.measurement.sqnr_db == run.measurement.sqnr_db > 30
    assert again.layers == run.layers
    assert finding(again, Code.OTHER_SHAPES).subject.names == ("data.shapes",)
    assert Code.OTHER_SHAPES not in [one.code for one in session.measure_again(again).findings]


@pytest.mark.parametrize("outside", [False, True])
def test_a_run_keeps_its_shapes_when_larger_images_come(tmp_path, outside):
    session = Session(Source(open_sized()), data={Role.CALIBRATION: save_images(tmp_path / "small", side=8)})
    run = session.convert(Detail.LAYERS)
    run = session.adopt(Source.of_bytes(run.file.content)) if outside else run
    again = replace(session, data={Role.EVALUATION: save_images(tmp_path / "large", side=12)}).measure_again(run)
    assert again.measurement.sqnr_db > 25
    assert finding(again, Code.OTHER_SHAPES)


def test_an_old_run_that_the_new_arrays_do_not_fit_loses_its_figures_and_says_why():
    def session_at(side):
        values = np.random.default_rng(0).standard_normal((24, side, side, 3))
        return Session(source, Recipe(data={"shapes": {"x": [side, side, 3]}}), {Role.CALIBRATION: values})

    source = Source(open_sized())
    again = session_at(12).measure_again(session_at(8).convert(Detail.LAYERS))
    assert (again.measurement.sqnr_db, again.layers[0].own_sqnr_db) == (None, None)
    assert "each sample is 12×12×3" in finding(again, Code.NOT_RUN).text


def test_samples_are_read_again_once_their_file_has_changed(tmp_path):
    session = Session(SOURCE, data={Role.CALIBRATION: tmp_path / "a.npy"})
    for count in (20, 30):
        np.save(tmp_path / "a.npy", BATCH["x"][:count])
        assert len(replace(session).samples(Role.CALIBRATION)) == count


def test_the_remedy_of_an_error_lets_the_conversion_through():
    session = Session(SOURCE)
    with pytest.raises(DataError) as caught:
        session.convert()
    error = caught.value.finding
    assert error.code is Code.NO_SAMPLES
    assert finding(replace(session, recipe=Recipe().with_remedy(error.remedies[0])).convert(), Code.RANDOM_SAMPLES)


def _boxes_beside_scores():
    net = Net()
    x = net.input(1, 8)
    boxes = net.dense(x, 4, weights=net.random(4, 8, scale=80))
    return net.model(net.op("CONCATENATION", boxes, net.op("LOGISTIC", net.dense(x, 4, name="score")), axis=1))


@pytest.mark.parametrize(
    ("model", "values", "code"),
    [
        (_boxes_beside_scores(), {"quantize.mend": False}, Code.UNLIKE_RANGES),
        (SOURCE.model, {"compress.sparsity": 0.5}, Code.LAYERS_SPARED),
    ],
)
def test_each_remedy_of_a_warning_ends_it(model, values, code):
    session = Session(Source(model), Recipe().with_values(values), {Role.CALIBRATION: random_batch(model)})
    remedies = finding(session.convert(), code).remedies
    assert remedies
    for remedy in remedies:
        mended = replace(session, recipe=session.recipe.with_remedy(remedy)).convert()
        assert code not in [one.code for one in mended.findings], remedy.title


def test_a_memory_mode_without_an_npu_is_said_to_have_no_effect():
    recipe = Recipe.preset("float").with_values({"device.memory_mode": "shared_sram"})
    run = Session(Source(small_cnn()), recipe).convert()
    assert "device.memory_mode has no effect" in finding(run, Code.SETTING_NOT_HONOURED).text
