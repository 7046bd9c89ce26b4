"""The Start, Summary, Samples and Runs pages."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QInputDialog

from qtquant.bundled import DIGITS, SHAPES
from qtquant.gui.page import Page
from qtquant.gui.views.layers import figure_column
from qtquant.importers import Source
from qtquant.measure.figures import SCORE_ALONE
from qtquant.measure.task_score import Grade
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from qtquant.tasks.display import Mask
from qtquant.workspace.project.opening import list_runs
from tests import trained
from tests.export.cases import colour_classifier, save_class_folders, two_headed
from tests.nets import convert, random_batch, save, small_cnn


def test_the_second_example_is_a_segmenter_with_readable_masks_and_leaves_no_settings_behind(user, files):
    user.click(user.window.welcome.examples[SHAPES.title])
    user.wait()
    assert user.document.current.verdict.grade is Grade.GOOD
    assert user.bench.pages.currentWidget().tiles.score.title.text().startswith("Mean IoU,")
    page = user.show("Samples")
    assert [panel.title for panel in page.panels.panels] == ["Labels", "Original", "Run 1", "Difference"]
    (answer,) = page.view.answers
    assert isinstance(answer.right, Mask)
    assert np.mean(answer.right.classes == answer.truth.classes) > 0.98
    assert {name for name, _ in page.panels.legend} <= {"circle", "square", "triangle"}
    assert not page.matrix.isVisible()
    # The thumbnails have the preprocessing undone.
    pictures = np.load(SHAPES.calibration)["x"]
    assert (pictures == page.view.input.picture).all(axis=(1, 2, 3)).any()

    user.drop(files.model)
    user.answer("Discard")
    user.wait()
    assert user.document.recipe.device.board is None


def test_a_wrong_choice_of_preprocessing_marks_the_right_one_and_a_click_takes_it(user):
    user.open(DIGITS.model, DIGITS.calibration)
    card = user.show("Start").preprocessing
    user.press("Pixels 0 to 1", card)
    user.wait()
    assert user.bench.sidebar.suitability.text() == "It does not suit the model"
    user.pick(user.bench.sidebar.preprocessing, "Pixels 0 to 255 (suggested)")
    user.wait()
    assert card.options["Pixels 0 to 255"].isChecked()
    assert user.bench.verdict.headline.text() == "Ready to run"


def test_a_cell_of_the_confusion_matrix_lists_its_samples_and_changed_answers_come_first(user):
    user.open(DIGITS.model, DIGITS.calibration, DIGITS.evaluation)
    user.choose_preset("int8-fast")
    user.type_setting("quantize.weight_bits", "3")
    answers = user.run().measurement.answers
    changed = np.flatnonzero(np.not_equal(answers.classes, answers.original_classes)).tolist()
    user.press("Show them", user.show("Summary").topics)
    user.wait()
    page = user.bench.pages.currentWidget()
    assert changed
    assert sorted(page.table.rows[: len(changed)]) == changed
    assert page.view.answers[0].right.scores.argmax() == answers.classes[page.table.rows[0]]

    cell = answers.labels[changed[0]], answers.classes[changed[0]]
    user.click_cell(page.matrix, *cell)
    user.wait()
    expected = [sample for sample in range(500) if (answers.labels[sample], answers.classes[sample]) == cell]
    assert sorted(page.table.rows) == expected
    assert page.view.index in expected
    user.click(page.show_all_button)
    assert len(page.table.rows) == 500


@pytest.mark.parametrize("task", ["sound_denoiser", "sharpener"])
def test_no_error_at_all_is_said_and_drawn_blank(user, tmp_path, task):
    case = getattr(trained, task)()
    np.save(tmp_path / "x.npy", case.calibration[:12])
    user.open(save(case.model, tmp_path / "model.tflite"), tmp_path / "x.npy")
    user.run("float")
    panels = user.show("Samples").panels
    assert (panels.panels[-1].title, panels.panels[-1].remark) == ("Difference", "None at all")
    image = panels.grab().toImage()
    middle_of_last = image.pixelColor(image.width() * 7 // 8, image.height() // 3)
    assert middle_of_last.saturation() < 30
    # Exact layers have no error, and so cannot stretch the chart.
    assert user.show("Layers").chart.plot.viewRange()[1][1] < 2


def test_a_bar_of_the_summary_leads_to_its_layer_in_the_graph(ready):
    ready.run("int8-fast")
    chart = ready.show("Summary").flash
    plot = chart.plot
    place = plot.mapFromScene(
        plot.getViewBox().mapViewToScene(QPointF(chart.names.index("dense"), plot.viewRange()[1][1] / 2))
    )
    ready.click(plot.viewport(), pos=place)
    ready.wait()
    assert ready.bench.pages.page is Page.GRAPH
    assert ready.bench.pages.currentWidget().inspector.title.text() == "dense"


def test_runs_are_compared_named_pinned_restored_and_deleted(ready, tmp_path):
    document = ready.document
    ready.run("float")
    page = ready.show("Runs")
    ready.click(page.buttons["presets"])
    ready.wait()
    assert len(document.runs) == 11
    areas = [area for _, area in page.plot.labels]
    assert len(areas) >= 5
    assert not any(first.intersects(second) for first, second in combinations(areas, 2))

    ready.press("All figures")
    ready.wait()
    page.table.horizontalScrollBar().setValue(page.table.horizontalScrollBar().maximum())
    assert page.table.columnViewportPosition(0) < page.frozen_column.columnViewportPosition(0) == 0
    ready.click_cell(page.frozen_column, 2)
    ready.click_cell(page.frozen_column, 4, modifier=Qt.KeyboardModifier.ControlModifier)
    ready.wait()
    assert (document.baseline.name, document.current.name) == ("Run 2: int8", "Run 4: int4")
    assert page.differences.rows[0] == ("Weight bits", "8", "4", False)
    ready.bench.commands["restore"].trigger()
    assert document.recipe == Recipe.preset("int4")

    ready.click(page.buttons["rename"])
    ready.dialog(QInputDialog).setTextValue("small")
    ready.dialog(QInputDialog).accept()
    ready.click(page.buttons["pin"])
    ready.wait()
    assert ready.column(page.table, "Model")[:2] == ["Original", "small"]
    run_list = ready.bench.sidebar.run_list
    ready.right_click(run_list.viewport(), run_list.visualItemRect(run_list.item(0)).center())
    ready.pick_from_menu("Delete all unpinned")
    ready.answer("Delete")
    ready.shortcut("s")
    ready.choose_file(tmp_path / "work.qtquant")
    ready.wait()
    assert [(run.name, run.pinned) for run in list_runs(tmp_path / "work.qtquant")] == [("small", True)]
    ready.click(page.buttons["delete"])
    ready.answer("Delete")
    ready.wait()
    assert page.empty.isVisible()


def test_another_tools_file_and_a_tuned_one_join_the_comparison_on_the_same_samples(ready, tmp_path):
    document = ready.document
    ready.run("int8-fast")
    page = ready.show("Runs")
    (tmp_path / "theirs.tflite").write_bytes(convert(small_cnn(), "int8-fast", random_batch(small_cnn())).file.content)
    ready.click(page.buttons["outside"])
    ready.choose_file(tmp_path / "theirs.tflite")
    ready.wait()
    assert document.current.measurement.sqnr_db > 25
    for each in Page:
        ready.show(each.title)

    ready.click(ready.bench.sidebar.tune_button)
    ready.dialog(QDialog).findChild(QDoubleSpinBox).setValue(6.5)
    ready.dialog(QDialog).accept()
    ready.wait()
    assert document.current.measurement.bytes <= 6.5 * 1024
    assert document.recipe == document.current.recipe
    ready.bench.commands["forget_evaluation"].trigger()
    ready.wait()
    assert {run.measurement.samples_id for run in document.runs} == {document.data[Role.CALIBRATION].samples_id}


def test_each_page_says_what_to_do_before_there_is_anything_to_show(user, files):
    user.open(files.model)
    assert list(user.buttons(user.bench.verdict)) == ["Add samples…"]
    for title, expected in (("Summary", "Run"), ("Layers", "Run"), ("Samples", "Add samples…"), ("Runs", "Run")):
        assert list(user.buttons(user.show(title))) == [expected]
    user.choose_preset("float16")
    user.click(user.show("Summary").empty.button)
    user.wait()
    assert user.bench.verdict.headline.text() == "Its accuracy is not measured"


def test_each_head_has_its_own_score_and_classes_on_every_page(user, tmp_path):
    save_class_folders(tmp_path / "images")
    user.open(save(two_headed(), tmp_path / "heads.tflite"), tmp_path / "images")
    run = user.run("int8-fast")
    summary = user.show("Summary")
    assert user.column(summary.outputs, "Output") == ["colour", "shade"]
    assert user.column(summary.outputs, "Score") == ["Top-1", "Agreement"]
    assert f" at {run.measurement.task.outputs[0]}," in summary.tiles.score.title.text()

    runs, shade = user.show("Runs"), run.measurement.scores[1]
    assert user.column(runs.table, "Top-1 at colour") == ["100.0%", "100.0%"]
    assert user.column(runs.table, "Agreement at shade") == ["–", f"{shade.result:.1f}%"]
    user.pick(runs.accuracy, "Agreement at shade")
    user.wait()
    assert [(point.score, point.margin) for point in runs.plot.points] == [(shade.result, shade.margin)]

    samples = user.show("Samples")
    assert samples.panels.panels[1].remark.endswith("✓")
    user.pick(samples.output, "shade")
    assert (samples.matrix_title.text(), samples.classes_title.text()) == ("Confusion at colour", "By class at shade")
    assert samples.panels.panels[1].remark == f"Answer: {samples.view.answers[1].left.scores.argmax()}"


def test_layers_sort_by_their_score_when_one_leaves_nothing_of_the_output():
    model = colour_classifier()
    session = Session(Source(model), Recipe.preset("int8-fast"), {Role.CALIBRATION: random_batch(model)})
    layer = session.convert(Detail.LAYERS).layers[0]
    unknown, fine, ruinous = (replace(layer, output_score=50.0, output_sqnr_db=db) for db in (None, 30.0, 0.0))
    ordered = figure_column(SCORE_ALONE).sorted([unknown, fine, ruinous], Qt.SortOrder.AscendingOrder)
    assert ordered == [ruinous, fine, unknown]
