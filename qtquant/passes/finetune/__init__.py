"""Training the quantized model towards the float one. TensorFlow is imported only if this runs."""

from qtquant.errors import DataError
from qtquant.graph import Model
from qtquant.passes.base import Context, Pass

_LEAST_SAMPLES = 10


def _finetune(model: Model, context: Context) -> Model:
    if not context.samples or context.samples.random or len(context.samples) < _LEAST_SAMPLES:
        raise DataError(f"finetune.epochs: training needs real samples, at least {_LEAST_SAMPLES} and better thousands")
    from qtquant.passes.finetune.training import train

    if len(model.entries) > 1:
        context.warn("only the first signature is fine-tuned")
    return model.with_graph(0, train(model, context))


FINETUNE = Pass("Fine-tune", _finetune, ("samples", "finetune"), applies=lambda recipe: recipe.finetune.epochs > 0)
