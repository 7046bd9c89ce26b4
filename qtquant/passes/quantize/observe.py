"""One sweep of the float model over the samples, keeping a histogram of each watched tensor."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.errors import DataError
from qtquant.graph import Constant, Model, Tensor
from qtquant.graph.fake_quantize import without_rounding
from qtquant.graph.transformers import attentions_of
from qtquant.numerics.arrays import Array
from qtquant.numerics.histogram import Histogram
from qtquant.passes.base import Context
from qtquant.passes.memo import sampled_ids
from qtquant.passes.weights.recording import Recording
from qtquant.passes.weights.sweep import layers_to_fit
from qtquant.passes.weights.targets import Targets
from qtquant.progress import Progress

T = TypeVar("T")

# Values binned from one tensor, over all samples. The extremes are always exact.
_BINNED_VALUES = 1 << 19
_LOGIT_VALUES = 1 << 18


@dataclass(frozen=True)
class Observation:
    histogram: Histogram
    # Some whole rows, along the last axis.
    rows: Array | None

    @property
    def nbytes(self) -> int:
        return self.histogram.nbytes + (0 if self.rows is None else self.rows.nbytes)


@dataclass(frozen=True)
class Watch:
    """What is to be seen of a tensor."""

    # Otherwise its histogram has only the extremes.
    binned: bool
    keeps_rows: bool
    # A value below this counts as it.
    floor: Array | None

    @property
    def identity(self) -> tuple[bool, bool, Constant | None]:
        return self.binned, self.keeps_rows, None if self.floor is None else Constant(self.floor)


def observe(
    model: Model,
    index: int,
    watches: Mapping[str, Watch],
    samples: Samples,
    context: Context[object],
    solver_samples: Samples | None,
) -> dict[str, Observation]:
    """If the model must run, the solver's targets are recorded on the way, which saves it a run of its own."""
    graph = without_rounding(model.graphs[index], lambda rounding: rounding.grid is None)
    float_model = model.with_graph(index, graph)
    ids = sampled_ids(float_model, index, watches, samples)
    keys = {name: (ids[name], watch.identity) for name, watch in watches.items()}
    seen = context.memo.find_all(Observation, keys)
    tallies = {
        name: _Tally(watch, graph.tensors[name], len(samples)) for name, watch in watches.items() if name not in seen
    }
    if not tallies:
        return seen
    if solver_samples and (targets := _targets_to_record(model, index, solver_samples, context)):
        recording = targets.recording(targets.tensors)
        _scan(targets.float_model, index, tallies, samples, context.progress, recording)
        targets.keep(recording)
    else:
        _scan(float_model, index, tallies, samples, context.progress, Recording({}, samples))
    for name, tally in tallies.items():
        if tally.histogram.empty and graph.tensors[name].size:
            producer = graph.producer(name)
            raise DataError(f"'{producer.name if producer else name}' gives only NaN or infinity on these samples")
        seen[name] = tally.finish()
        context.memo.keep(keys[name], seen[name])
    return seen


def _targets_to_record(model: Model, index: int, samples: Samples, context: Context[object]) -> Targets | None:
    # With attention there may be padding, which a scan takes out of the rows that the places count.
    if any(attentions_of(model.graphs[index])) or not (layers := layers_to_fit(model, index, samples)):
        return None
    return Targets(model, index, layers, samples, context)


class _Summary(NamedTuple):
    """Of one sample's values."""

    low: float
    high: float
    spread: Array | None
    rows: Array | None


class _Tally:
    def __init__(self, watch: Watch, tensor: Tensor, sample_count: int) -> None:
        self._watch, self._size, self._sample_count = watch, tensor.size, sample_count
        self._quota = max(_BINNED_VALUES // sample_count, 256)
        self._rows: list[Array] = []
        self.histogram = Histogram()

    def summarize(self, values: Array, turn: int) -> _Summary:
        """`turn` counts the samples. It changes nothing, and so may run in any thread."""
        watch = self._watch
        if watch.floor is not None:
            values = np.maximum(values, watch.floor)
        spread = _spread(values, self._quota, turn) if watch.binned else None
        return _Summary(*_extremes(values), spread, _rows(values, self._sample_count) if watch.keeps_rows else None)

    def add(self, summaries: Sequence[_Summary]) -> None:
        lows, highs, spreads, rows = zip(*summaries, strict=True)
        self.histogram.reach(min(lows), max(highs))
        if self._watch.binned:
            self.histogram.add(np.concatenate(spreads), max(self._size / len(spreads[0]), 1))
            if self._size > 2 * self._quota:
                # The rare large values that a subsample misses are the ones that clipping costs most.
                self.histogram.add(np.array([*lows, *highs]))
        if self._watch.keeps_rows and sum(part.size for part in self._rows) < _LOGIT_VALUES:
            self._rows += rows

    def finish(self) -> Observation:
        return Observation(self.histogram, np.nan_to_num(np.concatenate(self._rows)) if self._rows else None)


def _scan(
    model: Model, index: int, tallies: Mapping[str, _Tally], samples: Samples, progress: Progress, recording: Recording
) -> None:
    runner, padding = Slice(model, [*tallies, *recording.tensors], graph=index), Padding(model, index)

    def summarize(chunk: Samples, first: int, place: int, values: Batch) -> dict[str, _Summary]:
        recording.add(chunk, place, values)
        return {
            name: tally.summarize(values[name], first + place) for name, tally in tallies.items() if values[name].size
        }

    done = 0
    for chunk in samples.chunks():
        progress.advance(done, len(samples))
        summaries = padding.scan(runner, chunk.read(chunk.positions), partial(summarize, chunk, done))
        done += len(chunk)
        for name, tally in tallies.items():
            if found := [summary[name] for summary in summaries if name in summary]:
                tally.add(found)


def raised_to_floors(values: Batch, floors: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    for name, value in values.items():
        yield name, np.maximum(value, floors[name]) if name in floors else value


def _extremes(values: Array) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if np.isfinite(high - low):
        return low, high
    finite = values[np.isfinite(values)]
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


def _spread(values: Array, count: int, turn: int) -> Array:
    """About `count` values. The stride shares no factor with any side, so it favours no channel."""
    stride = max(values.size // count, 1)
    while math.gcd(stride, values.size) > 1:
        stride += 1
    return values.ravel()[turn * 7919 % stride :: stride].copy()


def _rows(values: Array, samples: int) -> Array:
    rows = values.reshape(-1, values.shape[-1])
    return rows[:: values.size * samples // _LOGIT_VALUES | 1].copy()


def scan_samples(
    model: Model, index: int, tensors: Sequence[str], samples: Samples, visit: Callable[[Batch], T], progress: Progress
) -> list[T]:
    """What `visit` makes of each sample's values of those tensors, without their padding."""
    runner, padding = Slice(model, tensors, graph=index), Padding(model, index)
    found: list[T] = []
    for batch in samples.batches():
        progress.advance(len(found), len(samples))
        found += padding.scan(runner, batch, lambda _, values: visit(values))
    return found
