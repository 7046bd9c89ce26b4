"""Text from end to end: by the command, the API and a session."""

from dataclasses import replace

import pytest

import qtquant
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from tests import command
from tests.onnx_nets import shapes
from tests.text_nets import REVIEWS, WORDS, write_classifier, write_reviews, write_tokenizer


@pytest.fixture
def folder(tmp_path):
    write_classifier(tmp_path)
    write_tokenizer(tmp_path / "tokenizer.json")
    write_reviews(tmp_path / "reviews.csv")
    return tmp_path


def test_the_command_finds_the_tokenizer_beside_the_recipe_and_measures_at_the_calibrated_length(folder):
    (folder / "recipe.toml").write_text('[data]\ntokenizer = "tokenizer.json"')
    (folder / "short.txt").write_text("\n".join(text for text, _ in REVIEWS if "so" not in text))
    (elsewhere := folder / "elsewhere").mkdir()
    options = "--recipe", "../recipe.toml", "--data", "../short.txt", "--eval", "../reviews.csv"
    done = command.qtquant("convert", "../model.onnx", "-o", "out.tflite", *options, cwd=elsewhere)
    said = " ".join((done.stdout + done.stderr).split())
    assert "Measured on 24 sentences from reviews.csv" in said
    assert "6 of 24 sentences were cut to 8 tokens" in said


def test_the_command_never_overwrites_the_tokenizer(folder):
    options = "--data", "reviews.csv", "--set", "data.tokenizer=tokenizer.json", "--report", "tokenizer.json"
    done = command.qtquant("convert", "model.onnx", "-o", "out.tflite", *options, cwd=folder, status=2)
    assert "would overwrite" in done.stderr


def test_the_api_takes_a_list_and_one_inputs_shape_settles_the_length(folder):
    recipe = Recipe(data={"tokenizer": folder / "tokenizer.json", "shapes": {"input_ids": [1, 12]}})
    result = qtquant.convert(folder / "model.onnx", recipe, [text for text, _ in REVIEWS])
    assert shapes(result)["attention_mask"][1] == 12
    # The original's length is open, so the result's is taken.
    open_length = recipe.with_values({"data.shapes": {}})
    _, figures = qtquant.compare([folder / "model.onnx", result], folder / "reviews.csv", open_length)
    assert figures.samples == len(REVIEWS)


def test_a_tokenizer_that_changes_on_disk_gives_other_samples(folder):
    write_reviews(folder / "reviews.csv", REVIEWS * 10)
    recipe = Recipe(data={"tokenizer": folder / "tokenizer.json"})
    session = Session.open(folder / "model.onnx", recipe, {Role.CALIBRATION: folder / "reviews.csv"})
    before = session.samples(Role.CALIBRATION)
    assert replace(session).samples(Role.CALIBRATION) is before
    write_tokenizer(folder / "tokenizer.json", [*WORDS[:4], "gut", "schlecht", *WORDS[6:]])
    changed = replace(session)
    assert changed.samples(Role.CALIBRATION).fingerprint != before.fingerprint
    assert "check the tokenizer" in changed.sample_findings(Role.CALIBRATION)[0].text
