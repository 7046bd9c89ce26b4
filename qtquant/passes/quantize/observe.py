"""One sweep of the float model over the samples, keeping a histogram of each watched tensor."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.errors import DataError
from qtquant.graph import Model
from qtquant.graph.fake_quantize import without_rounding
from qtquant.numerics.arrays import Array
from qtquant.numerics.histogram import Histogram
from qtquant.progress import Progress

T = TypeVar("T")

# Values binned from one tensor, over all samples. The extremes are always exact.
_BINNED_VALUES = 1 << 19
_LOGIT_VALUES = 1 << 18


@dataclass(frozen=True)
class Observations:
    histograms: dict[str, Histogram]
    # Some whole rows, along the last axis.
    rows: dict[str, Array]


def observe(
    model: Model,
    index: int,
    tensors: Sequence[str],
    samples: Samples,
    progress: Progress,
    *,
    by_rows: Collection[str],
    floors: Mapping[str, Array],
    binned: bool,
) -> Observations:
    """Whole rows are kept of the tensors in `by_rows`. Unless `binned`, a histogram has only its extremes.

    A value below its tensor's floor counts as the floor.
    """
    graph = without_rounding(model.graphs[index], lambda rounding: rounding.grid is None)
    model = model.with_graph(index, graph)
    runner, padding = Slice(model, tensors, graph=index), Padding(model, index)
    quota = max(_BINNED_VALUES // len(samples), 256) if binned else 1
    histograms = {name: Histogram() for name in tensors}
    rows: dict[str, list[Array]] = {name: [] for name in by_rows}
    done = 0

    def summarize(place: int, values: Batch) -> dict[str, tuple[float, float, Array, Array | None]]:
        return {
            name: (
                *_extremes(value),
                _spread(value, quota, done + place),
                _rows(value, len(samples)) if name in rows else None,
            )
            for name, value in raised_to_floors(values, floors)
            if value.size
        }

    for batch in samples.batches():
        progress.advance(done, len(samples))
        summaries = padding.scan(runner, batch, summarize)
        done += len(summaries)
        for name, histogram in histograms.items():
            if found := [summary[name] for summary in summaries if name in summary]:
                lows, highs, spreads, kept = zip(*found, strict=True)
                histogram.reach(min(lows), max(highs))
                if binned:
                    histogram.add(np.concatenate(spreads), max(graph.tensors[name].size / len(spreads[0]), 1))
                if binned and graph.tensors[name].size > 2 * quota:
                    # The rare large values that a subsample misses are the ones that clipping costs most.
                    histogram.add(np.array([*lows, *highs]))
                if name in rows and sum(part.size for part in rows[name]) < _LOGIT_VALUES:
                    rows[name] += kept
    for name, histogram in histograms.items():
        if histogram.empty and graph.tensors[name].size:
            producer = graph.producer(name)
            raise DataError(f"'{producer.name if producer else name}' gives only NaN or infinity on these samples")
    return Observations(histograms, {name: np.nan_to_num(np.concatenate(kept)) for name, kept in rows.items() if kept})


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
    while np.gcd(stride, values.size) > 1:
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
