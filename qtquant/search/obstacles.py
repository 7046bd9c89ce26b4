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
from qtquant.search.limits import Limit, Limits, Measure, limits_text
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
    opening = f"the budget of {limits_text(broken)} cannot be met{within}; the nearest is {figures}"
    sentences = [_in_the_way(nearest, limit, limits) for limit in broken]
    sentences.append(_ram_reserve(nearest, broken))
    if any(limit.measure.is_size for limit in broken) and nearest.recipe.profile.is_micro:
        fitting = listed(_boards_for(nearest), _MOST_BOARDS) or "none of the known boards"
        sentences.append(f"that would fit {fitting}")
    text = ". ".join([opening, *(capitalized(sentence) for sentence in sentences if sentence)])
    return RecipeError(text, code=Code.BUDGET_NOT_MET)


def _in_the_way(trial: Trial, broken: Limit, limits: Limits) -> str:
    """What keeps the trial from meeting that one of the limits. Empty if nothing is known."""
    if broken.measure is Measure.RAM:
        return "; ".join(_in_ram(trial, broken.value))
    if broken.measure is Measure.FLASH:
        return _in_flash(trial, is_ram_limited=any(limit.measure is Measure.RAM for limit in limits))
    if any(rule.tuned for rule in trial.recipe.layers):
        return "the weights had to be narrowed to fit"
    return ""


def _ram_reserve(trial: Trial, broken: Limits) -> str:
    """Empty unless a broken limit is a board's RAM less its reserve."""
    budgets = trial.recipe.device.budgets()
    if budgets is None or budgets.ram is None or not budgets.ram_reserved:
        return ""
    if Limit(Measure.RAM, budgets.ram) not in broken:
        return ""
    reserve = size_text(budgets.ram_reserved)
    return f"the budget leaves an estimated {reserve} to the application; device.ram sets another"


def _boards_for(trial: Trial) -> list[str]:
    """The other boards that hold its file, the least RAM first."""
    profile, footprint = trial.recipe.profile, trial.footprint
    # By whether the core has Helium, whose kernels take other scratch.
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
    if at_peak := peak_layers(footprint):
        name, tiles = at_peak[0], recipe.memory.tiles
        how = f"even with {tiles} tiles a side" if tiles > 1 else "which tiles do not lessen"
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
    # Layers that share their weights store them once.
    total = sum({tensor.data: tensor.nbytes for _, tensor in layers}.values())
    text = f"the weights take {size_text(total)}, the most in '{node.name}' ({size_text(weights.nbytes)})"
    if weights.dtype is DType.INT4:
        return f"{text}, at the least width that {recipe.profile.title} packs"
    if is_ram_limited and recipe.profile.packs_int4(node.op, node.compute, per_channel=False):
        return f"{text}, for which 4 bits would need more RAM"
    return f"{text}, which cannot be narrowed"


def _largest_first(graph: Graph) -> list[tuple[Node, Tensor]]:
    layers = [(node, weights) for node in graph.nodes if (weights := weights_of(graph, node))]
    return sorted(layers, key=lambda layer: -layer[1].nbytes)
