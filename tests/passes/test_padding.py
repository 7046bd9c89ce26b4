import numpy as np
import pytest

from qtquant.backends.executor import Slice
from qtquant.backends.padding import Padding
from qtquant.findings import Code
from qtquant.graph import DType, Op
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.nets import Net, convert, finding
from tests.transformers import TOKENS, added_mask, real_sqnr, selecting_mask, sentences, transformer


def first_token(net, tokens, flags):
    return net.dense(net.op("GATHER", tokens, 0, axis=1), 4, name="head")


def masked_mean(net, tokens, flags):
    weights = net.op("RESHAPE", net.op("CAST", flags), [-1, TOKENS, 1])
    return net.op("MEAN", net.op("MUL", tokens, weights), [1])


def plain_mean(net, tokens, flags):
    return net.op("MEAN", tokens, [1])


def last_token(net, tokens, flags):
    return net.op("GATHER", tokens, TOKENS - 1, axis=1)


def mean_but_the_first(net, tokens, flags):
    return net.op("MEAN", net.op("SLICE", tokens, [0, 1, 0], [-1, -1, -1]), [1])


def packed_maximum(net, tokens, flags):
    return net.op("REDUCE_MAX", net.op("PACK", tokens, tokens, values_count=2, axis=0), [0, 2])


def span_start(net, tokens, flags):
    return net.op("SOFTMAX", net.op("RESHAPE", net.dense(tokens, 1, name="head"), [-1, TOKENS]), beta=1.0)


def tagger(net, tokens, flags):
    return net.op("SOFTMAX", net.dense(tokens, 5, name="tags"), beta=1.0)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("mask", [added_mask, selecting_mask])
@pytest.mark.parametrize("head", [None, first_token, masked_mean])
def test_just_the_values_that_are_left_out_change_with_the_padded_ids(mask, batch, head):
    model = transformer(mask=mask, batch=batch, blocks=2, head=head)
    graph, padding = model.main, Padding(model)
    names = [node.output for node in graph.nodes if graph.tensors[node.output].is_float]
    batches = [sentences(1, 6, batch=batch, padded_with=word) for word in (0, 1)]
    first, second = (Slice(model, names).run(each) for each in batches)
    real = padding.real_tokens(batches[0])
    np.testing.assert_array_equal(real, batches[0]["flags"].reshape(6, -1) > 0)
    for name in names:
        counted = padding.counted(name, real) if name in padding else np.ones(first[name].shape, bool)
        # A score plus a mask is the mask, to within float rounding.
        np.testing.assert_allclose(first[name][counted], second[name][counted], rtol=1e-4, atol=1e-4, err_msg=name)
        if graph.producer(name).op is Op.FULLY_CONNECTED and name != "head":
            assert counted.mean() == pytest.approx(real.mean())


@pytest.mark.parametrize("head", [plain_mean, mean_but_the_first, packed_maximum, span_start])
def test_tokens_that_reach_the_answer_are_no_padding(head):
    assert Padding(transformer(head=head)).real_tokens(sentences(1)).all()


def test_a_token_that_is_picked_by_its_position_counts():
    expected = sentences(1)["flags"][:, 0] > 0
    expected[:, -1] = True
    np.testing.assert_array_equal(Padding(transformer(head=last_token)).real_tokens(sentences(1)), expected)


def test_without_a_mask_there_is_no_padding():
    assert "query" not in Padding(transformer(mask=lambda net, scores, flags: scores))


def test_the_queries_of_a_cross_attention_are_no_padding():
    net = Net()
    queries, keys = (net.input(1, TOKENS, 8, name=name) for name in ("queries", "keys"))
    flags = net.input(1, TOKENS, name="flags", dtype=DType.INT32)
    scores = net.op("RESHAPE", net.op("BATCH_MATMUL", queries, keys, adj_y=True), [1, 1, TOKENS, TOKENS])
    mixed = net.op("BATCH_MATMUL", net.op("SOFTMAX", added_mask(net, scores, flags), beta=1.0), keys)
    padding = Padding(net.model(mixed))
    assert (keys in padding, mixed in padding) == (True, False)


def test_a_source_with_narrow_weights_has_its_padding_too():
    narrow = convert(transformer(), "float16").file.model
    assert narrow.main.outputs[0] in Padding(narrow)


@pytest.mark.parametrize("preset", ["int8", "dynamic-int4"])
def test_what_stands_in_the_padding_does_not_change_the_file(preset):
    model = transformer()
    first, second = (convert(model, preset, sentences(1, padded_with=word)) for word in (0, 7))
    assert first.file.content == second.file.content


def _run(model, evaluation, detail=Detail.FIGURES):
    def rows(batch):
        return {name: values[:, 0] for name, values in batch.items()}

    data = {Role.CALIBRATION: rows(sentences(1)), Role.EVALUATION: rows(evaluation)}
    return Session(Source(model), Recipe.preset("int8"), data).convert(detail)


def test_the_figures_are_of_the_real_tokens():
    model = transformer(head=tagger)
    first, second = (_run(model, sentences(2, padded_with=word), Detail.LAYERS) for word in (0, 7))
    assert first.measurement.sqnr_db == pytest.approx(real_sqnr(model, first, sentences(2)), abs=0.01)
    assert len(first.measurement.answers.classes) == sentences(2)["flags"].sum()
    assert "pool them under the mask" in finding(first, Code.PADDING).text
    assert first.measurement.task.result == second.measurement.task.result
    own = [{layer.name: layer.own_sqnr_db for layer in run.layers}["up"] for run in (first, second)]
    assert own[0] == pytest.approx(own[1])
