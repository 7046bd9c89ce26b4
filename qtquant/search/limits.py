"""What a search must keep to. The command imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from qtquant.wording import listed


class Measure(Enum):
    FLASH = auto()
    RAM = auto()
    SQNR = auto()
    # Points of the task's score.
    DROP = auto()

    @property
    def is_size(self) -> bool:
        return self in (Measure.FLASH, Measure.RAM)

    def text(self, figure: float) -> str:
        match self:
            case Measure.FLASH:
                return f"{figure:,.0f} bytes of flash"
            case Measure.RAM:
                return f"{figure:,.0f} bytes of RAM"
            case Measure.SQNR:
                return f"{figure:.1f} dB"
            case Measure.DROP:
                return f"{figure:.1f} points"


@dataclass(frozen=True)
class Limit:
    measure: Measure
    value: float

    def excess(self, figure: float) -> float:
        """How far beyond the limit a figure lies; 0 within it."""
        return max(self.value - figure if self.measure is Measure.SQNR else figure - self.value, 0)

    @property
    def text(self) -> str:
        return self.measure.text(self.value)


# At most one for each measure. With none, a search goes by the device alone.
Limits: TypeAlias = tuple[Limit, ...]


def limits_text(limits: Limits) -> str:
    return listed(limit.text for limit in limits)
