"""Finding things in an ONNX model's graphs, which nest."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, ModelProto, NodeProto, OperatorSetIdProto, SparseTensorProto, TensorProto, ValueInfoProto

from qtquant.importers.building.errors import Misfit


def domain_of(owner: NodeProto | OperatorSetIdProto) -> str:
    """The standard's own has two spellings."""
    return "" if owner.domain == "ai.onnx" else owner.domain


def versions_of(opsets: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(opset): opset.version for opset in opsets}


def stored_constants(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    dense = {tensor.name: tensor for tensor in graph.initializer}
    return {**dense, **{sparse.values.name: sparse for sparse in graph.sparse_initializer}}


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Older files list their weights as inputs too."""
    weights = stored_constants(graph)
    return [declared for declared in graph.input if declared.name not in weights]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """With those in their branches and loops."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def nodes_of_model(model: ModelProto) -> Iterator[NodeProto]:
    for owner in (model.graph, *model.functions):
        yield from all_nodes(owner.node)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    graphs = [model.graph]
    for node in nodes_of_model(model):
        graphs += subgraphs(node)
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
    for graph in graphs:
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)


def names_read(node: NodeProto) -> list[str]:
    """A branch may read what lies outside it."""
    names = [name for inner in all_nodes([node]) for name in inner.input]
    names += [output.name for inner in all_nodes([node]) for graph in subgraphs(inner) for output in graph.output]
    return [name for name in names if name]


def needed_nodes(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """Those that the outputs depend on, each after its producers, and otherwise in the file's order."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    before: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        if (index := pending.pop()) not in before:
            before[index] = [producers[name] for name in names_read(nodes[index]) if name in producers]
            pending += before[index]
    sorter = TopologicalSorter(before)
    try:
        sorter.prepare()
    except CycleError as error:
        node = nodes[error.args[1][0]]
        raise Misfit(f"{node.op_type} '{node.name}' depends on its own result") from None
    ordered, ready = [], list[int]()
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        sorter.done(index)
    return ordered


class Readers:
    """Follows a value forwards through the whole model, into its branches and functions."""

    def __init__(self, model: ModelProto) -> None:
        self._functions = {(function.domain, function.name): function for function in model.functions}
        self._readers: defaultdict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        for node in nodes_of_model(model):
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))

    def reached(self, name: str, passes: Callable[[NodeProto, int], bool]) -> Iterator[tuple[NodeProto, int]]:
        """Each node that reads the value, with the position of that input; and on from those that `passes` it."""
        seen, pending = {name, ""}, [name]
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                following = list(node.output) if passes(node, position) else []
                if function := self._functions.get((node.domain, node.op_type)):
                    following += function.input[position : position + 1]
                pending += [later for later in following if later not in seen]
                seen.update(following)
