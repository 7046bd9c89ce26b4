"""Layer rules: exceptions to the recipe for some nodes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, Generic, Literal, Self, TypeAlias, TypeVar

import numpy as np
from pydantic import AfterValidator, model_validator

from qtquant.errors import RecipeError
from qtquant.graph import Model, Node
from qtquant.numerics.quantizers import parse_quantizer
from qtquant.recipe.compress import Clusters, Sparsity
from qtquant.recipe.section import Conflict, FromList, Section, setting
from qtquant.wording import suggestion

T = TypeVar("T")
Precision: TypeAlias = Literal["float", "int8", "int16"]
# The lowest and the highest value.
Range: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Selector:
    """The part of a rule that picks its layers."""

    match: str
    op: str | None

    def selects(self, node: Node) -> bool:
        kinds = {kind.upper() for kind in (node.kind, node.stands_for) if kind}
        return (self.op is None or self.op.upper() in kinds) and self.names(node)

    def names(self, node: Node) -> bool:
        return any(name == self.match or fnmatchcase(name, self.match) for name in (node.name, *node.origins))


@dataclass(frozen=True)
class PerLayer(Generic[T]):
    """What the rules say of one key. A pass holds this, and so sees no other key of theirs."""

    values: tuple[tuple[Selector, T], ...]

    def of(self, node: Node) -> T | None:
        """The value from the last rule that selects the node."""
        return next((value for selector, value in reversed(self.values) if selector.selects(node)), None)


def _storable(text: str) -> str:
    parse_quantizer(text).grid(np.ones((1, 1), np.float32), True)
    return text


class LayerRule(Section):
    match: str = setting("*", "Name", "A layer's name, or a pattern with * and ?. Layers fused into it count.")
    op: str | None = setting(None, "Operator", "Only layers of this operator type, such as CONV_2D.")
    precision: Precision | None = setting(
        None,
        "Precision",
        "float leaves the layer unquantized; int8 and int16 set the width of its activations.",
    )
    weight_bits: int | None = setting(None, "Weight bits", "The width of the layer's weights.", ge=2, le=8)
    per_channel: bool | None = setting(
        None, "Per channel", "Whether each of the layer's output channels has its own scale."
    )
    quantizer: Annotated[str, AfterValidator(_storable)] | None = setting(
        None, "Quantizer", 'A QKeras weight quantizer, such as "ternary(alpha=\'auto\')" or "quantized_bits(4, 0, 1)".'
    )
    sparsity: Sparsity | None = setting(None, "Sparsity", "The share of the layer's weights that is pruned.")
    clusters: Clusters | None = setting(None, "Clusters", "The most distinct values in the layer's weights.")
    range: Annotated[Range, FromList] | None = setting(
        None,
        "Range",
        "The lowest and highest value of the layer's integer result, in place of the calibrated ones. It is widened "
        "to hold zero. Equalization scales some results, so take the values from the window's histogram.",
    )
    fusable: bool | None = setting(None, "Fusable", "false keeps the node out of every fusion.")
    tuned: bool | None = setting(None, "Tuned", "Tune wrote the rule, and the next Tune replaces it.")

    @property
    def selector(self) -> Selector:
        return Selector(self.match, self.op)

    @property
    def effects(self) -> dict[str, Any]:
        return self.model_dump(exclude={"match", "op", "tuned"}, exclude_none=True)

    @property
    def narrows(self) -> bool:
        """Whether it leaves the weights fewer values than 8 bits hold."""
        has_fewer_bits = (self.weight_bits or 8) < 8 or self.per_channel is False
        return bool(has_fewer_bits or self.quantizer or self.sparsity or self.clusters)

    @property
    def subject(self) -> str:
        """The layers that it is for, in a few words."""
        if not self.op:
            return self.match
        return self.op if self.match == "*" else f"{self.op} {self.match}"

    @property
    def effects_text(self) -> str:
        return ", ".join(f"{key.replace('_', ' ')} {str(value).lower()}" for key, value in self.effects.items())

    @property
    def summary(self) -> str:
        return f"{self.subject}: {self.effects_text}"

    def selects(self, node: Node) -> bool:
        return self.selector.selects(node)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.effects:
            raise Conflict("layers", f"the rule for '{self.op or self.match}' sets nothing")
        if self.range and self.range[0] >= self.range[1]:
            raise Conflict("layers", f"the range for '{self.op or self.match}' must end above its start")
        return self


_NO_RULE = LayerRule.model_construct()


def rule_for(rules: Sequence[LayerRule], node: Node) -> LayerRule:
    """All that the rules say of one node, as one rule. Key by key, later rules win."""
    effects: dict[str, Any] = {}
    for rule in rules:
        if rule.selects(node):
            effects |= rule.effects
    return LayerRule.model_construct(match=node.name, **effects) if effects else _NO_RULE


def rules_for(rules: Sequence[LayerRule], nodes: Sequence[Node]) -> list[LayerRule]:
    """`rule_for` each node, without trying every one of hundreds of plain names on every node."""
    patterns, by_name = [], defaultdict(list)
    for place, rule in enumerate(rules):
        if any(character in rule.match for character in "*?["):
            patterns.append(place)
        else:
            by_name[rule.match].append(place)
    merged = []
    for node in nodes:
        named = {place for name in (node.name, *node.origins) for place in by_name[name]}
        merged.append(rule_for([rules[place] for place in sorted({*patterns, *named})], node))
    return merged


def with_own_rule(rules: Sequence[dict[str, Any]], name: str, effects: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rules as TOML holds them, with those for that very name merged into one at the end."""
    others = []
    merged: dict[str, Any] = {}
    for rule in rules:
        if rule["match"] != name or "op" in rule:
            others.append(rule)
        elif not rule.get("tuned"):
            merged |= rule
        elif "weight_bits" not in effects:
            # The rule stays Tune's to take back, unless the user has chosen another width.
            others.append(rule)
    merged |= {**effects, "match": None, "tuned": None}
    kept = {key: value for key, value in merged.items() if value is not None}
    return [*others, {"match": name, **kept}] if kept else others


def check_names(rules: Sequence[LayerRule], nodes: Sequence[Node]) -> None:
    """Refuses a rule whose name fits no node. Fusion can change a node's operator, so those are judged later."""
    for index, rule in enumerate(rules):
        if not any(map(rule.selector.names, nodes)):
            hint = suggestion(rule.match, (node.name for node in nodes))
            if any(node.name.startswith(f"{rule.match}.") for node in nodes):
                hint = f"; for all the layers in it, write '{rule.match}.*'"
            raise RecipeError(f"layers[{index}]: '{rule.match}' matches no layer{hint}")


def rule_name(node: Node, source: Model) -> str:
    """The name by which a rule finds a node of a result: its own, unless a pass made it up."""
    return rule_names([node], source)[0]


def rule_names(nodes: Iterable[Node], source: Model) -> list[str]:
    known = {other.name for _, other in source.nodes()}
    return [next((name for name in (node.name, *node.origins) if name in known), "") for node in nodes]
