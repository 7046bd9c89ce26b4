import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QComboBox, QDialog, QLabel, QLineEdit, QSpinBox

from qtquant.backends.interpreter import Interpreter
from qtquant.findings import Code
from qtquant.graph.renaming import with_tensor_names
from qtquant.gui.page import Page
from qtquant.gui.settings.rules import RuleDialog
from qtquant.recipe import Recipe
from tests.command import MARKUP_IN_A_NAME, words_of
from tests.nets import Net, finding, save, small_cnn


def _main_job(user, layer, out):
    run = user.run()
    histograms = user.click_layer(layer).histograms
    assert histograms.values.paired
    assert len(histograms.plot.series) == 2
    user.export(out)
    user.wait()
    assert out.read_bytes() == run.file.content
    interpreter = Interpreter(out.read_bytes())
    assert interpreter.run([np.zeros(interpreter.inputs[0]["shape"], np.int8)])[0].shape == (1, 10)
    return run


def test_the_main_job_on_the_example(user, tmp_path):
    user.click(user.window.welcome.examples["Digits"])
    user.wait()
    assert user.document.current.measurement.top1 > 95
    _main_job(user, "pointwise", tmp_path / "out.tflite")
    assert "pointwise_norm" in user.show("Graph").inspector.text.toPlainText()


def test_the_main_job_on_a_real_model(user, corpus, tmp_path):
    user.open(corpus / "models/resnet8.h5", corpus / "data/cifar10/folders")
    assert _main_job(user, "conv2d_3", tmp_path / "out.tflite").measurement.agreement > 95
    assert user.document.measuring.description == "50 of the 200 images from folders"


def _repair(new_user, model, data, folder, **settings):
    user = new_user()
    user.open(model)
    for key, text in settings.items():
        user.type_setting(f"data.{key}", text)
    user.drop(data)
    user.wait()
    first = user.run("int8-fast")
    layers = user.show("Layers")
    user.bench.commands["rank"].trigger()
    user.wait()
    user.click_cell(layers.table, 0)
    worst = min(user.document.current.layers, key=lambda layer: layer.output_sqnr_db)
    user.right_click(layers.table.viewport(), QPoint(10, 10))
    user.pick_from_menu("Keep in float")
    assert [(rule.match, rule.precision) for rule in user.document.recipe.layers] == [(worst.name, "float")]
    second = user.run()
    assert second.measurement.sqnr_db > first.measurement.sqnr_db
    runs = user.show("Runs")
    assert user.column(runs.table, "Model") == ["Original", first.name, second.name]
    assert runs.differences.rows[0] == (worst.name, "–", "precision float", False)
    user.shortcut("s")
    user.choose_file(folder / "work.qtquant")
    user.wait()
    return user


def _contents(document):
    runs = [
        (
            run.name,
            run.recipe,
            run.file.content,
            run.measurement,
            run.layers,
            [record.notes for record in run.records],
            run.findings,
        )
        for run in document.runs
    ]
    return document.recipe, document.original, document.current.name, runs


def test_the_worst_layer_is_mended_and_the_project_survives_a_move(new_user, files, tmp_path):
    (tmp_path / "here").mkdir()
    model, data = (shutil.copy(path, tmp_path / "here") for path in (files.model, files.calibration))
    before = _repair(new_user, model, data, tmp_path / "here")
    assert before.bench.window.close()
    user = new_user()
    user.open((tmp_path / "here").rename(tmp_path / "there") / "work.qtquant")
    assert _contents(user.document) == _contents(before.document)
    assert not user.document.has_unsaved_work
    assert user.click_layer("conv").histograms.values.paired
    assert user.run().file.content == before.document.current.file.content


def test_the_worst_layer_of_a_real_model_is_mended(new_user, corpus, tmp_path):
    before = _repair(
        new_user,
        corpus / "models/mobilenet_v1.tflite",
        corpus / "data/imagenet/calib",
        tmp_path,
        mean="127.5",
        std="127.5",
        label_offset="1",
    )
    user = new_user()
    user.open(tmp_path / "work.qtquant")
    assert _contents(user.document) == _contents(before.document)


def test_every_key_has_a_field_and_an_invalid_value_cannot_be_run(ready):
    panel, run = ready.bench.sidebar, ready.bench.commands["run"]
    keys = {
        f"{name}.{key}" for name, table in Recipe().model_dump().items() if isinstance(table, dict) for key in table
    }
    for fold in panel.folds.values():
        ready.click(fold.header)
    fields = ready.bench.editor.fields
    # Two have a choice of their own.
    assert {field.key for field in fields} | {"data.preprocessing", "device.board"} == keys | {"target"}
    assert all(field.key in field.widget.toolTip() for field in fields)
    ready.type_setting("quantize.weight_bits", "12")
    assert (run.isEnabled(), "quantize.weight_bits" in panel.problem.text()) == (False, True)
    ready.type_setting("quantize.weight_bits", "5")
    ready.type_setting("quantize.weight_bits", "99")
    ready.shortcut("z")
    assert ready.field("quantize.weight_bits").text() == "5"
    ready.type_setting("quantize.skip_conv_layers", "0, 2")
    assert (run.isEnabled(), ready.document.recipe.quantize.skip_conv_layers) == (True, (0, 2))
    ready.shortcut("z")
    ready.shortcut("z")
    assert ready.field("quantize.weight_bits").text() == "8"
    ready.shortcut("y")
    assert ready.document.recipe.quantize.weight_bits == 5
    assert panel.folds["Calibration and rounding"].count.text() == "1"
    ready.pick(panel.device, "Any microcontroller")
    mode = ready.field("quantize.mode")
    assert [mode.itemText(at) for at in range(mode.count()) if mode.model().item(at).isEnabled()] == ["integer", "none"]


def test_rules_are_edited_and_the_command_replays_it_all(ready, tmp_path):
    ready.click(ready.bench.sidebar.folds["Layer rules"].header)
    ready.click(ready.bench.sidebar.rules.add_button)
    dialog = ready.dialog(RuleDialog)
    dialog.fields["match"].widget.clear()
    ready.qtbot.keyClicks(dialog.fields["match"].widget, "*wise")
    ready.qtbot.keyClicks(dialog.fields["weight_bits"].widget, "4")
    assert dialog.verdict.text() == "Matches 2 layers."
    dialog.buttons.accepted.emit()
    run = ready.run()
    assert ready.bench.sidebar.folds["Layer rules"].count.text() == "1"
    ready.bench.commands["copy_command"].trigger()
    words = words_of(QGuiApplication.clipboard().text())
    subprocess.run([sys.executable, "-m", *words, "-o", tmp_path / "a.tflite"], check=True, capture_output=True)
    assert (tmp_path / "a.tflite").read_bytes() == run.file.content


def test_faults_leave_the_window_usable_and_the_work_as_it_was(ready, files, tmp_path):
    first = ready.run("int8-fast")
    ready.type_setting("finetune.epochs", "1000")
    with ready.qtbot.waitSignal(ready.bench.runner.began):
        ready.start_run()
    psutil.Process(ready.bench.runner.worker.pid).kill()
    ready.wait(error="worker process")
    with ready.qtbot.waitSignal(ready.bench.runner.began, timeout=60_000):
        ready.start_run()
    with ready.qtbot.waitSignal(ready.bench.runner.stopped, timeout=60_000):
        ready.shortcut(Qt.Key.Key_Escape, Qt.KeyboardModifier.NoModifier)
    np.save(tmp_path / "wrong.npy", np.ones((3, 5)))
    ready.drop(tmp_path / "wrong.npy")
    ready.wait(error="each sample is 5")
    assert ready.document.runs == (first,)
    assert ready.run("int8-fast").file.content == first.file.content


def test_closing_asks_about_unsaved_work_and_leaves_no_process(ready):
    ready.run("float16")
    ready.type_setting("finetune.epochs", "1000")
    with ready.qtbot.waitSignal(ready.bench.runner.began):
        ready.start_run()
    workers = ready.bench.runner.worker.pid, ready.bench.viewer.worker.pid
    assert not ready.bench.window.close()
    ready.answer("Cancel")
    assert ready.bench.runner.busy
    ready.bench.window.close()
    ready.answer("Discard")
    assert not ready.bench.window.isVisible()
    assert not any(map(psutil.pid_exists, workers))


def test_fine_tuning_draws_curves_and_stop_keeps_a_result(ready):
    ready.type_setting("quantize.weight_bits", "2")
    ready.type_setting("finetune.epochs", "9000")
    ready.start_run()
    page = ready.bench.pages[Page.GRAPH]
    ready.qtbot.waitUntil(lambda: bool(page.training) and len(page.training.points) > 20, timeout=240_000)
    assert page.training.isVisible()
    assert "left" in page.training.time_left.text()
    ready.click(ready.bench.activity.stop_button)
    ready.wait()
    assert "fine-tuning was stopped" in finding(ready.document.current, Code.TRAINING_INCOMPLETE).text
    assert not page.training.time_left.text()


def test_controls_have_names_and_labels_take_no_markup(user, tmp_path):
    model = small_cnn()
    path = save(
        replace(model, graphs=(with_tensor_names(model.main, {"softmax": "<img src=x>"}),)),
        tmp_path / f"{MARKUP_IN_A_NAME}a.tflite",
    )
    user.drop(path)
    user.wait()
    assert user.click_layer("<img src=x>", side=0).inspector.title.text() == "<img src=x>"
    labels = [label for label in user.bench.window.findChildren(QLabel) if "<" in label.text()]
    assert labels
    assert all(label.textFormat() == Qt.TextFormat.PlainText and "<img" not in label.toolTip() for label in labels)
    controls = [widget for kind in (QComboBox, QSpinBox, QLineEdit) for widget in user.bench.window.findChildren(kind)]
    assert all(widget.accessibleName() or isinstance(widget.parent(), QSpinBox) for widget in controls)


def test_open_sizes_are_asked_for_and_a_changed_source_is_noticed(user, tmp_path):
    net = Net()
    model = net.model(net.op("TANH", net.input(1, 1, 3, open_shape=(1, -1, 3))))
    user.open(save(model, tmp_path / "open.tflite"))
    next(box for box in user.dialog(QDialog).findChildren(QSpinBox) if box.isEnabled()).setValue(7)
    user.dialog(QDialog).accept()
    save(small_cnn(), tmp_path / "open.tflite")
    run = user.run("float")
    assert run.model.main.tensors["tanh"].shape == (1, 7, 3)
    assert "has changed on disk" in finding(run, Code.FILE_CHANGED).text
