import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QImage
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QInputDialog,
    QLabel,
    QLineEdit,
    QSpinBox,
)

from qtquant.backends.interpreter import Interpreter
from qtquant.findings import Code
from qtquant.graph import Op
from qtquant.graph.renaming import with_tensor_names
from qtquant.gui import theme
from qtquant.gui.settings.rules import RuleDialog
from qtquant.measure.figures import LAYER_BYTES
from qtquant.passes.identifiers import PassId
from qtquant.recipe import Recipe
from qtquant.session import Role
from tests.nets import Net, convert, finding, ops, random_batch, save, small_cnn


def _main_job(user, layer, out):
    run = user.run()
    user.click_layer(layer)
    histograms = user.bench.histograms
    (edges, before), (same_edges, after) = histograms.drawn[histograms.before], histograms.drawn[histograms.after]
    assert np.array_equal(edges, same_edges)
    assert before.sum() == after.sum() == histograms.drawn[histograms.third][1].sum() > 0
    assert all(plot.isVisible() for plot in (histograms.before, histograms.after))
    user.shortcut("e")
    user.choose_file(out)
    user.wait()
    assert out.read_bytes() == run.file.content
    interpreter = Interpreter(out.read_bytes())
    assert interpreter.run([np.zeros(interpreter.inputs[0]["shape"], np.int8)])[0].shape == (1, 10)
    return run


def test_the_main_job_on_the_example(user, tmp_path):
    user.click(user.bench.window.welcome.example_button)
    user.wait()
    assert user.document.current.measurement.top1 > 95
    _main_job(user, "pointwise", tmp_path / "out.tflite")
    assert "pointwise_norm" in user.bench.inspector.text.toPlainText()
    user.bench.passes.items[PassId.FOLD_BATCH_NORM].setSelected(True)
    user.wait()
    left, right = (canvas.picture for canvas in user.bench.graphs.canvases)
    assert [sum(node.op is Op.BATCH_NORM for node in picture.nodes) for picture in (left, right)] == [4, 0]
    assert {"stem", "stem_norm"} <= left.marked


def test_the_main_job_on_a_real_model(user, corpus, tmp_path):
    user.open(corpus / "models/resnet8.h5", corpus / "data/cifar10/folders")
    assert _main_job(user, "conv2d_3", tmp_path / "out.tflite").measurement.agreement > 95
    assert user.document.measuring.description == "50 of the 200 images from folders"


def _repair(new_user, model, data, folder, **settings):
    user = new_user()
    user.open(model)
    for key, text in settings.items():
        user.type_setting(f"data.{key}", text)
    user.bench.files.drop(data)
    user.wait()
    first = user.run("int8-fast")
    user.show("Layers")
    user.click(user.bench.layers.rank_button)
    user.wait()
    user.click_row(user.bench.layers.table, 0)
    worst = min(user.document.current.layers, key=lambda layer: layer.output_sqnr_db)
    next(action for action in user.bench.menus.of_layer.actions() if action.text() == "Keep in float").trigger()
    assert [(rule.match, rule.precision) for rule in user.document.recipe.layers] == [(worst.name, "float")]
    second = user.run()
    assert second.measurement.sqnr_db > first.measurement.sqnr_db
    user.show("Compare")
    assert [entry.name for entry in user.bench.compare.table.rows] == ["Original", first.name, second.name]
    table = user.bench.compare.table
    assert f"{worst.name}: precision float" in table.model().index(2, table.titles.index("Settings that differ")).data()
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
    model, data = (
        tmp_path / "here" / shutil.copy(path, tmp_path / "here") for path in (files.model, files.calibration)
    )
    before = _repair(new_user, model, data, tmp_path / "here")
    assert before.bench.window.close()
    user = new_user()
    user.open((tmp_path / "here").rename(tmp_path / "there") / "work.qtquant")
    assert _contents(user.document) == _contents(before.document)
    assert not user.document.has_unsaved_work
    user.click_layer("conv")
    assert user.bench.histograms.values.paired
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
    panel, run = ready.bench.settings, ready.bench.commands["run"]
    keys = {
        f"{name}.{key}" for name, table in Recipe().model_dump().items() if isinstance(table, dict) for key in table
    }
    assert set(panel.fields) == keys
    assert all(key in field.widget.toolTip() for key, field in panel.fields.items())
    ready.type_setting("quantize.weight_bits", "12")
    assert (run.isEnabled(), "quantize.weight_bits" in panel.problem.text()) == (False, True)
    ready.type_setting("quantize.weight_bits", "5")
    ready.type_setting("quantize.weight_bits", "99")
    ready.shortcut("z")
    assert panel.fields["quantize.weight_bits"].widget.text() == "5"
    ready.type_setting("quantize.skip_conv_layers", "0, 2")
    assert (run.isEnabled(), ready.document.recipe.quantize.skip_conv_layers) == (True, (0, 2))
    ready.shortcut("z")
    ready.shortcut("z")
    assert panel.fields["quantize.weight_bits"].widget.text() == "8"
    ready.shortcut("y")
    assert ready.document.recipe.quantize.weight_bits == 5
    ready.pick(ready.bench.toolbar.target, "TensorFlow Lite Micro")
    mode = panel.fields["quantize.mode"].widget
    assert [mode.itemText(at) for at in range(mode.count()) if mode.model().item(at).isEnabled()] == ["integer", "none"]


def test_passes_switch_off_rules_are_edited_and_the_command_replays_it_all(ready, tmp_path):
    ready.bench.passes.items[PassId.FUSE_OPERATORS].setCheckState(0, Qt.CheckState.Unchecked)
    ready.bench.settings.rules.add_button.click()
    dialog = ready.dialog(RuleDialog)
    dialog.fields["match"].widget.clear()
    ready.qtbot.keyClicks(dialog.fields["match"].widget, "*wise")
    ready.qtbot.keyClicks(dialog.fields["weight_bits"].widget, "4")
    assert dialog.verdict.text() == "Matches 2 layers."
    dialog.buttons.accepted.emit()
    run = ready.run()
    assert "RELU" in ops(run.model)
    assert ready.bench.passes.items[PassId.CALIBRATE].text(2).endswith(" s")
    ready.bench.commands["copy_command"].trigger()
    words = shlex.split(QGuiApplication.clipboard().text())
    subprocess.run([sys.executable, "-m", *words, "-o", tmp_path / "a.tflite"], check=True, capture_output=True)
    assert (tmp_path / "a.tflite").read_bytes() == run.file.content


def test_faults_leave_the_window_usable_and_the_work_as_it_was(ready, files, tmp_path):
    first = ready.run("int8-fast")
    ready.type_setting("finetune.epochs", "1000")
    with ready.qtbot.waitSignal(ready.bench.runner.began):
        ready.press("run")
    os.kill(ready.bench.runner.worker.pid, signal.SIGKILL)
    ready.wait(error="was killed")
    with ready.qtbot.waitSignal(ready.bench.runner.began, timeout=60_000):
        ready.press("run")
    with ready.qtbot.waitSignal(ready.bench.runner.stopped, timeout=60_000):
        ready.shortcut(Qt.Key.Key_Escape, Qt.KeyboardModifier.NoModifier)
    np.save(tmp_path / "wrong.npy", np.ones((3, 5)))
    ready.bench.files.drop(tmp_path / "wrong.npy")
    ready.wait(error="each sample is 5")
    ready.shortcut("e")
    ready.dialog(QDialog).setOption(ready.dialog(QDialog).Option.DontConfirmOverwrite)
    ready.choose_file(files.model)
    ready.wait(error="would overwrite the source")
    assert ready.document.runs == (first,)
    assert ready.run("int8-fast").file.content == first.file.content


def test_closing_asks_about_unsaved_work_and_leaves_no_process(ready):
    ready.run("float16")
    ready.type_setting("finetune.epochs", "1000")
    with ready.qtbot.waitSignal(ready.bench.runner.began):
        ready.press("run")
    workers = ready.bench.runner.worker.pid, ready.bench.viewer.worker.pid
    assert not ready.bench.window.close()
    ready.answer("Cancel")
    assert ready.bench.runner.busy
    ready.bench.window.close()
    ready.answer("Discard")
    assert not ready.bench.window.isVisible()
    for pid in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_fine_tuning_draws_curves_and_stop_keeps_a_result(ready):
    ready.type_setting("quantize.weight_bits", "2")
    ready.type_setting("finetune.epochs", "9000")
    ready.press("run")
    ready.qtbot.waitUntil(lambda: len(ready.bench.training.points) > 20, timeout=240_000)
    assert ready.bench.training.isVisible()
    assert "left" in ready.bench.training.time_left.text()
    ready.press("stop")
    ready.wait()
    assert "fine-tuning was stopped" in finding(ready.document.current, Code.TRAINING_INCOMPLETE).text


def test_runs_are_compared_renamed_restored_tuned_and_deleted(ready, files, tmp_path):
    compare, document = ready.bench.compare, ready.document
    ready.show("Compare")
    ready.click(compare.buttons[0])
    ready.wait()
    assert len(document.runs) == 9
    ready.click_row(compare.table, 1)
    ready.click_row(compare.table, 3, modifier=Qt.KeyboardModifier.ControlModifier)
    assert (document.baseline.name, document.current.name) == ("Run 1: int8", "Run 3: int4")
    ready.bench.commands["restore"].trigger()
    assert document.recipe == Recipe.preset("int4")
    ready.bench.commands["rename"].trigger()
    ready.dialog(QInputDialog).setTextValue("small")
    ready.dialog(QInputDialog).accept()
    assert compare.table.rows[3].name == "small"
    ready.bench.commands["delete"].trigger()
    ready.answer("Delete")
    assert "small" not in [run.name for run in document.runs]
    (tmp_path / "theirs.tflite").write_bytes(convert(small_cnn(), "int8-fast", random_batch(small_cnn())).file.content)
    ready.click(compare.buttons[2])
    ready.choose_file(tmp_path / "theirs.tflite")
    ready.wait()
    assert document.current.measurement.sqnr_db > 25
    ready.click(compare.buttons[1])
    ready.dialog(QDialog).findChild(QDoubleSpinBox).setValue(6.5)
    ready.dialog(QDialog).accept()
    ready.wait()
    assert document.current.measurement.bytes <= 6.5 * 1024
    assert document.recipe == document.current.recipe
    ready.bench.commands["forget_evaluation"].trigger()
    ready.wait()
    assert {run.measurement.samples_id for run in document.runs} == {document.data[Role.CALIBRATION].samples_id}


def test_every_view_follows_the_selection_in_both_themes(ready, tmp_path):
    bench = ready.bench
    ready.run("int4")
    ready.qtbot.keyClicks(bench.graphs.search, "dense")
    assert [canvas.picture.selected for canvas in bench.graphs.canvases] == [["dense"], ["dense"]]
    bench.graphs.canvases[0].zoom_by(2)
    assert bench.graphs.canvases[1].zoom == bench.graphs.canvases[0].zoom
    for shade in (theme.Theme.DARK, theme.Theme.LIGHT):
        theme.follow(shade)
        for at in range(bench.graphs.colouring.count()):
            bench.graphs.colouring.setCurrentIndex(at)
            bench.graphs.repaint()
    histograms = bench.histograms
    histograms.channel.setValue(3)
    assert np.count_nonzero(histograms.drawn[histograms.after][1]) <= 15
    histograms.noise.setValue(0)
    np.testing.assert_array_equal(histograms.drawn[histograms.after][1], histograms.drawn[histograms.before][1])
    for box in (histograms.log, histograms.overlay, histograms.ranges):
        box.click()
    ready.pick(histograms.subject, "Activations")
    ready.wait()
    assert histograms.values.after.shape == (10, 16)
    ready.show("Layers")
    assert [layer.name for layer in bench.layers.table.selected()] == ["dense"]
    bench.layers.chart_figure(LAYER_BYTES)
    ready.show("Samples")
    answers, first = ready.document.current.measurement.answers, bench.samples.table.rows[0]
    assert (answers.classes[first] != answers.original_classes[first]) == (answers.classes != answers.original_classes)
    assert next(iter(bench.samples.view.actual.values())).argmax() == answers.classes[first]
    for name, start in (("graph.svg", b"<?xml"), ("graph.png", b"\x89PNG")):
        bench.commands["export_graph"].trigger()
        ready.choose_file(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert QImage(str(tmp_path / "graph.png")).height() > 1000
    assert bench.window.minimumSizeHint().boundedTo(bench.window.size()) == bench.window.minimumSizeHint()
    assert (bench.window.width(), bench.window.height()) == (1280, 720)


def test_controls_have_names_and_labels_take_no_markup(user, tmp_path):
    model = small_cnn()
    path = save(
        replace(model, graphs=(with_tensor_names(model.main, {"softmax": "<img src=x>"}),)), tmp_path / "<i>a.tflite"
    )
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    user.bench.window.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    )
    user.wait()
    user.click_layer("<img src=x>", side=0)
    assert "<img src=x>" in user.bench.inspector.text.toPlainText()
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
