"""Running an import beside its untouched source, on a random sample."""

import logging
from pathlib import Path

import numpy as np

from qtquant.backends.executor import Batch, Slice
from qtquant.data import random_samples
from qtquant.errors import DataError, ModelError, RecipeError, RunError
from qtquant.findings import Code, Finding, Subject
from qtquant.graph import Model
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


def check_import(model: Model, framework: Framework, path: Path) -> list[Finding]:
    """Refuses a model that does not give the source's outputs. Returns a finding if the source would not run."""
    least_db = _SAME_WHEN_ROUNDING_DB if framework.is_narrow or rounds_inside(model) else _SAME_DB
    findings = []
    for index in model.entries:
        graph, trial = model.graphs[index], _trial(model, index, framework)
        if trial is None:
            text = "the import could not be checked: the source ran on no random sample"
            findings.append(Finding(Code.IMPORT_UNCHECKED, text))
            continue
        batch, expected = trial
        actual = Slice(model, graph=index).run(batch)
        for name, values in zip(graph.outputs, expected, strict=True):
            if not _is_same(values, actual[name], least_db):
                raise ModelError(
                    f"{path}: after import, the output '{name}' differs from the source's, so the model is refused; "
                    f"if an input has open sizes, fix them with data.shapes.{graph.inputs[0]}",
                    subject=Subject.tensor(name),
                )
    return findings


def _trial(model: Model, index: int, framework: Framework) -> tuple[Batch, list[Array]] | None:
    """A random sample that the source runs on, with its outputs."""
    for size in _TRIAL_SIZES:
        shapes = {
            port.aliases[0]: _filled(port.tensor.open_shape, size) for port in model.ports if port.tensor.open_shape
        }
        try:
            batch = random_samples(model, DataSettings(shapes=shapes), 1).read(np.arange(1))
            return batch, framework.run([batch[name] for name in model.graphs[index].inputs], index)
        # The size does not suit the model, or its inputs are not numbers.
        except (RunError, DataError, RecipeError) as error:
            _log.debug("No trial with open sizes of %d: %s", size, error)
    return None


def _filled(open_shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    batch, *sides = open_shape
    return (max(batch, 1), *(side if side > 0 else size for side in sides))


def _is_same(expected: Array, actual: Array, least_db: float) -> bool:
    if expected.shape != actual.shape:
        return False
    finite = np.isfinite(expected)
    expected, actual = expected[finite], actual[finite]
    return np.allclose(actual, expected, atol=1e-5) or sqnr_between(expected, actual) >= least_db
