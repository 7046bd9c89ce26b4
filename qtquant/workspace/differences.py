"""What differs between two recipes, and between the runs that they made."""

from typing import Any, NamedTuple

from qtquant.measure.figures import DEVICE_TIME, RAM, SCORES, SIZE
from qtquant.measure.output_figures import figures_by_output
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.recipe.layers import LayerRule, rules_for
from qtquant.wording import counted, size_text
from qtquant.workspace.titles import SIZE_KEYS, key_title, setting_text


class Difference(NamedTuple):
    subject: str
    left: str
    right: str
    # A figure, and no setting.
    is_effect: bool = False


def differing_keys(recipe: Recipe, other: Recipe) -> list[str]:
    """The holdout is left out, since a run records none where a second set of samples left it unused."""
    return [key for key in recipe.differences(other) if key != "data.holdout"]


def setting_differences(left: Recipe, right: Recipe) -> list[Difference]:
    """By key, and then by the layers that rules name."""
    before, after = left.differences(right), right.differences(left)
    keys = [key for key in after if key not in ("layers", "before_tuning")]
    found = [_of_key(key, before[key], after[key]) for key in keys]
    before, after = _effects_by_subject(left), _effects_by_subject(right)
    for subject in {**before, **after}:
        if before.get(subject) != after.get(subject):
            found.append(Difference(subject, before.get(subject, "–"), after.get(subject, "–")))
    if not found and left.layers != right.layers:
        found.append(Difference("Order of the layer rules", "", "another"))
    return found


def _of_key(key: str, *values: Any) -> Difference:
    if key in SIZE_KEYS:
        left, right = ("–" if size is None else size_text(size) for size in values)
        return Difference(f"{key_title(key)} limit", left, right)
    left, right = map(setting_text, values)
    return Difference(key_title(key), left, right)


def _effects_by_subject(recipe: Recipe) -> dict[str, Any]:
    """A layer may have two rules, such as Tune's and the user's."""
    merged: dict[str, dict[str, Any]] = {}
    for rule in recipe.layers:
        merged.setdefault(rule.subject, {}).update(rule.effects)
    return {subject: LayerRule.model_construct(**effects).effects_text for subject, effects in merged.items()}


def figure_differences(left: Run, right: Run) -> list[Difference]:
    """Led by what would explain them though no recipe has it: another model, or other calibration samples."""
    found = _input_differences(left, right)
    for figure in figures_by_output((*SCORES, SIZE, RAM, DEVICE_TIME), [left.measurement, right.measurement]):
        before, after = figure.text(left.measurement), figure.text(right.measurement)
        if before != after:
            found.append(Difference(figure.title, before, after, is_effect=True))
    return found


def _input_differences(left: Run, right: Run) -> list[Difference]:
    found = []
    if left.is_of_earlier_model != right.is_of_earlier_model:
        left_model, right_model = ("earlier" if run.is_of_earlier_model else "present" for run in (left, right))
        found.append(Difference("Model", left_model, right_model))
    if left.recipe is None or right.recipe is None:
        return found

    before, after = left.calibration_checksums, right.calibration_checksums
    # Other preprocessing gives the same samples other checksums.
    if before and after and left.recipe.data == right.recipe.data and set(before) != set(after):
        found.append(Difference("Calibration samples", f"{len(before):,}", counted(len(after), "other")))
    # A run does not say which earlier model it is of, but the same model would have given the same file.
    is_made_alike = left.recipe == right.recipe and before == after
    are_both_earlier = left.is_of_earlier_model and right.is_of_earlier_model
    if are_both_earlier and is_made_alike and left.file.content != right.file.content:
        found.append(Difference("Model", "earlier", "another"))
    return found


def rules_changed_since(run: Run, recipe: Recipe) -> dict[str, LayerRule]:
    """By layer, the recipe's rule for each that the run converted under another."""
    if run.recipe is None or run.recipe.layers == recipe.layers:
        return {}
    nodes = run.model.main.nodes
    rules = zip(nodes, rules_for(recipe.layers, nodes), rules_for(run.recipe.layers, nodes), strict=True)
    return {node.name: now for node, now, then in rules if now.effects != then.effects}
