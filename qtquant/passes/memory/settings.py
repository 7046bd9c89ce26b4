"""What the memory passes know of a recipe."""

from qtquant.backends.arena import Build, device_builds
from qtquant.data import Samples
from qtquant.recipe import Recipe
from qtquant.recipe.targets import BackendId


def plans_memory(recipe: Recipe) -> bool:
    """LiteRT and Vela lay out memory themselves."""
    return recipe.profile.backend is BackendId.MICRO


def builds_setting(recipe: Recipe, samples: Samples | None = None) -> tuple[Build, ...]:
    return device_builds(recipe.profile)
