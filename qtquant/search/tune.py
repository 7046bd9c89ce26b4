"""Searching for the best result within limits on flash, RAM and accuracy.

What costs no accuracy comes first. After that, the recipes form a ladder from the most accurate to the smallest, and
each rung narrows one more layer. Real conversions find the rung to stop at.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qtquant.data.samples import choice
from qtquant.errors import RecipeError
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.graph import Node, Tensor
from qtquant.importers import Source
from qtquant.measure.exam import Exam
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.memory.settings import plans_memory
from qtquant.progress import SILENT, Progress, Stopped
from qtquant.recipe import Recipe
from qtquant.recipe.targets import BackendId
from qtquant.search.arranging import arranged, retuned, without_idle_plan
from qtquant.search.ladder import Rung, build_ladder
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
    for limit in limits:
        if limit.measure is Measure.DROP and limit.value > widest.task.tolerance == Recipe().task.tolerance:
            # The verdict is to allow what was asked for.
            widest = retuned(widest, {"task.tolerance": float(limit.value)})
    search = _Search(Trials(source, samples, exam, progress, cache or StepCache()), _with_device(limits, recipe))
    wants_smallest = bool(limits) and not any(limit.measure.is_size for limit in limits)
    try:
        best = search.most_accurate(widest)
        return Tuned((search.smallest(best) if wants_smallest else best).conversion)
    except Stopped:
        kept = search.best_so_far
        if kept is None:
            raise
        progress.carry_on()
        return Tuned(kept.conversion, (_stopped(kept.broken(search.limits)),))


def check_tunable(recipe: Recipe, limits: Limits) -> None:
    """Before the work, so that none is wasted."""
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
        if limit.measure is Measure.RAM and recipe.profile.backend is BackendId.LITERT:
            raise RecipeError(
                f"target: a budget of RAM needs micro or an Ethos-U, since {recipe.profile.title} lays out its own",
                subject=Subject.setting("target"),
                remedies=(Remedy("Convert it for Micro", {"target": "micro"}),),
            )


def _with_device(limits: Limits, recipe: Recipe) -> Limits:
    """The device's budgets stand in for the limits on size that are left out."""
    budgets = recipe.device.budgets()
    sizes = {Measure.FLASH: budgets.flash, Measure.RAM: budgets.ram} if budgets else {}
    given = {limit.measure for limit in limits}
    return *limits, *(Limit(one, size) for one, size in sizes.items() if size is not None and one not in given)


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
        # The ladder from the present activations, and the trial at its top.
        self._ladder: list[Rung] | None = None
        self._top: Trial

    @property
    def best_so_far(self) -> Trial | None:
        """Until one keeps to the limits, each trial comes nearer than the last."""
        return self._sound or self._trials.latest

    def most_accurate(self, recipe: Recipe) -> Trial:
        trial = self._fitted(recipe, "8-bit weights")
        misses = [trial]
        for purpose, other in self._other_activations(trial, recipe):
            if not trial.broken(self.limits):
                break
            trial = self._fitted(other, purpose)
            misses.append(trial)
        if trial.broken(self.limits):
            raise impossible(min(misses, key=self._distance), self.limits)
        self._sound = trial
        return trial

    def smallest(self, best: Trial) -> Trial:
        """A bisection: `low` rungs keep to the limits, and `high` do not. Each rung only makes it fit better."""
        if best.recipe.quantize.activation_bits > best.recipe.untuned().quantize.activation_bits:
            # It took wider activations to be accurate enough, so there is no accuracy to spare.
            return best
        ladder = self._rungs()
        low, high = 0, len(ladder) + 1
        while high - low > 1:
            middle = (low + high) // 2
            trial = self._at(ladder[:middle])
            if trial.excess(self._flash):
                low = middle
            elif trial.broken(self.limits):
                high = middle
            else:
                low, best, self._sound = middle, trial, trial
        return best

    def _distance(self, trial: Trial) -> tuple[float, ...]:
        """Sizes count first, by their share of the budget."""
        too_large = sum(trial.excess(limit) / max(limit.value, 1) for limit in self._sizes)
        return (too_large,) if too_large else (0, *map(trial.excess, self.limits))

    def _other_activations(self, trial: Trial, start: Recipe) -> Iterator[tuple[str, Recipe]]:
        """Narrower ones where it lacks RAM, and wider ones where it fits and lacks accuracy."""
        settings = start.quantize
        if settings.mode != "integer":
            return
        if trial.excess(self._ram):
            if settings.activation_bits == 16 and settings.io_type != "int16":
                start = retuned(start, {"quantize.activation_bits": 8})
                yield "8-bit activations", start
            if any(finding.code is Code.MENDED for finding in trial.conversion.findings):
                yield "nothing mended", retuned(start, {"quantize.mend": False})
        elif not trial.excess(self._flash) and settings.activation_bits == 8:
            yield "16-bit activations", retuned(start, {"quantize.activation_bits": 16})

    def _fitted(self, recipe: Recipe, purpose: str) -> Trial:
        """The most accurate trial with these activations that keeps to the sizes, or else the nearest."""
        self._ladder = None
        self._top = arranged(self._trials.run(recipe, purpose), self._flash, self._ram, self._trials)
        if self._top.excess(self._ram):
            # Fewer bits only add to the RAM.
            return self._top
        trial = without_idle_plan(self._top, self._flash, self._ram, self._trials)
        return self._first_that_fits(self._rungs()) if trial.excess(self._flash) else trial

    def _rungs(self) -> list[Rung]:
        if self._ladder is None:
            trials, top = self._trials, self._top
            model, job = trials.source.model, trials.exam.job
            can_unpack = partial(_has_room_to_unpack, top, self._ram)
            self._ladder = build_ladder(
                model, top.conversion, trials.samples, job, trials.progress, can_unpack=can_unpack
            )
        return self._ladder

    def _at(self, rungs: Sequence[Rung]) -> Trial:
        recipe, effects = self._top.recipe, {rung.layer: rung.effects for rung in rungs}
        rules = [{"match": layer, **values, "tuned": True} for layer, values in effects.items()]
        narrowed = recipe.with_values({"layers": [*recipe.to_dict()["layers"], *rules]})
        return self._trials.run(narrowed, f"{len(rules)} narrowed")

    def _first_that_fits(self, ladder: list[Rung]) -> Trial:
        """Sizes add up, so each trial tells how many more rungs are needed."""
        assert self._flash is not None
        saved = np.cumsum([0, *(rung.saved_bytes for rung in ladder)])
        trial, count = self._top, 0
        while (excess := trial.excess(self._flash)) and count < len(ladder):
            count = min(int(np.searchsorted(saved, saved[count] + excess)), len(ladder))
            trial = self._at(ladder[:count])
        if trial.broken(self._sizes):
            return trial
        if not trial.broken(self.limits):
            self._sound = trial
        needed = _without_overshoot(ladder[:count], self._flash.value - trial.footprint.flash)
        wider = self._at(needed) if len(needed) < count else trial
        return trial if wider.broken(self._sizes) else wider


def _has_room_to_unpack(top: Trial, ram: Limit | None, layer: Node, weights: Tensor) -> bool:
    if ram is None or not plans_memory(top.recipe):
        return True
    in_use, nodes = top.footprint.in_use, top.conversion.model.main.nodes
    # A tiled layer is many nodes.
    at_layer = max((in_use[node.name] for node in nodes if layer.name in (node.name, *node.origins)), default=0)
    lasting = top.footprint.ram - max(in_use.values())
    return at_layer + weights.size + lasting <= ram.value


def _without_overshoot(rungs: Sequence[Rung], spare_bytes: float) -> list[Rung]:
    """The last rung may have saved far more than was lacking. That room takes back others, the dearest first."""
    kept: list[Rung] = []
    for rung in reversed(rungs):
        if rung.saved_bytes <= spare_bytes and all(later.layer != rung.layer for later in kept):
            spare_bytes -= rung.saved_bytes
        else:
            kept.append(rung)
    return kept[::-1]
