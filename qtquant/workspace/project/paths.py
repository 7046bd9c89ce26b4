"""A project's paths start at its own folder, so that it can be moved together with its files."""

import os
from pathlib import Path, PurePath
from typing import Any

from qtquant.recipe import Recipe


def stored_path(path: Path, folder: Path) -> str:
    try:
        return PurePath(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        # Windows has no relative path to another drive.
        return path.absolute().as_posix()


def restored_path(stored: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / stored))


def stored_recipe(recipe: Recipe, folder: Path) -> dict[str, Any]:
    if tokenizer := recipe.data.tokenizer_file:
        recipe = recipe.with_values({"data.tokenizer": stored_path(tokenizer, folder)})
    return recipe.to_dict()


def restored_recipe(tables: dict[str, Any], folder: Path) -> Recipe:
    recipe = Recipe(**tables)
    if recipe.data.tokenizer:
        return recipe.with_values({"data.tokenizer": restored_path(recipe.data.tokenizer, folder)})
    return recipe
