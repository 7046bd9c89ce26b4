"""Running a graph's branches in the order that keeps the least alive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from qtquant.backends.arena.buffers import takes_arena
from qtquant.backends.arena.builds import Build, aligned
from qtquant.graph import Graph, Model, Node
from qtquant.graph.operators import CONTROL_FLOW, STATEFUL
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memory.settings import builds_setting, plans_memory
from qtquant.passes.memory.sharing import least_in_use, scratch_bytes, shared_inputs
from qtquant.wording import size_text

# The search is exact while no more sets of finished nodes than this have one size. A chain has one.
_MOST_STATES = 128
# With many nodes it keeps fewer, so that it takes about this many steps in all.
_MOST_STEPS = 30_000


class _State(NamedTuple):
    peak: int
    alive: int
    # Positions in the graph's own order. The earlier wins a tie, which keeps that order where it does not matter.
    order: tuple[int, ...]
    ready: tuple[int, ...]


def best_order(graph: Graph, builds: Sequence[Build]) -> Graph:
    """The graph itself, unless another order has a lower peak."""
    if _must_keep_order(graph):
        return graph
    candidate = replace(graph, nodes=_Search(graph, builds).nodes())
    return min(graph, candidate, key=lambda one: max(least_in_use(one, builds), default=0))


def _must_keep_order(graph: Graph) -> bool:
    shares_state = any(tensor.variable and len(graph.consumers(name)) > 1 for name, tensor in graph.tensors.items())
    return shares_state or any(node.op in STATEFUL | CONTROL_FLOW for node in graph.nodes)


class _Search:
    """Dynamic programming over the sets of finished nodes, which are bit masks: a set alone says what is alive."""

    def __init__(self, graph: Graph, builds: Sequence[Build]) -> None:
        self._graph = graph
        self._sizes = {name: aligned(tensor.nbytes) for name, tensor in graph.tensors.items() if takes_arena(tensor)}
        self._scratch = [scratch_bytes(graph, node, builds) for node in graph.nodes]
        self._places = {node.name: place for place, node in enumerate(graph.nodes)}
        self._readers = {name: self._mask(graph.consumers(name)) for name in self._sizes}
        self._needs = [self._mask([*filter(None, map(graph.producer, node.inputs))]) for node in graph.nodes]
        # A node that unpacks weights could run at any time. It runs with its first reader, to hold them briefly.
        self._on_demand = self._mask([node for node in graph.nodes if self._unpacks(node)])

    def nodes(self) -> tuple[Node, ...]:
        graph = self._graph
        steps = [place for place in range(len(graph.nodes)) if not self._on_demand >> place & 1]
        alive = sum(self._sizes.get(name, 0) for name in graph.inputs if graph.consumers(name))
        states = {0: _State(alive, alive, (), tuple(place for place in steps if self._is_ready(place, 0)))}
        kept = min(max(_MOST_STEPS // max(len(steps), 1), 4), _MOST_STATES)
        for _ in steps:
            following: dict[int, _State] = {}
            for done, state in states.items():
                for after, next_state in self._moves(done, state):
                    following[after] = min(next_state, following.get(after, next_state))
            states = dict(sorted(following.items(), key=lambda item: item[1])[:kept])
        return tuple(graph.nodes[place] for place in min(states.values()).order)

    def _moves(self, done: int, state: _State) -> Iterator[tuple[int, _State]]:
        for place in state.ready:
            unpackers = self._needs[place] & ~done
            places = [*(at for at in range(unpackers.bit_length()) if unpackers >> at & 1), place]
            after, peak, alive = done, state.peak, state.alive
            for at in places:
                after |= 1 << at
                during, alive = self._run(at, after, alive)
                peak = max(peak, during)
            readers = {
                self._places[reader.name]
                for name in self._graph.nodes[place].outputs
                for reader in self._graph.consumers(name)
            }
            ready = [at for at in state.ready if at != place] + [at for at in readers if self._is_ready(at, after)]
            yield after, _State(peak, alive, (*state.order, *places), tuple(sorted(ready)))

    def _run(self, place: int, done: int, alive: int) -> tuple[int, int]:
        """The bytes alive while the node runs, and after it. It is among the `done`."""
        graph, sizes = self._graph, self._sizes
        node = graph.nodes[place]
        names = {name for name in (*node.inputs, *node.outputs) if name in sizes}
        dying = {name for name in names if not self._readers[name] & ~done and name not in graph.outputs}
        alive += sum(sizes.get(name, 0) for name in node.outputs)
        shared = sum(sizes[name] for name in shared_inputs(graph, node, dying))
        return alive - shared + self._scratch[place], alive - sum(sizes[name] for name in dying)

    def _is_ready(self, place: int, done: int) -> bool:
        return not self._needs[place] & ~(done | self._on_demand)

    def _unpacks(self, node: Node) -> bool:
        graph = self._graph
        reads_constants = bool(node.inputs) and all(graph.tensors[name].is_constant for name in node.inputs if name)
        return reads_constants and any(map(graph.consumers, node.outputs))

    def _mask(self, nodes: Sequence[Node]) -> int:
        return sum({1 << self._places[node.name] for node in nodes})


def _reorder(model: Model, context: Context[tuple[Build, ...]]) -> Model:
    graph = best_order(model.main, context.settings)
    if graph is model.main:
        return model
    before, after = (size_text(max(least_in_use(one, context.settings))) for one in (model.main, graph))
    context.changed(f"Run the branches in another order: {after} alive at the peak, instead of {before}")
    return model.with_graph(0, graph)


ORDER_BRANCHES = Pass(
    id=PassId.ORDER_BRANCHES,
    stage=Stage.LOWER,
    run=_reorder,
    settings=builds_setting,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    switch="memory.reorder",
    applies=plans_memory,
)
