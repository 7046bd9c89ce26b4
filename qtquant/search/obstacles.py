"""What to say when nothing keeps to the limits: how near it came, what is in the way, and which boards would do."""

from collections.abc import Iterator

from qtquant.backends.arena import device_arena, device_builds
from qtquant.errors import RecipeError
from qtquant.findings import Code
from qtquant.graph import DType, Graph, Node, Tensor
from qtquant.graph.layers import weights_of
from qtquant.measure.fit import peak_layers, ram_with_cmsis_nn
from qtquant.passes.memory.settings import plans_memory
from qtquant.passes.memory.sharing import scratch_bytes
from qtquant.passes.memory.tiles.cutting import layer_of
from qtquant.recipe.boards import boards
from qtquant.recipe.hardware import Core
from qtquant.search.limits import Limits, Measure, limits_text
from qtquant.search.trials import Trial
from qtquant.wording import capitalized, listed, size_text

_MOST_BOARDS = 3
# Of a budget: what takes this much of it is named.
_LARGE_SHARE = 0.3
_MUCH_LESS = 0.95


def impossible(nearest: Trial, limits: Limits) -> RecipeError:
    broken = nearest.broken(limits)
    # Where the RAM cannot be met, nothing was narrowed, so the other figures say little.
    broken = tuple(limit for limit in broken if limit.measure is Measure.RAM) or broken
    figures = listed(limit.measure.text(nearest.figure(limit.measure)) for limit in broken)
    kept = tuple(limit for limit in limits if limit.measure.is_size and not nearest.excess(limit))
    within = f" within {limits_text(kept)}" if kept else ""
    sentences = [f"the budget of {limits_text(broken)} cannot be met{within}; the nearest is {figures}"]
    for limit in broken:
        if limit.measure is Measure.RAM:
            sentences.append("; ".join(_in_ram(nearest, limit.value)))
        elif limit.measure is Measure.FLASH:
            sentences.append(_in_flash(nearest, is_ram_limited=any(one.measure is Measure.RAM for one in limits)))
        elif any(rule.tuned for rule in nearest.recipe.layers):
            sentences.append("the weights had to be narrowed to fit")
    budgets = nearest.recipe.device.budgets()
    if (
        budgets
        and budgets.ram_reserved
        and any(limit.measure is Measure.RAM and limit.value == budgets.ram for limit in broken)
    ):
        reserve = size_text(budgets.ram_reserved)
        sentences.append(f"the budget leaves an estimated {reserve} to the application; device.ram sets another")
    fitting = boards_for(nearest) if any(limit.measure.is_size for limit in broken) else None
    if fitting:
        sentences.append(f"that would fit {listed(fitting, _MOST_BOARDS)}")
    elif fitting is not None:
        sentences.append("that would fit none of the known boards")
    text = ". ".join([sentences[0], *map(capitalized, filter(None, sentences[1:]))])
    return RecipeError(text, code=Code.BUDGET_NOT_MET)


def boards_for(trial: Trial) -> list[str] | None:
    """Those that hold its file, the least RAM first. None where the target is for no board."""
    profile, footprint = trial.recipe.profile, trial.footprint
    if not profile.is_micro:
        return None
    ram = {profile.helium: footprint.ram}
    if not profile.accelerator:
        other = profile.on(Core.DSP if profile.helium else Core.HELIUM)
        ram[other.helium] = device_arena(trial.conversion.model, device_builds(other)).needed
    fitting = {
        name: board
        for name, board in boards().items()
        if profile.name in board.targets
        and name != trial.recipe.device.board
        and footprint.flash <= board.flash_for_model
        and ram.get(board.has_helium, footprint.ram) <= board.ram_for_model
    }
    return sorted(fitting, key=lambda name: (fitting[name].ram, fitting[name].flash))


def _in_ram(trial: Trial, most: float) -> Iterator[str]:
    graph, footprint, recipe = trial.conversion.model.main, trial.footprint, trial.recipe
    if not plans_memory(recipe):
        yield "Vela lays out the memory, and no tiles that were tried make it need so little"
        return
    peak = max(footprint.in_use.values(), default=0)
    for name in peak_layers(footprint)[:1]:
        how = (
            f"even with {recipe.memory.tiles} tiles a side" if recipe.memory.tiles > 1 else "which tiles do not lessen"
        )
        yield f"{size_text(peak)} are in use at '{name}', {how}"
        builds = device_builds(recipe.profile)
        scratch = max(scratch_bytes(graph, node, builds) for node in graph.nodes if layer_of(node.name) == name)
        if scratch >= _LARGE_SHARE * peak:
            yield f"its kernel takes {size_text(scratch)} of that as scratch"
    if (with_cmsis := ram_with_cmsis_nn(trial.conversion.model, recipe.profile)) < _MUCH_LESS * footprint.ram:
        yield f"with CMSIS-NN it needs {size_text(with_cmsis)}, so set device.cmsis_nn if the firmware has that"
    if (inputs := sum(graph.tensors[name].nbytes for name in graph.inputs)) >= _LARGE_SHARE * most:
        yield f"the input alone takes {size_text(inputs)}"
    if (lasting := footprint.ram - peak) >= _LARGE_SHARE * most:
        yield f"Micro keeps {size_text(lasting)} for the operators and their state"


def _in_flash(trial: Trial, *, is_ram_limited: bool) -> str:
    graph, recipe = trial.conversion.untiled_model.main, trial.recipe
    layers = _largest_first(graph)
    if not layers or recipe.profile.accelerator or recipe.compress.lookup_tables:
        return "the weights are as narrow as tuning makes them"
    node, weights = layers[0]
    total = sum(tensor.nbytes for tensor in {one.data: one for _, one in layers}.values())
    text = f"the weights take {size_text(total)}, the most in '{node.name}' ({size_text(weights.nbytes)})"
    if weights.dtype is DType.INT4:
        return f"{text}, at the least width that {recipe.profile.title} packs"
    if is_ram_limited and recipe.profile.packs_int4(node.op, node.compute, per_channel=False):
        return f"{text}, for which 4 bits would need more RAM"
    return f"{text}, which cannot be narrowed"


def _largest_first(graph: Graph) -> list[tuple[Node, Tensor]]:
    layers = [(node, weights) for node in graph.nodes if (weights := weights_of(graph, node))]
    return sorted(layers, key=lambda layer: -layer[1].nbytes)
