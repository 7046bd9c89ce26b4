"""What a rewrite is, and the loop that applies rewrites until none fits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from qtquant.graph import Editor, Graph, Node, Tensor
from qtquant.graph.layers import sole_reader
from qtquant.graph.pattern import Match, Op, matches
from qtquant.passes.base import Context
from qtquant.recipe.layers import rule_for

_MOST_SWEEPS = 100


class Declined(Exception):
    """A condition does not hold. Without a reason, the match was no candidate worth telling of."""

    def __init__(self, reason: str = "") -> None:
        self.reason = reason


class Site:
    """One match in a graph. A rewrite checks all its conditions here before it edits anything."""

    def __init__(self, editor: Editor, match: Match, context: Context) -> None:
        self.editor, self.recipe, self._match = editor, context.recipe, match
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
            self.require(
                rule_for(self.recipe.layers, node).fusable is not False, f"'{node.name}' is marked not fusable"
            )

    def require_private(self, node: Node) -> None:
        """The node's result is about to change, so only the next node of the match may depend on it."""
        self.require(sole_reader(self.editor, node.output), f"the result of '{node.name}' is also read elsewhere")

    def require_no_activation(self, node: Node) -> None:
        self.require(node.activation == "NONE", f"'{node.name}' ends in a {node.activation}")

    def absorb(self, node: Node, reader: Node) -> Node:
        """`node` now computes what its reader did, and takes over the reader's output."""
        self.editor.remove_node(reader)
        node = self.editor.nodes[node.name]
        return self.editor.update_node(replace(node, outputs=reader.outputs, origins=origins_of([node, reader])))

    def credit(self, node: Node, others: Iterable[Node]) -> Node:
        """`node` now stands for these nodes too."""
        node = self.editor.nodes[node.name]
        return self.editor.update_node(replace(node, origins=origins_of([node, *others])))

    def replace(self, node: Node, op: str, inputs: Sequence[str], **options: object) -> Node:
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
    # The key in `[fuse]` that switches it off.
    key: str
    # What it does, for the record: "Fold into the layer before".
    title: str
    patterns: tuple[Op, ...]
    apply: Callable[[Site], None]


def rewrite(key: str, title: str, *patterns: Op) -> Callable[[Callable[[Site], None]], Rewrite]:
    return lambda apply: Rewrite(key, title, patterns, apply)


def rewrite_graph(graph: Graph, rewrites: Sequence[Rewrite], context: Context) -> Graph:
    """Each sweep tries the rewrites in order. What the last one declines is what stays unfused."""
    editor, untouched = Editor(graph), True
    for _ in range(_MOST_SWEEPS):
        context.progress.check()
        declined: list[tuple[str, list[Node]]] = []
        if not _sweep(editor, rewrites, context, declined):
            for text, nodes in declined:
                context.declined(text, *nodes)
            return graph if untouched else editor.finish()
        untouched = False
    context.warn(f"fusion stopped after {_MOST_SWEEPS} sweeps; the result is right but may fuse further")
    return editor.finish()


def _sweep(
    editor: Editor, rewrites: Sequence[Rewrite], context: Context, declined: list[tuple[str, list[Node]]]
) -> bool:
    by_op: defaultdict[str, list[str]] = defaultdict(list)
    for name, node in editor.nodes.items():
        by_op[node.op].append(name)
    changed = False
    for rule in rewrites:
        for pattern in rule.patterns:
            for name in [name for op in pattern.kinds or list(by_op) for name in by_op[op]]:
                if name in editor.nodes:
                    changed |= _try(editor, editor.nodes[name], rule, pattern, context, declined)
    return changed


def _try(
    editor: Editor, root: Node, rule: Rewrite, pattern: Op, context: Context, declined: list[tuple[str, list[Node]]]
) -> bool:
    for match in list(matches(editor, root, pattern)):
        site = Site(editor, match, context)
        try:
            rule.apply(site)
        except Declined as refusal:
            if refusal.reason:
                declined.append((f"{rule.title}: declined, because {refusal.reason}", site.nodes))
            continue
        editor.remove_unused(name for node in site.nodes for name in (*node.inputs, *node.outputs))
        context.changed(rule.title, *site.nodes)
        return True
    return False
