"""What a rewrite is, and the loop that applies rewrites until none fits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from qtquant.data import Samples
from qtquant.findings import Code
from qtquant.graph import Activation, Editor, Graph, Node, Op, Tensor
from qtquant.graph.layers import sole_reader
from qtquant.graph.pattern import Match, NodeOf, matches
from qtquant.passes.base import Context
from qtquant.recipe import Recipe
from qtquant.recipe.fuse import FuseSettings
from qtquant.recipe.layers import PerLayer
from qtquant.recipe.targets import Target

_MOST_SWEEPS = 100


@dataclass(frozen=True)
class RewriteSettings:
    switches: FuseSettings
    layer_fusable: PerLayer[bool]
    target: Target
    # No weight will be rounded.
    stays_in_float: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            switches=recipe.fuse,
            layer_fusable=recipe.per_layer(lambda rule: rule.fusable),
            target=recipe.profile,
            stays_in_float=recipe.quantize.mode == "none",
        )


class Declined(Exception):
    """A condition does not hold. Without a reason, the match was no candidate worth telling of."""

    def __init__(self, reason: str = "") -> None:
        self.reason = reason


class Site:
    """One match in a graph. A rewrite checks all its conditions here before it edits anything."""

    def __init__(self, editor: Editor, match: Match, settings: RewriteSettings) -> None:
        self.editor, self.settings, self._match = editor, settings, match
        self.nodes = [value for value in match.values() if isinstance(value, Node)]

    def node(self, name: str) -> Node:
        node = self._match[name]
        assert isinstance(node, Node)
        return node

    def tensor(self, name: str) -> Tensor:
        tensor = self._match[name]
        assert isinstance(tensor, str)
        return self.editor.tensors[tensor]

    def result(self, node: Node) -> Tensor:
        return self.editor.tensors[node.output]

    def require(self, condition: object, reason: str = "") -> None:
        if not condition:
            raise Declined(reason)

    def require_fusable(self, *more: Node) -> None:
        """Of the nodes that matched, and of `more`, which the rewrite found beyond its pattern."""
        self.nodes += [node for node in more if node not in self.nodes]
        for node in self.nodes:
            self.require(self.settings.layer_fusable.of(node) is not False, f"'{node.name}' is marked not fusable")

    def require_private(self, node: Node) -> None:
        """The node's result is about to change, so only the next node of the match may depend on it."""
        self.require(sole_reader(self.editor, node.output), f"the result of '{node.name}' is also read elsewhere")

    def require_no_activation(self, node: Node) -> None:
        self.require(node.activation is Activation.NONE, f"'{node.name}' ends in a {node.activation}")

    def absorb(self, node: Node, reader: Node) -> Node:
        """`node` now computes what its reader did, and takes over the reader's output."""
        self.editor.remove_node(reader)
        node = self.editor.nodes[node.name]
        return self.editor.update_node(replace(node, outputs=reader.outputs, origins=origins_of([node, reader])))

    def credit(self, node: Node, others: Iterable[Node]) -> Node:
        """`node` now stands for these nodes too."""
        node = self.editor.nodes[node.name]
        return self.editor.update_node(replace(node, origins=origins_of([node, *others])))

    def replace(self, node: Node, op: Op, inputs: Sequence[str], **options: object) -> Node:
        """Another operator in the node's place, standing for the whole match."""
        origins = origins_of(reversed(self.nodes))
        return self.editor.update_node(Node(node.name, op, tuple(inputs), node.outputs, options, origins))

    def bypass(self, node: Node, source: str) -> None:
        """Removes a node whose result equals `source`. An output of the model keeps its name."""
        editor, result = self.editor, node.output
        if result not in editor.outputs:
            editor.redirect(result, source)
            editor.remove_node(node)
            return
        producer = editor.producer(source)
        self.require(producer and source not in editor.outputs, "an output of the model needs a node of its own")
        assert producer is not None
        editor.remove_node(node)
        outputs = tuple(result if name == source else name for name in producer.outputs)
        editor.update_node(replace(producer, outputs=outputs))
        editor.redirect(source, result)


def origins_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))


@dataclass(frozen=True)
class Rewrite:
    # Its switch in `[fuse]`.
    is_on: Callable[[FuseSettings], bool]
    # What it does, for the record: "Fold into the layer before".
    title: str
    patterns: tuple[NodeOf, ...]
    apply: Callable[[Site], None]


def rewrite(
    is_on: Callable[[FuseSettings], bool], title: str, *patterns: NodeOf
) -> Callable[[Callable[[Site], None]], Rewrite]:
    return lambda apply: Rewrite(is_on, title, patterns, apply)


def rewrite_graph(graph: Graph, rewrites: Sequence[Rewrite], context: Context[RewriteSettings]) -> Graph:
    """Each sweep tries the rewrites in order. What the last one declines is what stays unfused."""
    editor = Editor(graph)
    for count in range(_MOST_SWEEPS):
        context.progress.check()
        sweep = _Sweep(editor, context)
        sweep.apply(rewrites)
        if not sweep.changed:
            for text, nodes in sweep.refusals:
                context.declined(text, *nodes)
            return editor.finish() if count else graph
    text = f"fusion stopped after {_MOST_SWEEPS} sweeps; the result is right but may fuse further"
    context.warn(Code.FUSION_INCOMPLETE, text)
    return editor.finish()


class _Sweep:
    def __init__(self, editor: Editor, context: Context[RewriteSettings]) -> None:
        self._editor, self._context = editor, context
        self.changed = False
        self.refusals: list[tuple[str, list[Node]]] = []

    def apply(self, rewrites: Sequence[Rewrite]) -> None:
        by_op: defaultdict[Op, list[str]] = defaultdict(list)
        for name, node in self._editor.nodes.items():
            by_op[node.op].append(name)
        for rule in rewrites:
            for pattern in rule.patterns:
                for name in [name for op in pattern.ops or list(by_op) for name in by_op[op]]:
                    # An earlier rewrite of this sweep may have removed it.
                    if name in self._editor.nodes:
                        self._try(rule, pattern, self._editor.nodes[name])

    def _try(self, rule: Rewrite, pattern: NodeOf, root: Node) -> None:
        for match in list(matches(self._editor, root, pattern)):
            site = Site(self._editor, match, self._context.settings)
            try:
                rule.apply(site)
            except Declined as refusal:
                if refusal.reason:
                    self.refusals.append((f"{rule.title}: declined, because {refusal.reason}", site.nodes))
                continue
            self._editor.remove_unused(name for node in site.nodes for name in (*node.inputs, *node.outputs))
            self._context.changed(rule.title, *site.nodes)
            self.changed = True
            return
