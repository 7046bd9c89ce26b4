"""Boards and budgets, from the recipe to the verdict and the search."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from qtquant.backends import micro, vela
from qtquant.errors import RecipeError
from qtquant.findings import Code
from qtquant.graph import DType
from qtquant.importers import Source
from qtquant.measure.task_score import Grade
from qtquant.progress import Progress, Stopped
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Measure
from qtquant.session import Detail, Role, Session
from tests.command import qtquant
from tests.memory.graphs import wide_then_narrow
from tests.nets import Net, ops, random_batch, save

SOURCE = Source(wide_then_narrow())
DATA = {Role.CALIBRATION: random_batch(SOURCE.model, 16)["x"][:, 0]}


def _session(values, **fields):
    return Session(SOURCE, Recipe.preset("int8-fast").with_values({"target": "micro"} | values), DATA, **fields)


def _limits(**values):
    return tuple(Limit(Measure[name.upper()], value) for name, value in values.items())


def _codes(run):
    return [finding.code for finding in run.findings]


@pytest.fixture(scope="module")
def whole():
    return _session({}).convert()


def test_a_budget_holds_to_the_byte(whole):
    needs = {"device.flash": whole.file.size, "device.ram": whole.measurement.footprint.ram}
    fitting = _session(needs).convert()
    assert "which fits the device" in fitting.verdict.text
    for key, memory in (("device.flash", "flash"), ("device.ram", "RAM")):
        verdict = _session(needs | {key: needs[key] - 1}).convert().verdict
        assert (verdict.grade, verdict.cause.code) == (Grade.BAD, Code.DOES_NOT_FIT)
        assert f"of {memory}, 1 B too much" in verdict.text


def test_too_little_ram_names_the_peak_and_tiles_that_fit(whole):
    session = _session({"device.ram": "48 KiB"})
    run = session.convert()
    assert run.verdict.cause.layers == ("depthwise",)
    assert _codes(run).count(Code.DOES_NOT_FIT) == 1
    mended = Session(SOURCE, session.recipe.with_remedy(run.verdict.cause.remedies[0]), DATA).convert(Detail.LAYERS)
    assert {Code.FITS, Code.TILED} <= set(_codes(mended))
    # Layers are shown and measured as they were before they were cut.
    assert [layer.name for layer in mended.layers] == [node.name for node in whole.model.main.nodes]
    assert mended.layers[0].own_sqnr_db > 20


def test_the_arena_is_known_without_the_wheel_and_without_samples(whole, monkeypatch):
    monkeypatch.setattr(micro, "is_installed", lambda: False)
    computed = _session({}).convert().measurement
    assert computed.footprint == whole.measurement.footprint
    assert computed.device.micro_arena_bytes == pytest.approx(whole.measurement.device.micro_arena_bytes, rel=0.01)
    in_float = Session(SOURCE, Recipe.preset("float").with_values({"device.board": "pico"})).convert()
    assert "does not fit the Raspberry Pi Pico" in in_float.verdict.text
    mended = Session(SOURCE, in_float.recipe.with_remedy(in_float.verdict.cause.remedies[0]), DATA).convert()
    assert Code.FITS in _codes(mended)


def test_only_a_microcontroller_has_a_budget_of_ram():
    assert Recipe().with_values({"device.ram": 1000}).target == "micro"
    with pytest.raises(RecipeError, match=r"device\.ram needs the target micro"):
        _session({"target": "litert", "device.ram": 1000})
    with pytest.raises(RecipeError, match="a budget of RAM needs micro"):
        _session({"target": "litert"}).tune(_limits(ram=1000))
    assert _session({"target": "litert", "device.flash": 1000}).convert().verdict.cause.code is Code.DOES_NOT_FIT


@pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
def test_an_npu_board_counts_the_compiled_file():
    run = Session(SOURCE, Recipe(device={"board": "grove-vision-ai-v2"}), DATA).convert()
    footprint, device = run.measurement.footprint, run.measurement.device
    assert 0 < footprint.flash - device.vela_flash_bytes < 4096
    assert 0 < footprint.ram - device.vela_sram_bytes < 4096


@pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
def test_tiles_help_an_npu_too():
    session = _session({"target": "ethos-u55"})
    limit = 0.7 * session.convert().measurement.footprint.ram
    assert session.tune(_limits(ram=limit)).measurement.footprint.ram <= limit


def test_scratch_that_only_the_reference_kernels_need_is_named_and_can_be_left_out():
    net = Net()
    model = net.model(net.transpose_conv(net.input(1, 32, 32, 4), 16))
    session = Session(Source(model), Recipe(device={"ram": 150_000}), {Role.CALIBRATION: random_batch(model, 16)})
    (remedy,) = session.convert().verdict.cause.remedies
    assert Code.FITS in _codes(replace(session, recipe=session.recipe.with_remedy(remedy)).convert())
    with pytest.raises(RecipeError, match=r"with CMSIS-NN it needs .*, so set device\.cmsis_nn"):
        session.tune(())


def test_tuning_changes_nothing_that_fits_already(whole):
    assert _session({"device.board": "pico"}).tune(()).file.content == whole.file.content


def test_tuning_to_ram_alone_keeps_every_output_and_its_recipe_gives_the_same_bytes(whole):
    run = _session({}).tune(_limits(ram=40_000))
    assert run.measurement.footprint.ram <= 40_000
    assert run.measurement.output_sqnr_db == whole.measurement.output_sqnr_db
    saved = Recipe.from_toml(run.recipe.to_toml())
    assert Session(SOURCE, saved, DATA).convert().file.content == run.file.content
    assert Session(SOURCE, saved, DATA).tune(_limits(ram=10**6)).file.content == whole.file.content


def test_tuning_keeps_to_flash_ram_and_accuracy_at_once():
    flash = _session({}).tune(_limits(ram=48_000)).file.size - 8000
    run = _session({"device.flash": flash, "device.ram": 48_000}).tune(_limits(flash=flash, sqnr=5))
    assert Code.FITS in _codes(run)
    assert "SLICE" in ops(run.file.model)
    assert any(tensor.dtype is DType.INT4 for tensor in run.file.model.main.tensors.values())
    with pytest.raises(RecipeError, match=r"30.0 dB cannot be met within .* narrowed to fit"):
        _session({}).tune(_limits(flash=flash, ram=48_000, sqnr=30))


def _with_large_weights_at_the_peak(values):
    net = Net()
    x = net.conv(net.conv(net.input(1, 32, 32, 1), 48, activation="RELU"), 48, 5, stride=2, name="large")
    model = net.model(net.dense(net.op("RESHAPE", net.pool(x, size=8, stride=8), [1, 192]), 4))
    recipe = Recipe.preset("int8-fast").with_values({"target": "micro"} | values)
    return Session(Source(model), recipe, {Role.CALIBRATION: random_batch(model, 16)})


def test_a_layer_is_not_packed_where_unpacking_it_would_break_the_ram():
    run = _with_large_weights_at_the_peak({"device.ram": 80_000}).tune(_limits(sqnr=-20))
    assert Code.FITS in _codes(run)
    assert {rule.match for rule in run.recipe.layers if rule.weight_bits} == {"conv", "dense"}


def test_tiles_are_cut_to_make_room_for_unpacking():
    values = {"quantize.weight_bits": 4, "memory.tiles": 3, "compress.strip_names": True}
    known = _with_large_weights_at_the_peak(values).convert().measurement.footprint
    run = _with_large_weights_at_the_peak({"device.flash": known.flash + 500, "device.ram": known.ram + 500}).tune(())
    assert {Code.FITS, Code.TILED} <= set(_codes(run))


@pytest.mark.parametrize("limits", [_limits(flash=16_000), _limits(ram=40_000)])
def test_16_bit_activations_give_way_where_nothing_else_fits(limits):
    assert _session({"quantize.activation_bits": 16}).tune(limits).recipe.quantize.activation_bits == 8


def test_the_plan_gives_way_where_its_few_bytes_are_all_that_is_lacking():
    size = _session({"compress.strip_names": True}).convert().file.size
    recipe = _session({}).tune(_limits(flash=size - 16)).recipe
    assert (recipe.memory.plan, recipe.layers) == (False, ())


def test_a_looser_limit_does_not_lift_the_devices():
    assert Code.FITS in _codes(_session({"device.ram": 40_000}).tune(_limits(ram=200_000)))


def test_the_peak_of_a_tiled_file_is_named_by_its_layers(whole):
    cause = _session({"device.ram": 20_000, "memory.tiles": 2}).convert().verdict.cause
    assert cause.layers
    assert set(cause.layers) <= {node.name for node in whole.model.main.nodes}


@pytest.mark.parametrize(
    ("limits", "obstacle"),
    [
        (_limits(ram=9000), r"bytes of RAM\. .* are in use at '\w+', even with \d tiles a side; the input alone takes"),
        (_limits(flash=5000), r"bytes of flash\. The weights take .*, the most in 'late'"),
    ],
)
def test_where_nothing_fits_it_says_how_near_it_came_what_is_in_the_way_and_which_boards_would_do(limits, obstacle):
    with pytest.raises(RecipeError, match=rf"the nearest is [\d,]+ {obstacle}") as caught:
        _session({}).tune(limits)
    board = re.search(r"That would fit ([\w-]+)", str(caught.value))[1]
    assert Code.FITS in _codes(_session({"device.board": board}).tune(()))


def test_a_boards_reserve_is_named_where_its_ram_cannot_be_met(tmp_path):
    (tmp_path / "small.toml").write_text('flash = "1 MiB"\nram = "40 KiB"')
    with pytest.raises(RecipeError, match=r"The budget leaves an estimated 32\.0 KiB to the application"):
        _session({"device.board": tmp_path / "small.toml"}).tune(())


class _StopsAt(Progress):
    def __init__(self, task):
        self._task, self._is_stopping = task, False

    def begin(self, task):
        self._is_stopping |= task.startswith(self._task)

    def advance(self, done, total):
        if self._is_stopping:
            raise Stopped

    def carry_on(self):
        self._is_stopping = False


def test_a_stopped_search_keeps_its_best_so_far(whole):
    run = _session({}, progress=_StopsAt("Trial 3")).tune(_limits(sqnr=-20))
    assert run.file.size < whole.file.size
    assert "best result so far" in next(one.text for one in run.findings if one.code is Code.SEARCH_STOPPED)
    early = _session({}, progress=_StopsAt("Rank")).tune(_limits(flash=16_000))
    assert "before it had met the budget of 16,000 bytes" in " ".join(one.text for one in early.findings)
    with pytest.raises(Stopped):
        _session({}, progress=_StopsAt("Trial 1")).tune(_limits(flash=16_000))


def test_the_command_tunes_to_a_board_of_the_users_own(tmp_path):
    model, board = save(SOURCE.model, tmp_path / "model.tflite"), tmp_path / "My board.toml"
    board.write_text('flash = "512 KiB"\nram = "80 KiB"\n')
    np.save(tmp_path / "data.npy", DATA[Role.CALIBRATION])
    options = "--data", tmp_path / "data.npy", "--set", f"device.board={board}"
    done = qtquant("tune", model, "-o", tmp_path / "out.tflite", *options, "--report", tmp_path / "r.json")
    assert "which fits the board in My board.toml" in done.stdout.splitlines()[0]
    assert "192.0 KiB of flash and 32.0 KiB of RAM are set aside for the runtime" in done.stdout
    result = json.loads((tmp_path / "r.json").read_text("utf-8"))["result"]
    assert result["fit"]["fits"]
    assert max(result["ram_by_operator"].values()) < result["ram_bytes"] <= result["fit"]["ram_budget"] == 48 << 10
    compared = json.loads(qtquant("compare", model, tmp_path / "out.tflite", *options, "--json").stdout)["models"]
    assert [one["fit"]["fits"] for one in compared] == [False, True]
    assert compared[1]["ram_bytes"] == result["ram_bytes"]
