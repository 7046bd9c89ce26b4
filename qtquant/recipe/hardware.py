"""Cores and NPUs, as far as they differ for a model."""

import re
from enum import Enum
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator

_NPU_SIZES = {"ethos-u55": (32, 64, 128, 256), "ethos-u65": (256, 512), "ethos-u85": (128, 256, 512, 1024, 2048)}
NPU_TARGETS = tuple(_NPU_SIZES)
_NPUS = [f"{family}-{size}" for family, sizes in _NPU_SIZES.items() for size in sizes]

# Vela's: where the weights and the arena lie.
MemoryMode: TypeAlias = Literal["shared_sram", "sram_only", "dedicated_sram"]


class Core(Enum):
    """Cores that run the same kernels. The values name the one that stands for them."""

    # No DSP instructions, no long multiplication and no floating point.
    SMALL = "cortex-m0plus"
    DSP = "cortex-m4"
    HELIUM = "cortex-m55"
    OTHER = "other"

    @classmethod
    def of(cls, name: str) -> "Core":
        match = re.fullmatch(r"(?:arm)?\W*(?:cortex)?[\W_]*m(\d+)(?:f|p|\+|plus)?", name.strip().lower())
        return _CORES.get(match[1] if match else "", cls.OTHER)


_CORES = {
    **dict.fromkeys(("0", "1", "23"), Core.SMALL),
    **dict.fromkeys(("4", "7", "33", "35"), Core.DSP),
    **dict.fromkeys(("52", "55", "85"), Core.HELIUM),
}


def _known_npu(name: str) -> str:
    if name and name.lower() not in _NPUS:
        raise ValueError(f"'{name}' is unknown; choose from {', '.join(_NPUS)}")
    return name.lower()


# Vela's name for it, which ends in its multiply-adds a cycle: "ethos-u55-128".
NpuName: TypeAlias = Annotated[str, AfterValidator(_known_npu)]


def target_of(npu: str) -> str:
    return npu.rpartition("-")[0]
