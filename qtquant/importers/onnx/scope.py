"""What the names in one graph, branch or function body stand for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from onnx import AttributeProto, FunctionProto, NodeProto

from qtquant.importers.building.errors import Misfit
from qtquant.importers.building.naming import Layer
from qtquant.importers.onnx.call import Entry
from qtquant.importers.onnx.graphs import versions_of


class Lost(Enum):
    # It depends on a node that cannot be converted.
    RESULT = auto()


@dataclass(frozen=True)
class Scope:
    # The operator set's version, by domain.
    opsets: Mapping[str, int]
    # None for an input of a function that its caller leaves out.
    entries: ChainMap[str, Entry | Lost | None] = field(default_factory=ChainMap)
    producers: ChainMap[str, NodeProto] = field(default_factory=ChainMap)
    # The rest are for a function's body: the calling node's layer, attributes, and names for the inputs.
    caller: Layer | None = None
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    outer_names: Mapping[str, str] = field(default_factory=dict)
    depth: int = 0

    def __getitem__(self, name: str) -> Entry | Lost | None:
        if name and name not in self.entries:
            raise Misfit(f"reads '{name}', which nothing writes")
        return self.entries[name] if name else None

    def output(self, name: str) -> Entry | Lost:
        if (entry := self.entries.get(name)) is None:
            raise Misfit(f"nothing writes the output '{name}'")
        return entry

    def outer_name(self, name: str) -> str:
        return self.outer_names.get(name, name)

    def resolved(self, node: NodeProto) -> NodeProto:
        """The node, with its caller's attributes where it refers to those."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        copy = NodeProto()
        copy.CopyFrom(node)
        del copy.attribute[:]
        for attribute in node.attribute:
            given = self.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if given is not None:
                copy.attribute.append(given)
                copy.attribute[-1].name = attribute.name
        return copy

    def for_branch(self) -> Scope:
        return replace(self, entries=self.entries.new_child(), producers=self.producers.new_child())

    def for_body(
        self, function: FunctionProto, node: NodeProto, arguments: Sequence[Entry | Lost | None], caller: Layer
    ) -> Scope:
        entries: dict[str, Entry | Lost | None] = dict.fromkeys(function.input)
        entries.update(zip(function.input, arguments, strict=False))
        return Scope(
            opsets={**self.opsets, **versions_of(function.opset_import)},
            entries=ChainMap(entries),
            caller=caller,
            attributes={attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)},
            outer_names=dict(zip(function.input, map(self.outer_name, node.input), strict=False)),
            depth=self.depth + 1,
        )
