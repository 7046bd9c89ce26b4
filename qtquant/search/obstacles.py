"""What to say when nothing keeps to the limits: how near it came, what is in the way, and which boards would do."""

from collections.abc import Iterator

from qtquant.backends.arena import device_arena, device_builds
from qtquant.errors import RecipeError
from qtquant.findings import Code
from qtquant.graph import DType, Graph, Node, Tensor
from qtquant.graph.layers import weights_of
from qtquant.measure.fit import peak_layers
from qtquant.passes.memory.settings import plans_memory
from qtquant.recipe.boards import boards
from qtquant.recipe.targets import BackendId
from qtquant.search.limits import Limits, Measure, limits_text
from qtquant.search.trials import Trial
from qtquant.wording import capitalized, listed, size_text

_MOST_BOARDS = 3
# Of a budget: what takes this much of it is named.
_LARGE_SHARE = 0.3


def impossible(nearest: Trial, limits: Limits) -> RecipeError:
    broken = nearest.broken(limits)
    figures = listed(limit.measure.text(nearest.figure(limit.measure)) for limit in broken)
    kept = tuple(limit for limit in limits if limit not in broken and limit.measure.is_size)
    within = f" within {limits_text(kept)}" if kept else ""
    sentences = [f"the budget of {limits_text(broken)} cannot be met{within}; the nearest is {figures}"]
    for limit in broken:
        if limit.measure is Measure.RAM:
            sentences.append("; ".join(_in_ram(nearest, limit.value)))
        elif limit.measure is Measure.FLASH:
            sentences.append(_in_flash(nearest, is_ram_limited=any(one.measure is Measure.RAM for one in limits)))
        elif any(rule.tuned for rule in nearest.recipe.layers):
            sentences.append("the weights had to be narrowed to fit")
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
    if profile.backend is BackendId.LITERT:
        return None
    ram = {profile.helium: footprint.ram}
    if not profile.accelerator:
        ram[not profile.helium] = device_arena(trial.conversion.model, device_builds(helium=not profile.helium)).needed
    fitting = {
        name: board
        for name, board in boards().items()
        if profile.name in board.targets
        and footprint.flash <= board.flash_for_model
        and ram.get(board.has_helium, footprint.ram) <= board.ram_for_model
    }
    return sorted(fitting, key=lambda name: (fitting[name].ram, fitting[name].flash))


def _in_ram(trial: Trial, most: float) -> Iterator[str]:
    graph, footprint, recipe = trial.conversion.model.main, trial.footprint, trial.recipe
    if not plans_memory(recipe):
        yield f"{recipe.profile.title} lays out its own memory, so only a smaller input or model needs less"
        return
    peak = max(footprint.in_use.values(), default=0)
    at_peak = [node for node in graph.nodes if node.name in peak_layers(footprint)[:1]]
    for node in at_peak:
        # A tile's node is known by its layer.
        name = node.name if node in trial.conversion.untiled_model.main.nodes else node.origins[0]
        how = (
            f"even with {recipe.memory.tiles} tiles a side" if recipe.memory.tiles > 1 else "which tiles do not lessen"
        )
        yield f"{size_text(peak)} are in use at '{name}', {how}"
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
