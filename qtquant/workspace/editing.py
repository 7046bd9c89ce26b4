"""The recipes that the window's edits lead to."""

from collections.abc import Mapping, Sequence
from typing import Any

from qtquant.errors import RecipeError
from qtquant.findings import Remedy
from qtquant.graph import Model, Node
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.recipe.data import USUAL_HOLDOUT
from qtquant.recipe.layers import rule_names, with_own_rule
from qtquant.recipe.recipe import SITUATION


def with_situation_of(recipe: Recipe, other: Recipe) -> Recipe:
    """The recipe, for the other's samples, task and device."""
    tables = other.to_dict()
    return recipe.with_values({key: tables[key] for key in SITUATION})


def for_another_model(recipe: Recipe) -> Recipe:
    """Without the tuning, rules, preprocessing and task, which belong to one model."""
    return recipe.untuned().with_values({"layers": [], "data": {"holdout": USUAL_HOLDOUT}, "task": {}})


def with_device(recipe: Recipe, target: str | None, board: str | None) -> Recipe:
    """Without what was set for the device before. A board brings its target."""
    on_target = recipe.with_values({"device": {}, "target": target or Recipe().target})
    return on_target.with_values({"device.board": board}) if board else on_target


def with_advice(recipe: Recipe, run: Run | None, remedy: Remedy) -> Recipe:
    """The remedy applied to the run's conversion, for the recipe's samples, task and device.

    One that changes only the samples or the task applies to the recipe itself.
    """
    is_of_samples = not remedy.rules and all(key.startswith(("data.", "task.")) for key in remedy.values)
    if run is None or run.recipe is None or is_of_samples:
        return recipe.with_remedy(remedy)
    return with_situation_of(run.recipe, recipe).with_remedy(remedy)


def with_layer_effects(recipe: Recipe, source: Model, nodes: Sequence[Node], effects: Mapping[str, Any]) -> Recipe:
    """Of several nodes, those that a pass made up are passed over, since no rule can name them."""
    names = dict.fromkeys(filter(None, rule_names(nodes, source)))
    if nodes and not names:
        raise RecipeError(f"'{nodes[0].name}' was added by a pass; set the layers around it instead")
    rules = recipe.to_dict()["layers"]
    for name in names:
        rules = with_own_rule(rules, name, effects)
    return recipe.with_values({"layers": rules})
