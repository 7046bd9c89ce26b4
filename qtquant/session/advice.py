"""The preset that suits a model, where that is not the default."""

from qtquant.errors import RecipeError
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.graph import Model
from qtquant.graph.layers import rounds_inside
from qtquant.graph.transformers import is_transformer
from qtquant.recipe import Recipe

# The best first, each with what it gives.
_FOR_TRANSFORMERS = {
    "dynamic": "dynamic suits it best, and dynamic-int4 nearly halves its file",
    "int16x8": "int16x8 suits it best on this target",
}
# What those presets differ in from each other, and from the others.
_KEYS = ("quantize.mode", "quantize.weight_bits", "quantize.activation_bits", "quantize.block_size", "quantize.io_type")


def preset_advice(model: Model, recipe: Recipe) -> list[Finding]:
    """Nothing once the recipe has left 8-bit activations, or for a model that is quantized already."""
    quantize = recipe.quantize
    if (quantize.mode, quantize.activation_bits) != ("integer", 8):
        return []
    if not is_transformer(model.main) or rounds_inside(model):
        return []
    advice, remedies = "this target runs nothing wider, so expect a loss", tuple[Remedy, ...]()
    for name, phrase in _FOR_TRANSFORMERS.items():
        try:
            changed = recipe.with_values({key: Recipe.preset(name).get(key) for key in _KEYS})
        except RecipeError:
            continue
        advice, remedies = f"the preset {phrase}", (Remedy(f"Use {name}", changed.differences(recipe)),)
        break
    text = f"the model is a transformer, and those often lose much with 8-bit activations; {advice}"
    return [Finding(Code.TRANSFORMER, text, Subject.setting("quantize.mode"), remedies, Severity.NOTE)]
