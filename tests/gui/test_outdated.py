"""Nothing that is out of date passes for the present."""

import gc
import weakref

import numpy as np
from PySide6.QtWidgets import QApplication

import qtquant
from qtquant.findings import Remedy
from qtquant.gui.export_dialog import ExportDialog
from qtquant.gui.page import Page
from qtquant.session import Role
from tests.nets import save, small_cnn


def test_a_verdict_for_another_device_says_so_and_a_remedy_keeps_the_present_one(ready):
    ready.pick(ready.bench.sidebar.device, "Raspberry Pi Pico")
    ready.run("int8-fast")
    ready.type_setting("device.flash", "1000")
    ready.choose_preset("int4")
    ready.wait()
    assert ready.bench.verdict.headline.text().endswith("(other limits)")
    assert list(ready.buttons(ready.bench.verdict)) == ["Run for this device"]

    ready.bench.edits.follow_advice(Remedy("Use 6 bits", {"quantize.weight_bits": 6}))
    assert "Undo brings back yours" in ready.bench.notices.toast.text()
    ready.wait()
    recipe = ready.document.current.recipe
    assert (recipe.device.flash, recipe.quantize.weight_bits, recipe.quantize.compensate_rounding) == (1000, 6, False)
    assert ready.bench.verdict.headline.text().startswith("It needs too much flash")
    assert ready.show("Summary").topics.rows[0].topic.is_warning


def test_a_model_that_was_trained_again_is_reloaded_with_the_samples_settings_and_runs(user, files, tmp_path):
    path = save(small_cnn(), tmp_path / "model.tflite")
    np.save(samples := tmp_path / "samples.npy", np.load(files.calibration)["x"])
    user.open(path, samples)
    user.type_setting("quantize.weight_bits", "6")
    first = user.run()
    save(small_cnn(seed=1), path)
    assert user.run().file.content == first.file.content
    assert user.bench.verdict.headline.text().endswith("(earlier model)")

    user.click(user.buttons(user.bench.verdict)["Reload the model"])
    user.wait()
    assert [run.is_of_earlier_model for run in user.document.runs] == [True, True]
    assert user.document.can_undo
    user.shortcut("e")
    dialog = user.dialog(ExportDialog)
    user.click(dialog.copy_button)
    assert "This run is of an earlier one" in dialog.problem.text()
    dialog.reject()

    user.click(user.buttons(user.bench.verdict)["Run the new model"])
    user.wait()
    expected = qtquant.convert(path, first.recipe, data=samples)
    assert user.document.current.file.content == expected.content != first.file.content
    assert "earlier" not in user.bench.verdict.headline.text()

    samples.unlink()
    user.bench.commands["reload"].trigger()
    user.drop(files.calibration)
    user.wait()
    assert "samples.npy is missing" in user.window.banner.message.text()
    assert user.document.inputs().data == {Role.CALIBRATION: files.calibration}


def test_answers_on_other_samples_are_not_listed_beside_these(ready, files, tmp_path):
    ready.run("int8-fast")
    page = ready.show("Samples")
    np.save(tmp_path / "other.npy", np.load(files.evaluation)["x"][::-1] * 0.9)
    ready.bench.sample_sets.add(Role.EVALUATION, tmp_path / "other.npy", then=lambda: None)
    ready.wait()
    assert page.table.titles == ["Sample"]
    assert ready.bench.verdict.headline.text().endswith("(other samples)")


def test_new_calibration_samples_reach_the_histogram_and_the_copied_command_owns_up(ready, files, tmp_path):
    ready.run("int8-fast")
    histograms = ready.click_layer("conv").histograms
    ready.pick(histograms.subject, "Activations")
    ready.wait()
    highest = histograms.values.before.max()
    np.save(tmp_path / "louder.npy", np.load(files.calibration)["x"] * 3)
    ready.add_samples("calibration", tmp_path / "louder.npy")
    assert histograms.values.before.max() > 1.5 * highest

    ready.shortcut("e")
    dialog = ready.dialog(ExportDialog)
    ready.click(dialog.copy_button)
    assert "Others calibrated this run" in dialog.problem.text()
    dialog.reject()


def test_a_deleted_run_is_let_go_by_pages_that_are_out_of_sight(ready):
    ready.run("int8-fast")
    for page in reversed(Page):
        ready.show(page.title)
    model = weakref.ref(ready.document.current.model.main)
    ready.bench.commands["delete"].trigger()
    ready.answer("Delete")
    ready.wait()
    gc.collect()
    assert model() is None


def test_an_unasked_ranking_leaves_a_saved_project_saved(ready, tmp_path):
    ready.choose_preset("int8-fast")
    ready.start_run()
    ready.qtbot.waitUntil(lambda: bool(ready.document.runs), timeout=60_000)
    ready.document.path = tmp_path / "work.qtquant"
    ready.bench.files.save()
    ready.wait()
    assert ready.document.current.layers[0].output_sqnr_db is not None
    assert not ready.document.has_unsaved_work


def test_a_dialog_does_not_outlive_its_model(user, files):
    user.open(files.model)
    user.drop(files.model)
    user.bench.exports.ask()
    user.wait()
    assert QApplication.activeModalWidget() is None


def test_undo_reaches_the_settings_from_a_field_in_which_nothing_is_being_typed(ready):
    ready.type_setting("device.flash", "1000")
    ready.field("device.flash").setFocus()
    ready.shortcut("z")
    assert ready.document.recipe.device.flash is None
