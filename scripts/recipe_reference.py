"""Rewrites the table of keys in `docs/recipes.md` from their definitions."""

from pathlib import Path
from typing import get_args, get_origin

from pydantic.fields import FieldInfo

from qtquant.gui.settings.fields import choices_of
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import value_text
from qtquant.recipe.layers import LayerRule
from qtquant.recipe.section import Section

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
MARK = "<!-- The rest is written by scripts/recipe_reference.py. -->\n"
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def _allowed(info: FieldInfo) -> str:
    if choices := [value_text(value) for value in choices_of(info.annotation) if value is not None]:
        return ", ".join(f"`{choice}`" for choice in choices)
    limits = [
        *info.metadata,
        *(part for inner in get_args(info.annotation) if get_origin(inner) for part in get_args(inner)),
    ]
    limits += [limit for part in limits if isinstance(part, FieldInfo) for limit in part.metadata]
    return ", ".join(
        f"{sign} {getattr(limit, name):g}" for limit in limits for name, sign in _BOUNDS.items() if hasattr(limit, name)
    )


def _default(info: FieldInfo) -> str:
    return "" if info.default is None else f"`{value_text(info.default)}`"


def _table(title: str, section: type[Section]) -> str:
    rows = [
        f"| `{name}` | {_default(info)} | {_allowed(info)} | {info.description} |"
        for name, info in section.model_fields.items()
    ]
    return "\n".join([f"\n## `{title}`\n", "| Key | Default | Values | Meaning |", "|---|---|---|---|", *rows, ""])


def page() -> str:
    tables = {
        f"[{name}]": type(info.default)
        for name, info in Recipe.model_fields.items()
        if isinstance(info.default, Section)
    }
    written = PAGE.read_text("utf-8").partition(MARK)[0]
    return written + MARK + "".join(_table(*table) for table in (*tables.items(), ("[[layers]]", LayerRule)))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
