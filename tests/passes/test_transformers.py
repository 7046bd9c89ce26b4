import numpy as np
import pytest

from qtquant.findings import Code
from qtquant.graph import Compute, DType, Op
from qtquant.graph.transformers import attentions_of, is_transformer, norms_of
from qtquant.importers import Source
from qtquant.passes.identifiers import PassId
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.nets import Net, convert, declined, node_named, ops, outputs_of, small_cnn, sqnr, step_of, weights_named

TOKENS, WIDTH, WORDS = 12, 64, 50


def _mean(net, x):
    return net.op("MEAN", x, [-1], keep_dims=True)


def _as_onnx_spells_it(net, x, gamma):
    centred = net.op("SUB", x, _mean(net, x))
    deviation = net.op("SQRT", net.op("ADD", _mean(net, net.op("POW", centred, 2.0)), 1e-5))
    return net.op("ADD", net.op("MUL", net.op("DIV", centred, deviation), gamma), net.random(WIDTH, scale=0.1))


def _as_keras_spells_it(net, x, gamma):
    mean = _mean(net, x)
    variance = _mean(net, net.op("SQUARED_DIFFERENCE", x, mean))
    factor = net.op("MUL", net.op("RSQRT", net.op("ADD", variance, 1e-5)), gamma)
    shift = net.op("SUB", net.random(WIDTH, scale=0.1), net.op("MUL", mean, factor))
    return net.op("ADD", net.op("MUL", x, factor), shift)


def _rms_norm(net, x, gamma):
    inverse = net.op("RSQRT", net.op("ADD", _mean(net, net.op("MUL", x, x)), 1e-5))
    return net.op("MUL", net.op("MUL", x, inverse), gamma)


NORMS = [_as_onnx_spells_it, _as_keras_spells_it, _rms_norm]


def transformer(norm=_rms_norm, outlier=60):
    """One block. Each norm makes two channels that many times larger, and their weights are as much smaller."""
    net = Net()
    gamma = np.ones(WIDTH, np.float32)
    gamma[[3, 40]] = outlier

    def dense(x, units, name):
        return net.dense(x, units, weights=net.random(units, WIDTH, scale=WIDTH**-0.5) / gamma, name=name)

    ids, flags = (
        net.input(1, TOKENS, name="ids", dtype=DType.INT32),
        net.input(1, TOKENS, name="flags", dtype=DType.INT32),
    )
    mask = net.op("MUL", net.op("SUB", 1.0, net.op("CAST", flags), name="inverted"), -3e38, name="mask")
    stream = net.op("GATHER", net.random(WORDS, WIDTH), ids, axis=0, name="table")
    normed = norm(net, stream, gamma)
    query, key, value = (dense(normed, WIDTH, name) for name in ("query", "key", "value"))
    scores = net.op("MUL", net.op("BATCH_MATMUL", query, key, adj_y=True), WIDTH**-0.5, name="scaled")
    shares = net.op("SOFTMAX", net.op("ADD", scores, mask, name="masked"), beta=1.0)
    stream = net.op("ADD", stream, net.dense(net.op("BATCH_MATMUL", shares, value), WIDTH, name="mixed"), name="sum")
    hidden = net.op("GELU", dense(norm(net, stream, gamma), 2 * WIDTH, "up"))
    return net.model(net.op("ADD", stream, net.dense(hidden, WIDTH, name="down")))


def sentences(seed, count=48):
    generator = np.random.default_rng(seed)
    flags = np.arange(TOKENS) < generator.integers(6, TOKENS + 1, (count, 1, 1))
    return {"ids": generator.integers(WORDS, size=flags.shape, dtype=np.int32), "flags": flags.astype(np.int32)}


@pytest.mark.parametrize("norm", NORMS)
def test_norms_and_attention_are_found_in_any_spelling(norm):
    graph = transformer(norm).main
    first, second = norms_of(graph)
    assert (first.source, second.source) == ("table", "sum")
    assert node_named(transformer(norm), "query").inputs[0] in {node.output for node in first.nodes}
    assert not {node.name for node in first.nodes} & {"table", "query", "sum"}
    (attention,) = attentions_of(graph)
    assert [node.name for node in attention.steps] == ["scaled", "masked", "softmax"]
    assert [mask.tensor for mask in attention.masks] == ["mask"]


def test_a_norm_without_attention_makes_no_transformer():
    net = Net()
    assert not is_transformer(net.model(_rms_norm(net, net.input(1, WIDTH), np.ones(WIDTH))).main)
    assert not is_transformer(small_cnn().main)


@pytest.mark.parametrize("norm", NORMS)
def test_evening_out_outliers_gains_much_on_other_samples(norm):
    model = transformer(norm)
    evened = convert(model, "dynamic", sentences(1))
    plain = convert(model, "dynamic", sentences(1), quantize__even_outliers=False)
    assert sqnr(model, evened, sentences(2)) > sqnr(model, plain, sentences(2)) + 10


def test_shrinking_outliers_keeps_layers_in_int8_that_would_otherwise_be_mended_in_float():
    model = transformer()
    shrunk = convert(model, "int8", sentences(1))
    plain = convert(model, "int8", sentences(1), quantize__even_outliers=False)
    assert sqnr(model, shrunk, sentences(2)) > 30
    assert weights_named(shrunk.file.model, "query").dtype is DType.INT8
    assert weights_named(plain.file.model, "query").dtype is DType.FLOAT32


@pytest.mark.parametrize(("preset", "pass_id"), [("dynamic", PassId.EVEN_OUTLIERS), ("int8", PassId.SHRINK_OUTLIERS)])
def test_evening_out_keeps_what_the_float_model_computes(preset, pass_id):
    model = transformer()
    evened = step_of(convert(model, preset, sentences(1)), pass_id).model
    assert len(evened.main.nodes) > len(model.main.nodes)
    np.testing.assert_allclose(outputs_of(evened, sentences(2))[0], outputs_of(model, sentences(2))[0], atol=1e-4)


def test_a_rotation_runs_in_float_and_nothing_is_warned_of():
    conversion = convert(transformer(), "dynamic", sentences(1))
    graph = conversion.file.model.main
    rotations = [node for node in graph.nodes if node.name.endswith("/rotation")]
    assert rotations
    assert {graph.tensors[node.inputs[1]].dtype for node in rotations} == {DType.FLOAT32}
    assert Code.LEFT_IN_FLOAT not in {finding.code for finding in conversion.findings}


def test_without_samples_nothing_is_added_and_the_record_says_why():
    conversion = convert(transformer(), "dynamic")
    assert ops(conversion.file.model).count("FULLY_CONNECTED") == 6
    assert "outliers needs real samples" in declined(conversion)


def test_a_mask_is_in_float_from_its_flags_on():
    model = transformer(outlier=1)
    conversion = convert(model, "int16x8", sentences(1))
    assert node_named(step_of(conversion, PassId.MEND).model, "inverted").compute is Compute.FLOAT
    assert sqnr(model, conversion, sentences(2)) > 30


def test_ruined_norms_go_to_float_whole_and_the_products_stay_in_integers():
    conversion = convert(transformer(), "int8", sentences(1))
    graph = step_of(conversion, PassId.MEND).model.main
    assert any("ruin the norms" in finding.text for finding in conversion.findings)
    assert {node.compute for node in graph.nodes if node.op in (Op.MEAN, Op.RSQRT)} == {Compute.FLOAT}
    assert {node.compute for node in graph.nodes if node.op in (Op.FULLY_CONNECTED, Op.BATCH_MATMUL)} == {Compute.INT8}


def test_an_npu_gets_no_float_for_outliers():
    conversion = convert(transformer(), "int8", sentences(1), target="ethos-u55")
    assert not step_of(conversion, PassId.SHRINK_OUTLIERS).notes
    assert not any("ruin the norms" in finding.text for finding in conversion.findings)


@pytest.mark.parametrize("preset", ["dynamic", "int8"])
def test_the_layers_of_an_evened_model_have_their_figures(preset):
    data = {Role.CALIBRATION: {name: values[:, 0] for name, values in sentences(1).items()}}
    run = Session(Source(transformer()), Recipe.preset(preset), data).convert(Detail.LAYERS)
    own = {layer.name: layer.own_sqnr_db for layer in run.layers}
    assert min(own[name] for name in ("query", "mixed", "up", "down")) > 25
