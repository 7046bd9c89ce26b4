"""One random model converted for Micro, and judged against Keras on Micro's own interpreter."""

import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

from qtquant.backends.micro import MicroRunner
from qtquant.errors import ConversionError, QtquantError, RunError
from qtquant.findings import Code
from qtquant.numerics.arrays import sqnr_between
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from tests.fuzz.conversions import LEAST_DB, NAMING_CODES, Outcome, Verdict


def judge_seed(seed, presets, *, progress=SILENT):
    from tests.fuzz.models import random_case

    warnings.simplefilter("ignore")
    case = random_case(seed)
    data = {Role.CALIBRATION: {f"input_{index}": values for index, values in enumerate(case.calibration)}}
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        case.model.save(path := Path(folder) / "model.keras")
        for preset in presets:
            progress.begin(preset)
            try:
                run = Session.open(path, Recipe.preset(preset).with_values({"target": "micro"}), data).convert()
                verdict, detail = _judge_run(run, preset, case)
            except (ConversionError, RunError) as error:
                verdict, detail = Verdict.CRASHED, str(error)
            except QtquantError as error:
                verdict, detail = Verdict.REFUSED, str(error)
            except Exception:
                verdict, detail = Verdict.CRASHED, traceback.format_exc(limit=-3)
            outcomes.append(Outcome(seed, preset, verdict, f"{detail} [{case.description}]"))
    return outcomes


def _judge_run(run, preset, case):
    cause = run.verdict.cause
    if cause and cause.code is Code.CANNOT_RUN:
        return Verdict.NOT_FOR_TARGET if cause.layers else Verdict.CRASHED, run.verdict.text
    expected = case.model(case.unseen if len(case.unseen) > 1 else case.unseen[0], training=False)
    expected = expected if isinstance(expected, list | tuple) else [expected]
    actual = MicroRunner(run.file).run([values[:, None] for values in case.unseen])
    worst = np.min([sqnr_between(np.asarray(one), other[:, 0]) for one, other in zip(expected, actual, strict=True)])
    if worst >= LEAST_DB[preset]:
        return Verdict.SOUND, f"{worst:.1f} dB"
    is_named = any(finding.code in NAMING_CODES and finding.layers for finding in run.findings)
    return Verdict.POOR if is_named else Verdict.SILENTLY_POOR, f"{worst:.1f} dB"
