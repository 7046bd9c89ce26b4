"""Where to start and end the tiles, and how many to cut."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from qtquant.backends.arena import Build, device_arena
from qtquant.backends.arena.lasting import lasting_bytes
from qtquant.graph import Graph, Model, Node
from qtquant.graph.layers import multiply_accumulates
from qtquant.passes.memory.plan import planned
from qtquant.passes.memory.sharing import least_in_use
from qtquant.passes.memory.tiles.blocks import Block, tileable_runs
from qtquant.passes.memory.tiles.cutting import grid_of, tiled
from qtquant.progress import SILENT, Progress
from qtquant.recipe.memory import MOST_TILES

# Once the halo doubles the whole model's work, deeper cuts are not tried.
_MOST_EXTRA_WORK = 1.0
_MOST_STARTS = 3


@dataclass(frozen=True)
class Tiling:
    model: Model
    count: int
    grid: tuple[int, int]
    # The tensor that is cut into patches, and the nodes that then run on each.
    source: str
    layers: tuple[Node, ...]
    # In bytes, under a perfect plan.
    ram: int
    # As a share of the whole model's multiply-adds.
    extra_work: float

    @property
    def recipe_values(self) -> dict[str, int | str]:
        return {"memory.tiles": self.count, "memory.tiled_through": self.layers[-1].name}

    @property
    def grid_text(self) -> str:
        return "×".join(map(str, self.grid))


def least_ram(model: Model, builds: Sequence[Build]) -> int:
    return max(least_in_use(model.main, builds), default=0) + max(lasting_bytes(model, build) for build in builds)


def tilings(
    model: Model, counts: Iterable[int], builds: Sequence[Build], *, through: str = "", progress: Progress = SILENT
) -> list[Tiling]:
    """Those worth a look. They take in the peak or, if `through` names a layer, end there."""
    if len(model.graphs) > 1:
        return []
    graph = model.main
    found: list[Tiling] = []
    work, cuts = _work(graph), list(_cuts(graph, builds, through))
    for count in progress.each(list(counts)):
        for blocks in cuts:
            grid = grid_of(graph, blocks, count)
            if grid == (1, 1):
                continue
            result = model.with_graph(0, tiled(graph, blocks, count))
            extra_work = _work(result.main) / work - 1 if work else 0.0
            if extra_work > _MOST_EXTRA_WORK and found and not through:
                break
            layers = tuple(node for block in blocks for node in block.nodes)
            found.append(Tiling(result, count, grid, blocks[0].source, layers, least_ram(result, builds), extra_work))
    return found


def tilings_within(
    found: Iterable[Tiling], most_ram: int, builds: Sequence[Build], progress: Progress, *, fewest_nodes: bool = False
) -> Iterator[Tiling]:
    """Those that fit once they are planned: the least extra work first, or the fewest nodes, which take flash."""
    fitting = [tiling for tiling in found if tiling.ram <= most_ram]
    fitting.sort(key=lambda tiling: (len(tiling.model.main.nodes) if fewest_nodes else 0, tiling.extra_work))
    for tiling in progress.each(fitting):
        if device_arena(planned(tiling.model, builds), builds).needed <= most_ram:
            yield tiling


def all_tilings(model: Model, builds: Sequence[Build], progress: Progress) -> list[Tiling]:
    """One for each choice that a recipe has: of those with the same count and end, the one that needs least."""
    best: dict[tuple[object, ...], Tiling] = {}
    for tiling in sorted(tilings(model, range(2, MOST_TILES + 1), builds, progress=progress), key=by_ram):
        best.setdefault(tuple(tiling.recipe_values.values()), tiling)
    return list(best.values())


def by_ram(tiling: Tiling) -> tuple[int, float]:
    return tiling.ram, tiling.extra_work


def _work(graph: Graph) -> int:
    return sum(multiply_accumulates(graph, node) for node in graph.nodes)


def _cuts(graph: Graph, builds: Sequence[Build], through: str) -> Iterator[list[Block]]:
    """The shallowest first."""
    in_use = dict(zip((node.name for node in graph.nodes), least_in_use(graph, builds), strict=True))
    peak = max(in_use, key=in_use.__getitem__, default="")
    for run in tileable_runs(graph):
        sizes = [graph.tensors[name].nbytes for name in (run[0].source, *(block.result for block in run))]
        at_peak = next((at for at, block in enumerate(run) if any(node.name == peak for node in block.nodes)), None)
        if through:
            ends = [at for at, block in enumerate(run) if through in (block.nodes[-1].name, *block.nodes[-1].origins)]
        else:
            ends = [] if at_peak is None else _useful_ends(run, sizes, at_peak, in_use)
        for end in ends:
            # The source stays alive through all tiles, so a later start is only worth it for a smaller one.
            last_start = end if at_peak is None else min(end, at_peak)
            starts = [at for at in range(last_start + 1) if all(sizes[at] < size for size in sizes[:at])]
            yield from (run[start : end + 1] for start in starts[-_MOST_STARTS:])


def _useful_ends(run: Sequence[Block], sizes: Sequence[int], at_peak: int, in_use: dict[str, int]) -> list[int]:
    """Going a block deeper pays only if it lowers the peak of what is left, or shrinks the result that is gathered."""
    names, figures = list(in_use), list(in_use.values())
    ends: list[int] = []
    best = None
    for end in range(at_peak, len(run)):
        rest = max(figures[names.index(run[end].nodes[-1].name) + 1 :], default=0)
        if best is None or (rest, sizes[end + 1]) < best:
            best = rest, sizes[end + 1]
            ends.append(end)
    return ends
