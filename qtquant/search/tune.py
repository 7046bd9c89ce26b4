"""Searching the layers' widths for the best result within a budget.

The recipes form a ladder from the most accurate to the smallest, and each rung narrows one more layer.
Real conversions then find the last rung that is in budget.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qtquant.data.samples import choice
from qtquant.errors import DataError, RecipeError
from qtquant.findings import Code, Subject
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.measure.task_score import TaskScore
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import WeightSizes, product_of
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.search.budget import Budget, Limit
from qtquant.search.ladder import Rung, build_ladder

_FEWEST_TO_SPLIT = 32
_FOLDS = 4


class _Trial(NamedTuple):
    conversion: Conversion
    # In the budget's unit.
    figure: float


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


def tune(
    source: Source,
    recipe: Recipe,
    exam: Exam,
    budget: Budget,
    progress: Progress = SILENT,
    cache: StepCache | None = None,
) -> Conversion:
    """The exam is on the calibration samples, which alone steer it. The result's recipe gives the same bytes again.

    What an earlier search did to the recipe is undone first, so the result does not depend on it.
    """
    if not recipe.quantize.has_integer_weights or recipe.quantize.do_simulation:
        raise RecipeError(
            "quantize.mode: tuning chooses weight widths, so it needs integer weights and no simulation",
            subject=Subject.setting("quantize.mode"),
        )
    if not np.isfinite(budget.value):
        raise RecipeError(f"the budget must be a number, not {budget.value}")
    widest = recipe.untuned().with_values({"quantize.weight_bits": 8})
    return _Search(source, widest, exam, budget, progress, cache or StepCache()).best()


def flash_bytes(conversion: Conversion) -> int:
    """The file's size, with the weights at their encoded size where the target stores them so."""
    sizes, file = product_of(conversion.steps, WeightSizes), conversion.file
    if sizes is None or sizes.encoded is None:
        return file.size
    graph, encoded = file.model.main, sizes.encoded.layers
    stored = sum(graph.tensors[node.inputs[1]].nbytes for node in graph.nodes if node.name in encoded)
    return file.size - stored + sum(encoded.values())


def _retuned(recipe: Recipe, values: Mapping[str, bool | int]) -> Recipe:
    """The recipe with these keys changed, and a record of what they were."""
    before = {key: recipe.get(key) for key, value in values.items() if value != recipe.get(key)}
    return recipe.with_values({**values, "before_tuning": before | recipe.before_tuning})


def _cautious_drop(scores: Sequence[TaskScore]) -> float:
    """The points that the worst task loses. Without labels, each changed answer counts as lost."""
    drops = [score.loss + score.interval.spread for score in scores if score.loss is not None]
    if drops:
        return max(drops)
    if scores and scores[0].original is None and not scores[0].labelled:
        raise DataError("a signal has no points to lose without its clean targets as labels; set a least SQNR instead")
    raise DataError("the calibration samples hold nothing to score, so they cannot keep to a budget in points")


class _Search:
    def __init__(
        self, source: Source, recipe: Recipe, exam: Exam, budget: Budget, progress: Progress, cache: StepCache
    ) -> None:
        samples = exam.samples
        self._source, self._recipe, self._samples = source, recipe, samples
        self._budget, self._progress, self._cache = budget, progress, cache
        self._by_size = budget.limit is Limit.MAX_BYTES
        self._trials = 0
        self._judging = exam
        if not self._by_size and len(samples) >= _FEWEST_TO_SPLIT:
            # The samples that the weights are fitted to flatter them, so the others judge.
            fitted = min(recipe.quantize.solver_samples, len(samples) // 2)
            self._recipe = _retuned(recipe, {"quantize.solver_samples": fitted})
            self._judging = exam.on(samples.take(np.setdiff1d(np.arange(len(samples)), choice(len(samples), fitted))))

    def best(self) -> Conversion:
        widest = self._try(self._recipe)
        holds = self._budget.holds(widest.figure)
        if self._by_size and holds:
            return widest.conversion
        if not self._by_size and not holds:
            return self._with_wider_activations(widest)
        self._progress.begin("Rank the layers")
        ladder = build_ladder(self._source.model, widest.conversion, self._samples, self._judging.job, self._progress)
        return self._first_that_fits(ladder) if self._by_size else self._last_that_holds(ladder, widest.conversion)

    def _try(self, recipe: Recipe) -> _Trial:
        self._trials += 1
        self._progress.begin(f"Trial {self._trials}")
        progress = _AsOneTask(self._progress, sum(pass_.enabled(recipe) for pass_ in PASSES))
        conversion = run_pipeline(self._source, recipe, self._samples, progress=progress, cache=self._cache)
        return _Trial(conversion, flash_bytes(conversion) if self._by_size else self._cautious_accuracy(conversion))

    def _cautious_accuracy(self, conversion: Conversion) -> float:
        """The last recipe to pass is likely one that passed by luck, so each must pass by a standard error."""
        exam = self._judging
        scores = exam.score_file(conversion.file)
        if self._budget.limit is Limit.MAX_DROP:
            return _cautious_drop(scores.tasks)
        count = len(exam.samples)
        if count < 4 * _FOLDS:
            return scores.sqnr_db
        folds = [exam.on(exam.samples.take(range(at, count, _FOLDS))) for at in range(_FOLDS)]
        spread = np.std([fold.score_file(conversion.file).sqnr_db for fold in folds], ddof=1)
        return scores.sqnr_db - float(spread / np.sqrt(_FOLDS))

    def _impossible(self, nearest: float) -> RecipeError:
        budget = self._budget
        return RecipeError(
            f"the budget of {budget.text(budget.value)} cannot be met; the nearest is {budget.text(nearest)}",
            code=Code.BUDGET_NOT_MET,
        )

    def _with_wider_activations(self, widest: _Trial) -> Conversion:
        figures, settings = [widest.figure], self._recipe.quantize
        if settings.mode == "integer" and settings.activation_bits == 8:
            wider = self._try(_retuned(self._recipe, {"quantize.activation_bits": 16}))
            if self._budget.holds(wider.figure):
                return wider.conversion
            figures.append(wider.figure)
        raise self._impossible(max(figures, key=self._budget.margin))

    def _recipe_at(self, rungs: Sequence[Rung]) -> Recipe:
        widths = {rung.layer: rung.bits for rung in rungs}
        rules = [{"match": layer, "weight_bits": bits, "tuned": True} for layer, bits in widths.items()]
        recipe = self._recipe.with_values({"layers": [*self._recipe.to_dict()["layers"], *rules]})
        # Shorter names cost no accuracy, so a budget in bytes takes them first.
        return _retuned(recipe, {"compress.strip_names": True}) if self._by_size else recipe

    def _first_that_fits(self, ladder: list[Rung]) -> Conversion:
        """Sizes add up, so each trial tells how many more rungs are needed."""
        saved = np.cumsum([0, *(rung.saved_bytes for rung in ladder)])
        count = 0
        while True:
            conversion, size = self._try(self._recipe_at(ladder[:count]))
            if self._budget.holds(size):
                return conversion
            if count == len(ladder):
                raise self._impossible(size)
            count = min(int(np.searchsorted(saved, saved[count] + size - self._budget.value)), len(ladder))

    def _last_that_holds(self, ladder: list[Rung], best: Conversion) -> Conversion:
        """A bisection: `low` rungs hold, and `high` do not."""
        low, high = 0, len(ladder) + 1
        while high - low > 1:
            middle = (low + high) // 2
            conversion, figure = self._try(self._recipe_at(ladder[:middle]))
            if self._budget.holds(figure):
                low, best = middle, conversion
            else:
                high = middle
        return best
