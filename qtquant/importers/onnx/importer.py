"""The importer of ONNX files. It keeps as many sizes open as the model and TFLite allow."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from onnx import defs

from qtquant.errors import ModelError
from qtquant.findings import Code, Finding, Severity, distinct
from qtquant.graph import Model
from qtquant.importers.base import Framework, Imported, Importer, ImportOptions
from qtquant.importers.building.errors import Misfit
from qtquant.importers.onnx.files import opset_of, read_onnx
from qtquant.importers.onnx.inputs import OPEN, Input, inputs_of
from qtquant.importers.onnx.refusals import Refused
from qtquant.importers.onnx.runtime import OnnxRuntime
from qtquant.importers.onnx.translation import Translation, translate
from qtquant.wording import listed, shape_text

_log = logging.getLogger(__name__)

# To open a model that needs its sizes before they are known: the sides of images, and the lengths of sequences.
_ASSUMED_SIZES = (224, 256, 512, 640, 1024, 64, 16000)
_BATCH_OF_ONE = Finding(
    Code.FIXED_BATCH, "the batch size is fixed at 1: the model converts with no other", severity=Severity.NOTE
)
_Translate = Callable[[Sequence[Input]], Translation]


def _load(path: Path, options: ImportOptions) -> Imported:
    file = read_onnx(path)
    if (opset := opset_of(file.proto)) > defs.onnx_opset_version():
        raise ModelError(f"{path}: has opset {opset}, and the onnx package here knows {defs.onnx_opset_version()}")
    at_sizes = partial(translate, file.proto, moves_channels=options.layout != "source", unroll=options.unroll)
    try:
        inputs = inputs_of(file.proto, options)
        result, is_provisional = _with_open_sizes(at_sizes, inputs), False
        if result is None:
            result, is_provisional = _at_assumed_sizes(at_sizes, inputs), True
    except Refused as refused:
        raise refused.error(path) from None
    except Misfit as misfit:
        raise ModelError(f"{path}: {misfit}{_shapes_clause(inputs, options)}", repr(misfit.__cause__)) from misfit
    return Imported(
        result.model,
        "ONNX",
        framework=OnnxRuntime(file.proto, result.model),
        findings=distinct([*result.findings, *(_BATCH_OF_ONE for one in inputs if one.fixes_batch)]),
        companions=file.companions,
        unsettled={one.name: one.stored_sizes for one in inputs if is_provisional and OPEN in one.sizes},
    )


def _with_open_sizes(at_sizes: _Translate, inputs: Sequence[Input]) -> Translation | None:
    """None if it needs sizes that are open, beyond the batch."""
    batch_of_one = [one.with_open_sizes(lambda axis: OPEN if axis else 1) for one in inputs]
    if batch_of_one == inputs:
        return _attempt(at_sizes, inputs) if _has_open_sizes(inputs) else at_sizes(inputs)
    if result := _attempt(at_sizes, inputs):
        return result
    result = _attempt(at_sizes, batch_of_one) if _has_open_sizes(batch_of_one) else at_sizes(batch_of_one)
    return result and Translation(result.model, (*result.findings, _BATCH_OF_ONE))


def _has_open_sizes(inputs: Sequence[Input]) -> bool:
    return any(OPEN in one.sizes for one in inputs)


def _attempt(at_sizes: _Translate, inputs: Sequence[Input]) -> Translation | None:
    """What fails while sizes are open may work once they are fixed."""
    try:
        return at_sizes(inputs)
    except (Refused, Misfit) as error:
        _log.debug("No import at %s: %r", [one.sizes for one in inputs], error)
        return None


def _at_assumed_sizes(at_sizes: _Translate, inputs: Sequence[Input]) -> Translation:
    """A graph to look at and to read samples for, until those tell the real sizes."""
    misfits = []
    for assumed in _assumptions(inputs):
        try:
            result = at_sizes(assumed)
        except Misfit as misfit:
            misfits.append(misfit)
            continue
        shapes = listed(f"'{one.name}' at {shape_text(one.stored_sizes)}" for one in assumed if one not in inputs)
        text = f"it converts only at fixed sizes; until the samples or data.shapes give them, it is shown with {shapes}"
        return Translation(result.model, (*result.findings, Finding(Code.OPEN_SIZES, text, severity=Severity.NOTE)))
    raise misfits[0]


def _assumptions(inputs: Sequence[Input]) -> Iterator[list[Input]]:
    def filled(one: Input, size: int, first_long_axis: int) -> Input:
        return one.with_open_sizes(lambda axis: size if axis >= max(first_long_axis, 1) else 1)

    for size in _ASSUMED_SIZES:
        everywhere = [filled(one, size, 1) for one in inputs]
        # A recurrent state has its batch in the middle.
        only_last = [filled(one, size, len(one.sizes) - 1) for one in inputs]
        if size < _ASSUMED_SIZES[-1]:
            yield everywhere
        if size == _ASSUMED_SIZES[-1] or only_last != everywhere:
            yield only_last


def _shapes_clause(inputs: Sequence[Input], options: ImportOptions) -> str:
    """Where the sizes may be at fault, and not the file."""
    if unknown := [one.name for one in inputs if OPEN in one.sizes[1:]]:
        return f", at the sizes that were tried; set {listed(f'data.shapes.{name}' for name in unknown)}"
    given = [f"'{name}' at {shape_text(shape)}" for name, shape in options.shapes.items()]
    return f", with {listed(given)}" if given else ""


def _open_framework(path: Path, options: ImportOptions, model: Model) -> Framework:
    return OnnxRuntime(read_onnx(path).proto, model)


IMPORTER = Importer(_load, _open_framework)
