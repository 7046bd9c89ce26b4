"""Does the file fit the device, and if not, by how much, where, and what is to be done."""

from collections.abc import Iterator
from dataclasses import replace

from qtquant.backends.arena import device_arena, device_builds
from qtquant.backends.base import Footprint
from qtquant.errors import RecipeError
from qtquant.findings import WHOLE_MODEL, Code, Finding, Remedy, Severity, Subject
from qtquant.formats.tflite.memory_plan import without_plan
from qtquant.graph import Model
from qtquant.measure.measurement import Measurement
from qtquant.passes.memory.plan import planned
from qtquant.passes.memory.settings import plans_memory
from qtquant.passes.memory.tiles.cutting import layer_of
from qtquant.passes.memory.tiles.search import all_tilings, tilings_within
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.device import Budgets
from qtquant.recipe.targets import Target
from qtquant.wording import listed, size_text

# An operator is at the peak if it has this share of the most that is in use.
_NEAR_PEAK = 0.97


def with_fit(measurement: Measurement, recipe: Recipe) -> Measurement:
    """With the device's budgets, and a finding that says whether the file keeps to them."""
    try:
        budgets = recipe.device.budgets()
    except RecipeError as error:
        # A run's board may be gone by the time that it is measured again.
        return measurement.with_findings(Finding(Code.FIT_UNKNOWN, f"the fit was not checked: {error}"))
    if budgets is None:
        return measurement
    footprint = measurement.footprint
    if footprint is None:
        text = f"whether it fits {budgets.device} is not known, because its memory could not be counted"
        return measurement.with_findings(Finding(Code.FIT_UNKNOWN, text))
    return replace(measurement, budgets=budgets).with_findings(
        _misfit(footprint, budgets) or _room_left(footprint, budgets)
    )


def peak_layers(footprint: Footprint) -> list[str]:
    """The layers at which the most is in use, the fullest first."""
    in_use = footprint.in_use
    at_peak = [name for name, size in in_use.items() if size >= _NEAR_PEAK * max(in_use.values())]
    return list(dict.fromkeys(map(layer_of, sorted(at_peak, key=in_use.__getitem__, reverse=True))))


def ram_with_cmsis_nn(model: Model, target: Target) -> int:
    """Without the reference kernels' scratch, which for a transposed convolution or packed weights is large."""
    builds = device_builds(target.model_copy(update={"has_cmsis_nn": True}))
    return device_arena(planned(without_plan(model), builds), builds).needed


def _excess(needed: int, budget: int | None) -> int:
    return 0 if budget is None else max(needed - budget, 0)


def _misfit(footprint: Footprint, budgets: Budgets) -> Finding | None:
    needs, layers = [], []
    if excess := _excess(footprint.flash, budgets.flash):
        needs.append(f"{size_text(footprint.flash)} of flash, {size_text(excess)} too much")
    if excess := _excess(footprint.ram, budgets.ram):
        layers = peak_layers(footprint)
        peak = f", with the peak at {listed(map(repr, layers), 3)}" if layers else ""
        needs.append(f"{size_text(footprint.ram)} of RAM, {size_text(excess)} too much{peak}")
    if not needs:
        return None
    text = f"it does not fit {budgets.device}: it needs {', and '.join(needs)}"
    return Finding(Code.DOES_NOT_FIT, text, Subject.layers(layers) if layers else WHOLE_MODEL)


def _room_left(footprint: Footprint, budgets: Budgets) -> Finding:
    uses = (("flash", footprint.flash, budgets.flash), ("RAM", footprint.ram, budgets.ram))
    taken = [f"{size_text(size)} of {size_text(most)} of {memory}" for memory, size, most in uses if most is not None]
    text = f"It fits {budgets.device}, in {listed(taken)}."
    reserves = (("flash", budgets.flash_reserved), ("RAM", budgets.ram_reserved))
    if kept := [f"{size_text(size)} of {memory}" for memory, size in reserves if size]:
        text += f" Beyond those budgets, {listed(kept)} are set aside for the runtime and the application."
    return Finding(Code.FITS, text, severity=Severity.NOTE)


def with_remedies(measurement: Measurement, model: Model, recipe: Recipe, progress: Progress) -> Measurement:
    """With changes to the recipe for a file that does not fit. `model` is the file's, before any tiles were cut."""
    budgets, footprint = measurement.budgets, measurement.footprint
    if budgets is None or footprint is None:
        return measurement
    findings = [
        replace(finding, remedies=tuple(_remedies(footprint, budgets, model, recipe, progress)))
        if finding.code is Code.DOES_NOT_FIT
        else finding
        for finding in measurement.findings
    ]
    return replace(measurement, findings=tuple(findings))


def _remedies(
    footprint: Footprint, budgets: Budgets, model: Model, recipe: Recipe, progress: Progress
) -> Iterator[Remedy]:
    """Only those that are known to help. What needs a search among the layers is left to Tune."""
    quantize, lacks_ram = recipe.quantize, _excess(footprint.ram, budgets.ram)
    if not quantize.has_integer_weights:
        yield Remedy("Quantize it to 8 bits", {"quantize.mode": "integer"})
    elif lacks_ram and quantize.mode == "integer" and quantize.activation_bits == 16:
        yield Remedy("Use 8-bit activations", {"quantize.activation_bits": 8, "quantize.io_type": "auto"})
    if _excess(footprint.flash, budgets.flash) or budgets.ram is None or not plans_memory(recipe):
        return
    if recipe.memory.plan and not recipe.memory.tiles and ram_with_cmsis_nn(model, recipe.profile) <= budgets.ram:
        yield Remedy("Count on CMSIS-NN, if the firmware has it", {"device.cmsis_nn": True})
    if not recipe.memory.plan:
        yield Remedy("Store a memory plan", {"memory.plan": True})
        return
    progress.begin("Look for tiles that fit")
    builds = device_builds(recipe.profile)
    if tiling := next(tilings_within(all_tilings(model, builds, progress), budgets.ram, builds, progress), None):
        yield Remedy(f"Run the first layers in {tiling.grid_text} tiles", tiling.recipe_values)
