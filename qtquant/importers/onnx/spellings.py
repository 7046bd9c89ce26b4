"""GELU, as exporters spell it before opset 20. TFLite has that, and no Erf."""

import math
from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from qtquant.graph import Op
from qtquant.importers.building.value import Value
from qtquant.importers.onnx.scope import Scope

# Loose enough for √2 in float16, which moves the result by less than that type can show.
_TOLERANCE = 2e-4


def spelled_gelu(node: NodeProto, scope: Scope) -> Value | None:
    """The node's result, if that is a multiple of x × (1 + erf(x / √2)), however the factors are bracketed."""
    if node.op_type not in ("Mul", "Div"):
        return None
    *_, (product, factor) = _unscaled(node.output[0], scope)
    multiplication = scope.producers.get(product)
    if multiplication is None or multiplication.op_type != "Mul":
        return None
    for one, other in (multiplication.input, multiplication.input[::-1]):
        *_, (gate, gate_factor) = _unscaled(other, scope)
        argument = _erf_argument(gate, scope)
        if not argument:
            continue
        multiples = dict(_unscaled(one, scope))
        for name, slope in _unscaled(argument, scope):
            source = scope.entries[name]
            if name in multiples and isinstance(source, Value) and math.isclose(slope, 0.5**0.5, rel_tol=_TOLERANCE):
                result, total = source.apply(Op.GELU, approximate=False), 2 * factor * gate_factor * multiples[name]
                return result if total == 1 else result * total
    return None


def _scalar(name: str, scope: Scope) -> float:
    """0 for anything but a constant that broadcasts without adding axes."""
    entry = scope.entries.get(name)
    if isinstance(entry, np.ndarray) and entry.dtype.kind == "f" and entry.size == 1 and entry.ndim <= 1:
        return float(entry.item())
    return 0


def _unscaled(name: str, scope: Scope) -> Iterator[tuple[str, float]]:
    """The value itself, and then each earlier one that it is a multiple of, with the factor."""
    factor = 1.0
    while True:
        yield name, factor
        node = scope.producers.get(name)
        if node is None or node.op_type not in ("Mul", "Div"):
            return
        left, right = (_scalar(operand, scope) for operand in node.input)
        if right:
            name, factor = node.input[0], factor * right if node.op_type == "Mul" else factor / right
        elif left and node.op_type == "Mul":
            name, factor = node.input[1], factor * left
        else:
            return


def _erf_argument(name: str, scope: Scope) -> str:
    """x, if the value is 1 + erf(x)."""
    addition = scope.producers.get(name)
    if addition is not None and addition.op_type == "Add":
        for one, other in (addition.input, addition.input[::-1]):
            erf = scope.producers.get(other)
            if _scalar(one, scope) == 1 and erf is not None and erf.op_type == "Erf":
                return str(erf.input[0])
    return ""
