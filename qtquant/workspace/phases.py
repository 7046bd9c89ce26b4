"""The passes in four groups, and what each group did to a run."""

from collections import Counter
from enum import Enum

from qtquant.findings import Code
from qtquant.measure.run import Run
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.order import PASSES
from qtquant.passes.records import NoteKind, Record
from qtquant.wording import counted, listed
from qtquant.workspace.sides import Side, operator_count

_STAGES = {pass_.id: pass_.stage for pass_ in PASSES}
_PACKAGING = {
    PassId.PACK: "packed",
    PassId.LOOKUP_TABLES: "lookup tables",
    PassId.DESCRIBE: "metadata written",
    PassId.ORDER_BRANCHES: "branches ordered",
    PassId.TILE: "cut into tiles",
    PassId.PLAN_MEMORY: "memory planned",
}


class Phase(Enum):
    """The values are titles."""

    FUSE = "Fuse"
    QUANTIZE = "Quantize"
    COMPRESS = "Compress"
    VERIFY = "Verify"

    @classmethod
    def of(cls, pass_id: PassId) -> "Phase":
        stage = _STAGES[pass_id]
        if stage <= Stage.FUSE:
            return cls.FUSE
        if stage <= Stage.LOWER:
            return cls.QUANTIZE
        return cls.COMPRESS if stage is Stage.PACKAGE else cls.VERIFY

    def records(self, run: Run) -> list[Record]:
        return [record for record in run.records if Phase.of(record.pass_id) is self]

    def outcome(self, run: Run, original: Side) -> str:
        before, after = operator_count(original.model), operator_count(run.model)
        became = f"{counted(before, 'operator')} became {after:,}"
        match self:
            case Phase.FUSE:
                changes = sum(len(record.notes_of(NoteKind.CHANGED)) for record in self.records(run))
                return became if after < before else counted(changes, "change")
            case Phase.QUANTIZE:
                return f"{_widths_text(run)}; {became}" if after > before else _widths_text(run)
            case Phase.COMPRESS:
                changed = [record.pass_id for record in self.records(run) if record.notes_of(NoteKind.CHANGED)]
                return ", ".join(_PACKAGING[each] for each in changed if each in _PACKAGING) or "nothing to do"
            case Phase.VERIFY:
                if any(finding.code in (Code.NOT_RUN, Code.RUN_FAILED) for finding in run.findings):
                    return "the file did not run"
                if run.measurement.device.micro_arena_bytes:
                    return "the file ran on LiteRT and on TensorFlow Lite Micro"
                return "the file ran on LiteRT"


def _widths_text(run: Run) -> str:
    """Such as "26 layers at 8 bits and 2 at 4 bits; 1 operator in float"."""
    widths = Counter(layer.weight_bits for layer in run.layers if layer.weight_bits)
    parts: list[str] = []
    for bits, count in widths.most_common():
        amount = f"{count:,}" if parts else counted(count, "layer")
        parts.append(f"{amount} at {bits} bits")
    text = listed(parts) or "no weights"
    in_float = run.measurement.float_operators
    if run.recipe and run.recipe.quantize.computes_in_integers:
        text += f"; {counted(in_float, 'operator')} in float" if in_float else "; all integer"
    return text
