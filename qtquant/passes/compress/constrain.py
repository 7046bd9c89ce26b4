"""Pruning and clustering, attached to weights as constraints for the solver to meet."""

from dataclasses import replace

from qtquant.graph import Editor, Graph
from qtquant.graph.layers import is_depthwise, outer_layers, weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.numerics.constraints import Constraints
from qtquant.passes.base import Context, Pass
from qtquant.passes.quantize.plan import BY_RULE
from qtquant.recipe.layers import rule_for
from qtquant.wording import counted, listed


def _constrain(graph: Graph, context: Context) -> Graph:
    settings, editor = context.recipe.compress, Editor(graph)
    layers = [(node, weights) for node, weights in weighted_layers(graph) if node.op != "EMBEDDING_LOOKUP"]
    sensitive = outer_layers(graph) | {node.name for node, _ in layers if is_depthwise(graph, node)}
    # Sparing must leave something to compress.
    spares = settings.spare_sensitive_layers and any(node.name not in sensitive for node, _ in layers)
    spared = []
    for node, weights in layers:
        rule = rule_for(context.recipe.layers, node)
        exempt = node.float_reason == BY_RULE or (spares and node.name in sensitive)
        sparsity = (0 if exempt else settings.sparsity) if rule.sparsity is None else rule.sparsity
        clusters = (0 if exempt else settings.clusters) if rule.clusters is None else rule.clusters
        if sparsity or clusters:
            constraints = replace(
                weights.constraints or Constraints(), sparsity=sparsity, clusters=clusters, learned=False
            )
            editor.set_input(node, layout_of(node).index, replace(weights, constraints=constraints))
            steps = [f"prune {sparsity:.0%}"] * bool(sparsity) + [f"cluster to {clusters} values"] * bool(clusters)
            context.changed(listed(steps).capitalize(), node)
        elif exempt and (settings.sparsity or settings.clusters):
            spared.append(node)
    if spared:
        context.warn(
            f"{counted(len(spared), 'layer')} neither pruned nor clustered ({listed(node.name for node in spared)}): "
            "depthwise, first, last and float layers are spared; see compress.spare_sensitive_layers",
            *spared,
        )
    return editor.finish()


PRUNE_AND_CLUSTER = Pass(
    "Prune and cluster",
    lambda model, context: model.map_entries(lambda graph: _constrain(graph, context)),
    ("compress.sparsity", "compress.clusters", "compress.spare_sensitive_layers", "layers.sparsity", "layers.clusters"),
    applies=lambda recipe: recipe.prunes_or_clusters,
)
