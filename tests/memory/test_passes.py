"""Plans, orders and tiles, on Micro's own interpreter."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from qtquant.backends import micro
from qtquant.backends.arena import Build, arena_of, device_arena, device_builds
from qtquant.backends.micro import MicroRunner
from qtquant.errors import ConversionError
from qtquant.findings import Code
from qtquant.formats.tflite.memory_plan import plan_of, with_plan
from qtquant.graph import Compute, Op
from qtquant.graph.layers import multiply_accumulates
from qtquant.importers import Source
from qtquant.passes.identifiers import PassId
from qtquant.passes.memory.overlaps import plan_problems
from qtquant.passes.memory.plan import PLAN_MEMORY
from qtquant.passes.memory.sharing import IN_PLACE
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.recipe import Recipe
from qtquant.recipe.targets import targets
from tests.memory.graphs import random_network, wide_then_narrow
from tests.nets import Net, convert, finding, ops, random_batch, small_cnn
from tests.operator_cases import BUILDERS, case_for

needs_micro = pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
PLAIN = {"memory__plan": False, "memory__reorder": False}


def _for_micro(model, preset="int8-fast", **values):
    return convert(model, preset, random_batch(model, 4), target="micro", **values)


def _on_micro(conversion):
    return MicroRunner(conversion.file).run_in_arena(list(random_batch(conversion.model, 2, seed=5).values()))


def _same_bits(one, other):
    return all(map(np.array_equal, one.outputs, other.outputs))


def _head(conversion):
    return arena_of(conversion.file.model, Build.HOST).head


def _on_device(conversion):
    return device_arena(conversion.file.model, device_builds(conversion.recipe.profile)).needed


def _with_deepest_tiles(model, preset, count, nodes):
    """Told where to end, the pass cuts tiles even where they gain nothing."""
    for node in reversed(nodes):
        if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.ADD, Op.CONCATENATION, Op.MAX_POOL_2D):
            tiled = _for_micro(model, preset, memory__tiles=count, memory__tiled_through=node.name)
            if "SLICE" in ops(tiled.model):
                return tiled
    pytest.fail("no layer can end the tiles")


@needs_micro
@pytest.mark.parametrize("seed", range(15))
def test_planned_and_tiled_files_give_the_bits_of_plain_ones_in_the_computed_arena(seed):
    model, preset = random_network(seed), ("int8-fast", "int8-fast", "int16x8", "int4", "float")[seed % 5]
    plain, planned = _for_micro(model, preset, **PLAIN), _for_micro(model, preset)
    tiled = _with_deepest_tiles(model, preset, 2 + seed % 3, planned.model.main.nodes)
    runs = [_on_micro(one) for one in (plain, planned, tiled)]
    assert _same_bits(runs[0], runs[1])
    assert _same_bits(runs[0], runs[2])
    assert _on_device(planned) <= _on_device(plain)
    for conversion, run in zip((plain, planned, tiled), runs, strict=True):
        assert arena_of(conversion.file.model, Build.HOST).used == pytest.approx(run.arena_bytes, rel=0.02)


@needs_micro
def test_lookup_tables_and_tiles_go_together():
    net = Net()
    x = net.conv(net.conv(net.conv(net.input(1, 64, 64, 8), 32), 32, stride=2), 32, stride=2)
    model, values = net.model(net.pool(x, size=8, stride=8)), {"compress__lookup_tables": True, "compress__clusters": 4}
    plain, tiled = _for_micro(model, **values, **PLAIN), _for_micro(model, **values, memory__tiles=2)
    assert {"TFLM_DECODE", "SLICE"} <= set(ops(tiled.model))
    assert _same_bits(_on_micro(plain), _on_micro(tiled))
    # Firmware may have Micro unpack every table into one buffer.
    nodes = tiled.model.main.nodes
    assert all(node.output in reader.inputs for node, reader in pairwise(nodes) if node.kind == "TFLM_DECODE")


@needs_micro
@pytest.mark.parametrize("op", sorted(op.name for op in IN_PLACE if op.name in BUILDERS))
def test_each_operator_that_writes_in_place_gives_the_same_bits(op):
    model, batch = case_for(op, 4)
    planned, plain = (convert(model, "int8-fast", batch, target="micro", **values) for values in ({}, PLAIN))
    assert _head(planned) < _head(plain)
    assert _same_bits(_on_micro(planned), _on_micro(plain))


def test_only_micro_gets_a_plan_and_only_unless_it_is_turned_off():
    model = small_cnn()
    assert plan_of(_for_micro(model).file.model)
    assert not plan_of(_for_micro(model, memory__plan=False).file.model)
    assert not plan_of(convert(_for_micro(model).file.model, "float").file.model)


def test_an_elementwise_operator_writes_over_an_input_that_nothing_else_needs():
    net = Net()
    x = net.input(1, 32, 32, 8)
    chain = net.model(net.op("LOGISTIC", net.op("TANH", x)))
    assert (_head(_for_micro(chain)), _head(_for_micro(chain, **PLAIN))) == (8192, 2 * 8192)
    net = Net()
    kept = net.op("TANH", net.input(1, 32, 32, 8))
    assert _head(_for_micro(net.model(net.op("LOGISTIC", kept), kept))) == 2 * 8192


def test_each_branch_is_finished_before_the_next_begins():
    net = Net()
    x = net.input(1, 16, 16, 1)
    wide = [net.conv(x, 32, 1, activation="RELU") for _ in range(3)]
    model = net.model(net.op("CONCATENATION", *(net.conv(one, 1, 1) for one in wide), axis=3))
    assert _head(_for_micro(model, memory__reorder=False)) > 3 * 8192
    assert _head(_for_micro(model)) == 8192 + 3 * 256


def test_a_plan_in_which_live_tensors_overlap_is_never_written():
    def careless(model, context):
        return with_plan(model, [-1 if tensor.is_constant else 0 for tensor in model.main.tensors.values()])

    passes = [replace(PLAN_MEMORY, run=careless) if one.id is PassId.PLAN_MEMORY else one for one in PASSES]
    with pytest.raises(ConversionError, match=r"memory plan is wrong: 'x' and '.*' overlap"):
        run_pipeline(Source(small_cnn()), Recipe.preset("float").with_values({"target": "micro"}), passes=passes)


def test_the_check_of_a_plan_allows_writing_in_place_but_not_beside():
    net = Net()
    model = net.model(net.op("TANH", net.input(1, 64)))
    problems = {offset: list(plan_problems(with_plan(model, [0, offset]))) for offset in (0, 16, 256, 260)}
    assert {offset for offset, found in problems.items() if found} == {16, 260}
    assert list(plan_problems(with_plan(model, [0])))


def test_tiles_lower_the_peak_and_report_their_extra_arithmetic():
    whole, tiled = (_for_micro(wide_then_narrow(), memory__tiles=tiles) for tiles in (0, 3))
    assert _head(tiled) < 0.45 * _head(whole)
    before, after = (
        sum(multiply_accumulates(one.model.main, node) for node in one.model.main.nodes) for one in (whole, tiled)
    )
    assert f"3×3 tiles, for {after / before - 1:.0%} more multiply-adds" in finding(tiled, Code.TILED).text
    # The tiles share their weights.
    assert tiled.file.size < whole.file.size + 150 * len(tiled.model.main.nodes) * 2
    assert ops(tiled.untiled_file.model) == ops(whole.model)


@pytest.mark.parametrize(
    ("model", "values", "reason"),
    [
        (wide_then_narrow(), {"target": "litert"}, "only Micro and the Ethos-U"),
        (wide_then_narrow(), {"target": "micro", "memory__tiled_through": "dense"}, "up to 'dense' cannot be cut"),
        (small_cnn(), {"target": "micro"}, "would need"),
    ],
)
def test_tiles_that_cannot_help_are_left_out_with_the_reason(model, values, reason):
    result = convert(model, "int8-fast", random_batch(model, 4), memory__tiles=6, **values)
    assert reason in finding(result, Code.SETTING_NOT_HONOURED).text
    assert "SLICE" not in ops(result.model)


@needs_micro
@pytest.mark.parametrize("op", sorted(targets()["micro"].kernels[Compute.INT8] & BUILDERS.keys()))
def test_each_kernel_has_its_scratch_and_lasting_memory_counted(op, capfd):
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    model, batch = case_for(op, 4)
    file = convert(model, "int8-fast", batch, target="micro").file
    Interpreter.from_bytes(file.content, arena_size=1 << 20).print_allocations()
    real = int(re.search(r"Arena allocation total (\d+)", capfd.readouterr().err)[1])
    assert arena_of(file.model, Build.HOST).used == pytest.approx(real, rel=0.05)
