"""The importer of ONNX files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import defs

from qtquant.data import random_samples
from qtquant.errors import ModelError, RunError
from qtquant.findings import Code, Finding, Severity
from qtquant.graph import Model
from qtquant.graph.layers import weighted_layers
from qtquant.importers.base import Framework, Imported, Importer, ImportOptions
from qtquant.importers.building.errors import Misfit
from qtquant.importers.onnx.files import read_onnx
from qtquant.importers.onnx.graphs import versions_of
from qtquant.importers.onnx.inputs import OPEN, Input, inputs_of
from qtquant.importers.onnx.integers import overflow_findings
from qtquant.importers.onnx.refusals import Refused
from qtquant.importers.onnx.runtime import OnnxRuntime
from qtquant.importers.onnx.sizing import with_most_open
from qtquant.importers.onnx.switches import Switch
from qtquant.importers.onnx.translation import translate
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed, shape_text, size_text


def _load(path: Path, options: ImportOptions) -> Imported:
    file = read_onnx(path)
    if (opset := versions_of(file.proto.opset_import).get("", 0)) > defs.onnx_opset_version():
        raise ModelError(f"{path}: has opset {opset}, and the onnx package here knows {defs.onnx_opset_version()}")
    at_sizes = partial(translate, file.proto, moves_channels=options.layout != "source", unroll=options.unroll)
    inputs: list[Input] = []
    try:
        inputs = inputs_of(file.proto, options)
        sized = with_most_open(at_sizes, inputs)
    except Refused as refused:
        raise refused.error(path) from None
    except Misfit as misfit:
        raise ModelError(f"{path}: {misfit}{_shapes_clause(inputs, options)}", repr(misfit.__cause__)) from misfit
    model = sized.translation.model
    findings = (
        *sized.translation.findings,
        *overflow_findings(file.proto, inputs),
        *_size_findings([path, *file.companions], model),
        *sized.findings,
    )
    framework = OnnxRuntime(file.proto, model)
    for switch in sized.translation.switches:
        if _runs_other_branch(framework, model, switch):
            raise ModelError(f"{path}: a branch of the If '{switch.node}' cannot be converted: {switch.misfit}")
    return Imported(
        model,
        "ONNX",
        framework=framework,
        findings=findings,
        companions=file.companions,
        unsettled=sized.unsettled,
        follows_samples=True,
    )


def _size_findings(files: Sequence[Path], model: Model) -> list[Finding]:
    """The original's size is its import's, beside which a float16 or quantized file would seem to shrink."""
    on_disk = sum(file.stat().st_size for file in files)
    widened = {weights.name: weights.nbytes for _, weights in weighted_layers(model.main)}
    if on_disk >= sum(widened.values()):
        return []
    text = f"the ONNX file is {size_text(on_disk)}; the original's size counts its weights as float32"
    return [Finding(Code.WIDENED_WEIGHTS, text, severity=Severity.NOTE)]


def _runs_other_branch(framework: Framework, model: Model, switch: Switch) -> bool:
    """A branch may be left out only if the source cannot run it either."""
    steered = replace(
        model, example_values={**model.example_values, switch.input: switch.value_for(not switch.outcome)}
    )
    batch = random_samples(steered, DataSettings(), 1).read(np.arange(1))
    try:
        framework.run([batch[name] for name in model.main.inputs], 0)
    except RunError:
        return False
    return True


def _shapes_clause(inputs: Sequence[Input], options: ImportOptions) -> str:
    """Where the sizes may be at fault, and not the file."""
    if unknown := [one.name for one in inputs if OPEN in one.sizes[1:]]:
        return f", at the sizes that were tried; set {listed(f'data.shapes.{name}' for name in unknown)}"
    given = [f"'{name}' at {shape_text(shape)}" for name, shape in options.shapes.items()]
    return f", with {listed(given)}" if given else ""


def _open_framework(path: Path, options: ImportOptions, model: Model) -> Framework:
    return OnnxRuntime(read_onnx(path).proto, model)


IMPORTER = Importer(_load, _open_framework)
