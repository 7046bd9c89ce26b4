"""The instructions that a Cortex-M runs for each operator, with CMSIS-NN. `make fit-timing` fits them under QEMU."""

import tomllib
from functools import cache

from qtquant.backends.timing.work import work_of
from qtquant.bundled import RESOURCES
from qtquant.graph import Model, Op
from qtquant.graph.operators import CONTROL_FLOW
from qtquant.recipe.hardware import Core


@cache
def _costs(core: Core) -> dict[str, dict[str, float]]:
    """By kernel: the instructions for each unit of each kind of work."""
    return tomllib.loads((RESOURCES / "timing" / f"{core.value}.toml").read_text("utf-8"))


def instructions_by_node(model: Model, core: Core) -> dict[str, int] | None:
    """For one call. None for a core that was not measured, or where loops and branches leave the work open."""
    graph = model.main
    if core is Core.OTHER or any(node.op in CONTROL_FLOW - {Op.CALL_ONCE} for node in graph.nodes):
        return None
    counts = {}
    for node in graph.nodes:
        work = work_of(graph, node)
        costs = next(_costs(core)[kernel] for kernel in work.kernels if kernel in _costs(core))
        counts[node.name] = round(sum(cost * work.amounts.get(name, 0) for name, cost in costs.items()))
    return counts
