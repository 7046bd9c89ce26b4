"""Where computing in int32 may give other values than the source's own integers."""

from collections.abc import Sequence

from onnx import ModelProto

from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.graph import DType
from qtquant.importers.onnx.graphs import Readers
from qtquant.importers.onnx.inputs import Input
from qtquant.importers.onnx.operators import movement

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Neg")


def overflow_findings(model: ModelProto, inputs: Sequence[Input]) -> list[Finding]:
    """Ids and masks that only pick rows or are cast need none."""
    others = [one for one in inputs if one.dtype.is_integer and one.dtype is not DType.INT32]
    if not others:
        return []
    readers, findings = Readers(model), []
    for one in others:
        reached = readers.reached(
            one.name, lambda node, position: node.op_type in movement.TRANSLATORS and not position
        )
        if any(node.op_type in _ARITHMETIC for node, _ in reached):
            text = (
                f"'{one.name}' is {one.dtype}, and the result does its arithmetic in int32; "
                "the two differ for values that overflow either type"
            )
            findings.append(Finding(Code.INTEGER_WIDTH, text, Subject.tensor(one.name), severity=Severity.NOTE))
    return findings
