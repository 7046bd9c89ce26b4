"""Searching the layers' widths for the best result within a budget.

The recipes form a ladder from the most accurate to the smallest. Each rung narrows one more layer: the one that
saves the most bytes for what it costs at the outputs. Real conversions then find the last rung that is in budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from qtquant.data import Samples
from qtquant.data.samples import choice
from qtquant.errors import DataError, RecipeError
from qtquant.graph import Editor, Model, Node
from qtquant.graph.layers import weighted_layers
from qtquant.graph.scaling import layout_of
from qtquant.measure.outputs import score
from qtquant.numerics.constraints import Constraints, Grid
from qtquant.numerics.solver import fit_nearest
from qtquant.passes.conversion import Conversion
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import StepCache, run_pipeline
from qtquant.passes.weights.matrix import LayerMatrix
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for, rule_name
from qtquant.search.sensitivity import sensitivities

_FEWEST_TO_SPLIT, _FOLDS = 32, 4


@dataclass(frozen=True)
class Budget:
    kind: Literal["max_bytes", "min_sqnr", "max_drop"]
    value: float

    def holds(self, figure: float) -> bool:
        return figure >= self.value if self.kind == "min_sqnr" else figure <= self.value

    def text(self, figure: float) -> str:
        return {"max_bytes": "{:,.0f} bytes", "min_sqnr": "{:.1f} dB", "max_drop": "{:.1f} points of top-1"}[
            self.kind
        ].format(figure)


@dataclass(frozen=True)
class _Narrowing:
    layer: str
    bits: int
    saved_bytes: float
    cost: float


class _Trial(Progress):
    """Shows a whole conversion as one task."""

    def __init__(self, outer: Progress, passes: int) -> None:
        self._outer, self._passes, self._begun = outer, passes, 0

    def begin(self, task: str) -> None:
        self._begun += 1

    def advance(self, done: int, total: int) -> None:
        self._outer.advance(
            min(int(100 * (self._begun - 1 + done / max(total, 1))), 100 * self._passes), 100 * self._passes
        )

    def check(self) -> None:
        self._outer.check()


def tune(
    source: Model,
    recipe: Recipe,
    samples: Samples,
    budget: Budget,
    progress: Progress = SILENT,
    cache: StepCache | None = None,
) -> Conversion:
    """Only calibration samples steer it. The result's recipe gives the same bytes again."""
    if recipe.quantize.mode in ("none", "float16") or recipe.quantize.do_simulation:
        raise RecipeError("quantize.mode: tuning chooses weight widths, so it needs integer weights and no simulation")
    if not np.isfinite(budget.value):
        raise RecipeError(f"the budget must be a number, not {budget.value}")
    return _Search(
        source, recipe.with_values({"quantize.weight_bits": 8}), samples, budget, progress, cache or StepCache()
    ).best()


class _Search:
    def __init__(
        self, source: Model, recipe: Recipe, samples: Samples, budget: Budget, progress: Progress, cache: StepCache
    ) -> None:
        self._source, self._recipe, self._samples, self._budget = source, recipe, samples, budget
        self._progress, self._cache, self._trials = progress, cache, 0
        self._judging = samples
        if budget.kind != "max_bytes" and len(samples) >= _FEWEST_TO_SPLIT:
            # The samples that the weights are fitted to flatter them, so the others judge.
            fitted = min(recipe.quantize.solver_samples, len(samples) // 2)
            self._recipe = recipe.with_values({"quantize.solver_samples": fitted})
            self._judging = samples.take(np.setdiff1d(np.arange(len(samples)), choice(len(samples), fitted)))

    def best(self) -> Conversion:
        widest, figure = self._try(self._recipe)
        by_size = self._budget.kind == "max_bytes"
        if self._budget.holds(figure) and by_size:
            return widest
        if not self._budget.holds(figure) and not by_size:
            return self._widened(figure)
        ladder = self._ladder(widest)
        return self._first_that_fits(ladder) if by_size else self._last_that_holds(ladder, widest)

    def _try(self, recipe: Recipe) -> tuple[Conversion, float]:
        self._trials += 1
        self._progress.begin(f"Trial {self._trials}")
        passes = sum(pass_.enabled(recipe) for pass_ in PASSES)
        conversion = run_pipeline(
            self._source, recipe, self._samples, progress=_Trial(self._progress, passes), cache=self._cache
        )
        if self._budget.kind == "max_bytes":
            return conversion, flash_bytes(conversion)
        figure, count = self._accuracy(conversion, self._judging), len(self._judging)
        if count < 4 * _FOLDS:
            return conversion, figure
        # The last recipe to pass is likely one that passed by luck, so each must pass by a standard error.
        folds = [self._accuracy(conversion, self._judging.take(range(at, count, _FOLDS))) for at in range(_FOLDS)]
        error = float(np.std(folds, ddof=1) / np.sqrt(_FOLDS))
        return conversion, figure - error if self._budget.kind == "min_sqnr" else figure + error

    def _accuracy(self, conversion: Conversion, samples: Samples) -> float:
        answers, by_output = score(self._source, conversion.model, samples)
        if self._budget.kind == "min_sqnr":
            return float(np.mean(by_output))
        before = answers.share(answers.original_classes, answers.labels)
        if before is None or answers.top1 is None:
            raise DataError("a budget in points of accuracy needs a classifier and labelled calibration samples")
        return before - answers.top1

    def _impossible(self, nearest: float) -> RecipeError:
        budget = self._budget
        return RecipeError(
            f"the budget of {budget.text(budget.value)} cannot be met; the nearest is {budget.text(nearest)}"
        )

    def _widened(self, figure: float) -> Conversion:
        if self._recipe.quantize.mode == "integer" and self._recipe.quantize.activation_bits == 8:
            conversion, wider = self._try(self._recipe.with_values({"quantize.activation_bits": 16}))
            if self._budget.holds(wider):
                return conversion
            figure = max(figure, wider) if self._budget.kind == "min_sqnr" else min(figure, wider)
        raise self._impossible(figure)

    def _ladder(self, widest: Conversion) -> list[_Narrowing]:
        self._progress.begin("Rank the layers")
        reference = widest.reference
        computes = {node.name: node for node in widest.model.main.nodes}
        editor, layers = Editor(reference.main), []
        for node, weights in weighted_layers(reference.main):
            lowered, rule = computes.get(node.name), rule_for(self._recipe.layers, node)
            if (
                lowered
                and not (lowered.float_reason or rule.weight_bits or rule.quantizer)
                and (widths := self._widths(lowered))
            ):
                constraints = Constraints(Grid(4, self._recipe.quantize.per_channel))
                matrix = LayerMatrix(
                    editor, editor.set_input(node, layout_of(node).index, replace(weights, constraints=constraints))
                )
                editor.set_input(
                    node,
                    layout_of(node).index,
                    matrix.fitted(fit_nearest(matrix.weights(), constraints, matrix.scale_floor())),
                )
                layers.append((node, weights.size, widths))
        costs = sensitivities(
            reference, reference.with_graph(0, editor.finish()), self._samples, self._progress, centred=True
        )
        rungs = []
        for node, size, widths in layers:
            noise = 10 ** (-costs.get(node.name, 0.0) / 10)
            # Each bit less quadruples the error.
            rungs += [
                _Narrowing(
                    rule_name(node, self._source),
                    bits,
                    size * (wider - bits) / 8,
                    noise * (4.0 ** (4 - bits) - 4.0 ** (4 - wider)),
                )
                for wider, bits in zip((8, *widths), widths, strict=False)
            ]
        return sorted(rungs, key=lambda rung: rung.cost / rung.saved_bytes)

    def _widths(self, node: Node) -> tuple[int, ...]:
        """The widths at which the layer takes less flash on the target."""
        profile, settings = self._recipe.profile, self._recipe.quantize
        if profile.encodes_weights or self._recipe.compress.lookup_tables:
            return 6, 5, 4, 3, 2
        per_channel = settings.per_channel and (settings.per_channel_dense or node.op != "FULLY_CONNECTED")
        return (
            (4,)
            if profile.packs_int4("DEQUANTIZE" if node.compute == "float" else node.op, node.compute, per_channel)
            else ()
        )

    def _recipe_at(self, rungs: Sequence[_Narrowing]) -> Recipe:
        widths = {rung.layer: rung.bits for rung in rungs}
        rules: list[dict[str, Any]] = [{"match": layer, "weight_bits": bits} for layer, bits in widths.items()]
        # Shorter names cost no accuracy, so a budget in bytes takes them first.
        names = {"compress.strip_names": True} if self._budget.kind == "max_bytes" else {}
        return self._recipe.with_values({"layers": [*self._recipe.to_dict()["layers"], *rules], **names})

    def _first_that_fits(self, ladder: list[_Narrowing]) -> Conversion:
        """Sizes add up, so each trial tells how many more rungs are needed."""
        count, saved = 0, np.cumsum([0, *(rung.saved_bytes for rung in ladder)])
        while True:
            conversion, figure = self._try(self._recipe_at(ladder[:count]))
            if self._budget.holds(figure):
                return conversion
            if count == len(ladder):
                raise self._impossible(figure)
            count = min(int(np.searchsorted(saved, saved[count] + figure - self._budget.value)), len(ladder))

    def _last_that_holds(self, ladder: list[_Narrowing], best: Conversion) -> Conversion:
        low, high = 0, len(ladder) + 1
        while high - low > 1:
            middle = (low + high) // 2
            conversion, figure = self._try(self._recipe_at(ladder[:middle]))
            low, high, best = (middle, high, conversion) if self._budget.holds(figure) else (low, middle, best)
        return best


def flash_bytes(conversion: Conversion) -> int:
    """The file's size, with the weights at their encoded size where the target stores them so."""
    encoded = next((step.facts["encoded"] for step in conversion.steps if "encoded" in step.facts), None)
    graph = conversion.model.main
    stored = sum(
        graph.tensors[node.inputs[1]].nbytes for node in graph.nodes if encoded and node.name in encoded.layers
    )
    return len(conversion.content) - stored + (sum(encoded.layers.values()) if encoded else 0)
