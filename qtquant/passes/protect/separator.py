"""Choosing how to mend the unlike joins of one graph."""

from collections.abc import Sequence
from typing import NamedTuple

from qtquant.data import Samples
from qtquant.graph import Compute, Editor, Graph, Model, Node, Op
from qtquant.graph.layers import shared_weights
from qtquant.graph.operators import operator_of
from qtquant.passes.base import Context
from qtquant.passes.cost import Widths
from qtquant.passes.protect.branches import branch_factors, rescale_branches
from qtquant.passes.protect.head import carriers_of, decoders_of, head_of, is_layer, outputs_written_by, scores_of
from qtquant.passes.protect.joins import Join, joins_of
from qtquant.passes.protect.pieces import with_joins_postponed
from qtquant.passes.protect.settings import SeparateSettings

# The share of the time that a mend may add which goes to keeping it in integers. Other mends need the rest.
_SHARE_FOR_16_BITS = 0.5


class Separation(NamedTuple):
    graph: Graph
    widths: Widths
    slowdown: float
    # The unlike joins that are left in its head.
    last_joins: list[Join]


class Separator:
    def __init__(self, model: Model, index: int, samples: Samples, context: Context[SeparateSettings]) -> None:
        self._model, self._index, self._samples = model, index, samples
        self._settings, self._progress = context.settings, context.progress
        self.graph = model.graphs[index]
        self._joins = joins_of(model, index, samples, context.progress)
        unlike = [join for join in self._joins if join.is_ruined_at(self._settings.activation_bits)]
        self._pinned = {node.name for node in self.graph.nodes if self._settings.layer_quantizer.of(node)}
        if unlike:
            self._pinned |= shared_weights(model)
        self._branches = []
        for join in unlike:
            factors = None if self._is_ruled(join.node) else branch_factors(self.graph, join, self._pinned)
            if factors is not None:
                self._branches.append((join, factors))
        # The unlike joins that reach an output, and those that layers read and a factor can mend.
        self.in_head = self._unlike_in_head(self.graph, self._joins)
        self.rescaled = [join for join, _ in self._branches]

    def unruled_carriers(self) -> list[Node]:
        """What a rule would have to widen, for the joins in the head to do no harm."""
        carriers = carriers_of(self.graph, [join.node for join in self.in_head])
        return [node for node in carriers if not self._is_ruled(node)]

    def best(self) -> Separation | None:
        """The first that is fast enough, or else the fastest. None if rules leave nothing to decide."""
        if not self.rescaled and not self.unruled_carriers():
            return None
        graph, last_joins = self._rewritten()
        settings, limit = self._settings, self._settings.limit
        carriers = carriers_of(graph, [join.node for join in last_joins])
        decoders = decoders_of(graph, self._outputs_behind_joins()) if settings.activation_bits == 8 else []
        fits_16_bits = settings.io_type != "float32" and not any(join.is_ruined_at(16) for join in last_joins)
        narrowest = Compute.INT16 if fits_16_bits else Compute.FLOAT
        tried = []
        for decoding, carrying, most_slowdown in (
            (Compute.INT16, narrowest, 1 + (limit.most_slowdown - 1) * _SHARE_FOR_16_BITS),
            (Compute.FLOAT, Compute.FLOAT, limit.most_slowdown),
            (None, narrowest, limit.most_slowdown),
            (None, Compute.FLOAT, limit.most_slowdown),
        ):
            widths = self._widths(decoders, decoding) if decoding else {}
            widths |= self._widths(carriers, carrying)
            tried.append(Separation(graph, widths, limit.slowdown(self.graph, graph, widths), last_joins))
            if tried[-1].slowdown <= most_slowdown:
                return tried[-1]
        return min(tried, key=lambda separation: separation.slowdown)

    def _rewritten(self) -> tuple[Graph, list[Join]]:
        editor = Editor(self.graph)
        for join, factors in self._branches:
            rescale_branches(editor, join, factors)
        graph = editor.finish()
        if not self.in_head:
            return graph, []
        # Once the outputs' scores are kept apart, a join on their way that costs them a bit or two is undone too.
        head, scores = {node.name for node in head_of(graph, self._outputs_behind_joins())}, scores_of(graph)
        with_scores = [join for join in self._joins if join.node.name in head and scores & set(join.node.inputs)]
        graph = with_joins_postponed(graph, [*with_scores, *self.in_head], self._may_rewrite)
        joins = joins_of(self._model.with_graph(self._index, graph), self._index, self._samples, self._progress)
        return graph, self._unlike_in_head(graph, joins)

    def _unlike_in_head(self, graph: Graph, joins: Sequence[Join]) -> list[Join]:
        head, bits = {node.name for node in head_of(graph, graph.outputs)}, self._settings.activation_bits
        return [join for join in joins if join.node.name in head and join.is_ruined_at(bits)]

    def _outputs_behind_joins(self) -> list[str]:
        return outputs_written_by(self.graph, carriers_of(self.graph, [join.node for join in self.in_head]))

    def _is_ruled(self, node: Node) -> bool:
        """A layer's own rule is the user's last word."""
        return bool(self._settings.layer_precision.of(node))

    def _may_rewrite(self, node: Node) -> bool:
        if is_layer(node) and (self._settings.numbers_layers or node.name in self._pinned):
            return False
        return not self._is_ruled(node)

    def _widths(self, nodes: Sequence[Node], width: Compute) -> dict[str, Compute]:
        """Float for those that have no kernel of that width."""
        widths = {}
        for node in nodes:
            runs = operator_of(node).has_kernel(width) and self._settings.target.has_kernel(node.kind, width)
            if node.op is not Op.FAKE_QUANTIZE and not self._is_ruled(node):
                widths[node.name] = width if runs else Compute.FLOAT
        return widths
