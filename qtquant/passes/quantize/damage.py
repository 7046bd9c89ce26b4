"""Where in a model rounding does its damage: the error of each tensor, beside the float model's."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.backends.executor import Slice, blocked_nodes
from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.graph import Graph, Model, Node, Op
from qtquant.graph.gates import gates_of
from qtquant.graph.operators import Category, operator_of
from qtquant.graph.value_ids import value_ids
from qtquant.numerics.arrays import Array
from qtquant.passes.memo import Memo, sampled_ids
from qtquant.process.threads import in_threads

EXACT_DB = 120.0
# What one rounding to 8 bits leaves.
_ORDINARY_DB = 35.0
# Sixteen of a sigmoid's 256 levels.
_CLEAR_SCORE = 1 / 16
_MOST_SAMPLES, _FEWEST_SAMPLES = 32, 4
# The float model's values are kept, so a large one is judged on fewer samples.
_KEPT_BYTES = 48 << 20


@dataclass(frozen=True)
class Damage:
    graph: Graph
    # By the float model's tensors, with all that went wrong before each.
    sqnr_db: Mapping[str, float]

    @property
    def at_outputs(self) -> Array:
        """Each output's. For one that is a class or a flag, that of the real values behind it."""
        return np.array([self._behind(name) for name in self.graph.outputs])

    def of(self, node: Node) -> float:
        return min((self.sqnr_db.get(name, EXACT_DB) for name in node.outputs), default=EXACT_DB)

    def lost_in(self, node: Node) -> float:
        """In decibels, from its worst input to its result."""
        return min(map(self._behind, filter(None, node.inputs)), default=EXACT_DB) - self.of(node)

    def suspects(self, output: str) -> list[Node]:
        """What feeds it, by how much the error grows in each, beyond what one rounding costs."""
        nodes = [node for node in self.graph.upstream([output]) if self.sqnr_db.keys() & node.outputs]
        return sorted(nodes, key=lambda node: -min(self.lost_in(node), _ORDINARY_DB - self.of(node)))

    def _behind(self, tensor: str) -> float:
        worst, pending, seen = EXACT_DB, [tensor], {tensor}
        while pending:
            name = pending.pop()
            if name in self.sqnr_db:
                worst = min(worst, self.sqnr_db[name])
            elif (producer := self.graph.producer(name)) and producer.op is not Op.SHAPE:
                pending += [one for one in producer.inputs if one and one not in seen]
                seen.update(producer.inputs)
        return worst


class Gauge:
    """Holds the float model's values on a few samples, to set any quantized form of it beside."""

    def __init__(self, float_model: Model, index: int, samples: Samples, memo: Memo) -> None:
        self._float_model, self._index, self._memo = float_model, index, memo
        self._graph = float_model.graphs[index]
        self._floors = {gate.source: gate.floor for gate in gates_of(self._graph)}
        blocked = blocked_nodes(float_model, index)
        nodes = [node for node in self._graph.downstream(self._graph.inputs) if node.name not in blocked]
        tensors = [self._graph.tensors[name] for node in nodes for name in node.outputs]
        self._names = [tensor.name for tensor in tensors if tensor.is_float and tensor.size and not tensor.variable]
        sample_bytes = sum(self._graph.tensors[name].nbytes for name in self._names)
        self.samples = samples.at_most(int(np.clip(_KEPT_BYTES // (sample_bytes + 1), _FEWEST_SAMPLES, _MOST_SAMPLES)))
        self._batch = self.samples.read(self.samples.positions)
        self._padding = Padding(float_model, index)
        self._real_tokens = self._padding.real_tokens(self._batch)
        # Of every node's results, since a tensor's readers decide which of its values count.
        results = [name for node in self._graph.nodes for name in node.outputs]
        self._id = digest(sampled_ids(float_model, index, results, self.samples), self._graph.outputs)

    @cached_property
    def _expected(self) -> dict[str, Array]:
        return Slice(self._float_model, self._names, graph=self._index).run(self._batch)

    def damage(self, model: Model) -> Damage:
        """Runs nothing for a model that computes what an earlier one did, as when only its weights' bits differ."""
        graph, ids = model.graphs[self._index], value_ids(model, self._index)
        names = [name for name in self._names if graph.producer(name)]
        key = digest(self._id, [(name, ids[name]) for name in names])
        sqnr_db = self._memo.find(np.ndarray, key)
        if sqnr_db is None:
            expected, actual = self._expected, Slice(model, names, graph=self._index).run(self._batch)
            sqnr_db = np.array(in_threads(lambda name: self._sqnr(name, expected[name], actual[name]), names))
            self._memo.keep(key, sqnr_db)
        return Damage(self._graph, dict(zip(names, sqnr_db.tolist(), strict=True)))

    def own_sqnr(self, model: Model, node: Node) -> float:
        """With only the last rounding before the node. A softmax, say, merely brings earlier errors to light."""
        graph, exact = model.graphs[self._index], self._expected | self._batch
        outputs = [name for name in node.outputs if name in self._expected and graph.producer(name)]
        fed = _last_rounded(graph, outputs, exact)
        runner = Slice(model, outputs, graph=self._index, known=fed)
        actual = runner.run(self._batch | {name: exact[origin] for name, origin in fed.items()})
        return min((self._sqnr(name, exact[name], actual[name]) for name in outputs), default=EXACT_DB)

    def gives_rare_scores(self, node: Node) -> bool:
        """Whether it is a sigmoid of the head that is near zero nearly everywhere, as a detector's scores are.

        Rounding those zeros away costs decibels and no answer, as long as its peaks have levels to spare.
        """
        if node.op is not Op.LOGISTIC or node.output not in self._expected:
            return False
        is_read = any(operator_of(one).category is Category.LAYER for one in self._graph.downstream(node.outputs))
        scores = self._expected[node.output]
        return not is_read and bool(np.median(scores) < _CLEAR_SCORE / 4 and scores.max() > _CLEAR_SCORE)

    def _sqnr(self, name: str, expected: Array, actual: Array) -> float:
        if expected.shape != actual.shape:
            return 0.0
        if name in self._floors:
            expected, actual = np.maximum(expected, self._floors[name]), np.maximum(actual, self._floors[name])
        low, high = self._relevant_range(name)
        if np.isfinite([low, high]).any():
            expected, actual = expected.clip(low, high), actual.clip(low, high)
        expected, actual = (self._padding.blanked(name, side, self._real_tokens) for side in (expected, actual))
        if not np.isfinite(expected).all():
            expected, actual = expected[np.isfinite(expected)], actual[np.isfinite(expected)]
        error = actual - expected
        if not error.any():
            return EXACT_DB
        with np.errstate(all="ignore"):
            sqnr = 10 * np.log10(np.float64(np.vdot(expected, expected)) / np.vdot(error, error))
        return float(np.clip(np.nan_to_num(sqnr, nan=-EXACT_DB), -EXACT_DB, EXACT_DB))

    def _relevant_range(self, name: str) -> tuple[float, float]:
        """Calibration clips on purpose where all readers saturate."""
        readers: Collection[Node] = self._graph.consumers(name)
        if not readers or name in self._graph.outputs:
            return -np.inf, np.inf
        if all(reader.op is Op.SOFTMAX for reader in readers):
            return float(self._expected[name].max(-1).min()), np.inf
        lows, highs = zip(*(operator_of(reader).saturates for reader in readers), strict=True)
        return min(lows), max(highs)


def _last_rounded(graph: Graph, outputs: Collection[str], exact: Collection[str]) -> dict[str, str]:
    """The tensors that are one rounding away from those outputs, each with the float model's name for its value."""
    fed, seen = {}, set(outputs)
    simulated = any(node.op is Op.FAKE_QUANTIZE for node in graph.nodes)
    pending = list(outputs)
    while pending:
        name = pending.pop()
        producer = graph.producer(name)
        if producer is None:
            continue
        is_rounded = graph.tensors[name].quantization or (
            operator_of(producer).category is Category.LAYER and not simulated
        )
        if name not in outputs and producer.op is Op.FAKE_QUANTIZE:
            source = producer.inputs[0]
            if origin := next((one for one in (name, source) if one in exact), None):
                fed[source] = origin
                continue
        elif name not in outputs and is_rounded and name in exact:
            fed[name] = name
            continue
        pending += [one for one in producer.inputs if one and one not in seen]
        seen.update(producer.inputs)
    return fed
