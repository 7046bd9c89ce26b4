"""A table's column of gains and losses."""

from collections.abc import Callable
from typing import Any

from qtquant.gui.table import Column
from qtquant.gui.theme import Tone
from qtquant.workspace.standing import signed


def change_column(change: Callable[[Any], float | None], explanation: str) -> Column:
    """`change` gives a row's gain, or None where that is not known. Only losses stand out."""

    def text(row: Any) -> str:
        points = change(row)
        return "–" if points is None else signed(points)

    def tone(row: Any) -> Tone:
        return Tone.BAD if round(change(row) or 0, 1) < 0 else Tone.QUIET

    return Column("change", "Change", text, change, explanation, tone=tone)
