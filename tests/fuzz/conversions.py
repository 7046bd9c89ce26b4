"""One random model through random presets, each result judged against Keras on every kernel set."""

import tempfile
import traceback
import warnings
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qtquant.backends.interpreter import KERNEL_SETS
from qtquant.backends.litert import LiteRTRunner
from qtquant.errors import ConversionError, QtquantError, RunError
from qtquant.findings import Code
from qtquant.graph import Op
from qtquant.numerics.arrays import sqnr_between
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Role, Session

# `tvm` is left out: its one fixed range is meant to ruin inputs of any other.
# So is `dynamic-int4`, whose blocks are wider than most of these models' layers.
PRESETS = ("float", "float16", "int8", "int8-fast", "int4", "int16x8", "dynamic", "weight-only")
EIGHT_BIT = ("int8", "int8-fast", "int16x8", "dynamic", "weight-only")
LEAST_DB = {"float": 80, "float16": 30, "int4": 0} | dict.fromkeys(EIGHT_BIT, 10)
NAMING_CODES = (Code.FAR_FROM_SOURCE, Code.RUINED)


class Verdict(Enum):
    SOUND = "sound"
    REFUSED = "refused"
    # Graded bad, with the layer that the target cannot run.
    NOT_FOR_TARGET = "does not run, and said"
    # Under the floor, with a finding that names a layer.
    POOR = "poor, and said"
    SILENTLY_POOR = "poor, and not said"
    WRONG_IN_FLOAT = "wrong in float"
    CRASHED = "crashed"


FAULTS = (Verdict.SILENTLY_POOR, Verdict.WRONG_IN_FLOAT, Verdict.CRASHED)


class Outcome(NamedTuple):
    seed: int
    preset: str
    verdict: Verdict
    detail: str


def presets_for(seed, count):
    """Float always comes first, since it shows the faults that noise would hide."""
    return ["float", *np.random.default_rng(seed).permutation(PRESETS[1:])[: count - 1].tolist()]


def keras_outputs(case):
    outputs = case.model(case.unseen if len(case.unseen) > 1 else case.unseen[0], training=False)
    return [np.asarray(values) for values in (outputs if isinstance(outputs, list | tuple) else [outputs])]


def worst_db(expected, actual):
    """NaN if any output has one, which the built-in `min` would pass over in all but the first."""
    return np.min([sqnr_between(wanted, given[:, 0]) for wanted, given in zip(expected, actual, strict=True)])


def calibration_of(case):
    return {Role.CALIBRATION: {f"input_{index}": values for index, values in enumerate(case.calibration)}}


def judge_error(error):
    if isinstance(error, ConversionError | RunError):
        return Verdict.CRASHED, str(error)
    if isinstance(error, QtquantError):
        return Verdict.REFUSED, str(error)
    return Verdict.CRASHED, "".join(traceback.format_exception(error, limit=-3))


def judge_poor(run):
    is_named = any(finding.code in NAMING_CODES and finding.layers for finding in run.findings)
    return Verdict.POOR if is_named else Verdict.SILENTLY_POOR


def judge_seed(seed, presets, *, progress=SILENT):
    from tests.fuzz.models import random_case

    warnings.simplefilter("ignore")
    case = random_case(seed)
    expected, data = keras_outputs(case), calibration_of(case)
    outcomes, session = [], None
    with tempfile.TemporaryDirectory() as folder:
        case.model.save(path := Path(folder) / "model.keras")
        for preset in presets:
            progress.begin(preset)
            try:
                session = session or Session.open(path, data=data)
                run = Session(session.source, Recipe.preset(preset), data, caches=session.caches).convert()
                verdict, detail = _judge_run(run, preset, case, expected)
            except Exception as error:
                verdict, detail = judge_error(error)
            outcomes.append(Outcome(seed, preset, verdict, f"{detail} [{case.description}]"))
    return outcomes


def _judge_run(run, preset, case, expected):
    inputs = [values[:, None] for values in case.unseen]
    figures = {}
    has_elu = any(node.op is Op.ELU for _, node in run.file.model.nodes())
    # LiteRT has no reference kernel for ELU.
    for kernels in [kernels for kernels in KERNEL_SETS if not (has_elu and kernels == "reference")]:
        actual = LiteRTRunner(run.file, kernels=kernels).run(inputs)
        figures[kernels] = worst_db(expected, actual)
    worst = np.min(list(figures.values()))
    detail = ", ".join(f"{name} {db:.1f} dB" for name, db in figures.items())
    if preset == "float" and not worst >= LEAST_DB[preset]:
        return Verdict.WRONG_IN_FLOAT, detail
    if not worst >= LEAST_DB[preset]:
        return judge_poor(run), detail
    return Verdict.SOUND, detail
