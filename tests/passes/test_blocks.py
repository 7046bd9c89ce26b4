import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder

from qtquant.backends.requirements import litert_requirement
from qtquant.errors import ModelError, RecipeError
from qtquant.findings import Code, Severity
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.graph import DType
from qtquant.numerics.arrays import sqnr_between
from qtquant.numerics.block_scales import storable_scales
from qtquant.recipe import Recipe
from qtquant.session.distributions import layer_weights
from tests.nets import Net, convert, finding, ops, outputs_of, random_batch, small_cnn, sqnr, weights_named


def dense_net(width=128, change=lambda weights: weights):
    """Its weights differ much in size from block to block."""
    net = Net()
    sizes = np.exp(net.random(48, width // 32)).repeat(32, axis=1)
    weights = change(net.random(48, width, scale=0.1) * sizes)
    return net.model(net.dense(net.input(1, 6, width), 48, weights=weights))


def correlated(model, seed, count=128):
    (name,) = model.main.inputs
    width = model.main.tensors[name].shape[-1]
    mixing = np.random.default_rng(0).standard_normal((width, width)) * np.geomspace(1, 0.03, width)[:, None]
    return {name: (random_batch(model, count, seed)[name] @ mixing).astype(np.float32)}


@pytest.mark.parametrize("kernels", ["xnnpack", "builtin"])
@pytest.mark.parametrize("block_size", [32, 64])
def test_the_runtime_computes_with_the_very_scales_that_were_fitted(kernels, block_size):
    model = dense_net()
    result = convert(model, "dynamic-int4", quantize__block_size=block_size).file.model
    weights = weights_named(result, "dense")
    assert (weights.dtype, weights.quantization.block_size) == (DType.INT4, block_size)
    # Inputs that a dynamic kernel rounds without loss, so that only the scales can differ.
    rows = np.random.default_rng(0).integers(0, 2, (4, 1, 6, 128)).astype(np.float32)
    expected = rows @ weights.real_values().T + model.main.tensors["dense/bias"].array
    assert sqnr_between(expected, outputs_of(result, {"x": rows}, kernels)[0]) > 80


def test_blocks_beat_a_scale_for_each_channel():
    model = dense_net()
    blocks, channels = (convert(model, "dynamic-int4", quantize__block_size=size) for size in (32, 0))
    assert sqnr(model, blocks, random_batch(model)) > sqnr(model, channels, random_batch(model)) + 2


@pytest.mark.parametrize(("width", "count"), [(128, 128), (2592, 600)])
def test_compensation_serves_blocks_also_in_a_layer_that_is_solved_in_parts(width, count):
    model = dense_net(width)
    fitted, nearest = (
        convert(model, "dynamic-int4", batch, quantize__solver_samples=count)
        for batch in (correlated(model, 1, count), None)
    )
    assert sqnr(model, fitted, correlated(model, 2, 16)) > sqnr(model, nearest, correlated(model, 2, 16)) + 1.5


@pytest.mark.parametrize("tiny", [0, 1e-12])
@pytest.mark.parametrize("with_samples", [False, True])
def test_a_block_of_zeros_gets_a_scale_that_xnnpack_takes(tiny, with_samples):
    def with_zeros(weights):
        weights[3] = weights[:, 32:64] = tiny
        return weights

    model = dense_net(change=with_zeros)
    conversion = convert(model, "dynamic-int4", random_batch(model) if with_samples else None)
    assert weights_named(conversion.file.model, "dense").quantization.scales.min() > 0
    assert sqnr(model, conversion, random_batch(model, seed=2)) > 17


def test_a_storable_scale_is_exact_in_both_16_bit_types():
    scales = storable_scales(np.geomspace(1e-12, 1e9, 5000, dtype=np.float32))
    assert np.all((scales > 0) & np.isfinite(scales))
    np.testing.assert_array_equal(scales.astype(np.float16), scales)
    assert not (scales.view(np.uint32) & 0xFFFF).any()


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (small_cnn(), "only dense layers"),
        (dense_net(96), "no multiple of 64"),
        (dense_net(change=lambda weights: weights * 1e7), "float16"),
    ],
)
def test_a_layer_that_cannot_take_blocks_keeps_8_bits_and_is_named(model, why):
    conversion = convert(model, "dynamic-int4", quantize__block_size=64)
    (told,) = [each for each in conversion.findings if why in each.text]
    assert (told.code, told.severity) == (Code.SETTING_NOT_HONOURED, Severity.WARNING)
    assert {weights_named(conversion.file.model, name).dtype for name in told.layers} == {DType.INT8}
    assert sqnr(model, conversion, random_batch(model)) > 25


@pytest.mark.parametrize(
    "values",
    [{"compress__sparsity": 0.5}, {"compress__clusters": 8}, {"quantize__weight_bits": 3}, {"finetune__epochs": 1}],
)
def test_blocks_go_with_other_compression_and_with_training(values):
    model = dense_net()
    conversion = convert(model, "dynamic-int4", correlated(model, 1), quantize__spare_sensitive_layers=False, **values)
    weights = weights_named(conversion.file.model, "dense")
    assert weights.quantization.block_size == 32
    assert np.mean(weights.array == 0) >= values.get("compress__sparsity", 0)
    assert len(np.unique(weights.array)) <= values.get("compress__clusters", 15)
    assert sqnr(model, conversion, correlated(model, 2)) > 12


def test_a_large_table_has_4_bits_and_a_minor_one_8_each_with_a_scale_a_row():
    net = Net()
    ids = net.input(1, 4, dtype=DType.INT32)
    words, places = (
        net.op("GATHER", net.random(rows, 128), ids, name=name) for name, rows in (("words", 900), ("places", 8))
    )
    conversion = convert(net.model(net.op("ADD", words, places)), "dynamic-int4")
    tables = [weights_named(conversion.file.model, name) for name in ("words", "places")]
    assert [(each.dtype, each.quantization.scales.size) for each in tables] == [(DType.INT4, 900), (DType.INT8, 8)]
    assert Code.UNCOMPENSATED not in {each.code for each in conversion.findings}


def test_blocks_keep_to_the_rule_for_scales_and_yield_to_one_scale():
    model = dense_net()
    powers = convert(model, "dynamic-int4", correlated(model, 1), quantize__weight_scale="power2")
    assert set(np.frexp(weights_named(powers.file.model, "dense").quantization.scales)[0]) == {0.5}
    single = convert(model, "dynamic-int4", quantize__per_channel=False)
    assert weights_named(single.file.model, "dense").quantization.scales.size == 1
    assert [each.code for each in single.findings if "block" in each.text] == [Code.SETTING_NOT_HONOURED]


def test_the_user_is_told_which_runtime_blocks_need():
    conversion = convert(dense_net(), "dynamic-int4")
    assert litert_requirement(conversion.file.model).since == "2.20"
    assert finding(conversion, Code.NEEDS_XNNPACK).severity is Severity.NOTE


@pytest.mark.parametrize("values", [{"block_size": 48, "mode": "dynamic"}, {"block_size": 32}])
def test_a_block_size_that_no_kernel_runs_is_refused(values):
    with pytest.raises(RecipeError, match="block_size"):
        Recipe(quantize=values)


@pytest.fixture(scope="module")
def in_blocks():
    return convert(dense_net(), "dynamic-int4").file.content


def edited(content, change):
    """`change` gets the table of the weights' blocks, and the bytes of their scales."""
    file = schema.ModelT.InitFromPackedBuf(content, 0)
    tensors = file.subgraphs[0].tensors
    (blocks,) = [each.quantization.details for each in tensors if each.quantization and each.quantization.details]
    buffer = file.buffers[tensors[blocks.scales].buffer]
    buffer.data = buffer.data.copy()
    change(blocks, buffer.data)
    builder = Builder()
    builder.Finish(file.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_a_file_with_blocks_is_written_back_the_same_and_converts_again(in_blocks):
    model = read_tflite(in_blocks)
    assert write_tflite(model) == in_blocks
    again = convert(model, "float")
    assert "blocks get new scales" in finding(again, Code.ALREADY_QUANTIZED).text
    assert sqnr(model, again, random_batch(model)) > 38


def test_the_weights_of_a_file_with_blocks_are_drawn_as_their_values(in_blocks):
    drawn = layer_weights(dense_net(), read_tflite(in_blocks), ("dense",))
    assert 15 < sqnr_between(drawn.before, drawn.after) < 30


def test_another_tools_scale_of_zero_reads_as_a_block_of_zeros(in_blocks):
    model = read_tflite(edited(in_blocks, lambda _, scales: scales[:2].fill(0)))
    values = weights_named(model, "dense").real_values()
    assert not values[0, :32].any()
    assert values[0, 32:].any()


def test_blocks_with_zero_points_are_refused_by_name(in_blocks):
    model = read_tflite(edited(in_blocks, lambda blocks, _: setattr(blocks, "zeroPoints", blocks.scales)))
    with pytest.raises(ModelError, match="blocks with zero points"):
        convert(model, "float")


def test_an_activation_after_blocks_is_applied_without_xnnpack_too():
    net = Net()
    model = net.model(net.dense(net.input(1, 64), 32, activation="RELU"))
    batch = random_batch(model)
    conversion = convert(model, "dynamic-int4", batch)
    assert ops(conversion.model) == ["FULLY_CONNECTED", "RELU"]
    assert sqnr(model, conversion, batch, "builtin") > 15
