"""The ways to get one node's results, short of going into its branches or its definition."""

import logging
from collections.abc import Sequence

import numpy as np
from onnx import IR_VERSION, NodeProto, checker, defs

from qtquant.errors import RunError
from qtquant.importers.building.errors import Misfit
from qtquant.importers.building.sizes import is_fixed
from qtquant.importers.building.value import Value, as_value
from qtquant.importers.onnx import operators
from qtquant.importers.onnx.call import Call, Definition, Entry, Translator, definition_of
from qtquant.importers.onnx.coded import Coded
from qtquant.importers.onnx.graphs import domain_of, subgraphs
from qtquant.importers.onnx.operators.open_sizes import worked_out
from qtquant.importers.onnx.runtime import evaluate
from qtquant.importers.onnx.scope import Scope

_log = logging.getLogger(__name__)


def is_standard(node: NodeProto) -> bool:
    return not domain_of(node) and defs.has(node.op_type)


def checked_definition(node: NodeProto, scope: Scope) -> Definition:
    """Raises unless the node has the inputs and attributes that the standard asks of it."""
    if not is_standard(node):
        return Definition()
    opset = scope.opsets.get("", 0)
    if not defs.has(node.op_type, opset):
        raise Misfit(f"is not in the file's opset, {opset}")
    # The checker would need the graph around a branch, and would copy a constant's values.
    if not (subgraphs(node) or node.domain or node.op_type == "Constant"):
        context = checker.C.CheckerContext()
        context.ir_version, context.opset_imports = IR_VERSION, {"": opset}
        checker.check_node(node, context)
    return definition_of(node.op_type, opset)


def can_fold(node: NodeProto, entries: Sequence[object]) -> bool:
    """Whether its results are known ahead of time."""
    is_pure = is_standard(node) and node.op_type not in operators.RANDOM and not subgraphs(node)
    return is_pure and _are_constants(entries)


def _are_constants(entries: Sequence[object]) -> bool:
    return all(entry is None or isinstance(entry, np.ndarray) for entry in entries)


def folded(node: NodeProto, call: Call) -> list[Entry] | None:
    """None where the node must be written out after all."""
    arrays = [entry if isinstance(entry, np.ndarray) else None for entry in call.entries]
    if any(array is not None and array.dtype == object for array in arrays):
        result = worked_out(call)
        return None if result is None else [result]
    try:
        results = iter(evaluate(node, call.version, arrays))
    except RunError as error:
        _log.debug("'%s' is not folded: %s", node.name, error)
        return None
    return [next(results) if name else np.zeros(0) for name in node.output]


def translated(translate: Translator, call: Call) -> list[Entry]:
    first, *others = call.entries or [None]
    if isinstance(first, Coded) and call.op_type in (*operators.KEEP_CODES, "Shape", "Size"):
        results = translated(translate, call.on(first.real, *others))
        is_data = call.op_type in operators.KEEP_CODES
        return [first.moved(result) if is_data and isinstance(result, Value) else result for result in results]
    if isinstance(first, np.ndarray) and _are_constants(call.entries) and call.op_type not in operators.FOLD_THEMSELVES:
        call = call.on(as_value(call.builder, first), *others)
    result = translate(call)
    return list(result) if isinstance(result, tuple) else [result]


def settled(entry: Entry) -> Entry:
    """A shape without open sizes is a plain array of integers, and every float is a float32."""
    if isinstance(entry, np.generic):
        entry = np.asarray(entry)
    if not isinstance(entry, np.ndarray):
        return entry
    if entry.dtype == object and is_fixed(entry.flat):
        return entry.astype(np.int64)
    return entry.astype(np.float32, copy=False) if entry.dtype.kind == "f" else entry
