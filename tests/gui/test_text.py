"""Text in the window: choosing its tokenizer, seeing the sentences, and keeping both in a project."""

import pytest
from PySide6.QtCore import Qt

from tests.text_nets import REVIEWS, WORDS, write_classifier, write_reviews, write_tokenizer

MARKUP = "<b>good</b> 😀 film"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "work").mkdir()
    write_classifier(folder)
    write_tokenizer(folder / "tokenizer.json")
    write_reviews(folder / "reviews.csv", [(MARKUP, 1), *REVIEWS])
    return folder


def test_text_leads_to_its_tokenizer_and_a_project_moves_with_it(user, folder):
    user.drop(folder / "model.onnx", folder / "reviews.csv")
    user.wait(error="needs a tokenizer")
    user.press("Choose the tokenizer", user.window.banner)
    user.choose_file(write_tokenizer(folder / "other.json", [*WORDS[:4], *"abcdefghijklm", *WORDS[4:]]))
    user.wait(error="is not this model's tokenizer")
    user.press("Choose the tokenizer", user.window.banner)
    user.choose_file(folder / "tokenizer.json")
    user.wait()
    assert user.bench.sidebar.preprocessing.currentText() == "tokenizer.json"

    user.add_samples("evaluation", folder / "reviews.csv")
    assert user.run().measurement.task.result == 100
    page = user.show("Samples")
    row = user.column(page.table, "Sentence").index(MARKUP)
    assert "&lt;b&gt;" in page.table.model().index(row, 0).data(Qt.ItemDataRole.ToolTipRole)
    user.click_cell(page.table, row)
    user.wait()
    assert page.view.input.text == MARKUP

    user.shortcut("s")
    user.choose_file(folder / "text.qtquant")
    user.wait()
    moved = folder.rename(folder.with_name("moved"))
    user.drop(moved / "text.qtquant")
    user.wait()
    document = user.document
    assert (
        document.recipe.data.tokenizer_file == document.current.recipe.data.tokenizer_file == moved / "tokenizer.json"
    )
    assert (document.measuring.texts[0], document.has_unsaved_work) == (MARKUP, False)

    (moved / "tokenizer.json").rename(moved / "renamed.json")
    user.drop(moved / "text.qtquant")
    user.wait(error="there is no such tokenizer")
    user.press("Choose the tokenizer", user.window.banner)
    user.choose_file(moved / "renamed.json")
    user.wait()
    assert [info.count for info in document.data.values()] == [len(REVIEWS) + 1] * 2
    user.export(moved / "out.cc")
    user.wait()
    assert (moved / "out.cc").exists()


def test_a_tokenizer_may_be_dropped_with_the_model_and_the_text(user, folder):
    (folder / "lines.txt").write_text("\n".join(text for text, _ in REVIEWS))
    user.drop(folder / "tokenizer.json", folder / "lines.txt", folder / "model.onnx")
    user.wait()
    assert set(user.column(user.show("Samples").table, "Sentence")) < {text for text, _ in REVIEWS}
    assert user.document.measuring.tokens == 16
