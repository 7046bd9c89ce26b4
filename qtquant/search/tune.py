"""Searching for the best result within limits on flash, RAM and accuracy.

What costs no accuracy comes first. After that, the recipes form a ladder from the most accurate to the smallest, and
each rung narrows one more layer. Real conversions find the rung to stop at.
"""

import math
from dataclasses import dataclass

import numpy as np

from qtquant.data.samples import choice
from qtquant.errors import RecipeError
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.memory.settings import plans_memory
from qtquant.progress import SILENT, Progress, Stopped
from qtquant.recipe import Recipe
from qtquant.search.arranging import arranged, retuned, with_room_for, with_short_names, without_idle_plan
from qtquant.search.descent import Descent
from qtquant.search.limits import Limit, Limits, Measure, limits_text
from qtquant.search.obstacles import impossible
from qtquant.search.trials import Trial, Trials

_FEWEST_TO_SPLIT = 32


@dataclass(frozen=True)
class Tuned:
    conversion: Conversion
    # Of the search itself.
    findings: tuple[Finding, ...] = ()


def tune(
    source: Source,
    recipe: Recipe,
    exam: Exam,
    limits: Limits,
    progress: Progress = SILENT,
    cache: StepCache | None = None,
) -> Tuned:
    """The smallest result under limits on accuracy alone, and otherwise the most accurate. It fits the device too.

    The exam is on the calibration samples, which alone steer it. The result's recipe gives the same bytes again.
    What an earlier search did to the recipe is undone first, so the result does not depend on it.
    """
    widest, samples = recipe.untuned().with_values({"quantize.weight_bits": 8}), exam.samples
    if len(samples) >= _FEWEST_TO_SPLIT and not all(limit.measure.is_size for limit in limits):
        # The samples that the weights are fitted to flatter them, so the others judge.
        fitted = min(widest.quantize.solver_samples, len(samples) // 2)
        widest = retuned(widest, {"quantize.solver_samples": fitted})
        exam = exam.on(samples.take(np.setdiff1d(np.arange(len(samples)), choice(len(samples), fitted))))
    has_default_tolerance = widest.task.tolerance == Recipe().task.tolerance
    for limit in limits:
        if limit.measure is Measure.DROP and has_default_tolerance and limit.value > widest.task.tolerance:
            # The verdict is to allow what was asked for.
            widest = retuned(widest, {"task.tolerance": float(limit.value)})
    search = _Search(Trials(source, samples, exam, progress, cache or StepCache()), _with_device(limits, recipe))
    wants_smallest = bool(limits) and not any(limit.measure.is_size for limit in limits)
    try:
        best, descent = search.most_accurate(widest)
        return Tuned((search.smallest(best, descent) if wants_smallest else best).conversion)
    except Stopped:
        kept = search.best_so_far
        if kept is None:
            raise
        progress.carry_on()
        return Tuned(kept.conversion, (_stopped(kept.broken(search.limits)),))


def check_tunable(recipe: Recipe, limits: Limits) -> None:
    """Raises for a recipe or limits that cannot be tuned, before any work is wasted."""
    if not recipe.quantize.has_integer_weights or recipe.quantize.do_simulation:
        raise RecipeError(
            "quantize.mode: tuning chooses weight widths, so it needs integer weights and no simulation",
            subject=Subject.setting("quantize.mode"),
        )
    if not limits and not recipe.device.has_budgets:
        raise RecipeError("give one of --max-bytes, --max-ram, --min-sqnr and --max-drop, or set device.board")
    for limit in limits:
        if not math.isfinite(limit.value):
            raise RecipeError(f"the budget must be a number, not {limit.value}")
        if limit.measure is Measure.RAM and not recipe.profile.is_micro:
            raise RecipeError(
                f"target: a budget of RAM needs micro or an Ethos-U, since {recipe.profile.title} lays out its own",
                subject=Subject.setting("target"),
                remedies=(Remedy("Convert it for Micro", {"target": "micro"}),),
            )


def _with_device(limits: Limits, recipe: Recipe) -> Limits:
    """Of a limit and the device's budget for the same, the lesser holds."""
    values = {limit.measure: limit.value for limit in limits}
    if budgets := recipe.device.budgets():
        for measure, size in ((Measure.FLASH, budgets.flash), (Measure.RAM, budgets.ram)):
            if size is not None:
                values[measure] = min(size, values.get(measure, size))
    return tuple(Limit(measure, value) for measure, value in values.items())


def _stopped(broken: Limits) -> Finding:
    if broken:
        return Finding(Code.SEARCH_STOPPED, f"tuning was stopped before it had met the budget of {limits_text(broken)}")
    text = "Tuning was stopped, and this is its best result so far."
    return Finding(Code.SEARCH_STOPPED, text, severity=Severity.NOTE)


class _Search:
    def __init__(self, trials: Trials, limits: Limits) -> None:
        self._trials, self.limits = trials, limits
        by_measure = {limit.measure: limit for limit in limits}
        self._flash, self._ram = by_measure.get(Measure.FLASH), by_measure.get(Measure.RAM)
        self._sizes = tuple(limit for limit in limits if limit.measure.is_size)
        # The latest that kept to all limits.
        self._sound: Trial | None = None

    @property
    def best_so_far(self) -> Trial | None:
        """Until one keeps to the limits, each trial comes nearer than the last."""
        return self._sound or self._trials.latest

    def most_accurate(self, recipe: Recipe) -> tuple[Trial, Descent]:
        """The most accurate trial that keeps to all limits, and the descent that it is on. Raises if none does."""
        misses: list[Trial] = []
        attempt: tuple[str, Recipe] | None = "8-bit weights", recipe
        while attempt:
            purpose, recipe = attempt
            trial, descent = self._fitted(recipe, purpose)
            if not trial.broken(self.limits):
                self._sound = trial
                return trial, descent
            misses.append(trial)
            attempt = self._other_activations(trial, recipe)
        raise impossible(min(misses, key=self._distance), self.limits)

    def smallest(self, best: Trial, descent: Descent) -> Trial:
        """A bisection: `low` rungs keep to the limits, and `high` do not. Each rung only makes it fit better."""
        # If it took wider activations to be accurate enough, there is no accuracy to spare.
        is_widened = best.recipe.quantize.activation_bits > best.recipe.untuned().quantize.activation_bits
        ladder = [] if is_widened else descent.rungs
        low, high = 0, len(ladder) + 1
        while high - low > 1:
            middle = (low + high) // 2
            trial = descent.at(ladder[:middle])
            if trial.excess(self._flash):
                low = middle
            elif trial.broken(self.limits):
                high = middle
            else:
                low, best, self._sound = middle, trial, trial
        return with_short_names(best, self._trials)

    def _distance(self, trial: Trial) -> tuple[float, ...]:
        """Sizes count first, by their share of the budget."""
        too_large = sum(trial.excess(limit) / max(limit.value, 1) for limit in self._sizes)
        return (too_large,) if too_large else (0, *map(trial.excess, self.limits))

    def _other_activations(self, miss: Trial, recipe: Recipe) -> tuple[str, Recipe] | None:
        """Narrower ones where it is too large, and wider ones where it fits and lacks accuracy. Never back again."""
        settings, is_changed = recipe.quantize, "quantize.activation_bits" in recipe.before_tuning
        if settings.mode != "integer":
            return None
        if not miss.broken(self._sizes):
            may_widen = settings.activation_bits == 8 and 16 in recipe.profile.activation_bits and not is_changed
            return ("16-bit activations", retuned(recipe, {"quantize.activation_bits": 16})) if may_widen else None
        if settings.activation_bits == 16:
            may_narrow = settings.io_type != "int16" and not is_changed
            return ("8-bit activations", retuned(recipe, {"quantize.activation_bits": 8})) if may_narrow else None
        if any(finding.code is Code.MENDED for finding in miss.conversion.findings):
            return "nothing mended", retuned(recipe, {"quantize.mend": False})
        return None

    def _fitted(self, recipe: Recipe, purpose: str) -> tuple[Trial, Descent]:
        """The most accurate trial with these activations that keeps to the sizes, or else the nearest."""
        trials, flash, ram = self._trials, self._flash, self._ram
        top = arranged(trials.run(recipe, purpose), flash, ram, trials)
        descent = Descent(trials, top, ram)
        if top.excess(ram):
            # Fewer bits only add to the RAM.
            return top, descent
        trial = without_idle_plan(top, flash, ram, trials)
        if flash is None or not trial.excess(flash):
            return trial, descent
        trial = descent.first_within(flash)
        if ram is None or not trial.broken(self._sizes) or not plans_memory(recipe):
            return trial, descent
        # Tiles that the 8-bit weights do not need may make room to unpack narrower ones.
        unlimited = Descent(trials, top, ram=None)
        narrowest = unlimited.at(unlimited.rungs)
        if narrowest.excess(flash):
            return trial, descent
        roomy, has_room_for_all = with_room_for(narrowest, top, ram, trials)
        tiled = Descent(trials, roomy, None if has_room_for_all else ram)
        return min((trial, descent), (tiled.first_within(flash), tiled), key=lambda pair: self._distance(pair[0]))
