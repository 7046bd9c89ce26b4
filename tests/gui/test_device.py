import zipfile

import numpy as np
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit, QPushButton, QTabWidget

from qtquant.findings import Code
from qtquant.gui.export_dialog import ExportDialog
from qtquant.measure.task_score import Grade
from tests.memory.graphs import wide_then_narrow
from tests.nets import random_batch, save


def _codes(run):
    return {finding.code for finding in run.findings}


def test_a_board_is_chosen_and_a_model_is_made_to_fit_it(user, tmp_path):
    model, bench, document = wide_then_narrow(), user.bench, user.document
    np.save(tmp_path / "data.npy", random_batch(model, 24)["x"][:, 0])
    user.open(save(model, tmp_path / "model.tflite"), tmp_path / "data.npy")
    user.pick(bench.sidebar.device, "ST NUCLEO-L476RG")
    assert (document.recipe.device.board, document.recipe.target) == ("nucleo-l476rg", "micro")
    assert user.field("device.ram").placeholderText() == "64 KiB"

    assert user.run().verdict.grade is Grade.BAD
    assert bench.verdict.headline.text() == "It needs too much RAM"
    assert user.show("Summary").tiles.ram.gauge.share > 1
    user.press("Run the first layers in", bench.verdict)
    user.wait()
    assert {Code.FITS, Code.TILED} <= _codes(document.current)
    for page in ("Layers", "Runs", "Samples", "Graph"):
        user.show(page)

    user.type_setting("device.ram", "40 KiB")
    user.shortcut("t")
    user.dialog(QDialog).accept()
    user.wait()
    assert document.current.measurement.footprint.ram <= 40 << 10
    assert document.recipe == document.current.recipe

    user.pick(bench.sidebar.device, "Any phone or computer")
    assert (document.recipe.device.board, document.recipe.device.ram) == (None, None)
    user.choose_preset("dynamic")
    user.pick(bench.sidebar.device, "Any microcontroller")
    assert (document.recipe.target, document.recipe.preset_title) == ("micro", "int8")
    assert "cannot run dynamic" in bench.notices.toast.text()


def test_a_firmware_library_and_its_snippet_come_from_the_window(ready, tmp_path):
    ready.run("int8-fast")
    ready.export(tmp_path / "net.zip")
    ready.wait()
    assert "net/src/net.cpp" in zipfile.ZipFile(tmp_path / "net.zip").namelist()
    assert "converted for LiteRT" in ready.bench.window.banner.message.text()
    ready.bench.commands["snippets"].trigger()
    dialog = ready.dialog(QDialog)
    ready.click(next(button for button in dialog.findChildren(QPushButton) if "Copy" in button.text()))
    assert "reshape(1, 12, 12, 3)" in QApplication.clipboard().text()
    dialog.reject()

    ready.bench.commands["export"].trigger()
    export = ready.dialog(ExportDialog)
    export.path.setText(str(tmp_path / "net.zip"))
    ready.press("How to call it", export)
    ready.qtbot.waitUntil(lambda: export.findChild(QTabWidget) is not None, timeout=60_000)
    pages = export.findChildren(QPlainTextEdit)
    assert any("net.h" in page.toPlainText() for page in pages)
    export.reject()
