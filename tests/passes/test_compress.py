import zlib

import numpy as np
import pytest

from qtquant.backends import micro, vela
from qtquant.backends.executor import to_stored
from qtquant.backends.interpreter import Interpreter
from qtquant.errors import RecipeError, RunError
from qtquant.formats.tflite import read_tflite
from qtquant.formats.tflite.lookup import DECODE, decoded
from qtquant.graph import Constant
from qtquant.graph.memory import peak_activation_bytes
from qtquant.importers import load_model
from qtquant.passes.compress.encoding import DEFLATE, Encoding, EncodingCache, Storage
from qtquant.recipe import Recipe
from tests.nets import Net, convert, notes, ops, random_batch, small_cnn, weights_named

MODEL = small_cnn()
BATCH = random_batch(MODEL, 64)
needs_vela = pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
needs_micro = pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
U55 = "ethos-u55-128"


def _wide_model(seed=0):
    net = Net(seed)
    x = net.conv(
        net.conv(net.input(1, 8, 8, 8), 32, name="first", activation="RELU"), 64, name="middle", activation="RELU"
    )
    return net.model(net.dense(net.op("RESHAPE", net.pool(net.depthwise(x), size=8), [1, 64]), 10))


@pytest.mark.parametrize("preset", ["int8", "int4", "int8-fast", "float", "float16", "dynamic"])
def test_zeros_and_the_codebook_reach_the_file(preset):
    conversion = convert(MODEL, preset, BATCH, compress__sparsity=0.6, compress__clusters=5)
    stored = weights_named(read_tflite(conversion.content), "conv").array
    assert 0.6 <= np.mean(stored == 0) < 0.7
    assert 3 <= len(np.unique(stored)) <= 5
    assert "3 layers neither pruned nor clustered (stem, depthwise and dense)" in notes(conversion, "warning")


def test_a_rule_reaches_a_spared_layer_and_no_other():
    conversion = convert(MODEL, "int8", BATCH, layers=[{"match": "dense", "sparsity": 0.8}])
    assert np.mean(weights_named(conversion.model, "dense").array == 0) >= 0.8
    assert np.mean(weights_named(conversion.model, "conv").array == 0) < 0.1


def test_short_names_shrink_the_file_and_leave_the_ends_and_the_record():
    full, short = (convert(MODEL, "int8", BATCH, compress__strip_names=flag) for flag in (False, True))
    written = read_tflite(short.content).main
    assert len(short.content) < len(full.content)
    assert (written.inputs, written.outputs) == (("x",), ("softmax",))
    assert "pointwise" not in written.tensors
    assert "pointwise" in short.model.main.tensors


def test_deflate_decodes_to_the_same_values():
    values = Constant(np.random.default_rng(0).integers(-3, 4, (16, 40), np.int8))
    assert zlib.decompress(EncodingCache().encode(values, Encoding(DEFLATE)).stream) == values.array.tobytes()


@needs_vela
def test_the_block_depth_is_capped_and_unlike_encodings_never_share_an_address():
    cache, storage = EncodingCache(), Storage()
    weights = (np.arange(16 * 5 * 5 * 32) % 15 - 7).astype(np.int8).reshape(16, 5, 5, 32)
    # Equal values, made separately each time.
    by_8, by_16, by_32 = (
        cache.encode(Constant(weights.copy()), Encoding(U55, "depth_first", depth, dilation=(2, 2)))
        for depth in (8, 16, 32)
    )
    undilated = cache.encode(Constant(weights), Encoding(U55, "depth_first", 16))
    every = by_8, by_16, by_32, undilated
    assert [one.was_cached for one in every] == [False, False, True, False]
    assert len({one.value_id for one in every}) == 1
    assert len({one.storage_id for one in every}) == len({one.stream for one in every}) == 3
    addresses = [storage.place(one) for one in every]
    assert addresses[1] == addresses[2]
    spans = sorted({(address, address + len(one.stream)) for address, one in zip(addresses, every, strict=True)})
    assert len(spans) == 3
    assert all(first[1] <= second[0] for first, second in zip(spans, spans[1:], strict=False))  # noqa: RUF007


@needs_vela
def test_the_npus_stream_decodes_to_the_same_values():
    from ethosu import mlw_codec

    weights = np.random.default_rng(0).integers(1, 100, (8, 1, 1, 32), np.int8)
    stream = EncodingCache().encode(Constant(weights), Encoding(U55, "depth_first", 8)).stream
    # The stream visits the weights in the hardware's order: eight inputs of each output at a time.
    assert mlw_codec.decode(bytearray(stream)) == weights.reshape(8, 4, 8).transpose(1, 0, 2).ravel().tolist()


@needs_vela
def test_a_second_run_encodes_only_the_layer_that_changed_and_the_total_is_velas():
    model = _wide_model(seed=77)
    batch = random_batch(model)
    first = convert(model, "int8-fast", batch, target="ethos-u55")
    second = convert(model, "int8-fast", batch, target="ethos-u55", layers=[{"match": "middle", "weight_bits": 4}])
    steps = [next(step for step in conversion.steps if step.name == "Encode weights") for conversion in (first, second)]
    assert {note.nodes for note in steps[1].notes_of("changed")} == {("middle",)}
    assert weights_named(second.model, "middle").dtype == "int8"
    compiled = vela.compile_for(second.model, U55)
    assert steps[1].facts["encoded"].total == pytest.approx(compiled.encoded_weight_bytes, rel=0.05)
    assert compiled.cpu_results == ()


@needs_micro
@pytest.mark.parametrize("per_channel", [True, False])
def test_lookup_tables_shrink_the_file_and_micro_gets_the_same_results(per_channel):
    model = _wide_model()
    batch = random_batch(model)
    values = {"target": "micro", "compress__clusters": 4, "quantize__per_channel": per_channel}
    plain, packed = (convert(model, "int8", batch, compress__lookup_tables=flag, **values) for flag in (False, True))
    assert DECODE in ops(packed.model)
    assert len(packed.content) < 0.6 * len(plain.content)
    restored = read_tflite(packed.content).map_graphs(decoded)
    np.testing.assert_array_equal(weights_named(restored, "middle").array, weights_named(plain.model, "middle").array)
    inputs = to_stored(batch["x"], plain.model.main.tensors["x"])
    run = micro.run_on_micro(packed.content, [inputs], 1)
    np.testing.assert_allclose(
        run.outputs[0], [Interpreter(plain.content, "reference").run([one])[0] for one in inputs], atol=2
    )
    assert run.arena_bytes > peak_activation_bytes(packed.model.main) > 0
    with pytest.raises(RunError, match=r"lookup-table|needs Vela"):
        vela.compile_for(packed.model, U55)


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
    model = net.model(
        net.op("GATHER", net.op("SIN", net.op("GELU", net.input(1, 8), approximate=False)), [1, 0], axis=1)
    )
    assert "Micro has no kernel for 1 operator: GELU" in notes(
        convert(model, "int8", random_batch(model), target="micro"), "warning"
    )
    assert "to the CPU 3 operators: DEQUANTIZE, GATHER and SIN" in notes(
        convert(model, "int8", random_batch(model), target="ethos-u55"), "warning"
    )


def test_dense_layers_can_keep_one_scale_for_older_runtimes():
    result = convert(MODEL, "int8", BATCH, quantize__per_channel_dense=False).model
    assert [weights_named(result, name).quantization.per_axis for name in ("conv", "dense")] == [True, False]


def test_peak_memory_counts_what_is_alive_at_once():
    net = Net()
    x = net.input(1, 100)
    model = net.model(net.op("ADD", x, net.dense(net.dense(x, 300), 100, name="back")))
    assert peak_activation_bytes(model.main) == 4 * (100 + 300 + 100)


@needs_vela
@pytest.mark.parametrize("name", ["resnet_wide", "vww", "kws"])
def test_the_encoded_total_of_a_real_model_is_velas(corpus, name):
    model = load_model(corpus / "models" / f"{name}.tflite")
    conversion = convert(model, "int8-fast", random_batch(model, 8), target="ethos-u55")
    ours = next(step.facts["encoded"].total for step in conversion.steps if "encoded" in step.facts)
    assert ours == pytest.approx(vela.compile_for(conversion.model, U55).encoded_weight_bytes, rel=0.05)
