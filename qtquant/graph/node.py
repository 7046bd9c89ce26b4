"""One operator in a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from qtquant.graph.constant import Constant

# Two operators are ours alone; `graph.expand` writes them out as TFLite's.
# Inputs: x, gamma, beta, mean, variance, the last four along the last axis. Options: epsilon.
BATCH_NORM = "BATCH_NORM"
# One input. Options are read and made by `graph.fake_quantize`.
FAKE_QUANTIZE = "FAKE_QUANTIZE"

# "dynamic": float activations, which the kernel quantizes on the fly to meet integer weights.
Compute: TypeAlias = Literal["float", "int8", "int16", "dynamic"]


@dataclass(frozen=True)
class Node:
    # Unique in the model: the layer's name as the user sees it.
    name: str
    # A TFLite builtin operator's name, such as "CONV_2D" or "CUSTOM", or one of ours.
    op: str
    # Tensor names; "" stands for an optional input that is left out.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The schema's fields in snake case, with enumerations by name: {"padding": "SAME", "stride_h": 2}.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The opened model's nodes that this one stands for; empty for a conversion that we inserted.
    origins: tuple[str, ...] = ()
    # How the node is to compute once lowered, and why, if the recipe asked for more.
    compute: Compute = "float"
    float_reason: str = ""
    # The mean error of each output channel that the weight solver left, until it is moved into the bias.
    mean_error: Constant | None = None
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
        """The operator's name for people: a custom operator's own, else `op`."""
        return self.custom_code or self.op

    @property
    def activation(self) -> str:
        return str(self.options.get("fused_activation_function", "NONE"))

    def input(self, index: int | None) -> str:
        """The tensor at that position, or "" where there is none."""
        return self.inputs[index] if index is not None and index < len(self.inputs) else ""

    def with_input(self, index: int, tensor: str) -> Node:
        inputs = [*self.inputs, *[""] * (index + 1 - len(self.inputs))]
        inputs[index] = tensor
        return replace(self, inputs=tuple(inputs))

    def with_options(self, **options: Any) -> Node:
        return replace(self, options={**self.options, **options})
