"""Settings, presets, layer rules and target profiles."""

from qtquant.recipe.recipe import Recipe

__all__ = ["Recipe"]
