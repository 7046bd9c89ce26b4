"""Ifs whose condition is known only as the model runs."""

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
    """An If of which only one branch can run at the inputs' shapes."""

    node: str
    outcome: bool
    # The input that decides it, and the value that it is compared with, where it is that simple.
    input: str = ""
    value: float = 1

    @classmethod
    def of(cls, node: NodeProto, scope: Scope, outcome: bool) -> "Switch":
        name, condition = node.name or node.op_type, scope.producers.get(node.input[0])
        if condition is None:
            return cls(name, outcome, node.input[0])
        if condition.op_type == "Equal":
            for one, other in (condition.input, condition.input[::-1]):
                if one not in scope.producers and isinstance(constant := scope[other], np.ndarray):
                    return cls(name, outcome, one, float(constant.item()))
        return cls(name, outcome)

    @property
    def example(self) -> float:
        """A value of the input that takes the branch."""
        return self.value if self.outcome else float(not self.value)

    @property
    def finding(self) -> Finding:
        taken = f"its '{'then' if self.outcome else 'else'}' branch"
        if self.input:
            taken = f"the branch for '{self.input}' {'=' if self.outcome else '≠'} {self.value:g}"
        text = f"the If '{self.node}' always takes {taken}: the other cannot run at these input shapes"
        return Finding(Code.BRANCH_FIXED, text, severity=Severity.NOTE)


def chosen(condition: Value, if_true: Entry | Lost, if_false: Entry | Lost) -> Entry | Lost:
    """One of the results of two branches that have both run."""
    if isinstance(if_true, Lost) or isinstance(if_false, Lost):
        return Lost.RESULT
    if not isinstance(if_true, Value | np.ndarray) or not isinstance(if_false, Value | np.ndarray):
        raise Unsupported("has a condition that is computed, and branches that give sequences or integer codes")
    if if_true.shape != if_false.shape:
        raise Unsupported("has a condition that is computed, and branches whose results differ in shape")
    return elementwise(Op.SELECT_V2, condition.reshape(()), if_true, if_false)
