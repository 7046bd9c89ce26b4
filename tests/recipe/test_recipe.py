from pathlib import Path

import pytest

from qtquant.errors import RecipeError
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment, parse_assignments

VERSION_1 = Path(__file__).with_name("version_1.toml")


def test_a_recipe_of_version_1_opens_whole():
    recipe = Recipe.load(VERSION_1)
    assert (recipe.target, recipe.data.mean, recipe.quantize.skip_conv_layers) == ("micro", (1.0, 2.0, 3.0), (0, 2))
    assert [rule.effects for rule in recipe.layers] == [
        {"precision": "float", "fusable": False},
        {"weight_bits": 3, "quantizer": "ternary", "sparsity": 0.5, "clusters": 4},
    ]
    assert Recipe.from_toml(recipe.to_toml()) == recipe


@pytest.mark.parametrize(
    "encode", [lambda text: text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-8-sig")]
)
def test_windows_line_ends_and_a_byte_order_mark(tmp_path, encode):
    (tmp_path / "a.toml").write_bytes(encode(VERSION_1.read_text("utf-8")))
    assert Recipe.load(tmp_path / "a.toml") == Recipe.load(VERSION_1)


def test_a_choice_may_be_in_capitals_and_a_name_keeps_its_own():
    typed = Recipe(target="Micro", quantize={"io_type": "UINT8"}, layers=[{"match": "Conv", "precision": "Float"}])
    assert typed == Recipe(
        target="micro", quantize={"io_type": "uint8"}, layers=[{"match": "Conv", "precision": "float"}]
    )
    assert typed.layers[0].match == "Conv"


def test_a_recipe_survives_being_written_as_assignments():
    recipe = Recipe.load(VERSION_1).with_values({"layers": [{"match": 'a "b" = c\n', "precision": "float"}]})
    preset, differences = recipe.nearest_preset()
    assert (
        Recipe.preset(preset).with_values(parse_assignments(assignment(*pair) for pair in differences.items()))
        == recipe
    )


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("quantize.weight_bit=4", "quantize.weight_bit: unknown key; did you mean 'weight_bits'"),
        ("weight_bits=4", r"it belongs in \[quantize\]"),
        ("quantize.weight_bits=9", "quantize.weight_bits: should be less than or equal to 8, not 9"),
        ("quantize.per_channel=maybe", "quantize.per_channel: should be a boolean"),
        ("quantize.round_for_shift=true", "a .tflite cannot express this TVM option"),
        ("quantize.qnoise_factor=0.5", "needs quantize.do_simulation"),
        ("data.std=0", "data.std: cannot be zero"),
        ("target=phone", "'phone' is unknown"),
        ("version=2", "reads recipes of version 1"),
        ('layers=[{match = "a"}]', "sets nothing"),
        ('layers=[{quantizer = "quantized_po2(8)"}]', "do not fit an int8 tensor"),
        ("nothing", "needs the form KEY=VALUE"),
    ],
)
def test_a_bad_setting_names_its_key_and_cause(word, message):
    with pytest.raises(RecipeError, match=message):
        Recipe().with_values(parse_assignments([word]))


def test_a_rule_that_the_mode_would_ignore_is_refused():
    with pytest.raises(RecipeError, match=r"layers\[0\].precision: has no effect in mode 'dynamic'"):
        Recipe.preset("dynamic").with_values({"layers": [{"precision": "int16"}]})


def test_an_empty_text_unsets_a_list_of_names_or_a_file():
    words = "data.label_columns=", "data.preprocessed_inputs=", "data.tokenizer=", "task.classes=", "device.board="
    assert Recipe().with_values(parse_assignments(words)) == Recipe()


@pytest.mark.parametrize("key", ["data.tokenizer", "task.classes", "device.board"])
def test_a_file_may_be_given_as_a_path(key):
    assert Recipe().with_values({key: Path("mine.toml")}).get(key) == "mine.toml"


def test_a_file_whose_name_starts_with_a_tilde_is_found_beside_its_recipe(tmp_path):
    (tmp_path / "~mine.toml").write_text('flash = "1 MiB"\nram = "1 MiB"')
    (tmp_path / "~words.json").touch()
    recipe = Recipe(device={"board": "~mine.toml"}, data={"tokenizer": "~words.json"})
    recipe.save(tmp_path / "recipe.toml")
    loaded = Recipe.load(tmp_path / "recipe.toml")
    assert (loaded.device.found_board().ram, loaded.data.tokenizer_file) == (1 << 20, tmp_path / "~words.json")
