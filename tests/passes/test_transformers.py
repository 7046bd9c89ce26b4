import numpy as np
import pytest

from qtquant.findings import Code, Finding, Subject
from qtquant.graph import Compute, DType, Editor, Op
from qtquant.graph.transformers import attentions_of, blocks_of, is_transformer, norms_of
from qtquant.gui.graph.outline import all_blocks, outline
from qtquant.importers import Source
from qtquant.passes.identifiers import PassId
from qtquant.passes.records import NoteKind, Record, findings_of
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Measure
from qtquant.session import Detail, Role, Session
from qtquant.session.advice import preset_advice
from tests.nets import (
    Net,
    convert,
    declined,
    finding,
    node_named,
    ops,
    outputs_of,
    small_cnn,
    step_of,
    weights_named,
)
from tests.transformers import NORMS, WIDTH, real_sqnr, rms_norm, selecting_mask, sentences, transformer


@pytest.mark.parametrize("norm", NORMS)
def test_norms_and_attention_are_found_in_any_spelling(norm):
    graph = transformer(norm).main
    first, second = norms_of(graph)
    assert (first.source, second.source) == ("table", "sum")
    assert node_named(transformer(norm), "query").inputs[0] in {node.output for node in first.nodes}
    assert not {node.name for node in first.nodes} & {"table", "query", "sum"}
    (attention,) = attentions_of(graph)
    assert [node.name for node in attention.steps] == ["scaled", "masked", "softmax"]
    assert [mask.tensor for mask in attention.masks] == ["by_key"]


def test_a_norm_without_attention_makes_no_transformer():
    net = Net()
    assert not is_transformer(net.model(rms_norm(net, net.input(1, WIDTH), np.ones(WIDTH))).main)
    assert not is_transformer(small_cnn().main)


@pytest.mark.parametrize("norm", NORMS)
def test_evening_out_outliers_gains_much_on_other_samples(norm):
    model = transformer(norm)
    evened = convert(model, "dynamic", sentences(1))
    plain = convert(model, "dynamic", sentences(1), quantize__even_outliers=False)
    assert real_sqnr(model, evened, sentences(2)) > real_sqnr(model, plain, sentences(2)) + 10


def test_shrinking_outliers_keeps_layers_in_int8_that_would_otherwise_be_mended_in_float():
    model = transformer()
    shrunk = convert(model, "int8", sentences(1))
    plain = convert(model, "int8", sentences(1), quantize__even_outliers=False)
    assert real_sqnr(model, shrunk, sentences(2)) > 30
    assert weights_named(shrunk.file.model, "query").dtype is DType.INT8
    assert weights_named(plain.file.model, "query").dtype is DType.FLOAT32


@pytest.mark.parametrize("after_sum", [False, True])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("preset", "pass_id"), [("dynamic", PassId.EVEN_OUTLIERS), ("int8", PassId.SHRINK_OUTLIERS)])
def test_evening_out_keeps_what_the_float_model_computes(preset, pass_id, norm, after_sum):
    model = transformer(norm, after_sum=after_sum)
    step = step_of(convert(model, preset, sentences(1), quantize__compensate_rounding=False), pass_id)
    assert step.notes_of(NoteKind.CHANGED)
    np.testing.assert_allclose(outputs_of(step.model, sentences(2))[0], outputs_of(model, sentences(2))[0], atol=2e-4)


def test_a_norm_that_only_layers_read_takes_the_smoothing_into_its_own_constants():
    private, shared = (convert(transformer(after_sum=flag), "dynamic", sentences(1)) for flag in (False, True))
    added = [{node.name for node in each.model.main.nodes} & {"query/smoothed"} for each in (private, shared)]
    assert added == [set(), {"query/smoothed"}]
    assert "slower, by an estimate" in finding(shared, Code.EVENED).text


def _with_weights(model, name, change):
    editor = Editor(model.main)
    weights = weights_named(model, name)
    editor.set_input(node_named(model, name), 1, weights.holding(change(weights.array)))
    return model.with_graph(0, editor.finish())


def _with_outlying_tokens(weights):
    """A few values far larger than the rest of their row, which only a rotation spreads."""
    return (weights * np.where(np.random.default_rng(0).random(weights.shape) < 0.02, 30, 1)).astype(np.float32)


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_rotation_of_the_attentions_result_folds_into_its_values_if_a_head_holds_whole_blocks(interleaved):
    model = _with_weights(transformer(outlier=1, interleaved=interleaved), "mixed", _with_outlying_tokens)
    step = step_of(convert(model, "dynamic", sentences(1)), PassId.EVEN_OUTLIERS)
    (note,) = [note for note in step.notes if note.nodes == ("mixed",)]
    assert ("rotate" in note.text and note.text.endswith("no more time")) is not interleaved
    np.testing.assert_allclose(outputs_of(step.model, sentences(2))[0], outputs_of(model, sentences(2))[0], atol=2e-4)


def test_a_rotation_runs_in_float_and_nothing_is_warned_of():
    model = _with_weights(transformer(outlier=1), "up", _with_outlying_tokens)
    conversion = convert(model, "dynamic-int4", sentences(1), quantize__block_size=0)
    evened = step_of(conversion, PassId.EVEN_OUTLIERS).model
    np.testing.assert_allclose(outputs_of(evened, sentences(2))[0], outputs_of(model, sentences(2))[0], atol=2e-4)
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
    assert real_sqnr(model, conversion, sentences(2)) > 30


def test_ruined_norms_go_to_float_whole_and_the_products_stay_in_integers():
    conversion = convert(transformer(), "int8", sentences(1))
    graph = step_of(conversion, PassId.MEND).model.main
    assert any("ruin the norms" in finding.text for finding in conversion.findings)
    assert {node.compute for node in graph.nodes if node.op in (Op.MEAN, Op.RSQRT)} == {Compute.FLOAT}
    assert {node.compute for node in graph.nodes if node.op in (Op.FULLY_CONNECTED, Op.BATCH_MATMUL)} == {Compute.INT8}


def test_outliers_stay_where_there_is_no_time_for_them_or_no_layer_is_rounded():
    assert "times slower" in declined(convert(transformer(), "int8", sentences(1, 8), quantize__mend_slowdown=1.0))
    skipped = convert(transformer(), "dynamic", sentences(1, 8), quantize__skip_dense_layer=True)
    assert not step_of(skipped, PassId.EVEN_OUTLIERS).notes


@pytest.mark.parametrize("target", ["ethos-u55", "edgetpu"])
def test_an_npu_gets_no_float_for_outliers(target):
    conversion = convert(transformer(), "int8", sentences(1, 8), target=target)
    assert not step_of(conversion, PassId.SHRINK_OUTLIERS).notes
    assert not any("ruin the norms" in finding.text for finding in conversion.findings)


@pytest.mark.parametrize("preset", ["dynamic", "int8"])
def test_the_layers_of_an_evened_model_have_their_figures(preset):
    data = {Role.CALIBRATION: {name: values[:, 0] for name, values in sentences(1).items()}}
    run = Session(Source(transformer()), Recipe.preset(preset), data).convert(Detail.LAYERS)
    own = {layer.name: layer.own_sqnr_db for layer in run.layers}
    assert min(own[name] for name in ("query", "mixed", "up", "down")) > 25


@pytest.mark.parametrize("after_sum", [False, True])
def test_blocks_are_found_and_folded_whatever_their_names(after_sum):
    model = transformer(blocks=3, after_sum=after_sum)
    layers = [[model.main.nodes[place].name.partition("#")[0] for place in own] for own in blocks_of(model.main)]
    in_each = ["query", "key", "value", "mixed", "up", "down"]
    assert [[name for name in names if name in in_each] for names in layers] == [in_each] * 3
    folded = {(block.start, block.stop) for block in all_blocks(outline(model, progress=SILENT))}
    assert folded >= {(own.start, own.stop) for own in blocks_of(model.main)}


def test_a_selecting_mask_converts_well():
    model = transformer(mask=selecting_mask, outlier=1)
    assert real_sqnr(model, convert(model, "int16x8", sentences(1)), sentences(2)) > 30


@pytest.mark.parametrize(
    ("target", "preset"), [("litert", "dynamic"), ("android", "dynamic"), ("micro", "int16x8"), ("edgetpu", None)]
)
def test_the_advice_is_a_preset_that_the_target_runs(target, preset):
    recipe = Recipe(target=target)
    (advice,) = preset_advice(transformer(), recipe)
    advised = [recipe.with_remedy(remedy) for remedy in advice.remedies]
    assert [each.preset_title for each in advised] == [preset] * bool(preset)
    assert not any(preset_advice(transformer(), each) for each in advised)


def test_other_models_get_no_advice():
    assert not preset_advice(small_cnn(), Recipe())


def test_a_norm_that_is_put_in_float_whole_is_not_also_warned_of_in_parts():
    warnings = [Finding(Code.LEFT_IN_FLOAT, name, Subject.layers([name])) for name in ("rsqrt", "mask")]
    mend = Finding(Code.MENDED, "the norms", Subject.layers(["mean", "rsqrt"]))
    records = [Record(pass_id=PassId.MEND, notes=(), findings=(each,), seconds=0) for each in (*warnings, mend)]
    assert [each.text for each in findings_of(records)] == ["mask", "the norms"]


def test_tuning_narrows_a_table_as_the_preset_does():
    net = Net()
    tokens = net.op("GATHER", net.random(2000, 128), net.input(1, 4, dtype=DType.INT32), name="table")
    model, ids = net.model(net.dense(tokens, 8)), np.random.default_rng(0).integers(2000, size=(32, 4))
    session = Session(Source(model), Recipe.preset("dynamic-int4"), {Role.CALIBRATION: ids})
    run = session.tune((Limit(Measure.FLASH, 180_000),))
    assert weights_named(run.file.model, "table").dtype is DType.INT4


def test_a_table_keeps_8_bits_where_the_target_cannot_gather_16():
    conversion = convert(transformer(outlier=1), "int16x8", sentences(1, 8), target="micro", quantize__mend=False)
    table = node_named(conversion.file.model, "table").inputs[0]
    assert conversion.file.model.main.tensors[table].dtype is DType.INT8
