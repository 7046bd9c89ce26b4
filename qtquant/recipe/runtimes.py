"""What the runtimes' own sources say of their operators. `scripts/runtime_tables.py` writes the tables."""

import tomllib
from functools import cache
from typing import Any, NamedTuple

from qtquant.bundled import RESOURCES


class MicroOperator(NamedTuple):
    # The resolver's, without its "Add".
    method: str
    # The month since which Micro has had it, as "2023-09".
    since: str


def _table(runtime: str) -> dict[str, Any]:
    return tomllib.loads((RESOURCES / "runtimes" / f"{runtime}.toml").read_text("utf-8"))


@cache
def micro_operators() -> dict[str, MicroOperator]:
    """By a node's kind."""
    return {kind: MicroOperator(**entry) for kind, entry in _table("micro").items()}


@cache
def litert_releases() -> dict[tuple[str, int], str]:
    """By a node's kind and version: the first release of TensorFlow Lite that runs it, as "2.17"."""
    return {(kind, int(version)): release for kind, row in _table("litert").items() for version, release in row.items()}
