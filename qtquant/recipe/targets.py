"""Target profiles: what each runtime or accelerator runs. They are the files in `resources/targets`."""

import tomllib
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from qtquant.bundled import RESOURCES


class Target(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    runtime: Literal["litert", "micro"]
    # Whether an input's first dimension may stay open. Otherwise every size is fixed before the file is written.
    dynamic_batch: bool = False
    lookup_tables: bool = False
    # Vela's name for the NPU, and whether its weight encoder can be called alone.
    accelerator: str = ""
    encodes_weights: bool = False
    # Values of `quantize.mode` that it cannot run, each with the reason.
    refused_modes: dict[str, str] = {}
    # The operators that its CPU and its NPU run, by the way to compute. With no CPU list, all that LiteRT has.
    kernels: dict[str, frozenset[str]] = {}
    npu_kernels: dict[str, frozenset[str]] = {}
    # The ways to compute in which an operator takes packed INT4 weights, with one scale a channel or one in all.
    int4_per_channel: dict[str, frozenset[str]] = {}
    int4_per_tensor: dict[str, frozenset[str]] = {}

    def has_kernel(self, op: str, compute: str) -> bool:
        return not self.kernels or op in self.kernels.get(compute, ()) or self.accelerates(op, compute)

    def accelerates(self, op: str, compute: str) -> bool:
        """By operator type. Vela may still refuse a node for its shape."""
        return op in self.npu_kernels.get(compute, ())

    def packs_int4(self, op: str, compute: str, per_channel: bool) -> bool:
        return compute in (self.int4_per_channel if per_channel else self.int4_per_tensor).get(op, ())


def _table(name: str) -> dict[str, Any]:
    """A profile's keys replace those of the one that it `extends`."""
    table = tomllib.loads((RESOURCES / "targets" / f"{name}.toml").read_text("utf-8"))
    return _table(table.pop("extends")) | table if "extends" in table else table


@cache
def targets() -> dict[str, Target]:
    profiles = [Target(name=file.stem, **_table(file.stem)) for file in (RESOURCES / "targets").glob("*.toml")]
    return {profile.name: profile for profile in sorted(profiles, key=lambda one: (bool(one.accelerator), one.name))}
