"""One random model converted for Micro, and judged against Keras on Micro's own interpreter."""

import tempfile
import warnings
from pathlib import Path

from qtquant.backends.micro import MicroRunner
from qtquant.findings import Code
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Session
from tests.fuzz.conversions import (
    LEAST_DB,
    Outcome,
    Verdict,
    calibration_of,
    judge_error,
    judge_poor,
    keras_outputs,
    worst_db,
)


def judge_seed(seed, presets, *, progress=SILENT):
    from tests.fuzz.models import random_case

    warnings.simplefilter("ignore")
    case = random_case(seed)
    data = calibration_of(case)
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        case.model.save(path := Path(folder) / "model.keras")
        for preset in presets:
            progress.begin(preset)
            try:
                run = Session.open(path, Recipe.preset(preset).with_values({"target": "micro"}), data).convert()
                verdict, detail = _judge_run(run, preset, case)
            except Exception as error:
                verdict, detail = judge_error(error)
            outcomes.append(Outcome(seed, preset, verdict, f"{detail} [{case.description}]"))
    return outcomes


def _judge_run(run, preset, case):
    cause = run.verdict.cause
    if cause and cause.code is Code.CANNOT_RUN:
        return Verdict.NOT_FOR_TARGET if cause.layers else Verdict.CRASHED, run.verdict.text
    expected = keras_outputs(case)
    actual = MicroRunner(run.file).run([values[:, None] for values in case.unseen])
    worst = worst_db(expected, actual)
    return Verdict.SOUND if worst >= LEAST_DB[preset] else judge_poor(run), f"{worst:.1f} dB"
