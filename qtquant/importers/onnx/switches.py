"""Ifs whose condition is known only as the model runs."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from qtquant.findings import Code, Finding, Severity
from qtquant.graph import Op
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.value import Value, elementwise
from qtquant.importers.onnx.call import Entry
from qtquant.importers.onnx.scope import Lost, Scope


@dataclass(frozen=True)
class Switch:
    """An If that one of the model's inputs decides, and of which only one branch can run at the inputs' shapes."""

    node: str
    # The If takes its first branch where the input has this value.
    input: str
    value: float
    # The branch that is kept, and what is wrong with the other.
    outcome: bool
    misfit: str

    def value_for(self, outcome: bool) -> float:
        return self.value if outcome else float(not self.value)

    @property
    def finding(self) -> Finding:
        taken = f"'{self.input}' {'=' if self.outcome else '≠'} {self.value:g}"
        text = f"the If '{self.node}' always takes the branch for {taken}: the other cannot run at these input shapes"
        return Finding(Code.BRANCH_FIXED, text, severity=Severity.NOTE)


def deciding_input(node: NodeProto, scope: Scope, inputs: Collection[str]) -> tuple[str, float] | None:
    """The input that is the If's condition or is compared for it, and the value that makes that true."""
    if (name := scope.outer_name(node.input[0])) in inputs:
        return name, 1
    condition = scope.producers.get(node.input[0])
    if condition is not None and condition.op_type == "Equal":
        for one, other in (condition.input, condition.input[::-1]):
            if scope.outer_name(one) in inputs and isinstance(constant := scope[other], np.ndarray):
                return scope.outer_name(one), float(constant.item())
    return None


def chosen(condition: Value, if_true: Entry | Lost, if_false: Entry | Lost) -> Entry | Lost:
    """One of the results of two branches that have both run."""
    if isinstance(if_true, Lost) or isinstance(if_false, Lost):
        return Lost.RESULT
    if not isinstance(if_true, Value | np.ndarray) or not isinstance(if_false, Value | np.ndarray):
        raise Unsupported("has a condition that is computed, and branches that give sequences or integer codes")
    if if_true.shape != if_false.shape:
        raise Unsupported("has a condition that is computed, and branches whose results differ in shape")
    return elementwise(Op.SELECT_V2, condition.reshape(()), if_true, if_false)
