"""Rewrites the manual's lists of keys, findings, boards and operators from their definitions."""

import inspect
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args, get_origin

from pydantic.fields import FieldInfo

from qtquant.codes import Code
from qtquant.graph import Compute, Op
from qtquant.graph.expand import OWN_OPERATORS
from qtquant.graph.operators import OPERATORS
from qtquant.gui.settings.fields import choices_of
from qtquant.importers.onnx.operators import TRANSLATORS
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import value_text
from qtquant.recipe.boards import boards
from qtquant.recipe.layers import LayerRule
from qtquant.recipe.section import Section
from qtquant.recipe.targets import targets
from qtquant.wording import size_text

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- The rest is written by scripts/reference.py. -->\n"
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_OPERATOR_PAGE = """
## TFLite

The bits of the activations with which each target runs an operator in integers; for an NPU, on the NPU itself. Android
is as LiteRT. Where a cell is empty, or an operator is not listed, it is rewritten or runs in another way, and a finding
names what stays in float or on the CPU.
{tflite}
## ONNX

These have a translation. So has any that the standard defines by others, or whose inputs are constants.

{onnx}
"""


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


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |\n" for cells in (titles, *rows)]
    return "".join(["\n", lines[0], f"|{'---|' * len(titles)}\n", *lines[1:]])


def _keys() -> str:
    fields = Recipe.model_fields
    sections = {f"[{name}]": type(info.default) for name, info in fields.items() if isinstance(info.default, Section)}
    text = ""
    for title, section in (*sections.items(), ("[[layers]]", LayerRule)):
        rows = [
            (f"`{name}`", _default(info), _allowed(info), info.description)
            for name, info in section.model_fields.items()
        ]
        text += f"\n## `{title}`\n" + _table(["Key", "Default", "Values", "Meaning"], rows)
    return text


def _findings() -> str:
    """A comment in the class starts a group, and the string under each member is its meaning."""
    text = ""
    for group in inspect.getsource(Code).split("\n    # ")[1:]:
        rows = [(f"`{code}`", meaning) for code, meaning in re.findall(r'= "(\w+)"\n +"""(.*)\."""', group)]
        text += f"\n## {group.partition('.')[0]}\n" + _table(["Code", "Meaning"], rows)
    assert all(f"| `{code.value}` |" in text for code in Code), "a code has no meaning under it"
    return text


def _boards() -> str:
    rows = [
        (
            f"`{name}`",
            board.title,
            board.core,
            board.npu,
            size_text(board.flash_for_model),
            size_text(board.ram_for_model),
        )
        for name, board in boards().items()
    ]
    return _table(["Name", "Board", "Core", "NPU", "Flash for the model", "RAM for the model"], rows)


def _operators() -> str:
    def widths(op: Op, target: str) -> str:
        profile = targets()[target]
        has_kernel = profile.accelerates if profile.npu_kernels else profile.has_kernel
        found = [
            each
            for each in (Compute.INT8, Compute.INT16)
            if OPERATORS[op].has_kernel(each) and has_kernel(op.name, each)
        ]
        return ", ".join(str(each.bits) for each in found)

    shown = [name for name in targets() if name != "android"]
    known = sorted((op for op in OPERATORS if op not in OWN_OPERATORS), key=lambda op: op.name)
    rows = [(f"`{op.name}`", *(widths(op, target) for target in shown)) for op in known]
    onnx_names = sorted({f"`{name}`" for table in TRANSLATORS.values() for name in table})
    return _OPERATOR_PAGE.format(
        tflite=_table(["Operator", *(targets()[name].title for name in shown)], rows), onnx=", ".join(onnx_names)
    )


def pages() -> dict[Path, str]:
    lists = {"recipes.md": _keys, "findings.md": _findings, "boards.md": _boards, "operators.md": _operators}
    return {
        DOCS / name: (DOCS / name).read_text("utf-8").partition(MARK)[0] + MARK + write()
        for name, write in lists.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8", newline="\n")
