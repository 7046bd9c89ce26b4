"""The result of running a recipe on a model."""

from dataclasses import dataclass
from functools import cached_property

from qtquant.findings import Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.passes.identifiers import Stage
from qtquant.passes.records import Step, findings_of, has_tiles, model_before, product_of
from qtquant.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Conversion:
    recipe: Recipe
    steps: tuple[Step, ...]

    @property
    def model(self) -> Model:
        return self.steps[-1].model

    @property
    def float_model(self) -> Model:
        """Fused and equalized: its tensors and weights are what the result's stand for."""
        return model_before(self.steps, Stage.QUANTIZE)

    @property
    def untiled_model(self) -> Model:
        return model_before(self.steps, Stage.PACKAGE)

    @cached_property
    def untiled_file(self) -> TfliteFile | None:
        """None if the file has no tiles."""
        return TfliteFile.write(self.untiled_model) if has_tiles(self.steps) else None

    @cached_property
    def file(self) -> TfliteFile:
        """The very bytes that were verified, unless the passes stopped short of that."""
        return product_of(self.steps, TfliteFile) or TfliteFile.write(self.model)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return findings_of(self.steps)
