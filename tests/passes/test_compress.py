import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from qtquant.backends import micro, vela
from qtquant.backends.choice import backend_for
from qtquant.backends.litert import LiteRTRunner
from qtquant.errors import RecipeError, RunError
from qtquant.findings import Code
from qtquant.formats.tflite import read_tflite
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Constant, DType
from qtquant.graph.memory import peak_activation_bytes
from qtquant.importers import Source, open_source
from qtquant.passes.compress.encoding import Deflate, EncodingCache, NpuEncoding, Storage, encode
from qtquant.passes.identifiers import PassId
from qtquant.passes.records import NoteKind, WeightSizes, product_of
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from tests.nets import Net, convert, declined, finding, ops, random_batch, small_cnn, step_of, weights_named

MODEL = small_cnn()
BATCH = random_batch(MODEL, 64)
needs_vela = pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
needs_micro = pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
U55 = "ethos-u55-128"
VELA = backend_for(Recipe(target="ethos-u55").profile)


def _for_npu(block_depth, **fields):
    return NpuEncoding(U55, vela.Traversal.DEPTH_FIRST, block_depth, **fields)


def _wide_model(seed=0):
    net = Net(seed)
    x = net.conv(
        net.conv(net.input(1, 8, 8, 8), 32, name="first", activation="RELU"), 64, name="middle", activation="RELU"
    )
    return net.model(net.dense(net.op("RESHAPE", net.pool(net.depthwise(x), size=8), [1, 64]), 10))


@pytest.mark.parametrize("preset", ["int8", "int4", "int8-fast", "float", "float16", "dynamic"])
def test_zeros_and_the_codebook_reach_the_file(preset):
    conversion = convert(MODEL, preset, BATCH, compress__sparsity=0.6, compress__clusters=5)
    stored = weights_named(read_tflite(conversion.file.content), "conv").array
    assert 0.6 <= np.mean(stored == 0) < 0.7
    assert 3 <= len(np.unique(stored)) <= 5
    assert (
        "3 layers neither pruned nor clustered (stem, depthwise and dense)"
        in finding(conversion, Code.LAYERS_SPARED).text
    )


def test_a_rule_reaches_a_spared_layer_and_no_other():
    conversion = convert(MODEL, "int8", BATCH, layers=[{"match": "dense", "sparsity": 0.8}])
    assert np.mean(weights_named(conversion.model, "dense").array == 0) >= 0.8
    assert np.mean(weights_named(conversion.model, "conv").array == 0) < 0.1


def test_short_names_shrink_the_file_and_leave_the_ends_and_the_record():
    full, short = (convert(MODEL, "int8", BATCH, compress__strip_names=flag) for flag in (False, True))
    written = read_tflite(short.file.content).main
    assert len(short.file.content) < len(full.file.content)
    assert (written.inputs, written.outputs) == (("x",), ("softmax",))
    assert "pointwise" not in written.tensors
    assert "pointwise" in short.model.main.tensors


def test_deflate_decodes_to_the_same_values():
    values = Constant(np.random.default_rng(0).integers(-3, 4, (16, 40), np.int8))
    assert zlib.decompress(encode(values.array, Deflate())) == values.array.tobytes()


@needs_vela
def test_the_block_depth_is_capped_and_unlike_encodings_never_share_an_address():
    cache, storage = EncodingCache(), Storage()
    weights = (np.arange(16 * 5 * 5 * 32) % 15 - 7).astype(np.int8).reshape(16, 5, 5, 32)
    # Equal values, made separately each time.
    by_8, by_16, by_32 = (
        cache.measure(Constant(weights.copy()), _for_npu(depth, dilation=(2, 2))) for depth in (8, 16, 32)
    )
    undilated = cache.measure(Constant(weights), _for_npu(16))
    every = by_8, by_16, by_32, undilated
    assert [one.was_cached for one in every] == [False, False, True, False]
    assert len({one.storage_id for one in every}) == 3
    assert len({encode(weights, _for_npu(8, dilation=(2, 2))), encode(weights, _for_npu(16))}) == 2
    addresses = [storage.place(one) for one in every]
    assert addresses[1] == addresses[2]
    spans = sorted({(address, address + one.size) for address, one in zip(addresses, every, strict=True)})
    assert len(spans) == 3
    assert all(first[1] <= second[0] for first, second in pairwise(spans))


@needs_vela
def test_the_npus_stream_decodes_to_the_same_values():
    from ethosu import mlw_codec

    weights = np.random.default_rng(0).integers(1, 100, (8, 1, 1, 32), np.int8)
    stream = encode(weights, _for_npu(8))
    # The stream visits the weights in the hardware's order: eight inputs of each output at a time.
    assert mlw_codec.decode(bytearray(stream)) == weights.reshape(8, 4, 8).transpose(1, 0, 2).ravel().tolist()


@needs_vela
def test_a_second_run_encodes_only_the_layer_that_changed_and_the_total_is_velas():
    model = _wide_model(seed=77)
    batch = random_batch(model)
    first = convert(model, "int8-fast", batch, target="ethos-u55")
    second = convert(model, "int8-fast", batch, target="ethos-u55", layers=[{"match": "middle", "weight_bits": 4}])
    encoding = step_of(second, PassId.ENCODE_WEIGHTS)
    assert step_of(first, PassId.ENCODE_WEIGHTS).product.encoded.total > encoding.product.encoded.total
    assert {note.nodes for note in encoding.notes_of(NoteKind.CHANGED)} == {("middle",)}
    assert weights_named(second.model, "middle").dtype == "int8"
    sizing = VELA.size(second.file, [], SILENT)
    assert encoding.product.encoded.total == pytest.approx(sizing.figures.vela_weight_bytes, rel=0.05)
    assert sizing.on_cpu == ()


@needs_micro
@pytest.mark.parametrize("per_channel", [True, False])
def test_lookup_tables_shrink_the_file_and_micro_gets_the_same_results(per_channel):
    model = _wide_model()
    batch = random_batch(model)
    values = {"target": "micro", "compress__clusters": 4, "quantize__per_channel": per_channel}
    plain, packed = (convert(model, "int8", batch, compress__lookup_tables=flag, **values) for flag in (False, True))
    assert DECODE in ops(packed.model)
    assert len(packed.file.content) < 0.6 * len(plain.file.content)
    restored = read_tflite(packed.file.content).map_graphs(decoded)
    np.testing.assert_array_equal(weights_named(restored, "middle").array, weights_named(plain.model, "middle").array)
    run = micro.MicroRunner(packed.file).run_in_arena([batch["x"]])
    (expected,) = LiteRTRunner(plain.file, kernels="reference").run([batch["x"]])
    step = plain.model.main.tensors["dense"].quantization.scale
    np.testing.assert_allclose(run.outputs[0], expected, atol=2.01 * step)
    assert run.arena_bytes > peak_activation_bytes(packed.model.main) > 0
    with pytest.raises(RunError, match=r"lookup-table|needs Vela"):
        VELA.compile(packed.file, SILENT)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"target": "micro", "quantize.mode": "dynamic"}, "does not run on micro: it has no kernels"),
        ({"target": "ethos-u85", "quantize.mode": "float16"}, "does not run on ethos-u85"),
        ({"target": "ethos-u55", "compress.lookup_tables": True}, "only the micro target"),
    ],
)
def test_what_a_target_cannot_run_is_refused_with_the_reason(values, message):
    with pytest.raises(RecipeError, match=message):
        Recipe().with_values(values)


def test_operators_that_the_target_lacks_or_leaves_to_its_cpu_are_named():
    net = Net()
    powers = net.op("POW", net.op("LOGISTIC", net.input(1, 8)), 17.0)
    model = net.model(net.op("GATHER", net.op("SIN", powers), [1, 0], axis=1))
    on_micro, on_npu = (convert(model, "int8", random_batch(model), target=name) for name in ("micro", "ethos-u55"))
    assert "Micro has no kernel for 1 operator: POW" in finding(on_micro, Code.NO_KERNEL).text
    assert finding(on_micro, Code.NO_KERNEL).layers == ("pow",)
    assert "to the CPU 3 operators: DEQUANTIZE, GATHER and SIN" in finding(on_npu, Code.ON_CPU).text


def test_a_table_too_large_in_value_for_float16_stays_float_and_says_so():
    net = Net()
    ids = net.input(1, 2, dtype=DType.INT32)
    conversion = convert(net.model(net.op("GATHER", net.random(2048, scale=1e6), ids, axis=0)), "float16")
    assert ops(conversion.model) == ["GATHER"]
    assert "The table stays in float32" in declined(conversion)


def test_dense_layers_can_keep_one_scale_for_older_runtimes():
    result = convert(MODEL, "int8", BATCH, quantize__per_channel_dense=False).model
    assert [weights_named(result, name).quantization.per_axis for name in ("conv", "dense")] == [True, False]


@needs_vela
@pytest.mark.parametrize("name", ["resnet_wide", "vww", "kws"])
def test_the_encoded_total_of_a_real_model_is_velas(corpus, name):
    model = open_source(corpus / "models" / f"{name}.tflite").model
    conversion = convert(model, "int8-fast", random_batch(model, 8), target="ethos-u55")
    ours = product_of(conversion.steps, WeightSizes).encoded.total
    assert ours == pytest.approx(VELA.size(conversion.file, [], SILENT).figures.vela_weight_bytes, rel=0.05)


def test_a_narrow_layer_that_one_scale_would_pack_says_so_and_a_useless_remedy_is_not_offered():
    model = small_cnn()
    recipe = Recipe(target="micro", layers=[{"match": "dense", "weight_bits": 4}])
    session = Session(Source(model), recipe, {Role.CALIBRATION: random_batch(model)["x"][:, 0]})
    unpacked = session.convert()
    (remedy,) = finding(unpacked, Code.UNPACKED).remedies
    packed = replace(session, recipe=recipe.with_remedy(remedy)).convert()
    assert packed.file.size < unpacked.file.size - 144 * 10 // 2
    assert not any(each.code is Code.UNPACKED for each in packed.findings)
    assert "4-bit" in packed.requirement.cause
    assert packed.requirement.remedy is None
