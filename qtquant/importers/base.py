"""What an importer is: it turns a file into our graph, and gives the file's own outputs to check that against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from qtquant.findings import Finding
from qtquant.graph import Constant, Model
from qtquant.numerics.arrays import Array
from qtquant.recipe.data import DataSettings, ImageLayout


@dataclass(frozen=True)
class ImportOptions:
    # The user lets the model run its own code.
    allow_code: bool = False
    # Sizes for inputs that the model leaves open, by name.
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Recurrent layers become plain operators, even where there is a fused one.
    unroll: bool = False
    # Of images, in a format that has their channels first.
    layout: ImageLayout = "auto"

    @classmethod
    def of(cls, settings: DataSettings, *, allow_code: bool = False) -> Self:
        return cls(allow_code, settings.shapes, layout=settings.layout)


class Framework(Protocol):
    """The untouched source, loaded by whatever its author ran it with."""

    @property
    def is_narrow(self) -> bool:
        """Whether it computes in 16-bit floats, so that even a faithful float32 import differs from it."""

    def run(self, inputs: Sequence[Array], graph: int) -> list[Array]:
        """Inputs and outputs are in the order of that graph of the import, with a leading axis that counts the samples.

        Raises `RunError` where the framework cannot run them.
        """


@dataclass(frozen=True)
class Imported:
    model: Model
    # For people: "Keras 3".
    format: str
    # A `.tflite` gives its bytes, which LiteRT runs as they are. Any other format gives its framework.
    content: Constant | None = None
    framework: Framework | None = None
    findings: tuple[Finding, ...] = ()
    # Other files that were read, such as weights that lie beside the model.
    companions: tuple[Path, ...] = ()
    # The open shapes of the inputs whose sizes the importer had to choose. The model has those sizes.
    unsettled: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Whether it depends on the layout that is asked for, and is the simpler the more of its sizes are known.
    follows_samples: bool = False


@dataclass(frozen=True)
class Importer:
    load: Callable[[Path, ImportOptions], Imported]
    # For a process that was handed the import, and must load the framework again.
    open_framework: Callable[[Path, ImportOptions, Model], Framework] | None = None
