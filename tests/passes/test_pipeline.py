"""The contracts that the pipeline holds its passes to, and its cache."""

from dataclasses import replace

import pytest

from qtquant.errors import ConversionError
from qtquant.importers import Source
from qtquant.passes.cache import StepCache
from qtquant.passes.identifiers import PassId
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import identity_of, run_pipeline
from qtquant.recipe import Recipe
from tests.nets import random_batch, samples_of, small_cnn

SOURCE = Source(small_cnn())
SAMPLES = samples_of(random_batch(SOURCE.model, 32))
BASE = Recipe(quantize={"weight_bits": 4}, compress={"sparsity": 0.3})
# Another value for each key that is no flag, with any key that it needs.
OTHER_VALUES = [
    {"target": "micro"},
    {"quantize.mode": "weight_only"},
    {"quantize.weight_bits": 3},
    {"quantize.activation_bits": 16},
    {"quantize.io_type": "uint8"},
    {"quantize.calibrate_mode": "minmax"},
    {"quantize.calibrate_mode": "percentile", "quantize.percentile": 95.0},
    {"quantize.calibrate_mode": "global_scale", "quantize.global_scale": 4.0},
    {"quantize.weight_scale": "power2"},
    {"quantize.skip_conv_layers": [1]},
    {"quantize.do_simulation": True, "quantize.qnoise_factor": 0.5},
    {"compress.sparsity": 0.6},
    {"compress.clusters": 4},
    *({"layers": [{"match": "conv", key: value}]} for key, value in (("precision", "float"), ("weight_bits", 2))),
    *({"layers": [{"match": "conv", key: value}]} for key, value in (("sparsity", 0.8), ("clusters", 3))),
    {"layers": [{"match": "conv", "quantizer": "ternary(alpha='auto')"}]},
    {"layers": [{"match": "relu", "fusable": False}]},
]
# The recipe refuses these, as they stand.
REFUSED = ("quantize.round_for_shift", "compress.lookup_tables")
FLIPPED_FLAGS = [
    {f"{table}.{key}": not value}
    for table in ("fuse", "quantize", "compress")
    for key, value in BASE.to_dict()[table].items()
    if isinstance(value, bool) and f"{table}.{key}" not in REFUSED
]


@pytest.fixture(scope="module")
def warm_cache():
    cache = StepCache()
    run_pipeline(SOURCE, BASE, SAMPLES, cache=cache)
    return cache


@pytest.mark.parametrize("values", OTHER_VALUES + FLIPPED_FLAGS, ids=str)
def test_the_cache_never_changes_a_result(warm_cache, values):
    recipe = BASE.with_values(values)
    cached = run_pipeline(SOURCE, recipe, SAMPLES, cache=warm_cache)
    fresh = run_pipeline(SOURCE, recipe, SAMPLES)
    assert (cached.file.content, cached.findings) == (fresh.file.content, fresh.findings)


def test_other_samples_are_calibrated_anew(warm_cache):
    other = samples_of(random_batch(SOURCE.model, 32, seed=7))
    cached = run_pipeline(SOURCE, BASE, other, cache=warm_cache)
    assert cached.file.content == run_pipeline(SOURCE, BASE, other).file.content
    assert cached.file.content != run_pipeline(SOURCE, BASE, SAMPLES).file.content


@pytest.mark.parametrize(
    ("values", "first"),
    [({"compress.strip_names": True}, PassId.PACK), ({"quantize.percentile": 99.0}, PassId.CALIBRATE)],
)
def test_a_changed_setting_reruns_only_the_passes_that_it_affects(values, first):
    cache = StepCache()
    run_pipeline(SOURCE, Recipe(), SAMPLES, cache=cache)
    again = run_pipeline(SOURCE, Recipe().with_values(values), SAMPLES, cache=cache)
    assert next(step.pass_id for step in again.steps if not step.reused) is first


@pytest.mark.parametrize("pass_", PASSES, ids=lambda pass_: pass_.id.name)
def test_settings_are_known_by_their_values_and_hold_no_recipe(pass_):
    recipe = Recipe(target="ethos-u55", layers=[{"match": "conv", "weight_bits": 4}])
    first, second = (repr(identity_of(pass_.settings(recipe.model_copy(deep=True), SAMPLES))) for _ in range(2))
    assert first == second
    assert " at 0x" not in first
    assert "Recipe(" not in first


def test_a_cache_too_small_for_one_conversion_keeps_its_first_steps():
    whole = StepCache()
    run_pipeline(SOURCE, BASE, SAMPLES, cache=whole)
    small = StepCache(most_bytes=whole.bytes // 2)
    run_pipeline(SOURCE, BASE, SAMPLES, cache=small)
    reused = [step.reused for step in run_pipeline(SOURCE, BASE, SAMPLES, cache=small).steps]
    assert 0 < small.bytes <= whole.bytes // 2
    assert all(reused[:5])
    assert not all(reused)


def test_the_cache_makes_room_for_a_new_conversion_and_forgets_on_request():
    whole = StepCache()
    run_pipeline(SOURCE, BASE, SAMPLES, cache=whole)
    cache, other = StepCache(most_bytes=int(1.2 * whole.bytes)), BASE.with_values({"fuse.constants": False})
    first = run_pipeline(SOURCE, BASE, SAMPLES, cache=cache)
    second = run_pipeline(SOURCE, other, SAMPLES, cache=cache)
    assert all(cache.find(step.key) for step in second.steps)
    assert not all(cache.find(step.key) for step in first.steps)
    cache.keep_only(())
    assert (cache.bytes, cache.find(second.steps[-1].key)) == (0, None)


def _without(*left_out):
    return [pass_ for pass_ in PASSES if pass_.id not in left_out]


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        (_without(PassId.CALIBRATE), "needs a calibrated model: '.*' has no range"),
        (_without(PassId.COMPENSATE_ROUNDING, PassId.ROUND_WEIGHTS), "needs a rounded model: '.*' has weights that"),
        (_without(PassId.LOWER), "needs a lowered model"),
        ([*PASSES, PASSES[1]], "'Fold constants' needs a float model: it is lowered already"),
    ],
)
def test_a_pass_is_not_given_a_form_that_it_cannot_take(passes, message):
    with pytest.raises(ConversionError, match=message):
        run_pipeline(SOURCE, Recipe(), SAMPLES, passes=passes)


@pytest.mark.parametrize("idle", [PassId.CALIBRATE, PassId.LOWER])
def test_a_pass_that_does_not_leave_its_form_is_named(idle):
    passes = [replace(pass_, run=lambda model, _: model) if pass_.id is idle else pass_ for pass_ in PASSES]
    with pytest.raises(ConversionError, match=f"'{idle.title}' left a broken model"):
        run_pipeline(SOURCE, Recipe(), SAMPLES, passes=passes)
