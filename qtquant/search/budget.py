"""The limit that a search must keep to. The command imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import Enum, auto


class Limit(Enum):
    MAX_BYTES = auto()
    MIN_SQNR = auto()
    # Points of the task's score.
    MAX_DROP = auto()


@dataclass(frozen=True)
class Budget:
    limit: Limit
    value: float

    def margin(self, figure: float) -> float:
        """How far inside the budget a figure lies; negative outside it."""
        return figure - self.value if self.limit is Limit.MIN_SQNR else self.value - figure

    def holds(self, figure: float) -> bool:
        return self.margin(figure) >= 0

    def text(self, figure: float) -> str:
        match self.limit:
            case Limit.MAX_BYTES:
                return f"{figure:,.0f} bytes"
            case Limit.MIN_SQNR:
                return f"{figure:.1f} dB"
            case Limit.MAX_DROP:
                return f"{figure:.1f} points"
