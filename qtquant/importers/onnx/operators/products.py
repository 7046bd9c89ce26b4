"""Matrix products."""

from collections import Counter
from functools import reduce
from typing import NamedTuple

import numpy as np

from qtquant.graph import Op
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.layers import dense, matmul, reduced, swapped
from qtquant.importers.building.sizes import product
from qtquant.importers.building.value import Operand, Value, as_value
from qtquant.importers.onnx.call import Call, Translator

# Stand for the axes of an ellipsis, from the last one backwards.
_ELLIPSIS_LABELS = "0123456789"


def matrix_product(call: Call) -> Operand:
    return matmul(call.builder, call.operand(0), call.operand(1))


def general_product(call: Call) -> Operand:
    left, right, bias = call.operand(0), call.operand(1), call.optional(2)
    if right.ndim != 2:
        raise Misfit("needs a matrix as its second input")
    left = swapped(left) if call["transA"] and left.ndim > 1 else left
    right = swapped(right) if call["transB"] else right
    alpha, beta = call["alpha"], call["beta"]
    if bias is not None and beta != 1:
        bias = bias * beta if beta else None
    if isinstance(left, Value) and not isinstance(right, Value):
        weights = right.T if alpha == 1 else right.T * alpha
        if isinstance(bias, np.ndarray) and bias.shape[:-1] in ((), (1,)):
            return dense(left, weights, np.broadcast_to(bias.ravel(), len(weights)))
        result: Operand = dense(left, weights)
    else:
        result = matmul(call.builder, left, right)
        result = result if alpha == 1 else result * alpha
    return result if bias is None else result + bias


class _Term(NamedTuple):
    """An operand of an Einsum, with a letter for each axis."""

    operand: Operand
    labels: str

    def arranged(self, *groups: str) -> Operand:
        """With one axis for each group of letters."""
        sizes = dict(zip(self.labels, self.operand.shape, strict=True))
        moved = self.operand.transpose([self.labels.index(label) for label in "".join(groups)])
        return moved.reshape(tuple(product(sizes[label] for label in group) for group in groups))


def _einsum(call: Call) -> Operand:
    sources, arrow, result = call["equation"].replace(" ", "").partition("->")
    terms = [_labelled(operand, labels) for operand, labels in zip(call.operands, sources.split(","), strict=True)]
    counts = Counter(label for term in terms for label in term.labels)
    ellipsis = "".join(label for label in reversed(_ELLIPSIS_LABELS) if label in counts)
    if not arrow:
        result = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    result = result.replace("...", ellipsis)

    def contract(left: _Term, index: int) -> _Term:
        later = "".join(term.labels for term in terms[index + 1 :])
        return _contracted(call.builder, left, terms[index], result + later)

    total = _summed(call.builder, reduce(contract, range(1, len(terms)), terms[0]), result)
    return total.arranged(*result)


def _labelled(operand: Operand, labels: str) -> _Term:
    hidden = operand.ndim - len(labels.replace("...", ""))
    labels = labels.replace("...", _ELLIPSIS_LABELS[:hidden][::-1])
    if len(labels) != operand.ndim:
        raise Misfit("has an equation that does not fit its inputs")
    if len(set(labels)) < len(labels):
        raise Unsupported("takes a diagonal")
    return _Term(operand, labels)


def _summed(builder: Builder, term: _Term, kept: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    if not axes:
        return term
    total = reduced(Op.SUM, as_value(builder, term.operand), axes, keep=False)
    return _Term(total, "".join(label for label in term.labels if label in kept))


def _contracted(builder: Builder, left: _Term, right: _Term, kept: str) -> _Term:
    left, right = _summed(builder, left, kept + right.labels), _summed(builder, right, kept + left.labels)
    batch = "".join(label for label in left.labels if label in right.labels and label in kept)
    inner = "".join(label for label in left.labels if label in right.labels and label not in kept)
    rows = "".join(label for label in left.labels if label not in right.labels)
    columns = "".join(label for label in right.labels if label not in left.labels)
    result = matmul(builder, left.arranged(*batch, rows, inner), right.arranged(*batch, inner, columns))
    sizes = dict(zip(left.labels + right.labels, (*left.operand.shape, *right.operand.shape), strict=True))
    shape = (*result.shape[:-2], *(sizes[label] for label in rows + columns))
    return _Term(result.reshape(shape), batch + rows + columns)


TRANSLATORS: dict[str, Translator] = {"Einsum": _einsum, "Gemm": general_product, "MatMul": matrix_product}
