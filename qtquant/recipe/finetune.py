"""The `[finetune]` table."""

from typing import Self

from pydantic import model_validator

from qtquant.recipe.section import Conflict, Section, setting


class FinetuneSettings(Section):
    epochs: int = setting(0, "Epochs", "Passes of training over the samples; 0 for none.", ge=0, le=10_000)
    learning_rate: float = setting(
        0.004, "Learning rate", "The most that a weight moves in one step, in steps of its grid.", gt=0, le=10
    )
    batch_size: int = setting(32, "Batch size", "Samples in one step.", ge=1, le=4096)
    label_weight: float = setting(
        0.3,
        "Label weight",
        "The share of the loss that labels get, where there are any. The float model gets the rest.",
        ge=0,
        le=1,
    )
    noise_start: float = setting(0.0, "Noise start", "The share of training after which rounding begins.", ge=0, le=1)
    noise_finish: float = setting(
        0.2, "Noise finish", "The share of training after which rounding is complete.", ge=0, le=1
    )
    noise_exponent: float = setting(
        3.0, "Noise exponent", "Above 1, rounding sets in fast and completes slowly.", gt=0, le=100
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.noise_start > self.noise_finish:
            raise Conflict("finetune.noise_start", "is after finetune.noise_finish")
        return self
