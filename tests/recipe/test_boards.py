import json

import pytest

from qtquant.errors import RecipeError
from qtquant.recipe import Recipe
from qtquant.recipe.boards import boards
from qtquant.recipe.hardware import Core
from tests.command import qtquant


def _on(board, **tables):
    return Recipe(device={"board": board}, **tables)


def test_the_command_lists_every_board_with_its_sources():
    listed = {board["name"]: board for board in json.loads(qtquant("boards", "--json").stdout)["boards"]}
    assert len(listed) >= 20
    assert (listed["nano-33-ble"]["flash"], listed["nano-33-ble"]["ram"]) == (1 << 20, 256 << 10)
    assert all(board["sources"] and board["core"] and board["clock_mhz"] for board in listed.values())
    assert [line.split()[0] for line in qtquant("boards").stdout.splitlines()[2 : 2 + len(listed)]] == list(listed)


@pytest.mark.parametrize("name", boards())
def test_a_board_sets_the_target_and_survives_saving(name):
    recipe = Recipe().with_values({"device.board": name})
    assert recipe.profile.accelerator == boards()[name].npu
    assert recipe.target != "litert"
    assert Recipe.from_toml(recipe.to_toml()) == recipe == _on(boards()[name].title.upper())


def test_a_new_board_brings_its_own_target_and_a_target_that_it_cannot_run_is_refused():
    npu = _on("pico").with_values({"device.board": "corstone-300"})
    assert (npu.target, npu.with_values({"device.board": "pico"}).target) == ("ethos-u55", "micro")
    on_cpu = npu.with_values({"target": "micro"}).with_values({"quantize.weight_bits": 4})
    assert (on_cpu.profile.accelerator, on_cpu.profile.helium, _on("pico").profile.helium) == ("", True, False)
    for target in ("litert", "ethos-u55"):
        with pytest.raises(RecipeError, match=r"target: device\.board needs the target micro"):
            Recipe().with_values({"device.board": "pico", "target": target})


def test_a_budget_that_is_given_has_no_reserve_taken_off():
    budgets = Recipe(device={"board": "pico", "ram": "100 KiB"}).device.budgets()
    assert (budgets.ram, budgets.ram_reserved) == (102_400, 0)
    assert budgets.flash + budgets.flash_reserved == 2 << 20


@pytest.mark.parametrize(
    "size", [1_572_864, 1.572864e6, "1572864", "1536KiB", " 1536 kib ", "1.5 MiB", "1572864 B", "0x180000"]
)
def test_a_size_is_bytes_or_has_a_binary_unit(size):
    assert Recipe(device={"flash": size}).device.flash == 1_572_864


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ({"ram": "256 KB"}, "device.ram: '256 KB' may count in 1,000s or 1,024s; write '256 KiB'"),
        ({"ram": "1,500"}, "device.ram: should be a number of bytes"),
        ({"ram": 1.5}, "device.ram: should be an integer"),
        ({"flash": -1}, "device.flash: should be greater"),
        ({"board": "nano-33"}, "did you mean 'nano-33-ble'"),
    ],
)
def test_bad_device_keys_are_named(device, message):
    with pytest.raises(RecipeError, match=message):
        Recipe(device=device)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "(No such file|not found|cannot find)"),
        ('flash = "1 MiB"', "ram: is missing"),
        (
            'flash = "1 MiB"\nram = "20 KiB"',
            "ram: 20,480 bytes leave nothing beside a reserve of 32,768; set a lesser ram_reserved",
        ),
        ('flash = "1 MiB"\nram = "1 MiB"\nnpu = "ethos-u55"', "npu: 'ethos-u55' is unknown"),
        ('flash = "1 MiB"\nram = "1 MiB"\nclock = 3', "did you mean 'clock_mhz'"),
        ('flash = "1 MiB"\nsram = "1 MiB"', "sram: unknown key; did you mean 'ram'"),
        ("flash = 1 MiB", "not valid TOML"),
    ],
)
def test_a_bad_board_file_leaves_the_recipe_readable_and_is_named_when_it_is_needed(tmp_path, text, message):
    if text:
        (tmp_path / "mine.toml").write_text(text)
    recipe = _on(tmp_path / "mine.toml")
    with pytest.raises(RecipeError, match=rf"device.board: .*mine.toml: .*{message}"):
        recipe.device.budgets()


def test_a_board_file_is_found_beside_its_recipe(tmp_path):
    (tmp_path / "mine.toml").write_text('flash = "1 MiB"\nram = "1 MiB"\ncore = "Arm Cortex-M55F"')
    (tmp_path / "recipe.toml").write_text('[device]\nboard = "project/mine.toml"')
    profile = Recipe.load(tmp_path / "recipe.toml").profile
    assert (profile.name, profile.helium) == ("micro", True)


def test_a_board_file_beside_its_recipe_sets_the_target_though_a_budget_is_given_too(tmp_path):
    (tmp_path / "mine.toml").write_text('flash = "1 MiB"\nram = "1 MiB"\nnpu = "ethos-u55-128"')
    (tmp_path / "recipe.toml").write_text('[device]\nboard = "mine.toml"\nram = "300 KiB"')
    assert Recipe.load(tmp_path / "recipe.toml").target == "ethos-u55"


@pytest.mark.parametrize(("npu", "core"), [("", Core.DSP), ("ethos-u55-128", Core.HELIUM)])
def test_a_board_that_names_no_core_has_its_targets(tmp_path, npu, core):
    (tmp_path / "mine.toml").write_text(f'flash = "1 MiB"\nram = "1 MiB"\nnpu = "{npu}"')
    assert _on(tmp_path / "mine.toml").profile.core is core
