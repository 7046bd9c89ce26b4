"""What the pass that fine-tunes a model may know. Its parts share it."""

from dataclasses import dataclass
from typing import Self

from qtquant.data import Samples
from qtquant.recipe import Recipe
from qtquant.recipe.finetune import FinetuneSettings


@dataclass(frozen=True)
class TrainingSettings:
    finetune: FinetuneSettings
    samples: Samples | None

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            finetune=recipe.finetune,
            samples=samples,
        )
