"""The functions that `qtquant` offers to programs. They work in the caller's process."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from qtquant.data import DataSource, Samples, load_samples
from qtquant.errors import ModelError, RecipeError
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Model
from qtquant.importers import load_model, retraced
from qtquant.measure.measurement import Measurement, file_content, measure
from qtquant.passes.conversion import Conversion
from qtquant.passes.pipeline import run_pipeline
from qtquant.recipe import Recipe

ModelLike: TypeAlias = Model | bytes | str | PathLike[str]


def load(path: str | PathLike[str], *, allow_code: bool = False) -> Model:
    """Opens a `.tflite`, `.keras`, `.h5` or SavedModel. `allow_code` lets Lambda and custom layers run theirs."""
    return load_model(Path(path), allow_code=allow_code)


def convert(
    model: ModelLike, recipe: Recipe | Mapping[str, Any] | str = "int8", data: DataSource | None = None
) -> Conversion:
    """Runs a recipe, a preset by name, or `int8` with some keys changed. `data` calibrates."""
    if not isinstance(recipe, Recipe):
        recipe = Recipe.preset(recipe) if isinstance(recipe, str) else Recipe().with_values(recipe)
    source = _as_model(model, recipe)
    samples = None if data is None else _samples(data, source, recipe, measuring=False)
    return run_pipeline(retraced(source, recipe.data, samples), recipe, samples)


def compare(
    models: Sequence[ModelLike | Conversion], data: DataSource, recipe: Recipe | None = None
) -> list[Measurement]:
    """Measures each model against the first. Of the recipe, only `data` and `target` count."""
    if not models:
        raise RecipeError("compare needs at least one model")
    recipe = recipe or Recipe()
    opened = [model.model if isinstance(model, Conversion) else _as_model(model, recipe) for model in models]
    contents = [
        given.content if isinstance(given, Conversion) else file_content(model)
        for given, model in zip(models, opened, strict=True)
    ]
    samples = _samples(data, opened[0], recipe, measuring=True)
    return [
        measure(opened[0], model, content, samples, recipe) for model, content in zip(opened, contents, strict=True)
    ]


def _as_model(model: ModelLike, recipe: Recipe) -> Model:
    if isinstance(model, bytes):
        return read_tflite(model)
    if not isinstance(model, Model | str | PathLike):
        raise ModelError(f"a {type(model).__name__} is no path or opened model; save it, and pass the file's path")
    return model if isinstance(model, Model) else load_model(Path(model), shapes=recipe.data.shapes)


def _samples(data: DataSource, model: Model, recipe: Recipe, measuring: bool) -> Samples:
    samples = load_samples(data, model, recipe.data, measuring=measuring)
    for text in samples.warnings:
        warnings.warn(text, stacklevel=3)
    return samples
