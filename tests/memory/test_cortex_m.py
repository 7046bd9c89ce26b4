"""The arena and the time on a Cortex-M, against what Micro itself took under QEMU."""

import pytest

from qtquant.backends.arena import Build, arena_of
from qtquant.backends.timing import instructions_by_node
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.recipe.hardware import Core
from qtquant.session import Detail, Role, Session
from tests.memory.graphs import random_network, wide_then_narrow
from tests.nets import convert, random_batch

BUILDS, CORES = (Build.REFERENCE, Build.CMSIS, Build.HELIUM), (Core.SMALL, Core.DSP, Core.HELIUM)
# The network's seed, the preset, the tiles; the arena's bytes under each build; the instructions on each core.
MEASURED = [
    (0, "int8-fast", 0, (9000, 9816, 9848), (3320000, 1181000, 340000)),
    (3, "int4", 2, (12756, 12804, 12852), (5482000, 2814000, 836000)),
    (5, "int8-fast", 4, (24084, 24948, 28404), (40369000, 13750000, 4170000)),
    (6, "int8-fast", 2, (25748, 25812, 29028), (20747000, 6794000, 2051000)),
    (7, "int16x8", 3, (28152, 28248, 28248), (25217000, 10903000, 5700000)),
    (9, "float", 2, (107536, 105200, 105200), (751876000, 58297000, 54065000)),
    (15, "int8-fast", 0, (68132, 69796, 80628), (44637000, 12794000, 2984000)),
    (23, "int4", 0, (6392, 7704, 17736), (1036000, 421000, 135000)),
]


@pytest.mark.parametrize(("seed", "preset", "tiles", "arenas", "instructions"), MEASURED)
def test_the_arena_never_errs_low_and_the_time_is_near(seed, preset, tiles, arenas, instructions):
    model = random_network(seed)
    values = {"target": "micro", "memory__tiles": tiles, "device__core": "cortex-m55"}
    written = convert(model, preset, random_batch(model, 4), **values).file.model
    for build, measured in zip(BUILDS, arenas, strict=True):
        assert measured <= arena_of(written, build).used <= 1.05 * measured
    for core, counted in zip(CORES, instructions, strict=True):
        assert sum(instructions_by_node(written, core).values()) == pytest.approx(counted, rel=0.25)


def _run(**device):
    model = wide_then_narrow()
    recipe = Recipe.preset("int8-fast").with_values({"target": "micro", "device": device, "memory.tiles": 2})
    return Session(Source(model), recipe, {Role.CALIBRATION: random_batch(model, 16)}).convert(Detail.LAYERS)


def test_the_time_goes_by_the_boards_core_and_clock_and_adds_up_over_the_layers():
    run = _run(board="nano-33-ble")
    figures = run.measurement.device
    assert figures.device_ms == pytest.approx(figures.instructions / 64_000)
    assert sum(layer.instructions for layer in run.layers) == figures.instructions
    assert _run(board="pico").measurement.device.instructions > 2 * figures.instructions
    assert _run(board="esp32-s3").measurement.device.instructions is None
    assert _run(core="M7").measurement.device.device_ms is None
