"""Real conversions, set against a search's limits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.backends.base import Footprint
from qtquant.backends.choice import backend_for
from qtquant.data import Samples
from qtquant.errors import DataError
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.measure.scores import Scores
from qtquant.measure.task_score import TaskScore
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import Training, product_of
from qtquant.progress import Progress, Stopped
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Limits, Measure

_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Trial:
    """Each figure is taken when it is first asked for."""

    conversion: Conversion
    exam: Exam
    progress: Progress

    @property
    def recipe(self) -> Recipe:
        return self.conversion.recipe

    @cached_property
    def footprint(self) -> Footprint:
        return backend_for(self.recipe.profile).footprint(self.conversion.file, self.progress)

    def figure(self, measure: Measure) -> float:
        """The last recipe to pass is likely one that passed by luck, so accuracy counts less a standard error."""
        match measure:
            case Measure.FLASH:
                return self.footprint.flash
            case Measure.RAM:
                return self.footprint.ram
            case Measure.SQNR:
                return self._cautious_sqnr
            case Measure.DROP:
                return _cautious_drop(self._scores.tasks)

    def excess(self, limit: Limit | None) -> float:
        return limit.excess(self.figure(limit.measure)) if limit else 0

    def broken(self, limits: Iterable[Limit]) -> Limits:
        return tuple(limit for limit in limits if self.excess(limit))

    @cached_property
    def _scores(self) -> Scores:
        return self.exam.score_file(self.conversion.file)

    @cached_property
    def _cautious_sqnr(self) -> float:
        exam, count = self.exam, len(self.exam.samples)
        if count < 4 * _FOLDS:
            return self._scores.sqnr_db
        folds = [exam.on(exam.samples.take(range(at, count, _FOLDS))) for at in range(_FOLDS)]
        spread = np.std([fold.score_file(self.conversion.file).sqnr_db for fold in folds], ddof=1)
        return self._scores.sqnr_db - float(spread / np.sqrt(_FOLDS))


def _cautious_drop(scores: Sequence[TaskScore]) -> float:
    """The points that the worst task loses. Without labels, each changed answer counts as lost."""
    drops = [score.loss + score.interval.spread for score in scores if score.loss is not None]
    if drops:
        return max(drops)
    if scores and scores[0].original is None and not scores[0].labelled:
        raise DataError("a signal has no points to lose without its clean targets as labels; set a least SQNR instead")
    raise DataError("the calibration samples hold nothing to score, so they cannot keep to a budget in points")


class Trials:
    """`samples` calibrate, and the exam judges."""

    def __init__(self, source: Source, samples: Samples, exam: Exam, progress: Progress, cache: StepCache) -> None:
        self.source, self.samples, self.exam, self.progress = source, samples, exam, progress
        self._cache, self._count = cache, 0
        self.latest: Trial | None = None

    def run(self, recipe: Recipe, purpose: str) -> Trial:
        if self.latest and self.latest.recipe == recipe:
            return self.latest
        self._count += 1
        self.progress.begin(f"Trial {self._count}: {purpose}")
        progress = _AsOneTask(self.progress, sum(pass_.enabled(recipe) for pass_ in PASSES))
        conversion = run_pipeline(self.source, recipe, self.samples, progress=progress, cache=self._cache)
        self.latest = Trial(conversion, self.exam, progress)
        if (training := product_of(conversion.steps, Training)) and training.stopped_early:
            # Training has caught the stop, which was meant for the whole search.
            raise Stopped
        return self.latest


class _AsOneTask(Progress):
    """Shows a whole conversion as one task."""

    def __init__(self, outer: Progress, passes: int) -> None:
        self._outer, self._passes, self._begun = outer, passes, 0

    def begin(self, task: str) -> None:
        self._begun += 1

    def advance(self, done: int, total: int) -> None:
        passes_done = min(self._begun - 1 + done / max(total, 1), self._passes)
        self._outer.advance(int(100 * passes_done), 100 * self._passes)

    def check(self) -> None:
        self._outer.check()

    def carry_on(self) -> None:
        self._outer.carry_on()
