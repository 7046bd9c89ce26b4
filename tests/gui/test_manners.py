"""Shortcuts, the Export dialog, progress, and recovery after a crash."""

import gc
import subprocess
import sys

import pytest
from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QFont, QGuiApplication
from PySide6.QtWidgets import QApplication, QCheckBox, QFileDialog, QRadioButton

from qtquant.gui import theme
from qtquant.gui.activity import Pace
from qtquant.gui.application import load_workbench
from qtquant.gui.export_dialog import ExportDialog, Format
from qtquant.gui.page import Page
from qtquant.gui.window import Window
from qtquant.recipe import Recipe
from qtquant.workspace.document import Change
from tests.command import words_of


def test_shortcuts_work_from_a_text_field_and_take_what_is_typed_there(ready):
    ready.choose_preset("int8-fast")
    field = ready.field("quantize.weight_bits")
    ready.activate()
    field.setFocus()
    field.selectAll()
    ready.qtbot.keyClicks(field, "5")
    ready.shortcut("r")
    ready.wait()
    assert ready.document.current.recipe.quantize.weight_bits == 5
    for key, kind in (("e", ExportDialog), ("d", QFileDialog)):
        ready.activate()
        field.setFocus()
        ready.shortcut(key)
        ready.dialog(kind).reject()
    for page in list(Page)[1:]:
        ready.activate()
        field.setFocus()
        ready.shortcut(str(page.value))
        assert ready.bench.pages.page is page
    assert field.text() == "5"


def test_the_suffix_picks_the_format_and_enter_writes_it(ready, tmp_path):
    run = ready.run("int8-fast")
    for suffix in ("tflite", "zip", "CC", "py", "html", "json", "csv", "toml"):
        ready.export(tmp_path / f"out.{suffix}")
        ready.wait()
    assert (tmp_path / "out.tflite").read_bytes() == run.file.content
    assert Recipe.load(tmp_path / "out.toml") == run.recipe
    starts = {"zip": b"PK", "html": b"<!", "json": b"{"}
    assert all((tmp_path / f"out.{suffix}").read_bytes().startswith(start) for suffix, start in starts.items())
    assert all((tmp_path / f"out.{suffix}").stat().st_size > 200 for suffix in ("CC", "h", "py", "csv"))


def test_the_export_dialog_refuses_what_cannot_be_written_and_asks_before_it_replaces(ready, files, tmp_path):
    run = ready.run("float16")
    refusals = {
        tmp_path / "out.onnx": "No format ends in .onnx",
        tmp_path / "nowhere" / "out.tflite": "does not exist",
        files.model: "would overwrite the source",
        tmp_path: "Give the file a name",
        tmp_path / f"{'x' * 300}.tflite": "too long",
    }
    for path, reason in refusals.items():
        ready.export(path)
        dialog = ready.dialog(ExportDialog)
        assert reason in dialog.problem.text()
        dialog.reject()

    (tmp_path / "old.tflite").write_bytes(b"old")
    ready.export(tmp_path / "old.tflite")
    ready.answer("Cancel")
    assert (tmp_path / "old.tflite").read_bytes() == b"old"
    ready.click(ready.dialog(ExportDialog).export_button)
    ready.answer("Replace")
    ready.wait()
    assert (tmp_path / "old.tflite").read_bytes() == run.file.content


def test_the_copied_command_makes_the_runs_file_though_the_settings_have_moved_on(ready, tmp_path):
    run = ready.run("int4")
    ready.choose_preset("float16")
    assert "Back to run 1's settings" in ready.buttons(ready.bench.sidebar)
    ready.shortcut("e")
    dialog = ready.dialog(ExportDialog)
    ready.qtbot.keyClicks(dialog.path, str(tmp_path / "it's $HOME"))
    assert dialog.formats[Format.MODEL].isChecked()
    ready.click(dialog.copy_button)
    dialog.reject()
    subprocess.run(
        [sys.executable, "-m", *words_of(QGuiApplication.clipboard().text())], check=True, capture_output=True
    )
    assert (tmp_path / "it's $HOME.tflite").read_bytes() == run.file.content


def test_the_time_left_comes_from_the_pace_of_the_present_count():
    pace = Pace()
    pace.note(0, 10, now=100)
    pace.note(1, 10, now=100.1)
    assert pace.seconds_left(100.1) is None
    pace.note(2, 10, now=104)
    assert pace.seconds_left(105) == pytest.approx(15)
    assert pace.seconds_left(121) is None
    pace.note(0, 50, now=106)
    assert pace.seconds_left(106) is None


def test_a_long_step_shows_its_time_left_and_stops_by_its_button(ready):
    ready.type_setting("finetune.epochs", "9000")
    ready.start_run()
    activity = ready.bench.activity
    ready.qtbot.waitUntil(
        lambda: "Fine-tune" in activity.task.text() and "left" in activity.time_left.text(), timeout=120_000
    )
    ready.click(activity.stop_button)
    ready.wait()
    assert not activity.isVisible()


def _wait_for_the_copy(user):
    user.qtbot.waitUntil(lambda: not user.bench.recovery.timer.isActive())
    user.wait()


def test_unsaved_work_is_recovered_after_a_crash_but_not_from_a_window_that_lives(ready, new_user, tmp_path):
    run = ready.run("int8-fast")
    ready.type_setting("quantize.weight_bits", "6")
    _wait_for_the_copy(ready)
    assert not new_user().window.banner.isVisible()

    # As a signal ends it: nobody is asked about the work.
    ready.bench.shut_down()
    user = new_user()
    assert "did not close properly" in user.window.banner.message.text()
    user.press("Recover it")
    user.wait()
    assert [each.file.content for each in user.document.runs] == [run.file.content]
    assert (user.document.recipe.quantize.weight_bits, user.document.has_unsaved_work) == (6, True)
    assert user.document.measuring.count == run.measurement.samples

    user.shortcut("s")
    user.choose_file(tmp_path / "work.qtquant")
    user.wait()
    _wait_for_the_copy(user)
    assert not list((tmp_path / "recovery").rglob("*.qtquant"))


def test_settings_alone_are_recovered_even_after_a_launch_with_a_model(user, new_user, files):
    user.open(files.model)
    user.choose_preset("int4")
    _wait_for_the_copy(user)
    user.bench.shut_down()

    user = new_user()
    user.open(files.model)
    user.press("Recover it")
    user.wait()
    assert (user.document.recipe.preset_title, user.document.has_unsaved_work) == ("int4", True)
    assert not user.window.banner.isVisible()


def test_work_that_was_discarded_is_not_offered_again(ready, new_user, tmp_path):
    ready.run("float16")
    _wait_for_the_copy(ready)
    assert list((tmp_path / "recovery").rglob("*.qtquant"))
    ready.window.close()
    ready.answer("Discard")
    assert not new_user().window.banner.isVisible()


def test_what_is_dropped_while_the_window_still_loads_is_opened(qtbot, files, tmp_path):
    window = Window(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))
    window.request([files.calibration])
    window.request([files.model])
    bench = load_workbench(window, tmp_path)
    try:
        qtbot.waitUntil(lambda: bool(bench.document.data), timeout=60_000)
        assert bench.document.opened.path == files.model
    finally:
        gc.unfreeze()
        bench.shut_down()
        window.deleteLater()


def test_a_drop_of_loose_images_is_explained(user, tmp_path):
    user.drop(tmp_path / "a.png", tmp_path / "b.png")
    user.wait(error="images go in their folder")


@pytest.mark.parametrize("shade", [theme.Theme.DARK, theme.Theme.LIGHT])
@pytest.mark.parametrize("kind", [QCheckBox, QRadioButton])
def test_an_empty_box_stands_out_from_its_card(qtbot, shade, kind):
    theme.follow(shade)
    box = kind()
    qtbot.addWidget(box)
    image = box.grab().toImage()
    lightness = [image.pixelColor(x, image.height() // 2).lightness() for x in range(image.width())]
    assert max(lightness) - min(lightness) > 80


def test_every_page_fits_1280_by_720_with_no_stray_window_and_run_stays_in_its_place(ready):
    strays = []
    ready.document.listen(lambda: strays.extend(_other_windows(ready)), *Change)
    ready.pick(ready.bench.sidebar.device, "Raspberry Pi Pico")
    ready.run("int8-fast")
    for page in Page:
        ready.show(page.title)
        least = ready.window.minimumSizeHint()
        assert least.width() <= 1280
        assert least.height() <= 720
    assert not strays

    place = ready.bench.sidebar.run_button.pos()
    for _ in range(6):
        ready.document.add(ready.document.current)
    ready.wait()
    assert ready.bench.sidebar.run_button.pos() == place


@pytest.fixture
def large_font(qapp):
    usual = qapp.font()
    qapp.setFont(QFont(usual.family(), 12))
    theme.lines.cache_clear()
    yield
    qapp.setFont(usual)
    theme.lines.cache_clear()


def test_the_header_fits_1280_under_a_large_font(large_font, ready):
    ready.run("float16")
    assert ready.bench.header.right.isVisible()
    assert ready.bench.header.minimumSizeHint().width() <= 1280


def _other_windows(user):
    shown = [widget for widget in QApplication.topLevelWidgets() if widget.isVisible() and widget is not user.window]
    return [widget for widget in shown if widget.windowType() != Qt.WindowType.Popup]
