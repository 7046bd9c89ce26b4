"""Ranking the current run's layers without being asked, where that is quick and nothing else is to be done."""

import math
from functools import partial
from weakref import WeakSet

from qtquant.gui.runner import Runner
from qtquant.measure.run import Run
from qtquant.search.sensitivity import ranking_seconds
from qtquant.workspace import jobs
from qtquant.workspace.document import Document

_MOST_SECONDS = 10


class IdleRanking:
    def __init__(self, document: Document, runner: Runner, chores: Runner) -> None:
        """It works in `chores`, and gives way to any job in `runner`."""
        self._document, self._runner, self._chores = document, runner, chores
        self._tried: WeakSet[Run] = WeakSet()
        runner.busy_changed.connect(self._follow_runner)

    def _follow_runner(self) -> None:
        run = self._document.current
        if self._runner.busy and self._chores.has_job(jobs.rank_layers):
            self._chores.abandon()
            self._tried.clear()
        elif not self._runner.busy and run and self._is_worth_it(run):
            self._tried.add(run)
            self._chores.submit(
                jobs.rank_layers,
                self._document.inputs(),
                run,
                done=partial(self._document.set_ranking, run),
                # Whoever asks for the ranking is told why it fails.
                failed=lambda error: None,
                key=jobs.rank_layers,
            )

    def _is_worth_it(self, run: Run) -> bool:
        # A run from a project has no steps, and is left as it was saved.
        if run in self._tried or not (run.steps and run.measurement.samples and self._document.data):
            return False
        is_ranked = any(layer.output_sqnr_db is not None for layer in run.layers)
        return not is_ranked and ranking_seconds(len(run.layers), run.original.latency_ms or math.inf) <= _MOST_SECONDS
