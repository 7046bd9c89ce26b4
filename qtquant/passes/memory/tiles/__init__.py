"""Running the first layers on overlapping patches, one after another, so that their large results never exist whole."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.backends.arena import Build
from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.errors import ConversionError
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memory.settings import builds_setting
from qtquant.passes.memory.tiles.search import Tiling, by_ram, least_ram, tilings
from qtquant.recipe import Recipe
from qtquant.wording import size_text


@dataclass(frozen=True)
class TileSettings:
    count: int
    # A layer's name, or empty for the cut that needs the least RAM.
    through: str
    builds: tuple[Build, ...]
    is_for_micro: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(recipe.memory.tiles, recipe.memory.tiled_through, builds_setting(recipe), recipe.profile.is_micro)


def _tile(model: Model, context: Context[TileSettings]) -> Model:
    settings = context.settings
    if not settings.is_for_micro:
        return _left_whole(model, "only Micro and the Ethos-U gain by them", context)
    found = tilings(model, [settings.count], settings.builds, through=settings.through)
    if not found and settings.through:
        return _left_whole(model, f"the layers up to '{settings.through}' cannot be cut into patches", context)
    if not found:
        return _left_whole(model, "the layers at the peak cannot be cut into patches", context)
    best, before = min(found, key=by_ram), least_ram(model, settings.builds)
    if best.ram >= before and not settings.through:
        reason = f"{settings.count} a side would need {size_text(best.ram)} of RAM, instead of {size_text(before)}"
        return _left_whole(model, reason, context)
    _check_same_bits(model, best)
    names = tuple(node.name for node in best.layers)
    text = (
        f"The layers from '{names[0]}' to '{names[-1]}' run in {best.grid_text} tiles, "
        f"for {best.extra_work:.0%} more multiply-adds"
    )
    context.changed(text, *names)
    context.findings.append(Finding(Code.TILED, f"{text}.", Subject.layers(names), severity=Severity.NOTE))
    return best.model


def _left_whole(model: Model, reason: str, context: Context[TileSettings]) -> Model:
    context.warn(
        Code.SETTING_NOT_HONOURED,
        f"no tiles were cut: {reason}",
        subject=Subject.setting("memory.tiles"),
        remedies=[Remedy("Do without them", {"memory.tiles": 0, "memory.tiled_through": ""})],
    )
    return model


def _check_same_bits(model: Model, tiling: Tiling) -> None:
    """On noise, in which a patch that is a pixel too small shows at once."""
    source, result = (model.main.tensors[name] for name in (tiling.source, tiling.layers[-1].output))
    noise = np.random.default_rng(0).uniform(-1, 1, (1, *source.shape)).astype(np.float32)
    if source.quantization:
        low, high = source.quantization.limits(source.dtype.numpy)
        noise = (low + (high - low) * np.abs(noise)).astype(np.float32)

    def result_of(version: Model) -> Array:
        runner = Slice(version.map_graphs(decoded), [result.name], known=[source.name], kernels="reference")
        return runner.run({source.name: noise})[result.name]

    if not np.array_equal(result_of(model), result_of(tiling.model), equal_nan=True):
        raise ConversionError(f"tiles change the result of '{tiling.layers[-1].name}'")


TILE = Pass(
    id=PassId.TILE,
    stage=Stage.PACKAGE,
    run=_tile,
    settings=TileSettings.of,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    applies=lambda recipe: recipe.memory.tiles > 1,
)
