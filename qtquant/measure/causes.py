"""Which of a recipe's choices cost accuracy, and the changes that win it back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qtquant.errors import RecipeError
from qtquant.findings import Code, Finding, Remedy
from qtquant.recipe import Recipe
from qtquant.wording import capitalized, listed

_MENDING_CODES = (Code.RUINED, Code.UNLIKE_RANGES)
# Each says that some values need more than 8 bits.
_WIDER_CODES = (*_MENDING_CODES, Code.MENDED, Code.LEFT_IN_FLOAT)
_MOST_NAMED = 2


class Cause(NamedTuple):
    # Follows "because".
    reason: str
    # In the imperative.
    advice: str
    # By dotted key.
    values: Mapping[str, Any]


class Explanation(NamedTuple):
    reason: str
    advice: str
    remedies: tuple[Remedy, ...]


def explain_loss(recipe: Recipe, findings: Sequence[Finding], *, may_widen: bool = True) -> Explanation:
    """The first remedy takes one step back on each choice that is harsher than `int8`'s.

    One at a time would often show nothing, since any of them may ruin a model alone.
    """
    if harsh := _possible(recipe, _harsh_choices(recipe, findings)):
        remedies = [_as_remedy(harsh)]
        if len(harsh) > 1:
            remedies += [_as_remedy([cause]) for cause in harsh]
        reasons = listed([cause.reason for cause in harsh[:_MOST_NAMED]])
        return Explanation(reasons, listed(cause.advice for cause in harsh), tuple(remedies))
    if may_widen and (wider := _possible(recipe, _wider_forms(recipe, findings))[:_MOST_NAMED]):
        return Explanation(wider[0].reason, wider[0].advice, tuple(_as_remedy([cause]) for cause in wider))
    reason = "the model is sensitive even to the rounding that this target needs"
    return Explanation(reason, "rank its layers, and fine-tune or retrain the worst", ())


def _as_remedy(causes: Sequence[Cause]) -> Remedy:
    advice = listed((cause.advice for cause in causes), _MOST_NAMED)
    return Remedy(capitalized(advice), {key: new for cause in causes for key, new in cause.values.items()})


def _possible(recipe: Recipe, causes: Iterable[Cause]) -> list[Cause]:
    """Those whose change the target allows, each with only the keys that it does change."""
    possible = []
    for cause in causes:
        try:
            values = recipe.with_values(cause.values).differences(recipe)
        except RecipeError:
            continue
        if values:
            possible.append(cause._replace(values=values))
    return possible


def _harsh_choices(recipe: Recipe, findings: Sequence[Finding]) -> Iterator[Cause]:
    """The likeliest to ruin a model first."""
    quantize = recipe.quantize
    if quantize.mode == "integer" and quantize.calibrate_mode == "global_scale":
        advice = "take the ranges from calibration samples"
        yield Cause("every activation has one fixed range", advice, {"quantize.calibrate_mode": "mse"})
    if any(finding.code in _MENDING_CODES for finding in findings):
        yield Cause("rounding ruins some layers", "let them be mended", {"quantize.mend": True})
    if quantize.io_type in ("int8", "uint8") and (
        quantize.activation_bits == 16 or any(finding.code in _WIDER_CODES for finding in findings)
    ):
        yield Cause("the inputs and outputs are held to 8 bits", "let them be wider", {"quantize.io_type": "auto"})
    yield from _weight_choices(recipe)
    if not quantize.has_integer_weights:
        return
    if not (quantize.compensate_rounding and quantize.bias_correction):
        values: dict[str, Any] = {"quantize.compensate_rounding": True, "quantize.bias_correction": True}
        values |= {"quantize.equalize": True, "quantize.weight_scale": "mse"}
        yield Cause("rounding is not compensated", "compensate the rounding", values)
    elif not quantize.equalize:
        yield Cause("channels of unlike size share a range", "equalize them", {"quantize.equalize": True})
    if quantize.mode == "integer" and quantize.calibrate_mode not in ("mse", "global_scale"):
        reason = f"the activations' ranges are by {quantize.calibrate_mode}"
        yield Cause(reason, "choose the ranges by least error", {"quantize.calibrate_mode": "mse"})


def _weight_choices(recipe: Recipe) -> Iterator[Cause]:
    quantize, compress = recipe.quantize, recipe.compress
    if quantize.weight_bits < 8:
        bits = 4 if quantize.weight_bits < 4 else 8
        values = {"quantize.weight_bits": bits, "quantize.block_size": quantize.block_size if bits == 4 else 0}
        yield Cause(f"the weights have {quantize.weight_bits} bits", f"use {bits}-bit weights", values)
    if compress.sparsity:
        # Above a half, accuracy falls steeply.
        sparsity = 0.4 if compress.sparsity > 0.6 else 0.0
        advice = f"prune {sparsity:.0%}" if sparsity else "do not prune"
        yield Cause(f"{compress.sparsity:.0%} of the weights are pruned", advice, {"compress.sparsity": sparsity})
    if compress.clusters:
        clusters = 16 if compress.clusters < 16 else 0
        advice = f"use {clusters} clusters" if clusters else "do not cluster"
        yield Cause(f"the weights are in {compress.clusters} clusters", advice, {"compress.clusters": clusters})
    if any(rule.narrows for rule in recipe.layers):
        kept = [rule.model_dump(exclude_none=True) for rule in recipe.layers if not rule.narrows]
        if all(rule.tuned for rule in recipe.layers if rule.narrows):
            yield Cause("tuning has narrowed some weights", "widen them again", {"layers": kept})
        else:
            yield Cause("layer rules narrow some weights", "drop those rules", {"layers": kept})
    if quantize.has_integer_weights and not quantize.per_channel:
        yield Cause("each layer's weights share one scale", "scale each channel", {"quantize.per_channel": True})


def _wider_forms(recipe: Recipe, findings: Sequence[Finding]) -> Iterator[Cause]:
    """For a model that even the gentlest choices at this width harm. Each costs speed or bytes."""
    quantize = recipe.quantize
    unquantized = {"quantize.activation_bits": 8, "quantize.io_type": "auto", "quantize.do_simulation": False}
    unquantized |= {"quantize.qnoise_factor": 1.0, "compress.lookup_tables": False, "quantize.block_size": 0}
    if any(finding.code is Code.TRANSFORMER for finding in findings):
        reason = "one 8-bit range cannot serve all of a transformer's tokens"
        yield Cause(reason, "quantize its activations as it runs", unquantized | {"quantize.mode": "dynamic"})
    if quantize.mode == "integer" and quantize.activation_bits == 8:
        values = {"quantize.activation_bits": 16, "quantize.io_type": "auto"}
        yield Cause("8 bits are probably too few for its activations", "use 16-bit activations", values)
    if quantize.mode in ("integer", "dynamic"):
        values = unquantized | {"quantize.mode": "weight_only"}
        yield Cause("rounding its activations probably harms it", "quantize only the weights", values)
    if quantize.has_integer_weights:
        yield Cause(
            "8 bits are probably too few for its weights", "use float16", unquantized | {"quantize.mode": "float16"}
        )
    if quantize.mode != "none":
        yield Cause("it is sensitive to any rounding", "stay in float", unquantized | {"quantize.mode": "none"})
