"""The open model and samples in a line each."""

from qtquant.gui.icons import Icon
from qtquant.gui.theme import Tone
from qtquant.session import Role
from qtquant.wording import capitalized, shape_text
from qtquant.workspace.document import Document
from qtquant.workspace.preprocessing import Suitability

SUITABILITY_MARKS = {
    Suitability.CONFIRMED: (Icon.GOOD, Tone.GOOD),
    Suitability.UNCHALLENGED: (Icon.NOTE, Tone.QUIET),
    Suitability.DOUBTED: (Icon.WARNING, Tone.BAD),
    None: (Icon.NOTE, Tone.QUIET),
}


def model_line(document: Document) -> str:
    """Such as "Classifier · 96×96×3". Until samples show its task, its format stands there."""
    assert document.opened is not None
    source, info = document.opened.source, document.measuring
    what = capitalized(info.kind.doer.partition(" ")[2]) if info and info.kind else source.format
    graph = source.interface.main
    if len(graph.inputs) != 1:
        return f"{what} · {len(graph.inputs)} inputs"
    tensor = graph.tensors[graph.inputs[0]]
    shape = tensor.open_shape or tensor.shape
    has_batch = len(shape) > 1 and shape[0] in (1, -1)
    return f"{what} · {shape_text(shape[1:] if has_batch else shape)}"


def split_text(document: Document) -> str:
    """Such as "150 to calibrate, 50 to measure"."""
    calibration, measuring = document.data.get(Role.CALIBRATION), document.measuring
    if measuring is None:
        return "None yet"
    if not measuring.count:
        return f"{measuring.version.path.name}, not read"
    if calibration is None:
        return f"{measuring.count:,} to measure, none to calibrate"
    if measuring is calibration:
        return f"{calibration.count:,} to calibrate and to measure"
    return f"{calibration.count:,} to calibrate, {measuring.count:,} to measure"
