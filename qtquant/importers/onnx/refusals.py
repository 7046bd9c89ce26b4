"""The nodes that cannot be converted, and how they are told."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.findings import Subject
from qtquant.importers.building.errors import Misfit
from qtquant.wording import counted, listed


@dataclass(frozen=True)
class Refusal:
    op_type: str
    node: str
    # A clause that follows the node's name.
    reason: str


class NodeMisfit(Misfit):
    """A `Misfit` whose text names its node."""


class Refused(Exception):
    def __init__(self, refusals: Sequence[Refusal]) -> None:
        self.refusals = refusals

    def error(self, path: Path) -> ModelError:
        """One line with every operator and its first nodes. The details have all the nodes."""
        nodes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for refusal in dict.fromkeys(self.refusals):
            nodes[refusal.op_type, refusal.reason].append(f"'{refusal.node}'")
        clauses = [f"{op_type} ({listed(names)}) {reason}" for (op_type, reason), names in nodes.items()]
        details = [f"{op_type}: {', '.join(names)}" for (op_type, _), names in nodes.items()]
        count = sum(map(len, nodes.values()))
        return ModelError(
            f"{path}: {counted(count, 'node')} cannot be converted. {'. '.join(clauses)}",
            "\n".join(details),
            subject=Subject.layers(dict.fromkeys(refusal.node for refusal in self.refusals)),
        )
