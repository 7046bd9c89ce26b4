"""Running an import beside its untouched source, on a random sample."""

import bisect
import logging
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.data import random_samples
from qtquant.errors import DataError, ModelError, RecipeError, RunError
from qtquant.findings import Code, Finding, Subject
from qtquant.graph import Graph, Model, Node, Op
from qtquant.graph.layers import rounds_inside
from qtquant.importers.base import Framework
from qtquant.numerics.arrays import Array, sqnr_between
from qtquant.recipe.data import DataSettings

_log = logging.getLogger(__name__)

# Open sizes in the sample. Networks that halve their input want a power of two.
_TRIAL_SIZES = (64, 224, 16)
_SAME_DB = 40.0
# A model that rounds inside may land a step apart wherever float rounding differs.
_SAME_WHEN_ROUNDING_DB = 15.0
# Nearer to zero than this, kernels may round a value away: softplus(−20) is 0 in TFLite.
_TINY = 1e-5
# Differences below this share of the values are float32's rounding.
_ROUNDING = 1e-4
# Values that differ by less than this have underflowed.
_UNDERFLOW = 1e-30
# A trial's size does not suit the model, or its inputs are not numbers.
_NO_TRIAL = (RunError, DataError, RecipeError)


@runtime_checkable
class _ShowsLogits(Protocol):
    def logits(self, inputs: list[Array], graph: int, output: int) -> Array | None: ...


class _Verdict(Enum):
    SAME = auto()
    DIFFERENT = auto()
    # A wrong import would look the same.
    UNKNOWN = auto()


def check_import(model: Model, framework: Framework, path: Path) -> list[Finding]:
    """Refuses a model that does not give the source's outputs. Returns a finding if that cannot be told."""
    findings = []
    for index in model.entries:
        graph = model.graphs[index]
        try:
            batch, expected = _trial(model, index, framework)
        except _NO_TRIAL as error:
            text = f"the import could not be checked: the source ran on no random sample ({error})"
            findings.append(Finding(Code.IMPORT_UNCHECKED, text))
            continue
        try:
            verdicts = _verdicts(model, index, framework, batch, expected)
        except RunError as error:
            if not (node := _first_unrunnable(model, index, batch)):
                raise
            raise ModelError(
                f"{path}: the layer '{node.name}' needs {node.kind} in a form that TFLite lacks; "
                "replace the layer, or do that step outside the model",
                str(error),
                subject=Subject.layers([node.name]),
            ) from error
        for name, verdict in zip(graph.outputs, verdicts, strict=True):
            if verdict is _Verdict.DIFFERENT:
                raise ModelError(
                    f"{path}: after import, the output '{name}' differs from the source's, so the model is refused; "
                    f"if an input has open sizes, fix them with data.shapes.{graph.inputs[0]}",
                    subject=Subject.tensor(name),
                )
        if _Verdict.SAME not in verdicts:
            text = (
                "the import could not be checked: on a random sample, the source's outputs are all alike or all but 0"
            )
            findings.append(Finding(Code.IMPORT_UNCHECKED, text))
    return findings


def _first_unrunnable(model: Model, index: int, batch: Batch) -> Node | None:
    nodes = model.graphs[index].nodes

    def fails(count: int) -> bool:
        try:
            Slice(model, [name for node in nodes[: count + 1] for name in node.outputs], graph=index).run(batch)
        except RunError:
            return True
        return False

    position = bisect.bisect_left(range(len(nodes)), True, key=fails)
    return nodes[position] if position < len(nodes) else None


def _verdicts(model: Model, index: int, framework: Framework, batch: Batch, expected: list[Array]) -> list[_Verdict]:
    """One for each output."""
    graph, actual = model.graphs[index], Slice(model, graph=index).run(batch)
    inputs = [batch[name] for name in graph.inputs]
    rounds = framework.is_narrow or rounds_inside(model)
    verdicts = []
    for position, (name, values) in enumerate(zip(graph.outputs, expected, strict=True)):
        if not _is_close(values, actual[name], _SAME_WHEN_ROUNDING_DB if rounds else _SAME_DB):
            verdicts.append(_Verdict.DIFFERENT)
            continue
        if rounds or values.dtype.kind != "f":
            verdicts.append(_Verdict.SAME)
            continue
        verdict = _by_variation(values, actual[name], partial(_output, framework, index, position), inputs)
        if verdict is _Verdict.UNKNOWN and isinstance(framework, _ShowsLogits) and (ours := _logits_of(graph, name)):
            verdict = _by_logits(Slice(model, [ours], graph=index).run(batch)[ours], framework, index, position, inputs)
        verdicts.append(verdict)
    return verdicts


def _output(framework: Framework, index: int, position: int, inputs: list[Array]) -> Array:
    return framework.run(inputs, index)[position]


def _logits_of(graph: Graph, output: str) -> str:
    node = graph.producer(output)
    while node and node.op is Op.RESHAPE:
        node = graph.producer(node.inputs[0])
    return node.inputs[0] if node and node.op in (Op.SOFTMAX, Op.LOGISTIC) else ""


def _by_logits(actual: Array, framework: _ShowsLogits, index: int, position: int, inputs: list[Array]) -> _Verdict:
    """An untrained classifier's logits can be so small that its probabilities show nothing of them."""

    def logits(batch: list[Array]) -> Array:
        found = framework.logits([values[0] for values in batch], index, position)
        if found is None or found.size != actual.size:
            raise RunError("the source has no such logits")
        return found.reshape(actual.shape)

    try:
        return _by_variation(logits(inputs), actual, logits, inputs)
    except RunError as error:
        _log.debug("No check of the logits: %s", error)
        return _Verdict.UNKNOWN


def _by_variation(
    expected: Array, actual: Array, source: Callable[[list[Array]], Array], inputs: list[Array]
) -> _Verdict:
    """Weighs the error against how much the values differ from each other, however small or alike they are."""
    finite = np.isfinite(expected)
    if not finite.any():
        return _Verdict.UNKNOWN
    values = expected[finite].astype(np.float64)
    size, error = _rms(values), _rms(values - actual[finite])
    variation = _rms(values - values.mean()) if values.size > 1 else size
    if variation <= max(_ROUNDING * size, _UNDERFLOW):
        return _Verdict.UNKNOWN
    if error <= max(variation * 10 ** (-_SAME_DB / 20), _ROUNDING * size / 10):
        return _Verdict.SAME
    if size >= _TINY and error < variation / 2:
        return _Verdict.SAME
    # Values that are only what is left of a cancellation change as much for the slightest change of the input.
    nudged = [given * np.float32(1 + 1e-6) if given.dtype.kind == "f" else given for given in inputs]
    is_noise = error < 10 * _rms(values - source(nudged)[finite])
    return _Verdict.UNKNOWN if is_noise or error < variation / 2 or not actual.any() else _Verdict.DIFFERENT


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _trial(model: Model, index: int, framework: Framework) -> tuple[Batch, list[Array]]:
    """A random sample that the source runs on, with its outputs; or else raises the error of the first size."""
    errors = []
    for size in _TRIAL_SIZES:
        shapes = {
            port.aliases[0]: _filled(port.tensor.open_shape, size) for port in model.ports if port.tensor.open_shape
        }
        try:
            batch = random_samples(model, DataSettings(shapes=shapes), 1).read(np.arange(1))
            return batch, framework.run([batch[name] for name in model.graphs[index].inputs], index)
        except _NO_TRIAL as error:
            _log.debug("No trial with open sizes of %d: %s", size, error)
            errors.append(error)
    raise errors[0]


def _filled(open_shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    batch, *sides = open_shape
    return (max(batch, 1), *(side if side > 0 else size for side in sides))


def _is_close(expected: Array, actual: Array, least_db: float) -> bool:
    if expected.shape != actual.shape:
        return False
    finite = np.isfinite(expected)
    expected, actual = expected[finite], actual[finite]
    return np.allclose(actual, expected, atol=_TINY) or sqnr_between(expected, actual) >= least_db
