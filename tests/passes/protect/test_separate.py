"""Detectors whose boxes and scores share a tensor."""

from dataclasses import replace

import numpy as np
import pytest

from qtquant.backends import micro
from qtquant.backends.interpreter import KERNEL_SETS, Interpreter
from qtquant.findings import Code
from qtquant.graph import Compute, DType
from qtquant.graph.layers import compute_of
from qtquant.graph.operators import Category, operator_of
from qtquant.importers import Source
from qtquant.passes.pipeline import run_pipeline
from tests.nets import Net, convert, finding, node_named, outputs_of, random_batch, samples_of, sqnr

SIDE = 640.0
NORMALIZING = np.float32([1 / SIDE] * 4 + [1] * 4)


def _levels(net):
    fine = net.conv(net.input(1, 8, 8, 3), 8, activation="RELU", name="fine")
    return fine, net.conv(fine, 8, stride=2, activation="RELU", name="coarse")


def _columns(net, x, start, stop):
    shape = net.shape(x)
    return net.op("SLICE", x, [0] * (len(shape) - 1) + [start], [-1] * (len(shape) - 1) + [stop - start])


def _cells(side):
    return np.stack(np.meshgrid(np.arange(side), np.arange(side)), -1).astype(np.float32)


def _anchor_rows(net):
    """Each level joins centres, sizes and scores, and then the levels are joined."""
    rows = []
    for x in _levels(net):
        side = net.shape(x)[1]
        odds = net.op("LOGISTIC", net.conv(x, 8, 1))
        centres = net.op("MUL", net.op("ADD", _columns(net, odds, 0, 2), _cells(side)), SIDE / side)
        sizes = _columns(net, odds, 2, 4)
        sizes = net.op("MUL", net.op("MUL", sizes, sizes), [SIDE / side, 2 * SIDE / side])
        joined = net.op("CONCATENATION", centres, sizes, _columns(net, odds, 4, 8), axis=3, name="level")
        rows.append(net.op("RESHAPE", joined, [-1, side * side, 8]))
    return net.op("CONCATENATION", *rows, axis=1, name="rows")


def _anchors(net):
    return [_anchor_rows(net)]


def _normalized(net):
    return [net.op("MUL", _anchor_rows(net), NORMALIZING)]


def _sliced(net):
    rows = _anchor_rows(net)
    return [_columns(net, rows, 0, 4), _columns(net, rows, 4, 8)]


def _split(net):
    return list(net.op("SPLIT", 2, _anchor_rows(net), num_splits=2, dtypes=(DType.FLOAT32,) * 2))


def _distributions(net):
    """Each side's distance is the mean of a softmax, and the output has its channels first."""
    x, _ = _levels(net)
    odds = net.op("SOFTMAX", net.op("RESHAPE", net.conv(x, 16, 1), [1, 64, 4, 4]), beta=1.0)
    means = net.conv(odds, 1, 1, weights=np.arange(4.0).reshape(1, 1, 1, 4), bias=[0.0])
    reach, cells = net.op("RESHAPE", means, [1, 64, 4]), _cells(8).reshape(64, 2)
    corners = net.op("SUB", cells, _columns(net, reach, 0, 2)), net.op("ADD", cells, _columns(net, reach, 2, 4))
    boxes = net.op("MUL", net.op("CONCATENATION", *corners, axis=2), SIDE / 8)
    scores = net.op("LOGISTIC", net.op("RESHAPE", net.conv(x, 4, 1), [1, 64, 4]))
    return [net.op("TRANSPOSE", net.op("CONCATENATION", boxes, scores, axis=-1), [0, 2, 1])]


def _one_multiplication(net):
    return [net.op("MUL", net.op("LOGISTIC", net.conv(_levels(net)[0], 8, 1)), 1 / NORMALIZING)]


def _masked_sum(net):
    odds, is_box = net.op("LOGISTIC", net.conv(_levels(net)[0], 8, 1)), np.arange(8) < 4
    boxes = net.op("MUL", net.op("MUL", odds, odds), is_box * SIDE)
    return [net.op("ADD", boxes, net.op("MUL", odds, 1.0 - is_box))]


def _selected(net):
    odds = net.op("LOGISTIC", net.conv(_levels(net)[0], 8, 1))
    return [net.op("SELECT_V2", np.arange(8) < 4, net.op("MUL", odds, SIDE), odds)]


def _stacked(net):
    odds = net.op("LOGISTIC", net.conv(_levels(net)[0], 8, 1))
    columns = net.op("UNPACK", odds, axis=3, num=8, dtypes=(DType.FLOAT32,) * 8)
    boxes = [net.op("MUL", column, SIDE) for column in columns[:4]]
    return [net.op("PACK", *boxes, *columns[4:], axis=3, values_count=8)]


def _one_layer(net):
    weights = net.random(8, 1, 1, 8, scale=0.3) / NORMALIZING.reshape(8, 1, 1, 1)
    raw = net.conv(_levels(net)[0], 8, 1, weights=weights)
    return [net.op("CONCATENATION", _columns(net, raw, 0, 4), net.op("LOGISTIC", _columns(net, raw, 4, 8)), axis=3)]


def _pair(net, size=SIDE):
    x, _ = _levels(net)
    boxes = net.op("MUL", net.op("LOGISTIC", net.conv(x, 4, 1)), size)
    return net.op("CONCATENATION", boxes, net.op("SOFTMAX", net.conv(x, 4, 1), beta=1.0), axis=3, name="joined")


def _gathered(net):
    """No concatenation can pass these."""
    return [net.op("RESHAPE", net.op("GATHER", _pair(net), [5, 0, 2], axis=1), [1, -1])]


HEADS = [
    _anchors,
    _normalized,
    _sliced,
    _split,
    _distributions,
    _one_multiplication,
    _masked_sum,
    _selected,
    _stacked,
    _one_layer,
    _gathered,
]


def _detector(head):
    net = Net()
    model = net.model(*head(net))
    return model, random_batch(model, 32)


def _errors(model, conversion, batch, kernels="xnnpack"):
    """Of the boxes as a share of the picture, and of the scores."""
    tables = []
    for one in (model, conversion.file.model):
        outputs = outputs_of(one, batch, kernels)
        outputs = [values.swapaxes(-1, -2) if values.shape[-2:] == (8, 64) else values for values in outputs]
        tables.append(np.concatenate(outputs, -1).reshape(-1, 8))
    error = np.sqrt(np.square(tables[0] - tables[1]).mean(0))
    return error[:4].max() / np.abs(tables[0][:, :4]).max(), error[4:].max()


def _codes(conversion):
    return {one.code for one in conversion.findings}


def _with_remedy(model, conversion, remedy, batch):
    return run_pipeline(Source(model), conversion.recipe.with_remedy(remedy), samples_of(batch))


def _float_ops(conversion):
    graph = conversion.file.model.main
    nodes = [node for node in graph.nodes if not operator_of(node).converts]
    return [node.kind for node in nodes if compute_of(graph, node) is Compute.FLOAT]


@pytest.mark.parametrize("head", HEADS)
def test_scores_stay_alive_and_the_outputs_keep_their_meaning(head):
    model, batch = _detector(head)
    conversion = convert(model, "int8", batch)
    for kernels in KERNEL_SETS:
        assert max(_errors(model, conversion, batch, kernels)) < 0.01
    graph = conversion.file.model.main
    assert graph.outputs == model.main.outputs
    layers = [node for node in graph.nodes if operator_of(node).category is Category.LAYER]
    assert {compute_of(graph, node) for node in layers} == {Compute.INT8}
    assert _codes(conversion) == {Code.MENDED}
    for actual, expected in zip(outputs_of(conversion.float_model, batch), outputs_of(model, batch), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("head", HEADS)
def test_unmended_scores_are_named_and_each_remedy_saves_them(head):
    model, batch = _detector(head)
    conversion = convert(model, "int8-fast", batch)
    assert _errors(model, conversion, batch)[1] > 0.1
    assert not _float_ops(conversion)
    for remedy in finding(conversion, Code.UNLIKE_RANGES).remedies:
        mended = _with_remedy(model, conversion, remedy, batch)
        assert _errors(model, mended, batch)[1] < 0.01
        assert Code.UNLIKE_RANGES not in _codes(mended)


@pytest.mark.parametrize(
    ("head", "in_float"),
    [(_anchors, ["CONCATENATION"]), (_distributions, ["CONCATENATION"]), (_normalized, []), (_sliced, [])],
)
def test_only_the_last_join_leaves_the_integers(head, in_float):
    model, batch = _detector(head)
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=10)
    assert _float_ops(conversion) == in_float
    assert ("is float" in finding(conversion, Code.MENDED).text) == bool(in_float)


def test_16_bits_join_the_parts_where_they_are_enough():
    model, batch = _detector(lambda net: [_pair(net, size=64.0)])
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=10)
    assert Interpreter(conversion.file.content).outputs[0]["dtype"] == np.int16
    assert max(_errors(model, conversion, batch)) < 0.01


def test_a_harmless_join_is_left_as_it_is():
    model, batch = _detector(lambda net: [_pair(net, size=6.0)])
    on, off = (convert(model, "int8", batch, quantize__mend=flag) for flag in (True, False))
    assert on.file.content == off.file.content
    assert not on.findings


def test_a_level_whose_scores_are_all_low_is_not_taken_for_another_kind():
    net = Net()
    x, _ = _levels(net)
    scores = [net.op("LOGISTIC", net.conv(x, 4, 1, bias=[bias] * 4)) for bias in (0.0, -9.0)]
    model = net.model(net.op("CONCATENATION", *scores, axis=1))
    assert not convert(model, "int8", random_batch(model)).findings


def test_scores_are_kept_apart_at_16_bits_too():
    model, batch = _detector(_anchors)
    conversion = convert(model, "int16x8", batch)
    assert _errors(model, conversion, batch)[1] < 0.003
    assert _float_ops(conversion) == ["CONCATENATION"]


@pytest.mark.parametrize("io_type", ["int8", "uint8", "int16"])
def test_a_forced_output_type_is_kept_and_its_harm_is_named(io_type):
    model, batch = _detector(_anchors)
    conversion = convert(model, "int8", batch, quantize__io_type=io_type)
    assert Interpreter(conversion.file.content).outputs[0]["dtype"] == np.dtype(io_type)
    (remedy,) = finding(conversion, Code.UNLIKE_RANGES).remedies
    assert _errors(model, _with_remedy(model, conversion, remedy, batch), batch)[1] < 0.01


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
@pytest.mark.parametrize("head", [_normalized, _sliced])
def test_a_forced_output_type_that_can_hold_the_scores_gets_them(head, io_type):
    model, batch = _detector(head)
    conversion = convert(model, "int8", batch, quantize__io_type=io_type)
    assert _codes(conversion) == {Code.MENDED}
    assert max(_errors(model, conversion, batch)) < 0.01


@pytest.mark.parametrize("target", ["micro", "ethos-u55"])
@pytest.mark.parametrize("head", [_anchors, _normalized, _distributions])
def test_a_device_has_kernels_for_the_mend(head, target):
    model, batch = _detector(head)
    conversion = convert(model, "int8", batch, target=target)
    assert max(_errors(model, conversion, batch, "reference")) < 0.01
    leaves_the_npu = target == "ethos-u55" and head is not _normalized
    assert _codes(conversion) == ({Code.MENDED, Code.ON_CPU} if leaves_the_npu else {Code.MENDED})


@pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
@pytest.mark.parametrize("head", [_anchors, _normalized, _distributions])
def test_micro_computes_the_mended_scores(head):
    model, batch = _detector(head)
    conversion = convert(model, "int8", batch, target="micro")
    (actual,), (expected,) = micro.MicroRunner(conversion.file).run([batch["x"]]), outputs_of(model, batch)
    is_score = np.abs(expected).max(0) <= 1
    np.testing.assert_allclose(actual[:, is_score], expected[:, is_score], atol=0.05)


def test_a_mend_that_costs_too_much_is_named_and_not_made():
    model, batch = _detector(_anchors)
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=1)
    assert conversion.file.content == convert(model, "int8", batch, quantize__mend=False).file.content
    remedy = finding(conversion, Code.UNLIKE_RANGES).remedies[0]
    assert _errors(model, _with_remedy(model, conversion, remedy, batch), batch)[1] < 0.01


def test_a_rule_for_8_bits_is_not_overruled_and_the_loss_is_named():
    model, batch = _detector(lambda net: [_pair(net)])
    conversion = convert(model, "int8", batch, layers=[{"match": "joined", "precision": "int8"}])
    assert node_named(conversion.model, "joined").compute is Compute.INT8
    assert _codes(conversion) == {Code.UNLIKE_RANGES}


def test_a_rule_for_8_bits_behind_the_join_is_named_too():
    model, batch = _detector(_anchors)
    conversion = convert(model, "int8", batch, layers=[{"match": "rows", "precision": "int8"}])
    remedy = finding(conversion, Code.UNLIKE_RANGES).remedies[0]
    assert _errors(model, _with_remedy(model, conversion, remedy, batch), batch)[1] < 0.01


def test_a_rule_that_widens_only_the_inner_joins_is_completed():
    model, batch = _detector(_anchors)
    conversion = convert(model, "int8", batch, layers=[{"match": "level*", "precision": "float"}])
    assert _errors(model, conversion, batch)[1] < 0.01


@pytest.mark.parametrize("head", [_anchors, _normalized, _sliced, _one_multiplication])
def test_an_open_batch_stays_open(head):
    model, batch = _detector(head)
    tensors = {
        name: tensor if tensor.data else replace(tensor, open_shape=(-1, *tensor.shape[1:]))
        for name, tensor in model.main.tensors.items()
    }
    model = model.with_graph(0, replace(model.main, tensors=tensors))
    conversion = convert(model, "int8", batch)
    assert conversion.file.model.main.tensors["x"].open_shape
    three = {"x": batch["x"][:30].reshape(10, 3, 8, 8, 3)}
    assert max(_errors(model, conversion, three)) < 0.01


def test_a_small_branch_that_a_layer_reads_is_rescaled_in_integers():
    net = Net()
    x = net.input(1, 16)
    loud, quiet = net.dense(x, 4, weights=net.random(4, 16, scale=50)), net.op("LOGISTIC", net.dense(x, 4))
    weights = net.random(6, 8) * np.float32([0.002] * 4 + [1] * 4)
    model = net.model(net.dense(net.op("CONCATENATION", loud, quiet, axis=1), 6, weights=weights))
    batch = random_batch(model, 96)
    mended, plain = (convert(model, "int8", batch, quantize__mend=flag) for flag in (True, False))
    assert sqnr(model, plain, batch) < 15
    assert sqnr(model, mended, batch) > 32
    assert _codes(mended) == {Code.MENDED}
    assert not _float_ops(mended)


def test_joins_of_unlike_ranks_that_meet_keep_their_values():
    net = Net()
    joins = [
        net.op("CONCATENATION", net.op("MUL", x, SIDE), net.op("LOGISTIC", x), axis=1)
        for x in (net.input(1, 2, 8), net.input(4, 4, name="y"))
    ]
    model = net.model(net.op("ADD", *joins))
    batch = random_batch(model, 8)
    conversion = convert(model, "int8", batch, quantize__mend_slowdown=100)
    np.testing.assert_allclose(outputs_of(conversion.float_model, batch)[0], outputs_of(model, batch)[0], atol=1e-3)


def _any_step(net, x):
    """One random operator that a join may or may not be able to pass."""
    shape, rng = net.shape(x), net.rng
    axis = int(rng.integers(len(shape)))
    match rng.integers(8):
        case 0:
            return net.op("TRANSPOSE", x, rng.permutation(len(shape)))
        case 1:
            return net.op("RESHAPE", x, [*shape[:axis], -1] if axis else [1, *shape[-3:-1], -1])
        case 2:
            return net.op(rng.choice(["MUL", "ADD", "SUB", "MAXIMUM"]), x, net.random(*shape[axis:]))
        case 3:
            return net.op("CONCATENATION", x, net.op("ABS", x), axis=axis - len(shape))
        case 4:
            begin = [int(rng.integers(-size, size)) if rng.random() < 0.5 else 0 for size in shape]
            shrunk = (1 << axis) if len(shape) > 2 and rng.random() < 0.3 else 0
            strides = np.ones(len(shape), int) if shrunk else rng.integers(1, 3, len(shape))
            return net.op("STRIDED_SLICE", x, begin, shape, strides, shrink_axis_mask=shrunk)
        case 5 if len(shape) > 2 and shape[axis] > 1:
            parts = net.op("UNPACK", x, axis=axis, num=shape[axis], dtypes=(DType.FLOAT32,) * shape[axis])
            return net.op("ADD", parts[0], parts[-1])
        case 6:
            return net.op("SUB", x, net.op("REDUCE_MAX", x, [axis], keep_dims=True))
    return net.op("MUL", x, net.op("TANH", x))


@pytest.mark.parametrize("seed", range(40))
def test_postponing_a_join_changes_no_value(seed):
    net = Net(seed)
    x = net.input(1, 3, 4, 2)
    values = [net.op("CONCATENATION", net.op("MUL", x, SIDE), net.op("LOGISTIC", x), axis=1 + seed % 3)]
    for _ in range(4):
        values.append(_any_step(net, values[-1]))
    model = net.model(values[-1], values[seed % 4])
    batch = random_batch(model, 8)
    conversion = convert(model, "int8", batch, fuse__operators=False, quantize__mend_slowdown=100)
    assert Code.MENDED in _codes(conversion)
    for actual, expected in zip(outputs_of(conversion.float_model, batch), outputs_of(model, batch), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-5)
