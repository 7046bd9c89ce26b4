"""What must not be lost, and what must not pile up."""

import logging
import shutil

import numpy as np
import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDoubleSpinBox

from qtquant import logs
from qtquant.findings import Code
from qtquant.gui.log import LogDialog, log_path
from qtquant.recipe import Recipe
from qtquant.recipe.data import USUAL_HOLDOUT
from qtquant.workspace.project.opening import list_runs
from tests.nets import Net, finding, open_sized, save, save_images


def _start_a_long_run(user):
    user.type_setting("finetune.epochs", "9000")
    with user.qtbot.waitSignal(user.bench.runner.began):
        user.start_run()


def _ask_for_files(user, folder):
    user.shortcut("s")
    user.choose_file(folder / "work.qtquant")
    user.export(folder / "out.tflite")


def test_esc_stops_the_run_and_still_saves_and_exports(ready, tmp_path):
    first = ready.run("float16")
    ready.choose_preset("int8")
    _start_a_long_run(ready)
    _ask_for_files(ready, tmp_path)
    assert not (tmp_path / "work.qtquant").exists()
    ready.shortcut(Qt.Key.Key_Escape, Qt.KeyboardModifier.NoModifier)
    ready.wait()
    assert (tmp_path / "out.tflite").read_bytes() == first.file.content
    assert [run.name for run in list_runs(tmp_path / "work.qtquant")] == [first.name]


def test_closing_waits_for_the_files_that_were_asked_for(ready, tmp_path):
    first = ready.run("int8-fast")
    _start_a_long_run(ready)
    _ask_for_files(ready, tmp_path)
    ready.bench.window.close()
    ready.answer("Discard")
    ready.qtbot.waitUntil(ready.bench.window.isHidden, timeout=60_000)
    assert (tmp_path / "out.tflite").read_bytes() == first.file.content
    assert len(list_runs(tmp_path / "work.qtquant")) == 1


def test_stopping_a_save_itself_is_said(ready, tmp_path):
    ready.run("float16")
    psutil.Process(ready.bench.runner.worker.pid).suspend()
    ready.shortcut("s")
    ready.choose_file(tmp_path / "work.qtquant")
    # Stop may come before the job has reached the worker, and then takes a second press.
    ready.qtbot.waitUntil(lambda: ready.bench.runner.stop() or not ready.bench.runner.busy)
    ready.wait(error="work.qtquant was stopped")
    assert ready.document.has_unsaved_work


def test_stop_right_after_run_leaves_no_run(ready):
    ready.bench.runs.run()
    ready.bench.runner.stop()
    ready.wait()
    assert ready.document.runs == ()


def test_saving_on_closing_does_not_wait_for_the_run(ready, tmp_path):
    ready.run("int8-fast")
    _start_a_long_run(ready)
    ready.bench.window.close()
    ready.answer("Save")
    ready.choose_file(tmp_path / "work.qtquant")
    ready.qtbot.waitUntil(ready.bench.window.isHidden, timeout=60_000)
    assert len(list_runs(tmp_path / "work.qtquant")) == len(ready.document.runs) == 1


def test_what_is_asked_for_while_another_model_opens_does_not_reach_it(ready, files, tmp_path):
    ready.run("float16")
    ready.shortcut("s")
    ready.choose_file(tmp_path / "first.qtquant")
    ready.wait()
    ready.drop(save(open_sized(), tmp_path / "other.tflite"), save_images(tmp_path / "images", side=8))
    ready.bench.commands["save"].trigger()
    ready.drop(files.evaluation)
    ready.wait()
    assert (ready.document.opened.path.name, ready.document.path) == ("other.tflite", None)
    assert [info.version.path.name for info in ready.document.data.values()] == ["images"]

    # Samples that come with a project take the place of its own.
    ready.drop(tmp_path / "first.qtquant", shutil.copy(files.evaluation, tmp_path / "new.npz"))
    ready.answer("Discard")
    ready.wait()
    sets = [(info.version.path.name, info.count) for info in ready.document.data.values()]
    assert sets == [("calibration.npz", 96), ("new.npz", 96)]


def test_samples_that_wait_behind_a_run_survive_a_change_of_the_data_settings(ready, files, tmp_path):
    shutil.copy(files.evaluation, tmp_path / "new.npz")
    ready.start_run()
    ready.drop(tmp_path / "new.npz")
    ready.type_setting("data.max_samples", "30")
    ready.wait()
    assert (ready.document.measuring.version.path.name, ready.document.measuring.count) == ("new.npz", 30)
    assert ready.document.current.measurement.samples == 30


def test_earlier_runs_are_measured_again_when_the_samples_changed_on_disk(user, files, tmp_path):
    shutil.copy(files.calibration, tmp_path / "a.npz")
    user.open(files.model, tmp_path / "a.npz")
    user.run("float16")
    np.savez(tmp_path / "a.npz", x=np.load(files.calibration)["x"][:20])
    user.run("dynamic")
    assert [run.measurement.samples for run in user.document.runs] == [20 * USUAL_HOLDOUT] * 2


@pytest.mark.parametrize("answer", ["Discard", "Save"])
def test_only_saved_settings_reach_the_next_model(ready, files, tmp_path, answer):
    ready.choose_preset("int4")
    ready.drop(files.model)
    ready.answer(answer)
    if answer == "Save":
        ready.choose_file(tmp_path / "work.qtquant")
    ready.wait()
    assert ready.document.data == {}
    preset = Recipe.preset("int4" if answer == "Save" else "int8")
    assert ready.document.recipe == preset.with_values({"data.holdout": USUAL_HOLDOUT})


def test_a_second_tune_widens_what_the_first_narrowed(ready):
    widest = ready.run()
    for kibibytes in (widest.file.size / 1024 - 1, 100):
        ready.shortcut("t")
        ready.dialog(QDialog).findChild(QDoubleSpinBox).setValue(kibibytes)
        ready.dialog(QDialog).accept()
        ready.wait()
    _, narrow, again = ready.document.runs
    assert narrow.file.size < widest.file.size
    assert again.file.content == widest.file.content


def test_an_old_run_keeps_its_own_shapes_in_every_view(user, tmp_path):
    user.drop(save(open_sized(), tmp_path / "open.tflite"), save_images(tmp_path / "images", side=8))
    user.wait()
    first = user.run()
    user.type_setting("data.shapes", "x = [1, 12, 12, 3]")
    user.wait()
    again = user.document.current
    assert finding(again, Code.OTHER_SHAPES)
    assert again.measurement.sqnr_db == first.measurement.sqnr_db > 30
    assert user.show("Samples").view.input.picture.shape == (8, 8, 3)


def test_the_remedy_of_an_error_is_one_click(user, files):
    user.open(files.model)
    user.start_run()
    user.wait(error="needs calibration samples")
    user.press("Try it on random numbers")
    assert finding(user.run(), Code.RANDOM_SAMPLES)


def test_a_deleted_run_leaves_nothing_in_the_store_and_a_kept_one_stays_whole(user, tmp_path):
    def stored_bytes():
        return sum(path.stat().st_size for path in user.bench.store.folder.iterdir())

    net = Net()
    user.open(save(net.model(net.dense(net.input(1, 256), 256)), tmp_path / "wide.tflite"))
    kept = user.run("float16")
    user.click_layer("dense")
    before = stored_bytes()
    for bits in "357":
        user.choose_preset("weight-only")
        user.type_setting("quantize.weight_bits", bits)
        user.run()
        assert stored_bytes() > before + 256 * 256
        user.bench.commands["delete"].trigger()
        user.answer("Delete")
        user.qtbot.waitUntil(lambda: stored_bytes() <= before, timeout=20_000)
    user.export(tmp_path / "kept.tflite")
    user.wait()
    assert (tmp_path / "kept.tflite").stat().st_size == kept.measurement.bytes


@pytest.fixture
def log_file(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_log_path", lambda *_, **__: tmp_path / "log")
    handler = logs.log_to_file(log_path())
    yield
    logging.getLogger("qtquant").removeHandler(handler)
    handler.close()


@pytest.mark.usefixtures("log_file")
def test_the_log_has_the_workers_steps_and_the_errors(user, files, tmp_path):
    user.open(files.model)
    user.run("float16")
    user.drop(tmp_path / "absent.npz")
    user.wait(error="absent.npz")
    user.bench.commands["log"].trigger()
    text = user.dialog(LogDialog).text.toPlainText()
    assert "Fold batch norm: " in text
    assert "ERROR" in next(line for line in reversed(text.splitlines()) if "absent.npz" in line)
