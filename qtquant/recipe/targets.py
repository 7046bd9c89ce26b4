"""Target profiles: what each runtime or accelerator runs. They are the files in `resources/targets`."""

import tomllib
from functools import cache
from typing import Literal

from pydantic import BaseModel, ConfigDict

from qtquant.bundled import RESOURCES


class Target(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    runtime: Literal["litert", "micro"]
    # Whether an input's first dimension may stay open. Otherwise every size is fixed before the file is written.
    dynamic_batch: bool = False
    # Values of `quantize.mode` that it cannot run, each with the reason.
    refused_modes: dict[str, str] = {}
    # Operators that have an integer kernel in LiteRT but not here, by the way to compute.
    missing_kernels: dict[str, frozenset[str]] = {}
    # The ways to compute in which an operator takes packed INT4 weights, with one scale a channel or one in all.
    int4_per_channel: dict[str, frozenset[str]] = {}
    int4_per_tensor: dict[str, frozenset[str]] = {}

    def has_kernel(self, op: str, compute: str) -> bool:
        return op not in self.missing_kernels.get(compute, ())

    def packs_int4(self, op: str, compute: str, per_channel: bool) -> bool:
        return compute in (self.int4_per_channel if per_channel else self.int4_per_tensor).get(op, ())


@cache
def targets() -> dict[str, Target]:
    files = sorted((RESOURCES / "targets").glob("*.toml"), key=lambda file: (file.stem != "litert", file.stem))
    return {file.stem: Target(name=file.stem, **tomllib.loads(file.read_text("utf-8"))) for file in files}
