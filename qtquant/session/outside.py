"""A file from another tool, under our names for its layers."""

from dataclasses import replace

from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.file import NodeLabel, labelled
from qtquant.graph import Graph
from qtquant.graph.names import Names
from qtquant.measure.matching import by_structure


def under_our_names(file: TfliteFile, ours: Graph) -> TfliteFile:
    """The same bytes. Nodes and tensors that could be matched to the float model's `ours` take their names."""
    graph, matched = file.model.main, by_structure(ours, file.model.main)
    node_names = Names(node.name for node in ours.nodes)
    labels = []
    for node in graph.nodes:
        twin = matched.get(node.name)
        labels.append(NodeLabel(twin.name, twin.origins) if twin else NodeLabel(node_names.claim(node.name)))
    wanted = {node.output: matched[node.name].output for node in graph.nodes if node.name in matched}
    if len(graph.inputs) == len(ours.inputs) == 1:
        wanted[graph.inputs[0]] = ours.inputs[0]
    # What was not matched must not pass for one of ours by a chance likeness of names.
    tensor_names = Names([*wanted.values(), *(set(ours.tensors) - {*graph.inputs, *graph.outputs})])
    tensors = [wanted.get(name) or tensor_names.claim(name) for name in graph.tensors]
    return replace(file, model=file.model.with_graph(0, labelled(graph, labels, tensors)))
