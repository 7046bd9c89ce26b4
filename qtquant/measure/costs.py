"""What each layer costs a model, in error, flash, RAM and time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from qtquant.graph import Model
from qtquant.graph.layers import multiply_accumulates
from qtquant.graph.memory import activation_bytes_by_node
from qtquant.measure.figures import count_text
from qtquant.measure.layers import constant_bytes
from qtquant.measure.noise import NEARLY_EXACT_DB
from qtquant.measure.probe import layer_nodes
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.passes.memory.tiles.cutting import layer_of
from qtquant.wording import percent_text, size_text, time_text


class Cost(Enum):
    """The values are titles."""

    ERROR = "Error"
    BYTES = "Bytes"
    RAM = "RAM"
    TIME = "Time"


class Basis(Enum):
    """What a cost is counted in. Only costs of one basis can be compared. The values explain them."""

    OUTPUT_SHARE = "Its share of the error at the model's outputs."
    OWN_ERROR = "The error that it adds to its own result, whatever that does at the outputs."
    CONSTANTS = "Its weights and other constants in the file."
    ARENA = "The arena in use while it runs, with the interpreter's own part."
    ACTIVATIONS = "The activations that are alive while it runs."
    MILLISECONDS = "Its estimated time on the device."
    INSTRUCTIONS = "Its estimated instructions on the device's core."
    MACS = "Its multiply-accumulates in one call."


@dataclass(frozen=True)
class LayerCosts:
    basis: Basis
    # In the order that the layers run. One that was not measured is left out.
    by_layer: Mapping[str, float] = field(default_factory=dict)

    def of_block(self, names: Iterable[str]) -> float | None:
        """What some layers cost together. Memory is reused, and errors of different results do not add up."""
        values = [self.by_layer[name] for name in names if name in self.by_layer]
        if not values:
            return None
        return max(values) if self.basis in (Basis.OWN_ERROR, Basis.ARENA, Basis.ACTIVATIONS) else sum(values)

    def text(self, value: float | None) -> str:
        if value is None:
            return "–"
        match self.basis:
            case Basis.OUTPUT_SHARE | Basis.OWN_ERROR:
                return percent_text(value)
            case Basis.CONSTANTS | Basis.ARENA | Basis.ACTIVATIONS:
                return size_text(value)
            case Basis.MILLISECONDS:
                return time_text(value)
            case Basis.INSTRUCTIONS:
                return f"{count_text(value)} instr."
            case Basis.MACS:
                return f"{count_text(value)} MACs"


Costs = Mapping[Cost, LayerCosts]


def cost_title(cost: Cost, costs: LayerCosts) -> str:
    titles = {Basis.OUTPUT_SHARE: "Share of error", Basis.OWN_ERROR: "Own error", Basis.MACS: "Work"}
    return titles.get(costs.basis, cost.value)


def costs_of_model(model: Model) -> Costs:
    """Those that can be counted without a run. Memory and time need fixed sizes."""
    graph = model.main
    nodes = layer_nodes(graph)
    costs = {Cost.BYTES: LayerCosts(Basis.CONSTANTS, {node.name: constant_bytes(graph, node) for node in nodes})}
    if not open_inputs(graph):
        costs[Cost.RAM] = LayerCosts(Basis.ACTIVATIONS, activation_bytes_by_node(graph))
        costs[Cost.TIME] = LayerCosts(Basis.MACS, {node.name: multiply_accumulates(graph, node) for node in nodes})
    return costs


def costs_of_run(run: Run) -> Costs:
    costs = {
        Cost.ERROR: _errors(run),
        Cost.BYTES: LayerCosts(Basis.CONSTANTS, {layer.name: layer.bytes for layer in run.layers}),
        Cost.RAM: _memory(run),
        Cost.TIME: _times(run),
    }
    return {cost: values for cost, values in costs.items() if values.by_layer}


def _noise_power(sqnr_db: float) -> float:
    return 0.0 if sqnr_db >= NEARLY_EXACT_DB else 10 ** (-sqnr_db / 10)


def _errors(run: Run) -> LayerCosts:
    noise = {layer.name: _noise_power(layer.output_sqnr_db) for layer in run.layers if layer.output_sqnr_db is not None}
    if noise:
        total = sum(noise.values()) or 1
        return LayerCosts(Basis.OUTPUT_SHARE, {name: 100 * power / total for name, power in noise.items()})
    own = {layer.name: _noise_power(layer.own_sqnr_db) for layer in run.layers if layer.own_sqnr_db is not None}
    return LayerCosts(Basis.OWN_ERROR, {name: 100 * power**0.5 for name, power in own.items()})


def _memory(run: Run) -> LayerCosts:
    footprint = run.measurement.footprint
    if not (footprint and footprint.in_use):
        graph = run.by_layer.main
        return LayerCosts(Basis.ACTIVATIONS, {} if open_inputs(graph) else activation_bytes_by_node(graph))
    # The interpreter's records and the gaps in the plan are there throughout, so the peak is the whole arena.
    overhead = footprint.ram - max(footprint.in_use.values())
    most: dict[str, float] = {}
    for name, size in footprint.in_use.items():
        most[layer_of(name)] = max(most.get(layer_of(name), 0), overhead + size)
    return LayerCosts(Basis.ARENA, most)


def _times(run: Run) -> LayerCosts:
    instructions = {layer.name: layer.instructions for layer in run.layers if layer.instructions is not None}
    device = run.measurement.device
    if not instructions:
        return LayerCosts(Basis.MACS, {layer.name: layer.macs for layer in run.layers})
    if not (device.device_ms and device.instructions):
        return LayerCosts(Basis.INSTRUCTIONS, instructions)
    ms_each = device.device_ms / device.instructions
    return LayerCosts(Basis.MILLISECONDS, {name: count * ms_each for name, count in instructions.items()})
