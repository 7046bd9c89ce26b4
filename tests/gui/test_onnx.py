import numpy as np
import onnx
from PySide6.QtWidgets import QDialog, QSpinBox

from tests.nets import save_images
from tests.onnx_nets import CLASSIFIER, CLASSIFIER_WEIGHTS, parse, random, write


def _input_shape(run):
    graph = run.model.main
    return graph.tensors[graph.inputs[0]].shape


def test_runs_in_both_layouts_stand_side_by_side_and_come_back_from_a_project(user, new_user, tmp_path):
    onnx.save(
        parse(CLASSIFIER, CLASSIFIER_WEIGHTS), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0
    )
    save_images(tmp_path / "images", 12)
    np.save(tmp_path / "measuring.npy", np.abs(random(20, 3, 8, 8)) * 90)
    user.open(tmp_path / "model.onnx", tmp_path / "images")
    assert "channels last" not in user.bench.window.banner.message.text()
    user.type_setting("data.holdout", "0")
    user.wait()
    last = user.run("int8")
    user.pick(user.field("data.layout"), "source")
    user.wait()
    first = user.run()
    assert (_input_shape(last), _input_shape(first)) == ((1, 8, 8, 3), (1, 3, 8, 8))
    assert min(run.measurement.sqnr_db for run in (last, first)) > 25

    user.add_samples("evaluation", tmp_path / "measuring.npy")
    user.show("Samples")
    figures = [run.measurement.sqnr_db for run in user.document.runs]
    assert abs(figures[0] - figures[1]) < 1

    user.shortcut("s")
    user.choose_file(tmp_path / "saved.qtquant")
    user.wait()
    other = new_user()
    other.open(tmp_path / "saved.qtquant")
    assert not other.bench.window.banner.isVisible()
    assert other.run().file.content == first.file.content


def test_a_model_that_needs_its_sizes_takes_them_from_the_samples(user, tmp_path):
    text = '(float[N, 3, H, W] x) => (float[] y) { y = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w) }'
    np.save(tmp_path / "samples.npy", random(100, 3, 6, 10))
    user.open(write(tmp_path, text, {"w": (5, 3, 3, 3)}))
    assert [box.value() for box in user.dialog(QDialog).findChildren(QSpinBox)] == [1, 224, 224, 3]
    user.dialog(QDialog).reject()
    user.add_samples("calibration", tmp_path / "samples.npy")
    user.show("Samples")
    run = user.run("int8")
    assert _input_shape(run) == (1, 6, 10, 3)
    assert run.measurement.sqnr_db > 30
    user.show("Graph")
    user.click_layer("conv")
    user.wait()
