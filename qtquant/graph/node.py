"""One operator in a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from qtquant.graph.identifiers import Activation, Compute, Op

_ACTIVATION = "fused_activation_function"


@dataclass(frozen=True)
class Node:
    # Unique in the model: the layer's name as the user sees it.
    name: str
    op: Op
    # Tensor names; "" stands for an optional input that is left out.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The schema's fields in snake case, with enumerations by name: {"padding": "SAME", "stride_h": 2}.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The opened model's nodes that this one stands for; empty for a conversion that we inserted.
    origins: tuple[str, ...] = ()
    # The kind of operator that it is a part of, where the target lacks that. Layer rules find it by either kind.
    stands_for: str = ""
    # How the node is to compute once lowered, and why it stays in float, if the recipe asked for more.
    compute: Compute = Compute.FLOAT
    float_reason: str = ""
    # The operator's own name, where `op` is CUSTOM or UNLISTED.
    custom_code: str = ""
    intermediates: tuple[str, ...] = ()
    # The operator version that the source file declared; the writer raises it where needed.
    version: int = 1
    # Schema fields that mean nothing to us, kept for the writer.
    foreign: Mapping[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def kind(self) -> str:
        """The operator's name as people, layer rules and targets know it."""
        return self.custom_code or self.op.name

    @property
    def activation(self) -> Activation:
        return Activation[self.options.get(_ACTIVATION, Activation.NONE.name)]

    def input(self, index: int | None) -> str:
        """The tensor at that position, or "" where there is none."""
        return self.inputs[index] if index is not None and index < len(self.inputs) else ""

    def with_input(self, index: int, tensor: str) -> Node:
        inputs = [*self.inputs, *[""] * (index + 1 - len(self.inputs))]
        inputs[index] = tensor
        return replace(self, inputs=tuple(inputs))

    def with_options(self, **options: Any) -> Node:
        return replace(self, options={**self.options, **options})

    def with_activation(self, activation: Activation) -> Node:
        return self.with_options(**{_ACTIVATION: activation.name})
