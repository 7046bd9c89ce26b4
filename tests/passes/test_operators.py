"""Each row of the operator table, and each target's list of kernels, against the real runtimes."""

import numpy as np
import pytest

from qtquant.backends.interpreter import KERNEL_SETS
from qtquant.findings import Code
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Compute
from qtquant.graph.layers import precision_of
from qtquant.graph.operators import OPERATORS
from qtquant.importers import Source
from qtquant.numerics.arrays import sqnr_between
from qtquant.passes.identifiers import PassId
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.recipe import Recipe
from tests.nets import (
    Net,
    convert,
    finding,
    ops,
    outputs_of,
    random_batch,
    samples_of,
    sqnr,
)
from tests.operator_cases import case_for

ROWS = [(op.name, width) for op, row in OPERATORS.items() for width in ("int8", "int16") if getattr(row, width)]
AS_WRITTEN = [one for one in PASSES if not one.switch.startswith("fuse.") and one.id is not PassId.LEGALIZE]


@pytest.mark.parametrize(("op", "width"), ROWS)
def test_the_integer_kernel_is_right_on_every_kernel_set(op, width):
    model, batch = case_for(op)
    recipe = Recipe.preset("int8" if width == "int8" else "int16x8")
    conversion = run_pipeline(Source(model), recipe, samples_of(batch), passes=AS_WRITTEN)
    assert next(node for node in conversion.model.main.nodes if node.kind == op).compute is Compute(width)
    # Before 2.4, LiteRT has no reference kernel for ELU of any type.
    for kernels in [kernels for kernels in KERNEL_SETS if (op, kernels) != ("ELU", "reference")]:
        actual = outputs_of(read_tflite(conversion.file.content), batch, kernels)
        for expected, values in zip(outputs_of(model, batch), actual, strict=True):
            if expected.dtype.kind == "f":
                assert sqnr_between(expected, values) > 28, kernels
            else:
                assert np.mean(expected == values) > 0.97, kernels


@pytest.mark.parametrize("op", ["NEG", "SQUARE", "SUM"])
def test_an_operator_without_a_sound_kernel_is_written_as_others(op):
    net = Net()
    model = net.model(
        net.op(op, net.input(1, 6, 8), [1], keep_dims=False) if op == "SUM" else net.op(op, net.input(1, 6, 8))
    )
    batch = random_batch(model)
    conversion = convert(model, "int8", batch)
    assert {precision_of(conversion.model.main, node) for node in conversion.model.main.nodes} == {"int8"}
    assert sqnr(model, conversion, batch, "reference") > 25


@pytest.mark.parametrize("op", ["SIN", "COS", "ROUND", "FLOOR", "CEIL"])
def test_an_operator_without_a_kernel_stays_in_float_and_is_named(op):
    net = Net()
    model = net.model(net.dense(net.op(op, net.dense(net.input(1, 8), 8)), 4, name="last"))
    conversion = convert(model, "int8", random_batch(model), quantize__mend=False)
    assert ops(conversion.model) == ["FULLY_CONNECTED", "DEQUANTIZE", op, "QUANTIZE", "FULLY_CONNECTED"]
    assert f"('{op.lower()}'): LiteRT has no int8 kernel for {op}" in finding(conversion, Code.LEFT_IN_FLOAT).text


def test_a_divisor_that_nears_zero_stays_in_float():
    net = Net()
    model = net.model(net.op("DIV", net.input(1, 8), net.input(1, 8, name="y")))
    conversion = convert(model, "int8", random_batch(model))
    assert "too near zero" in conversion.model.main.nodes[0].float_reason
