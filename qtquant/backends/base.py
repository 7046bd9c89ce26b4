"""What a backend is: the runtime or compiler that a target's files are for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from qtquant.errors import RecipeError
from qtquant.findings import Finding, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.graph.kernel_rules import kernel_problems
from qtquant.graph.memory import peak_activation_bytes
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe.targets import Target


class Runner(Protocol):
    """A file, loaded on a runtime as it is."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Real values in and out, in the file's order, with a leading axis that counts the samples."""


@dataclass(frozen=True)
class Footprint:
    """The bytes that a file takes on a device."""

    flash: int
    # The arena on a 32-bit core, which errs high if at all. On LiteRT, only the activations at their peak.
    ram: int
    # By node, in the order that they run: the activations and scratch that are alive meanwhile.
    in_use: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class DeviceFigures:
    """What only a target's own backend can tell. None stands for not measured."""

    micro_arena_bytes: int | None = None
    # Percent of the samples on which Micro's largest first output is at the place of LiteRT's.
    micro_agreement: float | None = None
    vela_flash_bytes: int | None = None
    vela_sram_bytes: int | None = None
    vela_weight_bytes: int | None = None
    vela_ms: float | None = None
    # Estimates for one call on a Cortex-M, and that at one instruction a cycle.
    instructions: int | None = None
    device_ms: float | None = None


@dataclass(frozen=True)
class Sizing:
    figures: DeviceFigures = DeviceFigures()
    footprint: Footprint | None = None
    # The nodes that a compiler really left to the CPU, where one ran.
    on_cpu: tuple[str, ...] | None = None
    # Why a figure is missing.
    findings: tuple[Finding, ...] = ()


class Backend:
    """The defaults suit a runtime that loads the file as it is, and has no figures of its own."""

    # Whether `size` has anything to say.
    sizes_models: ClassVar[bool] = False

    def __init__(self, target: Target) -> None:
        self.target = target

    def refusals(self, model: Model) -> list[str]:
        """What in a written model it would compute wrongly or crash on, each naming its node."""
        return kernel_problems(model)

    def footprint(self, file: TfliteFile, progress: Progress) -> Footprint:
        """Of a file whose sizes are all fixed. It runs nothing."""
        return Footprint(file.size, peak_activation_bytes(file.model.main))

    def instructions_by_node(self, model: Model) -> Mapping[str, int] | None:
        """Where the target's time can be estimated by them."""
        return None

    def size(self, file: TfliteFile, inputs: Sequence[Array], progress: Progress) -> Sizing:
        """`inputs` are a few samples, as a `Runner` takes them."""
        return Sizing()

    def check_compiles(self) -> None:
        """Raises unless `compile` can work, so that no conversion is wasted."""
        raise RecipeError(
            "target: compiling with Vela needs ethos-u55, ethos-u65 or ethos-u85", subject=Subject.setting("target")
        )

    def compile(self, file: TfliteFile, progress: Progress) -> TfliteFile:
        """The file as the target's compiler leaves it."""
        self.check_compiles()
        return file
