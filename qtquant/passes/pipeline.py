"""Running the passes in order."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from qtquant.data import Samples, random_samples
from qtquant.errors import ConversionError
from qtquant.graph import Model
from qtquant.graph.verifier import structural_problems
from qtquant.passes.base import Context, Pass, Step
from qtquant.passes.conversion import Conversion
from qtquant.passes.order import PASSES
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import check_names

_KEPT_STEPS = 200


class StepCache:
    """Earlier steps of each open model, so that a changed setting reruns only the passes that it affects."""

    def __init__(self) -> None:
        self._steps: WeakKeyDictionary[Model, dict[str, Step]] = WeakKeyDictionary()

    def find(self, source: Model, key: str) -> Step | None:
        return self._steps.get(source, {}).get(key)

    def keep(self, source: Model, step: Step) -> None:
        steps = self._steps.setdefault(source, {})
        steps.pop(step.key, None)
        steps[step.key] = step
        if len(steps) > _KEPT_STEPS:
            del steps[next(iter(steps))]


def run_pipeline(
    source: Model,
    recipe: Recipe,
    samples: Samples | None = None,
    *,
    progress: Progress = SILENT,
    on_step: Callable[[Step], None] = lambda step: None,
    cache: StepCache | None = None,
    passes: Sequence[Pass] = PASSES,
) -> Conversion:
    cache = cache or StepCache()
    check_names(recipe.layers, [node for _, node in source.nodes()])
    if samples is None and recipe.data.random:
        samples = random_samples(source, recipe.data, recipe.data.random)
    model, key, steps = source, "", list[Step]()
    for pass_ in (pass_ for pass_ in passes if pass_.enabled(recipe)):
        progress.begin(pass_.name)
        progress.advance(0, 1)
        key = _key(key, pass_, recipe, samples)
        if earlier := cache.find(source, key):
            step = replace(earlier, reused=True)
        else:
            step = _run(pass_, model, Context(recipe, samples, progress, tuple(steps)), key)
        cache.keep(source, step)
        on_step(step)
        steps.append(step)
        model, key = step.model, step.key
    return Conversion(source, recipe, tuple(steps), random_data=bool(samples and samples.random))


def _run(pass_: Pass, model: Model, context: Context, key: str) -> Step:
    start = time.perf_counter()
    result = pass_.run(model, context)
    if result is not model and (problems := structural_problems(result)):
        raise ConversionError(f"'{pass_.name}' left a broken model: {problems[0]}", "\n".join(problems))
    if context.facts.get("stopped_early"):
        # What was cut short must never stand in for a full run.
        key = f"{key}@{start}"
    notes = tuple(dict.fromkeys(context.notes))
    return Step(pass_.name, result, notes, context.facts, time.perf_counter() - start, key)


def _key(previous: str, pass_: Pass, recipe: Recipe, samples: Samples | None) -> str:
    def value(key: str) -> object:
        if key == "samples":
            return samples and samples.fingerprint
        if key == "samples.shapes":
            return samples and dict(samples.shapes)
        if key.startswith("layers."):
            field = key.removeprefix("layers.")
            return [(rule.match, rule.op, rule.effects[field]) for rule in recipe.layers if field in rule.effects]
        return recipe.get(key)

    return hashlib.sha256(repr((previous, pass_.name, [value(key) for key in pass_.reads])).encode()).hexdigest()
