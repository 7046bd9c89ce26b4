"""Running the passes in order, and holding each to its contract."""

import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from qtquant.data import Samples
from qtquant.digest import digest
from qtquant.errors import ConversionError
from qtquant.findings import distinct
from qtquant.graph import Model
from qtquant.graph.verifier import structural_problems
from qtquant.importers import Source
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.cache import StepCache
from qtquant.passes.conversion import Conversion
from qtquant.passes.forms import Form, form_problems
from qtquant.passes.memo import Memo
from qtquant.passes.order import PASSES
from qtquant.passes.records import PassStarted, Step, Training
from qtquant.process.memory import return_freed_memory
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import check_names
from qtquant.recipe.targets import Target

_log = logging.getLogger(__name__)
# A pass that took this long may have freed much.
_LONG_SECONDS = 1.0


def run_pipeline(
    source: Source,
    recipe: Recipe,
    samples: Samples | None = None,
    *,
    progress: Progress = SILENT,
    cache: StepCache | None = None,
    passes: Sequence[Pass[Any]] = PASSES,
) -> Conversion:
    """`samples` calibrate."""
    check_names(recipe.layers, [node for _, node in source.model.nodes()])
    model, form, key = source.model, Form.OPENED, source.id
    memo = cache.memo if cache else Memo()
    handover: dict[str, Array] = {}
    steps: list[Step] = []
    for pass_ in (pass_ for pass_ in passes if pass_.enabled(recipe)):
        progress.begin(pass_.id.title)
        progress.post(PassStarted(pass_.id))
        progress.advance(0, 1)
        _check_input(pass_, model, form)
        settings = pass_.settings(recipe, samples)
        key = digest(key, pass_.id, identity_of(settings))
        if cache and (earlier := cache.find(key)):
            step = replace(earlier, reused=True)
        else:
            step = _run(pass_, model, Context(settings, source, steps, progress, memo, handover), key)
            if cache:
                cache.keep(step, source.model, steps)
        _log.info("%s: %s", pass_.id.title, "reused" if step.reused else f"{step.seconds:.2f} s")
        if step.seconds > _LONG_SECONDS:
            return_freed_memory()
        progress.post(step)
        steps.append(step)
        model, form, key = step.model, pass_.leaves, step.key
    return Conversion(recipe, tuple(steps))


def identity_of(settings: object) -> object:
    """Plain values whose `repr` is equal for equal settings, and only for those."""
    if isinstance(settings, Samples):
        return settings.fingerprint
    if isinstance(settings, Target):
        return settings.name, settings.accelerator, settings.helium
    if is_dataclass(settings):
        return [(field.name, identity_of(getattr(settings, field.name))) for field in fields(settings) if field.compare]
    return settings


def _check_input(pass_: Pass[Any], model: Model, form: Form) -> None:
    """`form` is what the pass before left."""
    if form > pass_.needs:
        problems = [f"it is {form.name.lower()} already"]
    else:
        problems = [] if form is pass_.needs else form_problems(model, pass_.needs)
    if problems:
        raise ConversionError(
            f"'{pass_.id.title}' needs a {pass_.needs.name.lower()} model: {problems[0]}", "\n".join(problems)
        )


def _run(pass_: Pass[Any], model: Model, context: Context[Any], key: str) -> Step:
    start = time.perf_counter()
    result = pass_.run(model, context)
    problems = [] if result is model else structural_problems(result)
    if problems := problems or form_problems(result, pass_.leaves):
        raise ConversionError(f"'{pass_.id.title}' left a broken model: {problems[0]}", "\n".join(problems))
    if isinstance(context.product, Training) and context.product.stopped_early:
        # What was cut short must never stand in for a full run.
        key = secrets.token_hex()
    return Step(
        pass_id=pass_.id,
        stage=pass_.stage,
        model=result,
        notes=tuple(dict.fromkeys(context.notes)),
        findings=distinct(context.findings),
        product=context.product,
        seconds=time.perf_counter() - start,
        key=key,
    )
