"""Making a recipe fit by the changes that leave its outputs as they are: tiles, shorter names, and no plan."""

from collections.abc import Mapping

from qtquant.backends.arena import device_builds
from qtquant.numerics.pareto import pareto_front
from qtquant.passes.memory.settings import plans_memory
from qtquant.passes.memory.tiles.search import all_tilings, by_ram, tilings_within
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit
from qtquant.search.trials import Trial, Trials

# For an NPU, each takes a compilation.
_MOST_TILINGS_TRIED = 6


def retuned(recipe: Recipe, values: Mapping[str, bool | int | float | str]) -> Recipe:
    """The recipe with these keys changed, and a record of what they were."""
    before = {key: recipe.get(key) for key, value in values.items() if value != recipe.get(key)}
    return recipe.with_values({**values, "before_tuning": before | recipe.before_tuning})


def arranged(trial: Trial, flash: Limit | None, ram: Limit | None, trials: Trials) -> Trial:
    """The trial, brought within the RAM or as near to that as it gets. It may still take too much flash."""
    if trial.excess(flash):
        trial = with_short_names(trial, trials)
    if ram is None or not trial.excess(ram):
        return trial
    if not plans_memory(trial.recipe):
        return _with_tiles_by_trial(trial, ram, trials)
    trial = trials.run(retuned(trial.recipe, {"memory.plan": True}), "with a plan")
    if not trial.excess(ram):
        return trial
    tiled = _with_tiles(trial, ram, trials, fewest_nodes=False)
    if tiled.excess(flash) and not tiled.excess(ram):
        # Each tile's nodes take flash, which the weights would have to make up for.
        tiled = with_short_names(tiled, trials)
        if tiled.excess(flash):
            return _with_tiles(tiled, ram, trials, fewest_nodes=True)
    return tiled


def with_room_for(narrowest: Trial, widest: Trial, ram: Limit, trials: Trials) -> tuple[Trial, bool]:
    """The widest, in the tiles that leave most room to unpack the narrowest's weights, and whether that is enough."""
    tiled = _with_tiles(narrowest, ram, trials, fewest_nodes=True)
    memory = tiled.recipe.memory
    values: dict[str, int | str] = {"memory.tiles": memory.tiles, "memory.tiled_through": memory.tiled_through}
    return trials.run(retuned(widest.recipe, values), "with room to unpack"), not tiled.excess(ram)


def without_idle_plan(trial: Trial, flash: Limit | None, ram: Limit | None, trials: Trials) -> Trial:
    """The trial without its plan, if the plan's four bytes a tensor are all that keeps it from fitting."""
    plan_bytes = 4 * len(trial.conversion.model.main.tensors)
    if not (plans_memory(trial.recipe) and trial.recipe.memory.plan and 0 < trial.excess(flash) <= plan_bytes):
        return trial
    unplanned = trials.run(retuned(trial.recipe, {"memory.plan": False}), "without a plan")
    return trial if unplanned.excess(flash) or unplanned.excess(ram) else unplanned


def with_short_names(trial: Trial, trials: Trials) -> Trial:
    if trial.recipe.compress.strip_names:
        return trial
    return trials.run(retuned(trial.recipe, {"compress.strip_names": True}), "with short names")


def _with_tiles(trial: Trial, ram: Limit, trials: Trials, *, fewest_nodes: bool) -> Trial:
    model, progress = trial.conversion.untiled_model, trials.progress
    builds = device_builds(trial.recipe.profile)
    progress.begin("Look for tiles that fit")
    found = all_tilings(model, builds, progress)
    tiling = next(tilings_within(found, int(ram.value), builds, progress, fewest_nodes=fewest_nodes), None)
    tiling = tiling or min(found, key=by_ram, default=None)
    if tiling is None:
        return trial
    tiled = trials.run(retuned(trial.recipe, tiling.recipe_values), f"in {tiling.grid_text} tiles")
    return min(tiled, trial, key=lambda candidate: candidate.excess(ram))


def _with_tiles_by_trial(trial: Trial, ram: Limit, trials: Trials) -> Trial:
    """Only Vela knows what it needs. Micro's figures say which tilings are worth their extra work."""
    trials.progress.begin("Look for tiles that fit")
    found = all_tilings(trial.conversion.untiled_model, device_builds(trial.recipe.profile), trials.progress)
    worthwhile = [found[at] for at in pareto_front([(tiling.extra_work, -tiling.ram) for tiling in found])]
    best = trial
    for tiling in worthwhile[-_MOST_TILINGS_TRIED:]:
        tiled = trials.run(retuned(trial.recipe, tiling.recipe_values), f"in {tiling.grid_text} tiles")
        best = min(best, tiled, key=lambda candidate: candidate.excess(ram))
        if not best.excess(ram):
            break
    return best
