"""One ONNX node, as the function that translates it sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from onnx import defs

from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.moving import axis_of
from qtquant.importers.building.sizes import Dim, as_dim, fixed
from qtquant.importers.building.value import Operand, Value, as_value
from qtquant.importers.onnx.coded import Coded
from qtquant.importers.onnx.learned_scales import LearnedScales
from qtquant.importers.onnx.tensors import attribute_value
from qtquant.numerics.arrays import Array

# What a name in an ONNX graph stands for. A list is one of ONNX's sequences.
Entry: TypeAlias = Operand | Coded | list[Operand]
# A tuple has one entry for each output, or for the first of them if the others are not read.
Translator: TypeAlias = Callable[["Call"], Entry | tuple[Entry, ...]]


@dataclass(frozen=True)
class Definition:
    """What the standard says of an operator at one opset. Other operators have the defaults."""

    # The opset in which it last changed.
    version: int = 1
    inputs: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)


@cache
def definition_of(op_type: str, opset: int) -> Definition:
    schema = defs.get_schema(op_type, opset)
    given = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    defaults = {name: attribute_value(default) for name, default in given.items() if default.type}
    return Definition(schema.since_version, tuple(formal.name for formal in schema.inputs), defaults)


@dataclass(frozen=True)
class Call:
    builder: Builder
    op_type: str
    definition: Definition
    # None for an optional input that is left out.
    entries: Sequence[Entry | None]
    input_names: Sequence[str]
    attributes: Mapping[str, Any]
    # For each output, whether anything reads it.
    is_read: Sequence[bool]
    learned_scales: LearnedScales
    # Recurrent layers become plain operators, even where there is a fused one.
    unroll: bool
    # The recurrent layers that had to be unrolled, with their steps.
    unrolled: dict[str, int]

    @property
    def version(self) -> int:
        return self.definition.version

    def optional(self, index: int) -> Operand | None:
        entry = self.entries[index] if index < len(self.entries) else None
        if isinstance(entry, list):
            raise Unsupported("reads a sequence")
        return entry.codes() if isinstance(entry, Coded) else entry

    def operand(self, index: int = 0) -> Operand:
        if (operand := self.optional(index)) is None:
            raise Misfit("lacks an input")
        return operand

    @property
    def operands(self) -> list[Operand]:
        return [self.operand(index) for index in range(len(self.entries))]

    def value(self, index: int = 0) -> Value:
        return as_value(self.builder, self.operand(index))

    def constant(self, index: int) -> Array:
        if isinstance(operand := self.operand(index), Value):
            names = self.definition.inputs
            which = f"'{names[index]}'" if index < len(names) else str(index + 1)
            raise Unsupported(f"needs a constant as its input {which}, and gets a computed value")
        return operand

    def reads_output(self, index: int) -> bool:
        return index < len(self.is_read) and self.is_read[index]

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, or the constant input that has taken its place in a later opset."""
        if name in self.definition.inputs and self.optional(index := self.definition.inputs.index(name)) is not None:
            return self.constant(index)
        return self.attributes.get(name, self.definition.defaults.get(name, default))

    def __getitem__(self, name: str) -> Any:
        if (found := self.get(name)) is None:
            raise Misfit(f"lacks '{name}'")
        return found

    def sizes(self, name: str, default: Sequence[int] = ()) -> tuple[Dim, ...]:
        return tuple(map(as_dim, np.ravel(self.get(name, default))))

    def integers(self, name: str, default: Sequence[int] = ()) -> tuple[int, ...]:
        return fixed(self.sizes(name, default))

    def axis(self, rank: int, default: int = 0) -> int:
        return axis_of(int(np.ravel(self.get("axis", default))[0]), rank)

    def axes(self, rank: int) -> list[int]:
        return [axis_of(axis, rank) for axis in self.integers("axes")]

    def on(self, *entries: Entry | None) -> Call:
        """The same node with other inputs."""
        return replace(self, entries=entries)
