"""How large a fused LSTM's cell state gets. No runtime shows it between the steps, so the steps are repeated here."""

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.graph import Graph, Model, Node, lstm
from qtquant.graph.state import is_stateful
from qtquant.numerics.arrays import Array, sigmoid

_SAMPLES = 64
_CALLS_IN_A_ROW = 1024


def cell_peak(model: Model, index: int, node: Node, samples: Samples) -> float:
    runner, in_a_row = Slice(model, node.inputs[:1], graph=index), is_stateful(model)
    chosen = samples.at_most(_CALLS_IN_A_ROW if in_a_row else _SAMPLES)
    values = np.concatenate([runner.run(batch)[node.inputs[0]] for batch in chosen.batches()])
    if node.options.get("time_major"):
        values = values.swapaxes(1, 2)
    # In a stateful model, one call's steps go on from the last call's.
    return _peak(model.graphs[index], node, np.concatenate(values, axis=1 if in_a_row else 0))


def _peak(graph: Graph, node: Node, sequences: Array) -> float:
    """`sequences` is (rows, steps, features)."""
    kernel, recurrent, bias = (
        np.concatenate([graph.tensors[node.inputs[index]].array for index in places])
        for places in (lstm.KERNELS, lstm.RECURRENT_KERNELS, lstm.BIASES)
    )
    hidden = cell = np.zeros((len(sequences), recurrent.shape[1]), np.float32)
    limit, peak = node.options.get("cell_clip") or np.inf, 0.0
    for step in sequences.swapaxes(0, 1):
        let_in, keep, candidate, let_out = np.split(step @ kernel.T + hidden @ recurrent.T + bias, 4, axis=1)
        cell = np.clip(sigmoid(keep) * cell + sigmoid(let_in) * np.tanh(candidate), -limit, limit)
        hidden = sigmoid(let_out) * np.tanh(cell)
        peak = max(peak, float(np.abs(cell).max()))
    return peak
