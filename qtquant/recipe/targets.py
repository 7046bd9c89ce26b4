"""Target profiles: what each runtime or accelerator runs. They are the files in `resources/targets`."""

import tomllib
from enum import Enum
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict

from qtquant.bundled import RESOURCES
from qtquant.graph import Compute, Op
from qtquant.recipe.hardware import Core, MemoryMode
from qtquant.recipe.quantize import IoType
from qtquant.recipe.runtimes import micro_operators


class BackendId(Enum):
    """What loads, compiles or sizes a target's files."""

    LITERT = "litert"
    MICRO = "micro"
    VELA = "vela"
    EDGE_TPU = "edgetpu"


class Target(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    backend: BackendId
    # Whether an input's first dimension may stay open. Otherwise every size is fixed before the file is written.
    dynamic_batch: bool = False
    lookup_tables: bool = False
    per_channel_dense: bool = True
    activation_bits: tuple[int, ...] = (8, 16)
    # The types that its inputs and outputs may have, the one for "auto" first. Empty if any will do.
    io_types: tuple[IoType, ...] = ()
    # Whether its files carry the metadata of Android's libraries.
    describes_itself: bool = False
    # Vela's name for the NPU, and whether its weight encoder can be called alone.
    accelerator: str = ""
    encodes_weights: bool = False
    # The device's, where the recipe has one. Without a memory mode or an arena's size, Vela chooses.
    core: Core = Core.DSP
    has_cmsis_nn: bool = False
    clock_mhz: float | None = None
    memory_mode: MemoryMode | None = None
    arena_bytes: int | None = None
    # Values of `quantize.mode` that it cannot run, each with the reason.
    refused_modes: dict[str, str] = {}
    # The operators that its CPU and its NPU run, by the way to compute. With no CPU list, all that LiteRT has.
    kernels: dict[Compute, frozenset[str]] = {}
    npu_kernels: dict[Compute, frozenset[str]] = {}
    # The ways to compute in which an operator takes packed INT4 weights, with one scale a channel or one in all.
    int4_per_channel: dict[str, frozenset[Compute]] = {}
    int4_per_tensor: dict[str, frozenset[Compute]] = {}

    @property
    def helium(self) -> bool:
        return self.core is Core.HELIUM

    @property
    def is_micro(self) -> bool:
        """Whether Micro runs it, alone or beside an NPU."""
        return self.backend in (BackendId.MICRO, BackendId.VELA)

    @property
    def npu_has_own_sram(self) -> bool:
        """Whether the arena lies in DRAM, with a cache in SRAM. That is Vela's default beyond the U55."""
        if self.memory_mode or not self.accelerator:
            return self.memory_mode == "dedicated_sram"
        return not self.accelerator.startswith("ethos-u55")

    def on(self, core: Core) -> "Target":
        return self.model_copy(update={"core": core})

    def has_kernel(self, kind: str, compute: Compute) -> bool:
        """`kind` is a node's, so that custom operators count too."""
        return not self.kernels or kind in self.kernels.get(compute, ()) or self.accelerates(kind, compute)

    def accelerates(self, kind: str, compute: Compute) -> bool:
        """By operator type. Vela may still refuse a node for its shape."""
        return kind in self.npu_kernels.get(compute, ())

    def packs_int4(self, op: Op, compute: Compute, *, per_channel: bool) -> bool:
        # A layer that computes in float reads its weights through a DEQUANTIZE.
        reader = Op.DEQUANTIZE if compute is Compute.FLOAT else op
        table = self.int4_per_channel if per_channel else self.int4_per_tensor
        return compute in table.get(reader.name, ())


def _table(name: str) -> dict[str, Any]:
    """A profile's keys replace those of the one that it `extends`."""
    table = tomllib.loads((RESOURCES / "targets" / f"{name}.toml").read_text("utf-8"))
    if table.get("backend") == BackendId.MICRO.value:
        # Every operator that Micro has computes in float, or has no type of its own.
        table["kernels"]["float"] = list(micro_operators())
    return _table(table.pop("extends")) | table if "extends" in table else table


@cache
def targets() -> dict[str, Target]:
    profiles = [Target(name=file.stem, **_table(file.stem)) for file in (RESOURCES / "targets").glob("*.toml")]
    profiles.sort(key=lambda profile: (bool(profile.npu_kernels), profile.name != "litert", profile.name))
    return {profile.name: profile for profile in profiles}
