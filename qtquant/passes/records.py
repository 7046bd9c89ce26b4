"""What a pass leaves behind: notes, findings, and at most one product for later passes and for reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias, TypeVar

from qtquant.findings import Code, Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Compute, Constant, Model
from qtquant.passes.identifiers import PassId, Stage


class NoteKind(Enum):
    """The values appear in reports and projects."""

    CHANGED = "changed"
    # Left as it was, for a reason that is there for whoever looks.
    DECLINED = "declined"


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    # The nodes that it is about, before or after the pass; the first is its subject.
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Widened:
    """How the nodes that the activations' width would not serve are to compute, by name."""

    nodes: Mapping[str, Compute]


@dataclass(frozen=True)
class MeanErrors:
    """What the weight solver left for the biases: by layer, the mean error of each output channel."""

    layers: Mapping[str, Constant]


@dataclass(frozen=True)
class Training:
    # Each point has its "step", and any of "loss", "held_back_loss", "noise" and "seconds_left".
    curve: tuple[Mapping[str, float], ...]
    stopped_early: bool = False


@dataclass(frozen=True)
class StreamSizes:
    """In bytes. A stream that layers share counts for each of them, and once in the total."""

    layers: Mapping[str, int]
    total: int


@dataclass(frozen=True)
class WeightSizes:
    deflated: StreamSizes
    # As the target's accelerator stores them, where it has an encoder.
    encoded: StreamSizes | None


Product: TypeAlias = Widened | MeanErrors | Training | WeightSizes | TfliteFile
P = TypeVar("P", bound=Product)


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """One run of a pass. A project keeps this much."""

    pass_id: PassId
    notes: tuple[Note, ...]
    findings: tuple[Finding, ...]
    seconds: float
    product: Product | None = None
    reused: bool = False

    def notes_of(self, kind: NoteKind) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.kind is kind)


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(Record):
    """A record with the model that the pass returned. The step before holds what it was given."""

    stage: Stage
    model: Model
    # Identifies the pass with all that its result depends on.
    key: str


@dataclass(frozen=True)
class PassStarted:
    """Posted as a pass begins, as its `Step` is once it ends."""

    pass_id: PassId


def product_of(records: Iterable[Record], kind: type[P]) -> P | None:
    return next((record.product for record in records if isinstance(record.product, kind)), None)


def widths_so_far(records: Iterable[Record]) -> Mapping[str, Compute]:
    products = [record.product for record in records if isinstance(record.product, Widened)]
    return {name: width for product in products for name, width in product.nodes.items()}


def has_tiles(records: Iterable[Record]) -> bool:
    return any(finding.code is Code.TILED for record in records for finding in record.findings)


def model_before(steps: Iterable[Step], stage: Stage) -> Model:
    """The model as the earlier stages left it."""
    return [step.model for step in steps if step.stage < stage][-1]


def findings_of(records: Iterable[Record]) -> tuple[Finding, ...]:
    """Why one operator of a norm stays in float is left out, once a later pass has put the whole norm there."""
    found = [finding for record in records for finding in record.findings]
    mended = {name for finding in found if finding.code is Code.MENDED for name in finding.layers}

    def is_outdated(finding: Finding) -> bool:
        return finding.code is Code.LEFT_IN_FLOAT and bool(finding.layers) and mended.issuperset(finding.layers)

    return tuple(finding for finding in found if not is_outdated(finding))
