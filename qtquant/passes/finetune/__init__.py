"""Training the quantized model towards the float one. TensorFlow is imported only if this runs."""

from qtquant.errors import DataError
from qtquant.findings import Code, Remedy
from qtquant.graph import Model
from qtquant.passes.base import Context, Pass
from qtquant.passes.finetune.settings import TrainingSettings
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage

_LEAST_SAMPLES = 10


def _finetune(model: Model, context: Context[TrainingSettings]) -> Model:
    samples = context.settings.samples
    if not samples or samples.random or len(samples) < _LEAST_SAMPLES:
        raise DataError(
            f"finetune.epochs: training needs real samples, at least {_LEAST_SAMPLES} and better thousands",
            code=Code.NO_SAMPLES,
            remedies=(Remedy("Do without training", {"finetune.epochs": 0}),),
        )
    from qtquant.passes.finetune.training import train

    if len(model.entries) > 1:
        context.warn(Code.TRAINING_INCOMPLETE, "only the first signature is fine-tuned")
    return model.with_graph(0, train(model, samples, context))


FINETUNE = Pass(
    id=PassId.FINETUNE,
    stage=Stage.FINETUNE,
    run=_finetune,
    settings=TrainingSettings.of,
    needs=Form.ROUNDED,
    leaves=Form.ROUNDED,
    applies=lambda recipe: recipe.finetune.epochs > 0,
)
