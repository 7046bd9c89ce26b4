"""What Micro lacks or limits, rewritten, and run on Micro itself."""

import numpy as np
import pytest

from qtquant.backends import micro
from qtquant.backends.micro import MicroRunner
from qtquant.findings import Code
from qtquant.graph import Compute, DType, Model, Op
from qtquant.graph.layers import compute_of
from qtquant.importers import Source
from qtquant.measure.task_score import Grade
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe import Recipe
from qtquant.recipe.runtimes import micro_operators
from qtquant.recipe.support import shortfalls
from qtquant.recipe.targets import targets
from qtquant.session import Role, Session
from tests.adapt_cases import CASES, case_named
from tests.nets import Net, convert, ops, outputs_of, random_batch, small_cnn
from tests.operator_cases import BUILDERS, case_for

pytestmark = pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
MICRO = targets()["micro"]


def _on_micro(result, batch):
    return MicroRunner(result.file).run([values[:4] for values in batch.values()])


def _least_db(model, result, batch):
    expected = outputs_of(model, {name: values[:4] for name, values in batch.items()}, kernels="builtin")
    pairs = zip(expected, _on_micro(result, batch), strict=True)
    return min(sqnr_between(wanted.astype(float), actual.astype(float)) for wanted, actual in pairs)


@pytest.mark.parametrize("name", CASES)
def test_a_rewritten_model_follows_its_source_on_micro(name):
    model, batch = case_named(name)
    for preset, least_db in (("float", 60), ("int8-fast", 20)):
        result = convert(model, preset, batch, target="micro")
        assert shortfalls(result.file.model, MICRO) == {}
        assert _least_db(model, result, batch) > least_db
        graph = result.file.model.main
        computing = [node for node in graph.nodes if node.op not in (Op.RESHAPE, Op.QUANTIZE, Op.DEQUANTIZE)]
        assert max((len(graph.tensors[node.output].shape) for node in computing), default=0) <= 4


@pytest.mark.parametrize(
    ("op", "compute"),
    [
        (op, compute)
        for compute in (Compute.INT8, Compute.INT16)
        for op in sorted(MICRO.kernels[compute] & BUILDERS.keys())
    ],
)
def test_each_integer_kernel_that_the_profile_lists_runs_on_micro(op, compute):
    model, batch = case_for(op, 8)
    result = convert(model, "int8-fast", batch, target="micro", quantize__activation_bits=compute.bits)
    pairs = zip(outputs_of(result.model, batch, kernels="builtin"), _on_micro(result, batch), strict=True)
    assert all(sqnr_between(wanted[:4].astype(float), actual.astype(float)) > 25 for wanted, actual in pairs)


def test_the_table_of_micros_operators_has_its_method_names_and_the_profile_has_no_others():
    assert micro_operators()["BATCH_MATMUL"] == ("BatchMatMul", "2023-09")
    assert MICRO.kernels[Compute.INT8] | MICRO.kernels[Compute.INT16] <= micro_operators().keys()


def _written(model, preset, **values):
    graph = convert(model, preset, random_batch(model), target="micro", **values).file.model.main
    return graph, [node for node in graph.nodes if node.op in (Op.CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)]


def test_nothing_is_written_that_cmsis_nn_refuses_or_gets_wrong():
    net = Net()
    model = net.model(net.dense(net.conv(net.input(1, 6, 6, 8), 12, groups=2), 5))
    for preset in ("int16x8", "int4"):
        graph, layers = _written(model, preset)
        for node in layers:
            source, weights = (graph.tensors[name] for name in node.inputs[:2])
            assert weights.shape[-1] == source.shape[-1]
            assert node.op is Op.CONV_2D or compute_of(graph, node) is Compute.INT8
        assert _least_db(model, convert(model, preset, random_batch(model), target="micro"), random_batch(model)) > 15


@pytest.mark.parametrize("preset", ["float", "int8-fast", "int16x8"])
def test_a_transposed_convolution_loses_its_fused_activation_and_not_its_effect(preset):
    net = Net()
    model = net.model(net.op("RELU", net.transpose_conv(net.input(1, 4, 4, 3), 4)))
    assert [node.activation.name for node in _written(model, preset)[1]] == ["NONE"]
    batch = random_batch(model)
    assert _least_db(model, convert(model, preset, batch, target="micro"), batch) > 30


def test_a_wide_softmax_of_equal_scores_does_not_abort():
    net = Net()
    model = net.model(
        net.op("SOFTMAX", net.dense(net.input(1, 4), 600, weights=net.random(600, 4, scale=0.01)), beta=1.0)
    )
    batch = random_batch(model)
    result = convert(model, "int8-fast", batch, target="micro")
    assert _on_micro(result, batch)[0].max() < 0.01
    assert result.model.main.tensors[result.model.main.outputs[0]].dtype is DType.INT8


def test_an_int64_output_becomes_int32_and_says_so():
    model, batch = case_named("argmax_64")
    result = convert(model, "int8-fast", batch, target="micro")
    assert [finding.subject.names for finding in result.findings if finding.code is Code.INTEGER_WIDTH] == [
        ("arg_max",)
    ]


def test_a_rule_for_an_operator_reaches_the_parts_that_stand_for_it():
    model, batch = case_named("gelu")
    graph = convert(model, "int8-fast", batch, target="micro", layers=[{"op": "gelu", "precision": "float"}]).model.main
    assert {compute_of(graph, node) for node in graph.nodes if node.op in (Op.MUL, Op.LOGISTIC)} == {Compute.FLOAT}


def test_one_wide_channel_does_not_blunt_the_gate_of_gelu():
    net = Net()
    model = net.model(net.op("GELU", net.input(1, 64), approximate=False))
    batch = random_batch(model)
    batch["x"][..., 0] *= 10
    assert _least_db(model, convert(model, "int8-fast", batch, target="micro"), batch) > 24


@pytest.mark.parametrize(("hot", "cold"), [(1.0, -1e9), (0.0, -np.inf), (np.inf, 0.0)])
def test_one_hot_keeps_one_value_beside_a_huge_other(hot, cold):
    net = Net()
    ids = net.input(1, 2, dtype=DType.INT32)
    model = net.model(net.op("ONE_HOT", ids, 3, hot, cold, axis=-1, table="OneHotOptions"))
    (actual,) = _on_micro(convert(model, "float", target="micro"), {"x": np.int32([[[0, 2]]])})
    assert actual.ravel().tolist() == [hot, cold, cold, cold, cold, hot]


def test_a_constant_that_needs_64_bits_is_not_cut_to_32():
    net = Net()
    wide, factor = net.input(1, 2, dtype=DType.INT64), net.editor.add_constant("factor", np.int64([2654435761]))
    result = convert(net.model(net.op("MUL", wide, factor, dtypes=(DType.INT64,))), "float", target="micro")
    assert outputs_of(result.model, {"x": np.int64([[[1, 2]]])})[0].ravel().tolist() == [2654435761, 5308871522]
    assert Code.INTEGER_WIDTH not in [finding.code for finding in result.findings]


def test_a_branch_that_needs_64_bits_keeps_them_in_its_caller_too():
    branch, net = Net(), Net()
    factor = branch.editor.add_constant("factor", np.int64([2654435761]))
    product = branch.op("MUL", branch.input(1, 2, name="ids", dtype=DType.INT64), factor, dtypes=(DType.INT64,))
    inputs = net.input(1, name="flag", dtype=DType.BOOL), net.input(1, 2, dtype=DType.INT64)
    options = {"table": "IfOptions", "then_subgraph_index": 1, "else_subgraph_index": 1}
    caller = net.model(net.op("IF", *inputs, dtypes=(DType.INT64,), shape=(1, 2), **options))
    result = convert(Model((caller.main, branch.model(product).main)), "float", target="micro")
    (actual,) = outputs_of(result.model, {"flag": np.array([[True]]), "x": np.int64([[[1, 2]]])})
    assert actual.ravel().tolist() == [2654435761, 5308871522]


def test_a_constant_matrix_gets_16_bits_beside_16_bit_activations():
    model, batch = case_named("constant_matrices")
    assert _least_db(model, convert(model, "int16x8", batch, target="micro"), batch) > 35


def test_litert_keeps_the_operators_that_it_has():
    model, batch = case_named("gelu")
    assert "GELU" in ops(convert(model, "int8-fast", batch).model)


def _verdict(model, target="micro"):
    recipe = Recipe.preset("int8-fast").with_values({"target": target})
    return Session(Source(model), recipe, {Role.CALIBRATION: random_batch(model)}).convert().verdict


def test_what_cannot_be_rewritten_is_graded_bad_by_its_layer():
    net = Net()
    best, _ = net.op("TOPK_V2", net.dense(net.input(1, 8), 8), 3, dtypes=(DType.FLOAT32, DType.INT32), name="best")
    verdict = _verdict(net.model(best))
    assert (verdict.grade, verdict.cause.layers) == (Grade.BAD, ("best",))


def test_a_kernel_that_fails_only_on_micro_is_found_by_its_layer():
    net = Net()
    x = net.op("TANH", net.conv(net.input(1, 4, 4, 3), 4))
    halves = net.op("CAST", x, dtypes=(DType.FLOAT16,), name="halves")
    verdict = _verdict(net.model(net.conv(net.op("CAST", halves), 2)))
    assert (verdict.grade, verdict.cause.layers) == (Grade.BAD, ("halves",))


def test_the_edge_tpu_gets_one_scale_in_dense_layers_and_no_operator_that_it_lacks():
    net = Net()
    x = net.op("HARD_SWISH", net.conv(net.op("LEAKY_RELU", net.conv(net.input(1, 6, 6, 3), 8), alpha=0.1), 8))
    model = net.model(net.dense(net.op("MEAN", x, [1, 2], keep_dims=False), 4))
    run = Session(Source(model), Recipe(target="edgetpu"), {Role.CALIBRATION: random_batch(model)}).convert()
    graph = run.file.model.main
    assert (run.measurement.shortfalls, run.measurement.sqnr_db > 30) == ({}, True)
    assert not graph.tensors[graph.nodes[-1].inputs[1]].quantization.per_axis
    assert Code.NOT_RUN_ON_TARGET in [finding.code for finding in run.findings]


def test_the_edge_tpus_part_ends_at_the_first_operator_that_it_cannot_run():
    net = Net()
    model = net.model(net.conv(net.dense(net.conv(net.input(1, 6, 6, 3), 8), 4, name="rows"), 2, name="last"))
    run = Session(Source(model), Recipe(target="edgetpu"), {Role.CALIBRATION: random_batch(model)}).convert()
    assert list(run.measurement.shortfalls) == ["rows", "last"]


@pytest.mark.parametrize(("target", "newest", "older"), [("micro", "2024-10", "2021-04"), ("litert", "2.17", "1.14")])
def test_the_remedy_for_an_older_runtime_lowers_the_one_that_is_needed(target, newest, older):
    model = small_cnn()
    session = Session(Source(model), Recipe(target=target), {Role.CALIBRATION: random_batch(model)})
    requirement = session.convert().requirement
    assert (requirement.since, requirement.remedy.title.endswith(older)) == (newest, True)
    mended = Session(session.source, session.recipe.with_remedy(requirement.remedy), session.data)
    assert mended.convert().requirement.since == older
