"""Short words for a recipe and its keys."""

from typing import Any

from pydantic.fields import FieldInfo

from qtquant.recipe import Recipe
from qtquant.recipe.assignments import value_text
from qtquant.recipe.device import Budgets
from qtquant.recipe.recipe import SITUATION
from qtquant.wording import counted, listed, size_text

SIZE_KEYS = ("device.flash", "device.ram")


def recipe_title(recipe: Recipe) -> str:
    """Its preset and what sets it apart from that, such as "int4, 1 rule". The device is left out."""
    preset, differences = recipe.nearest_preset()
    changed = [key for key in differences if key.partition(".")[0] not in (*SITUATION, "layers", "before_tuning")]
    parts = [preset]
    if changed == ["quantize.weight_bits"] and preset == "int8":
        parts = [f"{recipe.quantize.weight_bits}-bit weights"]
    elif changed == ["quantize.weight_bits"]:
        parts.append(f"{recipe.quantize.weight_bits} bits")
    elif len(changed) == 1:
        parts.append(f"{key_title(changed[0]).lower()} {setting_text(differences[changed[0]])}")
    elif changed:
        parts.append(counted(len(changed), "change"))
    if recipe.layers:
        parts.append(counted(len(recipe.layers), "rule"))
    return ", ".join(parts)


def key_info(key: str) -> FieldInfo:
    section, _, name = key.rpartition(".")
    table = type(Recipe().get(section)) if section else Recipe
    return table.model_fields[name]


def key_title(key: str) -> str:
    return key_info(key).title or key


def budget_text(size: int) -> str:
    """As a data sheet has it: "256 KiB", with no decimal for a whole number."""
    return size_text(size).replace(".0 ", " ")


def setting_text(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if isinstance(value, str) else value_text(value)


def room_text(budgets: Budgets) -> str:
    """Such as "832 KiB of flash and 64 KiB of RAM"."""
    sizes = (("flash", budgets.flash), ("RAM", budgets.ram))
    return listed(f"{budget_text(size)} of {memory}" for memory, size in sizes if size is not None)
