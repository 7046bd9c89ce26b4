"""Each combination that a runtime gets silently wrong is refused."""

from dataclasses import replace

import numpy as np
import pytest

from qtquant.errors import ConversionError
from qtquant.graph import Compute, DType
from qtquant.graph.kernel_rules import kernel_problems
from qtquant.importers import Source
from qtquant.numerics.affine import QuantizationParameters
from qtquant.passes.base import Context
from qtquant.passes.verify import VERIFY
from qtquant.recipe import Recipe
from tests.nets import Net, convert, random_batch
from tests.operator_cases import case_for


def _changed(model, which, change):
    graph = model.main
    name = graph.nodes[-1].output if which == "output" else graph.nodes[-1].inputs[which]
    return model.with_graph(0, replace(graph, tensors={**graph.tensors, name: change(graph.tensors[name])}))


def _scaled(scales, zero_point=0, axis=0):
    return lambda tensor: replace(tensor, quantization=QuantizationParameters(scales, zero_point, axis))


def _int4(tensor):
    return replace(tensor.holding(tensor.array // 32), dtype=DType.INT4)


def _int32(tensor):
    return tensor.holding(tensor.array.astype(np.int32))


@pytest.mark.parametrize(
    ("op", "preset", "which", "change", "problem"),
    [
        ("DEPTHWISE_CONV_2D", "int16x8", 1, _int4, "no sound INT4 kernel"),
        ("TRANSPOSE_CONV", "int8", 1, _int4, "no sound INT4 kernel"),
        ("DEPTHWISE_CONV_2D", "dynamic", 1, _scaled(0.1), "wrong in dynamic with one scale"),
        ("CONV_2D", "int16x8", 2, _int32, "bias of int32"),
        ("FULLY_CONNECTED", "int16x8", 2, _int32, "bias of int32"),
        ("CONV_2D", "int8", 2, _scaled(0.5), "needs a bias scale"),
        ("CONV_2D", "int8", 1, _scaled([0.1] * 8, axis=3), "along another axis"),
        ("CONV_2D", "int8", 1, lambda tensor: tensor.holding(np.full(tensor.shape, -128, np.int8)), "within ±127"),
        ("LOGISTIC", "int8", "output", _scaled(0.01), "needs an output scale"),
        ("RESHAPE", "int8", "output", _scaled(0.5), "needs one scale"),
        ("MAX_POOL_2D", "int8", "output", _scaled(0.5), "needs one scale"),
        ("ADD", "int16x8", "output", _scaled(0.5, 3), "zero point of 0"),
    ],
)
def test_a_wrong_combination_is_never_written(op, preset, which, change, problem):
    model, batch = case_for(op)
    conversion = convert(model, preset, batch)
    with pytest.raises(ConversionError, match="would compute wrongly") as caught:
        VERIFY.run(
            _changed(conversion.model, which, change),
            Context(VERIFY.settings(Recipe(), None), Source(model), conversion.steps),
        )
    assert problem in caught.value.details


def test_a_matrix_product_gets_one_scale_and_micro_no_scale_by_channel():
    net = Net()
    model = net.model(net.op("BATCH_MATMUL", net.input(2, 3, 6), net.random(2, 6, 5), adj_x=False))
    result = convert(model, "int8", random_batch(model)).model
    assert not kernel_problems(result)
    assert "a scale for each channel" in kernel_problems(_changed(result, 1, _scaled([0.1] * 5, axis=2)))[0]
    assert "which Micro ignores" in kernel_problems(convert(model, "weight-only").model, micro=True)[0]
    assert convert(model, "dynamic").model.main.nodes[-1].compute is Compute.FLOAT


def test_a_convolution_without_a_bias_is_refused_and_a_conversion_gives_it_one():
    model, batch = case_for("DEPTHWISE_CONV_2D")
    bare = model.with_graph(
        0, replace(model.main, nodes=(replace(model.main.nodes[0], inputs=model.main.nodes[0].inputs[:2]),))
    )
    assert "has no bias" in kernel_problems(bare)[0]
    for preset in ("float", "int8"):
        assert len(convert(bare, preset, batch).model.main.nodes[0].inputs) == 3
