"""Jobs in a worker, so that a crash in native code or an endless loop is one verdict and not the end."""

import threading

from qtquant.errors import QtquantError
from qtquant.progress import Stopped
from tests.fuzz.conversions import Outcome, Verdict, judge_seed

_SECONDS = 240


def run_capped(worker, job, *arguments):
    timer = threading.Timer(_SECONDS, worker.stop)
    timer.start()
    try:
        return worker.run(job, *arguments)
    except Stopped:
        raise QtquantError(f"it took more than {_SECONDS} seconds") from None
    finally:
        timer.cancel()


def outcomes_of(worker, seed, presets, judge=judge_seed):
    try:
        return run_capped(worker, judge, seed, presets)
    except QtquantError as error:
        return [Outcome(seed, preset, Verdict.CRASHED, f"{error}\n{error.details[-600:]}") for preset in presets]
