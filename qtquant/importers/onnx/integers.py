"""Where computing in int32 may give other values than the source's own integers."""

from collections.abc import Sequence

from onnx import ModelProto, NodeProto, TensorProto

from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.graph import DType
from qtquant.importers.onnx.graphs import Readers
from qtquant.importers.onnx.inputs import Input
from qtquant.importers.onnx.operators import movement
from qtquant.importers.onnx.tensors import dtype_of

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Neg")
_OTHER_INTEGERS = (
    TensorProto.INT8, TensorProto.INT16, TensorProto.INT64,
    TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64,
)  # fmt: skip


def overflow_findings(model: ModelProto, inputs: Sequence[Input]) -> list[Finding]:
    """One for each integer input that the source does arithmetic on in another type than int32.

    Ids and masks that only pick rows or are cast to float get none.
    """
    integers = [given for given in inputs if given.dtype.is_integer]
    if not integers:
        return []
    readers = Readers(model)
    findings = []
    for given in integers:
        if dtype := _arithmetic_type(readers, given):
            verb = "is" if dtype is given.dtype else "is cast to"
            text = (
                f"'{given.name}' {verb} {dtype}, and the result does its arithmetic in int32; "
                "the two differ for values that overflow either type"
            )
            findings.append(Finding(Code.INTEGER_WIDTH, text, Subject.tensor(given.name), severity=Severity.NOTE))
    return findings


def _arithmetic_type(readers: Readers, given: Input) -> DType | None:
    """The integer type other than int32 in which the source computes with the input, as it is or after a cast."""
    if given.dtype is not DType.INT32 and _meets_arithmetic(readers, given.name):
        return given.dtype
    for node, _ in readers.reached(given.name, _moves):
        if node.op_type != "Cast" or not node.output:
            continue
        target = next((attribute.i for attribute in node.attribute if attribute.name == "to"), 0)
        if target in _OTHER_INTEGERS and _meets_arithmetic(readers, node.output[0]):
            return dtype_of(target)
    return None


def _meets_arithmetic(readers: Readers, name: str) -> bool:
    return any(node.op_type in _ARITHMETIC for node, _ in readers.reached(name, _moves))


def _moves(node: NodeProto, position: int) -> bool:
    return node.op_type in movement.TRANSLATORS and position == 0
