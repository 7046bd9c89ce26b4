import zipfile

import numpy as np
from PySide6.QtWidgets import QApplication, QDialog, QPushButton

from qtquant.findings import Code
from qtquant.measure.task_score import Grade
from tests.memory.graphs import wide_then_narrow
from tests.nets import random_batch, save


def _codes(run):
    return {finding.code for finding in run.findings}


def test_a_board_is_chosen_and_a_model_is_made_to_fit_it(user, tmp_path):
    model, bench, document = wide_then_narrow(), user.bench, user.document
    np.save(tmp_path / "data.npy", random_batch(model, 24)["x"][:, 0])
    user.open(save(model, tmp_path / "model.tflite"), tmp_path / "data.npy")
    fields = bench.settings.fields
    user.pick(fields["device.board"].widget, "ST NUCLEO-L476RG")
    assert (document.recipe.device.board, bench.toolbar.target.currentData()) == ("nucleo-l476rg", "micro")
    assert fields["device.ram"].widget.placeholderText() == "64.0 KiB"

    assert user.run().verdict.grade is Grade.BAD
    user.click(bench.verdict.remedy_button)
    user.wait()
    assert {Code.FITS, Code.TILED} <= _codes(document.current)
    for page in ("Layers", "Compare", "Samples", "Graph"):
        user.show(page)

    user.type_setting("device.ram", "40 KiB")
    user.shortcut("t")
    user.dialog(QDialog).accept()
    user.wait()
    assert document.current.measurement.footprint.ram <= 40 << 10
    assert document.recipe == document.current.recipe

    user.pick(bench.toolbar.target, "LiteRT")
    assert (document.recipe.device.board, fields["device.board"].widget.currentText()) == (None, "")


def test_a_firmware_library_and_its_snippet_come_from_the_window(ready, tmp_path):
    ready.run("int8-fast")
    ready.bench.commands["export_firmware"].trigger()
    ready.choose_file(tmp_path / "net.zip")
    ready.wait()
    assert "net/src/net.cpp" in zipfile.ZipFile(tmp_path / "net.zip").namelist()
    assert "converted for LiteRT" in ready.bench.window.banner.message.text()
    ready.bench.commands["snippets"].trigger()
    dialog = ready.dialog(QDialog)
    ready.click(next(button for button in dialog.findChildren(QPushButton) if "Copy" in button.text()))
    assert "reshape(1, 12, 12, 3)" in QApplication.clipboard().text()
    dialog.reject()
