"""Channels of unlike sizes before a SiLU or hard-swish."""

import numpy as np
import pytest

from qtquant.backends.interpreter import KERNEL_SETS
from qtquant.findings import Code
from qtquant.graph.layers import precision_of
from qtquant.importers import Source
from qtquant.passes.pipeline import run_pipeline
from tests.nets import Net, convert, finding, ops, outputs_of, random_batch, samples_of, sqnr


def _silu(net, x):
    return net.op("MUL", x, net.op("LOGISTIC", x))


def _hard_swish(net, x):
    return net.op("HARD_SWISH", x)


def _stem(activation, largest=100.0):
    """The depthwise layer brings the first one's channels back to like sizes."""
    net, sizes = Net(), np.geomspace(0.5, largest, 8, dtype=np.float32)
    weights = net.random(8, 3, 3, 3, scale=0.2) * sizes.reshape(8, 1, 1, 1)
    x = activation(net, net.conv(net.input(1, 10, 10, 3), 8, weights=weights, name="stem"))
    x = activation(net, net.depthwise(x, weights=net.random(1, 3, 3, 8, scale=0.5) / sizes))
    model = net.model(net.conv(x, 16, name="head"))
    return model, random_batch(model, 48)


@pytest.mark.parametrize("activation", [_silu, _hard_swish])
def test_unlike_channels_are_equalized_across_a_gate_in_8_bits(activation):
    model, batch = _stem(activation)
    mended, plain = (convert(model, "int8", batch, quantize__mend=flag) for flag in (True, False))
    assert sqnr(model, plain, batch) < 18
    assert min(sqnr(model, mended, batch, kernels) for kernels in KERNEL_SETS) > 28
    graph = mended.model.main
    assert {precision_of(graph, node) for node in graph.nodes} == {"int8"}
    assert "stem" in finding(mended, Code.MENDED).layers
    np.testing.assert_allclose(outputs_of(mended.float_model, batch)[0], outputs_of(model, batch)[0], atol=1e-3)


@pytest.mark.parametrize("values", [{"quantize__mend": False}, {"quantize__mend_slowdown": 1}])
def test_a_gate_that_is_not_mended_is_named_and_the_remedy_works(values):
    model, batch = _stem(_silu)
    conversion = convert(model, "int8", batch, **values)
    assert ops(conversion.model) == ops(model)
    ruined = next(one for one in conversion.findings if one.code is Code.RUINED)
    assert ruined.layers == ("stem",)
    mended = run_pipeline(Source(model), conversion.recipe.with_remedy(ruined.remedies[0]), samples_of(batch))
    assert sqnr(model, mended, batch) > 28


@pytest.mark.parametrize("activation", [_silu, _hard_swish])
def test_like_channels_get_no_more_operators(activation):
    model, batch = _stem(activation, largest=1.0)
    conversion = convert(model, "int8", batch)
    assert ops(conversion.model) == ops(model)
    assert not conversion.findings


def test_a_factor_passes_a_residual_sum_of_gates():
    net, sizes = Net(), np.geomspace(0.5, 100, 8, dtype=np.float32)
    x = net.input(1, 6, 6, 4)
    first, second = (net.conv(x, 8, 1, weights=net.random(8, 1, 1, 4) * sizes.reshape(8, 1, 1, 1)) for _ in range(2))
    summed = net.op("ADD", _silu(net, first), _hard_swish(net, second))
    model = net.model(net.conv(summed, 16, weights=net.random(16, 3, 3, 8) / sizes))
    batch = random_batch(model, 48)
    conversion = convert(model, "int8", batch)
    assert "2 activations" in finding(conversion, Code.MENDED).text
    np.testing.assert_allclose(outputs_of(conversion.float_model, batch)[0], outputs_of(model, batch)[0], atol=1e-2)


def test_the_range_before_a_silu_leaves_out_what_the_gate_shuts():
    net = Net()
    x = net.input(1, 8)
    hidden = net.dense(net.op("ABS", x), 8, weights=-np.abs(net.random(8, 8, scale=4)), bias=[12.0] * 8, name="hidden")
    model = net.model(_silu(net, hidden))
    batch = random_batch(model, 96)
    conversion = convert(model, "int8", batch)
    tensor = conversion.model.main.tensors["hidden"]
    assert tensor.quantization.limits(np.int8)[0] > -7
    assert sqnr(model, conversion, batch) > 30
