"""The `[finetune]` table."""

from qtquant.recipe.section import Section, setting


class FinetuneSettings(Section):
    epochs: int = setting(0, "Epochs", "Passes of training over the samples; 0 for none.", ge=0, le=10_000)
