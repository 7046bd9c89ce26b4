"""The pass that finds, by measuring, the layers that rounding ruins, and widens as few as mends them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code, Finding, Remedy
from qtquant.graph import Compute, Graph, Model, Node
from qtquant.graph.layers import multiply_accumulates
from qtquant.graph.operators import Category, operator_of
from qtquant.passes.base import Context, Pass
from qtquant.passes.cost import TimeLimit, Widths
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.quantize.annotate import annotated
from qtquant.passes.quantize.calibrate import CalibrateSettings, calibrated
from qtquant.passes.quantize.constants import with_rounded_constants
from qtquant.passes.quantize.damage import Damage, Gauge
from qtquant.passes.quantize.settings import AnnotateSettings, is_calibrated
from qtquant.passes.quantize.transformer_parts import Part, wide_parts
from qtquant.passes.records import widths_so_far
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed

# By the activations' bits. An output above this is left alone, and a tensor that reaches it is mended.
_SOUND_DB = {8: 32.0, 16: 50.0}
# A layer ruins its result if that ends up this far below sound, and loses this much in the one step.
_RUINED_DB, _COLLAPSE_DB = 8.0, 10.0
# Widening must win this much at the outputs. Less is the ordinary noise of many layers.
_WORTHWHILE_DB = 6.0
# What a narrower choice may give up: more for a layer, whose weights take four times the bytes in float.
_TOLERANCE_DB, _LAYER_TOLERANCE_DB = 1.0, 3.0
# It may give up anything while the outputs stay this far above sound.
_AMPLE_DB = 3.0
# The values that a layer amplifies may have been lost this many layers before it.
_DEPTHS = (0, 1, 2, 3, 4, 6, 9, 14)
_ROUNDS = 4
# Trials are counted and not timed, so that the result is the same on any computer.
_FEWEST_TRIALS, _MOST_TRIALS, _TRIAL_MACS = 6, 120, 2e10
_CALIBRATION_SAMPLES = 64


@dataclass(frozen=True)
class MendSettings:
    annotate: AnnotateSettings
    calibrate: CalibrateSettings
    mends: bool
    limit: TimeLimit

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        annotate, calibrate = AnnotateSettings.of(recipe, samples), CalibrateSettings.of(recipe, samples)
        return cls(annotate, calibrate, recipe.quantize.mend, TimeLimit.of(recipe))


class _Trial(NamedTuple):
    widths: Widths
    model: Model
    damage: Damage


class _Search:
    def __init__(self, index: int, samples: Samples, context: Context[MendSettings]) -> None:
        self._index, self._context = index, context
        self._float_model = context.model_before(Stage.QUANTIZE)
        self.graph = self._float_model.graphs[index]
        self._unmended = context.model_before(Stage.PROTECT).graphs[index]
        self._earlier_widths = widths_so_far(context.history)
        self._gauge = Gauge(self._float_model, index, samples, context.memo)
        self._sound_db = _SOUND_DB[context.settings.annotate.activation_bits]
        macs = sum(multiply_accumulates(self.graph, node) for node in self.graph.nodes) * len(self._gauge.samples)
        self._trials_left = min(max(int(_TRIAL_MACS / (macs + 1)), _FEWEST_TRIALS), _MOST_TRIALS)
        self._calibration = samples.at_most(max(len(self._gauge.samples), min(self._trials_left, _CALIBRATION_SAMPLES)))
        self.ruined: list[Node] = []
        # For a transformer, the titles of the parts that were widened as a whole.
        self.ruined_parts: list[str] = []

    def measured(self, model: Model, widths: Widths) -> _Trial:
        graph = with_rounded_constants(model.graphs[self._index], layers=widths)
        model = model.with_graph(self._index, graph)
        return _Trial(widths, model, self._gauge.damage(model))

    def with_all_weights_rounded(self, trial: _Trial) -> _Trial:
        """The outliers that were moved into a transformer's weights cost more than the solver makes up for."""
        every_node = [node.name for node in self.graph.nodes]
        rounded = self.measured(trial.model, dict.fromkeys(every_node, Compute.INT8))
        return _Trial(trial.widths, rounded.model, rounded.damage)

    def slowdown(self, widths: Widths) -> float:
        """With the mends of the passes before."""
        return self._context.settings.limit.slowdown(self._unmended, self.graph, {**self._earlier_widths, **widths})

    def quantized(self, widths: Widths, samples: Samples | None) -> tuple[Model, list[Finding]]:
        """Annotated and calibrated anew, with what that found."""
        settings, source, history = self._context.settings, self._context.source, self._context.history
        annotating = Context(settings.annotate, source, history)
        calibrating = Context(
            replace(settings.calibrate, samples=samples, solver_samples=None), source, history, memo=self._context.memo
        )
        model = calibrated(annotated(self._float_model, self._index, annotating, widths), self._index, calibrating)
        return model, [*annotating.findings, *calibrating.findings]

    def best(self, start: _Trial) -> _Trial | None:
        """None if the model is sound, or no widening is worth its cost."""
        by_parts = self._by_parts(start)
        # A transformer's stem or head may be ruined too.
        trial = start = by_parts or start
        for _ in range(_ROUNDS):
            if trial.damage.at_outputs.min() >= self._sound_db or not (ruined := self._ruined_in(trial)):
                break
            self.ruined += ruined
            trial = self._grown(trial, ruined)
        if self._gain(start, trial) < _WORTHWHILE_DB:
            self.ruined = []
            return by_parts
        return self._narrowed(trial, start.widths) if self._context.settings.mends else trial

    def _gain(self, before: _Trial, after: _Trial) -> float:
        """At the output that gains most, up to where more is of no use."""
        reached = np.minimum(after.damage.at_outputs, self._sound_db + _WORTHWHILE_DB)
        return float((reached - before.damage.at_outputs).max())

    def _by_parts(self, start: _Trial) -> _Trial | None:
        """A transformer loses a little in each of many operators, and widening any few of them shows no gain.

        So all its fragile parts are widened at once, and those that the outputs can do without are taken back.
        """
        parts = list(wide_parts(self.graph, self._context.settings.annotate.target))
        if not parts or start.damage.at_outputs.min() >= self._sound_db:
            return None
        allowed = {node.name for node in self.graph.nodes if self._may_widen(node)}

        def with_wide(chosen: list[Part]) -> _Trial:
            return self._try({name: width for part in chosen for name, width in part.widths.items() if name in allowed})

        best = with_wide(parts)
        if self._gain(start, best) < _WORTHWHILE_DB:
            return None
        for part in reversed(parts[1:]):
            others = [other for other in parts if other is not part]
            narrower = with_wide(others) if part.widths else best
            if self._gain(narrower, best) <= _TOLERANCE_DB:
                parts, best = others, narrower
        self.ruined_parts = [part.title for part in parts]
        return best

    def _try(self, widths: Widths) -> _Trial:
        self._trials_left -= 1
        self._context.progress.check()
        model, _ = self.quantized(widths, self._calibration)
        return self.measured(model, widths)

    def _may_widen(self, node: Node) -> bool:
        """A layer's own rule is the user's last word."""
        is_real = any(self.graph.tensors[name].is_float for name in (*node.inputs, *node.outputs) if name)
        is_widest = self._earlier_widths.get(node.name) is Compute.FLOAT
        settings = self._context.settings
        has_rule = settings.annotate.layer_precision.of(node) or settings.calibrate.layer_range.of(node)
        return is_real and not is_widest and not has_rule

    def _ruined_in(self, trial: _Trial) -> list[Node]:
        damage, known = trial.damage, {node.name for node in self.ruined}
        return [
            node
            for node in self.graph.nodes
            if node.name not in known
            and damage.of(node) < self._sound_db - _RUINED_DB
            and damage.lost_in(node) >= _COLLAPSE_DB
            and not self._gauge.gives_rare_scores(node)
            and self._gauge.own_sqnr(trial.model, node) < self._sound_db - _RUINED_DB
        ]

    def _grown(self, start: _Trial, ruined: list[Node]) -> _Trial:
        """Ever more of what leads up to the ruined layers goes to float, until their results are sound."""

        def level(trial: _Trial) -> float:
            return sum(min(trial.damage.of(node), self._sound_db + _RUINED_DB) for node in ruined) / len(ruined)

        best, tried = start, [start.widths]
        for depth in _DEPTHS:
            nodes = filter(self._may_widen, _leading_up_to(self.graph, ruined, depth))
            widths = {**start.widths, **{node.name: Compute.FLOAT for node in nodes}}
            if widths in tried or self._trials_left <= 0:
                continue
            tried.append(widths)
            trial = self._try(widths)
            if level(trial) > level(best) + _TOLERANCE_DB:
                best = trial
            if level(best) >= self._sound_db + _RUINED_DB - _TOLERANCE_DB:
                break
        return best

    def _narrowed(self, widest: _Trial, settled: Widths) -> _Trial:
        """Takes back what the outputs can do without, but for the `settled` widths."""
        trial, is_8_bit = widest, self._context.settings.annotate.activation_bits == 8
        self._trials_left += _FEWEST_TRIALS // 2

        def keep_if_within(widths: Widths, tolerance_db: float, ample_db: float = self._sound_db + _AMPLE_DB) -> None:
            nonlocal trial
            # On LiteRT, 16 bits are far slower than float.
            allowed = max(self._context.settings.limit.most_slowdown, self.slowdown(trial.widths))
            if widths != trial.widths and self._trials_left > 0 and self.slowdown(widths) <= allowed:
                narrower = self._try(widths)
                enough = np.minimum(trial.damage.at_outputs - tolerance_db, ample_db)
                if np.all(narrower.damage.at_outputs >= enough):
                    trial = narrower

        nodes = [node for node in self.graph.nodes if node.name in widest.widths and node.name not in settled]
        layers = [node for node in nodes if operator_of(node).category is Category.LAYER]
        in_16_bits = {**dict.fromkeys(trial.widths, Compute.INT16), **settled}
        if is_8_bit and self._context.settings.annotate.target.accelerator:
            # Float would leave the NPU, so 16 bits need only end the ruin.
            keep_if_within(in_16_bits, _LAYER_TOLERANCE_DB, self._sound_db - _RUINED_DB)
        elif is_8_bit:
            keep_if_within(in_16_bits, _LAYER_TOLERANCE_DB)
        for node in layers:
            keep_if_within(_without(trial.widths, node), _LAYER_TOLERANCE_DB)
            if is_8_bit and node.name in trial.widths:
                keep_if_within({**trial.widths, node.name: Compute.INT16}, _LAYER_TOLERANCE_DB)
        for node in nodes:
            if node not in layers:
                keep_if_within(_without(trial.widths, node), _TOLERANCE_DB)
        return trial


def _without(widths: Widths, node: Node) -> Widths:
    return {name: width for name, width in widths.items() if name != node.name}


def _leading_up_to(graph: Graph, last: Collection[Node], depth: int) -> list[Node]:
    nodes = {node.name: node for node in last}
    for _ in range(depth):
        producers = [graph.producer(name) for node in nodes.values() for name in node.inputs]
        nodes |= {node.name: node for node in producers if node}
    return list(nodes.values())


def _mend(model: Model, context: Context[MendSettings]) -> Model:
    samples = context.settings.calibrate.samples
    if samples is None or samples.random:
        context.declined("Finding what rounding ruins needs real samples, and there are none")
        return model
    for index in model.entries:
        if not samples.feeds(model.graphs[index]):
            continue
        search = _Search(index, samples, context)
        start = search.measured(model, {})
        if (best := search.best(start)) is None:
            continue
        if search.ruined_parts:
            best = search.with_all_weights_rounded(best)
        slowdown = search.slowdown(best.widths)
        if context.settings.mends and slowdown <= context.settings.limit.most_slowdown:
            mended, findings = search.quantized(best.widths, samples)
            model = model.with_graph(index, mended.graphs[index])
            told = {finding.text for step in context.history for finding in step.findings}
            context.findings += [finding for finding in findings if finding.text not in told]
        _report(model.graphs[index], _ruined_text(search, best), start, best, slowdown, context)
    return model


def _ruined_text(search: _Search, best: _Trial) -> str:
    widened = [node for node in search.ruined if node.name in best.widths]
    return listed([*search.ruined_parts, *(f"'{node.name}'" for node in widened or search.ruined)])


def _report(
    graph: Graph, ruined: str, start: _Trial, best: _Trial, slowdown: float, context: Context[MendSettings]
) -> None:
    bits, limit = context.settings.annotate.activation_bits, context.settings.limit
    problem = f"{bits}-bit values ruin {ruined}"
    before, after = start.damage.at_outputs, best.damage.at_outputs
    output = np.argmax(after - before)
    gain = f"from {before[output]:.0f} to about {after[output]:.0f} dB"
    widened = [node for node in graph.nodes if node.name in best.widths]
    if not context.settings.mends or slowdown > limit.most_slowdown:
        text = f"{problem}; widening would take the outputs {gain}"
        if context.settings.mends:
            text += f", but {limit.exceeded_by(slowdown)}"
        context.warn(Code.RUINED, text, *widened, remedies=[limit.remedy(slowdown)])
        return
    widths = listed(sorted({str(node.compute) for node in widened if node.compute is not Compute.DYNAMIC}))
    text = f"{problem}, so {counted(len(widened), 'operator')} widened to {widths}, which takes the outputs {gain}"
    for name in graph.inputs:
        if graph.tensors[name].is_float and any(node.name in best.widths for node in _first_readers(graph, name)):
            text += f"; the input '{name}' is read in {widths}"
    for node in widened:
        context.changed(f"Compute in {node.compute}", node)
    context.warn(
        Code.MENDED, text, *widened, remedies=[Remedy(f"Keep to {bits} bits, at that loss", {"quantize.mend": False})]
    )


def _first_readers(graph: Graph, tensor: str) -> list[Node]:
    readers = graph.consumers(tensor)
    return [
        *readers,
        *(later for node in readers if operator_of(node).rounds for later in graph.consumers(node.output)),
    ]


MEND = Pass(
    id=PassId.MEND,
    stage=Stage.QUANTIZE,
    run=_mend,
    settings=MendSettings.of,
    needs=Form.CALIBRATED,
    leaves=Form.CALIBRATED,
    applies=is_calibrated,
)
