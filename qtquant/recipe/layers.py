"""Layer rules: exceptions to the recipe for some nodes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from qtquant.errors import RecipeError
from qtquant.graph import Model, Node
from qtquant.numerics.quantizers import parse_quantizer
from qtquant.recipe.compress import Clusters, Sparsity
from qtquant.recipe.section import Section, setting
from qtquant.wording import suggestion

_SELECTORS = ("match", "op")


def _storable(text: str) -> str:
    parse_quantizer(text).grid(np.ones((1, 1), np.float32), True)
    return text


class LayerRule(Section):
    match: str = setting("*", "Name", "A layer's name, or a pattern with * and ?. Layers fused into it count.")
    op: str | None = setting(None, "Operator", "Only layers of this operator type, such as CONV_2D.")
    precision: Literal["float", "int8", "int16"] | None = setting(
        None,
        "Precision",
        "float leaves the layer unquantized; int8 and int16 set the width of its activations.",
    )
    weight_bits: int | None = setting(None, "Weight bits", "The width of the layer's weights.", ge=2, le=8)
    quantizer: Annotated[str, AfterValidator(_storable)] | None = setting(
        None, "Quantizer", 'A QKeras weight quantizer, such as "ternary(alpha=\'auto\')" or "quantized_bits(4, 0, 1)".'
    )
    sparsity: Sparsity | None = setting(None, "Sparsity", "The share of the layer's weights that is pruned.")
    clusters: Clusters | None = setting(None, "Clusters", "The most distinct values in the layer's weights.")
    fusable: bool | None = setting(None, "Fusable", "false keeps the node out of every fusion.")

    @property
    def effects(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(_SELECTORS), exclude_none=True)

    @property
    def summary(self) -> str:
        subject = " ".join(filter(None, [self.op, self.match if self.match != "*" or not self.op else ""]))
        return f"{subject}: " + ", ".join(
            f"{key.replace('_', ' ')} {str(value).lower()}" for key, value in self.effects.items()
        )

    def selects(self, node: Node) -> bool:
        return (self.op is None or self.op.upper() == node.kind.upper()) and self.names(node)

    def names(self, node: Node) -> bool:
        names = (node.name, *node.origins)
        return any(name == self.match or fnmatchcase(name, self.match) for name in names)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.effects:
            raise ValueError(f"layers: the rule for '{self.op or self.match}' sets nothing")
        return self


_NO_RULE = LayerRule.model_construct()


def rule_for(rules: Sequence[LayerRule], node: Node) -> LayerRule:
    """All that the rules say of one node, as one rule. Key by key, later rules win."""
    effects: dict[str, Any] = {}
    for rule in rules:
        if rule.selects(node):
            effects |= rule.effects
    return LayerRule.model_construct(match=node.name, **effects) if effects else _NO_RULE


def check_names(rules: Sequence[LayerRule], nodes: Sequence[Node]) -> None:
    """Refuses a rule whose name fits no node. Fusion can change a node's operator, so those are judged later."""
    for index, rule in enumerate(rules):
        if not any(map(rule.names, nodes)):
            hint = suggestion(rule.match, (node.name for node in nodes))
            raise RecipeError(f"layers[{index}]: '{rule.match}' matches no layer{hint}")


def rule_name(node: Node, source: Model) -> str:
    """The name by which a rule finds a node of a result: its own, unless a pass made it up."""
    known = {other.name for _, other in source.nodes()}
    return next((name for name in (node.name, *node.origins) if name in known), "")
