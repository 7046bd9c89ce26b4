"""Whole jobs, by clicks alone."""

import zipfile

import numpy as np
from PySide6.QtCore import Qt

from qtquant.bundled import DIGITS
from qtquant.gui.export_dialog import ExportDialog
from qtquant.gui.page import Page
from qtquant.measure.task_score import Grade
from qtquant.tasks.display import Objects
from tests import trained
from tests.nets import Net, save


def test_a_classifier_goes_from_a_drop_to_a_firmware_library_that_fits_a_board(user, tmp_path):
    user.window.settings.setValue("folder", str(tmp_path))
    user.drop(trained.save_digits(tmp_path / "digits"), DIGITS.model)
    user.wait()
    start = user.bench.pages.currentWidget()
    assert user.bench.sidebar.samples_line.text() == "375 to calibrate, 125 to measure"
    assert start.samples.classes.text() == "10 classes, 50 of each"
    assert start.preprocessing.options["Pixels 0 to 255"].isChecked()

    user.pick(start.device.choice, "Arduino Nano 33 BLE")
    user.click(start.device.run_button)
    user.wait()
    assert user.bench.pages.page is Page.SUMMARY
    run, tiles = user.document.current, user.bench.pages.currentWidget().tiles
    assert user.bench.verdict.headline.text() == "It fits, and still does its job"
    assert tiles.ram.gauge.share == run.measurement.footprint.ram / run.measurement.budgets.ram < 1
    assert (tiles.score.title.text()[:6], tiles.time.title.text()) == ("Top-1,", "Time on the device")

    user.click(user.bench.header.export_button)
    dialog = user.dialog(ExportDialog)
    user.press("Model", dialog)
    user.press("Firmware library", dialog)
    user.click(dialog.export_button)
    user.wait()
    (library,) = tmp_path.glob("*.zip")
    names = zipfile.ZipFile(library).namelist()
    assert any(name.endswith("library.properties") for name in names)
    assert str(library) in user.bench.notices.toast.text()


def test_a_detector_with_wrong_preprocessing_is_mended_by_the_findings_button(user, tmp_path):
    case = trained.detector()
    user.drop(save(case.model, tmp_path / "model.tflite"), trained.save_yolo(tmp_path / "set", case.images, case.boxes))
    user.wait()
    assert user.bench.verdict.headline.text() == "Check the preprocessing"
    assert user.bench.sidebar.preprocessing.findText("Pixels 0 to 1 (suggested)") >= 0
    misfed = user.run()
    assert user.bench.verdict.headline.text() == "The samples do not suit the model"

    user.press("Use the suggested preprocessing", user.show("Summary").topics)
    user.wait()
    mended = user.document.current
    assert (mended.id, mended.recipe.data.preprocessing) == (2, "unit")
    assert mended.measurement.task.result > misfed.measurement.task.result + 50
    assert mended.verdict.grade is not Grade.BAD
    assert user.bench.sidebar.suitability.text() == "Checked against the labels"

    samples = user.show("Samples")
    (answer,) = samples.view.answers
    assert all(isinstance(side, Objects) and len(side.classes) for side in (answer.truth, answer.left, answer.right))
    changes = [abs(float(text.replace("−", "-"))) for text in user.column(samples.table, "Change")]
    assert changes == sorted(changes, reverse=True)
    assert changes[0] > 0
    assert "Top-1" not in user.show("Runs").table.titles


def _with_one_fragile_layer():
    """One large weight in each row of the second layer leaves the others only a level or two at four bits."""
    net, rng = Net(), np.random.default_rng(0)
    x = net.input(1, 48)
    for name in ("first", "fragile", "third", "last"):
        weights = rng.normal(0, 48**-0.5, (48, 48)).astype(np.float32)
        if name == "first":
            weights[0] = 0
        if name == "fragile":
            weights[:, 0] = 3
        x = net.op("FULLY_CONNECTED", x, weights, name=name)
    return net.model(x)


def test_a_bad_layer_is_found_widened_and_compared(user, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(1).normal(size=(120, 48)).astype(np.float32))
    user.drop(save(_with_one_fragile_layer(), tmp_path / "model.tflite"), tmp_path / "x.npy")
    user.wait()
    user.choose_preset("int8-fast")
    user.run()
    layers = user.show("Layers")
    user.click_cell(layers.table, 0)
    user.click_cell(layers.table, 3, modifier=Qt.KeyboardModifier.ShiftModifier)
    user.click_cell(layers.table, 2, layers.table.titles.index("Precision"))
    user.pick_from_menu("4-bit weights")
    narrow = user.run()
    assert [layer.weight_bits for layer in narrow.layers] == [4] * 4

    header, section = layers.table.horizontalHeader(), layers.table.titles.index("Share of error")
    place = header.rect().center()
    place.setX(header.sectionViewportPosition(section) + 20)
    user.click(header.viewport(), pos=place)
    assert user.column(layers.table, "Layer")[0] == "fragile"
    user.click_cell(layers.table, 0)
    user.click_cell(layers.table, 0, layers.table.titles.index("Precision"))
    user.pick_from_menu("8-bit weights")
    user.wait()
    assert user.column(layers.table, "Precision")[0] == "int8, 4-bit weights → 8-bit"
    widened = user.run()
    assert widened.measurement.sqnr_db > narrow.measurement.sqnr_db + 6

    user.pick(user.bench.header.left, narrow.name)
    runs = user.show("Runs")
    assert [row for row in runs.differences.rows if not row.is_effect] == [
        ("fragile", "weight bits 4", "weight bits 8", False)
    ]
    graph = user.show("Graph")
    assert [canvas.picture.selected for canvas in graph.graphs.canvases] == [{"fragile"}] * 2
    assert graph.histograms.title.text() == "Weights of fragile"
    assert graph.histograms.values.paired
