"""The ways in which Micro is built, which differ in their kernels and in the size of their records."""

from enum import Enum, auto

from qtquant.recipe.targets import Target

# Of every buffer in the arena.
ALIGNMENT = 16


class Build(Enum):
    # The Python wheel: the reference kernels, with 64-bit pointers.
    HOST = auto()
    # The reference kernels on a 32-bit core.
    REFERENCE = auto()
    # CMSIS-NN on a Cortex-M without Helium.
    CMSIS = auto()
    # CMSIS-NN on one with Helium, such as the M55 and M85.
    HELIUM = auto()

    @property
    def pointer_bytes(self) -> int:
        return 8 if self is Build.HOST else 4

    @property
    def has_cmsis(self) -> bool:
        return self in (Build.CMSIS, Build.HELIUM)


def device_builds(target: Target) -> tuple[Build, ...]:
    """All that a device's firmware may be."""
    cmsis = (Build.CMSIS, Build.HELIUM) if target.helium else (Build.CMSIS,)
    return cmsis if target.has_cmsis_nn else (Build.REFERENCE, *cmsis)


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment
