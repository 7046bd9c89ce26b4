"""Element-wise arithmetic, comparisons and logic."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import narrowed
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.layers import require_float
from qtquant.importers.building.moving import expanded
from qtquant.importers.building.sizes import broadcast
from qtquant.importers.building.value import Operand, Term, Value, as_value, elementwise, unexpanded
from qtquant.importers.onnx.call import Call, Translator
from qtquant.importers.onnx.coded import Coded

maximum, minimum = partial(elementwise, Op.MAXIMUM), partial(elementwise, Op.MINIMUM)
_LARGEST = float(np.finfo(np.float32).max)
# The limits that TFLite has an activation for.
_CLAMPS = {(0.0, math.inf): Op.RELU, (0.0, 6.0): Op.RELU6, (-1.0, 1.0): Op.RELU_N1_TO_1}
# erf(x) is tanh(x × this polynomial in x²) to within 2e-7 on ±4, beyond which both are ±1.
_ERF_TERMS = (1.1283798, 0.1027647, -1.8248713e-4, -6.2744663e-4, 9.0393791e-5, -6.1019259e-6, 1.6590054e-7)


def _terms(call: Call) -> list[Operand]:
    """The node's operands. A shape with open sizes becomes a value, which is computed as the model runs."""
    if call.get("broadcast") and call.get("axis") is not None:
        raise Unsupported("broadcasts as before opset 7; export the model at opset 9 or later")
    if call.op_type in ("Add", "Sub", "Mul", "Div", "Mod") and any(map(_exceeds_int32, call.operands)):
        raise Unsupported("has a constant beyond int32, in which TFLite computes")
    return [as_value(call.builder, one) if one.dtype == object else one for one in call.operands]


def _exceeds_int32(operand: Operand) -> bool:
    return isinstance(operand, np.ndarray) and operand.dtype.kind in "iu" and bool(np.any(narrowed(operand) != operand))


def _binary(op: Op) -> Translator:
    return lambda call: elementwise(op, *_terms(call))


def _variadic(op: Op) -> Callable[[Call], Operand]:
    def translate(call: Call) -> Operand:
        values_first = sorted(_terms(call), key=lambda term: not isinstance(term, Value))
        return reduce(partial(elementwise, op), values_first)

    return translate


def _unary(function: Op | Callable[[Value], Value]) -> Translator:
    return lambda call: call.value().apply(function) if isinstance(function, Op) else function(call.value())


def _scalar(operand: Operand) -> float | None:
    return None if isinstance(operand, Value) or unexpanded(operand).size != 1 else float(operand.flat[0])


def _reciprocal_root(divisor: Operand) -> Value | None:
    """1 / √x is one operator, with which a norm that is spelled out takes the form of ONNX's own."""
    if not isinstance(divisor, Value):
        return None
    root = divisor.builder.producer(divisor.tensor)
    if root is None or root.op is not Op.SQRT:
        return None
    return Value(divisor.builder, root.inputs[0], divisor.view).apply(Op.RSQRT)


def _divide(call: Call) -> Value:
    dividend, divisor = _terms(call)
    if reciprocal := _reciprocal_root(divisor):
        return reciprocal * dividend
    return elementwise(Op.DIV, dividend, divisor)


def _modulo(call: Call) -> Value:
    dividend, divisor = (as_value(call.builder, term) for term in _terms(call))
    if not call["fmod"]:
        return elementwise(Op.FLOOR_MOD, dividend, divisor)
    # The result takes the dividend's sign.
    return elementwise(Op.FLOOR_MOD, _absolute(dividend), _absolute(divisor)) * dividend.apply(Op.SIGN)


def _absolute(value: Value) -> Value:
    return value.apply(Op.ABS) if value.dtype.kind == "f" else maximum(value, -value)


def _power(call: Call) -> Operand:
    base, exponent = _terms(call)
    shape = broadcast(base.shape, exponent.shape)
    power = _scalar(exponent)
    if isinstance(base, Value) and power in (1, 2):
        return expanded(call.builder, base if power == 1 else base * base, shape)
    require_float(base)
    if isinstance(base, Value) and power in (0.5, -0.5):
        return expanded(call.builder, base.apply(Op.SQRT if power == 0.5 else Op.RSQRT), shape)
    return elementwise(Op.POW, base, exponent.cast(DType.FLOAT32) if isinstance(exponent, Value) else exponent)


def _clip(call: Call) -> Value | Coded:
    low, high = (call.optional(1), call.optional(2)) if call.version >= 11 else (call.get("min"), call.get("max"))
    lowest: Term = -math.inf if low is None else low
    highest: Term = math.inf if high is None else high
    codes = call.entries[0]
    if isinstance(codes, Coded) and not isinstance(lowest, Value) and not isinstance(highest, Value):
        return codes.clipped(_as_limit(lowest), _as_limit(highest))
    return clipped(call.value(), lowest, highest)


def clipped(value: Value, low: Term, high: Term) -> Value:
    if isinstance(low, Value) or isinstance(high, Value) or object in (np.asarray(low).dtype, np.asarray(high).dtype):
        return _limited(Op.MINIMUM, _limited(Op.MAXIMUM, value, low), high)
    low, high = _as_limit(low), _as_limit(high)
    if value.dtype.kind == "f" and (low, high) in _CLAMPS:
        return value.apply(_CLAMPS[low, high])
    return _limited(Op.MINIMUM, _limited(Op.MAXIMUM, value, low), high)


def _as_limit(given: Term) -> float:
    """Exporters spell "no limit" as the largest float."""
    limit = float(np.asarray(given).item())
    return math.copysign(math.inf, limit) if abs(limit) >= _LARGEST else limit


def _limited(op: Op, value: Value, limit: Term) -> Value:
    is_none = isinstance(limit, float) and limit == (-math.inf if op is Op.MAXIMUM else math.inf)
    return value if is_none else elementwise(op, value, limit)


def _where(call: Call) -> Operand:
    condition, *choices = _terms(call)
    if not isinstance(condition, Value) and (condition.all() or not condition.any()):
        shape = broadcast(*(term.shape for term in (condition, *choices)))
        return expanded(call.builder, choices[0 if condition.all() else 1], shape)
    return elementwise(Op.SELECT_V2, condition, *choices)


def _is_infinite(call: Call) -> Operand:
    value = call.value()
    # Nothing lies beyond infinity, so a side that is not asked for is never found.
    above = elementwise(Op.GREATER, value, _LARGEST if call["detect_positive"] else math.inf)
    below = elementwise(Op.LESS, value, -_LARGEST if call["detect_negative"] else -math.inf)
    return elementwise(Op.LOGICAL_OR, above, below)


def _erf(x: Value) -> Value:
    x = clipped(x, -4.0, 4.0)
    square = x * x
    total = square * _ERF_TERMS[-1] + _ERF_TERMS[-2]
    for term in reversed(_ERF_TERMS[:-2]):
        total = total * square + term
    return (total * x).apply(Op.TANH)


def _angle(opposite: Value, adjacent: Value) -> Value:
    return elementwise(Op.ATAN2, opposite, adjacent)


def _other_side(x: Value) -> Value:
    """Of a right triangle whose hypotenuse is 1."""
    return ((1 - x) * (1 + x)).apply(Op.SQRT)


def _exp(x: Value) -> Value:
    return x.apply(Op.EXP)


def _log(x: Value) -> Value:
    return x.apply(Op.LOG)


TRANSLATORS: dict[str, Translator] = {
    "Abs": _unary(_absolute),
    "Acos": _unary(lambda x: _angle(_other_side(x), x)),
    "Acosh": _unary(lambda x: _log(x + ((x - 1) * (x + 1)).apply(Op.SQRT))),
    "Add": _binary(Op.ADD),
    "And": _binary(Op.LOGICAL_AND),
    "Asin": _unary(lambda x: _angle(x, _other_side(x))),
    "Asinh": _unary(lambda x: _log(_absolute(x) + (x * x + 1).apply(Op.SQRT)) * x.apply(Op.SIGN)),
    # The kernel does not broadcast.
    "Atan": _unary(lambda x: _angle(x, minimum(maximum(x, 1), 1))),
    "Atanh": _unary(lambda x: _log((1 + x) / (1 - x)) * 0.5),
    "Ceil": _unary(Op.CEIL),
    "Clip": _clip,
    "Cos": _unary(Op.COS),
    "Cosh": _unary(lambda x: (_exp(x) + _exp(-x)) * 0.5),
    "Div": _divide,
    "Equal": _binary(Op.EQUAL),
    "Erf": _unary(_erf),
    "Exp": _unary(Op.EXP),
    "Floor": _unary(Op.FLOOR),
    "Greater": _binary(Op.GREATER),
    "GreaterOrEqual": _binary(Op.GREATER_EQUAL),
    "IsInf": _is_infinite,
    "IsNaN": _unary(lambda x: elementwise(Op.NOT_EQUAL, x, x)),
    "Less": _binary(Op.LESS),
    "LessOrEqual": _binary(Op.LESS_EQUAL),
    "Log": _unary(Op.LOG),
    "Max": _variadic(Op.MAXIMUM),
    "Mean": lambda call: _variadic(Op.ADD)(call) * (1 / len(call.entries)),
    "Min": _variadic(Op.MINIMUM),
    "Mod": _modulo,
    "Mul": _binary(Op.MUL),
    "Neg": _unary(Op.NEG),
    "Not": _unary(Op.LOGICAL_NOT),
    "Or": _binary(Op.LOGICAL_OR),
    "Pow": _power,
    "Reciprocal": _unary(lambda x: _reciprocal_root(x) or 1 / x),
    "Round": _unary(Op.ROUND),
    "Sign": _unary(Op.SIGN),
    "Sin": _unary(Op.SIN),
    "Sinh": _unary(lambda x: x.apply(Op.TANH) * (_exp(x) + _exp(-x)) * 0.5),
    "Sqrt": _unary(Op.SQRT),
    "Sub": _binary(Op.SUB),
    "Sum": _variadic(Op.ADD),
    "Tan": _unary(lambda x: x.apply(Op.SIN) / x.apply(Op.COS)),
    "Where": _where,
    "Xor": _binary(Op.NOT_EQUAL),
}
